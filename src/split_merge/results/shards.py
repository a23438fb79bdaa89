"""Joining the results of shards. One that is missing, doubled, altered or stale is named, and never passes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from split_merge.cache.entries import StoredWork
from split_merge.context import PipelineResult, RunContext
from split_merge.edit.checks import Checks
from split_merge.edit.ended import DoneUnit, EndedUnits
from split_merge.edit.verify import Verifier, warn_if_unverified
from split_merge.git.repo import Selector
from split_merge.git.selection import read_sources
from split_merge.model.errors import SplitMergeError
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult, Result, selection_digest
from split_merge.model.shard import Shard
from split_merge.model.values import some_of
from split_merge.plan.packages import Packages
from split_merge.plan.part_labels import labeller
from split_merge.plan.parts import find_parts
from split_merge.results.record import make_result


async def join_shards(
    context: RunContext, shards: Sequence[tuple[Path, FullResult]], unreadable: Sequence[str]
) -> FullResult:
    """`shards` are the folders that could be read, and `unreadable` says what is wrong with the others."""
    match shards:
        case [(_, whole)] if not (unreadable or whole.result.shard or _why_stale(whole.result, context)):
            return whole
    log, units = context.log, EndedUnits()
    sound, problems = _sort_out(shards, context)
    problems = [*unreadable, *problems]
    paths: set[str] = set()
    for full in sound:
        problems += _enter(full, units, paths, context)
    results = [full.result for full in sound]
    if not shards and not unreadable:
        # Still a result, or an earlier run's green comment would stay.
        problems.append("Every shard is missing. The logs of the earlier jobs say why.")
    if not problems and selection_digest(units.files) != results[0].selection_sha256:
        problems.append("Together the shards do not hold the files that were selected.")
    errors = [result.error for result in results if result.error and result.error.kind != "required_skipped"]
    error = Problem(kind="bad_shard", message="\n".join(problems)) if problems else next(iter(errors), None)
    error = error or await _verify(context, units)
    warn_if_unverified(context.task, units, log)
    context.cache.prune()

    log.notices = list(dict.fromkeys([*(notice for result in results for notice in result.notices), *log.notices]))
    for full in sound:
        log.attempts += full.result.subagents
        log.reports |= full.reports
        log.outputs |= full.outputs
    joined = await make_result(
        context,
        PipelineResult(units.files, units.changes(), units.rejected),
        error,
        **(results[0].model_dump(include={"base", "unchecked"}) if results else {}),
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


def _enter(full: FullResult, units: EndedUnits, paths: set[str], context: RunContext) -> list[str]:
    """Add a shard's files to `units` and `paths`, and its finished work to the cache, unless it overlaps another."""
    result = full.result
    if shared := paths.intersection(file.path for file in result.files):
        return [f"Shard {result.shard} holds files of another shard: {some_of(shared)}."]
    paths.update(file.path for file in result.files)
    finished: dict[str, list[FileResult]] = {}
    for file in result.files:
        if file.state in ("failed", "skipped"):
            units.others.append(file)
        else:
            finished.setdefault(file.unit or file.path, []).append(file)
    if not finished.keys() >= result.cache_keys.keys():
        return [f"Shard {result.shard} was altered: its files are not the units that it finished."]
    for name, files in finished.items():
        changes = [full.changes[file.path] for file in files if file.changed]
        units.done[name] = DoneUnit(files, changes, keys := result.cache_keys.get(name))
        if keys:
            context.cache.put(keys.work, StoredWork.of(changes))
    return []


async def _verify(context: RunContext, units: EndedUnits) -> Problem | None:
    if context.repo.untrusted and context.task.forks != "run" and units.done:
        return Problem(kind="bad_shard", message="The shards hold work on a fork's code, which this job may not run.")
    listing = await context.repo.list_files(Selector(everything=True))
    changes = units.changes()
    here = await read_sources(context.repo, listing, [change.path for change in changes])
    if moved := [c.path for c in changes if c.path not in here or here[c.path].blob != c.before]:
        message = f"The shards are stale: they ran on other content of {some_of(moved)}."
        return Problem(kind="bad_shard", message=message)
    task, finished = context.task, dict(units.done)
    packages = Packages.marked_by(task.packages, listing.entries)
    checks = Checks(task, context.shell, context.workspaces, listing.entries, packages.of)
    if task.verify and context.shell.sandbox:
        await context.shell.sandbox.check()
    try:
        if task.verify:
            await Verifier(units, checks, context.workspaces, context.log).verify()
        if task.split_by:
            label = await labeller(task.split_by, task, context.repo, listing.entries, context.log.warn)
            units.parts = await find_parts(units.files, units.changes(), label, checks.verify)
    except (OSError, SplitMergeError) as error:
        return Problem.of(error)
    # This job runs no subagent, so what `verify` rejects is left as a draft for the next run's shards to repair.
    for file in units.others:
        unit = finished.get(file.unit or file.path)
        if unit and unit.keys and file.reason == "verify_failed":
            why = Problem(kind="verify_failed", message=file.message or "")
            context.cache.put(unit.keys.work, StoredWork.of(unit.changes, why))
    units.cache_outputs_as_done(context.cache)
    return await context.repo.find_checkout_writes()
