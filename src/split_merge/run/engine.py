"""A whole run: plan the work, do it, and save the result.

A run that cannot start raises `SplitMergeError`. A run that has started saves a result however it ends, and that result
accounts for every planned file.
"""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from split_merge.context import Pipeline, PipelineResult, RunContext
from split_merge.drivers.base import MissingKey
from split_merge.edit.before import run_before
from split_merge.git.command import GitError
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import FindingsSettled, RunFinished, RunStarted
from split_merge.model.report import Problem
from split_merge.model.result import FullResult
from split_merge.plan.planning import Plan
from split_merge.pool.pool import CANCELLED
from split_merge.results.folder import clear_folder, write_folder
from split_merge.results.record import make_result
from split_merge.run.accounting import ENDED_EARLY, account_for_files
from split_merge.run.destination import Destination
from split_merge.run.forks import ReasonNotToRun, refusal_for_untrusted_code, refusal_for_withheld_key
from split_merge.run.options import Options
from split_merge.run.preflight import preflight
from split_merge.run.startup import log_plan_warnings, plan_work


async def execute(context: RunContext, options: Options) -> FullResult:
    """Run the task, and write the result folder if the options name one.

    A cancelled run saves its finished work and emits `RunFinished`, and only then raises.
    """
    if refusal := refusal_for_untrusted_code(context):
        return await _refuse(context, options, refusal)
    if options.driver and (context.task.reproduce or context.task.autofix):
        raise SplitMergeError("`reproduce` and `autofix` need the driver claude or api. Remove them, or your driver.")

    try:
        context = await run_before(context)
        plan, pipeline = await plan_work(context, options)
        check_needs = partial(preflight, context, plan.listing.entries, own_driver=bool(options.driver))
        has_work = await pipeline.prepare(check_needs)
    except MissingKey:
        if refusal := refusal_for_withheld_key(context):
            return await _refuse(context, options, refusal)
        raise
    except SplitMergeError:
        # A warning about the task may be the very reason why one of its commands could not run.
        for notice in context.loaded.notices:
            context.log.warn(notice)
        raise

    run = _Run(context, options, plan, pipeline)
    run.start()
    try:
        await run.work(has_work=has_work)
    finally:
        with anyio.CancelScope(shield=True):
            full = await run.save()
    context.cache.prune()
    return full


class _SkipFork(Exception):
    """Ends a run as skipped: it needs a key that GitHub withheld, and the task has `forks: skip`."""


class _Run:
    """A run from its start to its result. It tracks its work and its error, so `save` works whenever it is stopped."""

    def __init__(self, context: RunContext, options: Options, plan: Plan, pipeline: Pipeline) -> None:
        self._context = context
        self._options = options
        self._plan = plan
        self._pipeline = pipeline
        self._work_so_far: Callable[[], PipelineResult] = pipeline.result
        # The run counts as failed until a step finishes, so an unexpected exception cannot leave a passing result.
        self._error: Problem | None = ENDED_EARLY

    def start(self) -> None:
        """Remove any earlier result from the folder, and announce the run."""
        context = self._context
        clear_folder(self._options.folder)
        files = sum(len(unit.paths) for unit in self._plan.units)
        context.log.emit(RunStarted(context.task, context.repo.head, files))
        log_plan_warnings(context, self._plan)

    async def work(self, *, has_work: bool) -> None:
        """Run the pipeline, and then prove and fix a review's findings if the task asks for that."""
        task = self._context.task
        try:
            if has_work:
                self._error = await self._run_step(self._pipeline.run)
            else:
                self._error = None
            if not self._error and (task.reproduce or task.autofix):
                await self._prove_and_fix()
        except _SkipFork as skip:
            self._work_so_far = partial(PipelineResult, (), fields={"unchecked": str(skip)})
            self._error = None
        except (anyio.get_cancelled_exc_class(), KeyboardInterrupt):
            self._error = CANCELLED
            # A cancelled job has only seconds left, so it waits for one second at most to remove its workspaces.
            self._context.scratch.patience = 1
            raise

    async def _prove_and_fix(self) -> None:
        from split_merge.autofix.pipeline import Autofix
        from split_merge.review.pipeline import ReviewPipeline

        context, pipeline = self._context, self._pipeline
        assert isinstance(pipeline, ReviewPipeline)
        self._error = ENDED_EARLY
        autofix = Autofix(pipeline.review, pipeline.result(), self._options.discussion)
        self._work_so_far = autofix.result
        if autofix.has_work:
            # The findings can be published now, while their tests and fixes are being written.
            context.log.emit(FindingsSettled(await account_for_files(context, self._plan, autofix.reviewed, None)))
        self._error = await self._run_step(autofix.run)

    async def _run_step(self, step: Callable[[], Awaitable[None]]) -> Problem | None:
        """Run one step of the work, and return the problem that fails the whole run, if there is one."""
        try:
            stopped_by = await _run_until_stopped(step)
            return await self._find_stray_writes() or stopped_by
        except MissingKey as missing:
            # Only a repair finds out this late that it needs a key.
            refusal = refusal_for_withheld_key(self._context)
            if refusal and self._context.task.forks == "skip":
                raise _SkipFork(refusal.cause) from missing
            return Problem(kind="auth", message=str(refusal or missing))
        except (OSError, SplitMergeError) as error:
            # If the disk is full, this makes room for the result.
            self._context.workspaces.discard()
            return Problem(kind="system", message=str(error))

    async def _find_stray_writes(self) -> Problem | None:
        """Look for a write outside the workspaces: to the run's shared tree, or to the user's checkout."""
        context = self._context
        if problem := await context.workspaces.find_tree_writes():
            return problem
        if context.task.has_commands or not context.driver.cannot_reach_checkout:
            return await context.repo.find_checkout_writes()
        return None

    async def save(self) -> FullResult:
        """Make the result from the work done so far, and write it."""
        work = self._work_so_far()
        try:
            return await self._save_work(work)
        except (OSError, GitError):
            # If the disk is full, the finished work is worth more than the workspaces.
            self._context.workspaces.discard()
            return await self._save_work(work)

    async def _save_work(self, work: PipelineResult) -> FullResult:
        full = await account_for_files(self._context, self._plan, work, self._error)
        _write_and_emit(self._context, self._options, full)
        return full


async def _run_until_stopped(step: Callable[[], Awaitable[None]]) -> Problem | None:
    """Run a step, and return why it stopped early. A failure of the machine, such as a full disk, is raised."""
    try:
        await step()
    except RunnerError as error:
        if error.kind == "system":
            raise
        return Problem.of(error)
    return None


async def _refuse(context: RunContext, options: Options, refusal: ReasonNotToRun) -> FullResult:
    """Raise the refusal as an error. Under `forks: skip`, pass with a result that says that nothing was checked."""
    if context.task.forks != "skip":
        raise SplitMergeError(str(refusal))
    clear_folder(options.folder)
    full = await make_result(context, PipelineResult(()), None, unchecked=refusal.cause)
    _write_and_emit(context, options, full)
    return full


def _write_and_emit(context: RunContext, options: Options, full: FullResult) -> None:
    if options.folder:
        write_folder(options.folder, full, Destination(options, context.task.name, options.folder).setting)
    context.log.emit(RunFinished(full))
