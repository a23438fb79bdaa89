"""Joining the results of shards into one result.

`shard_check.py` decides which shards belong together. Their work then goes through an edit run that has no subagents,
so that the final pass tests the whole patch.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from split_merge.context import PipelineResult, RunContext
from split_merge.edit.baseline import Baseline
from split_merge.edit.commits import commit_before, commit_lead, patch_to
from split_merge.edit.hooks import Hooks
from split_merge.edit.run import EditRun
from split_merge.edit.shared_state import SharedState
from split_merge.edit.unit_cache import as_stored
from split_merge.edit.unit_state import UnitState, draft_from
from split_merge.git.listing import Listing
from split_merge.git.repo import Selector
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.files import Change, Source, hash_of
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult, Result, selection_digest
from split_merge.model.stored import StoredWork
from split_merge.model.values import some_of
from split_merge.plan.planning import Plan, make_plan
from split_merge.pool.log import RunLog
from split_merge.results.record import make_result
from split_merge.results.shard_check import ShardFolder, check_shards, files_left_by, is_whole_run


async def join_shards(context: RunContext, folders: Sequence[ShardFolder], unreadable: Sequence[str]) -> FullResult:
    """Join the shards. `unreadable` has a message for each further folder that could not be read.

    A shard that is missing, doubled, altered or stale is named in the result's error, and fails the gate.
    """
    if len(folders) == 1 and not unreadable and is_whole_run(folders[0].full.result, context):
        return folders[0].full
    shards, problems = check_shards(folders, unreadable, context)
    results = [shard.result for shard in shards]
    _copy_logs(shards, context.log)
    work = _combine(shards, problems)
    if context.fork_code_forbidden and not all(result.unchecked for result in results):
        problems.append("The shards hold work on a fork's code, which this job may not run.")

    error = None
    if problems:
        error = Problem(kind="bad_shard", message="\n".join(problems))
    elif not results[0].unchecked:
        try:
            work, error = await _test_together(context, results, work)
        except (OSError, SplitMergeError) as failure:
            error = Problem.of(failure)
    context.cache.prune()

    shared_fields = results[0].model_dump(include={"base", "unchecked", "selection_sha256"}) if results else {}
    slowest_shard = max((result.wall_seconds for result in results), default=0)
    joined = await make_result(context, work, error, **shared_fields, wall_seconds=slowest_shard + context.log.seconds)
    return replace(joined, rejected_patch=b"".join(full.rejected_patch for full in (*shards, joined)))


def _copy_logs(shards: Sequence[FullResult], log: RunLog) -> None:
    for shard in shards:
        for notice in shard.result.notices:
            log.warn(notice)
        log.attempts += shard.result.subagents
        log.reports |= shard.reports
        log.outputs |= shard.outputs


def _combine(shards: Sequence[FullResult], problems: list[str]) -> PipelineResult:
    """Put the shards' files and changes together. If a file is doubled or missing, add that to `problems`."""
    files: dict[str, FileResult] = {}
    changes: list[Change] = []
    for shard in shards:
        if doubled := files.keys() & {file.path for file in shard.result.files}:
            problems.append(f"Shard {shard.result.shard} holds files of another shard: {some_of(doubled)}.")
        else:
            files |= {file.path: file for file in shard.result.files}
            changes += shard.changes.values()
    if not problems and selection_digest(files.values()) != shards[0].result.selection_sha256:
        problems.append("Together the shards do not hold the files that were selected.")
    return PipelineResult(list(files.values()), changes)


async def _test_together(
    context: RunContext, results: Sequence[Result], combined: PipelineResult
) -> tuple[PipelineResult, Problem | None]:
    """Do an edit run in which the shards' work stands in for the subagents'. Return its work and its error."""
    shared = await _restore_state(context, results[0], combined.files)
    _offer_patches(shared, results, combined)

    run = EditRun(shared, has_subagents=False)
    error = _first_error(results) or await _run_final_pass(run, shared.context)
    _cache_patches(shared, tested=not error)

    merged = run.result()
    hunks = {file.path: file.hunks for file in combined.files}
    files = [file.model_copy(update={"hunks": hunks.get(file.path, ())}) for file in merged.files]
    fields = {**merged.fields, "selection_sha256": results[0].selection_sha256}
    return replace(merged, files=files, fields=fields), error


async def _restore_state(context: RunContext, shard: Result, files: Sequence[FileResult]) -> SharedState:
    """Bring the run to where the shards' editors started: after `before` and the lead, which all shards share."""
    if before := files_left_by(shard.before, shard):
        context = await commit_before(context, await patch_to(context, before))
    baseline = Baseline(context, await context.repo.store.entries(context.repo.commit), ())
    lead = None
    if shard.lead:
        lead = Patch(shard.lead.whole_changes() or (), shard.lead.notes, origin="shard")
        current = await read_blobs(context.repo, as_overlay(lead.changes))
        _refuse_stale([change.path for change in lead.changes if change.before != current[change.path]])
        context = await commit_lead(context, lead.changes)
    return SharedState(context, await _plan_again(context, shard.base, files), Hooks(), lead, baseline)


