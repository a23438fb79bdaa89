"""Matching this run's claims to the cases that were carried over, and opening cases for the claims that are new.

Code adds a claim to a case only if the claim repeats the case's words at the case's place. Whether other words mean the
same defect is for the judge to say, since the case may have been dismissed and the claim may be about a new defect.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from split_merge.model.values import fingerprint
from split_merge.review.cases import Case, Spot, is_more_important, severity_rank, spot_of
from split_merge.review.citing import most_severe
from split_merge.review.context import Review
from split_merge.review.locate import squeeze
from split_merge.review.placing import PlacedClaim, Placer

_MESSAGES_KEPT = 3


class Matcher:
    """Adds claims to the carried cases that they repeat. It changes those cases in place."""

    def __init__(self, review: Review, placer: Placer, carried: Sequence[Case]) -> None:
        self._review = review
        self._placer = placer
        self._cases_without_quote = [case for case in carried if case.quote_gone]
        self._cases_at: dict[Spot, list[Case]] = defaultdict(list)
        for case in carried:
            for place in case.finding.places:
                self._cases_at[spot_of(place)].append(case)

    def match(self, claims: Iterable[PlacedClaim]) -> list[PlacedClaim]:
        """Add each claim to the case that it repeats. Return the other claims, the most severe first."""
        unmatched = []
        for claim in sorted(claims, key=_most_severe_first):
            case = self._case_at_same_spot(claim) or self._move_lost_case_to(claim)
            if case:
                _add_claim(case, claim)
            else:
                unmatched.append(claim)
        return unmatched

    def _case_at_same_spot(self, claim: PlacedClaim) -> Case | None:
        cases = self._cases_at[spot_of(claim.finding)]
        for case in cases:
            if _repeats_words(claim, case):
                return case
        if not self._review.has_model_judge:
            for case in cases:
                if _is_probably_same_defect(claim, case):
                    return case
        return None

    def _move_lost_case_to(self, claim: PlacedClaim) -> Case | None:
        """Find a case in the claim's file that has the claim's words and has lost its code. Move it to the claim."""
        found = claim.finding
        for case in self._cases_without_quote:
            if case.is_lost and case.finding.path == found.path and _repeats_words(claim, case):
                case.finding = self._placer.move(
                    case.finding, found.path, claim.place, found.quote, elsewhere=case.elsewhere
                )
                self._cases_at[spot_of(found)].append(case)
                return case
        return None


def _most_severe_first(claim: PlacedClaim) -> tuple[object, ...]:
    finding = claim.finding
    return -severity_rank(finding), finding.messages, finding.quote, finding.line


def _repeats_words(claim: PlacedClaim, case: Case) -> bool:
    """Whether a searcher has made this claim for the case before, word for word."""
    if claim.wording in case.wordings:
        return True
    new, old = claim.finding, case.finding
    same_message = any(claim.message in place.messages for place in old.places)
    return same_message and severity_rank(new) <= severity_rank(old) and set(new.rules) <= set(old.rules)


def _is_probably_same_defect(claim: PlacedClaim, case: Case) -> bool:
    """Decide without a model whether a claim in new words repeats the open finding on its line."""
    assert case.earlier
    if case.earlier.status != "open" or is_more_important(claim.finding, case.earlier.finding):
        return False
    if claim.finding.rules:
        return set(claim.finding.rules) <= set(case.finding.rules)
    # A searcher reports each defect once, so its second claim on a line is another defect.
    is_second_claim = case.claim_count > 0 and claim.original.concern in case.finding.concerns
    return not is_second_claim


def _add_claim(case: Case, claim: PlacedClaim) -> None:
    new, old = claim.finding, case.finding
    messages = old.messages
    if claim.wording not in case.wordings and claim.message not in messages:
        # The searchers word a finding anew at each push, and the messages must not pile up.
        messages = (*messages[: _MESSAGES_KEPT - 1], claim.message)
    # This run's first claim replaces the concerns of earlier runs, and its later claims add to them.
    concerns = set(new.concerns)
    if case.claim_count:
        concerns.update(old.concerns)
    fields = {
        "carried": False,
        "messages": messages,
        "severity": most_severe([old.severity, new.severity]),
        "concerns": tuple(sorted(concerns)),
    }
    case.finding = old.model_copy(update=fields)
    case.claim_count += 1
    case.wordings.append(claim.wording)
    case.lookups += claim.original.lookups


def open_new_cases(review: Review, claims: Iterable[PlacedClaim], names_in_use: Collection[str]) -> list[Case]:
    """Open a case for each defect among the claims that matched no case. `claims` has the most severe first."""
    claims_at: dict[Spot, list[PlacedClaim]] = defaultdict(list)
    for claim in claims:
        claims_at[spot_of(claim.finding)].append(claim)

    cases = []
    taken = set(names_in_use)
    for spot in sorted(claims_at):
        for group in _group_by_defect(claims_at[spot], by_rule=review.context.driver.is_model):
            name = _new_name(review, group, taken)
            taken.add(name)
            cases.append(_new_case(group, name))
    return cases


def _group_by_defect(claims: Sequence[PlacedClaim], *, by_rule: bool) -> list[list[PlacedClaim]]:
    """Group the claims of one spot. With `by_rule`, the breaches of two rules stay apart, and get a ruling each."""
    first_rule = min((_rule_key(claim) for claim in claims if claim.finding.rules), default="")
    groups: dict[str, list[PlacedClaim]] = defaultdict(list)
    for claim in claims:
        if not claim.place.quoted:
            # Without a quote, two claims on one line may well be about different things.
            key = _rule_key(claim) or claim.message
        elif by_rule:
            # A claim that cites no rule joins the breaches of the first rule.
            key = _rule_key(claim) or first_rule
        else:
            key = ""
        groups[key].append(claim)
    return [groups[key] for key in sorted(groups)]


def _rule_key(claim: PlacedClaim) -> str:
    """Return the claim's rules as a string that sorts by file and line. It is empty if the claim cites no rule."""
    return " ".join(f"{rule.path}:{rule.line:09}" for rule in claim.finding.rules)


