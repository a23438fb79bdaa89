"""Cutting a finished result into parts on today's checkout, for `split-merge split`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from split_merge.context import RunContext
from split_merge.edit.always_tested import files_to_check
from split_merge.edit.check import checks_of
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.final_pass import check_part
from split_merge.edit.outcome import assign_parts
from split_merge.git.repo import Selector
from split_merge.git.selection import read_blobs
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.result import FullResult
from split_merge.model.task import SplitBy
from split_merge.plan.part_labels import labeller
from split_merge.plan.parts import units_of
from split_merge.results.parts import Part, parts_of


@dataclass(frozen=True)
class Split:
    parts: list[Part]
    stale: Collection[str]
    """Files that have changed since the run. Their units are in no part."""
    applied: Collection[str]
    """Files whose units the checkout already has, as when an earlier part has landed."""


async def split_result(context: RunContext, full: FullResult, by: SplitBy) -> Split:
    """Cut a result's edits into parts that each pass the task's final checks on the checkout as it is now."""
    repo, result = context.repo, full.result
    listing = await repo.list_files(Selector(everything=True))
    label = await labeller(by, context.task, repo, listing.entries, context.log.warn)

    unit_of = units_of(result.files)
    current = await read_blobs(repo, full.changes)
    changed_since = {path for path, change in full.changes.items() if current[path] != change.before}
    unapplied_units = {unit_of[path] for path, change in full.changes.items() if current[path] != change.after}
    units_left_out = {unit_of[path] for path in changed_since}
    changes = [change for path, change in full.changes.items() if unit_of[path] not in units_left_out]

    selected = {file.path for file in result.files if not file.untouched}
    checks = CheckRunner(context, listing.entries, selected)
    await _check_whole_patch(context, checks, changes, selected, result.renames)

    unassigned = [file.model_copy(update={"part": ()}) for file in result.files]
    files = await assign_parts(unassigned, changes, label, checks)
    result = result.model_copy(update={"files": tuple(files), "head": repo.head})
    return Split(
        parts_of(replace(full, result=result)),
        stale=[path for path in changed_since if unit_of[path] in unapplied_units],
        applied=[path for path in changed_since if unit_of[path] not in unapplied_units],
    )


async def _check_whole_patch(
    context: RunContext, checks: CheckRunner, changes: Sequence[Change], selected: set[str], renames: Mapping[str, str]
) -> None:
    """Raise unless all the changes pass together, since only then does a failure say something about one part."""
    task, log = context.task, context.log
    if task.final_checks:
        names = " and ".join(task.final_checks)
        log.emit(Notice(f"Running {names} with all {len(changes):,} changed files, and then with each part."))
    if not changes:
        return
    under_test = files_to_check(task, {change.path: change for change in changes}, selected, renames)
    if rejection := await check_part(checks, checks_of(task), changes, renames, set(under_test)):
        raise SplitMergeError(
            f"`{rejection.check.name}` fails on this checkout even with all the edits, so no part was written. "
            f"To repair them, give this result to `split-merge run --resume`. {log.clean(rejection.message())}"
        )
