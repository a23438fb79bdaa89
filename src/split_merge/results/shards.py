"""Joining the results of shards. One that is missing, doubled, altered or stale is named, and never passes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from split_merge.context import PipelineResult, RunContext
from split_merge.edit.baseline import Baseline
from split_merge.edit.before import after_before, patch_to
from split_merge.edit.hooks import Hooks
from split_merge.edit.lead import after_lead
from split_merge.edit.recall import as_stored
from split_merge.edit.run import EditRun
from split_merge.edit.state import UnitState, draft_from
from split_merge.edit.work import Work
from split_merge.git.listing import Listing
from split_merge.git.repo import Selector
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.files import Blob, Change, Source, hash_of
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult, Result, selection_digest
from split_merge.model.shard import Shard
from split_merge.model.stored import StoredWork
from split_merge.model.values import some_of
from split_merge.plan.planning import Plan, make_plan
from split_merge.results.record import make_result


async def join_shards(
    context: RunContext, shards: Sequence[tuple[Path, FullResult]], unreadable: Sequence[str]
) -> FullResult:
    """`shards` are the folders that could be read, and `unreadable` says what is wrong with the others."""
    match shards:
        case [(_, whole)] if not (unreadable or whole.result.shard or _why_stale(whole.result, context)):
            return whole
    log = context.log
    sound, problems = _sort_out(shards, context)
    problems, results = [*unreadable, *problems], [full.result for full in sound]
    if not shards and not unreadable:
        # Still a result, or an earlier run's green comment would stay.
        problems.append("Every shard is missing. The logs of the earlier jobs say why.")
    files: dict[str, FileResult] = {}
    changes: list[Change] = []
    for full in sound:
        if shared := files.keys() & {file.path for file in full.result.files}:
            problems.append(f"Shard {full.result.shard} holds files of another shard: {some_of(shared)}.")
        else:
            files |= {file.path: file for file in full.result.files}
            changes += full.changes.values()
        for notice in full.result.notices:
            log.warn(notice)
        log.attempts += full.result.subagents
        log.reports |= full.reports
        log.outputs |= full.outputs
    if not problems and selection_digest(files.values()) != results[0].selection_sha256:
        problems.append("Together the shards do not hold the files that were selected.")
    if context.repo.untrusted and context.task.forks != "run" and not all(result.unchecked for result in results):
        problems.append("The shards hold work on a fork's code, which this job may not run.")

    work = PipelineResult(list(files.values()), changes)
    error = Problem(kind="bad_shard", message="\n".join(problems)) if problems else None
    if not error and not results[0].unchecked:
        try:
            work, error = await _run_with_offers(context, results, work)
        except (OSError, SplitMergeError) as broken:
            error = Problem.of(broken)
    context.cache.prune()
    joined = await make_result(
        context,
        work,
        error,
        **(results[0].model_dump(include={"base", "unchecked", "selection_sha256"}) if results else {}),
        wall_seconds=max((result.wall_seconds for result in results), default=0) + log.seconds,
    )
    return replace(joined, rejected_patch=b"".join(full.rejected_patch for full in (*sound, joined)))


def _sort_out(shards: Sequence[tuple[Path, FullResult]], context: RunContext) -> tuple[list[FullResult], list[str]]:
    """The shards of this very run, in order, and what is wrong with the others or is missing."""
    problems = []
    current = []
    for folder, full in shards:
        if why := _why_stale(full.result, context):
            problems.append(f"{_name(folder, full.result)} is stale: {why}.")
        elif not full.result.shard:
            problems.append(f"{folder.name} is a whole run, not a shard.")
        else:
            current.append((folder, full))
    if not current:
        return [], problems
    first, *others = (_left_by(full.result, full.result.before).items() for _, full in current)
    if differing := {path for other in others for path, _ in first ^ other}:
        cure = "Pin the versions that it installs, so that it does the same each time."
        return [], [*problems, f"`before` left other content in different shards: {some_of(differing)}. {cure}"]
    if len({_lead_of(full.result) for _, full in current}) > 1:
        cure = "Give every shard the same result with --resume, or the same cache."
        return [], [*problems, f"The shards built on different leads. {cure}"]
    (usual, _), *_ = Counter(_division(full.result) for _, full in current).most_common()
    sound: dict[int, FullResult] = {}
    for folder, full in current:
        number = Shard.parse(str(full.result.shard)).number
        if _division(full.result) != usual:
            problems.append(f"{_name(folder, full.result)} is stale: it is of another selection or shard count.")
        elif sound.setdefault(number, full) is not full:
            problems.append(f"{_name(folder, full.result)} is doubled.")
    problems += [f"Shard {number}/{usual[1]} is missing." for number in range(1, usual[1] + 1) if number not in sound]
    return [sound[number] for number in sorted(sound)], problems


def _why_stale(result: Result, context: RunContext) -> str | None:
    if result.head != context.repo.head:
        return f"it ran on {(result.head or 'no commit')[:12]}, not on {(context.repo.head or 'no commit')[:12]}"
    return None if context.loaded.is_same_task(result) else "it ran another task"


def _division(result: Result) -> tuple[str, int, str]:
    return result.selection_sha256, Shard.parse(str(result.shard)).count, result.task_sha256


def _lead_of(result: Result) -> frozenset[tuple[str, Blob | None]]:
    return frozenset(_left_by(result, result.lead).items())


def _name(folder: Path, result: Result) -> str:
    return f"Shard {result.shard} ({folder.name})" if result.shard else folder.name


async def _run_with_offers(
    context: RunContext, results: Sequence[Result], shards: PipelineResult
) -> tuple[PipelineResult, Problem | None]:
    """Do an edit run with no subagents, in which the shards' work is offered for each job."""
    first = results[0]
    if before := _left_by(first, first.before):
        context = await after_before(context, await patch_to(context, before))
    baseline = Baseline(context, await context.repo.store.entries(context.repo.commit), ())
    lead = Patch(first.lead.whole_changes() or (), first.lead.notes, origin="shard") if first.lead else None
    if lead:
        today = await read_blobs(context.repo, as_overlay(lead.changes))
        _refuse_stale([change.path for change in lead.changes if change.before != today[change.path]])
        context = await after_lead(context, lead.changes)
    work = Work(context, await _plan_again(context, first.base, shards.files), Hooks(), lead, baseline)
    _offer(work, results, shards)

    run = EditRun(work, has_subagents=False)
    error = next((one.error for one in results if one.error and one.error.kind != "required_skipped"), None)
    if not error:
        try:
            await run.prepare(context.shell.preflight)
            await run.run()
            error = await context.repo.find_checkout_writes()
        except (OSError, SplitMergeError) as broken:
            error = Problem.of(broken)
    _cache_offers(work, ended=not error)

    merged = run.result()
    hunks = {file.path: file.hunks for file in shards.files}
    files = [file.model_copy(update={"hunks": hunks.get(file.path, ())}) for file in merged.files]
    return replace(merged, files=files, fields={**merged.fields, "selection_sha256": first.selection_sha256}), error


