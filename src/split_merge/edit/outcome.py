"""From the units' records to what a result lists: each file, and the diff from the head to the last commit."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from split_merge.context import PipelineResult, RunContext
from split_merge.edit.check import final_checks_of
from split_merge.edit.checks import Checks
from split_merge.edit.final_pass import FinalPass, test_part
from split_merge.edit.recall import as_stored
from split_merge.edit.state import UnitState
from split_merge.edit.work import Work
from split_merge.model.files import Change, hash_of
from split_merge.model.patch import joined
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.model.stored import StoredWork
from split_merge.model.values import some_of
from split_merge.plan.build import as_failed
from split_merge.plan.part_labels import Labeller
from split_merge.plan.parts import find_parts, with_parts
from split_merge.plan.planning import Plan

_UNDONE = {"state": "failed", "sha256": None, "mode": None}


def outcome(work: Work, final: FinalPass) -> PipelineResult:
    """List the work so far. A unit that is still due has failed, with no reason yet.

    A shard lists its units against the commit that they started from, and leaves the rest to the merge.
    """
    context, plan = work.context, work.plan
    files = {file.path: file for file in plan.closed}
    changes: list[Change] = []
    rejected: list[Change] = []
    for name, state in work.states.items():
        done = _is_done(state, tested=final.ended)
        if done:
            changes += state.changes
        elif state.fixed:
            rejected += state.changes
        if state.changes or not done or name in work.planned or name in plan.unnamed:
            files |= {file.path: file for file in (_done(plan, state) if done else _undone(plan, state))}
    if context.shard:
        return PipelineResult(list(files.values()), changes, rejected)

    task = context.task
    if not final.ended and not final.error and (changes or context.prepared) and task.has_checks:
        last = "`verify`" if task.verify else "the checks"
        context.log.warn(f"The run ended before {last} had passed, so these edits have not been tested together.")
    listed = _with_failed_imports(plan, list(files.values()))
    locks = final.locks if final.ended else {}
    changes += locks.values()
    listed = with_changes(listed, locks.values())
    if context.prepared:
        if final.error:
            rejected = list(joined(context.prepared.values(), [*changes, *rejected]).values())
        patch = {} if final.error else joined(context.prepared.values(), changes)
        listed, changes = _against_head(context, listed, patch, final.error), list(patch.values())
    return PipelineResult(_with_locks(listed, final.lock_owners()) if locks else listed, changes, rejected)


def for_merge(work: Work) -> dict[str, object]:
    """Return what a shard carries besides its patch, so that the merge can cache its work and test it again."""
    context = work.context
    keys, drafts = {}, {}
    for name, state in work.states.items():
        if state.phase not in ("drafted", "withdrawn"):
            continue
        if state.origin != "resume" and (own := work.cache.keys(state)):
            keys[name] = own
        patch = replace(state.patch, problem=state.problem if state.phase == "withdrawn" else None)
        if context.task.fix or patch.problem or patch.seen or patch.imports:
            drafts[name] = as_stored(patch, context)
    lead = StoredWork.of(context.lead.values(), with_old=True, notes=work.lead.notes) if work.lead else None
    return {"cache_keys": keys, "drafts": drafts, "before": StoredWork.of(context.before.values()), "lead": lead}


def with_changes(files: Iterable[FileResult], changes: Iterable[Change]) -> list[FileResult]:
    """List these changes among the files, as edits."""
    listed = {file.path: file for file in files}
    for change in changes:
        file = listed.get(change.path) or FileResult(path=change.path, state="edited")
        listed[change.path] = file.model_copy(update={**_as_edited(change), **_as_it_was(change), "reason": None})
    return list(listed.values())


async def in_parts(
    files: Sequence[FileResult], changes: Collection[Change], label: Labeller, checks: Checks
) -> list[FileResult]:
    """Give each edited file its part. `checks` run on the head, where all the changes together must have passed."""
    passes = partial(test_part, checks, final_checks_of(checks.context.task))
    return with_parts(files, await find_parts(files, changes, label, passes))


def _is_done(state: UnitState, *, tested: bool) -> bool:
    """Only the final pass can overrule an early check."""
    return state.phase == "drafted" and (tested or not (state.problem or state.stuck))


def _undone(plan: Plan, state: UnitState) -> Iterator[FileResult]:
    problem = state.problem
    if state.phase == "drafted":
        problem = state.stuck or problem
    for file in plan.files_of(state.unit):
        if problem and state.phase != "due":
            yield as_failed(file, problem, state.patch.author)
        else:
            yield file.model_copy(update=_UNDONE)


def _done(plan: Plan, state: UnitState) -> Iterator[FileResult]:
    unit, author, changed = state.unit, state.patch.author, {change.path: change for change in state.changes}
    moves = {source.old_path: source.path for source in unit.sources if source.old_path and source.path in changed}
    shared: dict[str, object] = {"subagent_id": author, "notes": state.patch.notes}
    shared["cached"] = author is None and state.origin != "run"
    if moves:
        shared["unit"] = unit.name
    for file in plan.files_of(unit, also=changed):
        update = dict(shared)
        if changed and not file.companion_of:
            update["state"] = "edited"
        yield file.model_copy(update=update | (_as_edited(changed[file.path]) if file.path in changed else {}))
        if new := moves.get(file.path):
            moved = {"path": new, "renamed_from": file.path, "before_sha256": None, "before_mode": None}
            yield file.model_copy(update=update | _as_edited(changed[new]) | moved)


def _as_edited(change: Change) -> dict[str, object]:
    mode = change.after.mode if change.after else None
    return {"state": "edited", "sha256": change.pinned, "mode": mode, "message": change.summary}


def _as_it_was(change: Change) -> dict[str, object]:
    return {"before_sha256": hash_of(change.before), "before_mode": change.before.mode if change.before else None}


def _with_locks(files: list[FileResult], owners: Mapping[str, Collection[str]]) -> list[FileResult]:
    """List each lock file in one unit with all the manifests that it follows, so that they land together."""
    units = {file.path: file.unit or file.path for file in files}
    for lock_file, names in owners.items():
        if together := {units.get(name, name) for name in names}:
            units = {
                path: min(together) if path == lock_file or unit in together else unit for path, unit in units.items()
            }

    def in_its_unit(file: FileResult) -> FileResult:
        unit = units[file.path] if file.unit or units[file.path] != file.path else None
        return file.model_copy(update={"unit": unit, "by_command": file.path in owners})

    return list(map(in_its_unit, files))


def _against_head(
    context: RunContext, files: Sequence[FileResult], patch: Mapping[str, Change], error: Problem | None
) -> list[FileResult]:
    """Add what `before` and the lead did. `error` is why the patch lacks that work."""
    listed = {file.path: file for file in files}
    for path, first in context.prepared.items():
        file, now = listed.get(path) or FileResult(path=path, state="edited"), patch.get(path)
        after = now.after if now else first.before
        update = _as_it_was(first) | {
            "sha256": hash_of(after),
            "mode": after.mode if after else None,
            "start_sha256": first.pinned,
            "by_before": path in context.before,
            "by_lead": path in context.lead,
        }
        if error and file.state != "failed":
            who = "The lead" if path in context.lead else "`before`"
            update |= {"state": "failed", "reason": error.kind, "message": f"{who} changed it, and the result fails."}
        elif file.state not in ("failed", "skipped"):
            update |= {"state": "edited" if now else "unchanged", "message": now.summary if now else None}
        listed[path] = file.model_copy(update=update)
    for file in files:
        if file.renamed_from and file.renamed_from not in patch:
            # An earlier step made the file that was moved, so the head knows only its new path.
            listed[file.path] = listed[file.path].model_copy(update={"renamed_from": None})
    return list(listed.values())


def _with_failed_imports(plan: Plan, files: list[FileResult]) -> list[FileResult]:
    """Say of a file that failed its checks if it imports one that failed, directly or not."""
    failures = {file.path for file in files if file.state == "failed"}
    if not failures or not plan.waits_for:
        return files
    paths = {unit.name: {source.old_path or source.path for source in unit.sources} for unit in plan.units}
    imports: dict[str, set[str]] = {}
    for name, waits in plan.waits_for.items():
        own = set(plan.closed_imports.get(name, ())) | {other for other in waits if paths.get(other, set()) & failures}
        imports[name] = own.union(*(imports[other] for other in waits))
    by_path: Mapping[str, set[str]] = {path: imports[name] for name, own in paths.items() for path in own}

    def explained(file: FileResult) -> FileResult:
        if file.reason not in ("check_failed", "unfinished") or not by_path.get(file.path):
            return file
        message = f"It imports {some_of(by_path[file.path])}, which failed. Its own error: {file.message}"
        return file.model_copy(update={"reason": "import_failed", "message": message})

    return list(map(explained, files))
