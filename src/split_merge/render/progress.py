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
from split_merge.model.values import dollars, first_few
from split_merge.render.annotations import command
from split_merge.render.words import counted, duration

_ERROR_LINES = 6


def advance_progress(progress: Progress | None, event: Event) -> Progress | None:
    """Update the progress with one more event, and return it. The progress is None until the run has started."""
    if isinstance(event, RunStarted):
        return Progress(event)
    if progress:
        progress.take(event)
    return progress


def tally(progress: Progress) -> str:
    """Say how far the run is, and what it has cost so far."""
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
    """Show a run as plain lines. With `groups`, GitHub's log folds the details of each attempt."""
    return _LogView(stream, groups=groups).show


class _LogView:
    def __init__(self, stream: TextIO, *, groups: bool) -> None:
        self._stream = stream
        self._groups = groups
        self._progress: Progress | None = None
        self._showed_full_count = False

    def show(self, event: Event) -> None:
        self._progress = advance_progress(self._progress, event)
        lines = list(_lines(event, groups=self._groups))
        if self._progress and self._should_show_tally(self._progress, event):
            lines += _tally_lines(self._progress)
        self._stream.write("".join(f"{line}\n" for line in lines))
        self._stream.flush()

    def _should_show_tally(self, progress: Progress, event: Event) -> bool:
        """Show the tally after each attempt, but the full count only once, since judges and provers come after it."""
        all_ended = progress.done + progress.failed >= progress.start.files
        if not all_ended:
            # The count falls again when the editors start anew after a lead.
            self._showed_full_count = False
        if not isinstance(event, AttemptFinished):
            return False
        is_repeat = self._showed_full_count and not progress.repairing
        self._showed_full_count = all_ended
        return not is_repeat


def _tally_lines(progress: Progress) -> list[str]:
    """Return the tally for a log. A notice has already announced a repair, so during one only the cost is news."""
    if not progress.repairing:
        return [tally(progress)]
    if progress.cost_usd is None:
        return []
    return [f"{dollars(progress.cost_usd)} so far"]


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
        case RunStarted(task, _, 0, noun):
            yield f"{task.name}: {counted(0, noun)}"
        case RunStarted(task, _, files, noun):
            yield f"{task.name}: {counted(files, noun)}, up to {counted(task.workers, 'subagent')} at once"
        case AttemptStarted(subagent_id, paths):
            owned = f": {some_paths(paths)}" if paths else ""
            yield printable(f"{one_line(subagent_id)} started{owned}")
        case AttemptFinished(attempt) if groups:
            yield command("group", attempt_line(attempt))
            yield from _indented(
                *map(one_line, attempt.paths), attempt.notes, attempt.error.message if attempt.error else None
            )
            yield command("endgroup", "")
        case AttemptFinished(attempt):
            yield printable(attempt_line(attempt))
            yield from _indented(error_excerpt(attempt))
        case Notice():
            yield printable(notice_line(event))


def error_excerpt(attempt: Attempt) -> str:
    """Return the first lines of an attempt's error, with a count of the rest."""
    lines = attempt.error.message.split("\n") if attempt.error else []
    if len(lines) > _ERROR_LINES:
        lines[_ERROR_LINES:] = [f"... and {counted(len(lines) - _ERROR_LINES, 'more line')}"]
    return "\n".join(lines)


def _indented(*texts: str | None) -> Iterator[str]:
    return (indent(printable(text).rstrip("\n"), "  ") for text in texts if text)
