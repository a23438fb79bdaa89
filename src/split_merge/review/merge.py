"""The merge of findings: drop what is invented, join what is one defect at one place, lose nothing else."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from split_merge.model.finding import (
    SEVERITIES,
    Candidate,
    CitedRule,
    Finding,
    Funnel,
    Lookup,
    Remembered,
    Ruling,
    Severity,
    Waiver,
)
from split_merge.model.task import Task
from split_merge.model.values import fingerprint
from split_merge.review.locate import Documents, Place, squeeze
from split_merge.review.memory import MESSAGE_KEPT, Carried, repeats
from split_merge.review.waivers import Waivers
from split_merge.task.rules import Rulebook

_VERBATIM = 3


@dataclass(frozen=True)
class Search:
    """What came of searching one file, or the whole change, for one concern."""

    concern: str
    path: str
    findings: tuple[Finding, ...]
    lost: int = 0
    """How many more it gave, which could not be placed."""
    lookups: tuple[Lookup, ...] = ()
    anywhere: bool = False
    """Its findings may be in other files or in none, and one whose quote is not there is for the judge to rule on."""


@dataclass(frozen=True)
class Origin:
    """Where a candidate comes from."""

    searches: tuple[Search, ...]
    elsewhere: bool
    """It was found from outside its file."""
    earlier: Remembered | None
    fresh: Candidate | None
    """Without what earlier runs said of it, if both they and this run's searchers said something."""


@dataclass(frozen=True)
class Merged:
    candidates: tuple[Candidate, ...]
    raw: int
    invented: int
    origins: dict[str, Origin]
    """By the candidate's id."""

    def funnel(self, kept: int, folded: int = 0) -> Funnel:
        """`folded` candidates are duplicates by the judge's word."""
        candidates = len(self.candidates) - folded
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
    elsewhere: bool
    search: Search | None = None
    earlier: Remembered | None = None
    whole: bool = True


