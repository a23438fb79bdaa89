"""Merging the cases that the judge calls one defect, by naming one case in the `same_as` of another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from split_merge.model.finding import Ruling
from split_merge.review.cases import Case, is_more_important, severity_rank, spot_of
from split_merge.review.judge import original_of
from split_merge.review.rulings import DecidedCase

_PLACE_FIELDS = ("path", "line", "quote", "removed", "head_line", "unplaced")
_WAIVER_FIELDS = ("waived", "waiver", "waiver_refused", "waiver_refusal")


def merge_duplicates(decided_cases: Sequence[DecidedCase]) -> list[DecidedCase]:
    """Return one entry for each defect that is upheld, and one for each case that is dropped."""
    rulings = {decided.case.id: decided.ruling for decided in decided_cases if decided.ruling}
    by_id = {decided.case.id: decided for decided in decided_cases}
    by_id = {case_id: _with_verdict_of_original(decided, by_id, rulings) for case_id, decided in by_id.items()}
    merged = []
    for group in _group_by_defect(by_id, rulings):
        merged += _merge_group(group)
    return merged


def _with_verdict_of_original(
    decided: DecidedCase, by_id: Mapping[str, DecidedCase], rulings: Mapping[str, Ruling]
) -> DecidedCase:
    """Uphold a case that was dropped as a duplicate, if its original is upheld. Such a drop refutes nothing."""
    original = original_of(decided.case.id, rulings)
    if original == decided.case.id:
        return decided
    if original is not None and original in by_id:
        return replace(decided, upheld=by_id[original].upheld)
    # Two judges each called their case a duplicate of the other's, or the original does not exist. Either way, no
    # judge has checked the defect itself.
    return replace(decided, upheld=True, finding=decided.finding.model_copy(update={"unsettled": True}))


def _group_by_defect(by_id: Mapping[str, DecidedCase], rulings: Mapping[str, Ruling]) -> Iterable[list[DecidedCase]]:
    """Group the upheld cases that `same_as` links. Every other case is a group of its own."""
    group_of = {case_id: [decided] for case_id, decided in by_id.items()}
    for case_id, ruling in rulings.items():
        other = by_id.get(ruling.same_as or "")
        if other is None or other.finding.waived:
            continue
        if not (other.upheld and by_id[case_id].upheld):
            continue
        larger, smaller = sorted((group_of[case_id], group_of[other.case.id]), key=len, reverse=True)
        if larger is not smaller:
            larger += smaller
            group_of |= {member.case.id: larger for member in smaller}
    distinct = {id(group): group for group in group_of.values()}
    return distinct.values()


def _merge_group(group: Sequence[DecidedCase]) -> list[DecidedCase]:
    """Merge the cases of one defect.

    A new place is never added to an earlier finding, since a dismissal of that finding would then cover new code.
    The new cases that no earlier finding absorbs become one new finding instead.
    """
    earlier = [decided for decided in group if decided.case.earlier]
    new = [decided for decided in group if not decided.case.earlier]
    still_new = []
    for duplicate in sorted(new, key=_most_important_first):
        for index, original in enumerate(earlier):
            if _adds_nothing(duplicate, original):
                earlier[index] = _absorb(original, duplicate)
                break
        else:
            still_new.append(duplicate)
    if not still_new:
        return earlier
    return [*earlier, _merge_new_cases(still_new)]


def _adds_nothing(duplicate: DecidedCase, original: DecidedCase) -> bool:
    """Whether a new case only repeats an earlier case.

    The new case must be no more important. It must also be on one of the earlier case's lines, unless the earlier
    case has lost its code, and then the new case shows where that code went.
    """
    if is_more_important(duplicate.finding, original.finding):
        return False
    if original.case.is_lost:
        return True
    spot = spot_of(duplicate.finding)
    return any(spot.is_on_same_line(spot_of(place)) for place in original.finding.places)


def _absorb(original: DecidedCase, duplicate: DecidedCase) -> DecidedCase:
    """Count a new case's claims for an earlier case. An earlier case that has lost its code takes the new place."""
    fields: dict[str, object] = {"carried": False}
    if original.case.is_lost:
        fields |= {name: getattr(duplicate.finding, name) for name in (*_PLACE_FIELDS, *_WAIVER_FIELDS)}
    case = _with_claims_of(original.case, [duplicate.case])
    return replace(original, case=case, finding=original.finding.model_copy(update=fields))


def _merge_new_cases(group: Sequence[DecidedCase]) -> DecidedCase:
    """Make one finding with several places. The first case gives the finding its name and its words."""
    first, *others = group
    findings = [decided.finding for decided in group]
    # The first finding comes again at the end, so that its own citation of a rule wins.
    rules = {(rule.path, rule.name): rule for finding in (*findings, first.finding) for rule in finding.rules}
    places = {spot_of(first.finding): first.finding}
    for finding in findings:
        places.setdefault(spot_of(finding), finding)
    fields = {
        "also": tuple(places.values())[1:],
        "rules": tuple(rules.values()),
        "concerns": tuple(sorted({concern for finding in findings for concern in finding.concerns})),
    }
    case = _with_claims_of(first.case, [decided.case for decided in others])
    return replace(first, case=case, finding=first.finding.model_copy(update=fields))


def _with_claims_of(case: Case, others: Sequence[Case]) -> Case:
    cases = [case, *others]
    return replace(
        case,
        elsewhere=any(member.elsewhere for member in cases),
        claim_count=sum(member.claim_count for member in cases),
        wordings=[wording for member in cases for wording in member.wordings],
    )


def _most_important_first(decided: DecidedCase) -> tuple[object, ...]:
    finding = decided.finding
    case_number = int(decided.case.id.removeprefix("c"))
    return not finding.in_scope, -severity_rank(finding), finding.unplaced, case_number
