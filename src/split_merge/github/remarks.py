"""Edits as the inline comments of a review."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from split_merge.github.delivery import Refusal
from split_merge.github.replacements import Hunks, Replacement, replacements
from split_merge.github.stamp import BODY_LIMIT
from split_merge.model.files import Change, lines_of
from split_merge.model.result import FileResult, Result
from split_merge.model.values import fingerprint

MOST_REMARKS = 50
TEXT_LIMIT = BODY_LIMIT - 200
"""The room that a thread's marker leaves for its text."""
LONGEST_FENCE = 255
"""GitHub's parser counts no further."""
_LONGEST_SUGGESTION = TEXT_LIMIT - 10_000
"""Leaves room for the words of a finding."""
FULL = f"a run posts at most {MOST_REMARKS} comments"


@dataclass(frozen=True)
class Remark:
    key: str
    """Identifies the remark without its line, which moves from push to push."""
    path: str
    start_line: int
    line: int
    text: str
    group: str
    """The remarks of one group are posted all together, or not at all."""
    side: Literal["LEFT", "RIGHT"] = "RIGHT"
    state: str | None = None
    """If this changes, the text of a remark that was posted earlier is out of date."""


@dataclass(frozen=True)
class Draft:
    remarks: list[Remark]
    left_out: list[Refusal]


def refusals(paths_by_reason: dict[str, list[str]]) -> list[Refusal]:
    return [Refusal(reason, paths) for reason, paths in paths_by_reason.items()]


def suggest(result: Result, changes: Iterable[Change]) -> Draft:
    """Make suggestions for as many whole units as fit. Under `atomic`, all the edits are one unit."""
    files = {file.path: file for file in result.files}
    units: dict[str, list[Change]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: change.path):
        if result.config.atomic:
            units[""].append(change)
        else:
            units[files[change.path].unit or change.path].append(change)

    remarks: list[Remark] = []
    left_out: dict[str, list[str]] = defaultdict(list)
    for name, unit in units.items():
        found, refused = _suggest_unit(name, unit, files, room=MOST_REMARKS - len(remarks))
        if not refused:
            remarks += found
            continue
        for change in unit:
            left_out[refused.get(change.path, "they belong with a file that cannot be suggested")].append(change.path)
    if remarks and any(_is_shared(files[path], result) for paths in left_out.values() for path in paths):
        reason = "they may need shared work that cannot be suggested, so apply the patch instead"
        left_out[reason] = list(dict.fromkeys(remark.path for remark in remarks))
        remarks = []
    return Draft(remarks, refusals(left_out))


def _suggest_unit(
    name: str, changes: Iterable[Change], files: Mapping[str, FileResult], room: int
) -> tuple[list[Remark], dict[str, str]]:
    """Return a unit's suggestions, and by path the reason for each file that cannot be suggested."""
    found: list[Remark] = []
    refused: dict[str, str] = {}
    for change in changes:
        if len(found) >= room:
            refused[change.path] = FULL
            continue
        try:
            found += _suggestions(change, files[change.path].hunks, name)
        except Refusal as refusal:
            refused[change.path] = refusal.reason
            continue
        if len(found) > room:
            refused[change.path] = FULL
    return found, refused


def _is_shared(file: FileResult, result: Result) -> bool:
    """Whether the edits of other units may depend on this file's."""
    is_created_or_deleted = file.before_sha256 is None or file.sha256 is None
    if is_created_or_deleted and not file.unit:
        return True
    return file.by_lead or file.by_command or file.path in result.joint_paths


def _suggestions(change: Change, hunks: Hunks, unit: str) -> Iterator[Remark]:
    old = lines_of(change.before.content) if change.before else []
    for found in replacements(change, hunks):
        old_text = b"".join(old[found.start : found.end]).decode()
        new_text = b"".join(found.lines).decode()
        key = fingerprint((change.path, old_text, new_text))[:16]
        yield Remark(key, change.path, found.start + 1, found.end, suggestion_block(found), unit)


def suggestion_block(replacement: Replacement) -> str:
    """Return a replacement as a fenced suggestion. Raises `Refusal` if the suggestion is too large."""
    new = b"".join(replacement.lines).decode()
    # `markup.fence` alters text to make it safe to read, and a suggestion must keep every byte.
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", new)), default=0))
    block = f"{fence}suggestion\n{new}{fence}"
    if len(block) > _LONGEST_SUGGESTION or len(fence) > LONGEST_FENCE:
        raise Refusal("an edit does not fit in a comment")
    return block
