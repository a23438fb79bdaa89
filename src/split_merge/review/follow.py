"""Following a finding's line from one push to the next, so that a searcher's miss does not end the finding."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from split_merge.model.finding import Candidate
from split_merge.model.record import Anchor
from split_merge.model.values import fingerprint
from split_merge.review.change import Change
from split_merge.review.locate import Document, Place, squeeze

_TEXT_KEPT = 400
_NEIGHBOURS = 3
_COMMENT = re.compile(r"(?=#|//|--|/\*|\{/\*|<!--)")


@dataclass(frozen=True)
class Followed:
    """Where a finding's line is now."""

    path: str
    place: Place
    whole: bool
    """All of the quote is still there, and not only its first line."""


def anchor_of(finding: Candidate, document: Document) -> Anchor:
    if finding.unplaced or not finding.quote.strip():
        return Anchor()
    lines = document.side(removed=finding.removed)
    text = squeeze(lines[finding.line - 1])[:_TEXT_KEPT]
    copies = len(_lines_by_text(document, finding.removed).get(text, ()))
    return Anchor(text=text, copies=copies, around=_neighbours(lines, finding.line))


def follow(finding: Candidate, anchor: Anchor, change: Change) -> Followed | None:
    """Find the line in its own file, under the file's new name, or in a file that it may have moved to."""
    documents, listing = change.documents, change.listing
    renamed = [new for new, old in listing.old_names.items() if old == finding.path]
    for path in (finding.path, *renamed):
        if not documents.has(path):
            continue
        if found := _follow_in(documents[path], finding, anchor, moved=False):
            return found
    if finding.path in listing.entries or not anchor.text:
        return None
    # Git sees no rename from one push to the next, so any changed file may be the one.
    for path, source in change.sources.items():
        if not source.diff:
            continue
        if found := _follow_in(documents[path], finding, anchor, moved=True):
            return found
    return None


def _follow_in(document: Document, finding: Candidate, anchor: Anchor, *, moved: bool) -> Followed | None:
    path = document.source.path
    if not anchor.text:
        return Followed(path, document.unquoted(finding.line), whole=True)
    places = _lines_by_text(document, finding.removed).get(anchor.text, [])
    neighbours = set(anchor.around)

    best, most_shared = None, -1
    for place in _nearest_first(places, finding.line):
        shared = len(neighbours.intersection(_neighbours(document.side(removed=finding.removed), place.line)))
        if shared > most_shared:
            best, most_shared = place, shared
        if most_shared == len(neighbours):
            break
    if not best:
        return None
    # When one of several equal lines has gone, it was the finding's line unless the neighbours say otherwise.
    in_doubt = moved or len(places) < anchor.copies
    if in_doubt and neighbours and 2 * most_shared <= len(neighbours):
        return None
    again = document.locate(finding.quote, best.line)
    if again and (again.line, again.removed) == (best.line, best.removed):
        return Followed(path, again, whole=True)
    return Followed(path, best, whole=False)


def _nearest_first(places: Sequence[Place], line: int) -> Iterator[Place]:
    after = bisect_left(places, line, key=lambda place: place.line)
    above = (places[index] for index in range(after - 1, -1, -1))
    below = (places[index] for index in range(after, len(places)))
    return heapq.merge(above, below, key=lambda place: abs(place.line - line))


@lru_cache(maxsize=4)
def _lines_by_text(document: Document, removed: bool) -> dict[str, list[Place]]:
    """Index the lines by how they read, with or without a comment at their end."""
    found: dict[str, list[Place]] = {}
    for number, line in enumerate(document.side(removed=removed), 1):
        text = squeeze(line)[:_TEXT_KEPT]
        place = document.at(number, removed=removed) if text else None
        if place:
            for reading in {text, *(text[: comment.start()] for comment in _COMMENT.finditer(text))}:
                found.setdefault(reading, []).append(place)
    return found


def _neighbours(lines: Sequence[str], line: int) -> tuple[str, ...]:
    """Return short digests of the nearest lines above and below that are not blank."""
    digests = []
    for indexes in (range(line - 2, -1, -1), range(line, len(lines))):
        texts = filter(None, (squeeze(lines[index]) for index in indexes))
        digests += [fingerprint(text)[:4] for text in islice(texts, _NEIGHBOURS)]
    return tuple(digests)
