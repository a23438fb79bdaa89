"""Laying this run's claims beside the records of earlier runs, as one case for each thing to rule on.

Code joins a claim to a record only if it repeats that record's words at that record's place. Whether other words mean
the same defect is for the judge to say, since the record may have been dismissed and the claim may be news.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from split_merge.model.finding import SEVERITIES, WHOLE_CHANGE, Candidate, Lookup, Waiver
from split_merge.model.record import Discussion, Record
from split_merge.model.values import fingerprint
from split_merge.review.asking import Review
from split_merge.review.citing import gravest
from split_merge.review.follow import Followed, follow
from split_merge.review.locate import Place, squeeze
from split_merge.review.search import Claim
from split_merge.review.waivers import Waivers

_MESSAGES_KEPT = 3
_RULE_IS_GONE = "The rule that it cited no longer applies."
# What later steps add to a finding. Each run works these out anew.
_ADDED_LATER = ("reproduced", "proof", "not_reproduced", "refuted", "fixed", "fix", "not_fixed", "needs_decision")

Spot = tuple[str, int, bool, bool]


@dataclass
class Case:
    """One finding in this run, before the judge has spoken."""

    finding: Candidate
    """At today's place, as it would be reported if no judge had ever ruled on it."""
    earlier: Record | None = None
    elsewhere: bool = False
    gone: bool = False
    """The code that the earlier record quoted is no longer there as it was."""
    claims: int = 0
    """How often this run's searchers reported it."""
    wordings: list[str] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    """What those searchers looked up."""

    @property
    def id(self) -> str:
        return self.finding.id


@dataclass(frozen=True)
class _LocatedClaim:
    """A claim at its real place, under its real rule."""

    finding: Candidate
    place: Place
    wording: str
    claim: Claim


