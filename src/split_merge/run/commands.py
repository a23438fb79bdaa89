"""The commands `run` and `merge`, as the CLI and the action do them: with progress, signals and publishing."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from split_merge.context import RunContext
from split_merge.github import runner
from split_merge.github.terms import Terms
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Event, RunFinished
from split_merge.model.record import Discussion
from split_merge.model.result import FullResult, Result
from split_merge.model.task import Task
from split_merge.process.policy import Grant
from split_merge.results.folder import BadFolder, new_folder, read_folder
from split_merge.results.shard_check import ShardFolder
from split_merge.results.shards import join_shards
from split_merge.run.destination import Destination, action_home
from split_merge.run.engine import execute
from split_merge.run.options import Options
from split_merge.run.preflight import find_programs
from split_merge.run.publish import NotStarted
from split_merge.run.shutdown import until_interrupted
from split_merge.run.startup import Load, open_run
from split_merge.task.load import LoadedTask, already_loaded, load_task

if TYPE_CHECKING:
    from split_merge.github.publish import Publisher

OVERRIDDEN_SECONDS = 300
"""The time limit of a run whose pull request has the override label.

Without a limit, a provider's outage could make the job time out, and the check would be red despite the label.
"""


def perform_run(options: Options, *, publish: bool) -> tuple[FullResult, Destination]:
    """Run the task, write the result folder, and publish if asked to. Even an interrupted run is written and published.

    A caller that publishes should pass any `SplitMergeError` to `report_failure_to_run`.
    """
    command = _RunCommand(replace(options, out=options.out or new_folder()), publish)
    interrupted = False
    try:
        until_interrupted(command.run)
    except KeyboardInterrupt:
        if not command.full:
            raise
        interrupted = True
    full, destination = command.full, command.destination
    assert full
    assert destination
    if command.publisher:
        # A cancelled job has only seconds left. It spends them on its comment, and does not read the dismissals.
        full = destination.publish(full, command.publisher, decide=not interrupted)
    return full, destination


@dataclass
class _RunCommand:
    """The asynchronous part of `perform_run`. The outcome goes into fields, since a cancelled call returns nothing."""

    options: Options
    publish: bool
    destination: Destination | None = None
    publisher: "Publisher | None" = None
    full: FullResult | None = None

    async def run(self) -> None:
        """Run the base's task. If that task cannot run and the pull request changes it, run the changed task."""
        replacement = await self._run_task(load_task)
        if replacement:
            self.full = None
            await self._run_task(already_loaded(replacement))

    async def _run_task(self, load: Load) -> LoadedTask | None:
        """Run one task. Return the pull request's version of the task if that version should be run instead."""
        async with open_run(self.options, load=load) as context:
            task = context.task
            # The successor is the task as this pull request changes it. It is used only if the base's task is broken.
            successor = context.loaded.successor
            if successor:
                try:
                    find_programs(context, successor.base_paths)
                except SplitMergeError as missing:
                    return successor.with_notice(str(missing))
            self._choose_destination(task)
            discussion = self._read_discussion(task, is_model=context.driver.is_model)
            try:
                full = await self._execute(context, replace(self.options, discussion=discussion))
            except SplitMergeError as error:
                message = context.secrets.redact(str(error))
                # A failing `before` command raises here, since the run has no result yet in which to record it.
                if task.before and successor and "setup_failed" in successor.may_cure:
                    return successor.with_notice(message)
                raise NotStarted(message, task) from error
        problem = full.result.error
        if successor and problem and problem.kind in successor.may_cure:
            return successor.with_notice(problem.message)
        return None

    def _choose_destination(self, task: Task) -> None:
        options = self.options
        assert options.folder
        self.destination = Destination(options, task.name, options.folder)
        if self.publish:
            self.publisher = self.destination.publisher(task.deliver, Terms.of(task).policy)
        elif options.job and action_home(options):
            # Another job will deliver the result. This job still reads the dismissals and the override label.
            self.publisher = self.destination.publisher("none", Terms.of(task).policy)

    def _read_discussion(self, task: Task, *, is_model: bool) -> Discussion:
        """Read what a review needs from GitHub: its earlier records, people's replies, and past dismissals."""
        if not (self.publisher and task.kind == "review"):
            return self.options.discussion
        try:
            discussion = self.publisher.read_discussion(keeps_records=task.deliver != "none")
        except SplitMergeError as error:
            raise NotStarted(str(error), task) from None
        if not (task.judge and is_model):
            return discussion
        lessons, warning = self.publisher.read_lessons()
        if warning:
            runner.warn(warning, self.options.environ)
        return replace(discussion, lessons=lessons)

    async def _execute(self, context: RunContext, options: Options) -> FullResult:
        """Execute the run, and show its progress in the log and in the pull request's comment."""
        seconds = OVERRIDDEN_SECONDS if self.publisher and self.publisher.is_overridden() else math.inf
        views = [options.progress()]
        # Most runs of a repair find the build green, and must leave no comment at all.
        if self.publisher and context.task.kind != "repair":
            views.append(self.publisher.live())
        with contextlib.ExitStack() as stack:
            context.log.subscribers += [self._keep_result, *map(stack.enter_context, views)]
            # The result comes from `_keep_result`, since `execute` does not return if the time limit cancels it.
            with anyio.move_on_after(seconds):
                await execute(context, options)
            if not self.full:
                raise SplitMergeError(f"The run had not started after {seconds} seconds.")
            return self.full

    def _keep_result(self, event: Event) -> None:
        if isinstance(event, RunFinished):
            self.full = event.full


def perform_merge(options: Options, folders: Sequence[Path], *, trust_folders: bool) -> tuple[FullResult, Destination]:
    """Join the result folders of shards, and write the joined result.

    With `trust_folders`, and no task in the options, the task is read from the folders. A single folder that holds a
    whole run is then taken as it is.
    """
    assert options.folder
    full = until_interrupted(lambda: _merge(options, folders, trust_folders))
    destination = Destination(options, full.result.task, options.folder)
    destination.write(full)
    return full, destination


async def _merge(options: Options, folders: Sequence[Path], trust_folders: bool) -> FullResult:
    shards, unreadable = await _read_shards(folders, options)
    results = [shard.full.result for shard in shards]
    if trust_folders and not shards:
        raise SplitMergeError("\n".join(unreadable))
    if trust_folders and not options.config and not options.keys:
        if len(folders) == 1 and not results[0].shard:
            return shards[0].full
        options = replace(options, task=_most_common_task(results), grant=Grant())

    async def join(context: RunContext) -> FullResult:
        with options.progress() as view:
            context.log.subscribers.append(view)
            return await join_shards(context, shards, unreadable)

    async with open_run(options) as context:
        successor = context.loaded.successor
        if not successor or {result.task_sha256 for result in results} != {successor.loaded.sha256}:
            return await join(context)
    # Every shard found that the base's task cannot run, and ran the pull request's task instead.
    async with open_run(options, load=already_loaded(successor.loaded)) as context:
        return await join(context)


async def _read_shards(folders: Sequence[Path], options: Options) -> tuple[list[ShardFolder], list[str]]:
    """Return the folders that can be read, and a message about each of the others."""
    shards, unreadable = [], []
    for folder in folders:
        try:
            shards.append(ShardFolder(folder, await read_folder(folder, options.git)))
        except BadFolder as error:
            unreadable.append(str(error))
    return shards, unreadable


def _most_common_task(results: Sequence[Result]) -> Task:
    counts = Counter(result.task_sha256 for result in results)
    return max(results, key=lambda result: counts[result.task_sha256]).config
