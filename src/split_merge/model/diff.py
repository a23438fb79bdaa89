"""Which lines a change touched, read from the hunks of a unified diff, and a file's lines with those marked."""

import re
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import count, groupby, pairwise
from typing import Self

GAP = "..."
_CONTEXT_LINES = 4
_REMOVED_NEARBY = 12
# A block of fewer lines is not worth abridging, and comparing a larger one would take too long.
_REINDENTED_LINES = range(3, 5000)
_LONGEST_CONTEXT_LINE = 2000
_OUTSIDE_A_BODY = re.compile(r"(?!\w+:$)[^\s#)\]{]|\s*((async|export|pub) )*(def|class|fn|func|function) ")
_HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,(\d+))? @@")


@dataclass(frozen=True)
class Removal:
    """Consecutive lines that a change removed."""

    old_line: int
    new_line: int
    """The line of the new content that now stands in their place."""
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Touched:
    """The lines of one file that a change added and removed."""

    added: frozenset[int] = frozenset()
    """Line numbers in the new content."""
    removed: tuple[Removal, ...] = ()

    @classmethod
    def by(cls, diff: str) -> Self:
        """Read the hunks of a unified diff."""
        added: set[int] = set()
        removed: dict[int, tuple[int, list[str]]] = {}
        old = new = 0
        for line in diff.split("\n"):
            if header := _HUNK.match(line):
                old, new = int(header[1]), int(header[2])
            elif line.startswith("-"):
                removed.setdefault(new, (old, []))[1].append(line[1:])
                old += 1
            elif line.startswith("+"):
                added.add(new)
                new += 1
            elif line.startswith(" "):
                old += 1
                new += 1
        removals = (Removal(start, max(place, 1), tuple(lines)) for place, (start, lines) in removed.items())
        return cls(frozenset(added), tuple(removals))

    def kept_lines(self, length: int) -> dict[int, int]:
        """Map the new number of each line that was not added to its old number. The new content has `length` lines."""
        removed = {removal.old_line + offset for removal in self.removed for offset in range(len(removal.lines))}
        old_numbers = (number for number in count(1) if number not in removed)
        return {new: next(old_numbers) for new in range(1, length + 1) if new not in self.added}

    def within(self, new: Container[int], old: Container[int]) -> Self:
        """Keep only the changes at the lines `new` of the new content, and at the lines `old` of the old content."""
        removed = []
        for removal in self.removed:
            for offset, line in enumerate(removal.lines):
                old_line = removal.old_line + offset
                if old_line in old or (offset < _REMOVED_NEARBY and removal.new_line in new):
                    removed.append(Removal(old_line, removal.new_line, (line,)))
        return type(self)(frozenset(line for line in self.added if line in new), tuple(removed))


Reindented = tuple[int, int]
"""A block that a change only re-indented: its first line in the old content, and its length."""


def hunks_of(patch: bytes) -> bytes:
    """Return one file's patch without its header. A change of mode alone has no hunks."""
    start = patch.find(b"\n@@ ")
    return patch[start + 1 :] if start >= 0 else b""


def hunk_ranges(diff: str) -> tuple[tuple[int, int], ...]:
    """Return the first and last line of each hunk in the new content, context included."""
    extents = ((int(start), int(length or 1)) for _, start, length in _HUNK.findall(diff))
    return tuple((start, start + length - 1) for start, length in extents if length)


def text_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def numbered(
    lines: Sequence[str],
    touched: Touched,
    only: Collection[int] | None = None,
    shifted: Mapping[int, Reindented] | None = None,
) -> str:
    """Show all the lines, or `only` the lines with these numbers. Each row is a number, a tab and the line's text.

    `+` before the number marks an added line, and `-` a removed one, which has its number in the old file. The
    blocks in `shifted`, as `reindented` gives them, are shown only in their new form.
    """
    return "\n".join(_rows(lines, touched, only, shifted or {}))


def reindented(diff: str) -> dict[int, Reindented]:
    """Find the blocks that a change only re-indented, by the first line of each in the new content."""
    blocks: dict[int, Reindented] = {}
    starts = [header.start() for header in _HUNK.finditer(diff)]
    for start, end in pairwise([*starts, len(diff)]):
        blocks |= _reindented_in_hunk(diff[start:end])
    return blocks


