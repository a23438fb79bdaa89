"""A whole run. However it ends once it has started, it accounts for every file and writes its result folder."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import anyio

from split_merge.context import Pipeline, PipelineResult, RunContext
from split_merge.drivers.base import MissingKey
from split_merge.edit.before import run_before
from split_merge.git.command import GitError
from split_merge.git.selection import with_bases, with_diffs
from split_merge.model.diff import hunk_ranges
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import FindingsSettled, RunFinished, RunStarted
from split_merge.model.files import Source
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult
from split_merge.model.task import COMMAND_KEYS
from split_merge.plan.build import as_failed
from split_merge.plan.planning import Plan
from split_merge.pool.pool import CANCELLED
from split_merge.results.folder import clear_folder, write_folder
from split_merge.results.record import make_result
from split_merge.run.destination import Destination
from split_merge.run.options import Options
from split_merge.run.startup import log_plan_warnings, plan_work

if TYPE_CHECKING:
    from split_merge.autofix.pipeline import Autofix

_UNEXPLAINED = Problem(kind="system", message="The run ended before this was done.")
# The base's version of these files is in memory together.
_DIFFS_AT_ONCE = 1000


async def execute(context: RunContext, options: Options) -> FullResult:
    """Run the task, and write the folder if there is to be one. Raises `SplitMergeError` if it cannot start.

    A cancelled run still writes its finished work and emits `RunFinished`, before it raises.
    """
    task, trigger = context.task, context.repo.trigger
    if context.repo.untrusted and task.forks != "run":
        why = f"This is a fork's code, and a {trigger and trigger.event} job holds the repository's secrets."
        return await _refuse(context, options, why, "Use the pull_request event, or set `forks` to `skip` or `run`.")
    if options.driver and (task.reproduce or task.autofix):
        raise SplitMergeError("`reproduce` and `autofix` need the driver claude or api. Remove them, or your driver.")
    context = await run_before(context)
    plan, pipeline = await plan_work(context, options)
    try:
        has_work = await pipeline.prepare(partial(_preflight, context, plan, own_driver=bool(options.driver)))
    except MissingKey:
        if not (excuse := _why_no_key(context)):
            raise
        return await _refuse(context, options, *excuse)

    clear_folder(options.folder)
    context.log.emit(RunStarted(task, context.repo.head, sum(len(unit.paths) for unit in plan.units)))
    log_plan_warnings(context, plan)
    error: Problem | None = _UNEXPLAINED
    result_so_far: Callable[[], PipelineResult] = pipeline.result
    try:
        error = await _work(context, pipeline.run) if has_work else None
        if not error and (autofix := _autofix_after(context, pipeline, options)):
            result_so_far, error = autofix.result, _UNEXPLAINED
            if autofix.has_work:
                context.log.emit(FindingsSettled(await _account_for_files(context, plan, autofix.reviewed, None)))
            error = await _work(context, autofix.run)
    except MissingKey:
        # A repair finds out only now that it needs a key, and `forks: skip` then passes it without checking.
        why, _ = _why_no_key(context) or ("", "")
        result_so_far, error = partial(PipelineResult, (), fields={"unchecked": why}), None
    except (anyio.get_cancelled_exc_class(), KeyboardInterrupt):
        error, context.scratch.patience = CANCELLED, 1
        raise
    finally:
        with anyio.CancelScope(shield=True):
            work = result_so_far()
            try:
                full = _save(context, options, await _account_for_files(context, plan, work, error))
            except (OSError, GitError):
                # If the disk is full, the finished work is worth more than the workspaces.
                context.workspaces.discard()
                full = _save(context, options, await _account_for_files(context, plan, work, error))
    context.cache.prune()
    return full


def _autofix_after(context: RunContext, pipeline: Pipeline, options: Options) -> "Autofix | None":
    """Return the step that proves and fixes a finished review's findings, if the task asks for either."""
    if not (context.task.reproduce or context.task.autofix):
        return None
    from split_merge.autofix.pipeline import Autofix
    from split_merge.review.pipeline import ReviewPipeline

    assert isinstance(pipeline, ReviewPipeline)
    return Autofix(pipeline.review, pipeline.result(), options.discussion)


def _why_no_key(context: RunContext) -> tuple[str, str] | None:
    """Return the cause and the cure, if GitHub has withheld the model key from this job."""
    trigger, task = context.repo.trigger, context.task
    if not trigger or not (trigger.fork or trigger.dependabot):
        return None
    if trigger.fork:
        author, cure = "a fork", "Push the commits to a branch of this repository"
        if not any(map(task.commands, COMMAND_KEYS)):
            cure = "Run `split-merge init --forks`, push the commits to a branch of this repository"
    else:
        name = next(iter(context.driver.key_variables(task, next(iter(task.models), None))), "NAME")
        author, cure = "Dependabot", f"Add the key as a Dependabot secret (`gh secret set {name} --app dependabot`)"
    why = f"GitHub gives no secrets to a pull request from {author}, so there is no model key."
    return why, f"{cure}, or merge `forks: skip` into the task to pass without checking."


