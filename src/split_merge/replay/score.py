"""Counting: what each rule raised, and how the findings compare with what was expected."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from split_merge.model.finding import Candidate
from split_merge.model.result import Result
from split_merge.render.places import head_line
from split_merge.replay.cases import Bug, Case, Span
from split_merge.task.rules import Rulebook, prose_lines

RuleId = tuple[str, str]
"""A rule's file and name. Both are empty for findings that cite no rule."""
F = TypeVar("F")


@dataclass(frozen=True)
class Replayed:
    """What came of one case. It has a `result` only if all of the change was reviewed."""

    case: Case
    result: Result | None = None
    error: str | None = None
    cost_usd: float | None = 0
    folder: str | None = None

    @property
    def blocked(self) -> bool:
        return bool(self.result and not self.result.passed)

    @property
    def findings(self) -> list[Candidate]:
        return [finding for finding in self.result.findings if not finding.waived] if self.result else []

    @property
    def unexpected(self) -> list[Candidate]:
        return [
            finding for finding in self.findings if not any(matches_bug(finding, bug) for bug in self.case.bugs or ())
        ]

    def blocks(self, finding: Candidate) -> bool:
        return bool(self.result and self.result.fails_gate(finding))

    def hits(self, bug: Bug) -> list[Candidate]:
        return [finding for finding in self.findings if matches_bug(finding, bug)]


def matches_bug(finding: Candidate, bug: Bug) -> bool:
    """Whether a finding quotes one of a bug's lines, and cites its rule if it has one."""
    return is_among(bug.rule, ((rule.path, rule.name) for rule in finding.rules)) and any(
        ours.path == theirs.path and ours.line <= theirs.end_line and theirs.line <= ours.end_line
        for ours in _spans(finding)
        for theirs in bug.spans
    )


def is_among(named: str | None, rules: Iterable[RuleId]) -> bool:
    """Whether `named` is the name, the file or `file#name` of one of the rules. True if no rule is named."""
    return not named or any(named.casefold() in map(str.casefold, (*rule, "#".join(rule))) for rule in rules)


def _spans(finding: Candidate) -> Iterator[Span]:
    for one in (finding, *finding.also):
        if line := head_line(one):
            yield Span(one.path, line, line + (0 if one.removed else one.quote.strip().count("\n")))


def score(changes: Sequence[Replayed]) -> dict[str, int] | None:
    """Count the expected bugs that were found. None if no case says what to expect.

    A change that was not reviewed does not count as clean, and its bugs count as missed.
    """
    if all(change.case.bugs is None for change in changes):
        return None
    hits = [(change, change.hits(bug)) for change in changes for bug in change.case.bugs or ()]
    clean = [change for change in changes if change.result and not change.case.bugs]
    counts = {
        "expected": len(hits),
        "found": sum(bool(findings) for _, findings in hits),
        "blocked": sum(any(map(change.blocks, findings)) for change, findings in hits),
        "unexpected": sum(len(change.unexpected) for change in changes),
        "clean": len(clean),
        "clean_blocked": sum(change.blocked for change in clean),
    }
    tasks = [change.result.config for change in changes if change.result]
    if any(task.reproduce for task in tasks):
        counts["reproduced"] = sum(any(finding.reproduced for finding in findings) for _, findings in hits)
    if any(task.autofix for task in tasks):
        counts["fixed"] = sum(any(finding.fixed for finding in findings) for _, findings in hits)
    return counts


def count_proofs_and_fixes(changes: Sequence[Replayed]) -> dict[str, int]:
    """Count what `reproduce` and `autofix` made of the blocking findings, expected or not."""
    results = [change.result for change in changes if change.result]
    blocking = [finding for result in results for finding in result.blocking]
    return {
        "blocking": len(blocking),
        "reproduced": sum(bool(finding.reproduced) for finding in blocking),
        "fixed": sum(bool(finding.fixed) for finding in blocking),
        "refuted": sum(finding.refuted for result in results for finding in result.rejected),
    }


@dataclass
class RuleRow(Generic[F]):
    """One rule's findings, over commits or over pull requests."""

    file: str
    name: str
    findings: list[F] = field(default_factory=list)
    changes: set[int] = field(default_factory=set)
    outcomes: Counter[str] = field(default_factory=Counter)

    def data(self, *outcomes: str) -> dict[str, object]:
        counts = {"changes": len(self.changes), "findings": len(self.findings)}
        return {
            "rule": self.name or None,
            "file": self.file or None,
            **counts,
            **{o: self.outcomes[o] for o in outcomes},
        }


def by_rule(raised: Iterable[tuple[Sequence[RuleId], int, str, F]], known: Iterable[RuleId] = ()) -> list[RuleRow[F]]:
    """Group findings by rule, noisiest rule first. A rule in `known` gets a row even if it has no finding."""
    rows: dict[RuleId, RuleRow[F]] = {rule: RuleRow(*rule) for rule in known}
    for rules, change, outcome, finding in raised:
        for rule in rules or [("", "")]:
            row = rows.setdefault(rule, RuleRow(*rule))
            row.findings.append(finding)
            row.changes.add(change)
            row.outcomes[outcome] += 1
    return sorted(rows.values(), key=lambda row: (-len(row.changes), -len(row.findings), row.file, row.name))


def citable_rules(rulebook: Rulebook) -> Iterator[RuleId]:
    """Every rule that a finding could cite: a named file, or a heading with text below it."""
    distinct = {(rule.meaning, rule.reaches): rule for rule in reversed(rulebook.rules) if rule.reaches}
    for rule in distinct.values():
        lines = [(n, text[0] == "#") for n, text in enumerate(prose_lines(rule.lines), rule.first_line) if text.strip()]
        for (_, follows_heading), (number, is_heading) in zip([(0, True), *lines], lines, strict=False):
            if follows_heading and not is_heading:
                yield rule.path, rule.cite(number).name
