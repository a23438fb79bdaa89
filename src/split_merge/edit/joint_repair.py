"""The joint repair: one subagent gets the whole failure, round after round, for as long as it makes progress."""

from split_merge.edit.check import Failure
from split_merge.edit.final_pass import FinalPass, count_failures
from split_merge.edit.joint_round import JointRound
from split_merge.edit.repair_cache import RepairCache
from split_merge.edit.shared_state import SharedState
from split_merge.edit.unit_state import States, drafted
from split_merge.model.events import Notice
from split_merge.model.patch import Patch
from split_merge.model.report import Problem
from split_merge.model.stored import StoredLookup


class JointRepair:
    """Runs at most once in a run. If it gets nowhere, the cache remembers the failure as hopeless."""

    def __init__(self, shared: SharedState, final: FinalPass, cache: RepairCache) -> None:
        context = shared.context
        self._shared, self._context, self._states = shared, context, shared.states
        self._final, self._cache = final, cache
        self.is_enabled = context.driver.is_model and not context.shard and context.task.retries > 0
        self.is_available = self.is_enabled
        """The joint repair is enabled, and has been neither run nor skipped."""
        self.paths: set[str] = set()
        """The files that the joint repair has changed."""
        self.diagnosis: str | None = None
        """What the subagent last said about the cause."""
        self._failure_keys: list[str] = []
        """The cache keys of the failures that have led to the joint repair."""
        self._lookups: list[StoredLookup] = []

    async def skip_if_known_to_be_hopeless(self, failure: Failure) -> bool:
        """Skip the joint repair, and return True, if it got no further with this same failure in an earlier run."""
        if not self.is_available:
            return False
        notes = await self._cache.find_hopeless(self._remember_failure(failure))
        if notes is None:
            return False
        self.is_available = False
        cure = "Raise `retries` or `budget` to try again."
        self._context.log.warn(f"An earlier joint repair got no further with this very failure. {cure}")
        self.diagnosis = " ".join(notes) or None
        return True

    async def run(self, failure: Failure, *, has_whole_budget: bool) -> None:
        """Run rounds until the patch passes, or `retries` rounds in a row bring no progress. Keep the best round.

        `has_whole_budget` says that this is a `kind: repair` run in which nothing has been paid for yet.
        """
        self.is_available = False
        await self._run_baseline(failure)
        log, progress = self._context.log, self._final.progress
        unfinished = [name for name, state in self._states.items() if state.phase == "failed"]
        best, best_states = failure, dict(self._states)
        number = rounds_without_progress = 0
        while rounds_without_progress < self._context.task.retries:
            number += 1
            joint_round = JointRound(self._shared)
            patch = await joint_round.run(number, failure)
            if isinstance(patch, Problem):
                log.warn(f"The joint repair stopped ({patch.kind}): {patch.message}")
                if patch.kind == "budget" and has_whole_budget and number == 1:
                    # Remember the failure as hopeless, or the same budget would be spent again after every rebase.
                    break
                self._keep(best_states, unfinished)
                return
            if not self._apply(joint_round, patch):
                # Another round would be the same request.
                break

            new_failure = await self._final.test_patch()
            log.emit(Notice(f"repair {number}: {count_failures(failure)} → {count_failures(new_failure)} failing"))
            # If the audit failed, it knows the units at fault, and they can go back to their editors.
            if not new_failure or new_failure.unit_problems:
                self._keep(dict(self._states), unfinished)
                return
            failure = new_failure
            rounds_without_progress = 0 if progress(failure) > progress(best) else rounds_without_progress + 1
            if progress(failure) >= progress(best):
                best, best_states = failure, dict(self._states)

        self._keep(best_states, unfinished)
        self._remember_failure(best)
        await self._cache.store_hopeless(self._failure_keys, self.diagnosis, self._lookups)

    async def _run_baseline(self, failure: Failure) -> None:
        """Make sure that the tests have run without the edits, since the subagent is told how that went."""
        if failure.check.counts_tests and self._context.task.kind != "repair":
            tree = self._final.tree_to_check(drafted(self._states))
            await self._shared.runner.baseline.run_unedited(failure.check, tree)

    def _apply(self, joint_round: JointRound, patch: Patch) -> bool:
        """Apply a round's patch to the units. Return whether that changed any file."""
        edits_before = self._shared.drafted_edits()
        joint_round.apply(patch)
        self._lookups += patch.seen
        self.paths.update(change.path for change in patch.changes)
        remarks = [*patch.notes, patch.problem.message] if patch.problem else patch.notes
        self.diagnosis = " ".join(remarks) or self.diagnosis
        if self._shared.drafted_edits() == edits_before:
            return False
        self._cache.store(self.paths, self.diagnosis)
        return True

    def _keep(self, states: States, unfinished: list[str]) -> None:
        """End with these states. Each `unfinished` unit that is now finished is cached as the unit's own work."""
        self._shared.restore(states)
        for name in unfinished:
            if states[name].phase == "drafted":
                self._shared.cache.store(states[name].unit, states[name].patch)
        self._cache.store(self.paths, self.diagnosis)

    def _remember_failure(self, failure: Failure) -> str:
        """Add a failure to those that are cached as hopeless if the joint repair fails, and return its key."""
        key = self._cache.failure_key(failure, self._final.progress(failure))
        self._failure_keys.append(key)
        return key
