"""From what a pipeline has so far to a result that accounts for every file."""

from collections.abc import Collection
from dataclasses import replace

from split_merge.context import PipelineResult, RunContext
from split_merge.git.selection import with_bases, with_diffs
from split_merge.model.diff import hunk_ranges
from split_merge.model.files import Source
from split_merge.model.report import Problem
from split_merge.model.result import FullResult
from split_merge.plan.planning import Plan, failed
from split_merge.results.record import make_result

UNEXPLAINED = Problem(kind="system", message="The run ended before this was done.")
# The base's version of these files is in memory together.
_DIFFS_AT_ONCE = 1000


async def conclude(context: RunContext, plan: Plan, work: PipelineResult, error: Problem | None) -> FullResult:
    task, trigger = context.task, context.repo.trigger
    files = {file.path: file for file in (*plan.closed, *work.files)}
    undone = context.log.clean_problem(error or UNEXPLAINED)
    for unit in plan.units:
        if (unit.inputs[0].old_path or unit.name) not in files:
            files |= {file.path: failed(file, undone, next(iter(work.problems), None)) for file in plan.files_of(unit)}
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
