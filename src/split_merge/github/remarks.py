"""Edits and findings as the inline comments of a review."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from split_merge.github.delivery import Refusal, has_utf8_name
from split_merge.github.replacements import Hunks, replacements
from split_merge.github.stamp import BODY_LIMIT
from split_merge.model.files import Change, lines_of
from split_merge.model.finding import Candidate
from split_merge.model.markup import prose
from split_merge.model.result import Result
from split_merge.model.task import Task
from split_merge.model.values import fingerprint
from split_merge.render.findings import SEVERITY, evidence
from split_merge.render.places import linked_rules, place
from split_merge.render.standing import gravest_first
from split_merge.render.words import clipped

MOST_REMARKS = 50
TEXT_LIMIT = BODY_LIMIT - 200
"""What the marker leaves."""
LONGEST_FENCE = 255
"""GitHub's parser counts no further."""
MESSAGES_SHOWN, MESSAGE_LIMIT = 5, 1000
FULL = f"a run posts at most {MOST_REMARKS} comments"
HOW_TO_DISMISS = "<sub>If this is wrong, reply `/split-merge dismiss REASON`. That takes write access.</sub>"


@dataclass(frozen=True)
class Remark:
    key: str
    """Tells it from others without its line, which moves from push to push."""
    path: str
    start_line: int
    line: int
    text: str
    group: str
    """Shared by the remarks that stand or fall together."""
    side: Literal["LEFT", "RIGHT"] = "RIGHT"
    state: str | None = None
    """If this changes, the text of a remark that was posted earlier is out of date."""


@dataclass(frozen=True)
class Draft:
    remarks: list[Remark]
    left_out: list[Refusal]


def _refusals(paths_by_reason: dict[str, list[str]]) -> list[Refusal]:
    return [Refusal(reason, paths) for reason, paths in paths_by_reason.items()]


def suggest(result: Result, changes: Iterable[Change]) -> Draft:
    """Suggestions for as many whole units as fit."""
    files = {file.path: file for file in result.files}
    units: dict[str, list[Change]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: change.path):
        units["" if result.config.atomic else files[change.path].unit or change.path].append(change)

    remarks: list[Remark] = []
    left_out: dict[str, list[str]] = defaultdict(list)
    for name, unit in units.items():
        found: list[Remark] = []
        refused: dict[str, str] = {}
        for change in unit:
            try:
                if len(remarks) + len(found) >= MOST_REMARKS:
                    raise Refusal(FULL)
                found += _suggestions(change, files[change.path].hunks, name)
                if len(remarks) + len(found) > MOST_REMARKS:
                    raise Refusal(FULL)
            except Refusal as refusal:
                refused[change.path] = refusal.reason
        if not refused:
            remarks += found
            continue
        for change in unit:
            left_out[refused.get(change.path, "they belong with a file that cannot be suggested")].append(change.path)
    return Draft(remarks, _refusals(left_out))


def _suggestions(change: Change, hunks: Hunks, unit: str) -> Iterator[Remark]:
    old = lines_of(change.before.content) if change.before else []
    for found in replacements(change, hunks):
        was, new = b"".join(old[found.start : found.end]).decode(), b"".join(found.lines).decode()
        # The shared fence makes text safe to read. This one must keep every byte.
        fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", new)), default=0))
        text = f"{fence}suggestion\n{new}{fence}"
        if len(text) > TEXT_LIMIT or len(fence) > LONGEST_FENCE:
            raise Refusal("an edit does not fit in a comment")
        yield Remark(fingerprint((change.path, was, new))[:16], change.path, found.start + 1, found.end, text, unit)


def remark_on_findings(result: Result, repository_url: str) -> Draft:
    """Comments on the findings that are not waived, the weightiest first."""
    hunks = {file.path: file.hunks for file in result.files}
    remarks: list[Remark] = []
    left_out: dict[str, list[str]] = defaultdict(list)
    for finding in sorted(gravest_first(result.findings), key=lambda finding: not finding.in_scope):
        if finding.waived:
            continue
        shown = finding.removed or any(first <= finding.line <= last for first, last in hunks.get(finding.path, ()))
        if not (shown and has_utf8_name(finding.path)):
            left_out["GitHub takes no comment on these lines"].append(place(finding))
        elif len(remarks) == MOST_REMARKS:
            left_out[FULL].append(place(finding))
        else:
            remarks.append(_on_finding(finding, result, repository_url))
    return Draft(remarks, _refusals(left_out))


def _on_finding(finding: Candidate, result: Result, repository_url: str) -> Remark:
    why_not = _why_not_blocking(finding, result.config)
    weight = f"advisory, as {why_not}" if why_not else "blocks"
    heading = " · ".join([SEVERITY[finding.severity], weight, *linked_rules(finding, repository_url)])
    messages = (prose(clipped(message, MESSAGE_LIMIT)) for message in finding.messages[:MESSAGES_SHOWN])
    return Remark(
        finding.name,
        finding.path,
        finding.line,
        finding.line,
        "\n\n".join((heading, *messages, *evidence(finding, result, repository_url), HOW_TO_DISMISS)),
        group=finding.name,
        side="LEFT" if finding.removed else "RIGHT",
        state=f"{finding.severity}-{'advice' if why_not else 'blocking'}",
    )


def _why_not_blocking(finding: Candidate, task: Task) -> str | None:
    if not finding.in_scope:
        return "this change did not bring it"
    if not finding.counts(task.min_severity):
        return f"it is below `min-severity: {task.min_severity}`"
    return None if "findings" in task.fail_on else "this task only reports"
