"""Carrying findings from one push to the next, so that a searcher's miss does not end them."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from split_merge.git.listing import Listing
from split_merge.model.finding import Candidate, Memory, Remembered
from split_merge.model.values import fingerprint
from split_merge.review.locate import Document, Documents, Place, squeeze

_TEXT = 400
_MESSAGES, _CLAIMS = 2, 20
MESSAGE_KEPT = 1000
_NEIGHBOURS = 3
_COMMENT = re.compile(r"(?=#|//|--|/\*|\{/\*|<!--)")


@dataclass(frozen=True)
class Carried:
    """An earlier finding at the place where its line now is."""

    earlier: Remembered
    path: str
    place: Place
    whole: bool
    """All of its quote is still there, and not only the first line."""


def remember(finding: Candidate, document: Document, **record: Any) -> Remembered:
    """`record` has the fields that say what the finding rests on."""
    lines = document.side(removed=finding.removed)
    quoted = finding.quote.strip() and not finding.unplaced
    text = squeeze(lines[finding.line - 1])[:_TEXT] if quoted else ""
    # Each push words a finding anew, and the words must not pile up.
    messages = tuple(message[:MESSAGE_KEPT] for message in finding.messages[:_MESSAGES])
    return Remembered(
        finding=finding.model_copy(update={"messages": messages, "waiver": None, "carried": False, "also": ()}),
        text=text,
        copies=len(_lines_by_text(document, finding.removed).get(text, ())),
        around=_around(lines, finding.line) if quoted else (),
        claims=tuple(map(_claim_digest, finding.messages[_MESSAGES:_CLAIMS])),
        **record,
    )


def repeats(earlier: Remembered, message: str) -> bool:
    """Whether a searcher has said this of the finding before, word for word."""
    return _claim_digest(message) in (*earlier.claims, *map(_claim_digest, earlier.finding.messages))


def _claim_digest(message: str) -> str:
    return fingerprint(message[:MESSAGE_KEPT])[:8]


def join(*memories: Memory) -> Memory:
    """One memory from several. Where they overlap, the first one counts."""
    findings = {kept.finding.name: kept for memory in reversed(memories) for kept in memory.findings}
    scoped = next((memory for memory in memories if memory.branches), Memory())
    return scoped.model_copy(update={"findings": tuple(findings.values())})


def carry(earlier: Iterable[Remembered], documents: Documents, listing: Listing) -> Iterator[Carried]:
    """The earlier findings whose line is still there."""
    sources, new_names = documents.sources, {old: new for new, old in listing.old_names.items()}
    for kept in earlier:
        path = kept.finding.path
        known = documents.has if kept.elsewhere else sources.__contains__
        homes = [(name, False) for name in (path, new_names.get(path, path)) if known(name)]
        if not known(path) or not documents[path].source.blob:
            # Git sees no rename from one push to the next. Any added file may be the one, or if it is gone, any file.
            gone = path not in listing.entries
            homes += [(name, True) for name, source in sources.items() if source.diff and (gone or not source.base)]
        tries = (_carry_to(kept, name, documents, moved=moved) for name, moved in dict.fromkeys(homes))
        if carried := next(filter(None, tries), None):
            yield carried


def _carry_to(kept: Remembered, path: str, documents: Documents, *, moved: bool) -> Carried | None:
    document, finding = documents[path], kept.finding
    if not kept.text:
        return None if moved else Carried(kept, path, document.unquoted(finding.line), whole=True)
    places = _lines_by_text(document, finding.removed).get(kept.text, [])

    def shared(place: Place) -> int:
        return len(set(kept.around) & set(_around(document.side(removed=finding.removed), place.line)))

    best = None
    for place in _nearest_first(places, finding.line):
        best = place if not best or shared(place) > shared(best) else best
        if shared(best) == len(set(kept.around)):
            break
    # When one of several equal lines has gone, it was this one unless its neighbours say otherwise.
    in_doubt = moved or len(places) < kept.copies
    if not best or (in_doubt and 2 * shared(best) <= len(set(kept.around)) and kept.around):
        return None
    again = document.locate(finding.quote, best.line)
    if again and (again.line, again.removed) == (best.line, best.removed):
        return Carried(kept, path, again, whole=True)
    return Carried(kept, path, best, whole=False)


def _nearest_first(places: Sequence[Place], line: int) -> Iterator[Place]:
    after = bisect_left(places, line, key=lambda place: place.line)
    ways = (range(after - 1, -1, -1), range(after, len(places)))
    return heapq.merge(*(map(places.__getitem__, way) for way in ways), key=lambda place: abs(place.line - line))


@lru_cache(maxsize=4)
def _lines_by_text(document: Document, removed: bool) -> dict[str, list[Place]]:
    """The lines by how they read, with or without a comment at their end."""
    found: dict[str, list[Place]] = {}
    for number, line in enumerate(document.side(removed=removed), 1):
        if (text := squeeze(line)[:_TEXT]) and (place := document.at(number, removed=removed)):
            for reading in {text, *(text[: comment.start()] for comment in _COMMENT.finditer(text))}:
                found.setdefault(reading, []).append(place)
    return found


def _around(lines: Sequence[str], line: int) -> tuple[str, ...]:
    directions = (range(line - 2, -1, -1), range(line, len(lines)))
    nearest = (islice(filter(None, (squeeze(lines[index]) for index in way)), _NEIGHBOURS) for way in directions)
    return tuple(fingerprint(text)[:4] for texts in nearest for text in texts)