class CaseBuilder:
    """The cases of one run, and the records that are no part of any."""

    def __init__(self, review: Review, discussion: Discussion, records: Iterable[Record], claims: Iterable[Claim]):
        self._review, self._change, self._task = review, review.change, review.context.task
        self._discussion = discussion
        self._waivers = Waivers(self._task.name, self._change.documents)
        self.cases: list[Case] = []
        self.records_without_case: dict[str, Record] = {}
        """By name, the records that had ended, that end without a judge, or whose file this run does not review."""
        for record in records:
            self._follow(record)
        self._add(self._with_place(claim) for claim in claims)
        self.cases.sort(key=lambda case: spot_of(case.finding))
        for number, case in enumerate(self.cases, 1):
            case.finding = case.finding.model_copy(update={"id": f"c{number}"})

    def moved(self, finding: Candidate, path: str, place: Place, quote: str, *, elsewhere: bool) -> Candidate:
        """Return a finding at a place, with what follows from the place: whether it is in scope, and waived."""
        mark = self._waivers.covering(path, place)
        refusal = mark.refusal(self._task.waivers, author_may_write=self._author_may_write) if mark else None
        waiver = Waiver(how="code", reason=mark.reason) if mark and not refusal else None
        fields = {
            "path": path,
            "line": place.line,
            "quote": quote,
            "removed": place.removed,
            "head_line": place.head_line,
            "unplaced": not place.quoted and bool(quote.strip()),
            "in_scope": self._change.counts_every_line(path) or place.near or elsewhere,
            "waived": waiver is not None,
            "waiver": waiver,
            "waiver_refused": refusal is not None,
            "waiver_refusal": refusal,
        }
        return finding.model_copy(update=fields)

    def _end(self, record: Record, **fields: object) -> None:
        """Keep a record only as history."""
        ended_at = record.ended_at or self._review.context.repo.head
        self.records_without_case[record.name] = record.model_copy(update={"ended_at": ended_at, **fields}).as_history()

    def _end_with_its_rule(self, record: Record) -> None:
        self._end(record, status="dropped", finding=record.finding.model_copy(update={"reason": _RULE_IS_GONE}))

    @property
    def _author_may_write(self) -> bool:
        if self._discussion.author_may_write is not None:
            return self._discussion.author_may_write
        trigger = self._review.context.repo.trigger
        return not (trigger and (trigger.fork or trigger.dependabot))

    def _follow(self, record: Record) -> None:
        """Make a case of an earlier record, unless it rests or ends here.

        A record ends without a judge if it had ended before, if no rule governs its file any more, if its file is no
        longer part of the change, or if its code has changed and nobody can be asked what became of the defect.
        """
        if not record.anchors or not is_under_review(record, self._review):
            self.records_without_case[record.name] = record
            return
        found = {}
        for index, (place, anchor) in enumerate(zip(record.finding.places, record.anchors, strict=False)):
            if followed := follow(place, anchor, self._change):
                found[index] = followed
        whole = {index: followed for index, followed in found.items() if followed.whole}
        in_change = {
            index: followed
            for index, followed in whole.items()
            if record.elsewhere or followed.path in self._change.sources
        }
        if in_change:
            places = [self._carried(record, record.finding.places[index], one) for index, one in in_change.items()]
            self._open_case(record, places, gone=False)
        elif record.status != "open":
            self._end(record)
        elif any(followed.path in self._change.selected for followed in whole.values()):
            self._end_with_its_rule(record)
        elif whole or not self._judge_can_look_for(record, partly_there=bool(found)):
            self._end(record, status="changed")
        else:
            self._open_gone_case(record, next(iter(found.values()), None))

    def _judge_can_look_for(self, record: Record, *, partly_there: bool) -> bool:
        """Whether to ask what has become of a finding whose code has changed.

        A dismissal was given for the old code, so it must not pass to new code along with the finding's name.
        """
        if self._discussion.is_dismissed(record.finding) or not self._review.has_work:
            return False
        return self._review.has_model_judge or (self._task.judge and partly_there)

    def _carried(self, record: Record, finding: Candidate, followed: Followed) -> Candidate:
        finding = finding.model_copy(update={"also": ()})
        return self.moved(finding, followed.path, followed.place, finding.quote, elsewhere=record.elsewhere)

    def _open_gone_case(self, record: Record, first_line: Followed | None) -> None:
        finding, documents = record.finding.model_copy(update={"also": ()}), self._change.documents
        if first_line:
            path, place = first_line.path, first_line.place
            quote = documents[path].quote_at(place)
        else:
            path = finding.path if documents.has(finding.path) else WHOLE_CHANGE
            place, quote = documents[path].unquoted(finding.line), finding.quote
        finding = self.moved(finding, path, place, quote, elsewhere=record.elsewhere)
        if not first_line:
            # A waiver that happens to be at the old line's number was written for other code.
            finding = finding.model_copy(update={"waived": False, "waiver": None})
        self._open_case(record, [finding], gone=True)

    def _open_case(self, record: Record, places: Sequence[Candidate], *, gone: bool) -> None:
        old, citing = record.finding, self._review.citing
        # A finding is waived only if each of its places is.
        first, *others = sorted(places, key=lambda place: place.waived)
        citations = [citing.cite_again(rule, first.path, elsewhere=record.elsewhere) for rule in old.rules]
        rules, severity = citing.apply(citations, old.severity, first.path, elsewhere=record.elsewhere)
        if old.rules and not rules:
            self._end_with_its_rule(record)
            return
        fields = {name: Candidate.model_fields[name].default for name in _ADDED_LATER}
        fields |= {"key": old.name, "aliases": old.aliases, "also": tuple(others), "rules": rules, "severity": severity}
        fields |= {"carried": True, "judged": False, "reason": None, "unsettled": False, "lesson": None}
        finding = first.model_copy(update=fields)
        self.cases.append(Case(finding, record, record.elsewhere, gone, wordings=list(record.wordings)))

    def _with_place(self, claim: Claim) -> _LocatedClaim:
        said, citing, elsewhere = claim.finding, self._review.citing, claim.piece is None
        rules, severity = citing.apply([said.rule], said.severity, said.path, elsewhere=elsewhere)
        if not rules and not self._task.prompt and not self._review.has_model_judge:
            # With no brief it must be the breach of some rule, and nobody will say which.
            severity = gravest([severity, *citing.severities(said.path)])
        finding = Candidate(
            id="",
            path=said.path,
            line=1,
            quote=said.quote,
            severity=severity,
            messages=(said.message,),
            concerns=(claim.concern,),
            rules=rules,
        )
        place = self._locate(claim)
        cited = [(rule.path, rule.name, self._review.rules.words(rule)) for rule in rules]
        wording = fingerprint([said.message, severity, cited])[:12]
        return _LocatedClaim(
            self.moved(finding, said.path, place, said.quote, elsewhere=elsewhere), place, wording, claim
        )

    def _locate(self, claim: Claim) -> Place:
        """Find a claim's quote. Of equal lines, pass over one that its searcher was not shown or that is waived."""
        said = claim.finding
        document = self._change.documents[said.path]
        place = document.locate(said.quote, said.line)
        if not place:
            return document.unquoted(said.line)

        def drawbacks(other: Place) -> tuple[bool, bool]:
            lines = claim.piece.lines if claim.piece else None
            unseen = lines is not None and (other.removed, other.line) not in lines
            waived = other.line != said.line and self._waivers.covering(said.path, other) is not None
            return unseen, waived

        if not any(drawbacks(place)):
            return place
        twins = [
            place,
            *sorted(document.occurrences(said.quote), key=lambda one: (abs(one.line - said.line), one.line)),
        ]
        return min(twins, key=drawbacks)

    def _add(self, located_claims: Iterable[_LocatedClaim]) -> None:
        """Join each claim to the case that it repeats, and open cases for the others."""
        at_spot: dict[Spot, list[Case]] = {}
        for case in self.cases:
            for place in case.finding.places:
                at_spot.setdefault(spot_of(place), []).append(case)
        gone = [case for case in self.cases if case.gone]

        new: dict[Spot, list[_LocatedClaim]] = {}
        for located in sorted(located_claims, key=_gravest_first):
            spot = spot_of(located.finding)
            there = at_spot.get(spot, [])
            repeated = next((case for case in there if _repeats(located, case)), None)
            if not repeated and not self._review.has_model_judge:
                repeated = next((case for case in there if self._is_same_without_judge(located, case)), None)
            if not repeated:
                repeated = self._found_again(located, gone)
                if repeated:
                    at_spot.setdefault(spot, []).append(repeated)
            if repeated:
                _join(located, repeated)
            else:
                new.setdefault(spot, []).append(located)

        taken = {case.finding.name for case in self.cases}
        taken |= {
            record.name for record in self.records_without_case.values() if record.status == "open" or record.anchors
        }
        for spot in sorted(new):
            for group in self._by_defect(new[spot]):
                self.cases.append(self._new_case(group, taken))
                taken.add(self.cases[-1].finding.name)

    def _is_same_without_judge(self, located: _LocatedClaim, case: Case) -> bool:
        """Whether a new claim repeats an open finding at its place: it cites the same rule, and is no more severe."""
        assert case.earlier
        new, old = located.finding, case.earlier.finding
        if case.earlier.status != "open" or gravity(new) > gravity(old):
            return False
        if new.rules:
            return set(new.rules) <= set(case.finding.rules)
        # One searcher reports a defect once, so its second claim at a place is another defect.
        return not (case.claims and located.claim.concern in case.finding.concerns)

    def _found_again(self, located: _LocatedClaim, gone: Sequence[Case]) -> Case | None:
        """Move a case whose code has changed to where a searcher says the very same of the same file."""
        found = located.finding
        for case in gone:
            if not case.claims and case.finding.path == found.path and _repeats(located, case):
                case.finding = self.moved(
                    case.finding, found.path, located.place, found.quote, elsewhere=case.elsewhere
                )
                return case
        return None

    def _by_defect(self, located_claims: Sequence[_LocatedClaim]) -> list[list[_LocatedClaim]]:
        """Sort the new claims of one place. A model's breaches of two rules stay apart, for a ruling each."""

        def rule_of(located: _LocatedClaim) -> str:
            return " ".join(f"{rule.path}:{rule.line:09}" for rule in located.finding.rules)

        first_rule = min(filter(None, map(rule_of, located_claims)), default="")
        groups: dict[str, list[_LocatedClaim]] = {}
        for located in located_claims:
            if not located.place.quoted:
                # Where there is no quote, sharing a place says nothing.
                kind = rule_of(located) or located.finding.messages[0]
            elif self._review.context.driver.is_model:
                kind = rule_of(located) or first_rule
            else:
                kind = ""
            groups.setdefault(kind, []).append(located)
        return [groups[kind] for kind in sorted(groups)]

    def _new_case(self, group: Sequence[_LocatedClaim], taken: Collection[str]) -> Case:
        findings = [located.finding for located in group]
        rules = {(rule.path, rule.name): rule for finding in reversed(findings) for rule in finding.rules}
        fields = {
            "key": self._name(group, taken),
            "messages": tuple(dict.fromkeys(finding.messages[0] for finding in findings)),
            "concerns": tuple(sorted({finding.concerns[0] for finding in findings})),
            "rules": tuple(rules[rule] for rule in sorted(rules)),
            "in_scope": any(finding.in_scope for finding in findings),
        }
        return Case(
            findings[0].model_copy(update=fields),
            elsewhere=all(located.claim.piece is None for located in group),
            claims=len(group),
            wordings=[located.wording for located in group],
            lookups=[lookup for located in group for lookup in located.claim.lookups],
        )

    def _name(self, group: Sequence[_LocatedClaim], taken: Collection[str]) -> str:
        """Name a finding by its code, the block around that code and the claim's words, but not by a line's number.

        A dismissal goes by the name. So no other claim may ever get the name, even if every record is lost.
        """
        path, place = group[0].finding.path, group[0].place
        document, code = self._change.documents[path], ""
        if place.quoted:
            length = max(len(located.finding.quote.strip().split("\n")) for located in group)
            code = squeeze("".join(document.side(removed=place.removed)[place.line - 1 : place.line - 1 + length]))
        wordings = sorted({located.wording for located in group})
        parts = [self._task.name, path, code, place.removed, document.enclosing(place), wordings]
        names = (fingerprint([*parts, number])[:16] for number in count(document.copies_above(place)))
        return next(name for name in names if name not in taken)


