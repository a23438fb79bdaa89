"""Finding a quote in a file, or in the lines that the change removed from the file. Lines count from 1."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from split_merge.model.diff import Touched, reindented
from split_merge.model.files import Source, as_text
from split_merge.model.finding import WHOLE_CHANGE
from split_merge.review.spellings import quote_spellings

QUOTE_CHARACTERS = 400
_NEAR_LINES = 3
_ELLIPSIS = re.compile(r"\.{3,}|\u2026")
_MOST_ELIDED_CHARACTERS = 2000


@dataclass(frozen=True)
class Place:
    """A line of a file."""

    line: int
    removed: bool
    """The change removed the line, so `line` counts in the base's version of the file."""
    head_line: int | None
    """The line in the head's version, or the line that stands in place of a removed line. None in a deleted file."""
    touched: bool
    """The change added or removed some of the quoted lines."""
    near: bool = True
    """The place is within a few lines of the change."""
    quoted: bool = True
    """False if the place is only a line number, with no quote to confirm it."""


class _Occurrences(NamedTuple):
    """All the places of one quote in one file."""

    by_line: dict[int, Place]
    """Each place, under every line number that a searcher might give for it."""
    likeliest_lines: list[int]
    """The sorted line numbers of the places in the change, else of those near the change, else of all the places."""


class Document:
    """A file's text in the head and in the base, ready to be searched for quotes."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = _split_lines(source.content) if source.content else []
        self.base_lines = _split_lines(source.base.content) if source.base else []
        self.touched = None if source.diff is None else Touched.by(source.diff)
        """None if there is no change to compare with, and so every line counts as touched."""
        self._head = _Text(self.lines)
        self._base = _Text(self.base_lines)
        self._occurrences_by_quote: dict[str, _Occurrences] = {}

    def locate(self, quote: str, expected_line: int) -> Place | None:
        """Find a quote: at `expected_line`, else the nearest occurrence in the change, else the nearest of all."""
        # Most quotes are exact and on a changed line, and need no search of the whole file.
        span = self._head.span_starting_on(expected_line, squeeze(quote))
        if span and self.is_touched(span):
            return self._place_of(span)

        by_line, likeliest_lines = self._find_all(quote)
        if expected_line in by_line:
            return by_line[expected_line]
        if not likeliest_lines:
            return None
        after = bisect_left(likeliest_lines, expected_line)
        neighbours = likeliest_lines[max(after - 1, 0) : after + 1]
        return by_line[min(neighbours, key=lambda line: abs(line - expected_line))]

    def occurrences(self, quote: str) -> set[Place]:
        return set(self._find_all(quote).by_line.values())

    def head_place(self, line: int) -> Place:
        """Return the place of a line of the head's version."""
        return self._place_of(range(line, line + 1))

    def removed_place(self, line: int) -> Place | None:
        """Return the place of a line of the base's version. None if the change did not remove that line."""
        successor = self._successor_of_removed.get(line)
        if not successor:
            return None
        return Place(line, removed=True, head_line=min(successor, len(self.lines)) or None, touched=True)

    def unquoted(self, line: int) -> Place:
        """Return the place of a finding that has only a line number. A number outside the file is moved into it."""
        is_deleted = bool(self.source.base and not self.source.blob)
        line = max(min(line, len(self.side(removed=is_deleted))), 1)
        return Place(line, removed=is_deleted, head_line=line if self.lines else None, touched=True, quoted=False)

    def side(self, *, removed: bool) -> list[str]:
        """Return the base's lines for a place that was removed, and otherwise the head's lines."""
        return self.base_lines if removed else self.lines

    def quote_at(self, place: Place) -> str:
        """Return a place's line as a finding's quote. Of a long line, only the start is quoted."""
        return self.side(removed=place.removed)[place.line - 1].strip()[:QUOTE_CHARACTERS]

    def copies_above(self, place: Place) -> int:
        """Count the earlier lines that read exactly like the place's line."""
        return self._text_of(place).copies_above[place.line - 1] if place.quoted else 0

    def block_opener(self, place: Place) -> str:
        """Return the line that opens the block around a place, such as a function's first line."""
        return self._text_of(place).block_openers[place.line - 1] if place.quoted else ""

    def is_touched(self, span: range) -> bool:
        """Whether the change added one of these lines, or removed something from between them."""
        if not self.touched:
            return True
        has_added_line = not self.touched.added.isdisjoint(span)
        has_removal_inside = not self._lines_after_removals.isdisjoint(span[1:])
        return has_added_line or has_removal_inside

    @cached_property
    def reindented(self) -> dict[int, tuple[int, int]]:
        return reindented(self.source.diff or "")

    def _text_of(self, place: Place) -> "_Text":
        return self._base if place.removed else self._head

    def _place_of(self, span: range) -> Place:
        near = self.is_touched(range(span.start - _NEAR_LINES, span.stop + _NEAR_LINES))
        return Place(span.start, removed=False, head_line=span.start, touched=self.is_touched(span), near=near)

    def _find_all(self, quote: str) -> _Occurrences:
        if quote not in self._occurrences_by_quote:
            self._occurrences_by_quote[quote] = _index_by_line(self._places_of_quote(quote))
        return self._occurrences_by_quote[quote]

    def _places_of_quote(self, quote: str) -> list[Place]:
        """Return the places of the first reading of a quote that occurs in the file."""
        for fragments in _readings(quote):
            places = [self._place_of(span) for span in self._head.spans(fragments)]
            places += self._removed_places_of(fragments)
            if places:
                return places
        return []

    def _removed_places_of(self, fragments: Sequence[str]) -> Iterator[Place]:
        """Yield the first removed line of each occurrence in the base. A quote may run on into lines that stayed."""
        if not self._successor_of_removed:
            return
        for span in self._base.spans(fragments):
            for line in span:
                if place := self.removed_place(line):
                    yield place
                    break

    @cached_property
    def _successor_of_removed(self) -> dict[int, int]:
        """For each removed line of the base, the line of the head that now stands in its place."""
        if not self.touched:
            return {}
        successors = {}
        for removal in self.touched.removed:
            for offset in range(len(removal.lines)):
                successors[removal.old_line + offset] = removal.new_line
        return successors

    @cached_property
    def _lines_after_removals(self) -> set[int]:
        return set(self._successor_of_removed.values())


