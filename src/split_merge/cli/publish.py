"""`split-merge publish`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import click

from split_merge.cli import options as shared
from split_merge.model.task import Deliver
from split_merge.run.publish import perform_publish


@click.command()
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.option("--name", metavar="TASK", help="Refuse the result of any other task.")
@click.option(
    "--deliver",
    type=click.Choice(get_args(Deliver), case_sensitive=False),
    help="How to deliver. [default: as the run's task said; on workflow_run, comment]",
)
@click.option("--override-label", metavar="LABEL", help="Never taken from DIR. [default: as the base's task says]")
@click.option(
    "--waivers",
    type=click.Choice(["anyone", "reviewers"], case_sensitive=False),
    help="Who may dismiss findings. [default: as the base's task says]",
)
@click.pass_obj
def publish(
    environ: Mapping[str, str], /, folder: Path, name: str | None, deliver: Deliver | None, **flags: Any
) -> int:
    """Take the result folder DIR to GitHub: comment, suggestions or commit, job summary and annotations.

    The folder is data, and is checked: nothing in it is run, and the pull request comes from the job's event. The exit
    status is the gate's.
    """
    options = shared.read_options(environ, flags)
    full, _ = perform_publish(options, folder, name, deliver)
    return 0 if full.passed else 1
