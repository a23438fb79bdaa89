"""The merge of findings: drop what is invented, join what is at one place, lose nothing else."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from split_merge.model.files import Source
from split_merge.model.finding import SEVERITIES, Candidate, CitedRule, Finding, Funnel, Remembered, Severity, Waiver
from split_merge.model.task import Task
from split_merge.model.values import fingerprint
from split_merge.review.locate import Documents, Place, squeeze
from split_merge.review.memory import MESSAGE_KEPT, Carried
from split_merge.review.waivers import Waivers
from split_merge.task.rules import Rulebook


@dataclass(frozen=True)
class Search:
    """What came of searching one file for one concern."""

    concern: str
    path: str
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Merged:
    candidates: tuple[Candidate, ...]
    raw: int
    invented: int
    earlier: Mapping[str, Remembered] = field(default_factory=dict)
    """What an earlier run knew of a candidate, by the candidate's id."""

    def funnel(self, kept: int) -> Funnel:
        candidates = len(self.candidates)
        duplicates = self.raw - self.invented - candidates
        return Funnel(raw=self.raw, invented=self.invented, duplicates=duplicates, candidates=candidates, kept=kept)


@dataclass(frozen=True)
class _Sighting:
    """What one searcher, or one earlier run, says of a place."""

    place: Place
    quote: str
    severity: Severity
    messages: tuple[str, ...]
    concerns: tuple[str, ...]
    rules: tuple[CitedRule, ...]
    earlier: Remembered | None = None
    whole: bool = True


def merge_findings(
    searches: Iterable[Search],
    sources: Mapping[str, Source],
    task: Task,
    rules: Rulebook | None = None,
    carried: Iterable[Carried] = (),
) -> Merged:
    documents, rules = Documents(sources), rules or Rulebook()
    places: dict[tuple[str, int, bool], list[_Sighting]] = {}
    raw = 0
    for search in searches:
        raw += len(search.findings)
        for finding in (finding for finding in search.findings if finding.path == search.path):
            if place := documents[search.path].locate(finding.quote, finding.line):
                severity, cited = _by_rule(finding.severity, [finding.rule], search.path, rules)
                sighting = _Sighting(place, finding.quote, severity, (finding.message,), (search.concern,), cited)
                places.setdefault((search.path, place.line, place.removed), []).append(sighting)
    invented = raw - sum(map(len, places.values()))

    for one in carried:
        if earlier := _earlier_sighting(one, documents, task, rules):
            spot = (one.path, one.place.line, one.place.removed)
            raw += spot not in places
            places.setdefault(spot, []).append(earlier)

    waivers = Waivers(task.name, documents)
    taken = {s.earlier.finding.name for sightings in places.values() for s in sightings if s.earlier}
    candidates, known = [], {}
    for number, ((path, _, _), sightings) in enumerate(sorted(places.items(), key=lambda item: item[0]), 1):
        # A dismissal goes by the name, so a finding keeps that only while all the code that it quoted stays.
        if remembered := next((s.earlier for s in sightings if s.earlier and s.whole), None):
            known[f"c{number}"], key = remembered, remembered.finding.name
        else:
            key = next(key for key in _keys(path, sightings, documents) if key not in taken)
            taken.add(key)
        candidates.append(_candidate(f"c{number}", key, path, sightings, waivers, task))
    return Merged(tuple(candidates), raw, invented, known)


def _by_rule(
    severity: Severity, citations: Sequence[str | None], path: str, rules: Rulebook
) -> tuple[Severity, tuple[CitedRule, ...]]:
    """A finding's severity, which its rules may set, and those rules."""
    cited = [found for citation in citations if (found := rules.cited(citation, path))]
    severities = [rule.severity or severity for rule, _ in cited] or [severity]
    return max(severities, key=SEVERITIES.index), tuple(rule.cite(line) for rule, line in cited)


def _earlier_sighting(carried: Carried, documents: Documents, task: Task, rules: Rulebook) -> _Sighting | None:
    finding, place = carried.earlier.finding, carried.place
    citations = [rules.cite_again(rule, carried.path) for rule in finding.rules]
    severity, cited = _by_rule(finding.severity, citations, carried.path, rules)
    # Only a judge can say whether changing the rest of the quote mended it.
    if (finding.rules and not cited) or not (carried.whole or task.judge):
        return None
    quote = finding.quote if carried.whole else documents[carried.path].side(removed=place.removed)[place.line - 1]
    return _Sighting(place, quote, severity, finding.messages, finding.concerns, cited, carried.earlier, carried.whole)


def _keys(path: str, sightings: Sequence[_Sighting], documents: Documents) -> Iterator[str]:
    """Keys for a finding, best first. They follow from its lines' text, which outlasts its number and its wording."""
    place = sightings[0].place
    lines = documents[path].side(removed=place.removed)
    length = max(len(sighting.quote.strip().split("\n")) for sighting in sightings)
    text = squeeze("".join(lines[place.line - 1 : place.line - 1 + length]))
    for copy in count(lines[: place.line - 1].count(lines[place.line - 1])):
        yield fingerprint([path, text, place.removed, copy])[:16]


def _candidate(name: str, key: str, path: str, sightings: list[_Sighting], waivers: Waivers, task: Task) -> Candidate:
    ranked = sorted(sightings, key=lambda s: (-SEVERITIES.index(s.severity), not s.earlier, s.messages, s.quote))
    gravest, place = ranked[0], ranked[0].place
    mark = waivers.covering(path, place)
    refused = bool(mark and mark.new and task.waivers == "reviewers")
    rules = {(rule.path, rule.name): rule for sighting in reversed(ranked) for rule in sighting.rules}
    # Memory keeps only the start of a long message.
    fresh = {message[:MESSAGE_KEPT]: message for s in ranked if not s.earlier for message in s.messages}
    messages = (fresh.get(text, text) if s.earlier else text for s in ranked for text in s.messages)
    candidate = Candidate(
        id=name,
        key=key,
        path=path,
        line=place.line,
        quote=gravest.quote,
        severity=gravest.severity,
        messages=tuple(dict.fromkeys(messages)),
        concerns=tuple(sorted({concern for sighting in ranked for concern in sighting.concerns})),
        rules=tuple(rules[rule] for rule in sorted(rules)),
        removed=place.removed,
        head_line=place.head_line,
        in_scope=task.scope == "files" or any(sighting.place.touched for sighting in ranked),
        carried=all(sighting.earlier for sighting in ranked),
        waiver_refused=refused,
    )
    return candidate.waive(Waiver(how="code", reason=mark.reason)) if mark and not refused else candidate
