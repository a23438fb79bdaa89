"""Joining the cases that the judge calls one defect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from split_merge.model.finding import Candidate, Ruling
from split_merge.review.cases import Case, gravity, spot_of
from split_merge.review.judge import original_of

_PLACE_FIELDS = (
    *("path", "line", "quote", "removed", "head_line", "unplaced"),
    *("waived", "waiver", "waiver_refused", "waiver_refusal"),
)


@dataclass(frozen=True)
class Ruled:
    """A case as the judge leaves it."""

    case: Case
    finding: Candidate
    upheld: bool
    ruling: Ruling | None = None
    """None if the judge did not rule on it in this run."""


def join_repeats(ruled: Sequence[Ruled]) -> list[Ruled]:
    """Return one entry for each defect, and one for each case that is dropped."""
    rulings = {one.case.id: one.ruling for one in ruled if one.ruling}
    by_id = {one.case.id: one for one in ruled}
    by_id = {name: _with_verdict_of_original(one, by_id, rulings) for name, one in by_id.items()}

    groups = {name: [one] for name, one in by_id.items()}
    for name, ruling in rulings.items():
        other = by_id.get(ruling.same_as or "")
        if other and other.upheld and by_id[name].upheld and not other.finding.waived:
            larger, smaller = sorted((groups[name], groups[other.case.id]), key=len, reverse=True)
            if larger is not smaller:
                larger += smaller
                groups |= {member.case.id: larger for member in smaller}
    distinct = {id(group): group for group in groups.values()}
    return [one for group in distinct.values() for one in _as_findings(group)]


def _with_verdict_of_original(one: Ruled, by_id: Mapping[str, Ruled], rulings: Mapping[str, Ruling]) -> Ruled:
    """A judge may drop a repeat, which says nothing against the defect. So a repeat stands if what it repeats does."""
    original = original_of(one.case.id, rulings)
    if original == one.case.id:
        return one
    if original is not None and original in by_id:
        return replace(one, upheld=by_id[original].upheld)
    # Two judges have each left it to the other, or it repeats nothing. Either way nobody has checked it.
    return replace(one, upheld=True, finding=one.finding.model_copy(update={"unsettled": True}))


def _as_findings(group: Sequence[Ruled]) -> list[Ruled]:
    """Join the cases of one defect so that no earlier finding gains a place, which its dismissal would then cover."""
    earlier = [one for one in group if one.case.earlier]
    new = sorted((one for one in group if not one.case.earlier), key=_gravest_first)
    rest = []
    for one in new:
        index = next((index for index, old in enumerate(earlier) if _only_says_again(one, old)), None)
        if index is None:
            rest.append(one)
        else:
            earlier[index] = _absorb(earlier[index], one)
    return [*earlier, _one_finding(rest)] if rest else earlier


def _only_says_again(new: Ruled, old: Ruled) -> bool:
    """Whether a new case is no graver than an earlier one, and at its place or where its changed code has gone."""
    if gravity(new.finding) > gravity(old.finding):
        return False
    spots = {spot_of(place)[:3] for place in old.finding.places}
    return spot_of(new.finding)[:3] in spots or (old.case.gone and not old.case.claims)


def _absorb(old: Ruled, new: Ruled) -> Ruled:
    fields: dict[str, object] = {"carried": False}
    if old.case.gone and not old.case.claims:
        fields |= {name: getattr(new.finding, name) for name in _PLACE_FIELDS}
    return replace(old, case=_with_claims_of(old.case, [new]), finding=old.finding.model_copy(update=fields))


def _one_finding(group: Sequence[Ruled]) -> Ruled:
    """Make one finding of new cases. The first is the gravest, and gives the finding its name and its words."""
    first, *others = group
    findings = [one.finding for one in group]
    rules = {(rule.path, rule.name): rule for finding in (*findings, first.finding) for rule in finding.rules}
    places = {spot_of(finding): finding for finding in reversed(findings)}
    fields = {
        "also": tuple(finding for finding in findings[1:] if places[spot_of(finding)] is finding),
        "rules": tuple(rules.values()),
        "concerns": tuple(sorted({concern for finding in findings for concern in finding.concerns})),
    }
    return replace(first, case=_with_claims_of(first.case, others), finding=first.finding.model_copy(update=fields))


def _with_claims_of(case: Case, others: Sequence[Ruled]) -> Case:
    return replace(
        case,
        elsewhere=case.elsewhere or any(one.case.elsewhere for one in others),
        claims=case.claims + sum(one.case.claims for one in others),
        wordings=[*case.wordings, *(wording for one in others for wording in one.case.wordings)],
    )


def _gravest_first(one: Ruled) -> tuple[object, ...]:
    in_scope, severity = gravity(one.finding)
    return not in_scope, -severity, one.finding.unplaced, int(one.case.id[1:])
