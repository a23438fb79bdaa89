"""Comparing a replay's findings with the bugs that its cases expect."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from split_merge.model.finding import Candidate
from split_merge.model.result import Result
from split_merge.render.places import head_line
from split_merge.replay.cases import Bug, Case, Span
from split_merge.replay.rule_table import RuleId, rules_cited_by


@dataclass(frozen=True)
class Replayed:
    """The outcome of one case."""

    case: Case
    result: Result | None = None
    """None unless all of the change was reviewed."""
    error: str | None = None
    cost_usd: float | None = 0
    folder: str | None = None

    @property
    def blocked(self) -> bool:
        return self.result is not None and not self.result.passed

    @property
    def expected_bugs(self) -> tuple[Bug, ...]:
        return self.case.bugs or ()

    @property
    def findings(self) -> list[Candidate]:
        """The findings that are not waived."""
        if self.result is None:
            return []
        return [finding for finding in self.result.findings if not finding.waived]

    @property
    def unexpected_findings(self) -> list[Candidate]:
        return [finding for finding in self.findings if not self._is_expected(finding)]

    def blocks(self, finding: Candidate) -> bool:
        return self.result is not None and self.result.fails_gate(finding)

    def findings_for(self, bug: Bug) -> list[Candidate]:
        return [finding for finding in self.findings if matches_bug(finding, bug)]

    def _is_expected(self, finding: Candidate) -> bool:
        return any(matches_bug(finding, bug) for bug in self.expected_bugs)


@dataclass
class Score:
    """How a review did on labelled cases. The fields' names are keys of `replay.json`."""

    expected: int = 0
    found: int = 0
    blocked: int = 0
    """The expected bugs that were found, and would have blocked their change."""
    unexpected: int = 0
    clean: int = 0
    clean_blocked: int = 0
    reproduced: int | None = None
    """The expected bugs that a test showed. None unless the task has `reproduce`."""
    fixed: int | None = None
    """The expected bugs that got a checked fix. None unless the task has `autofix`."""

    @property
    def is_perfect(self) -> bool:
        return self.found == self.expected and not self.clean_blocked


@dataclass(frozen=True)
class ProofsAndFixes:
    """What `reproduce` and `autofix` made of the blocking findings. The fields' names are keys of `replay.json`."""

    blocking: int
    reproduced: int
    fixed: int
    refuted: int
    """The findings that no longer block, because their test passed."""


def score_changes(changes: Sequence[Replayed]) -> Score | None:
    """Count the expected bugs that were found. Returns None if no case says what to expect.

    A change that was not reviewed does not count as clean, and its bugs count as missed.
    """
    if all(change.case.bugs is None for change in changes):
        return None
    total = Score()
    reproduced = fixed = 0
    for change in changes:
        total.unexpected += len(change.unexpected_findings)
        if change.result and not change.expected_bugs:
            total.clean += 1
            total.clean_blocked += change.blocked
        for bug in change.expected_bugs:
            findings = change.findings_for(bug)
            total.expected += 1
            total.found += bool(findings)
            total.blocked += any(change.blocks(finding) for finding in findings)
            reproduced += any(finding.reproduced for finding in findings)
            fixed += any(finding.fixed for finding in findings)

    tasks = [change.result.config for change in changes if change.result]
    if any(task.reproduce for task in tasks):
        total.reproduced = reproduced
    if any(task.autofix for task in tasks):
        total.fixed = fixed
    return total


def count_proofs_and_fixes(changes: Sequence[Replayed]) -> ProofsAndFixes:
    """Count over all the blocking findings, whether a case expected them or not."""
    results = [change.result for change in changes if change.result]
    blocking = [finding for result in results for finding in result.blocking]
    rejected = [finding for result in results for finding in result.rejected]
    return ProofsAndFixes(
        blocking=len(blocking),
        reproduced=sum(bool(finding.reproduced) for finding in blocking),
        fixed=sum(bool(finding.fixed) for finding in blocking),
        refuted=sum(finding.refuted for finding in rejected),
    )


def matches_bug(finding: Candidate, bug: Bug) -> bool:
    """Whether a finding quotes one of a bug's lines and, if the bug has a rule, cites that rule."""
    if bug.rule and not names_one_of(bug.rule, rules_cited_by(finding)):
        return False
    return any(quoted.overlaps(span) for quoted in _quoted_spans(finding) for span in bug.spans)


def names_one_of(name: str, rules: Iterable[RuleId]) -> bool:
    """Whether `name` is the name, the file or the `file#name` of one of the rules."""
    for rule in rules:
        spellings = (rule.name, rule.file, f"{rule.file}#{rule.name}")
        if any(name.casefold() == spelling.casefold() for spelling in spellings):
            return True
    return False


def _quoted_spans(finding: Candidate) -> Iterator[Span]:
    """Yield the lines of the head that a finding quotes. Removed code counts as the one line in its place."""
    for place in finding.places:
        if line := head_line(place):
            further_lines = 0 if place.removed else place.quote.strip().count("\n")
            yield Span(place.path, line, line + further_lines)
