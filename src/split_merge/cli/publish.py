"""`split-merge publish`."""

from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import click

from split_merge.cli import options as shared
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import printable
from split_merge.model.result import FullResult
from split_merge.model.task import Deliver
from split_merge.render.changelog import verdict
from split_merge.results.folder import read_folder
from split_merge.run.destination import Destination
from split_merge.run.invocation import Invocation, until_interrupted


@click.command()
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.option("--name", metavar="TASK", help="Refuse the result of any other task.")
@click.option(
    "--deliver",
    type=click.Choice(get_args(Deliver), case_sensitive=False),
    help="How to deliver. [default: as the run's task said; on workflow_run, comment]",
)
@click.pass_obj
def publish(environ: Mapping[str, str], folder: Path, name: str | None, deliver: Deliver | None) -> int:
    """Take the result folder DIR to GitHub: comment, suggestions or commit, job summary and annotations.

    The folder is data, and is checked: nothing in it is run, and the pull request comes from the job's event. The exit
    status is the gate's.
    """
    full, _ = perform_publish(Invocation(environ), folder, name, deliver)
    return 0 if full.result.passed else 1


def perform_publish(
    invocation: Invocation, folder: Path, name: str | None, deliver: Deliver | None
) -> tuple[FullResult, Destination]:
    full = until_interrupted(lambda: read_folder(folder, invocation.git))
    result, trigger = full.result, invocation.trigger
    if result.shard:
        raise SplitMergeError(f"{folder} holds only shard {result.shard}. Join the shards with `merge` first.")
    if name and name != result.task:
        raise SplitMergeError(f"{folder} holds the task {result.task}, not {name}.")
    if trigger and trigger.head != result.head:
        raise SplitMergeError(f"{folder} is stale: it ran on {result.head}, and this event's head is {trigger.head}.")
    # On workflow_run, the folder comes from a workflow that the pull request could have rewritten.
    asked = "comment" if trigger and trigger.event == "workflow_run" else result.config.deliver
    destination = Destination(invocation, result.task, folder)
    destination.publish(full, destination.publisher(deliver or asked))
    click.echo(printable(f"{result.task}: {verdict(result)}"))
    return full, destination
