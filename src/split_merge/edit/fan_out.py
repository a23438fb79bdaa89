"""The step in which editors work in parallel, each bucket on top of its imports and with its own early checks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from split_merge.context import Forecast
from split_merge.drivers.base import Meter
from split_merge.edit.blame import RepairOptions, Withdraw
from split_merge.edit.editors import Editors
from split_merge.edit.order import ImportQueue
from split_merge.edit.state import drafted, edits_of
from split_merge.edit.tester import Tester
from split_merge.edit.tree import Files
from split_merge.edit.work import Work
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit
from split_merge.model.report import Problem
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket


class FanOut(Editors):
    def __init__(self, work: Work, numbers: Counter[str]) -> None:
        super().__init__(work, numbers)
        self._order = ImportQueue(work.plan, work.context.task)
        self._bucket_mates: dict[str, Sequence[str]] = {}
        self._fixed: set[str] = set()
        self.ended = FilesEnded()
        """The sum of the progress that has been announced."""

    def preview(self) -> Forecast:
        """Foresee the step, taking it that all earlier work still passes."""
        buckets = Editors(self._work, Counter()).pack(dict.fromkeys(self._work.due, History()), "worker")
        earlier = (state for state in drafted(self._states).values() if state.origin != "run")
        cached = sorted(path for state in earlier for path in state.unit.paths)
        return Forecast(buckets, cached, sum(map(self.forecast, buckets)))

    async def run(self) -> None:
        context, first = self._context, self.ready()
        context.warn_if_dear(self.preview().cost_usd if self._work.plan.waits_for else sum(map(self.forecast, first)))
        has_earlier_work = any(state.origin != "run" for state in drafted(self._states).values())
        await context.pool.run(self, first, proven=has_earlier_work)

    def ready(self) -> list[QueuedBucket[Unit]]:
        """Queue the units whose imports have ended. Without `order`, that is all of them at once."""
        order = self._order
        while finished := [name for name in order.ready if self._needs_no_editor(name)]:
            for name in finished:
                self._end(name)
        if self._work.plan.waits_for:
            buckets = [bucket for group in order.take() for bucket in self._pack(group, workers=1)]
        else:
            buckets = self._pack(list(order.ready))
            order.ready = {}
        for bucket in buckets:
            names = [unit.name for unit in bucket.units]
            self._bucket_mates |= dict.fromkeys(names, names)
        return buckets

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[None]:
        """Edit and check a bucket on top of its imports, and a retry also on top of the rest of its first bucket."""
        own = {unit.name for unit in bucket.units}
        imports = self._order.imported_by(own) - own
        await self._fix_earlier_work(imports)
        mates = {mate for name in own for mate in self._bucket_mates[name]} - own
        others = drafted({name: self._states[name] for name in imports | mates})
        under = edits_of(state for state in others.values() if not state.problem)
        result = await self._edit(bucket, meter, under)
        if not (self._context.task.checks_buckets and result.accepted):
            return result
        problems = await self._check_early(list(result.accepted), under)
        accepted = dict.fromkeys(name for name in result.accepted if name not in problems)
        return replace(result, accepted=accepted, problems={**result.problems, **problems})

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: None, history: History) -> None:
        super().accept(bucket, unit, value, history)
        self._end(unit.name)

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        super().give_up(bucket, unit, problem, history)
        self._end(unit.name)

    def _needs_no_editor(self, name: str) -> bool:
        self._work.take_offer(name)
        return self._states[name].phase != "due"

    async def _check_early(self, names: Sequence[str], under: Files) -> dict[str, Problem]:
        """Find the units that are worth a retry now. Any other doubt is left to the final pass."""
        tester, units = Tester(self._work.checks, under), {name: self._states[name] for name in names}
        problems: dict[str, Problem] = {}
        while units:
            failure = await tester.test(units)
            self._states |= units
            if not failure:
                break
            verdict = await tester.decide(units, failure, RepairOptions())
            assert isinstance(verdict, Withdraw)
            problems |= {name: self._context.log.clean_problem(problem) for name, problem in verdict.guilty.items()}
            if verdict.waiting or not verdict.guilty:
                break
            units = {name: state for name, state in units.items() if name not in verdict.guilty}
        for name, problem in problems.items():
            # The line numbers in the errors are those of the fixed bytes.
            self._states[name] = replace(self._states[name], problem=problem, draft=self._states[name].fixed)
        return problems

    async def _fix_earlier_work(self, names: set[str]) -> None:
        """Run `fix` on offered work that an editor is to build on. New work has had it in its early check."""
        unfixed = drafted({name: self._states[name] for name in sorted(names - self._fixed)})
        units = {name: state for name, state in unfixed.items() if state.patch.origin != "run"}
        if units:
            await Tester(self._work.checks, {}).fix(units)
            self._states |= units
            self._fixed.update(units)

    def _end(self, name: str) -> None:
        state = self._states[name]
        self._order.end(name)
        count = len(state.unit.paths)
        event = FilesEnded(failed=count) if state.phase == "failed" or state.stuck else FilesEnded(done=count)
        self.ended = FilesEnded(self.ended.done + event.done, self.ended.failed + event.failed)
        self._context.log.emit(event)

    def _pack(self, names: Sequence[str], workers: int | None = None) -> list[QueuedBucket[Unit]]:
        return self.pack({name: History(crash=self._states[name].problem) for name in names}, "worker", workers)
