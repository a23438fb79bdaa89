"""`split-merge merge`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.run.commands import perform_merge


@click.command(cls=shared.TaskCommand)
@click.argument("folders", nargs=-1, required=True, type=shared.FOLDER, metavar="DIR...")
@click.option("--out", required=True, type=shared.FOLDER, metavar="DIR", help="The result folder to write.")
@shared.json_option
@shared.cache_options
@shared.task_options
@click.pass_obj
def merge(environ: Mapping[str, str], /, folders: Sequence[Path], **flags: Any) -> int:
    """Join the result folders of shards, in a checkout of the commit that they ran on, and run the final pass.

    The shards must have run the task that --config and the flags give; without any, the task recorded in them is
    used, its commands included. Given one unsharded result, it rebuilds the folder and runs nothing.
    """
    full, destination = perform_merge(shared.read_options(environ, flags), folders, trust_folders=True)
    destination.show(full, as_json=flags["as_json"])
    return full.exit_status