def is_under_review(record: Record, review: Review) -> bool:
    """Whether this run could speak of a record. A file that the run leaves out keeps its findings for a later run."""
    change, path = review.change, record.finding.path
    if record.elsewhere:
        return review.has_work
    if any(place.path in change.selected for place in record.finding.places):
        return True
    if not change.listing.merge_base:
        return path not in change.listing.entries
    return path not in change.listing.paths


def spot_of(finding: Candidate) -> Spot:
    quoted = bool(finding.quote.strip()) and not finding.unplaced
    return finding.path, finding.line, finding.removed, quoted


def gravity(finding: Candidate) -> tuple[bool, int]:
    return finding.in_scope, SEVERITIES.index(finding.severity)


def _gravest_first(located: _LocatedClaim) -> tuple[object, ...]:
    finding = located.finding
    return -SEVERITIES.index(finding.severity), finding.messages, finding.quote, finding.line


def _repeats(located: _LocatedClaim, case: Case) -> bool:
    """Whether a searcher has said this of the case before, word for word."""
    new, old = located.finding, case.finding
    if located.wording in case.wordings:
        return True
    same_words = any(new.messages[0] in place.messages for place in old.places)
    no_graver = SEVERITIES.index(new.severity) <= SEVERITIES.index(old.severity)
    return same_words and no_graver and set(new.rules) <= set(old.rules)


def _join(located: _LocatedClaim, case: Case) -> None:
    new, old = located.finding, case.finding
    messages = old.messages
    if located.wording not in case.wordings and new.messages[0] not in messages:
        # Each push words a finding anew, and the words must not pile up.
        messages = (*messages[: _MESSAGES_KEPT - 1], new.messages[0])
    fields = {
        "carried": False,
        "messages": messages,
        "severity": gravest([old.severity, new.severity]),
        "concerns": tuple(sorted({*old.concerns, *new.concerns} if case.claims else new.concerns)),
    }
    case.finding = old.model_copy(update=fields)
    case.claims += 1
    case.wordings.append(located.wording)
    case.lookups += located.claim.lookups