async def _preflight(context: RunContext, plan: Plan, *, own_driver: bool) -> None:
    """Say now, rather than in every attempt, that a program or a key is missing."""
    context.shell.environment.named(context.task.env)
    find_programs(context, plan.listing.entries, own_driver=own_driver, before_ran=True)
    # A repair needs a key only once something has failed.
    if context.task.kind != "repair":
        await context.driver.preflight()
    await context.shell.preflight()


def find_programs(
    context: RunContext, tracked: Collection[str], *, own_driver: bool = False, before_ran: bool = False
) -> None:
    """Raise if one of the task's programs is missing."""
    for key in COMMAND_KEYS:
        shell = context.driver.shell if key == "command" else context.shell
        if key == "command" and own_driver:
            continue
        for command in context.task.commands(key):
            shell.find_program(key, command, tracked, before_ran=before_ran)


async def _work(context: RunContext, run: Callable[[], Awaitable[None]]) -> Problem | None:
    """Return what ended the work early, or else any write to a tree that had to stay as it was."""
    try:
        error = await _until_stopped(run)
        if written := await context.workspaces.find_tree_writes():
            return written
        if not context.driver.confined or any(map(context.task.commands, COMMAND_KEYS)):
            return await context.repo.find_checkout_writes() or error
        return error
    except MissingKey as missing:
        excuse = _why_no_key(context)
        if excuse and context.task.forks == "skip":
            raise
        return Problem(kind="auth", message=" ".join(excuse or [str(missing)]))
    except (OSError, SplitMergeError) as broken:
        # If the disk is full, this makes room for the result.
        context.workspaces.discard()
        return Problem(kind="system", message=str(broken))


async def _until_stopped(run: Callable[[], Awaitable[None]]) -> Problem | None:
    try:
        await run()
    except RunnerError as stopped:
        if stopped.kind == "system":
            raise
        return Problem.of(stopped)
    return None


async def _refuse(context: RunContext, options: Options, why: str, cure: str) -> FullResult:
    """Raise, or under `forks: skip` pass without looking at anything."""
    if context.task.forks != "skip":
        raise SplitMergeError(f"{why} {cure}")
    clear_folder(options.folder)
    return _save(context, options, await make_result(context, PipelineResult(()), None, unchecked=why))


def _save(context: RunContext, options: Options, full: FullResult) -> FullResult:
    if options.folder:
        write_folder(options.folder, full, Destination(options, context.task.name, options.folder).setting)
    context.log.emit(RunFinished(full))
    return full


async def _account_for_files(
    context: RunContext, plan: Plan, work: PipelineResult, error: Problem | None
) -> FullResult:
    task, trigger = context.task, context.repo.trigger
    undone = context.log.clean_problem(error or _UNEXPLAINED)
    # An edit run lists every file itself, since it plans again after its lead.
    planned = _as_undone(plan, work, undone) if task.kind == "review" else []
    files = {file.path: file for file in (*planned, *work.files)}
    why = {"reason": undone.kind, "message": undone.message}
    files |= {
        path: file.model_copy(update=why) for path, file in files.items() if file.state == "failed" and not file.reason
    }
    if not error and not work.changes:
        _warn_if_stuck(context, plan)
    may_suggest = task.deliver == "suggest" or (trigger and trigger.pull_request)
    if may_suggest and plan.listing.merge_base and not (error and error.kind in ("cancelled", "system")):
        noteworthy = {thing.path for thing in (*work.changes, *work.fields.get("findings", ()))}
        for path, hunks in (await _hunks(context, plan, noteworthy & files.keys())).items():
            files[path] = files[path].model_copy(update={"hunks": hunks})
    whole = replace(work, files=list(files.values()))
    return await make_result(
        context, whole, error, base=plan.listing.merge_base, selection_sha256=plan.selection_sha256
    )


def _as_undone(plan: Plan, work: PipelineResult, why: Problem) -> list[FileResult]:
    """List the plan's files as they stand if no subagent gets to them."""
    subagent_id = next(iter(work.problems), None)
    return [*plan.closed, *(as_failed(file, why, subagent_id) for unit in plan.units for file in plan.files_of(unit))]


def _warn_if_stuck(context: RunContext, plan: Plan) -> None:
    if context.task.kind == "edit" and not context.shard and any(file.reason == "limit" for file in plan.closed):
        without = "With a cache, the next run takes the ones after them; without, `exclude` them."
        context.log.warn(f"No file within `limit` needed an edit. {without}")


async def _hunks(context: RunContext, plan: Plan, paths: Collection[str]) -> dict[str, tuple[tuple[int, int], ...]]:
    """Find where a pull request's diff can take a comment."""
    at_head = {s.path: s for unit in (*plan.units, *plan.unnamed.values()) for s in unit.sources}
    at_head |= {path: Source(path, change.before) for path, change in context.before.items()}
    sources = [source for path, source in at_head.items() if path in paths and path in plan.listing.paths]
    hunks = {}
    for start in range(0, len(sources), _DIFFS_AT_ONCE):
        batch = await with_bases(sources[start : start + _DIFFS_AT_ONCE], context.repo, plan.listing)
        for path, source in (await with_diffs(batch.values(), context.repo, context.scratch)).items():
            hunks[path] = hunk_ranges(source.diff or "")
    return hunks
