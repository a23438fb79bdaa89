"""Finding a finding's line again after a push, by the line's text and by the text of its neighbours."""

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

_ANCHOR_CHARACTERS = 400
_NEIGHBOURS_ON_EACH_SIDE = 3
_COMMENT_START = re.compile(r"(?=#|//|--|/\*|\{/\*|<!--)")


@dataclass(frozen=True)
class Followed:
    """Where a finding's line is now."""

    path: str
    place: Place
    quote_intact: bool
    """All of the quote is still there, and not only its first line."""


def anchor_of(finding: Candidate, document: Document) -> Anchor:
    """Note all that `follow` needs to find a finding's line in a later version of the file."""
    if finding.unplaced or not finding.quote.strip():
        return Anchor()
    lines = document.side(removed=finding.removed)
    text = squeeze(lines[finding.line - 1])[:_ANCHOR_CHARACTERS]
    copies = len(_places_by_text(document, finding.removed).get(text, ()))
    return Anchor(text=text, copies=copies, around=_neighbour_digests(lines, finding.line))


def follow(finding: Candidate, anchor: Anchor, change: Change) -> Followed | None:
    """Find a finding's line in its own file, under the file's new name, or in a file that it may have moved to."""
    documents, listing = change.documents, change.listing
    new_names = [new for new, old in listing.old_names.items() if old == finding.path]
    for path in (finding.path, *new_names):
        if not documents.has(path):
            continue
        if followed := _follow_in(documents[path], finding, anchor, is_other_file=False):
            return followed
    if finding.path in listing.entries or not anchor.text:
        return None

    # The file is gone. Git sees no rename from one push to the next, so the line may be in any changed file.
    for path, source in change.sources.items():
        if not source.diff:
            continue
        if followed := _follow_in(documents[path], finding, anchor, is_other_file=True):
            return followed
    return None


def _follow_in(document: Document, finding: Candidate, anchor: Anchor, *, is_other_file: bool) -> Followed | None:
    path = document.source.path
    if not anchor.text:
        return Followed(path, document.unquoted(finding.line), quote_intact=True)
    copies = _places_by_text(document, finding.removed).get(anchor.text, [])
    if not copies:
        return None

    neighbours = set(anchor.around)
    best, shared_count = _copy_with_most_neighbours(document, finding, copies, neighbours)
    # An equal line may be a different line if it is in another file, or if the file has lost one of its equal lines.
    # In such doubt, more than half of the neighbours must match.
    in_doubt = is_other_file or len(copies) < anchor.copies
    if in_doubt and neighbours and 2 * shared_count <= len(neighbours):
        return None

    quoted = document.locate(finding.quote, best.line)
    if quoted and quoted.line == best.line and quoted.removed == best.removed:
        return Followed(path, quoted, quote_intact=True)
    return Followed(path, best, quote_intact=False)


def _copy_with_most_neighbours(
    document: Document, finding: Candidate, copies: Sequence[Place], neighbours: set[str]
) -> tuple[Place, int]:
    """Return the copy of a line that has the most of its old neighbours, and how many. The nearest copy wins a tie."""
    lines = document.side(removed=finding.removed)
    best, most_shared = copies[0], -1
    for place in _nearest_first(copies, finding.line):
        shared = len(neighbours.intersection(_neighbour_digests(lines, place.line)))
        if shared > most_shared:
            best, most_shared = place, shared
        if most_shared == len(neighbours):
            break
    return best, most_shared


def _nearest_first(places: Sequence[Place], line: int) -> Iterator[Place]:
    """Yield sorted places by their distance from a line. This is lazy, since a file may have very many equal lines."""
    after = bisect_left(places, line, key=lambda place: place.line)
    above = (places[index] for index in reversed(range(after)))
    below = (places[index] for index in range(after, len(places)))
    return heapq.merge(above, below, key=lambda place: abs(place.line - line))


@lru_cache(maxsize=4)
def _places_by_text(document: Document, removed: bool) -> dict[str, list[Place]]:
    """Index a file's lines by their text, both with and without a comment at their end."""
    index: dict[str, list[Place]] = {}
    for number, line in enumerate(document.side(removed=removed), 1):
        text = squeeze(line)[:_ANCHOR_CHARACTERS]
        if not text:
            continue
        place = document.removed_place(number) if removed else document.head_place(number)
        if not place:
            continue
        without_comment = {text[: comment.start()] for comment in _COMMENT_START.finditer(text)}
        for key in {text, *without_comment}:
            index.setdefault(key, []).append(place)
    return index


def _neighbour_digests(lines: Sequence[str], line: int) -> tuple[str, ...]:
    """Return short digests of the nearest lines above and below that are not blank."""
    above, below = reversed(range(line - 1)), range(line, len(lines))
    digests = []
    for indexes in (above, below):
        texts = (squeeze(lines[index]) for index in indexes if lines[index].strip())
        digests += [fingerprint(text)[:4] for text in islice(texts, _NEIGHBOURS_ON_EACH_SIDE)]
    return tuple(digests)
