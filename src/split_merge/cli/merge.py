"""`split-merge merge`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.model.errors import SplitMergeError
from split_merge.model.result import FullResult
from split_merge.results.folder import BadFolder, clear_folder, read_folder, write_folder
from split_merge.results.shards import join_shards
from split_merge.run.destination import Destination
from split_merge.run.invocation import Invocation, until_interrupted
from split_merge.run.session import open_session
from split_merge.task.load import TaskSource


@click.command()
@click.argument("folders", nargs=-1, required=True, type=shared.FOLDER, metavar="DIR...")
@click.option("--out", required=True, type=shared.FOLDER, metavar="DIR", help="The result folder to write.")
@shared.json_option
@shared.cache_options
@shared.task_options
@click.pass_obj
def merge(environ: Mapping[str, str], /, folders: Sequence[Path], **options: Any) -> int:
    """Join the result folders of shards, in a checkout of the commit that they ran on, and run `verify` on the whole.

    The shards must have run the task that --config and the flags give; without any, the task recorded in them is
    used, its `setup` and `verify` included. Given one unsharded result, it rebuilds the folder and runs nothing.
    """
    full, destination = perform_merge(Invocation(environ), folders, options, trust_folders=True)
    destination.show(full, as_json=options["as_json"])
    return full.result.exit_status


def perform_merge(
    invocation: Invocation, folders: Sequence[Path], options: Mapping[str, Any], *, trust_folders: bool
) -> tuple[FullResult, Destination]:
    """With `trust_folders`, the task may come from the folders, and one whole run is taken as it is."""
    full = until_interrupted(lambda: _merge(invocation, folders, options, trust_folders))
    destination = Destination(invocation, full.result.task, invocation.directory / options["out"])
    clear_folder(destination.folder)
    write_folder(destination.folder, full, destination.setting)
    return full, destination


async def _merge(
    invocation: Invocation, folders: Sequence[Path], options: Mapping[str, Any], trust_folders: bool
) -> FullResult:
    shards: list[tuple[Path, FullResult]] = []
    unreadable = []
    for folder in folders:
        try:
            shards.append((folder, await read_folder(folder, invocation.git)))
        except BadFolder as error:
            unreadable.append(str(error))
    if trust_folders and not shards:
        raise SplitMergeError("\n".join(unreadable))
    source = shared.task_source(options, invocation.directory)
    own_task = trust_folders and not source.config and not source.overrides
    if own_task and len(folders) == 1 and not shards[0][1].result.shard:
        return shards[0][1]

    request = invocation.request(options)
    if own_task:
        results = [full.result for _, full in shards]
        tasks = Counter(result.task_sha256 for result in results)
        request = replace(request, source=TaskSource(max(results, key=lambda r: tasks[r.task_sha256]).config))
    async with open_session(request) as session:
        with invocation.progress() as view:
            return await join_shards(session, shards, unreadable, view)