@dataclass(frozen=True)
class Merger:
    documents: Documents
    task: Task
    rules: Rulebook = field(default_factory=Rulebook)
    governed: Callable[[str, bool], Sequence[str]] = lambda path, elsewhere: [path]
    """The files whose rules a finding may break."""
    dismissed: Collection[str] = ()
    """The earlier findings that only the judge may join new words to."""

    def merge(self, searches: Iterable[Search], carried: Sequence[Carried] = ()) -> Merged:
        spots: dict[tuple[str, int, bool, bool], list[_Sighting]] = {}
        raw = invented = 0
        for search in searches:
            raw, invented = raw + len(search.findings) + search.lost, invented + search.lost
            for finding in search.findings:
                if seen := self._sighting(finding, search):
                    spots.setdefault(_spot(finding.path, seen.place), []).append(seen)
                invented += not seen
        for one in carried:
            if seen := self._earlier_sighting(one):
                spots.setdefault(_spot(one.path, seen.place), []).append(seen)

        waivers = Waivers(self.task.name, self.documents)
        taken = {one.earlier.finding.name for one in carried}
        candidates, origins = [], {}
        defects = ((spot[0], one) for spot in sorted(spots) for one in _defects(spots[spot], self._for_the_judge))
        for number, (path, sightings) in enumerate(defects, 1):
            fresh = [sighting for sighting in sightings if sighting.search]
            raw += not fresh
            # A dismissal goes by the name, so a finding keeps that only while all the code that it quoted stays.
            earlier = next((s.earlier for s in sightings if s.earlier and s.whole), None)
            key, aliases = (
                (earlier.finding.name, earlier.finding.aliases) if earlier else self._name(path, sightings, taken)
            )
            taken.add(key)
            candidate = self._candidate(f"c{number}", path, sightings, waivers)
            candidates.append(candidate.model_copy(update={"key": key, "aliases": aliases}))
            origins[candidate.id] = Origin(
                tuple(sighting.search for sighting in fresh if sighting.search),
                all(sighting.elsewhere for sighting in sightings),
                earlier,
                self._candidate(candidate.id, path, fresh, waivers) if 0 < len(fresh) < len(sightings) else None,
            )
        return Merged(tuple(candidates), raw, invented, origins)

    def ruled(self, candidate: Candidate, ruling: Ruling, *, elsewhere: bool) -> Candidate:
        """A candidate as the judge leaves it. A rule's own severity outranks the judge's."""
        citations = [f"{rule.path}:{rule.line}" for rule in candidate.rules] or [ruling.rule or ""]
        severity, cited = self._by_rule(ruling.severity or candidate.severity, citations, candidate.path, elsewhere)
        silent = ruling.introduced is None or self._all_counts(candidate.path)
        said = {
            "judged": True,
            "reason": ruling.reason,
            "unsettled": bool(ruling.unsettled),
            "severity": severity,
            "rules": cited or candidate.rules,
            "in_scope": candidate.in_scope if silent else ruling.introduced,
        }
        return candidate.model_copy(update=said)

    def _for_the_judge(self, old: _Sighting) -> bool:
        """Whether it takes the judge to tell new words from news: where there is no quote, or a dismissal."""
        dismissed = old.whole and old.earlier and old.earlier.finding.name in self.dismissed
        return self.task.judge and bool(dismissed or not old.place.quoted)

    def _all_counts(self, path: str) -> bool:
        source = self.documents.sources.get(path)
        return bool(source and (self.task.scope == "files" or source.diff is None))

    def _sighting(self, finding: Finding, search: Search) -> _Sighting | None:
        elsewhere = finding.path != search.path or not finding.path
        if not self.documents.has(finding.path) or (elsewhere and not search.anywhere):
            return None
        document = self.documents[finding.path]
        if not ((place := document.locate(finding.quote, finding.line)) or search.anywhere):
            return None
        severity, cited = self._by_rule(finding.severity, [finding.rule], finding.path, elsewhere)
        place = place or document.unquoted(finding.line)
        return _Sighting(
            place, finding.quote, severity, (finding.message,), (search.concern,), cited, elsewhere, search
        )

    def _earlier_sighting(self, carried: Carried) -> _Sighting | None:
        earlier, place, path, whole = carried.earlier, carried.place, carried.path, carried.whole
        finding, governed = earlier.finding, self.governed(path, earlier.elsewhere)
        again = ((self.rules.cite_again(rule, one) for one in governed) for rule in finding.rules)
        citations = [next(filter(None, tries), None) for tries in again]
        severity, cited = self._by_rule(finding.severity, citations, path, earlier.elsewhere)
        # Only a judge can say whether changing the rest of the quote mended it.
        if (finding.rules and not cited) or not (whole or self.task.judge):
            return None
        quote = finding.quote if whole else self.documents[path].side(removed=place.removed)[place.line - 1]
        said = (quote, severity, finding.messages, finding.concerns, cited, earlier.elsewhere)
        return _Sighting(place, *said, earlier=earlier, whole=whole)

    def _by_rule(
        self, severity: Severity, citations: Sequence[str | None], path: str, elsewhere: bool
    ) -> tuple[Severity, tuple[CitedRule, ...]]:
        """A finding's severity, which its rules may set, and those rules."""
        tries = ((self.rules.cited(one, own) for own in self.governed(path, elsewhere)) for one in citations if one)
        cited = [found for each in tries if (found := next(filter(None, each), None))]
        severities = [rule.severity or severity for rule, _ in cited] or [severity]
        return max(severities, key=SEVERITIES.index), tuple(rule.cite(line) for rule, line in cited)

    def _name(self, path: str, sightings: Sequence[_Sighting], taken: set[str]) -> tuple[str, tuple[str, ...]]:
        """A new finding's key and aliases, from its lines, their block and its rules, but not its number or words."""
        place, document = sightings[0].place, self.documents[path]
        rules = sorted({(r.path, r.name, self.rules.words(r)) for sighting in sightings for r in sighting.rules})
        if place.quoted:
            length = max(len(sighting.quote.strip().split("\n")) for sighting in sightings)
            text = squeeze("".join(document.side(removed=place.removed)[place.line - 1 : place.line - 1 + length]))
        else:
            text = "" if rules else sightings[0].messages[0]

        def keys(*more: object) -> Iterator[str]:
            return (
                fingerprint([path, text, place.removed, n, *more])[:16] for n in count(document.copies_above(place))
            )

        key = next(key for key in keys(self.task.name, document.enclosing(place), *rules) if key not in taken)
        # A dismissal that was written before keys covered the task and the rule names the line alone.
        return key, tuple({next(keys())} - taken if place.quoted else ())

    def _candidate(self, name: str, path: str, sightings: list[_Sighting], waivers: Waivers) -> Candidate:
        ranked = sorted(sightings, key=lambda s: (-SEVERITIES.index(s.severity), not s.earlier, s.messages, s.quote))
        gravest, place = ranked[0], ranked[0].place
        mark = waivers.covering(path, place)
        refused = bool(mark and mark.new and self.task.waivers == "reviewers")
        rules = {(rule.path, rule.name): rule for sighting in reversed(ranked) for rule in sighting.rules}
        # Memory keeps only the start of a long message.
        fresh = {message[:MESSAGE_KEPT]: message for s in ranked if not s.earlier for message in s.messages}
        messages = (fresh.get(text, text) if s.earlier else text for s in ranked for text in s.messages)
        candidate = Candidate(
            id=name,
            path=path,
            line=place.line,
            quote=gravest.quote,
            severity=gravest.severity,
            messages=tuple(dict.fromkeys(messages)),
            concerns=tuple(sorted({concern for sighting in ranked for concern in sighting.concerns})),
            rules=tuple(rules[rule] for rule in sorted(rules)),
            removed=place.removed,
            head_line=place.head_line,
            in_scope=self._all_counts(path) or any(s.place.near or s.elsewhere for s in ranked),
            unplaced=not place.quoted and bool(gravest.quote.strip()),
            carried=all(sighting.earlier for sighting in ranked),
            waiver_refused=refused,
        )
        return candidate.waive(Waiver(how="code", reason=mark.reason)) if mark and not refused else candidate


