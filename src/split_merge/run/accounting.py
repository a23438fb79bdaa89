"""Turning a pipeline's work into a result in which every planned file has a state, even if the run stopped early."""

from collections.abc import Collection
from dataclasses import replace

from split_merge.context import PipelineResult, RunContext
from split_merge.git.selection import with_bases, with_diffs
from split_merge.model.diff import hunk_ranges
from split_merge.model.files import Source
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult
from split_merge.plan.build import as_failed
from split_merge.plan.planning import Plan
from split_merge.results.record import make_result

ENDED_EARLY = Problem(kind="system", message="The run ended before this was done.")
"""The reason given for unfinished work when no better reason is known."""

# Files are diffed in batches of this size, since each needs its old version in memory.
_DIFFS_AT_ONCE = 1000


async def account_for_files(context: RunContext, plan: Plan, work: PipelineResult, error: Problem | None) -> FullResult:
    """Make the run's result. A file that the pipeline did not finish fails with `error`."""
    files = _list_files(context, plan, work, context.log.clean_problem(error or ENDED_EARLY))
    if not error and not work.changes:
        _warn_if_limit_found_no_work(context, plan)
    if _needs_hunks(context, plan, error):
        edited = {change.path for change in work.changes}
        with_findings = {finding.path for finding in work.fields.get("findings", ())}
        hunks_by_path = await _find_hunks(context, plan, (edited | with_findings) & files.keys())
        for path, hunks in hunks_by_path.items():
            files[path] = files[path].model_copy(update={"hunks": hunks})
    return await make_result(
        context,
        replace(work, files=list(files.values())),
        error,
        base=plan.listing.merge_base,
        selection_sha256=plan.selection_sha256,
    )


def _list_files(context: RunContext, plan: Plan, work: PipelineResult, problem: Problem) -> dict[str, FileResult]:
    """Return every file of the run by path. Each unfinished file that has no reason of its own gets `problem`."""
    files: dict[str, FileResult] = {}
    # An edit run lists every file itself, since it plans again after its lead.
    if context.task.kind == "review":
        files |= {file.path: file for file in plan.closed}
        failed_subagent = next(iter(work.problems), None)
        for unit in plan.units:
            files |= {file.path: as_failed(file, problem, failed_subagent) for file in plan.files_of(unit)}
    for file in work.files:
        files[file.path] = file
    for path, file in files.items():
        if file.state == "failed" and not file.reason:
            files[path] = file.model_copy(update={"reason": problem.kind, "message": problem.message})
    return files


def _warn_if_limit_found_no_work(context: RunContext, plan: Plan) -> None:
    """Warn that a run without a cache would take the same first files next time, and so never reach the rest."""
    if context.task.kind == "edit" and not context.shard and any(file.reason == "limit" for file in plan.closed):
        cure = "With a cache, the next run takes the ones after them; without, `exclude` them."
        context.log.warn(f"No file within `limit` needed an edit. {cure}")


def _needs_hunks(context: RunContext, plan: Plan, error: Problem | None) -> bool:
    """Whether to record each file's changed lines, which comments on a pull request's diff need."""
    if not plan.listing.merge_base:
        return False
    # A cancelled run has no time left for more diffs, and a `system` error may mean that the disk is full.
    if error and error.kind in ("cancelled", "system"):
        return False
    trigger = context.repo.trigger
    return context.task.deliver == "suggest" or bool(trigger and trigger.pull_request)


async def _find_hunks(
    context: RunContext, plan: Plan, paths: Collection[str]
) -> dict[str, tuple[tuple[int, int], ...]]:
    """Find the lines of each file that the pull request's diff shows. GitHub takes comments only on those lines."""
    at_head: dict[str, Source] = {}
    for unit in (*plan.units, *plan.unassigned.values()):
        at_head |= {source.path: source for source in unit.sources}
    # The plan's files include the changes of `before`. GitHub's diff does not, so go back to the committed content.
    at_head |= {path: Source(path, change.before) for path, change in context.before.items()}
    sources = [source for path, source in at_head.items() if path in paths and path in plan.listing.paths]

    hunks = {}
    for start in range(0, len(sources), _DIFFS_AT_ONCE):
        batch = await with_bases(sources[start : start + _DIFFS_AT_ONCE], context.repo, plan.listing)
        for path, source in (await with_diffs(batch.values(), context.repo, context.scratch)).items():
            hunks[path] = hunk_ranges(source.diff or "")
    return hunks
