"""Ending the process: the exit status, and errors without a traceback."""

import gc
import sys
from collections.abc import Callable, Mapping
from typing import NoReturn

import click

from split_merge.model.errors import SplitMergeError


def finish(command: Callable[[], int | None], environ: Mapping[str, str]) -> NoReturn:
    """Exit with a command's status. Only a bug gets a traceback."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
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
