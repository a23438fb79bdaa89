"""The headings and sections of a Markdown file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_FENCE = re.compile(r"\s*(```|~~~)")
_HEADING = re.compile(r"(#{1,6})\s+(.*\w.*)")


class Heading(NamedTuple):
    position: int
    """The index of the heading's line."""
    level: int
    title: str


def headings(lines: Sequence[str]) -> list[Heading]:
    found = []
    for index, line in enumerate(prose_lines(lines)):
        if match := _HEADING.match(line):
            found.append(Heading(index, len(match[1]), match[2].rstrip("# ")))
    return found


def sections(lines: Sequence[str]) -> list[tuple[str, range]]:
    """Return each heading's title, with the indexes of the heading and of the lines under it."""
    all_headings = headings(lines)
    found = []
    for number, heading in enumerate(all_headings):
        ends = (later.position for later in all_headings[number + 1 :] if later.level <= heading.level)
        found.append((heading.title, range(heading.position, next(ends, len(lines)))))
    return found


def section(lines: Sequence[str], heading: str) -> set[int]:
    """Return the indexes of the lines under a heading, which may be spelled as in a link: `safe-sql` for "Safe SQL"."""
    indexes: set[int] = set()
    for title, span in sections(lines):
        if re.findall(r"\w", title.casefold()) == re.findall(r"\w", heading.casefold()):
            indexes.update(span)
    return indexes


def prose_lines(lines: Sequence[str]) -> list[str]:
    """Return the lines, with fenced code and its fences left blank."""
    prose = []
    open_fence = None
    for line in lines:
        fence = _FENCE.match(line)
        prose.append("" if fence or open_fence else line)
        if fence and not open_fence:
            open_fence = fence[1]
        elif fence and fence[1] == open_fence:
            open_fence = None
    return prose
