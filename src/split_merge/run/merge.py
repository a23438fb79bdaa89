"""Joining result folders, as the CLI and the action do it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from split_merge.context import RunContext
from split_merge.model.errors import SplitMergeError
from split_merge.model.result import FullResult
from split_merge.results.folder import BadFolder, clear_folder, read_folder, write_folder
from split_merge.results.shards import join_shards
from split_merge.run.destination import Destination
from split_merge.run.invocation import until_interrupted
from split_merge.run.options import Options
from split_merge.run.start import open_run
from split_merge.task.load import given


def perform_merge(options: Options, folders: Sequence[Path], *, trust_folders: bool) -> tuple[FullResult, Destination]:
    """With `trust_folders`, the task may come from the folders, and one whole run is taken as it is."""
    assert options.folder
    full = until_interrupted(lambda: _merge(options, folders, trust_folders))
    destination = Destination(options, full.result.task, options.folder)
    clear_folder(options.folder)
    write_folder(options.folder, full, destination.setting)
    return full, destination


async def _merge(options: Options, folders: Sequence[Path], trust_folders: bool) -> FullResult:
    shards: list[tuple[Path, FullResult]] = []
    unreadable = []
    for folder in folders:
        try:
            shards.append((folder, await read_folder(folder, options.git)))
        except BadFolder as error:
            unreadable.append(str(error))
    if trust_folders and not shards:
        raise SplitMergeError("\n".join(unreadable))
    if trust_folders and not options.config and not options.keys:
        results = [full.result for _, full in shards]
        if len(folders) == 1 and not results[0].shard:
            return shards[0][1]
        tasks = Counter(result.task_sha256 for result in results)
        options = replace(options, task=max(results, key=lambda result: tasks[result.task_sha256]).config)

    async def join(context: RunContext) -> FullResult:
        with options.progress() as view:
            context.log.subscribers.append(view)
            return await join_shards(context, shards, unreadable)

    async with open_run(options) as context:
        successor = context.loaded.successor
        if not (successor and {full.result.task_sha256 for _, full in shards} == {successor.loaded.sha256}):
            return await join(context)
    # Every shard found that the base's task cannot run.
    async with open_run(options, load=given(successor.loaded)) as context:
        return await join(context)
