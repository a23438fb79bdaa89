"""Telling the cache what has passed, so that nothing is paid for again once the patch has landed."""

from collections.abc import Iterable

from split_merge.edit.state import drafted
from split_merge.edit.work import Work
from split_merge.model.patch import as_overlay
from split_merge.model.result import FileResult
from split_merge.plan.choice import FinishedFiles


def cache_passed(work: Work, files: Iterable[FileResult]) -> None:
    """Record that the final bytes follow from those that importers saw, and that they need no further edit."""
    context, freshness = work.context, work.cache.freshness
    led = context.lead.values()
    freshness.note_successors({change.path: change.before for change in led}, as_overlay(led))
    for name, state in drafted(work.states).items():
        freshness.note_successors(state.unfixed_files, state.files)
        freshness.note_successors(state.files_before, state.files)
        is_in_patch = state.changes or not context.lead.keys().isdisjoint(state.files)
        is_new = name not in work.checks.baseline.tracked
        # No editor has done the task on an old file that was only repaired, so nothing says that it is done.
        if is_in_patch and (name in work.planned or is_new):
            work.cache.settle(state)

    worked_on = (file for file in files if not file.untouched)
    FinishedFiles(context.cache, context.loaded).record(worked_on, outputs_are_cached=work.cache.enabled)
