"""Carrying findings from one push to the next, so that a searcher's miss does not end them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from split_merge.model.finding import Candidate, Memory, Remembered
from split_merge.model.values import fingerprint
from split_merge.review.locate import Document, Documents, Place, squeeze

_TEXT = 400
_MESSAGES = 2
MESSAGE_KEPT = 1000
_NEIGHBOURS = 3
_COMMENT = re.compile(r"#|//|--|/\*|\{/\*|<!--")


@dataclass(frozen=True)
class Carried:
    """An earlier finding at the place where its line now is."""

    earlier: Remembered
    path: str
    place: Place
    whole: bool
    """All of its quote is still there, and not only the first line."""


def remember(finding: Candidate, document: Document, judged_digest: str | None) -> Remembered:
    lines = document.side(removed=finding.removed)
    text = squeeze(lines[finding.line - 1])[:_TEXT]
    # Each push words a finding anew, and the words must not pile up.
    messages = tuple(message[:MESSAGE_KEPT] for message in finding.messages[:_MESSAGES])
    return Remembered(
        finding=finding.model_copy(update={"messages": messages, "waiver": None, "carried": False}),
        text=text,
        copies=len(_occurrences(text, document, removed=finding.removed)),
        around=_around(lines, finding.line),
        judged_digest=judged_digest,
    )


def join(*memories: Memory) -> Memory:
    """One memory from several. Where they overlap, the first one counts."""
    findings = {kept.finding.name: kept for memory in reversed(memories) for kept in memory.findings}
    scoped = next((memory for memory in memories if memory.branches), Memory())
    return scoped.model_copy(update={"findings": tuple(findings.values())})


def carry(earlier: Iterable[Remembered], documents: Documents, new_names: dict[str, str]) -> Iterator[Carried]:
    """The earlier findings whose line is still there. `new_names` maps a renamed file's old path to its new one."""
    sources = documents.sources
    for kept in earlier:
        path = kept.finding.path
        homes = [(name, False) for name in (path, new_names.get(path, path)) if name in sources]
        if path not in sources or not sources[path].blob:
            # Git sees no rename of a file that the change itself added, so any added file may be the one.
            homes += [(name, True) for name, source in sources.items() if source.diff and not source.base]
        tries = (_carry_to(kept, name, documents, moved=moved) for name, moved in dict.fromkeys(homes))
        if carried := next(filter(None, tries), None):
            yield carried


def _carry_to(kept: Remembered, path: str, documents: Documents, *, moved: bool) -> Carried | None:
    document, finding = documents[path], kept.finding
    places = _occurrences(kept.text, document, removed=finding.removed)

    def shared(place: Place) -> int:
        return len(set(kept.around) & set(_around(document.side(removed=finding.removed), place.line)))

    best = max(places, key=lambda place: (shared(place), -abs(place.line - finding.line)), default=None)
    # When one of several equal lines has gone, it was this one unless its neighbours say otherwise.
    in_doubt = moved or len(places) < kept.copies
    if not best or (in_doubt and 2 * shared(best) <= len(set(kept.around)) and kept.around):
        return None
    again = document.locate(finding.quote, best.line)
    if again and (again.line, again.removed) == (best.line, best.removed):
        return Carried(kept, path, again, whole=True)
    return Carried(kept, path, best, whole=False)


def _occurrences(text: str, document: Document, *, removed: bool) -> list[Place]:
    """The lines that read `text`, with or without a new comment at their end."""
    lines = document.side(removed=removed)

    def reads(line: str) -> bool:
        rest = line.removeprefix(text)
        return line.startswith(text) and (not rest or len(text) == _TEXT or bool(_COMMENT.match(rest)))

    return [p for p in document.places(text) if p.removed == removed and reads(squeeze(lines[p.line - 1]))]


def _around(lines: Sequence[str], line: int) -> tuple[str, ...]:
    directions = (range(line - 2, -1, -1), range(line, len(lines)))
    nearest = (islice(filter(None, (squeeze(lines[index]) for index in way)), _NEIGHBOURS) for way in directions)
    return tuple(fingerprint(text)[:4] for texts in nearest for text in texts)
