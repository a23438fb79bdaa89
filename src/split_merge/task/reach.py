"""A rule's reach, which is the set of files that the rule governs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from split_merge.git.selection import matcher
from split_merge.task.globs import as_meant_by

_WILDCARD = re.compile(r"\[.*\]|\\.|[*?]")


@dataclass(frozen=True)
class Reach:
    """The files of a directory, or those of them that match some patterns."""

    directory: str = ""
    patterns: tuple[str, ...] = ()
    tool: str = ""
    """The tool whose rule file this is. Each tool reads globs in its own way."""

    def covers(self, path: str) -> bool:
        if self.directory and not path.startswith(f"{self.directory}/"):
            return False
        if not self.patterns:
            return True
        # Below the root, people write globs from the rule's own directory and from the root alike.
        return self._matches(path if self._from_root else path.removeprefix(f"{self.directory}/"))

    def __str__(self) -> str:
        patterns = ", ".join(self.patterns)
        if not self.directory:
            return patterns or "every file"
        return f"{patterns} in {self.directory}/" if patterns else f"{self.directory}/"

    @cached_property
    def _from_root(self) -> bool:
        """Whether the patterns are written from the repository's root, and not from the rule's directory."""
        return all(
            "/" not in pattern or pattern.lstrip("!/").startswith(f"{self.directory}/") for pattern in self.patterns
        )

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        patterns = list(self.patterns)
        if not self._from_root:
            inner = re.compile(rf"^(!?)/?{re.escape(self.directory)}/")
            patterns += [inner.sub(r"\1/", pattern) for pattern in patterns if inner.match(pattern)]
        case = str.casefold if self.tool in ("claude", "copilot") else str
        matches = matcher([case(as_meant_by(self.tool, pattern)) for pattern in patterns])
        return lambda path: matches(case(path))


class _IndexEntry(NamedTuple):
    reach: Reach
    trigrams: set[str]
    """A path must contain all of these to match one pattern of the reach."""


class ReachIndex:
    """Finds the reaches that cover a path, without trying them all.

    A path can match a pattern only if the path contains the pattern's literal text. So each pattern is indexed under
    the rarest trigram (run of three characters) of that text, or under "" if the text has none.
    """

    def __init__(self, reaches: Iterable[Reach]) -> None:
        entries = []
        for reach in reaches:
            for pattern in reach.patterns or [""]:
                if not pattern.startswith("!"):
                    entries.append(_IndexEntry(reach, _trigrams(f"/{reach.directory}/", *_WILDCARD.split(pattern))))
        counts = Counter(trigram for entry in entries for trigram in entry.trigrams)
        self._by_trigram: dict[str, list[_IndexEntry]] = {}
        for entry in entries:
            rarest = min(entry.trigrams, key=counts.__getitem__, default="")
            self._by_trigram.setdefault(rarest, []).append(entry)
        self.covering = cache(self._covering)

    def _covering(self, path: str) -> list[Reach]:
        in_path = _trigrams(f"/{path}/")
        candidates: set[Reach] = set()
        for trigram in ("", *in_path):
            candidates.update(entry.reach for entry in self._by_trigram.get(trigram, ()) if entry.trigrams <= in_path)
        return [reach for reach in candidates if reach.covers(path)]


def _trigrams(*texts: str) -> set[str]:
    trigrams: set[str] = set()
    for text in texts:
        folded = text.casefold().replace("\n", " ")
        trigrams.update(folded[start : start + 3] for start in range(len(folded) - 2))
    return trigrams
