"""The scoper's and the judge's stage, and what they share with the searchers'.

Each stage is read-only, recalls what it can from the cache and asks for the rest.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from split_merge.cache.keys import TaskCache
from split_merge.context import RunContext
from split_merge.drivers.base import Meter
from split_merge.drivers.runner import Answer, SubagentRunner
from split_merge.model.errors import RunnerError
from split_merge.model.files import Unit
from split_merge.model.finding import Branch, Candidate, Ruling, Rulings, Scoping
from split_merge.model.report import Problem, check_within
from split_merge.model.task import Role
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, R, U, pack
from split_merge.pool.stage import Stage
from split_merge.review.rulings import check_rulings
from split_merge.review.scope import Scope, resume_scope, settle_scope


@dataclass(frozen=True)
class FailedUnit:
    paths: tuple[str, ...]
    problem: Problem
    subagent_id: str | None


class ReviewStage(Stage[U, R]):
    def __init__(self, context: RunContext, cache: TaskCache) -> None:
        self.buckets: list[QueuedBucket[U]] = []
        self.failed: list[FailedUnit] = []
        self._context, self._cache = context, cache
        self._recalled = False

    async def run(self) -> None:
        await self._context.pool.run(self, self.buckets, proven=self._recalled)

    def forecast(self, bucket: QueuedBucket[U]) -> float:
        words = self._context.loaded.prompt + self._rules(bucket.paths)
        driver, count = self._context.driver, len(bucket.units)
        return driver.forecast(self.role, words, bucket.weight, count, bucket.siblings, bucket.peers) or 0

    def give_up(self, bucket: QueuedBucket[U], unit: U, problem: Problem, history: History) -> None:
        self.failed.append(FailedUnit(unit.paths, self._context.log.clean_problem(problem), history.subagent_id))

    def _rules(self, paths: Iterable[str]) -> str:
        return self._context.loaded.rules.text_for(paths)

    def _key(self, paths: Iterable[str], *parts: object) -> list[object]:
        """Rules are part of a key only for the files that they govern, so that changing one voids nothing else."""
        return [self.role, *parts, *filter(None, [self._rules(paths)])]

    async def _ask(self, bucket: QueuedBucket[U], meter: Meter, shape: type[Answer], **details: Any) -> Answer:
        context, rules = self._context, self._rules(bucket.paths)
        async with context.assign(self.role, bucket, meter, rules=rules, **details) as (assignment, workspace):
            answer = await SubagentRunner(context.driver.run, context.task.timeout).ask(assignment, shape)
            check_within((), await workspace.changed(), "is read-only, but changed")
        return shape.model_validate(context.secrets.redact_json(answer.model_dump()))


@dataclass(frozen=True)
class FileList:
    paths: tuple[str, ...]
    name: str = "the file list"

    @property
    def weight(self) -> int:
        return sum(len(path) + 20 for path in self.paths)


class Scoper(ReviewStage[FileList, Scoping]):
    role: Role = "scoper"

    def __init__(
        self,
        context: RunContext,
        cache: TaskCache,
        units: Sequence[Unit],
        earlier: Sequence[Branch],
        *,
        may_leave_out: bool,
    ) -> None:
        super().__init__(context, cache)
        self._units, self._files = units, FileList(tuple(unit.name for unit in units))
        self._may_leave_out = may_leave_out
        # Not by content: a new answer words its concerns anew, and then no search of an unchanged file is cached.
        self._answer_key = self._key((), self._files.paths, context.task.branches, may_leave_out)
        answer = cache.get(self._answer_key, Scoping)
        self.scope = self._settle(answer) if answer else resume_scope(earlier, self._files.paths)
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
        self._cache.put(self._answer_key, value)

    def _settle(self, answer: Scoping) -> Scope:
        return settle_scope(answer, self._files.paths, self._context.task.branches, may_leave_out=self._may_leave_out)


@dataclass(frozen=True)
class Case:
    candidate: Candidate
    exhibit: dict[str, object]
    fresh_exhibit: dict[str, object] | None = None
    """Without what earlier runs said of the place. A later run sees this once the judge has ended the finding."""

    @property
    def name(self) -> str:
        return self.candidate.id

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.candidate.path,)

    @property
    def weight(self) -> int:
        return len(json.dumps(self.exhibit))


class Judge(ReviewStage[Case, Ruling]):
    role: Role = "judge"

    def __init__(self, context: RunContext, cache: TaskCache, cases: Sequence[Case]) -> None:
        super().__init__(context, cache)
        recalled = {case.name: cache.get(self._ruling_key(case, case.exhibit), Ruling) for case in cases}
        self.rulings = {name: ruling for name, ruling in recalled.items() if ruling}
        self._recalled = bool(self.rulings)
        self.buckets = pack([case for case in cases if case.name not in self.rulings], context.task, "judge", workers=1)

    async def attempt(self, bucket: QueuedBucket[Case], meter: Meter) -> AttemptResult[Ruling]:
        answer = await self._ask(bucket, meter, Rulings, candidates=tuple(case.exhibit for case in bucket.units))
        return AttemptResult(check_rulings(answer, {case.name for case in bucket.units}))

    def accept(self, bucket: QueuedBucket[Case], unit: Case, value: Ruling, history: History) -> None:
        self.rulings[unit.name] = value
        for exhibit in filter(None, (unit.exhibit, unit.fresh_exhibit)):
            self._cache.put(self._ruling_key(unit, exhibit), value)

    def _ruling_key(self, case: Case, exhibit: dict[str, object]) -> list[object]:
        # An id only counts places, and shifts when another file gains a finding.
        return self._key(case.paths, {**exhibit, "id": None})
