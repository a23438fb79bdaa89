"""Finding the file that a searcher means, and its quote in that file or in what the change removed from it."""

import html
import posixpath
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, count, islice

from split_merge.model.diff import GAP, Touched, around, numbered, reindented
from split_merge.model.files import Source, as_text
from split_merge.model.finding import WHOLE_CHANGE, Candidate

_LINES_AROUND = 40
_NEAR_LINES = 3
_ELIDED_CHARACTERS = 2000
_LONGEST_ROW = 1000
_QUOTE_CHARACTERS = 400


@dataclass(frozen=True)
class Place:
    line: int
    removed: bool
    head_line: int | None
    touched: bool
    near: bool = True
    """It is within a few lines of the change."""
    quoted: bool = True
    """False if no quote stands for it."""


class _Passage:
    """Lines, searched without regard to white space, which models rarely copy faithfully."""

    def __init__(self, lines: Sequence[str]) -> None:
        squeezed = [squeeze(line) for line in lines]
        self._text = "".join(squeezed)
        self._ends = list(accumulate(map(len, squeezed)))

    def spans(self, parts: Sequence[str], only: int | None = None) -> Iterator[range]:
        """The lines of each occurrence of a quote with gaps between its `parts`, or of one that starts `only` there."""
        ends, text, stop = self._ends, self._text, len(self._text)
        if only is not None and not 0 < only <= len(ends):
            return
        start = 0
        if only:
            start = ends[only - 2] if only > 1 else 0
            stop = ends[only - 1] + len(parts[0]) - 1
        while (start := text.find(parts[0], start, stop)) >= 0:
            first = bisect_right(ends, start)
            if end := self._end(parts, start, ends[first]):
                yield range(first + 1, bisect_right(ends, end - 1) + 2)
            start = ends[first]

    def _end(self, parts: Sequence[str], start: int, line_end: int) -> int | None:
        end = start + len(parts[0])
        for part in parts[1:]:
            found = self._text.find(part, end, end + _ELIDED_CHARACTERS + len(part))
            # A later line that starts the same way is the one that is meant.
            if found < 0 or self._text.find(parts[0], max(end, line_end), found) >= 0:
                return None
            end = found + len(part)
        return end


