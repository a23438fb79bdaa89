"""Ending the process: on a signal, with an exit status, or with an error that needs no traceback."""

import gc
import io
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn, TypeVar

import click

from split_merge.model.errors import SplitMergeError

T = TypeVar("T")


class _Output(io.FileIO):
    """A reader that leaves early, as `head` does, neither stops the work nor changes the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def exit_with(command: Callable[[], int | None], environ: Mapping[str, str]) -> NoReturn:
    """Exit with a command's status. Only a bug gets a traceback."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_Output(one.fileno(), "w", closefd=False)),
            one.encoding,
            "backslashreplace",
            line_buffering=True,
        )
        for one in (sys.stdout, sys.stderr)
    )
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
    gc.freeze()
    sys.exit(status)


def until_interrupted(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work` on an event loop. A signal cancels it, lets it clear up, and then raises `KeyboardInterrupt`."""
    import anyio

    results: list[T] = []
    errors: list[Exception] = []

    async def attempt(scope: anyio.CancelScope) -> None:
        # Left to the task group, an error would come out wrapped in a group.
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
