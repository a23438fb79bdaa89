"""Joining the results of shards. One that is missing, doubled, altered or stale is named, and never passes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from split_merge.context import PipelineResult, RunContext
from split_merge.edit.before import on_changed_tree
from split_merge.edit.checks import Checks
from split_merge.edit.finish import FinalPass
from split_merge.edit.outcome import in_parts, outcome
from split_merge.edit.pipeline import first_states
from split_merge.edit.recall import cache_as_done
from split_merge.edit.state import States, as_overlay, draft_from
from split_merge.git.listing import Listing
from split_merge.git.repo import Selector
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.files import Blob, Change, Source, hash_of
from split_merge.model.report import Problem
from split_merge.model.result import CacheKeys, FileResult, FullResult, Result, selection_digest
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
            work, error = await _finish(context, results, work)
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
    first, *others = (_left_by_before(full.result).items() for _, full in current)
    if differing := {path for other in others for path, _ in first ^ other}:
        cure = "Pin the versions that it installs, so that it does the same each time."
        return [], [*problems, f"`before` left other content in different shards: {some_of(differing)}. {cure}"]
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
    return "it ran another task" if result.task_sha256 != context.loaded.sha256 else None


def _division(result: Result) -> tuple[str, int]:
    return result.selection_sha256, Shard.parse(str(result.shard)).count


def _name(folder: Path, result: Result) -> str:
    return f"Shard {result.shard} ({folder.name})" if result.shard else folder.name


async def _finish(
    context: RunContext, results: Sequence[Result], work: PipelineResult
) -> tuple[PipelineResult, Problem | None]:
    """Take up the shards' units as one run would have them, cache their work, and put them through the final pass."""
    task, in_shards = context.task, work.files
    if before := _left_by_before(results[0]):
        context = await on_changed_tree(context, before)
    plan = await _plan_again(context, results[0].base, work.files)
    states, keys = _take_up(context, plan, results, work)
    for name, own in keys.items():
        context.cache.put(own.work, StoredWork.of(states[name].raw, notes=states[name].notes))
    checks = Checks(context, plan.listing.entries, {*plan.owned, *plan.unnamed})
    final = FinalPass(context, checks, states)
    error = next((one.error for one in results if one.error and one.error.kind != "required_skipped"), None)
    try:
        if not error:
            if context.shell.sandbox and (task.verify or task.checks_buckets):
                await context.shell.sandbox.check()
            await final.run()
    except (OSError, SplitMergeError) as broken:
        error = Problem.of(broken)
    taken = {path for state in states.values() for path in state.files}
    work = outcome(context, plan, states, final, [file for file in work.files if file.path not in taken])
    hunks = {file.path: file.hunks for file in in_shards if file.hunks}
    work = replace(
        work, files=[f.model_copy(update={"hunks": hunks[f.path]}) if f.path in hunks else f for f in work.files]
    )
    if error := error or final.error:
        return work, error
    # This job runs no subagent, so what it rejects is left as a draft for the next run's shards to repair.
    for name, own in keys.items():
        if (state := states[name]).phase == "withdrawn" and state.problem and state.problem.kind != "baseline_failed":
            context.cache.put(own.work, StoredWork.of(state.raw, state.problem, state.notes))
    cache_as_done(context, keys, states)
    if plan.part_of:
        work = replace(work, files=await in_parts(work.files, work.changes, plan.part_of, checks))
    return work, await context.repo.find_checkout_writes()


def _left_by_before(result: Result) -> dict[str, Blob | None]:
    try:
        return {change.path: change.blob for change in result.before.changes} if result.before else {}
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
    return replace(plan, selected={file.path for file in files})


def _take_up(
    context: RunContext, plan: Plan, results: Sequence[Result], work: PipelineResult
) -> tuple[States, dict[str, CacheKeys]]:
    """Give the record of each unit that has a draft, and the cache keys of those whose raw draft is known."""
    files, edits = {file.path: file for file in work.files}, {change.path: change for change in work.changes}
    drafts = {name: draft for result in results for name, draft in result.drafts.items()}
    states, stale = {}, {file.path for file in work.files if file.state in ("edited", "unchanged")}
    for name, state in first_states(context, plan).items():
        listed = [(files[path], blob) for path, blob in state.files_before.items() if path in files]
        if not listed or any(file.before_sha256 != hash_of(blob) for file, blob in listed):
            continue
        stale -= state.files.keys()
        file, stored = listed[0][0], drafts.get(name)
        if file.state == "failed" and not stored:
            continue
        own = {path: edits[path] for path in state.files if path in edits}
        # A moved file that was then deleted has no change at its new path.
        in_patch = {s.path: None for s in state.unit.sources if s.old_path} | as_overlay(own.values())
        summaries = {path: change.summary for path, change in own.items()}
        raw = stored.changes_to(state.unit) if stored else draft_from(state.unit, in_patch, summaries)
        if raw is None:
            raise RunnerError("bad_shard", f"A shard was altered: its draft of {name} is not the one that it made.")
        state = state if name in plan.unnamed else state.recalled(raw, stored.notes if stored else file.notes)
        states[name] = replace(state, problem=stored.unfinished if stored else None, subagent_id=file.subagent_id)
    if stale:
        raise RunnerError("bad_shard", f"The shards are stale: they ran on other content of {some_of(stale)}.")
    keys = {name: own for result in results for name, own in result.cache_keys.items() if name in states}
    return states, {name: own for name, own in keys.items() if name in drafts or not context.task.fix}
