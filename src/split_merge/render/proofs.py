"""What a finding's test and its fix showed, as Markdown."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from split_merge.model.finding import Candidate, Fix
from split_merge.model.markup import code, fence, html_code, prose
from split_merge.model.values import first_few
from split_merge.render.places import place
from split_merge.render.words import clipped

_TEST_LENGTH = 8000
_OUTPUT_LENGTH = 4000
_SENTENCE_LENGTH = 500
_COMMAND_LENGTH = 80


def marks(finding: Candidate) -> list[str]:
    """Return the labels that say whether a finding is reproduced, and whether it has a fix."""
    labels = ["🧪 **Reproduced**"] if finding.reproduced else []
    if finding.fix:
        labels.append("🔧 Fix ready" if finding.fix.checked_by else "🔧 Fix ready, checked only by the judge")
    elif finding.needs_decision:
        labels.append("Needs a design decision")
    return labels


def proof_fold(finding: Candidate) -> Iterator[str]:
    """Yield the finding's test and its output as one folded block, if the finding has a test."""
    proof = finding.proof
    if not proof:
        return
    verb = "reproduces" if finding.reproduced else "failed to show"
    extension = PurePosixPath(proof.path).suffix.removeprefix(".")
    language = extension if extension.isascii() and extension.isalnum() else ""
    paragraphs = [
        f"<details><summary>The test that {verb} {html_code(place(finding))}, and its output</summary>",
        f"This is {code(proof.path)}:",
        fence(clipped(proof.test, _TEST_LENGTH), language),
        "When split-merge ran it on this change, it printed:",
        fence(_both_ends(proof.output.strip("\n"), _OUTPUT_LENGTH), "text"),
        "</details>",
    ]
    yield "\n\n".join(paragraphs)


def why_unproved(finding: Candidate) -> Iterator[str]:
    if finding.refuted:
        yield f"**A test that was written to show it passes.** {_sentence(finding.not_reproduced)}".rstrip()
    elif finding.not_reproduced and not finding.reproduced:
        yield f"**Not reproduced.** {_sentence(finding.not_reproduced)}"


def about_fix(finding: Candidate) -> Iterator[str]:
    """Say what the fix does and what checked it, or why there is no fix."""
    if finding.fix:
        yield " ".join(filter(None, ["**Fix:**", _sentence(finding.fix.summary), _checked(finding.fix)]))
    elif finding.needs_decision:
        yield f"**No fix, since this needs a design decision.** {_sentence(finding.not_fixed)}".rstrip()
    elif finding.not_fixed:
        yield f"**No fix passed the checks.** {_sentence(finding.not_fixed)}"


def fix_command(task: str) -> str:
    """Return the comment that commits a task's fixes."""
    return code("/split-merge fix" if task == "split-merge" else f"/split-merge fix {task}")


def _checked(fix: Fix) -> str:
    if not fix.checked_by:
        return "Only the judge checked it: no command was run."
    commands = first_few(fix.checked_by, 5, lambda command: code(clipped(command, _COMMAND_LENGTH)))
    return f"The judge accepted it, and it passes {commands}."


def _sentence(text: str | None) -> str:
    return prose(clipped(text or "", _SENTENCE_LENGTH))


def _both_ends(text: str, most: int) -> str:
    """Cut the middle out of a long output, since a test runner's verdict comes last."""
    if len(text) <= most:
        return text
    return f"{text[: most // 4]}\n[...]\n{text[-(most * 3 // 4) :]}"
