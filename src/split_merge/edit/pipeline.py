"""The edit pipeline: recall earlier work, run the rest, then verify the merged tree and repair what it rejects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from split_merge.cache.keys import TaskCache
from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.drivers.base import Meter
from split_merge.edit.attempt import Editor
from split_merge.edit.checks import Checks
from split_merge.edit.drafts import as_changes, as_overlay, files_before, files_with
from split_merge.edit.ended import DoneUnit, EndedUnits, done_files
from split_merge.edit.order import ImportQueue
from split_merge.edit.recall import UnitCache
from split_merge.edit.verify import Verifier, warn_if_unverified
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit, hash_of
from split_merge.model.report import Problem
from split_merge.model.result import FullResult
from split_merge.model.values import some_of
from split_merge.plan.choice import Progress
from split_merge.plan.parts import find_parts
from split_merge.plan.planning import Plan, failed
from split_merge.pool.bucket import AttemptResult, Draft, History, QueuedBucket, pack
from split_merge.pool.stage import Stage
from split_merge.workspaces.files import Overlay


class EditPipeline(Stage[Unit, Draft]):
    def __init__(self, context: RunContext, plan: Plan, resumed: FullResult | None) -> None:
        self._context, self._task, self._plan = context, context.task, plan
        self._units = {unit.name: unit for unit in plan.units}
        self._order = ImportQueue(plan.units, plan.waits_for)
        cache = TaskCache(context.cache, context.loaded, context.driver, plan.listing, plan.owned)
        self._cache = UnitCache(cache, context.secrets, self._seen_by, resumed)
        self._checks = Checks(self._task, context.shell, context.workspaces, plan.listing.entries, plan.package_of)
        self._editor = Editor(context, self._checks, self._cache, plan.package_of)
        self._ended = EndedUnits()
        self._histories: dict[str, History] = {}
        self._bucket_counts: dict[str, int] = {}
        self._repairing: set[str] = set()

    def preview(self) -> Forecast:
        """Foresee the run, taking it that all earlier work still passes the checks."""
        cached: list[Unit] = []
        while units := [unit for unit in self._order.take_ready() if self._recall(unit)]:
            cached += units
            for unit in units:
                self._end_in_order(unit, files_with(unit, self._histories[unit.name].draft))
        names = {unit.name for unit in cached}
        buckets = self._pack([unit for unit in self._plan.units if unit.name not in names], "worker")
        paths = sorted(path for unit in cached for path in unit.paths)
        return Forecast(buckets, paths, sum(map(self.forecast, buckets)))

    async def run(self) -> None:
        context = self._context
        first = self.ready()
        context.warn_if_dear(sum(self.forecast(bucket) for bucket in first if bucket.units))
        await context.pool.run(self, first, proven=bool(self._ended.done))
        # A shard holds only part of the tree's edits, so the merge does this for all of them.
        if not context.shard:
            ended = self._ended
            if self._task.verify:
                await self._verify()
                for name in ended.done:
                    self._cache.confirm(self._units[name])
            ended.cache_outputs_as_done(context.cache)
            Progress(context.cache, context.loaded).record(ended.files, outputs_are_cached=self._cache.enabled)
            if label := self._plan.part_of:
                ended.parts = await find_parts(ended.files, ended.changes(), label, self._checks.verify)

    def result(self) -> PipelineResult:
        ended, keys = self._ended, {}
        if self._context.shard:
            keys = {name: unit.keys for name, unit in ended.done.items() if unit.keys}
        else:
            warn_if_unverified(self._task, ended, self._context.log)
        return PipelineResult(ended.files, ended.changes(), ended.rejected, {"cache_keys": keys})

    def forecast(self, bucket: QueuedBucket[Unit]) -> float:
        return self._context.forecast("editor", bucket)

    def ready(self) -> list[QueuedBucket[Unit]]:
        """Queue the units whose imports have ended. Those with earlier work need only the checks."""
        due, recalled = [], []
        while units := self._order.take_ready():
            for unit in units:
                if not self._recall(unit):
                    due.append(unit)
                elif self._task.checks_buckets:
                    recalled.append(unit)
                else:
                    self._accept(unit, self._histories[unit.name].draft, self._histories[unit.name])
        return [*self._pack_rechecks(recalled), *self._pack(due, "worker")]

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[Draft]:
        names = [unit.name for unit in (*bucket.units, *bucket.held)]
        if self._repairing:
            # Other units under repair stand as `verify` last saw them, since these edits may need theirs.
            under = [(name, self._histories[name].draft) for name in self._repairing if name not in names]
            changes = [change for name, draft in under for change in as_changes(self._units[name], draft)]
            changes += self._ended.changes()
        else:
            changes = self._ended.changes(self._order.imported_by(names) & self._ended.done.keys())
        kept = [(unit, self._histories[unit.name].draft) for unit in bucket.kept if self._task.checks_buckets]
        return await self._editor.attempt(bucket, meter, as_overlay(changes), kept)

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: Draft, history: History) -> None:
        self._accept(unit, value, history)

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        imported = self._order.imported_by([unit.name])
        imports = imported - self._ended.done.keys() - self._repairing
        imports |= {path for name in (unit.name, *imported) for path in self._plan.closed_imports.get(name, ())}
        if imports and problem.kind in ("check_failed", "unfinished"):
            message = f"It imports {some_of(imports)}, which failed. Its own error: {problem.message}"
            problem = Problem(kind="import_failed", message=message)
        problem = self._context.log.clean_problem(problem)
        self._ended.others += [failed(file, problem, history.subagent_id) for file in self._plan.files_of(unit)]
        self._ended.rejected += as_changes(unit, history.draft) if history.draft else ()
        self._repairing.discard(unit.name)
        self._end_in_order(unit, files_before(unit))
        self._context.log.emit(FilesEnded(failed=len(unit.paths)))

    def _accept(self, unit: Unit, draft: Draft, history: History) -> None:
        changes = as_changes(unit, draft)
        files = list(done_files(self._plan, unit, changes, history.subagent_id))
        self._ended.done[unit.name] = DoneUnit(files, changes, self._cache.keys(unit, draft))
        self._histories[unit.name] = replace(history, draft=draft)
        if unit.name not in self._repairing:
            self._cache.confirm(unit)
        self._repairing.discard(unit.name)
        self._end_in_order(unit, files_with(unit, draft))
        self._context.log.emit(FilesEnded(done=len(unit.paths)))

    async def _verify(self) -> None:
        """Verify the merged tree. A unit whose imports are repaired or withdrawn by that is checked again."""
        ended, context = self._ended, self._context
        while True:
            before = {name: unit.changes for name, unit in ended.done.items()}
            await Verifier(ended, self._checks, context.workspaces, context.log).verify(self._repair, self._ask_again)
            after = {name: unit.changes for name, unit in ended.done.items()}
            altered = {name for name in before if after.get(name) != before[name]}
            stale = [self._units[name] for name in after if altered and altered & self._order.imported_by([name])]
            if not stale or not self._task.checks_buckets:
                return
            self._reopen(stale)
            await context.pool.run(self, self._pack_rechecks(stale), proven=True)
            if after == {name: unit.changes for name, unit in ended.done.items()}:
                return
            ended.verified = False

    def _reopen(self, units: Iterable[Unit]) -> None:
        for unit in units:
            del self._ended.done[unit.name]
            self._repairing.add(unit.name)
            self._context.log.emit(FilesEnded(done=-len(unit.paths)))

    async def _ask_again(self, problems: Mapping[str, Problem]) -> bool:
        """Repair each unit at most once for this `verify`, or a broken branch would pay for it at every push."""
        commands = self._task.commands("verify")
        return await self._repair({n: p for n, p in problems.items() if self._cache.mark(self._units[n], commands)})

    async def _repair(self, problems: Mapping[str, Problem]) -> bool:
        """Give units that `verify` rejects back to subagents, who work on the merged tree."""
        units = [self._units[name] for name in problems if self._histories[name].failures < self._task.retries]
        budget = self._context.pool.budget
        if not units or (budget and budget.spent_up):
            return False
        for unit in units:
            history = self._histories[unit.name]
            self._histories[unit.name] = replace(history, problem=problems[unit.name], failures=history.failures + 1)
        self._reopen(units)
        await self._context.pool.run(self, self._pack(units, "repair"), proven=True)
        return True

    def _recall(self, unit: Unit) -> bool:
        """Look for earlier work on a unit, and say whether it is finished."""
        if history := self._cache.recall(unit):
            self._histories[unit.name] = history
        return bool(history and not history.crash)

    def _seen_by(self, unit: Unit) -> list[str]:
        rules = self._context.loaded.rules.text_for(unit.paths)
        return [*([rules] if rules else []), *self._order.seen_by(unit.name)]

    def _end_in_order(self, unit: Unit, files: Overlay) -> None:
        if self._plan.waits_for:
            self._order.end(unit.name, {path: hash_of(blob) for path, blob in files.items()})

    def _pack(self, units: Sequence[Unit], kind: str) -> list[QueuedBucket[Unit]]:
        """Make buckets, heaviest first, that each stay within one package."""
        name = f"shard{self._context.shard.number}-{kind}" if self._context.shard else kind
        packages: dict[str, list[Unit]] = {}
        for unit in units:
            packages.setdefault(self._plan.package_of(unit.name), []).append(unit)
        total, buckets = sum(unit.weight for unit in units), []
        for members in packages.values():
            workers = max(1, self._task.workers * sum(unit.weight for unit in members) // total)
            first = self._bucket_counts.get(kind, 0)
            packed = pack(members, self._task, name, workers=workers, first=first, together=self._plan.cycles)
            self._bucket_counts[kind] = first + len(packed)
            buckets += [replace(bucket, histories=self._histories_of(bucket.units)) for bucket in packed]
        return sorted(buckets, key=lambda bucket: -bucket.weight)

    def _pack_rechecks(self, units: Sequence[Unit]) -> list[QueuedBucket[Unit]]:
        return [replace(bucket, units=(), held=bucket.units) for bucket in self._pack(units, "recheck")]

    def _histories_of(self, units: Iterable[Unit]) -> dict[str, History]:
        return {unit.name: self._histories[unit.name] for unit in units if unit.name in self._histories}