def _spot(path: str, place: Place) -> tuple[str, int, bool, bool]:
    return path, place.line, place.removed, place.quoted


def _defects(sightings: Sequence[_Sighting], for_the_judge: Callable[[_Sighting], bool]) -> list[list[_Sighting]]:
    """Sort the sightings of one place. A new defect stays apart from an earlier one, which may have been dismissed."""
    earlier = [[sighting] for sighting in sightings if sighting.earlier]
    fresh = dict(enumerate(sighting for sighting in sightings if sighting.search))
    first_rule = min(filter(None, map(_own_rule, fresh.values())), default=())
    pairs = [(_likeness(group[0], sighting), n, group) for n, sighting in fresh.items() for group in earlier]
    for likeness, n, group in sorted(pairs, key=lambda pair: -pair[0]):
        if likeness and (sighting := fresh.get(n)):
            # A searcher reports a defect once.
            said = any(one.search is sighting.search for one in group)
            if likeness >= _VERBATIM or not (said or for_the_judge(group[0])):
                group.append(fresh.pop(n))
    new: dict[object, list[_Sighting]] = {}
    for sighting in fresh.values():
        # Where there is no quote, sharing a place says nothing.
        kind = (_own_rule(sighting) or first_rule) if sighting.place.quoted else (sighting.rules or sighting.messages)
        new.setdefault(kind, []).append(sighting)
    return [*earlier, *(new[kind] for kind in sorted(new, key=str))]


def _own_rule(sighting: _Sighting) -> tuple[str | int, ...]:
    """A model's breaches of two rules on one line are two candidates, so that the judge can keep just one.

    The rule's line counts too, since the items of a list share their heading's name.
    """
    apart = sighting.search and sighting.search.anywhere
    return next(((rule.path, rule.name, rule.line) for rule in sighting.rules if apart), ())


def _likeness(old: _Sighting, new: _Sighting) -> int:
    """How surely a searcher speaks of an earlier finding again: 0 if it does not."""
    assert old.earlier
    repeated = repeats(old.earlier, new.messages[0])
    if not (old.rules and new.rules):
        no_graver = SEVERITIES.index(new.severity) <= SEVERITIES.index(old.severity)
        return _VERBATIM if repeated else int(no_graver and not new.rules)
    (rule,) = new.rules
    lines = [known.line for known in old.rules if (known.path, known.name) == (rule.path, rule.name)]
    return _VERBATIM + 1 if lines and repeated else 2 * (rule.line in lines)