def _left_by(result: Result, step: StoredWork | None) -> dict[str, Blob | None]:
    """Return the files as `before` or the lead left them in a shard."""
    try:
        return {change.path: change.blob for change in step.changes} if step else {}
    except ValueError as error:
        raise SplitMergeError(f"Shard {result.shard} was altered: {error}.") from None


async def _plan_again(context: RunContext, base: str | None, files: Sequence[FileResult]) -> Plan:
    """Plan the files that the shards worked on. Which those are is settled, so nothing narrows them again."""
    inputs = [file for file in files if file.state != "skipped" and not (file.companion_of or file.renamed_from)]
    task = context.task.model_copy(update=dict.fromkeys(("contains", "limit", "sample")))

    async def named(sources: Mapping[str, Source], listing: Listing) -> dict[str, list[str]]:
        return {file.path: [] for file in inputs if not file.untouched}

    selector, only = Selector(base=base, everything=not base), {file.path for file in inputs}
    plan = await make_plan(context.repo, task, selector, None, context.scratch, find=named, only=only)
    units = (*plan.units, *plan.unnamed.values())
    planned = {path for unit in units for path in UnitState(unit).files}
    return replace(
        plan,
        selected={file.path for file in files},
        closed=[file for file in files if file.path not in planned],
        text_files={*plan.text_files, *(file.path for file in files if file.reason in ("sample", "limit"))},
    )


def _offer(work: Work, results: Sequence[Result], shards: PipelineResult) -> None:
    """Give each unit what its shard made of it. Raises `RunnerError` unless the shards ran on these very files."""
    files, edits = {file.path: file for file in shards.files}, {change.path: change for change in shards.changes}
    drafts = {name: draft for result in results for name, draft in result.drafts.items()}
    keys = {name: own for result in results for name, own in result.cache_keys.items()}
    stale = {file.path for file in work.plan.closed if file.state in ("edited", "unchanged")}
    for name in (*work.planned, *work.plan.unnamed):
        state = work.states[name]
        listed = {path: files[path] for path in state.files_before if path in files}
        stale |= {path for path, file in listed.items() if file.before_sha256 != hash_of(state.files_before[path])}
        file = next(iter(listed.values()))
        if name in work.planned or file.state == "failed":
            offer = _patch_of(state, file, drafts.get(name), edits)
            has_unfixed_work = offer.finished and (name in drafts or not work.context.task.fix)
            work.states[name] = state.take(replace(offer, cache_keys=keys.get(name) if has_unfixed_work else None))
    _refuse_stale(stale)


def _refuse_stale(paths: Collection[str]) -> None:
    if paths:
        raise RunnerError("bad_shard", f"The shards are stale: they ran on other content of {some_of(paths)}.")


def _patch_of(state: UnitState, file: FileResult, stored: StoredWork | None, edits: Mapping[str, Change]) -> Patch:
    """Return a unit's work as its editor left it: the shard's `stored` draft, or else its part of the shard's patch."""
    offer = Patch(notes=file.notes, author=file.subagent_id, origin="shard")
    if stored:
        changes = stored.changes_to(state.unit)
        if changes is None:
            why = f"A shard was altered: its draft of {state.unit.name} is not the one that it made."
            raise RunnerError("bad_shard", why)
        offer = replace(offer, changes=changes, notes=stored.notes, problem=stored.unfinished)
        return replace(offer, seen=stored.seen, imports=stored.imports)
    if file.state == "failed":
        problem = Problem.model_validate({"kind": file.reason, "message": file.message or "", "final": True})
        return replace(offer, finished=False, problem=problem)
    own = [edits[path] for path in state.files if path in edits]
    # A moved file that was then deleted has no change at its new path.
    in_patch = {source.path: None for source in state.unit.sources if source.old_path} | as_overlay(own)
    return replace(offer, changes=draft_from(state.unit, in_patch, {change.path: change.summary for change in own}))


def _cache_offers(work: Work, *, ended: bool) -> None:
    """Cache the shards' work. What the final pass rejected is left as a draft, for the next run's shards to repair."""
    for state in work.states.values():
        if not state.patch.cache_keys:
            continue
        rejected = ended and state.phase == "withdrawn" and state.problem and state.problem.kind != "baseline_failed"
        patch = replace(state.patch, problem=state.problem if rejected else None)
        work.context.cache.put(state.patch.cache_keys.work, as_stored(patch, work.context))
