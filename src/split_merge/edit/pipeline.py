"""The edit pipeline: recall earlier work, give the rest to subagents, and hand it all to the final pass."""

from collections.abc import Sequence
from dataclasses import replace

from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.drivers.base import Meter
from split_merge.edit.attempt import Editor
from split_merge.edit.blame import Means, Rejection, Withdraw
from split_merge.edit.checks import Checks
from split_merge.edit.finish import FinalPass, Tester
from split_merge.edit.order import ImportQueue
from split_merge.edit.outcome import in_parts, outcome
from split_merge.edit.recall import Resumed, UnitCache, cache_as_done
from split_merge.edit.repair import Repairer
from split_merge.edit.state import States, UnitState, drafted, edits_of
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult
from split_merge.model.stored import StoredWork
from split_merge.plan.choice import FinishedFiles
from split_merge.plan.planning import Plan
from split_merge.pool.bucket import AttemptResult, Buckets, History, QueuedBucket
from split_merge.pool.stage import Stage
from split_merge.workspaces.files import Overlay


def first_states(context: RunContext, plan: Plan) -> States:
    """Each unit as a run finds it. One that `find` does not name needs no subagent, but is tested with the rest."""
    unnamed = {name: UnitState(u, "drafted", idle=name not in context.before) for name, u in plan.unnamed.items()}
    return {unit.name: UnitState(unit) for unit in plan.units} | unnamed


