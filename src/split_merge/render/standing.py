"""Sorting a review's findings by their standing: whether each counts against the gate, and if not, why not."""

from collections.abc import Iterable
from typing import Literal, get_args

from split_merge.model.finding import SEVERITIES, Candidate
from split_merge.model.result import Result
from split_merge.model.task import Task

Standing = Literal["counts", "unjudged", "waived", "outside the change", "below min-severity"]


def by_standing(result: Result) -> dict[Standing, list[Candidate]]:
    """Group the kept findings by their standing, with the most severe first in each group."""
    groups: dict[Standing, list[Candidate]] = {standing: [] for standing in get_args(Standing)}
    for finding in most_severe_first(result.findings):
        groups[_standing(finding, result.config)].append(finding)
    return groups


def unreviewed(result: Result) -> set[str]:
    """Return the files that were not reviewed. The result says nothing about their earlier findings."""
    return {file.path for file in result.files if file.state in ("skipped", "failed") and file.reason != "deleted"}


def most_severe_first(findings: Iterable[Candidate]) -> list[Candidate]:
    return sorted(findings, key=lambda finding: (-SEVERITIES.index(finding.severity), finding.path, finding.line))


def _standing(finding: Candidate, task: Task) -> Standing:
    if finding.waived:
        return "waived"
    if finding.unreviewed:
        return "counts"
    if task.judge and not finding.judged:
        return "unjudged"
    if not finding.in_scope:
        return "outside the change"
    return "counts" if finding.counts(task.min_severity) else "below min-severity"
