"""Turns the units' states into what a result lists: each file, and the diff from the head to the final tree."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from split_merge.context import PipelineResult, RunContext
from split_merge.edit.check import final_checks_of
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.final_pass import FinalPass, check_part
from split_merge.edit.shared_state import SharedState
from split_merge.edit.unit_cache import as_stored
from split_merge.edit.unit_state import UnitState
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
from split_merge.render.words import quoted_keys


def list_outcome(shared: SharedState, final: FinalPass) -> PipelineResult:
    """List the work so far. A unit that is still due is listed as failed, and the caller adds the reason."""
    context = shared.context
    outcome = _list_units(shared, tested=final.ended)
    if context.shard:
        # A shard lists its units against the start commit, and leaves the rest to the merge.
        return outcome

    if not final.ended and not final.error and (outcome.changes or context.prepared) and context.task.has_checks:
        last_checks = quoted_keys(context.task.final_checks) or "the checks"
        context.log.warn(
            f"The run ended before {last_checks} had passed, so these edits have not been tested together."
        )
    lock_files = list(final.lock_files.values()) if final.ended else []
    files = with_changes(_with_failed_imports(shared.plan, outcome.files), lock_files)
    outcome = replace(outcome, files=files, changes=[*outcome.changes, *lock_files])
    if context.prepared:
        outcome = _with_committed_changes(context, outcome, final.error)
    if lock_files:
        outcome = replace(outcome, files=_joined_by_lock_files(outcome.files, final.lock_file_owners()))
    return outcome


def shard_fields(shared: SharedState) -> dict[str, object]:
    """Return what a shard carries besides its patch, so that the merge can cache the shard's work and test it again."""
    context = shared.context
    cache_keys, drafts = {}, {}
    for name, state in shared.states.items():
        if state.phase not in ("drafted", "withdrawn"):
            continue
        keys = None if state.origin == "resume" else shared.cache.keys(state)
        if keys:
            cache_keys[name] = keys
        patch = replace(state.patch, problem=state.problem if state.phase == "withdrawn" else None)
        # In all other cases, the merge can rebuild the editor's work from the shard's patch.
        if context.task.fix or patch.problem or patch.seen or patch.imports:
            drafts[name] = as_stored(patch, context)
    lead = StoredWork.of(context.lead.values(), with_old=True, notes=shared.lead.notes) if shared.lead else None
    return {"cache_keys": cache_keys, "drafts": drafts, "before": StoredWork.of(context.before.values()), "lead": lead}


def with_changes(files: Iterable[FileResult], changes: Iterable[Change]) -> list[FileResult]:
    """List the files of these changes as edited, and add those that are not listed yet."""
    listed = {file.path: file for file in files}
    for change in changes:
        file = listed.get(change.path) or FileResult(path=change.path, state="edited")
        listed[change.path] = file.model_copy(
            update={**_fields_after(change), **_fields_before(change), "reason": None}
        )
    return list(listed.values())


async def assign_parts(
    files: Sequence[FileResult], changes: Collection[Change], label: Labeller, runner: CheckRunner
) -> list[FileResult]:
    """Give each edited file its part. `runner` works on the head, where all the changes together must have passed."""
    test = partial(check_part, runner, final_checks_of(runner.context.task))
    return with_parts(files, await find_parts(files, changes, label, test))


def _list_units(shared: SharedState, *, tested: bool) -> PipelineResult:
    """List the units' files and changes against the start commit. `tested` says that the final pass has ended."""
    plan = shared.plan
    files = {file.path: file for file in plan.closed}
    changes: list[Change] = []
    rejected: list[Change] = []
    for name, state in shared.states.items():
        # Only the final pass can overrule an early check that failed.
        is_done = state.phase == "drafted" and (tested or not (state.problem or state.retries_ended_by))
        if not is_done:
            files |= {file.path: file for file in _failed_files(plan, state)}
            if state.after_fix:
                rejected += state.changes
        elif state.changes or name in shared.planned or name in plan.unassigned:
            files |= {file.path: file for file in _finished_files(plan, state)}
            changes += state.changes
    return PipelineResult(list(files.values()), changes, rejected)


def _failed_files(plan: Plan, state: UnitState) -> Iterator[FileResult]:
    problem = state.problem
    if state.phase == "drafted":
        problem = state.retries_ended_by or problem
    for file in plan.files_of(state.unit):
        if problem and state.phase != "due":
            yield as_failed(file, _with_check_name(problem), state.patch.author)
        else:
            yield file.model_copy(update={"state": "failed", "sha256": None, "mode": None})


def _with_check_name(problem: Problem) -> Problem:
    """Start a problem's message with the name of the check that failed, unless the first line has the name."""
    name = f"`{problem.check}`"
    if not problem.check or name in problem.message.partition("\n")[0]:
        return problem
    return problem.model_copy(update={"message": f"{name}: {problem.message}"})


