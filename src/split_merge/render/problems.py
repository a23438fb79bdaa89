"""All that failed in a run, grouped by kind and by message."""

from collections.abc import Iterator
from dataclasses import dataclass

from split_merge.model.report import Problem
from split_merge.model.result import Result


@dataclass(frozen=True)
class ProblemGroup:
    kind: str
    causes: dict[str, list[str]]
    """Each message, with the files or subagents that failed with it. A failure of the whole run may name none."""


def problems(result: Result) -> list[ProblemGroup]:
    """Group the failures. A failure of the whole run comes first."""
    kinds: dict[str, dict[str, list[str]]] = {}
    for kind, message, name in _failures(result):
        names = kinds.setdefault(kind or "unknown", {}).setdefault((message or "").strip("\n"), [])
        if name:
            names.append(name)
    return [ProblemGroup(kind, causes) for kind, causes in kinds.items()]


def failures_without_file(result: Result) -> dict[str, Problem]:
    """By subagent id, the failures that no file shows: a judge's, say."""
    untold = set(result.failed_subagents) - {file.subagent_id for file in result.in_state("failed")}
    return {a.subagent_id: a.error for a in result.subagents if a.error and a.subagent_id in untold}


def _failures(result: Result) -> Iterator[tuple[str | None, str | None, str | None]]:
    if result.error:
        yield result.error.kind, result.error.message, None
    for file in result.in_state("failed"):
        yield file.reason, file.message, file.path
    for subagent_id, error in failures_without_file(result).items():
        yield error.kind, error.message, subagent_id
