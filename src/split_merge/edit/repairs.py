"""Repairs what the final pass rejects: with an earlier run's repair, then by file, and then jointly."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from split_merge.edit.blame import RepairOptions
from split_merge.edit.check import Check, Failure
from split_merge.edit.editors import Editors
from split_merge.edit.final_pass import FinalPass, Progress
from split_merge.edit.joint_repair import JointRepair
from split_merge.edit.joint_round import JointRound
from split_merge.edit.repair_cache import RepairCache
from split_merge.edit.shared_state import SharedState
from split_merge.edit.unit_state import UnitState, owners
from split_merge.git.selection import read_blobs
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.pool.bucket import History
from split_merge.render.words import counted


class Repairs:
    """The repairs of one run. `EditRun._test_and_repair` has the loop that calls them."""

    def __init__(self, shared: SharedState, final: FinalPass, bucket_counts: Counter[str]) -> None:
        self._shared, self._context, self._states = shared, shared.context, shared.states
        self._final = final
        self._editors = Editors(shared, bucket_counts)
        self._cache = RepairCache(shared)
        self.joint = JointRepair(shared, final, self._cache)
        self._tried_cache_for: set[Check] = set()
        self._last_progress: Progress | None = None
        self._has_seen_failure = False
        self._has_stalled = False
        self._has_paid = False

    async def confirm_first_failure(self, failure: Failure) -> None:
        """Show the hooks the run's first failure. They may end the run, as a repair does if the check is flaky."""
        if not (self._has_seen_failure or self._context.shard):
            self._has_seen_failure = True
            await self._shared.hooks.on_first_failure(failure, self._shared.runner.selected)

    async def try_cached_repair(self, failure: Failure) -> bool:
        """Try an earlier run's repair, once for each check, and keep it if the pass gets further.

        Return whether a repair was tried, in which case the final pass has to run again.
        """
        if failure.check in self._tried_cache_for or self._context.shard:
            return False
        self._tried_cache_for.add(failure.check)
        joint_round = JointRound(self._shared)
        cached = await self._cache.offer(joint_round.rights)
        if not cached or joint_round.audit(cached.patch):
            return False

        self._context.log.emit(Notice("Trying the repair that an earlier run made."))
        states_before = dict(self._states)
        joint_round.apply(cached.patch)
        new_failure = await self._final.test_patch()
        if new_failure and self._final.progress(new_failure) <= self._final.progress(failure):
            self._shared.restore(states_before)
        else:
            self.joint.paths.update(cached.joint_paths)
            self.joint.diagnosis = " ".join(cached.patch.notes) or None
        return True

    async def add_units_for_named_files(self, failure: Failure) -> Failure:
        """Make a unit of each file that a failure names, since a run of `kind: repair` plans no unit for an editor.

        Return the failure, with its complaints about those files now counted as complaints about files under test.
        """
        if self._context.task.kind != "repair" or not self._shared.hooks.allows_repair_by_file(failure):
            return failure
        rights, owned = JointRound(self._shared).rights, owners(self._states)
        named = {complaint.path for complaint in failure.other_complaints}
        writable = {path for path in named if path not in owned and rights.may("edit", path)}
        for path, blob in (await read_blobs(self._context.repo, writable)).items():
            fits_a_bucket = blob and len(blob.content) <= self._context.task.bucket_bytes
            # The audit also refuses a file whose content is binary or generated.
            if fits_a_bucket and not rights.audit([Change.between(path, blob, blob)]):
                self._states[path] = UnitState.unplanned(path, blob)

        added = writable & self._states.keys()
        if not added:
            return failure
        about_added = [complaint for complaint in failure.other_complaints if complaint.path in added]
        others = [complaint for complaint in failure.other_complaints if complaint.path not in added]
        complaints = [*failure.complaints, *about_added]
        return replace(failure, complaints=complaints, other_complaints=others, needs_person=False)

    def record_progress(self, failure: Failure) -> None:
        """Note whether a failure is any closer to a pass than the failure before it."""
        progress = self._final.progress(failure)
        self._has_stalled = self._last_progress is not None and progress <= self._last_progress
        self._last_progress = progress

    def options_for(self, failure: Failure) -> RepairOptions:
        """Return who can still be asked to repair a failure."""
        by_file: set[str] = set()
        if self._shared.hooks.allows_repair_by_file(failure):
            by_file = {name for name, state in self._states.items() if state.may_repair(self._context.task.retries)}
        if not self.joint.is_available:
            return RepairOptions(by_file)
        if self._has_stalled and not failure.check.early:
            # A round of repairs by file has fixed nothing, so the cause lies in other files.
            by_file = set()
        rights = JointRound(self._shared).rights
        writable = {complaint.path for complaint in failure.other_complaints if rights.may("edit", complaint.path)}
        return RepairOptions(by_file, joint=True, joint_may_write=writable)

    async def by_file(self, failure: Failure, problems: Mapping[str, Problem]) -> None:
        """Give each unit back to an editor, with its own part of the failure."""
        await self._prepare_to_pay()
        files = counted(sum(len(self._states[name].unit.paths) for name in problems), "file")
        self._context.log.emit(Notice(f"`{failure.check.name}` fails. Repairing {files}."))
        old_states = {name: self._states[name] for name in problems}
        histories = {}
        for name, state in old_states.items():
            self._states[name] = replace(state, last_attempt=state.after_fix)
            histories[name] = History(problems[name], failures=state.attempts)
        try:
            await self._context.pool.run(self._editors, self._editors.pack(histories, "repair"), some_succeeded=True)
        finally:
            self._cache.store(self.joint.paths, self.joint.diagnosis)

        for name, old in old_states.items():
            new = self._states[name]
            if self.joint.is_enabled and not new.retries_ended_by and new.files == old.files:
                # The editor found nothing to change, so the unit is left to the joint repair.
                problem = self._context.log.clean_problem(problems[name]).model_copy(update={"kind": "check_failed"})
                self._states[name] = replace(new, retries_ended_by=problem)

    async def jointly(self, failure: Failure) -> None:
        """Give the whole failure to one subagent."""
        has_whole_budget = self._context.task.kind == "repair" and not self._has_paid
        await self._prepare_to_pay()
        self._context.log.emit(Notice(f"`{failure.check.name}` fails. Starting a joint repair."))
        await self.joint.run(failure, has_whole_budget=has_whole_budget)

    async def _prepare_to_pay(self) -> None:
        """Call the hook `before_paying`, the first time that a repair needs a subagent."""
        if not self._has_paid:
            self._has_paid = True
            await self._shared.hooks.before_paying()
