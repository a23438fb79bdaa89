"""`run` and `merge` as the CLI and the action do them: with progress on the screen, and signals heeded."""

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
from split_merge.model.result import FullResult
from split_merge.model.task import Task
from split_merge.process.policy import Grant
from split_merge.results.folder import BadFolder, new_folder, read_folder
from split_merge.results.shards import join_shards
from split_merge.run.destination import Destination, action_home
from split_merge.run.engine import execute, find_programs
from split_merge.run.options import Options
from split_merge.run.publish import NotStarted
from split_merge.run.shutdown import until_interrupted
from split_merge.run.startup import open_run
from split_merge.task.load import LoadedTask, already_loaded, load_task

if TYPE_CHECKING:
    from split_merge.github.publish import Publisher

OVERRIDDEN_SECONDS = 300
"""How long an overridden run may work. In an outage it could otherwise outlast its job, and be red after all."""


def perform_run(options: Options, *, publish: bool) -> tuple[FullResult, Destination]:
    """Run, write the folder and publish if asked to. A run that is interrupted half way does all three too.

    A caller that publishes hands a `SplitMergeError` to `report_failure_to_run`.
    """
    command = _RunCommand(replace(options, out=options.out or new_folder()), publish)
    interrupted = False
    try:
        until_interrupted(command.run)
    except KeyboardInterrupt:
        if not command.full:
            raise
        interrupted = True
    assert command.full
    assert command.destination
    if not command.publisher:
        return command.full, command.destination
    # A cancelled job has only seconds left, which are for its comment.
    return command.destination.publish(command.full, command.publisher, decide=not interrupted), command.destination


@dataclass
class _RunCommand:
    options: Options
    publish: bool
    destination: Destination | None = None
    publisher: "Publisher | None" = None
    full: FullResult | None = None

    async def run(self) -> None:
        if pull_requests_task := await self._run_task(None):
            self.full = None
            await self._run_task(pull_requests_task)

    async def _run_task(self, loaded: LoadedTask | None) -> LoadedTask | None:
        """Run `loaded`, or else the base's task. Return the pull request's task if the base's task cannot run."""
        assert self.options.folder
        async with open_run(self.options, load=already_loaded(loaded) if loaded else load_task) as context:
            task, successor = context.task, context.loaded.successor
            if successor:
                try:
                    find_programs(context, successor.base_paths)
                except SplitMergeError as missing:
                    return successor.because(str(missing))
            self.destination = Destination(self.options, task.name, self.options.folder)
            if self.publish or (self.options.job and action_home(self.options)):
                self.publisher = self.destination.publisher(
                    task.deliver if self.publish else "none", Terms.of(task).policy
                )
            options = replace(self.options, discussion=self._discussion(task, is_model=context.driver.is_model))
            patience = OVERRIDDEN_SECONDS if self.publisher and self.publisher.is_overridden() else math.inf
            with contextlib.ExitStack() as stack:
                views = [options.progress()]
                # Most runs of a repair find the build green, and are to leave no comment at all.
                if self.publisher and task.kind != "repair":
                    views.append(self.publisher.live())
                context.log.subscribers += [self._keep_result, *map(stack.enter_context, views)]
                try:
                    with anyio.move_on_after(patience):
                        await execute(context, options)
                    if not self.full:
                        raise SplitMergeError(f"The run had not started after {patience} seconds.")
                except SplitMergeError as error:
                    why = context.secrets.redact(str(error))
                    if task.before and successor and "setup_failed" in successor.mends:
                        return successor.because(why)
                    raise NotStarted(why, task) from error
        fault = self.full.result.error
        return successor.because(fault.message) if successor and fault and fault.kind in successor.mends else None

    def _discussion(self, task: Task, *, is_model: bool) -> Discussion:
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

    def _keep_result(self, event: Event) -> None:
        if isinstance(event, RunFinished):
            self.full = event.full


def perform_merge(options: Options, folders: Sequence[Path], *, trust_folders: bool) -> tuple[FullResult, Destination]:
    """With `trust_folders`, the task may come from the folders, and one whole run is taken as it is."""
    assert options.folder
    full = until_interrupted(lambda: _merge(options, folders, trust_folders))
    destination = Destination(options, full.result.task, options.folder)
    destination.write(full)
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
        task = max(results, key=lambda result: tasks[result.task_sha256]).config
        options = replace(options, task=task, grant=Grant())

    async def join(context: RunContext) -> FullResult:
        with options.progress() as view:
            context.log.subscribers.append(view)
            return await join_shards(context, shards, unreadable)

    async with open_run(options) as context:
        successor = context.loaded.successor
        if not (successor and {full.result.task_sha256 for _, full in shards} == {successor.loaded.sha256}):
            return await join(context)
    # Every shard found that the base's task cannot run.
    async with open_run(options, load=already_loaded(successor.loaded)) as context:
        return await join(context)