def _new_case(group: Sequence[PlacedClaim], name: str) -> Case:
    findings = [claim.finding for claim in group]
    # In reverse, so that the most severe claim's citation of a rule wins.
    rules = {(rule.path, rule.name): rule for finding in reversed(findings) for rule in finding.rules}
    fields = {
        "key": name,
        "messages": tuple(dict.fromkeys(claim.message for claim in group)),
        "concerns": tuple(sorted({claim.original.concern for claim in group})),
        "rules": tuple(rules[key] for key in sorted(rules)),
        "in_scope": any(finding.in_scope for finding in findings),
    }
    return Case(
        findings[0].model_copy(update=fields),
        elsewhere=all(claim.original.elsewhere for claim in group),
        claim_count=len(group),
        wordings=[claim.wording for claim in group],
        lookups=[lookup for claim in group for lookup in claim.original.lookups],
    )


def _new_name(review: Review, group: Sequence[PlacedClaim], taken: Collection[str]) -> str:
    """Name a finding by its code, the block around that code and the claims' words, but not by a line number.

    A dismissal goes by the name. So no other claim may ever get the name, even if every record is lost.
    """
    path, place = group[0].finding.path, group[0].place
    document = review.change.documents[path]
    code = ""
    if place.quoted:
        line_count = max(len(claim.finding.quote.strip().split("\n")) for claim in group)
        lines = document.side(removed=place.removed)
        code = squeeze("".join(lines[place.line - 1 : place.line - 1 + line_count]))
    wordings = sorted({claim.wording for claim in group})
    identity = [review.context.task.name, path, code, place.removed, document.block_opener(place), wordings]

    copy_number = document.copies_above(place)
    while True:
        name = fingerprint([*identity, copy_number])[:16]
        if name not in taken:
            return name
        copy_number += 1
