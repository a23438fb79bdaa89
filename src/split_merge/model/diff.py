"""Which lines a change touched, read from the hunks of a unified diff, and a file's lines with those marked."""

import re
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import count, groupby, pairwise
from typing import Self

GAP = "..."
_CONTEXT_LINES, _REMOVED_NEARBY = 4, 12
_REINDENTED_LINES = range(3, 5000)
_LONGEST_CONTEXT_LINE = 2000
_OUTSIDE_A_BODY = re.compile(r"(?!\w+:$)[^\s#)\]{]|\s*((async|export|pub) )*(def|class|fn|func|function) ")
_HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,(\d+))? @@")


@dataclass(frozen=True)
class Removal:
    """Consecutive lines that a change removed."""

    old_line: int
    new_line: int
    """The line of the new content that stands where they stood."""
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Touched:
    added: frozenset[int] = frozenset()
    removed: tuple[Removal, ...] = ()

    @classmethod
    def by(cls, diff: str) -> Self:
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
        """The old number of each line that was not added, by its number in the new content of `length` lines."""
        removed = {cut.old_line + offset for cut in self.removed for offset in range(len(cut.lines))}
        old = (number for number in count(1) if number not in removed)
        return {new: next(old) for new in range(1, length + 1) if new not in self.added}

    def within(self, new: Container[int], old: Container[int]) -> Self:
        """Only what is at these lines of the new content, and what was removed from these of the old."""
        removed = []
        for cut in self.removed:
            at = [
                n
                for n in range(len(cut.lines))
                if cut.old_line + n in old or (n < _REMOVED_NEARBY and cut.new_line in new)
            ]
            removed += [Removal(cut.old_line + n, cut.new_line, cut.lines[n : n + 1]) for n in at]
        return type(self)(frozenset(line for line in self.added if line in new), tuple(removed))


def hunks_of(patch: bytes) -> bytes:
    """One file's patch without its header. A change of mode alone has no hunks."""
    start = patch.find(b"\n@@ ")
    return patch[start + 1 :] if start >= 0 else b""


def hunk_ranges(diff: str) -> tuple[tuple[int, int], ...]:
    """The first and last line of each hunk in the new content, context included."""
    extents = ((int(start), int(length or 1)) for _, start, length in _HUNK.findall(diff))
    return tuple((start, start + length - 1) for start, length in extents if length)


def text_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def numbered(
    lines: Sequence[str],
    touched: Touched,
    only: Collection[int] | None = None,
    shifted: Mapping[int, tuple[int, int]] | None = None,
) -> str:
    """All the lines, or `only` those with these numbers. Each is its number, a tab and its text.

    `+` before the number marks an added line, and `-` a removed one, which has its number in the old file. The
    blocks in `shifted`, as `reindented` gives them, are shown only in their new form.
    """
    return "\n".join(_rows(lines, touched, only, shifted or {}))


def reindented(diff: str) -> dict[int, tuple[int, int]]:
    """The blocks that a change only re-indented: by the first new line of each, its first old line and its length."""
    blocks = {}
    for start, end in pairwise([*(header.start() for header in _HUNK.finditer(diff)), len(diff)]):
        header, *rows = diff[start:end].split("\n")
        gone, came = ({row[1:].strip() for row in rows if row[:1] == sign and row[1:].strip()} for sign in "-+")
        if len(gone & came) not in _REINDENTED_LINES or len(rows) not in _REINDENTED_LINES:
            continue
        old, new = ([row[1:] for row in rows if row[:1] in (sign, " ")] for sign in "-+")
        old_start, new_start = map(int, _HUNK.findall(header)[0][:2])
        matcher = SequenceMatcher(None, [line.strip() for line in old], [line.strip() for line in new])
        for a, b, size in matcher.get_matching_blocks():
            # Only lines that moved by the same amount are one block: in Python the rest would be a change of meaning.
            shifts = [(n, len(new[b + n]) - len(old[a + n])) for n in range(size) if new[b + n].strip()]
            for shift, run in groupby(shifts, key=lambda pair: pair[1]):
                offsets = [n for n, _ in run]
                if shift and len(offsets) in _REINDENTED_LINES:
                    blocks[new_start + b + offsets[0]] = (old_start + a + offsets[0], offsets[-1] - offsets[0] + 1)
    return blocks


def around(lines: Sequence[str], touched: Touched, fill: int = 0) -> set[int]:
    """The numbers of the changed lines, their neighbours, and the lines that open the blocks which they are in.

    A gap of up to `fill` lines between them is filled, if it lies inside one definition.
    """
    spans = [(line, line + 1) for line in touched.added] + [(r.new_line, r.new_line) for r in touched.removed]
    near = {n for start, end in spans for n in range(start - _CONTEXT_LINES, end + _CONTEXT_LINES)}
    shown = near.intersection(range(1, len(lines) + 1))
    starts = {start for start, _ in spans}
    anchors = starts & shown
    openers: list[tuple[int, int]] = []
    for number, line in enumerate(lines, 1):
        # A closing bracket, as after a long signature, goes on with the line that opened it.
        text = line.lstrip()
        if text and text[0] not in ")]}{#":
            indent = len(line) - len(text)
            while openers and openers[-1][0] >= indent:
                openers.pop()
            openers.append((indent, number))
        if number in starts:
            anchors.update(opener for _, opener in openers)
    shown |= anchors
    for above, below in pairwise(sorted(anchors)):
        gap = set(range(above + 1, below)) - shown
        if len(gap) <= fill and not any(_OUTSIDE_A_BODY.match(line) for line in lines[above:below]):
            shown |= gap
    return shown


def _rows(
    lines: Sequence[str], touched: Touched, only: Collection[int] | None, shifted: Mapping[int, tuple[int, int]]
) -> Iterator[str]:
    hidden = {line for first, length in shifted.values() for line in range(first, first + length)}
    moved_to = {first: (new, length) for new, (first, length) in shifted.items()}
    removed: dict[int, list[str]] = {}
    for cut in touched.removed:
        rows = removed.setdefault(cut.new_line, [])
        for old, line in enumerate(cut.lines, cut.old_line):
            if old in moved_to:
                new, length = moved_to[old]
                rows.append(f"(Old lines {old}-{old + length - 1} stood here. They are now {new}-{new + length - 1}.)")
            elif old not in hidden:
                rows.append(f"-{old}\t{line}")
    for number in range(1, len(lines) + 2):
        yield from removed.get(number, ())
        if number > len(lines):
            return
        line = lines[number - 1]
        if number in shifted and (only is None or number in only):
            last = number + shifted[number][1] - 1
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
