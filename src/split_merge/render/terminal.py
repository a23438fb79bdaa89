"""Progress as a live view on a terminal. Failures and notices scroll above it, and stay when it is gone."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from split_merge.model.events import AttemptFinished, Event, Notice, Progress, Subscriber
from split_merge.model.markup import one_line, printable
from split_merge.model.result import Attempt
from split_merge.render.progress import advance_progress, attempt_line, error_excerpt, notice_line, some_paths, tally
from split_merge.render.words import clipped

_BAR_WIDTH = 24
_MOST_ROWS = 12
_LINE_LENGTH = 200


@contextmanager
def terminal_view(stream: TextIO) -> Iterator[Subscriber]:
    # Standard output is for the result, and must not be drawn into this stream.
    live = _Live(console=Console(file=stream), transient=True, redirect_stdout=False, refresh_per_second=8)
    try:
        yield _LiveView(live).show
    finally:
        live.stop()


class _Live(Live):
    def print_above(self, text: Text) -> None:
        """Print above the live view. Without the lock, Rich's thread could draw the view in the middle of the text."""
        with self._lock:
            self.console.print(text)


class _LiveView:
    def __init__(self, live: _Live) -> None:
        self._live = live
        self._spinner = Spinner("dots", style="cyan")
        self._progress: Progress | None = None

    def show(self, event: Event) -> None:
        match event:
            case Notice(warning=warning):
                self._print(notice_line(event), "yellow" if warning else "")
            case AttemptFinished(attempt) if attempt.status in ("failed", "partial"):
                self._print(_failure_lines(attempt), "yellow")
        self._progress = advance_progress(self._progress, event)
        if self._progress:
            # If the view started any earlier, it would draw over a question to the user.
            self._live.start()
            # Rich draws on a thread of its own, so it gets a picture and never the changing state.
            self._live.update(Group(self._headline(self._progress), self._running(self._progress)))

    def _print(self, text: str, style: str) -> None:
        self._live.print_above(Text(printable(text), style))

    def _headline(self, progress: Progress) -> Table:
        bar = ProgressBar(progress.start.files, progress.done + progress.failed, _BAR_WIDTH, complete_style="cyan")
        line = Table.grid(Column(no_wrap=True), Column(), Column(no_wrap=True), padding=(0, 1))
        line.add_row(Text(progress.start.task.name, "bold"), bar, Text(tally(progress)))
        return line

    def _running(self, progress: Progress) -> Table:
        rows = Table.grid(Column(width=1), Column(no_wrap=True), Column(ratio=1), padding=(0, 1), expand=True)
        # A terminal echoes Ctrl-C after the last row. If that wrapped, erasing the view would leave its first line.
        rows.width = self._live.console.width - len("^C ")
        for subagent_id, paths in islice(progress.running.items(), _MOST_ROWS):
            files = Text(some_paths(paths), "dim", no_wrap=True, overflow="ellipsis")
            rows.add_row(self._spinner, Text(one_line(subagent_id)), files)
        if (rest := len(progress.running) - _MOST_ROWS) > 0:
            rows.add_row("", Text(f"and {rest} more", "dim"))
        if not progress.running and progress.start.task.has_commands:
            # The checks may take minutes after the bar is full, and the run must not look hung.
            rows.add_row(self._spinner, Text("running the task's commands", "dim"))
        return rows


def _failure_lines(attempt: Attempt) -> str:
    error_lines = [f"  {clipped(line, _LINE_LENGTH)}" for line in error_excerpt(attempt).splitlines()]
    return "\n".join([attempt_line(attempt), *error_lines])
