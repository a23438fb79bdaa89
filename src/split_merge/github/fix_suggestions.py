"""Places the edits of a review's fixes: in the finding's own thread where they can go, and otherwise beside it.

A suggestion replaces exactly the lines that its thread is attached to, and GitHub cannot move a thread. So a new
thread is attached to its fix's lines, and an existing one takes only the edits that lie inside its lines.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from split_merge.github.conversation import Thread
from split_merge.github.delivery import Refusal, verified_changes
from split_merge.github.remarks import suggestion_block
from split_merge.github.replacements import Hunks, Replacement, joined, replacements
from split_merge.model.files import Change, lines_of
from split_merge.model.finding import Candidate
from split_merge.model.result import FullResult

_NEAR = 6
"""How many unchanged lines a new thread may span, to reach from its finding to the fix."""


@dataclass(frozen=True)
class Suggestion:
    finding: Candidate
    path: str
    start_line: int
    line: int
    block: str
    in_own_thread: bool


@dataclass(frozen=True)
class FixSuggestions:
    """The suggestions for some fixes that share files, and were therefore checked only together."""

    findings: Sequence[Candidate]
    suggestions: Sequence[Suggestion] = ()
    refusal: Refusal | None = None
    """Why there are no suggestions."""


def place_fixes(full: FullResult, threads: Mapping[str, Thread | None]) -> Iterator[FixSuggestions]:
    """Make the suggestions for a review's fixes.

    `threads` has the name of each finding that is to have a thread, with the thread that it already has, if any.
    """
    changes = {change.path: change for change in verified_changes(full)}
    hunks = {file.path: file.hunks for file in full.result.files}
    for findings in _sharing_files([finding for finding in full.result.findings if finding.fix]):
        suggestions: list[Suggestion] = []
        try:
            if any(finding.waived for finding in findings):
                raise Refusal("it was made together with the fix for a finding that is now dismissed")
            if not any(finding.name in threads for finding in findings):
                continue
            for path in sorted(_paths(findings)):
                if path not in changes:
                    raise Refusal("the result lacks its edits", [path])
                owners = [finding for finding in findings if path in _paths([finding])]
                suggestions += _in_file(changes[path], hunks[path], owners, threads)
        except Refusal as refusal:
            yield FixSuggestions(findings, refusal=refusal)
        else:
            yield FixSuggestions(findings, suggestions)


def _paths(findings: Sequence[Candidate]) -> set[str]:
    return {path for finding in findings if finding.fix for path in finding.fix.paths}


def _sharing_files(findings: Sequence[Candidate]) -> list[list[Candidate]]:
    """Group the findings whose fixes change the same files."""
    groups: list[list[Candidate]] = []
    for finding in findings:
        sharing = [group for group in groups if _paths(group) & _paths([finding])]
        groups = [group for group in groups if group not in sharing]
        groups.append([*(other for group in sharing for other in group), finding])
    return groups


def _in_file(
    change: Change, hunks: Hunks, findings: Sequence[Candidate], threads: Mapping[str, Thread | None]
) -> list[Suggestion]:
    """Make the suggestions for one file. The edits that fit into a finding's thread become one suggestion there."""
    try:
        edits = replacements(change, hunks)
    except Refusal as refusal:
        raise Refusal(refusal.reason, [change.path]) from None
    assert change.before
    old = lines_of(change.before.content)

    owners: dict[Replacement, Candidate] = {}
    for finding in findings:
        if finding.path != change.path or finding.removed or finding.name not in threads:
            continue
        free = [edit for edit in edits if edit not in owners]
        nearby = [edit for edit in free if _nearest(findings, change.path, edit) is finding]
        lines = _lines_of_thread(finding, threads[finding.name], nearby, hunks)
        if lines is None:
            continue
        touched = [edit for edit in edits if edit.start < lines.stop and lines.start < edit.end]
        if touched and all(edit in free and lines.start <= edit.start and edit.end <= lines.stop for edit in touched):
            whole = joined(lines.start, lines.stop, touched, old)
            edits = [*(edit for edit in edits if edit not in touched), whole]
            owners[whole] = finding

    suggestions = []
    for edit in sorted(edits, key=lambda edit: edit.start):
        finding = owners.get(edit) or _nearest(findings, change.path, edit)
        block = suggestion_block(edit)
        suggestions.append(Suggestion(finding, change.path, edit.start + 1, edit.end, block, edit in owners))
    return suggestions


def _lines_of_thread(
    finding: Candidate, thread: Thread | None, edits: Sequence[Replacement], hunks: Hunks
) -> range | None:
    """The lines, counted from 0, that a suggestion in the finding's thread would replace. None if it can hold none."""
    if thread:
        comment = thread.first
        if comment.line is None or comment.path != finding.path or comment.side == "LEFT":
            return None
        return range((comment.start_line or comment.line) - 1, comment.line)
    for first, last in hunks:
        near = [edit for edit in edits if first <= edit.end <= last and _distance(finding.line, edit) <= _NEAR]
        if near and first <= finding.line <= last:
            starts, ends = [edit.start for edit in near], [edit.end for edit in near]
            return range(min(*starts, finding.line - 1), max(*ends, finding.line))
    return None


def _nearest(findings: Sequence[Candidate], path: str, edit: Replacement) -> Candidate:
    """The finding that an edit most likely belongs to."""

    def distance(finding: Candidate) -> float:
        lines = [place.head_line or place.line for place in finding.places if place.path == path]
        return min((_distance(line, edit) for line in lines), default=math.inf)

    return min(findings, key=distance)


def _distance(line: int, edit: Replacement) -> int:
    return max(edit.start + 1 - line, line - edit.end, 0)
