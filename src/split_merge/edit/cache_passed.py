"""Tells the cache which work has passed, so that nothing is paid for again once the patch has landed."""

from collections.abc import Iterable

from split_merge.edit.shared_state import SharedState
from split_merge.edit.unit_state import drafted
from split_merge.model.patch import as_overlay
from split_merge.model.result import FileResult
from split_merge.plan.choice import FinishedFiles


def cache_passed(shared: SharedState, files: Iterable[FileResult]) -> None:
    """Record that the final files were made by this task, and that they need no further edit."""
    context, freshness = shared.context, shared.cache.freshness
    lead_changes = context.lead.values()
    freshness.record_successors({change.path: change.before for change in lead_changes}, as_overlay(lead_changes))
    for name, state in drafted(shared.states).items():
        freshness.record_successors(state.files_before_fix, state.files)
        freshness.record_successors(state.files_before, state.files)
        is_in_patch = state.changes or not context.lead.keys().isdisjoint(state.files)
        is_new_file = name not in shared.runner.baseline.tracked
        # An old file that was only repaired is left out, since no editor has done the task on it.
        if is_in_patch and (name in shared.planned or is_new_file):
            shared.cache.mark_as_done(state)

    worked_on = (file for file in files if not file.untouched)
    FinishedFiles(context.cache, context.loaded).record(worked_on, outputs_are_cached=shared.cache.enabled)