def _finished_files(plan: Plan, state: UnitState) -> Iterator[FileResult]:
    """Yield a finished unit's files. A file that was moved is listed at both its old and its new path."""
    unit, author = state.unit, state.patch.author
    changes = {change.path: change for change in state.changes}
    new_paths = {source.old_path: source.path for source in unit.sources if source.old_path and source.path in changes}
    unit_fields: dict[str, object] = {
        "subagent_id": author,
        "notes": state.patch.notes,
        "cached": author is None and state.origin != "run",
    }
    if new_paths:
        unit_fields["unit"] = unit.name
    for file in plan.files_of(unit, also=changes):
        fields = dict(unit_fields)
        # A selected file counts as edited even if only its companion changed.
        if changes and not file.companion_of:
            fields["state"] = "edited"
        if file.path in changes:
            fields |= _fields_after(changes[file.path])
        yield file.model_copy(update=fields)
        if new_path := new_paths.get(file.path):
            moved = {"path": new_path, "renamed_from": file.path, "before_sha256": None, "before_mode": None}
            yield file.model_copy(update=fields | _fields_after(changes[new_path]) | moved)


def _fields_after(change: Change) -> dict[str, object]:
    mode = change.after.mode if change.after else None
    return {"state": "edited", "sha256": change.pinned, "mode": mode, "message": change.summary}


def _fields_before(change: Change) -> dict[str, object]:
    return {"before_sha256": hash_of(change.before), "before_mode": change.before.mode if change.before else None}


def _joined_by_lock_files(files: Sequence[FileResult], owners: Mapping[str, Collection[str]]) -> list[FileResult]:
    """Put each lock file into one unit with all the manifests that changed it, so that they land together."""
    unit_of = {file.path: file.unit or file.path for file in files}
    for lock_file, names in owners.items():
        to_join = {unit_of.get(name, name) for name in names}
        for path, unit in list(unit_of.items()):
            if to_join and (path == lock_file or unit in to_join):
                unit_of[path] = min(to_join)

    joined_files = []
    for file in files:
        # A file that is a unit by itself names no unit.
        is_alone = not file.unit and unit_of[file.path] == file.path
        fields = {"unit": None if is_alone else unit_of[file.path], "by_command": file.path in owners}
        joined_files.append(file.model_copy(update=fields))
    return joined_files


def _with_committed_changes(context: RunContext, outcome: PipelineResult, error: Problem | None) -> PipelineResult:
    """Add the work of `before` and the lead, so that the changes start from the head. After an error, reject it all."""
    committed = context.prepared.values()
    if error:
        patch = {}
        rejected: Sequence[Change] = list(joined(committed, [*outcome.changes, *outcome.rejected]).values())
    else:
        patch = joined(committed, outcome.changes)
        rejected = outcome.rejected

    listed = {file.path: file for file in outcome.files}
    for change in committed:
        file = listed.get(change.path) or FileResult(path=change.path, state="edited")
        listed[change.path] = _with_committed_change(context, file, patch.get(change.path), error)
    for file in outcome.files:
        if file.renamed_from and file.renamed_from not in patch:
            # An earlier step made the file that was moved, so the patch has only its new path.
            listed[file.path] = listed[file.path].model_copy(update={"renamed_from": None})
    return PipelineResult(list(listed.values()), list(patch.values()), rejected)


def _with_committed_change(
    context: RunContext, file: FileResult, in_patch: Change | None, error: Problem | None
) -> FileResult:
    """Describe a file that `before` or the lead changed. `in_patch` is the file's change from the head, if any."""
    committed = context.prepared[file.path]
    after = in_patch.after if in_patch else committed.before
    fields = _fields_before(committed) | {
        "sha256": hash_of(after),
        "mode": after.mode if after else None,
        "start_sha256": committed.pinned,
        "by_before": file.path in context.before,
        "by_lead": file.path in context.lead,
    }
    if error and file.state != "failed":
        step = "The lead" if file.path in context.lead else "`before`"
        fields |= {"state": "failed", "reason": error.kind, "message": f"{step} changed it, and the result fails."}
    elif file.state not in ("failed", "skipped"):
        fields |= {"state": "edited" if in_patch else "unchanged", "message": in_patch.summary if in_patch else None}
    return file.model_copy(update=fields)


def _with_failed_imports(plan: Plan, files: Sequence[FileResult]) -> Sequence[FileResult]:
    """Give the reason `import_failed` to each file that failed and that imports a failed file, directly or not."""
    failed_paths = {file.path for file in files if file.state == "failed"}
    if not failed_paths or not plan.waits_for:
        return files
    failed_imports = _failed_imports(plan, failed_paths)

    def explain(file: FileResult) -> FileResult:
        if file.reason not in ("check_failed", "unfinished") or not failed_imports.get(file.path):
            return file
        message = f"It imports {some_of(failed_imports[file.path])}, which failed. Its own error: {file.message}"
        return file.model_copy(update={"reason": "import_failed", "message": message})

    return [explain(file) for file in files]


def _failed_imports(plan: Plan, failed_paths: set[str]) -> dict[str, set[str]]:
    """Return, by path, the failed units that each planned file imports, directly or not."""
    paths_of = {unit.name: {source.old_path or source.path for source in unit.sources} for unit in plan.units}
    by_unit: dict[str, set[str]] = {}
    # The plan lists imports ahead of their importers.
    for name, imports in plan.waits_for.items():
        failed = set(plan.closed_imports.get(name, ()))
        for imported in imports:
            failed |= by_unit[imported]
            if not failed_paths.isdisjoint(paths_of.get(imported, ())):
                failed.add(imported)
        by_unit[name] = failed
    return {path: by_unit[name] for name, paths in paths_of.items() for path in paths}
