"""Matching a searcher's findings to its files, and what to say about those that match nothing."""

import json
import posixpath
import re
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from split_merge.model.finding import WHOLE_CHANGE, Finding
from split_merge.review.locate import Documents, spellings, squeeze

_ALIKE = 0.85
_LINES_OFF = 2


@dataclass(frozen=True)
class Lost:
    """A finding that could not be placed."""

    finding: Finding
    why: str
    suspects: tuple[str, ...]
    """The searcher's files that it may be about. Their search is not to be trusted."""
    likely: tuple[str, ...] = ()
    """The files in which part of its evidence holds, so that it cannot be dropped as invented."""


@dataclass(frozen=True)
class Placer:
    documents: Documents
    repository: Container[str]
    """Every path of the repository."""
    anywhere: bool = False
    """Whether a finding may be in a file that is not the searcher's."""

    def name(self, finding: Finding, paths: Sequence[str]) -> Finding:
        """Give a finding the exact name of the file that it means, where only one fits."""
        path = resolve_path(finding.path, paths, self.repository)
        return finding.model_copy(update={"path": path}) if path and path != finding.path else finding

    def for_judge(self, lost: Lost) -> Finding:
        """Make a finding that could not be placed fit to be a candidate: in its file if that exists, else in none."""
        finding = lost.finding
        if not finding.path.strip(" ./"):
            return finding.model_copy(update={"path": WHOLE_CHANGE, "quote": ""})
        if self.documents.has(finding.path):
            return finding
        if len(lost.likely) == 1:
            return finding.model_copy(update={"path": lost.likely[0]})
        return finding.model_copy(update={"path": WHOLE_CHANGE, "message": f"{finding.path[:200]}: {finding.message}"})

    def place(self, findings: Iterable[Finding], paths: Sequence[str]) -> tuple[list[Finding], list[Lost]]:
        """Sort findings into those whose quote is in the file that they name, and the rest."""
        placed, lost = [], []
        for finding in findings:
            named = self.name(finding, paths)
            if (self.anywhere or named.path in paths) and self._holds(named.path, finding):
                placed.append(named)
                continue
            holding = tuple(own for own in paths if self._holds(own, finding))
            if named.path in paths:
                likely = (
                    (named.path,)
                    if self.documents.has(named.path) and _nearly_quotes(named, self.documents)
                    else holding
                )
                lost.append(Lost(named, "its quote is not in that file", (named.path, *holding), likely))
            else:
                # A real file that is somebody else's to search casts no doubt on these, unless they hold the quote.
                real = named.path in self.repository
                suspects = holding or tuple(paths[:1] if real else paths)
                why = "its path is not one of the searcher's files"
                lost.append(Lost(named, why, suspects, () if real else holding))
        return placed, lost

    def _holds(self, path: str, finding: Finding) -> bool:
        return self.documents.has(path) and bool(self.documents[path].locate(finding.quote, finding.line))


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
    longer = [path for path in paths if tidy.endswith(f"/{path}")]
    parts = tidy.split("/")
    tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
    if longer and (tail := next(tail for tail in tails if tail in paths or tail in repository)):
        return tail
    fitting = [path for path in paths if f"/{path.lower()}".endswith(f"/{tidy.lower()}")]
    return fitting[0] if len(fitting) == 1 else None


def correction_request(paths: Sequence[str], doubts: Iterable[Lost], sound: Iterable[Finding]) -> str:
    """What a searcher is told when it is asked a second time."""
    lines = [
        "Give again, corrected, each of the findings below that still holds. Copy each path exactly from the list of "
        "your files, and each quote exactly from that file. Leave out a finding that you cannot quote.",
        "These findings could not be used:",
        *(f"- {_as_json(doubt.finding)}: {doubt.why}." for doubt in doubts),
    ]
    if sound_lines := [f"- {_as_json(finding)}" for finding in sound]:
        lines += ["These were in order, and are kept:", *sound_lines]
    lines.append(f"This is about {', '.join(paths)}.")
    return "\n".join(lines)


def lost_notice(lost: Lost) -> str:
    finding = lost.finding
    return (
        f"A {finding.severity} finding at {finding.path[:200]}:{finding.line} could not be placed, though its searcher "
        f"was asked again: {lost.why}. It said: {finding.message[:300]}"
    )


def _as_json(finding: Finding) -> str:
    return json.dumps(finding.model_dump(exclude_none=True), ensure_ascii=False)


def _nearly_quotes(finding: Finding, documents: Documents) -> bool:
    """Whether some line of the quote is, but for a slip, a line at about the place that the finding names."""
    document = documents[finding.path]
    quoted = {squeeze(line)[:300] for text in spellings(finding.quote[:2000]) for line in text.split("\n")[:3]}
    window = slice(max(finding.line - 1 - _LINES_OFF, 0), max(finding.line + _LINES_OFF, 0))
    real = {squeeze(line)[:300] for line in (*document.lines[window], *document.base_lines[window])}
    return any(SequenceMatcher(None, ours, theirs).ratio() >= _ALIKE for ours in quoted - {""} for theirs in real)
