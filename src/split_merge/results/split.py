"""Cutting a finished result into parts on today's checkout, for `split-merge split`."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from split_merge.context import RunContext
from split_merge.edit.always_tested import files_to_check
from split_merge.edit.check import checks_of, final_checks_of
from split_merge.edit.checks import Checks
from split_merge.edit.final_pass import test_part
from split_merge.edit.outcome import in_parts
from split_merge.git.repo import Selector
from split_merge.git.selection import read_blobs
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Notice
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
    repo, task, log = context.repo, context.task, context.log
    listing = await repo.list_files(Selector(everything=True))
    label = await labeller(by, task, repo, listing.entries, log.warn)

    units, here = units_of(full.result.files), await read_blobs(repo, full.changes)
    moved_on = {path for path, c in full.changes.items() if here[path] != c.before}
    due = {units[path] for path, c in full.changes.items() if here[path] != c.after}
    left_out = {units[path] for path in moved_on}
    changes = [change for path, change in full.changes.items() if units[path] not in left_out]

    selected = {file.path for file in full.result.files if not file.untouched}
    checks, moved = Checks(context, listing.entries, selected), full.result.renames
    under_test = files_to_check(task, {change.path: change for change in changes}, selected, moved)
    if final_checks_of(task):
        log.emit(Notice(f"Running verify with all {len(changes):,} changed files, and then with each part."))
    if changes and (rejection := await test_part(checks, checks_of(task), changes, moved, set(under_test))):
        raise SplitMergeError(
            f"`{rejection.check.name}` fails on this checkout even with all the edits, so no part was written. "
            f"Run again with --resume to repair them. {log.clean(rejection.message())}"
        )
    files = await in_parts([file.model_copy(update={"part": ()}) for file in full.result.files], changes, label, checks)
    return Split(
        parts_of(replace(full, result=full.result.model_copy(update={"files": tuple(files), "head": repo.head}))),
        stale=[path for path in moved_on if units[path] in due],
        applied=[path for path in moved_on if units[path] not in due],
    )
