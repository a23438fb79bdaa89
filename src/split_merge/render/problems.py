"""All that failed in a run, grouped by kind and by message."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from split_merge.model.report import Problem
from split_merge.model.result import Result
from split_merge.render.advice import Advice, advice


@dataclass(frozen=True)
class ProblemGroup:
    """The failures of one kind."""

    kind: str
    advice: Advice
    causes: dict[str, list[str]]
    """Each message, with the files or subagents that failed with it. A failure of the whole run may name none."""


class _Failure(NamedTuple):
    kind: str | None
    message: str | None
    subject: str | None
    """The file or the subagent that failed, or None for the whole run."""


def problems(result: Result) -> list[ProblemGroup]:
    """Group the failures by kind and by message. A failure of the whole run comes first."""
    groups: dict[str, ProblemGroup] = {}
    for failure in _failures(result):
        kind = failure.kind or "unknown"
        if kind not in groups:
            groups[kind] = ProblemGroup(kind, advice(kind, result.config), {})
        subjects = groups[kind].causes.setdefault((failure.message or "").strip("\n"), [])
        if failure.subject:
            subjects.append(failure.subject)
    return list(groups.values())


def failures_without_file(result: Result) -> dict[str, Problem]:
    """Return the failures that belong to no file, such as the judge's, by subagent id."""
    without_file = set(result.failed_subagents) - {file.subagent_id for file in result.in_state("failed")}
    return {
        attempt.subagent_id: attempt.error
        for attempt in result.subagents
        if attempt.error and attempt.subagent_id in without_file
    }


def _failures(result: Result) -> Iterator[_Failure]:
    if result.error:
        yield _Failure(result.error.kind, result.error.message, None)
    for file in result.in_state("failed"):
        yield _Failure(file.reason, file.message, file.path)
    for subagent_id, error in failures_without_file(result).items():
        yield _Failure(error.kind, error.message, subagent_id)
