"""From what a pipeline has so far to an outcome that accounts for every file."""

from collections.abc import Collection, Iterable
from typing import Any

from split_merge.git.command import GitError
from split_merge.git.patches import make_patches
from split_merge.git.selection import with_bases, with_diffs
from split_merge.model.diff import hunk_ranges
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult, Result, selection_digest
from split_merge.plan.planning import failed, unmet_requirement
from split_merge.run.session import Session
from split_merge.run.workshop import Harvest, Workshop

UNEXPLAINED = Problem(kind="system", message="The run ended before this was done.")
# The base's version of these files is in memory together.
_DIFFS_AT_ONCE = 1000


async def conclude(shop: Workshop, harvest: Harvest, error: Problem | None) -> FullResult:
    try:
        return await _outcome(shop, harvest, error)
    except (OSError, GitError):
        # If the disk is full, the finished work is worth more than the workspaces.
        shop.workspaces.discard()
        return await _outcome(shop, harvest, error)


def not_started(session: Session, why: str) -> FullResult:
    error = Problem(kind="not_started", message=session.secrets.redact(why))
    return FullResult(Result(**heading(session), selection_sha256=selection_digest(()), error=error))


def unchecked(session: Session, why: str) -> FullResult:
    return FullResult(Result(**heading(session), selection_sha256=selection_digest(()), unchecked=why))


async def _outcome(shop: Workshop, harvest: Harvest, error: Problem | None) -> FullResult:
    session, plan, journal = shop.session, shop.plan, shop.journal
    error = journal.clean_failure(error) if error else None
    files = {file.path: file for file in (*plan.closed, *harvest.files)}
    for unit in plan.units:
        if unit.name not in files:
            files |= {file.path: failed(file, error or UNEXPLAINED) for file in plan.files_of(unit)}
    if not error and not harvest.changes:
        _warn_if_stuck(shop)
    may_suggest = shop.task.deliver == "suggest" or (session.request.trigger and session.request.trigger.pull_request)
    if may_suggest and plan.listing.merge_base and not (error and error.kind in ("cancelled", "system")):
        noteworthy = {*harvest.changes, *(finding.path for finding in harvest.fields.get("findings", ()))}
        for path, hunks in (await _hunks(shop, noteworthy)).items():
            files[path] = files[path].model_copy(update={"hunks": hunks})
    result = Result(
        **heading(session),
        **harvest.fields,
        base=plan.listing.merge_base,
        selection_sha256=plan.selection_sha256,
        error=error or unmet_requirement(files.values(), shop.task),
        notices=tuple(journal.notices),
        files=tuple(files[path] for path in sorted(files)),
        subagents=tuple(sorted(journal.attempts, key=lambda one: (one.started_seconds, one.subagent_id))),
        failed_subagents=last_attempts(files.values(), harvest.failed_subagents),
        wall_seconds=journal.seconds,
    )
    patches = await make_patches(harvest.changes.values(), session.repo.checkout.git, session.scratch)
    return FullResult(result, harvest.changes, patches, journal.reports)


def _warn_if_stuck(shop: Workshop) -> None:
    whole_edit = shop.task.kind == "edit" and not shop.session.request.shard
    if whole_edit and any(file.reason == "limit" for file in shop.plan.closed):
        shop.journal.warn(
            "No file within `limit` was edited, and the next run would take the same ones. To get past them, "
            "`exclude` them, or set `contains` to what only unfinished files have."
        )


def last_attempts(files: Iterable[FileResult], others: Iterable[str] = ()) -> tuple[str, ...]:
    return tuple(
        sorted({*others, *(file.subagent_id for file in files if file.state == "failed" and file.subagent_id)})
    )


async def _hunks(shop: Workshop, paths: Collection[str]) -> dict[str, tuple[tuple[int, int], ...]]:
    """Where a pull request's diff can take a comment."""
    listing, repo = shop.plan.listing, shop.session.repo
    sources = [s for unit in shop.plan.units for s in unit.sources if s.path in paths and s.path in listing.paths]
    hunks = {}
    for start in range(0, len(sources), _DIFFS_AT_ONCE):
        batch = await with_bases(sources[start : start + _DIFFS_AT_ONCE], repo, listing)
        for path, source in (await with_diffs(batch.values(), repo, shop.session.scratch)).items():
            hunks[path] = hunk_ranges(source.diff or "")
    return hunks


def heading(session: Session) -> dict[str, Any]:
    return {
        "config": session.recorded_task,
        "head": session.repo.head,
        "task_sha256": session.loaded.sha256,
        "shard": str(session.request.shard) if session.request.shard else None,
    }
