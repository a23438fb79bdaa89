"""The three read-only stages of a review. Each recalls what it can from the cache and asks for the rest."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from split_merge.cache.keys import TaskCache, identity
from split_merge.context import RunContext
from split_merge.drivers.base import Meter
from split_merge.drivers.runner import Answer, SubagentRunner
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit
from split_merge.model.finding import Branch, Candidate, Findings, Ruling, Rulings, Scoping
from split_merge.model.report import Problem, check_within
from split_merge.model.task import Role
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, R, U, pack
from split_merge.pool.stage import Stage
from split_merge.review.merge import Search
from split_merge.review.rulings import check_rulings
from split_merge.review.scope import Scope, settle_scope


@dataclass(frozen=True)
class FailedUnit:
    paths: tuple[str, ...]
    problem: Problem
    subagent_id: str | None


class _Reviewer(Stage[U, R]):
    def __init__(self, context: RunContext, cache: TaskCache) -> None:
        self.buckets: list[QueuedBucket[U]] = []
        self.failed: list[FailedUnit] = []
        self._context, self._cache = context, cache
        self._recalled = False

    async def run(self) -> None:
        await self._context.pool.run(self, self.buckets, proven=self._recalled)

    def forecast(self, bucket: QueuedBucket[U]) -> float:
        return self._context.forecast(self.role, bucket)

    def give_up(self, bucket: QueuedBucket[U], unit: U, problem: Problem, history: History) -> None:
        self.failed.append(FailedUnit(unit.paths, self._context.log.clean_problem(problem), history.subagent_id))

    async def _ask(self, bucket: QueuedBucket[U], meter: Meter, shape: type[Answer], **details: Any) -> Answer:
        context = self._context
        async with context.assign(self.role, bucket, meter, **details) as (assignment, workspace):
            answer = await SubagentRunner(context.driver.run, context.task.timeout).ask(assignment, shape)
            check_within((), await workspace.touched(), "is read-only, but changed")
        return shape.model_validate(context.secrets.redact_json(answer.model_dump()))


@dataclass(frozen=True)
class FileList:
    paths: tuple[str, ...]
    name: str = "the file list"

    @property
    def weight(self) -> int:
        return sum(len(path) + 20 for path in self.paths)


class Scoper(_Reviewer[FileList, Scoping]):
    role: Role = "scoper"

    def __init__(self, context: RunContext, cache: TaskCache, units: Sequence[Unit], *, may_leave_out: bool) -> None:
        super().__init__(context, cache)
        self._units, self._files = units, FileList(tuple(unit.name for unit in units))
        self._may_leave_out = may_leave_out
        # Not by content: a new answer words its concerns anew, and then no search of an unchanged file is cached.
        self._key = [self.role, self._files.paths, context.task.branches, may_leave_out]
        answer = cache.get(self._key, Scoping)
        self.scope = self._settle(answer) if answer else None
        self.buckets = [] if self.scope else [QueuedBucket("scoper", (self._files,))]

    async def run(self) -> None:
        if self.buckets and self._files.weight > self._context.task.bucket_bytes:
            message = f"A list of {len(self._units):,} files is too long for the scoper. Set `concerns` or `include`."
            raise RunnerError("too_large", message)
        await super().run()

    async def attempt(self, bucket: QueuedBucket[FileList], meter: Meter) -> AttemptResult[Scoping]:
        answer = await self._ask(bucket, meter, Scoping, units=self._units)
        self.scope = self._settle(answer)
        return AttemptResult({self._files.name: answer})

    def accept(self, bucket: QueuedBucket[FileList], unit: FileList, value: Scoping, history: History) -> None:
        self._cache.put(self._key, value)

    def _settle(self, answer: Scoping) -> Scope:
        return settle_scope(answer, self._files.paths, self._context.task.branches, may_leave_out=self._may_leave_out)


class Searchers(_Reviewer[Unit, Findings]):
    role: Role = "searcher"

    def __init__(
        self, context: RunContext, cache: TaskCache, units: Sequence[Unit], branches: Sequence[Branch]
    ) -> None:
        super().__init__(context, cache)
        self.searches: list[Search] = []
        self.last_attempt: dict[str, str] = {}
        self.awaited: dict[str, int] = {}
        """How many searches of each file are still to come."""
        named = {unit.name: unit for unit in units}
        due = [[named[path] for path in b.paths if not self._recall(b.concern, named[path])] for b in branches]
        total = sum(unit.weight for left in due for unit in left)
        for number, (branch, left) in enumerate(zip(branches, due, strict=True), 1):
            workers = max(1, context.task.workers * sum(unit.weight for unit in left) // max(total, 1))
            self.buckets += pack(left, context.task, f"searcher{number}", workers=workers, concern=branch.concern)
        self.buckets.sort(key=lambda bucket: -bucket.weight)

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[Findings]:
        answer = await self._ask(bucket, meter, Findings, units=bucket.units)
        paths = bucket.paths
        # Findings outside the bucket go with its first file, so that a cached run counts them as invented too.
        owner = {finding.path: finding.path if finding.path in paths else paths[0] for finding in answer.findings}
        return AttemptResult(
            {path: Findings(findings=tuple(f for f in answer.findings if owner[f.path] == path)) for path in paths}
        )

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: Findings, history: History) -> None:
        self._cache.put(self._key(bucket.concern, unit), value)
        self.searches.append(Search(bucket.concern or "", unit.name, value.findings))
        self.last_attempt[unit.name] = bucket.id
        self.awaited[unit.name] -= 1
        self._context.log.emit(FilesEnded(done=not self.awaited[unit.name]))

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        if self.awaited[unit.name] > 0:
            self._context.log.emit(FilesEnded(failed=1))
        self.awaited[unit.name] = -1
        super().give_up(bucket, unit, problem, history)

    def _recall(self, concern: str, unit: Unit) -> bool:
        answer = self._cache.get(self._key(concern, unit), Findings)
        self.awaited[unit.name] = self.awaited.get(unit.name, 0) + (answer is None)
        if answer:
            self.searches.append(Search(concern, unit.name, answer.findings))
            self._recalled = True
        return answer is not None

    def _key(self, concern: str | None, unit: Unit) -> list[object]:
        return [self.role, concern, identity(unit.inputs[0])]


@dataclass(frozen=True)
class Case:
    candidate: Candidate
    exhibit: dict[str, object]

    @property
    def name(self) -> str:
        return self.candidate.id

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.candidate.path,)

    @property
    def weight(self) -> int:
        return len(json.dumps(self.exhibit))


class Judge(_Reviewer[Case, Ruling]):
    role: Role = "judge"

    def __init__(self, context: RunContext, cache: TaskCache, cases: Sequence[Case]) -> None:
        super().__init__(context, cache)
        recalled = {case.name: cache.get(self._key(case), Ruling) for case in cases}
        self.rulings = {name: ruling for name, ruling in recalled.items() if ruling}
        self._recalled = bool(self.rulings)
        self.buckets = pack([case for case in cases if case.name not in self.rulings], context.task, "judge", workers=1)

    async def attempt(self, bucket: QueuedBucket[Case], meter: Meter) -> AttemptResult[Ruling]:
        answer = await self._ask(bucket, meter, Rulings, candidates=tuple(case.exhibit for case in bucket.units))
        return AttemptResult(check_rulings(answer, {case.name for case in bucket.units}))

    def accept(self, bucket: QueuedBucket[Case], unit: Case, value: Ruling, history: History) -> None:
        self.rulings[unit.name] = value
        self._cache.put(self._key(unit), value)

    def _key(self, case: Case) -> list[object]:
        # An id only counts places, and shifts when another file gains a finding.
        return [self.role, {**case.exhibit, "id": None}]