class EditPipeline(Stage[Unit, None]):
    def __init__(self, context: RunContext, plan: Plan) -> None:
        self._context, self._task, self._plan = context, context.task, plan
        self._states = first_states(context, plan)
        self._order = ImportQueue(plan, context.task)
        self._cache = UnitCache(context, plan)
        self._checks = Checks(context, plan.listing.entries, {*plan.owned, *plan.unnamed})
        self._editor = Editor(context, plan, self._states, self._cache)
        self._final = FinalPass(context, self._checks, self._states)
        self._bucket_mates: dict[str, Sequence[str]] = {}
        self._in_parts: Sequence[FileResult] = ()

    async def recall(self, result: FullResult | None) -> None:
        """Look for earlier work in the cache, and then in the result that `--resume` names."""
        resumed = result and Resumed(self._context, result)
        # With nothing to do there is no final pass, and so no earlier repair may come in.
        for name, state in self._states.items() if self._plan.owned else ():
            state = self._cache.recall(state)
            is_open = state.origin == "run" or state.phase == "due"
            self._states[name] = await resumed.recall(state) if resumed and is_open else state
        while not self._task.fix and self._cache.recall_importers(self._states):
            pass

    def preview(self) -> Forecast:
        """Foresee the run, taking it that all earlier work still passes."""
        due = {unit.name: History() for unit in self._plan.units if self._states[unit.name].phase == "due"}
        buckets = Editor(self._context, self._plan, self._states, self._cache).pack(due, "worker")
        cached = [p for s in drafted(self._states).values() if s.origin != "run" for p in s.unit.paths]
        return Forecast(buckets, sorted(cached), sum(map(self.forecast, buckets)))

    async def run(self) -> None:
        context, states = self._context, self._states
        await self._fix_imports()
        first = self.ready()
        context.warn_if_dear(self.preview().cost_usd if self._plan.waits_for else sum(map(self.forecast, first)))
        await context.pool.run(self, first, proven=any(state.origin != "run" for state in drafted(states).values()))
        await self._final.run(Repairer(self._editor, self._final))
        if self._final.error:
            raise RunnerError(self._final.error.kind, self._final.error.message)
        if context.shard:
            return
        cache_as_done(
            context, {name: self._cache.keys(state) for name, state in states.items() if state.changes}, states
        )
        if self._task.limit:
            worked_on = (file for file in self.result().files if not file.untouched)
            FinishedFiles(context.cache, context.loaded).record(worked_on, outputs_are_cached=self._cache.enabled)
        if label := self._plan.part_of:
            work = self.result()
            self._in_parts = await in_parts(work.files, work.changes, label, self._checks)

    def result(self) -> PipelineResult:
        work = outcome(self._context, self._plan, self._states, self._final, self._plan.closed)
        return replace(work, files=self._in_parts or work.files, fields=work.fields or self._for_merge())

    def forecast(self, bucket: QueuedBucket[Unit]) -> float:
        return self._editor.forecast(bucket)

    def ready(self) -> list[QueuedBucket[Unit]]:
        """Queue the units whose imports have ended. Without `order`, that is all of them at once."""
        order = self._order
        while finished := [name for name in order.ready if self._states[name].phase != "due"]:
            for name in finished:
                self._end(name)
        if self._plan.waits_for:
            buckets = [bucket for group in order.take() for bucket in self._pack(group, workers=1)]
        else:
            buckets, order.ready = self._pack(list(order.ready)), {}
        for names in ([unit.name for unit in bucket.units] for bucket in buckets):
            self._bucket_mates |= dict.fromkeys(names, names)
        return buckets

    def gather(self, retries: Buckets[Unit]) -> tuple[Buckets[Unit], Buckets[Unit]]:
        """Let repairs fill a bucket, so that the dearer model is sent its instructions once for all of them."""
        if any(self._plan.waits_for.values()):
            return retries, ()
        full, filling = [], dict[object, QueuedBucket[Unit]]()
        for bucket in retries:
            key = self._plan.package_of(bucket.units[0].name), bucket.history(bucket.units[0]).failures
            if old := filling.get(key):
                both = old.joined(bucket)
                if len(both.units) > self._task.bucket_files or both.weight > self._task.bucket_bytes:
                    full.append(old)
                else:
                    bucket = both
            filling[key] = bucket
        return full, list(filling.values())

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[None]:
        """Edit and check a bucket on top of its imports, and a retry also on top of the rest of its first bucket."""
        own = {unit.name for unit in bucket.units}
        mates = (self._bucket_mates[name] for name in own)
        others = (self._states[name] for name in self._order.imported_by(own).union(*mates) - own)
        under = edits_of(state for state in others if state.phase == "drafted" and not state.problem)
        result = await self._editor.edit(bucket, meter, under)
        if not (self._task.checks_buckets and result.accepted):
            return result
        problems = await self._check_early(list(result.accepted), under)
        return replace(
            result,
            accepted=dict.fromkeys(name for name in result.accepted if name not in problems),
            problems={**result.problems, **problems},
            # The errors' line numbers are those of the fixed bytes.
            drafts={**result.drafts, **{name: self._states[name].fixed for name in problems}},
        )

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: None, history: History) -> None:
        self._editor.end(unit, history)
        self._end(unit.name)

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        self._editor.end(unit, history, problem)
        self._end(unit.name)

    async def _check_early(self, names: Sequence[str], under: Overlay) -> dict[str, Problem]:
        """Find the units that are worth a retry now. Any other doubt is left to the final pass."""
        tester, units = Tester(self._context, self._checks, under), {name: self._states[name] for name in names}
        problems: dict[str, Problem] = {}
        while units and (failure := await tester.test(units)):
            self._states |= units
            rest_waits = False
            if isinstance(failure, Rejection):
                action = await tester.decide(units, failure, Means())
                assert isinstance(action, Withdraw)
                failure, rest_waits = {n: tester.problem(own) for n, own in action.guilty.items()}, bool(action.waiting)
            problems |= failure
            if rest_waits or not failure:
                break
            units = {name: state for name, state in units.items() if name not in failure}
        self._states |= units
        self._states |= {name: replace(self._states[name], problem=problem) for name, problem in problems.items()}
        return problems

    async def _fix_imports(self) -> None:
        """Run `fix` on earlier work that a subagent is to build on."""
        states, found = self._states, bool(self._task.fix)
        while found:
            imported = self._order.imported_by(name for name, state in states.items() if state.phase == "due")
            if units := {name: states[name] for name in sorted(imported) if states[name].phase == "drafted"}:
                await Tester(self._context, self._checks, {}).fix(units)
                states |= units
            found = self._cache.recall_importers(states)

    def _end(self, name: str) -> None:
        state = self._states[name]
        self._order.end(name)
        count, has_failed = len(state.unit.paths), state.phase == "failed" or state.stuck
        self._context.log.emit(FilesEnded(failed=count) if has_failed else FilesEnded(done=count))

    def _pack(self, names: Sequence[str], workers: int | None = None) -> list[QueuedBucket[Unit]]:
        histories = {name: History(self._states[name].raw, crash=self._states[name].problem) for name in names}
        return self._editor.pack(histories, "worker", workers)

    def _for_merge(self) -> dict[str, object]:
        """What a shard carries besides its patch, so that the merge can cache its work and run the final pass."""
        finished = {name: state for name, state in self._states.items() if state.phase in ("drafted", "withdrawn")}
        keys = {name: self._cache.keys(state) for name, state in finished.items() if state.origin != "resume"}
        drafts = {
            name: StoredWork.of(state.raw, state.problem if state.phase == "withdrawn" else None, state.notes)
            for name, state in finished.items()
            if self._task.fix or state.phase == "withdrawn"
        }
        before = StoredWork.of(self._context.before.values())
        return {"cache_keys": {name: own for name, own in keys.items() if own}, "drafts": drafts, "before": before}