class Documents(dict[str, Document]):
    """Documents by path. A reviewed file's document is made when it is first needed, and other files can be added."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.sources = sources
        self.add(Source(WHOLE_CHANGE, None))

    def __missing__(self, path: str) -> Document:
        self.add(self.sources[path])
        return self[path]

    def add(self, source: Source) -> None:
        self[source.path] = Document(source)

    def has(self, path: str) -> bool:
        return path in self.sources or path in self


class _Text:
    """One version of a file. It is searched without its white space, which models rarely copy faithfully."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines

    def spans(self, fragments: Sequence[str]) -> Iterator[range]:
        """Yield the lines of each occurrence of a quote. The quote's `fragments` may have other text between them."""
        start = self._squeezed.find(fragments[0])
        while start >= 0:
            if span := self._span_from(start, fragments):
                yield span
            end_of_line = self._line_ends[self._line_at(start) - 1]
            start = self._squeezed.find(fragments[0], end_of_line)

    def span_starting_on(self, line: int, quote: str) -> range | None:
        """Return the lines of a squeezed quote, if the quote starts on the given line."""
        if not quote or not 0 < line <= len(self._lines):
            return None
        start_of_line = self._line_ends[line - 2] if line > 1 else 0
        latest_end = self._line_ends[line - 1] + len(quote) - 1
        start = self._squeezed.find(quote, start_of_line, latest_end)
        return self._span_from(start, [quote]) if start >= 0 else None

    @cached_property
    def copies_above(self) -> list[int]:
        """For each line, the number of earlier lines that read the same."""
        seen: Counter[str] = Counter()
        counts = []
        for line in self._lines:
            counts.append(seen[line])
            seen[line] += 1
        return counts

    @cached_property
    def block_openers(self) -> list[str]:
        """For each line, the nearest line above that is indented less, without its white space."""
        open_blocks = [_Block(indent=-1, opener="")]
        openers = []
        for line in self._lines:
            if not line.strip():
                openers.append(open_blocks[-1].opener)
                continue
            indent = len(line) - len(line.lstrip())
            while open_blocks[-1].indent >= indent:
                open_blocks.pop()
            openers.append(open_blocks[-1].opener)
            open_blocks.append(_Block(indent, squeeze(line)))
        return openers

    def _span_from(self, start: int, fragments: Sequence[str]) -> range | None:
        """Return the lines of a quote whose first fragment is at offset `start`. None if the others do not follow."""
        first_line = self._line_at(start)
        end_of_first_line = self._line_ends[first_line - 1]
        end = start + len(fragments[0])
        for fragment in fragments[1:]:
            found = self._squeezed.find(fragment, end, end + _MOST_ELIDED_CHARACTERS + len(fragment))
            if found < 0:
                return None
            if self._squeezed.find(fragments[0], max(end, end_of_first_line), found) >= 0:
                # The first fragment occurs again on a later line, and the quote starts there.
                return None
            end = found + len(fragment)
        return range(first_line, self._line_at(end - 1) + 1)

    def _line_at(self, offset: int) -> int:
        return bisect_right(self._line_ends, offset) + 1

    @cached_property
    def _squeezed_lines(self) -> list[str]:
        return [squeeze(line) for line in self._lines]

    @cached_property
    def _squeezed(self) -> str:
        return "".join(self._squeezed_lines)

    @cached_property
    def _line_ends(self) -> list[int]:
        """The offset in `_squeezed` at which each line ends."""
        return list(accumulate(map(len, self._squeezed_lines)))


class _Block(NamedTuple):
    indent: int
    opener: str


def _readings(quote: str) -> list[tuple[str, ...]]:
    """Return the ways to read a quote, as squeezed fragments: each spelling whole, then each split at its ellipses."""
    spellings = [squeeze(spelling) for spelling in quote_spellings(quote)]
    readings: list[tuple[str, ...]] = [(spelling,) for spelling in spellings if spelling]
    for spelling in spellings:
        fragments = tuple(fragment for fragment in _ELLIPSIS.split(spelling) if fragment)
        if fragments:
            readings.append(fragments)
    return list(dict.fromkeys(readings))


def _index_by_line(places: Sequence[Place]) -> _Occurrences:
    by_line = {}
    # Where two places share a line number the later one wins, so the touched places and those of the head come last.
    for place in sorted(places, key=lambda place: (place.touched, not place.removed)):
        for line in _line_numbers(place):
            by_line[line] = place
    touched = [place for place in places if place.touched]
    near = [place for place in places if place.near]
    likeliest = touched or near or places
    return _Occurrences(by_line, sorted({line for place in likeliest for line in _line_numbers(place)}))


def _line_numbers(place: Place) -> set[int]:
    """Return the numbers that a searcher might give for a place. A removed line has one in each version of the file."""
    return {place.line, place.head_line or place.line}


def _split_lines(content: bytes) -> list[str]:
    return as_text(content).removesuffix("\n").split("\n")


def squeeze(text: str) -> str:
    """Remove all white space."""
    return "".join(text.split())
