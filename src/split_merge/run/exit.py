"""Ending the process: the exit status, and errors without a traceback."""

import gc
import io
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import click

from split_merge.model.errors import SplitMergeError


class _Output(io.FileIO):
    """A reader that leaves early, as `head` does, neither stops the work nor changes the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def finish(command: Callable[[], int | None], environ: Mapping[str, str]) -> NoReturn:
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