async def _plan_again(context: RunContext, base: str | None, files: Sequence[FileResult]) -> Plan:
    """Plan exactly the files that the shards worked on. `contains`, `limit`, `sample` and `find` do not run again."""
    inputs = [file for file in files if file.state != "skipped" and not (file.companion_of or file.renamed_from)]
    task = context.task.model_copy(update={"contains": None, "limit": None, "sample": None})

    async def find_as_in_shards(sources: Mapping[str, Source], listing: Listing) -> dict[str, list[str]]:
        return {file.path: [] for file in inputs if not file.untouched}

    selector = Selector(base=base, everything=not base)
    only = {file.path for file in inputs}
    plan = await make_plan(context.repo, task, selector, None, context.scratch, find=find_as_in_shards, only=only)
    units = (*plan.units, *plan.unassigned.values())
    planned = {path for unit in units for path in UnitState(unit).files}
    return replace(
        plan,
        selected={file.path for file in files},
        closed=[file for file in files if file.path not in planned],
        text_files={*plan.text_files, *(file.path for file in files if file.reason in ("sample", "limit"))},
    )


def _offer_patches(shared: SharedState, results: Sequence[Result], combined: PipelineResult) -> None:
    """Give each unit the patch that its shard made. Raises `RunnerError` if the shards ran on other content."""
    files = {file.path: file for file in combined.files}
    edits = {change.path: change for change in combined.changes}
    drafts = {name: draft for result in results for name, draft in result.drafts.items()}
    cache_keys = {name: keys for result in results for name, keys in result.cache_keys.items()}
    # A file that a shard finished is stale if it can no longer be planned.
    stale = {file.path for file in shared.plan.closed if file.state in ("edited", "unchanged")}
    for name in (*shared.planned, *shared.plan.unassigned):
        state = shared.states[name]
        unit_files = [files[path] for path in state.files_before if path in files]
        stale |= {file.path for file in unit_files if file.before_sha256 != hash_of(state.files_before[file.path])}
        if name in shared.planned or unit_files[0].state == "failed":
            patch = _patch_of(state, unit_files[0], drafts.get(name), edits)
            # The cache holds an editor's work from before `fix`, and a shard's own patch has been through `fix`.
            is_cacheable = patch.finished and (name in drafts or not shared.context.task.fix)
            shared.states[name] = state.with_offer(
                replace(patch, cache_keys=cache_keys.get(name) if is_cacheable else None)
            )
    _refuse_stale(stale)


def _refuse_stale(paths: Collection[str]) -> None:
    if paths:
        raise RunnerError("bad_shard", f"The shards are stale: they ran on other content of {some_of(paths)}.")


def _patch_of(state: UnitState, file: FileResult, stored: StoredWork | None, edits: Mapping[str, Change]) -> Patch:
    """Return a unit's work as its editor left it: the shard's `stored` draft, or else its part of the shard's patch."""
    patch = Patch(notes=file.notes, author=file.subagent_id, origin="shard")
    if stored:
        changes = stored.changes_to(state.unit)
        if changes is None:
            message = f"A shard was altered: its draft of {state.unit.name} is not the one that it made."
            raise RunnerError("bad_shard", message)
        return replace(
            patch,
            changes=changes,
            notes=stored.notes,
            problem=stored.unfinished,
            seen=stored.seen,
            imports=stored.imports,
        )
    if file.state == "failed":
        problem = Problem.model_validate({"kind": file.reason, "message": file.message or "", "final": True})
        return replace(patch, finished=False, problem=problem)
    unit_edits = [edits[path] for path in state.files if path in edits]
    # A moved file that was then deleted has no change at its new path.
    contents = {source.path: None for source in state.unit.sources if source.old_path} | as_overlay(unit_edits)
    summaries = {change.path: change.summary for change in unit_edits}
    return replace(patch, changes=draft_from(state.unit, contents, summaries))


def _first_error(results: Sequence[Result]) -> Problem | None:
    """Return the first error that stopped a shard. A skipped required file stops none, and is found again later."""
    for result in results:
        if result.error and result.error.kind != "required_skipped":
            return result.error
    return None


async def _run_final_pass(run: EditRun, context: RunContext) -> Problem | None:
    try:
        await run.prepare(context.shell.preflight)
        await run.run()
        return await context.repo.find_checkout_writes()
    except (OSError, SplitMergeError) as error:
        return Problem.of(error)


def _cache_patches(shared: SharedState, *, tested: bool) -> None:
    """Cache the shards' work. A patch that the final pass rejected is cached as a draft, for the next run to repair."""
    for state in shared.states.values():
        if not state.patch.cache_keys:
            continue
        rejected = tested and state.phase == "withdrawn" and state.problem and state.problem.kind != "baseline_failed"
        patch = replace(state.patch, problem=state.problem if rejected else None)
        shared.context.cache.put(state.patch.cache_keys.work, as_stored(patch, shared.context))
