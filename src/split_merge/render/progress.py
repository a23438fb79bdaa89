"""A run in progress: the words that every view of it shares, and the plain lines for CI and for pipes."""

from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import TextIO

from split_merge.model.events import (
    AttemptFinished,
    AttemptStarted,
    Event,
    Notice,
    Progress,
    RunStarted,
    Subscriber,
)
from split_merge.model.markup import one_line, printable
from split_merge.model.result import Attempt
from split_merge.model.values import first_few
from split_merge.render.annotations import command
from split_merge.render.words import counted, dollars, duration

_ERROR_LINES = 6


def advanced(progress: Progress | None, event: Event) -> Progress | None:
    """The progress after one more event. None until the run has started."""
    if isinstance(event, RunStarted):
        return Progress(event)
    if progress:
        progress.take(event)
    return progress


def tally(progress: Progress) -> str:
    phrases = [f"{max(0, progress.done):,} of {counted(progress.start.files, progress.start.noun)} done"]
    if progress.repairing:
        phrases = ["repairing"]
    elif progress.start.task.kind == "repair":
        phrases = ["running the checks"]
    elif progress.failed:
        phrases.append(f"{progress.failed:,} failed")
    if (cost := progress.cost_usd) is not None:
        phrases.append(f"{dollars(cost)} so far")
    return ", ".join(phrases)


def some_paths(paths: Sequence[str]) -> str:
    return first_few(paths, 3, one_line)


def attempt_line(attempt: Attempt) -> str:
    kind = f" ({attempt.error.kind})" if attempt.error else ""
    cost = "" if attempt.cost_usd is None else f", {dollars(attempt.cost_usd)}"
    spent = f"{counted(len(attempt.paths), 'file')}, {duration(attempt.elapsed_seconds)}{cost}"
    return f"{one_line(attempt.subagent_id)} {attempt.status}{kind}: {spent}"


def notice_line(notice: Notice) -> str:
    return f"warning: {notice.text}" if notice.warning else notice.text


def log_view(stream: TextIO, *, groups: bool) -> Subscriber:
    """With `groups`, GitHub's log folds the details of each attempt."""
    progress: Progress | None = None
    counted_all = False

    def show(event: Event) -> None:
        nonlocal progress, counted_all
        progress = advanced(progress, event)
        lines = list(_lines(event, groups=groups))
        if progress and progress.done + progress.failed < progress.start.files:
            counted_all = False  # After a lead, the editors start again.
        if progress and isinstance(event, AttemptFinished):
            # Judges and provers come after the last file. To repeat the full count would suggest that the run is over.
            all_ended = progress.done + progress.failed >= progress.start.files
            if progress.repairing or not (all_ended and counted_all):
                lines.append(tally(progress))
            counted_all = all_ended
        stream.write("".join(f"{line}\n" for line in lines))
        stream.flush()

    return show


def warnings_view(stream: TextIO) -> Subscriber:
    """Show only the warnings of a run."""

    def show(event: Event) -> None:
        if isinstance(event, Notice) and event.warning:
            print(printable(notice_line(event)), file=stream, flush=True)

    return show


def _lines(event: Event, *, groups: bool) -> Iterator[str]:
    match event:
        case RunStarted(task) if task.kind == "repair":
            yield f"{task.name}: checking whether anything is broken"
        case RunStarted(task, _, files, noun):
            yield f"{task.name}: {counted(files, noun)}, up to {counted(task.workers, 'subagent')} at once"
        case AttemptStarted(subagent_id, paths):
            owned = f": {some_paths(paths)}" if paths else ""
            yield printable(f"{one_line(subagent_id)} started{owned}")
        case AttemptFinished(attempt) if groups:
            yield command("group", attempt_line(attempt))
            yield from _indented(*map(one_line, attempt.paths), attempt.notes, _error(attempt))
            yield command("endgroup", "")
        case AttemptFinished(attempt):
            yield printable(attempt_line(attempt))
            yield from _indented(_error(attempt, _ERROR_LINES))
        case Notice():
            yield printable(notice_line(event))


def _error(attempt: Attempt, most: int | None = None) -> str:
    lines = attempt.error.message.split("\n") if attempt.error else []
    rest = [f"... and {counted(len(lines) - most, 'more line')}"] if most and len(lines) > most else []
    return "\n".join([*lines[:most], *rest])


def _indented(*texts: str | None) -> Iterator[str]:
    return (indent(printable(text).rstrip("\n"), "  ") for text in texts if text)
