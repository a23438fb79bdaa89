"""Repairs what the final pass rejects: with an earlier run's repair, then by file, and then jointly."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from split_merge.edit.blame import RepairOptions
from split_merge.edit.check import Check, Rejection
from split_merge.edit.editors import Editors
from split_merge.edit.final_pass import FinalPass
from split_merge.edit.joint import JointRound
from split_merge.edit.output import count_tests
from split_merge.edit.repair_cache import RepairCache
from split_merge.edit.state import States, UnitState, drafted, edits_of, owners
from split_merge.edit.tree import Files
from split_merge.edit.work import Work
from split_merge.git.selection import read_blobs
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.model.stored import Seen
from split_merge.pool.bucket import History


class _Progress(NamedTuple):
    """How near a failure is to none. Tests that pass count first, since a broken import hides all of a module's."""

    checks_passed: int
    tests_passed: int
    minus_failures: int


class Repairs:
    def __init__(self, work: Work, final: FinalPass, numbers: Counter[str]) -> None:
        self._work, self._context, self._states, self._final = work, work.context, work.states, final
        self._editors, self._cache = Editors(work, numbers), RepairCache(work)
        self._has_joint = self._context.driver.is_model and not self._context.shard and self._context.task.retries > 0
        self._offered_to: set[Check] = set()
        self._failure_keys: list[str] = []
        self._last: _Progress | None = None
        self._has_paid = False
        self._joint_is_over = False
        self.joint_paths: set[str] = set()
        self.diagnosis: str | None = None
        """What the last joint repair said."""

    async def try_earlier(self, failure: Rejection) -> bool:
        """Offer an earlier run's repair, once for each check, and keep it if it gets further. True if one was tried."""
        if failure.check in self._offered_to or self._context.shard:
            return False
        if not self._offered_to:
            await self._work.hooks.before_repair(failure, self._work.checks)
        self._offered_to.add(failure.check)
        joint = JointRound(self._work)
        offer = await self._cache.offer(joint.rights)
        if not offer or joint.audit(offer[0]):
            return False
        (patch, joint_paths), earlier = offer, dict(self._states)
        self._context.log.emit(Notice("Trying the repair that an earlier run made."))
        joint.enter(patch)
        now = await self._final.test_patch()
        if now and self._progress(now) <= self._progress(failure):
            self._restore(earlier)
        else:
            self.joint_paths.update(joint_paths)
            self.diagnosis = " ".join(patch.notes) or None
        return True

    async def with_named_files(self, failure: Rejection) -> Rejection:
        """In a run that hands out no files, make a unit of each file that a failure names and that may be written."""
        work = self._work
        if self._context.task.kind != "repair" or not work.hooks.repairs_by_file(failure):
            return failure
        rights, owned = JointRound(work).rights, owners(self._states)
        named = {one.path for one in failure.elsewhere if one.path not in owned and rights.may("edit", one.path)}
        for path, blob in (await read_blobs(self._context.repo, named)).items():
            fits = blob and len(blob.content) <= self._context.task.bucket_bytes
            if fits and not rights.audit([Change.between(path, blob, blob)]):
                self._states[path] = UnitState.unplanned(path, blob)
        adopted = [one for one in failure.elsewhere if one.path in named and one.path in self._states]
        elsewhere = [one for one in failure.elsewhere if one.path not in named or one.path not in self._states]
        if not adopted:
            return failure
        return replace(failure, complaints=[*failure.complaints, *adopted], elsewhere=elsewhere, needs_person=False)

    async def options(self, failure: Rejection) -> RepairOptions:
        """Return who can still be asked to repair a failure."""
        context, progress = self._context, self._progress(failure)
        if context.pool.budget and context.pool.budget.spent_up:
            return RepairOptions()
        joint = self._has_joint and not self._joint_is_over
        if joint and await self._is_known_to_be_hopeless(failure):
            self._joint_is_over = True
            return RepairOptions()
        stalled = self._last is not None and progress <= self._last
        self._last = progress
        by_file = {name for name, state in self._states.items() if state.may_repair(context.task.retries)}
        if not self._work.hooks.repairs_by_file(failure) or (joint and stalled and not failure.check.early):
            # If a round of repairs by file has fixed nothing, the cause lies in other files.
            by_file = set()
        if not joint:
            return RepairOptions(by_file)
        rights = JointRound(self._work).rights
        return RepairOptions(by_file, True, {one.path for one in failure.elsewhere if rights.may("edit", one.path)})

    async def by_file(self, problems: Mapping[str, Problem]) -> None:
        """Give each unit back to an editor, with its own part of the failure."""
        await self._prepare_to_pay()
        old = {name: self._states[name] for name in problems}
        self._states |= {name: replace(state, draft=state.fixed) for name, state in old.items()}
        histories = {name: History(problems[name], failures=state.attempts) for name, state in old.items()}
        try:
            await self._context.pool.run(self._editors, self._editors.pack(histories, "repair"), proven=True)
        finally:
            self._store()
        for name, state in old.items():
            new = self._states[name]
            if self._has_joint and not new.stuck and new.files == state.files:
                # The editor found nothing to change, so the same question is not put to it again.
                why = self._context.log.clean_problem(problems[name])
                self._states[name] = replace(new, stuck=why.model_copy(update={"kind": "check_failed"}))

    async def jointly(self, failure: Rejection) -> None:
        """Ask again while the failures fall, until `retries` rounds have brought no progress. Keep the best round."""
        is_first_paid_step = self._context.task.kind == "repair" and not self._has_paid
        await self._prepare_to_pay()
        log, self._joint_is_over = self._context.log, True
        if failure.check.counts_tests and self._context.task.kind != "repair":
            await self._work.checks.baseline.try_first(failure.check, self._final.tree(drafted(self._states)))
        unfinished = [name for name, state in self._states.items() if state.phase == "failed"]
        best, best_states, calls = failure, dict(self._states), list[Seen]()
        stalls = number = 0
        while stalls < self._context.task.retries:
            number += 1
            joint, edits = JointRound(self._work), self._edits()
            patch = await joint.run(number, failure)
            if isinstance(patch, Problem):
                log.warn(f"The joint repair stopped ({patch.kind}): {patch.message}")
                if patch.kind == "budget" and is_first_paid_step and number == 1:
                    # Remember the failure as hopeless, or the same budget would be spent again after every rebase.
                    break
                self._end_joint_repair(best_states, unfinished)
                return
            joint.enter(patch)
            calls += patch.seen
            self.joint_paths.update(change.path for change in patch.changes)
            said = [*patch.notes, patch.problem.message] if patch.problem else patch.notes
            self.diagnosis = " ".join(said) or self.diagnosis
            if self._edits() == edits:
                # Another round would be the same request.
                break
            self._store()
            now = await self._final.test_patch()
            log.emit(Notice(f"repair {number}: {_failing(failure)} → {_failing(now) if now else 0} failing"))
            if not now or now.faults:
                self._end_joint_repair(dict(self._states), unfinished)
                return
            failure = now
            stalls = 0 if self._progress(failure) > self._progress(best) else stalls + 1
            if self._progress(failure) >= self._progress(best):
                best, best_states = failure, dict(self._states)
        self._end_joint_repair(best_states, unfinished)
        self._failure_keys.append(self._cache.failure_key(best, self._progress(best)))
        await self._cache.store_hopeless(self._failure_keys, self.diagnosis, calls)
        self._tell_diagnosis()

    async def _is_known_to_be_hopeless(self, failure: Rejection) -> bool:
        self._failure_keys.append(self._cache.failure_key(failure, self._progress(failure)))
        answer = await self._cache.recall_hopeless(self._failure_keys[-1])
        if answer:
            cure = "Raise `retries` or `budget` to try again."
            self._context.log.warn(f"An earlier joint repair got no further with this very failure. {cure}")
            self.diagnosis = " ".join(answer.notes) or None
            self._tell_diagnosis()
        return bool(answer)

    def _tell_diagnosis(self) -> None:
        if self.diagnosis:
            self._context.log.emit(Notice(f"The joint repair said: {self.diagnosis}", warning=True))

    async def _prepare_to_pay(self) -> None:
        if not self._has_paid:
            self._has_paid = True
            await self._work.hooks.before_paying()

    def _end_joint_repair(self, states: States, unfinished: list[str]) -> None:
        """Restore these states. Cache each unit that the joint repair finished under the unit's own key."""
        self._restore(states)
        for name in unfinished:
            if states[name].phase == "drafted":
                self._work.cache.store(states[name].unit, states[name].patch)
        self._store()

    def _restore(self, states: States) -> None:
        self._states.clear()
        self._states |= states

    def _store(self) -> None:
        repaired = [state for state in self._states.values() if state.files_before_repair is not None]
        notes = [self.diagnosis] if self.diagnosis else [note for state in repaired for note in state.patch.notes]
        self._cache.store(self.joint_paths, list(dict.fromkeys(notes)))

    def _edits(self) -> Files:
        return edits_of(drafted(self._states).values())

    def _progress(self, failure: Rejection) -> _Progress:
        tally = count_tests(failure.output)
        return _Progress(self._final.position(failure.check), tally.passed if tally else 0, -_failing(failure))


def _failing(failure: Rejection) -> int:
    tally = count_tests(failure.output)
    return (tally.failed if tally else len(failure.complaints) + len(failure.elsewhere)) or 1