class Document:
    """A reviewed file, ready to be searched."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = as_text(source.content).removesuffix("\n").split("\n") if source.content else []
        self.base_lines = as_text(source.base.content).removesuffix("\n").split("\n") if source.base else []
        self._touched = None if source.diff is None else Touched.by(source.diff)
        self._occurrences: dict[str, tuple[dict[int, Place], list[int]]] = {}

    def locate(self, quote: str, near: int) -> Place | None:
        """Find a quote: at line `near`, else the nearest occurrence in the change, else the nearest of all."""
        if squeeze(quote):
            span = next(self._present.spans([squeeze(quote)], near), None)
            if span and self.is_touched(span):
                return self._place(span)
        if quote not in self._occurrences:
            self._occurrences[quote] = self._index(quote)
        by_line, likely = self._occurrences[quote]
        after = bisect_left(likely, near)
        nearest = min(likely[max(after - 1, 0) : after + 1], key=lambda line: abs(line - near), default=0)
        return by_line.get(near) or by_line.get(nearest)

    def occurrences(self, quote: str) -> set[Place]:
        if quote not in self._occurrences:
            self._occurrences[quote] = self._index(quote)
        return set(self._occurrences[quote][0].values())

    def at(self, line: int, *, removed: bool) -> Place | None:
        """The place of one line. None for a line of the old file that the change did not remove."""
        if not removed:
            return self._place(range(line, line + 1))
        standing = self._standing_in.get(line)
        return Place(line, True, min(standing, len(self.lines)) or None, True) if standing else None

    def unquoted(self, line: int) -> Place:
        """The place of a finding that has only a line number."""
        deleted = bool(self.source.base and not self.source.blob)
        line = max(min(line, len(self.side(removed=deleted))), 1)
        return Place(line, deleted, line if self.lines else None, touched=True, quoted=False)

    def copies_above(self, place: Place) -> int:
        """How many earlier lines read exactly the same."""
        return self._copies[place.removed][place.line - 1] if place.quoted else 0

    def enclosing(self, place: Place) -> str:
        """The line that opens a place's block, such as a function's first. It tells equal lines apart."""
        return self._openers[place.removed][place.line - 1] if place.quoted else ""

    def showing(self, candidates: Sequence[Candidate], most: int) -> Source:
        """Return the file as a judge sees it: around these candidates, with all of a diff of up to `most` bytes."""
        source, touched = self.source, self._touched or Touched()
        spots = [candidate.head_line or 1 for candidate in candidates]
        only = {n for spot in spots for n in range(max(spot - _LINES_AROUND, 1), spot + _LINES_AROUND + 1)}
        lines = self.lines
        if source.size <= most:
            if not source.hunks_only and source.diff != "":
                return source
            only |= around(self.lines, touched, source.fill)
        else:
            removals = [candidate.line for candidate in candidates if candidate.removed]
            gone = {n for line in removals for n in range(line - _LINES_AROUND, line + _LINES_AROUND)}
            touched = touched.within(only if source.blob else (), gone)
            # A fixture or a minified script may be one line that is longer than a model's context.
            quotes = [candidate.quote for candidate in candidates]
            lines = [_shortened(line, quotes) for line in lines]
            cuts = (
                replace(cut, lines=tuple(_shortened(line, quotes) for line in cut.lines)) for cut in touched.removed
            )
            touched = replace(touched, removed=tuple(cuts))
        return replace(source, hunks_only=True, part=numbered(lines, touched, only, self._reindented))

    def quote_at(self, place: Place) -> str:
        """Return a place's line as a finding's quote. Of a long line, only the start is quoted."""
        return self.side(removed=place.removed)[place.line - 1].strip()[:_QUOTE_CHARACTERS]

    def side(self, *, removed: bool) -> list[str]:
        """The lines that a place's `line` counts in."""
        return self.base_lines if removed else self.lines

    def is_touched(self, span: range) -> bool:
        """Whether the change added one of these lines, or removed something from between them."""
        if not self._touched:
            return True
        return not (self._cuts.isdisjoint(span[1:]) and self._touched.added.isdisjoint(span))

    def _place(self, span: range) -> Place:
        near = self.is_touched(range(span.start - _NEAR_LINES, span.stop + _NEAR_LINES))
        return Place(span.start, False, span.start, self.is_touched(span), near)

    def _index(self, quote: str) -> tuple[dict[int, Place], list[int]]:
        """A quote's occurrences by each line that may be given for them, and the lines of the likeliest."""
        texts = [squeeze(text) for text in spellings(quote)]
        readings = [*([text] for text in texts), *(re.split(r"\.{3,}|\u2026", text) for text in texts)]
        tries = dict.fromkeys(tuple(filter(None, parts)) for parts in readings)
        places = next(filter(None, map(self._places, filter(None, tries))), [])
        places.sort(key=lambda place: (place.touched, not place.removed))
        likely = [p for p in places if p.touched] or [p for p in places if p.near] or places
        by_line = {line: place for place in places for line in (place.head_line or place.line, place.line)}
        return by_line, sorted({line for place in likely for line in (place.head_line or place.line, place.line)})

    def _places(self, parts: Sequence[str]) -> list[Place]:
        places = [self._place(span) for span in self._present.spans(parts)]
        # A quote of removed text may run on into lines that stayed, so the whole old file is searched.
        if self._standing_in:
            for span in self._past.spans(parts):
                places += islice(filter(None, (self.at(line, removed=True) for line in span)), 1)
        return places

    @cached_property
    def _copies(self) -> dict[bool, list[int]]:
        def ranks(lines: list[str]) -> list[int]:
            counters: dict[str, Iterator[int]] = defaultdict(count)
            return [next(counters[line]) for line in lines]

        return {False: ranks(self.lines), True: ranks(self.base_lines)}

    @cached_property
    def _openers(self) -> dict[bool, list[str]]:
        def openers(lines: list[str]) -> Iterator[str]:
            blocks = [(-1, "")]
            for line in lines:
                depth = len(line) - len(line.lstrip())
                while line.strip() and blocks[-1][0] >= depth:
                    blocks.pop()
                yield blocks[-1][1]
                if line.strip():
                    blocks.append((depth, squeeze(line)))

        return {False: list(openers(self.lines)), True: list(openers(self.base_lines))}

    @cached_property
    def _reindented(self) -> dict[int, tuple[int, int]]:
        return reindented(self.source.diff or "")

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
    """The reviewed files by path, each prepared when it is first needed, and the others that findings name."""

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


def _shortened(line: str, quotes: Sequence[str]) -> str:
    """Cut a long line down to the passages around the quotes that are in it, or else to its start."""
    if len(line) <= _LONGEST_ROW:
        return line
    openings = (quote.strip().partition("\n")[0] for quote in quotes if quote.strip())
    offsets = sorted({line.index(opening) for opening in openings if opening in line}) or [0]
    passages = [line[max(offset - _QUOTE_CHARACTERS, 0) : offset + _QUOTE_CHARACTERS] for offset in offsets]
    return f"(Parts of a line of {len(line):,} characters:) {f' {GAP} '.join(passages)}"


def resolve_path(given: str, paths: Collection[str], repository: Container[str]) -> str | None:
    """The file that a searcher means: one of its own, or another of the repository. None unless only one fits."""
    if given in paths:
        return given
    tidy = re.sub(r"(:\d+([-:]\d+)?|#L\d+(-L?\d+)?)$", "", given.strip(" \t\n`'\"")).replace("\\", "/")
    tidy = posixpath.normpath(tidy)
    for name in (given, tidy, re.sub(r"^[ab]?/", "", tidy)):
        if name in paths or name in repository:
            return name
    # The rest are absolute paths into a workspace, and names without their first directories.
    if any(tidy.endswith(f"/{path}") for path in paths):
        parts = tidy.split("/")
        tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next(tail for tail in tails if tail in paths or tail in repository)
    fitting = [path for path in paths if f"/{path.lower()}".endswith(f"/{tidy.lower()}")]
    return fitting[0] if len(fitting) == 1 else None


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


def squeeze(text: str) -> str:
    return "".join(text.split())
