"""Joining the results of shards. One that is missing, doubled, altered or stale is named, and never passes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from split_merge.cache.entries import Done, Ledger
from split_merge.cache.store import Cache
from split_merge.edit.checks import verify_merged, warn_if_unverified
from split_merge.git.patches import make_patches
from split_merge.git.repo import Selector
from split_merge.git.selection import read_sources
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import Subscriber
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult, Result, selection_digest
from split_merge.model.shard import Shard
from split_merge.model.values import some_of
from split_merge.pool.log import Journal
from split_merge.run.conclusion import heading, last_attempts
from split_merge.run.session import Session
from split_merge.workspaces.lending import Workspaces


async def join_shards(
    session: Session, shards: Sequence[tuple[Path, FullResult]], unreadable: Sequence[str], emit: Subscriber
) -> FullResult:
    """`shards` are the folders that could be read, and `unreadable` says what is wrong with the others."""
    match shards:
        case [(_, whole)] if not (unreadable or whole.result.shard or _why_stale(whole.result, session)):
            return whole
    journal = Journal(emit, session.secrets, session.started)
    ledger = Ledger(Cache(session.request.cache_dir, journal.warn, read_only=session.untrusted))
    sound, problems = _sort_out(shards, session)
    problems = [*unreadable, *problems]
    for full in sound:
        problems += _enter(full, ledger)
    results = [full.result for full in sound]
    if not shards and not unreadable:
        # Still a result, or an earlier run's green comment would stay.
        problems.append("Every shard is missing. The logs of the earlier jobs say why.")
    if not problems and selection_digest(ledger.files) != results[0].selection_sha256:
        problems.append("Together the shards do not hold the files that were selected.")

    errors = sorted((r.error for r in results if r.error), key=lambda error: error.kind == "required_skipped")
    if problems:
        errors.insert(0, Problem(kind="bad_shard", message="\n".join(problems)))
    if all(error.kind == "required_skipped" for error in errors) and (error := await _verify(session, ledger, journal)):
        errors.insert(0, error)
    warn_if_unverified(session.task, ledger, journal)
    ledger.cache.prune()

    changes = ledger.merged()
    merged = Result(
        **heading(session),
        **(results[0].model_dump(include={"base", "unchecked"}) if results else {}),
        selection_sha256=selection_digest(ledger.files),
        error=journal.clean_failure(errors[0]) if errors else None,
        notices=tuple(dict.fromkeys([*(notice for result in results for notice in result.notices), *journal.notices])),
        files=tuple(sorted(ledger.files, key=lambda file: file.path)),
        subagents=tuple(attempt for result in results for attempt in result.subagents),
        failed_subagents=last_attempts(ledger.files),
        wall_seconds=max((result.wall_seconds for result in results), default=0) + journal.seconds,
    )
    patches = await make_patches(changes.values(), session.repo.checkout.git, session.scratch)
    reports = {name: report for full in sound for name, report in full.reports.items()}
    return FullResult(merged, changes, patches, reports)


def _sort_out(shards: Sequence[tuple[Path, FullResult]], session: Session) -> tuple[list[FullResult], list[str]]:
    """The shards of this very run, in order, and what is wrong with the others or is missing."""
    problems = []
    current = []
    for folder, full in shards:
        if why := _why_stale(full.result, session):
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


def _why_stale(result: Result, session: Session) -> str | None:
    if result.head != session.repo.head:
        return f"it ran on {(result.head or 'no commit')[:12]}, not on {(session.repo.head or 'no commit')[:12]}"
    return "it ran another task" if result.task_sha256 != session.loaded.sha256 else None


def _division(result: Result) -> tuple[str, int]:
    return result.selection_sha256, Shard.parse(str(result.shard)).count


def _name(folder: Path, result: Result) -> str:
    return f"Shard {result.shard} ({folder.name})" if result.shard else folder.name


def _enter(full: FullResult, ledger: Ledger) -> list[str]:
    """Add a shard's files to the ledger, and its finished work to the cache, unless it overlaps another."""
    result = full.result
    if shared := {file.path for file in ledger.files}.intersection(file.path for file in result.files):
        return [f"Shard {result.shard} holds files of another shard: {some_of(shared)}."]
    units: dict[str, list[FileResult]] = {}
    for file in result.files:
        if file.state in ("failed", "skipped"):
            ledger.others.append(file)
        else:
            units.setdefault(file.unit or file.path, []).append(file)
    if units.keys() != result.cache_keys.keys():
        return [f"Shard {result.shard} was altered: its files are not the units that it finished."]
    for name, files in units.items():
        changes = [full.changes[file.path] for file in files if file.changed]
        ledger.accept(name, Done(files, changes, result.cache_keys[name]), store=True)
    return []


async def _verify(session: Session, ledger: Ledger, journal: Journal) -> Problem | None:
    if session.untrusted and session.task.forks != "run" and ledger.done:
        return Problem(kind="bad_shard", message="The shards hold work on a fork's code, which this job may not run.")
    listing = await session.repo.list_files(Selector(everything=True))
    changes = ledger.merged()
    here = await read_sources(session.repo, listing, changes)
    if moved := [path for path, change in changes.items() if path not in here or here[path].blob != change.before]:
        return Problem(
            kind="bad_shard", message=f"The shards are stale: they ran on other content of {some_of(moved)}."
        )
    workspaces = Workspaces(session, listing)
    try:
        if session.task.verify and ledger.done:
            await verify_merged(session.task.verify, ledger, workspaces, journal)
    except RunnerError as error:
        return Problem.of(error)
    except (OSError, SplitMergeError) as error:
        return Problem(kind="system", message=str(error))
    ledger.settle()
    return await workspaces.trespass(watch_checkout=True)
