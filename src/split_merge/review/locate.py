"""Finding a quote in a file, or in what the change removed from it."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from split_merge.model.diff import Touched
from split_merge.model.files import Source, as_text


@dataclass(frozen=True)
class Place:
    line: int
    removed: bool
    head_line: int | None
    touched: bool


class _Passage:
    """Lines, searched without regard to white space, which models rarely copy faithfully."""

    def __init__(self, lines: Sequence[str]) -> None:
        squeezed = [squeeze(line) for line in lines]
        self._text = "".join(squeezed)
        self._ends = list(accumulate(map(len, squeezed)))

    def spans(self, quote: str) -> Iterator[range]:
        """The lines of each occurrence."""
        start = self._text.find(quote)
        while start >= 0:
            first, last = bisect_right(self._ends, start), bisect_right(self._ends, start + len(quote) - 1)
            yield range(first + 1, last + 2)
            start = self._text.find(quote, self._ends[first])


class Document:
    """A reviewed file, ready to be searched."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = as_text(source.content).removesuffix("\n").split("\n") if source.content else []
        self.base_lines = as_text(source.base.content).removesuffix("\n").split("\n") if source.base else []
        self._touched = None if source.diff is None else Touched.by(source.diff)

    def locate(self, quote: str, near: int) -> Place | None:
        """The occurrence nearest to line `near`; of two as near, one that the change touched."""
        places = next(filter(None, map(self.places, spellings(quote))), ())
        return min(places, key=lambda p: (_distance(p, near), not p.touched, p.removed), default=None)

    def places(self, quote: str) -> list[Place]:
        """Every occurrence of a quote as it is spelled, in the file and in what the change removed."""
        if not (quote := squeeze(quote)):
            return []
        places = [Place(span.start, False, span.start, self.is_touched(span)) for span in self._present.spans(quote)]
        # A quote of removed text may run on into lines that stayed, so the whole old file is searched.
        for span in self._past.spans(quote) if self._standing_in else ():
            if line := next((line for line in span if line in self._standing_in), None):
                places.append(Place(line, True, min(self._standing_in[line], len(self.lines)) or None, True))
        return places

    def side(self, *, removed: bool) -> list[str]:
        """The lines that a place's `line` counts in."""
        return self.base_lines if removed else self.lines

    def is_touched(self, span: range) -> bool:
        """Whether the change added one of these lines, or removed something from between them."""
        if not self._touched:
            return True
        return not (self._cuts.isdisjoint(span[1:]) and self._touched.added.isdisjoint(span))

    @cached_property
    def _present(self) -> _Passage:
        return _Passage(self.lines)

    @cached_property
    def _past(self) -> _Passage:
        return _Passage(self.base_lines)

    @cached_property
    def _standing_in(self) -> dict[int, int]:
        """For each removed line, the line that now stands in its place."""
        removals = self._touched.removed if self._touched else ()
        return {cut.old_line + offset: cut.new_line for cut in removals for offset in range(len(cut.lines))}

    @cached_property
    def _cuts(self) -> set[int]:
        return set(self._standing_in.values())


class Documents(dict[str, Document]):
    """The reviewed files by path, each prepared when it is first needed."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.sources = sources

    def __missing__(self, path: str) -> Document:
        self[path] = Document(self.sources[path])
        return self[path]


def spellings(quote: str) -> Iterator[str]:
    """A quote as given, and then without what a model may have put around it or copied along."""
    bare = quote.strip()
    for wrapping in (r"(?:```|~~~)[^\n`]*\n(.*?)\s*(?:```|~~~)", r"`+(.*?)`+", r"[\"'\u201c](.*)[\"'\u201d]"):
        if found := re.fullmatch(wrapping, bare, re.DOTALL):
            bare = found[1]
    lines_bare = re.sub(r"(?m)^\s*`+|`+\s*$", "", bare)
    for text in dict.fromkeys((quote, bare, lines_bare, html.unescape(bare), re.sub(r"\\[nt]", "\n", bare))):
        unnumbered = re.sub(r"(?m)^ *([-+]?) *L?\d+ ?[\t:|\u2192]", r"\1", text)
        for signed in dict.fromkeys((text, unnumbered)):
            yield signed
            yield re.sub(r"(?m)^-.*|^\+", "", signed)
            yield re.sub(r"(?m)^\+.*|^-", "", signed)
    if (shortened := re.sub(r"^\s*(\.\.\.|\u2026)|(\.\.\.|\u2026)\s*$", "", bare)) != bare:
        yield shortened


def squeeze(text: str) -> str:
    return "".join(text.split())


def _distance(place: Place, line: int) -> int:
    return min(abs(place.line - line), abs((place.head_line or place.line) - line))
