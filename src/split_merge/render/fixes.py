"""The changelog on a review's fixes: how to take them, and their diffs."""

from split_merge.model.markup import fence
from split_merge.model.result import FullResult
from split_merge.render.document import Node, Rank, folded, paragraph, titled
from split_merge.render.edits import changes
from split_merge.render.overview import apply_line
from split_merge.render.proofs import fix_command


def fixes(full: FullResult, apply_command: str | None, *, may_commit: bool) -> list[Node]:
    """Show how to take a review's fixes, and their diff. `apply_command` is None once the fixes are committed."""
    result = full.result
    fixed = [finding for finding in result.findings if finding.fix]
    if not fixed:
        return []
    has_tests = any(finding.proof and finding.proof.path in full.changes for finding in fixed)
    subject = "the fix" if len(fixed) == 1 else f"the {len(fixed):,} fixes"
    if has_tests:
        subject += " and its test" if len(fixed) == 1 else " and their tests"

    parts: list[Node] = []
    if may_commit:
        how = f"To commit {subject}, have someone with write access comment {fix_command(result.task)}."
        until = " Until a fix is on the branch, its finding blocks." if result.failing_findings else ""
        parts.append(paragraph(how + until, Rank.SUMMARY))
    if apply_command:
        command = paragraph(fence(apply_line(result, apply_command), "sh"), Rank.SUMMARY)
        parts.append(folded("Apply the patch on your own machine", [command]) if may_commit else command)
    parts.append(folded(f"The diff of {subject}", changes(full).parts))
    return [titled("Fixes", parts)]
