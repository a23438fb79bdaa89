"""From the units' records to what a result lists: each file, the patch, and its parts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from split_merge.context import PipelineResult, RunContext
from split_merge.edit.before import after_before, files_after_before
from split_merge.edit.checks import Checks
from split_merge.edit.finish import FinalPass, pass_changes
from split_merge.edit.state import States, UnitState
from split_merge.model.files import Change
from split_merge.model.result import FileResult
from split_merge.model.values import some_of
from split_merge.plan.build import as_failed
from split_merge.plan.part_labels import Labeller
from split_merge.plan.parts import find_parts, with_parts
from split_merge.plan.planning import Plan

_UNDONE = {"state": "failed", "sha256": None, "mode": None}


def outcome(
    context: RunContext, plan: Plan, states: States, final: FinalPass, others: Sequence[FileResult]
) -> PipelineResult:
    """`others` are the files that are in none of the units. A unit that is still due has failed, with no reason yet."""
    ended = list(states.values())
    files = [*others, *(file for state in ended for file in _files_of(plan, state, tested=final.ended))]
    done = [state for state in ended if _is_done(state, tested=final.ended)]
    changes = [change for state in done for change in state.changes]
    rejected = [c for state in ended if state.fixed and not _is_done(state, tested=final.ended) for c in state.changes]
    if context.shard:
        return PipelineResult(files, changes, rejected)
    task = context.task
    if not final.ended and (changes or context.before) and (task.verify or task.checks_buckets):
        last = "`verify`" if task.verify else "the checks"
        context.log.warn(f"The run ended before {last} had passed, so these edits have not been tested together.")
    files = _with_failed_imports(plan, files)
    if context.before:
        patch = {} if final.error else after_before(context.before, changes)
        files, changes = files_after_before(context.before, files, patch, final.error), list(patch.values())
        rejected = list(after_before(context.before, rejected).values()) if final.error else rejected
    return PipelineResult(files, changes, rejected, {"tests": final.tests})


async def in_parts(
    files: Sequence[FileResult], changes: Collection[Change], label: Labeller, checks: Checks
) -> list[FileResult]:
    """Give each edited file its part. All the changes together must have passed."""
    return with_parts(files, await find_parts(files, changes, label, partial(pass_changes, checks, steps=["verify"])))


def _is_done(state: UnitState, *, tested: bool) -> bool:
    """Only the final pass can overrule an early check."""
    return state.phase == "drafted" and (tested or not (state.problem or state.stuck))


def _files_of(plan: Plan, state: UnitState, *, tested: bool) -> Iterator[FileResult]:
    unit, changed = state.unit, {change.path: change for change in state.changes}
    if not _is_done(state, tested=tested):
        problem = state.stuck or state.problem if state.phase == "drafted" else state.problem
        problem = problem if state.phase != "due" else None
        for file in plan.files_of(unit):
            yield as_failed(file, problem, state.subagent_id) if problem else file.model_copy(update=_UNDONE)
        return
    moves = {source.old_path: source.path for source in unit.sources if source.old_path and source.path in changed}
    shared: dict[str, object] = {"subagent_id": state.subagent_id, "notes": state.notes}
    shared |= {"cached": state.subagent_id is None and state.origin != "run"} | ({"unit": unit.name} if moves else {})
    for file in plan.files_of(unit, also=changed):
        update = shared | ({"state": "edited"} if changed and not file.companion_of else {})
        yield file.model_copy(update=update | _as_edited(changed.get(file.path)))
        if new := moves.get(file.path):
            moved = {"path": new, "renamed_from": file.path, "before_sha256": None, "before_mode": None}
            yield file.model_copy(update=update | _as_edited(changed[new]) | moved)


def _as_edited(change: Change | None) -> dict[str, object]:
    if not change:
        return {}
    mode = change.after.mode if change.after else None
    return {"state": "edited", "sha256": change.pinned, "mode": mode, "message": change.summary}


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
