"""Which lines a change touched, read from the hunks of a unified diff, and a file's lines with those marked."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

GAP = "..."
_CONTEXT_LINES = 4
_LONGEST_CONTEXT_LINE = 2000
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


def numbered(lines: Sequence[str], touched: Touched, only: Collection[int] | None = None) -> str:
    """All the lines, or `only` those with these numbers. Each is its number, a tab and its text.

    `+` before the number marks an added line, and `-` a removed one, which has its number in the old file.
    """
    return "\n".join(_rows(lines, touched, only))


def around(lines: Sequence[str], touched: Touched) -> set[int]:
    """The numbers of the changed lines, their neighbours, and the lines that open the blocks which they are in."""
    spans = [(line, line + 1) for line in touched.added] + [(r.new_line, r.new_line) for r in touched.removed]
    near = {n for start, end in spans for n in range(start - _CONTEXT_LINES, end + _CONTEXT_LINES)}
    shown = near.intersection(range(1, len(lines) + 1))
    starts = {start for start, _ in spans}
    openers: list[tuple[int, int]] = []
    for number, line in enumerate(lines, 1):
        # A closing bracket, as after a long signature, goes on with the line that opened it.
        if (text := line.lstrip()) and text[0] not in ")]}{#":
            indent = len(line) - len(text)
            while openers and openers[-1][0] >= indent:
                openers.pop()
            openers.append((indent, number))
        if number in starts:
            shown.update(opener for _, opener in openers)
    return shown


def _rows(lines: Sequence[str], touched: Touched, only: Collection[int] | None) -> Iterator[str]:
    removals = {removal.new_line: removal for removal in touched.removed}
    for number in range(1, len(lines) + 2):
        if removal := removals.get(number):
            yield from (f"-{old}\t{line}" for old, line in enumerate(removal.lines, removal.old_line))
        if number > len(lines):
            return
        line = lines[number - 1]
        if number in touched.added:
            yield f"+{number}\t{line}"
        elif only is None:
            yield f"{number}\t{line}"
        elif number in only:
            yield f"{number}\t{line[:_LONGEST_CONTEXT_LINE]}{GAP * (len(line) > _LONGEST_CONTEXT_LINE)}"
        elif number == 1 or number - 1 in only:
            yield GAP
