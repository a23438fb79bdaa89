"""Ending the process: on a signal, with an exit status, or with an error that needs no traceback."""

import gc
import io
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn, TextIO, TypeVar

import click

from split_merge.model.errors import SplitMergeError

T = TypeVar("T")


class _Output(io.FileIO):
    """An output that ignores a closed pipe, so that `| head` neither stops the work nor changes the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _ignoring_closed_pipe(stream: TextIO) -> TextIO:
    output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(output, stream.encoding, "backslashreplace", line_buffering=True)


def exit_with(command: Callable[[], int | None], environ: Mapping[str, str]) -> NoReturn:
    """Run a command, and exit with its status. An expected error is printed, and only a bug gets a traceback."""
    sys.stdout = _ignoring_closed_pipe(sys.stdout)
    sys.stderr = _ignoring_closed_pipe(sys.stderr)
    try:
        status = command() or 0
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = 2
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        status = 130
    except (SplitMergeError, OSError) as error:
        from split_merge.github.runner import complain

        complain(str(error), environ)
        status = 2
    # This spares the interpreter a last search for garbage, which would only delay the exit.
    gc.freeze()
    sys.exit(status)


def until_interrupted(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work` on an event loop. A signal cancels it, lets it clean up, and then raises `KeyboardInterrupt`."""
    import anyio

    results: list[T] = []
    errors: list[Exception] = []

    async def attempt(scope: anyio.CancelScope) -> None:
        # The error is raised later, since the task group would wrap it in an `ExceptionGroup`.
        try:
            results.append(await work())
        except Exception as error:
            errors.append(error)
        finally:
            scope.cancel()

    async def supervise() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async with anyio.create_task_group() as group:
                group.start_soon(attempt, group.cancel_scope)
                await anext(signals)
                group.cancel_scope.cancel()

    anyio.run(supervise)
    if errors:
        raise errors[0]
    if not results:
        raise KeyboardInterrupt
    return results[0]
