"""What the judge is shown, what it may answer, and joining what it calls one defect."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from split_merge.model.errors import RunnerError
from split_merge.model.finding import SEVERITIES, Candidate, Ruling, Rulings
from split_merge.model.values import fingerprint, some_of
from split_merge.review.locate import LINES_AROUND, Document

_LINE_CHARACTERS = 400


def exhibit(candidate: Candidate, document: Document, *, with_code: bool) -> dict[str, object]:
    """A candidate as the judge gets it. One that cannot look for itself gets the code around it too."""
    shown = candidate.model_dump(include={"id", "path", "line", "quote", "severity", "messages", "removed"})
    if with_code:
        shown["code"] = _around(document.lines, candidate.head_line) if candidate.head_line else ""
        shown |= {"code_before": _around(document.base_lines, candidate.line)} if candidate.removed else {}
    else:
        shown |= {mark: True for mark in ("unplaced", "carried") if getattr(candidate, mark)}
    if candidate.rules:
        shown["rules"] = [f"{rule.path}:{rule.line}" for rule in candidate.rules]
    return shown


def evidence_digest(candidate: Candidate, document: Document, brief: str) -> str:
    """A digest of what a ruling rests on. Blank lines and line numbers are left out, since they mend nothing."""
    line, lines = candidate.head_line or 1, document.lines
    ways = (range(line - 2, -1, -1), range(line - 1, len(lines)))
    code = [list(islice((lines[i].rstrip() for i in way if lines[i].strip()), LINES_AROUND + 1)) for way in ways]
    # Against another base, the same code may be new or old.
    return fingerprint([brief, code, *["far from the change"] * (not candidate.in_scope)])[:16]


def check_rulings(answer: Rulings, ids: Collection[str]) -> dict[str, Ruling]:
    """The rulings by id, if there is exactly one for each of `ids`."""
    rulings = {ruling.id: ruling for ruling in answer.rulings}
    if unknown := rulings.keys() - ids:
        raise RunnerError("invalid_report", f"It ruled on ids that it was not given: {some_of(unknown)}.")
    if missing := set(ids) - rulings.keys():
        raise RunnerError("invalid_report", f"It gave no ruling on {some_of(missing)}.")
    if len(rulings) != len(answer.rulings):
        raise RunnerError("invalid_report", "It ruled twice on one id.")
    if circle := _dropped_for_nothing(rulings, others_are_ruled=True):
        cure = "Keep one if the defect is real, and otherwise leave `same_as` out of one."
        raise RunnerError("invalid_report", f"It dropped {some_of(circle)} as repeats of each other. {cure}")
    return rulings


def keep_unruled(candidates: Sequence[Candidate], rulings: Mapping[str, Ruling]) -> dict[str, Ruling]:
    """The rulings by id, with those that only point at another changed to keep. They come from many judges and runs."""
    unruled = _dropped_for_nothing({c.name: rulings[c.id] for c in candidates if c.id in rulings})
    doubt = {"keep": True, "unsettled": True}
    return {**rulings, **{c.id: rulings[c.id].model_copy(update=doubt) for c in candidates if c.name in unruled}}


def _dropped_for_nothing(rulings: Mapping[str, Ruling], *, others_are_ruled: bool = False) -> set[str]:
    """What was dropped as a repeat, where `same_as` leads round in a circle or to a finding with no ruling."""
    dropped = ((name, one.same_as) for name, one in rulings.items() if not (one.keep or one.unsettled))
    repeats = {name: [other] for name, other in dropped if other and other != name}
    order, left = TopologicalSorter(repeats), set(repeats)
    with suppress(CycleError):
        order.prepare()
    while ready := [name for name in order.get_ready() if others_are_ruled or name in rulings]:
        order.done(*ready)
        left -= set(ready)
    return left


def fold(
    candidates: Sequence[Candidate], rulings: Mapping[str, Ruling], shown_as: Mapping[str, str]
) -> tuple[list[Candidate], list[Candidate]]:
    """The kept findings, one for each defect, and the rejected candidates. Each `same_as` is a name here.

    `shown_as` gives the finding that each earlier place belonged to, which keeps its name.
    """
    ruled = {candidate.name: rulings[candidate.id] for candidate in candidates if candidate.id in rulings}
    groups = {candidate.name: [candidate] for candidate in candidates}
    for name, ruling in ruled.items():
        # A judge may drop a repeat, and that says nothing against the finding which it repeats.
        if (other := ruled.get(ruling.same_as or "")) and other.keep:
            larger, smaller = sorted((groups[name], groups[ruling.same_as or ""]), key=len, reverse=True)
            if larger is not smaller:
                larger += smaller
                groups |= {member.name: larger for member in smaller}
    kept, rejected = [], []
    for group in {id(group): group for group in groups.values()}.values():
        if any(member.name not in ruled or ruled[member.name].keep for member in group):
            kept += [_one_finding(part, name) for name, part in _as_shown(group, shown_as).items()]
        else:
            rejected += group
    return kept, rejected


def _as_shown(group: Sequence[Candidate], shown_as: Mapping[str, str]) -> dict[str | None, list[Candidate]]:
    """Split a defect so that no earlier finding gains a place, since its dismissal would cover that too.

    A new claim at an earlier one's own place, and no graver, only says that again.
    """
    old = {(one.path, one.line, one.removed): one for one in group if one.name in shown_as}
    parts: dict[str | None, list[Candidate]] = {}
    for one in group:
        there = old.get((one.path, one.line, one.removed))
        if one.name in shown_as or not there or _gravity(one) > _gravity(there):
            parts.setdefault(shown_as.get(one.name), []).append(one)
    return parts


def _gravity(candidate: Candidate) -> int:
    return candidate.in_scope * len(SEVERITIES) + SEVERITIES.index(candidate.severity)


def _one_finding(group: Sequence[Candidate], name: str | None) -> Candidate:
    ranked = sorted(group, key=lambda c: (-_gravity(c), c.unplaced, int(c.id[1:])))
    gravest, first = ranked[0], next((one for one in ranked if one.name == name), ranked[0])
    if len(ranked) == 1:
        return first
    joined = {
        "also": tuple(one for one in ranked if one is not first),
        "severity": gravest.severity,
        "in_scope": gravest.in_scope,
        "messages": tuple(dict.fromkeys(first.messages + gravest.messages * (gravest.severity != first.severity))),
        "rules": tuple({(rule.path, rule.name): rule for one in (*ranked, first) for rule in one.rules}.values()),
        "concerns": tuple(sorted({concern for one in ranked for concern in one.concerns})),
    }
    return first.model_copy(update=joined)


def _around(lines: list[str], line: int) -> str:
    first = max(line - LINES_AROUND, 1)
    numbered = enumerate(lines[first - 1 : line + LINES_AROUND], first)
    return "\n".join(f"{number}\t{text.rstrip()[:_LINE_CHARACTERS]}" for number, text in numbered)