def _reindented_in_hunk(hunk: str) -> dict[int, Reindented]:
    header, *rows = hunk.split("\n")
    removed = {row[1:].strip() for row in rows if row.startswith("-")}
    added = {row[1:].strip() for row in rows if row.startswith("+")}
    if len((removed & added) - {""}) not in _REINDENTED_LINES or len(rows) not in _REINDENTED_LINES:
        return {}
    old = [row[1:] for row in rows if row.startswith(("-", " "))]
    new = [row[1:] for row in rows if row.startswith(("+", " "))]
    old_start, new_start = map(int, _HUNK.findall(header)[0][:2])

    blocks = {}
    matcher = SequenceMatcher(None, [line.strip() for line in old], [line.strip() for line in new])
    for old_index, new_index, size in matcher.get_matching_blocks():
        shifts = {
            offset: len(new[new_index + offset]) - len(old[old_index + offset])
            for offset in range(size)
            if new[new_index + offset].strip()
        }
        # Only lines that moved by the same amount are one block: in Python the rest would be a change of meaning.
        for shift, group in groupby(shifts, key=shifts.__getitem__):
            offsets = list(group)
            if shift and len(offsets) in _REINDENTED_LINES:
                first, last = offsets[0], offsets[-1]
                blocks[new_start + new_index + first] = (old_start + old_index + first, last - first + 1)
    return blocks


def around(lines: Sequence[str], touched: Touched, fill: int = 0) -> set[int]:
    """Choose the lines to show: the changed lines, their neighbours, and the lines that open the blocks around them.

    A gap of up to `fill` lines between those is shown too, if the gap lies inside one definition.
    """
    near: set[int] = set()
    for number in touched.added:
        near.update(range(number - _CONTEXT_LINES, number + 1 + _CONTEXT_LINES))
    for removal in touched.removed:
        near.update(range(removal.new_line - _CONTEXT_LINES, removal.new_line + _CONTEXT_LINES))
    shown = near.intersection(range(1, len(lines) + 1))

    changed = {*touched.added, *(removal.new_line for removal in touched.removed)}
    anchors = (changed & shown) | _block_openers(lines, changed)
    shown |= anchors
    for above, below in pairwise(sorted(anchors)):
        gap = set(range(above + 1, below)) - shown
        if len(gap) <= fill and not any(_OUTSIDE_A_BODY.match(line) for line in lines[above:below]):
            shown |= gap
    return shown


def _block_openers(lines: Sequence[str], changed: Container[int]) -> set[int]:
    """Find the lines that open the blocks around the changed lines, going by indentation."""
    openers: set[int] = set()
    open_blocks: list[tuple[int, int]] = []  # The indent and the first line of each, the outermost first.
    for number, line in enumerate(lines, 1):
        text = line.lstrip()
        # A closing bracket, as after a long signature, belongs to the line that opened the bracket.
        if text and text[0] not in ")]}{#":
            indent = len(line) - len(text)
            while open_blocks and open_blocks[-1][0] >= indent:
                open_blocks.pop()
            open_blocks.append((indent, number))
        if number in changed:
            openers.update(first_line for _, first_line in open_blocks)
    return openers


def _removed_rows(touched: Touched, shifted: Mapping[int, Reindented]) -> dict[int, list[str]]:
    """Write the rows of the removed lines, by the new line above which they go. A re-indented block gets one row."""
    hidden = {line for first, length in shifted.values() for line in range(first, first + length)}
    moved_to = {old_line: new_line for new_line, (old_line, _) in shifted.items()}
    removed: dict[int, list[str]] = {}
    for removal in touched.removed:
        rows = removed.setdefault(removal.new_line, [])
        for old, line in enumerate(removal.lines, removal.old_line):
            if old in moved_to:
                new = moved_to[old]
                _, length = shifted[new]
                rows.append(f"(Old lines {old}-{old + length - 1} stood here. They are now {new}-{new + length - 1}.)")
            elif old not in hidden:
                rows.append(f"-{old}\t{line}")
    return removed


def _rows(
    lines: Sequence[str], touched: Touched, only: Collection[int] | None, shifted: Mapping[int, Reindented]
) -> Iterator[str]:
    removed = _removed_rows(touched, shifted)
    for number, line in enumerate(lines, 1):
        yield from removed.get(number, ())
        if number in shifted and (only is None or number in only):
            _, length = shifted[number]
            last = number + length - 1
            yield f"(Lines {number}-{last} were only re-indented. Their old form is left out.)"
        if number in touched.added:
            yield f"+{number}\t{line}"
        elif only is None:
            yield f"{number}\t{line}"
        elif number in only:
            ending = GAP if len(line) > _LONGEST_CONTEXT_LINE else ""
            yield f"{number}\t{line[:_LONGEST_CONTEXT_LINE]}{ending}"
        elif number == 1 or number - 1 in only:
            yield GAP
    yield from removed.get(len(lines) + 1, ())
