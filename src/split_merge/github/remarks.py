"""Edits as the inline comments of a review."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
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
"""What the marker leaves."""
LONGEST_FENCE = 255
"""GitHub's parser counts no further."""
_LONGEST_SUGGESTION = TEXT_LIMIT - 10_000
"""Leaves room for the words of a finding."""
FULL = f"a run posts at most {MOST_REMARKS} comments"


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


def refusals(paths_by_reason: dict[str, list[str]]) -> list[Refusal]:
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
    if remarks and any(_is_shared(files[path], result) for paths in left_out.values() for path in paths):
        reason = "they may need shared work that cannot be suggested, so apply the patch instead"
        left_out[reason] = list(dict.fromkeys(remark.path for remark in remarks))
        remarks = []
    return Draft(remarks, refusals(left_out))


def _is_shared(file: FileResult, result: Result) -> bool:
    """Whether the edits of other units may depend on this file's."""
    comes_or_goes = file.before_sha256 is None or file.sha256 is None
    return file.by_lead or file.by_command or file.path in result.joint_paths or (comes_or_goes and not file.unit)


def _suggestions(change: Change, hunks: Hunks, unit: str) -> Iterator[Remark]:
    old = lines_of(change.before.content) if change.before else []
    for found in replacements(change, hunks):
        was, new = b"".join(old[found.start : found.end]).decode(), b"".join(found.lines).decode()
        key = fingerprint((change.path, was, new))[:16]
        yield Remark(key, change.path, found.start + 1, found.end, suggestion_block(found), unit)


def suggestion_block(replacement: Replacement) -> str:
    """Raises `Refusal` if it is too large."""
    new = b"".join(replacement.lines).decode()
    # The shared fence makes text safe to read. This one must keep every byte.
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", new)), default=0))
    block = f"{fence}suggestion\n{new}{fence}"
    if len(block) > _LONGEST_SUGGESTION or len(fence) > LONGEST_FENCE:
        raise Refusal("an edit does not fit in a comment")
    return block
