"""The step in which editors work in parallel. Each bucket is edited on top of its imports, and then checked early."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from split_merge.context import Forecast
from split_merge.drivers.meter import Meter
from split_merge.edit.blame import RepairOptions, Withdraw
from split_merge.edit.check_pass import EarlyPass
from split_merge.edit.editors import Editors
from split_merge.edit.order import ImportQueue
from split_merge.edit.shared_state import SharedState
from split_merge.edit.tree import Files
from split_merge.edit.unit_state import UnitState, drafted, edits_of
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit
from split_merge.model.report import Problem
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket


class FanOut(Editors):
    def __init__(self, shared: SharedState, bucket_counts: Counter[str]) -> None:
        super().__init__(shared, bucket_counts)
        self._queue = ImportQueue(shared.plan, shared.context.task)
        self._first_bucket_of: dict[str, Sequence[str]] = {}
        """For each unit, the units with which it shared its first bucket."""
        self._offers_after_fix: set[str] = set()
        """The units with earlier work on which `fix` has already run."""
        self.reported_progress = FilesEnded()

    def preview(self) -> Forecast:
        """Forecast the buckets and their cost, assuming that all earlier work still passes."""
        buckets = Editors(self._shared, Counter()).pack(dict.fromkeys(self._shared.due, History()), "worker")
        cached = sorted(path for state in self._earlier_work() for path in state.unit.paths)
        return Forecast(buckets, cached, sum(map(self.forecast, buckets)))

    async def run(self) -> None:
        first_buckets = self.ready()
        if self._shared.plan.waits_for:
            self._context.warn_if_over_budget(self.preview().cost_usd)
        else:
            self._context.warn_if_over_budget(sum(map(self.forecast, first_buckets)))
        await self._context.pool.run(self, first_buckets, some_succeeded=bool(self._earlier_work()))

    def ready(self) -> list[QueuedBucket[Unit]]:
        """Return buckets for the units whose imports are done or failed. Without `order`, all units are ready."""
        self._end_units_that_need_no_editor()
        if self._shared.plan.waits_for:
            buckets = [bucket for group in self._queue.take_groups() for bucket in self._pack(group, workers=1)]
        else:
            buckets = self._pack(self._queue.take_all())
        for bucket in buckets:
            names = [unit.name for unit in bucket.units]
            self._first_bucket_of |= dict.fromkeys(names, names)
        return buckets

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[None]:
        other_edits = await self._edits_to_build_on(bucket)
        result = await self._run_editor(bucket, meter, other_edits)
        if not (self._context.task.checks_buckets and result.accepted):
            return result
        problems = await self._check_early(list(result.accepted), other_edits)
        accepted = dict.fromkeys(name for name in result.accepted if name not in problems)
        return replace(result, accepted=accepted, problems={**result.problems, **problems})

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: None, history: History) -> None:
        super().accept(bucket, unit, value, history)
        self._end(unit.name)

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        super().give_up(bucket, unit, problem, history)
        self._end(unit.name)

    def _end_units_that_need_no_editor(self) -> None:
        """End each ready unit that already has its work. That makes its importers ready, so repeat."""
        while True:
            for name in self._queue.ready:
                self._shared.accept_offer(name)
            finished = [name for name in self._queue.ready if self._states[name].phase != "due"]
            if not finished:
                return
            for name in finished:
                self._end(name)

    async def _edits_to_build_on(self, bucket: QueuedBucket[Unit]) -> Files:
        """Return the edits of a bucket's imports. A retry also gets the edits of the rest of its first bucket."""
        names = {unit.name for unit in bucket.units}
        imports = self._queue.all_imports_of(names) - names
        await self._run_fix_on_offers(imports)
        bucket_mates = {mate for name in names for mate in self._first_bucket_of[name]} - names
        others = drafted({name: self._states[name] for name in imports | bucket_mates})
        return edits_of(state for state in others.values() if not state.problem)

    async def _run_fix_on_offers(self, names: set[str]) -> None:
        """Run `fix` on the earlier work among these units. On new work, `fix` has run in the early pass."""
        candidates = drafted({name: self._states[name] for name in sorted(names - self._offers_after_fix)})
        units = {name: state for name, state in candidates.items() if state.patch.origin != "run"}
        if units:
            await EarlyPass(self._shared.runner, {}).run_fix(units)
            self._states |= units
            self._offers_after_fix.update(units)

    async def _check_early(self, names: Sequence[str], other_edits: Files) -> dict[str, Problem]:
        """Run the early checks, and return the units that are clearly at fault. The rest is left to the final pass."""
        early_pass = EarlyPass(self._shared.runner, other_edits)
        units = {name: self._states[name] for name in names}
        problems: dict[str, Problem] = {}
        while units:
            failure = await early_pass.test(units)
            self._states |= units
            if not failure:
                break
            # With no option to repair, the decision only says which units are at fault.
            action = await early_pass.decide(units, failure, RepairOptions())
            assert isinstance(action, Withdraw)
            problems |= {name: self._context.log.clean_problem(problem) for name, problem in action.at_fault.items()}
            if action.unproven or not action.at_fault:
                break
            units = {name: state for name, state in units.items() if name not in action.at_fault}
        for name, problem in problems.items():
            # The retry starts from the files after `fix`, since the errors have the line numbers of those files.
            state = self._states[name]
            self._states[name] = replace(state, problem=problem, last_attempt=state.after_fix)
        return problems

    def _end(self, name: str) -> None:
        """Release a unit's importers, and report the unit's files as done or failed."""
        self._queue.end(name)
        state, total = self._states[name], self.reported_progress
        if state.phase == "failed" or state.retries_ended_by:
            event = FilesEnded(failed=len(state.unit.paths))
        else:
            event = FilesEnded(done=len(state.unit.paths))
        self.reported_progress = FilesEnded(total.done + event.done, total.failed + event.failed)
        self._context.log.emit(event)

    def _earlier_work(self) -> list[UnitState]:
        return [state for state in drafted(self._states).values() if state.origin != "run"]

    def _pack(self, names: Sequence[str], workers: int | None = None) -> list[QueuedBucket[Unit]]:
        # A unit with an unfinished draft from the cache is told why that draft was stopped.
        return self.pack({name: History(crash=self._states[name].problem) for name in names}, "worker", workers)
