"""Annotations: workflow commands that pin failures and findings to the files of a pull request."""

from collections.abc import Iterator
from typing import Literal

from split_merge.model.finding import Candidate
from split_merge.model.markup import printable
from split_merge.model.result import Result
from split_merge.render.advice import MERGE_FIRST, advice
from split_merge.render.places import head_line, place, removal
from split_merge.render.problems import failures_without_file
from split_merge.render.standing import Standing, by_standing
from split_merge.render.words import clipped, counted

Level = Literal["error", "warning", "notice"]

_MOST_OF_A_LEVEL = 10
_MESSAGE_LENGTH = 4096
# The runner counts UTF-16 units, up to two a character, and the cure must survive its cut.
_CAUSE_LENGTH = 1900
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def command(level: str, message: str, **properties: str | int | None) -> str:
    """Write one workflow command, on one line. A property that is None is left out."""
    pairs = ",".join(
        f"{name}={printable(str(value)).translate(_IN_PROPERTY)}"
        for name, value in properties.items()
        if value is not None
    )
    text = clipped(printable(message), _MESSAGE_LENGTH).translate(_IN_MESSAGE)
    return f"::{level}{' ' if pairs else ''}{pairs}::{text}"


def annotations(result: Result, *, on_pull_request: bool = False) -> list[str]:
    """Return as many annotations as GitHub shows for one step, the most pressing first."""
    levels: dict[Level, list[str]] = {"error": list(_failures(result, on_pull_request)), "warning": [], "notice": []}
    for standing, findings in by_standing(result).items():
        if standing == "waived":
            continue
        for finding in findings:
            level = _level(finding, result)
            levels[level].append(_finding(level, finding, standing, result.task))

    errors, warnings, notices = levels.values()
    everything = [*errors, *warnings, *notices]
    if all(len(lines) <= _MOST_OF_A_LEVEL for lines in levels.values()):
        return everything
    # The count of the rest takes the last notice's place.
    shown = [*errors[:_MOST_OF_A_LEVEL], *warnings[:_MOST_OF_A_LEVEL], *notices[: _MOST_OF_A_LEVEL - 1]]
    rest = counted(len(everything) - len(shown), "more annotation")
    return [*shown, command("notice", f"{rest} did not fit. The changelog has them all.", title=result.task)]


def _failures(result: Result, on_pull_request: bool) -> Iterator[str]:
    def failure(kind: str | None, message: str | None, path: str | None = None) -> str:
        explanation = advice(kind, result.config)
        cure = explanation.cure
        if on_pull_request and explanation.changes_task:
            cure += f" {MERGE_FIRST}"
        text = "\n".join(filter(None, [clipped(printable(message or ""), _CAUSE_LENGTH), cure]))
        return command("error", text, file=path, title=f"{result.task}: {explanation.meaning} ({kind})")

    if result.error:
        yield failure(result.error.kind, result.error.message)
    for error in failures_without_file(result).values():
        yield failure(error.kind, error.message)
    for file in result.in_state("failed"):
        yield failure(file.reason, file.message, file.path)


def _level(finding: Candidate, result: Result) -> Level:
    if result.fails_gate(finding):
        return "error"
    return "warning" if finding.counts(result.config.min_severity) else "notice"


def _finding(level: Level, finding: Candidate, standing: Standing, task: str) -> str:
    title = f"{task}: {finding.severity}{removal(finding)}"
    if standing != "counts":
        title += f", {standing}"
    if finding.reproduced:
        title += ", reproduced"
    lines = [*finding.messages, *(f"Also at {place(other)}." for other in finding.also)]
    return command(level, "\n".join(lines), file=finding.path or None, line=head_line(finding), title=title)
