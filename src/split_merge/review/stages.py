"""The three read-only stages of a review. Each recalls what it can from the cache and asks for the rest."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic

from split_merge.cache.keys import identity
from split_merge.drivers.base import Receipt
from split_merge.drivers.runner import Answer, SubagentRunner
from split_merge.edit.audit import check_within
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit
from split_merge.model.finding import Branch, Candidate, Findings, Ruling, Rulings, Scoping
from split_merge.model.report import Problem
from split_merge.model.task import Role
from split_merge.pool.bucket import Job, T, pack
from split_merge.pool.pool import Ending
from split_merge.review.merge import Search
from split_merge.review.rulings import check_rulings
from split_merge.review.scope import Scope, settle_scope
from split_merge.run.workshop import Workshop


@dataclass(frozen=True)
class Loss:
    """An item that failed for good."""

    paths: tuple[str, ...]
    failure: Problem
    attempt: str | None


class _Reviewer(ABC, Generic[T]):
    role: Role

    def __init__(self, shop: Workshop) -> None:
        self.jobs: list[Job[T]] = []
        self.losses: list[Loss] = []
        self._shop = shop
        self._recalled = False

    async def run(self, runner: SubagentRunner) -> None:
        self._runner = runner
        await self._shop.pool.run(self, self.jobs, proven=self._recalled)

    def forecast(self, job: Job[T]) -> float:
        return self._shop.price(self.role, job)

    @abstractmethod
    async def attempt(self, job: Job[T], receipt: Receipt) -> Ending: ...

    def give_up(self, job: Job[T], item: T, failure: Problem, attempt: str | None) -> None:
        self.losses.append(Loss(item.paths, self._shop.journal.clean_failure(failure), attempt))

    async def _ask(self, job: Job[T], receipt: Receipt, shape: type[Answer], **details: Any) -> Answer:
        async with self._shop.assign(self.role, job, receipt, **details) as (assignment, workspace):
            answer = await self._runner.ask(assignment, shape)
            check_within((), await workspace.touched(), "is read-only, but changed")
        return shape.model_validate(self._shop.session.secrets.redact_json(answer.model_dump()))


@dataclass(frozen=True)
class FileList:
    paths: tuple[str, ...]
    name: str = "the file list"

    @property
    def weight(self) -> int:
        return sum(len(path) + 20 for path in self.paths)


class Scoper(_Reviewer[FileList]):
    role: Role = "scoper"

    def __init__(self, shop: Workshop, units: Sequence[Unit]) -> None:
        super().__init__(shop)
        self._units, self._files = units, FileList(tuple(unit.name for unit in units))
        self._may_leave_out = shop.session.request.wanted.everything
        # Not by content: a new answer words its concerns anew, and then no search of an unchanged file is cached.
        self._key = shop.keys.of(self.role, self._files.paths, shop.task.branches, self._may_leave_out)
        answer = shop.cache.get(self._key, Scoping)
        self.scope = self._settle(answer) if answer else None
        self.jobs = [] if self.scope else [Job("scoper", (self._files,))]

    async def run(self, runner: SubagentRunner) -> None:
        if self.jobs and self._files.weight > self._shop.task.bucket_bytes:
            message = f"A list of {len(self._units):,} files is too long for the scoper. Set `concerns` or `include`."
            raise RunnerError("too_large", message)
        await super().run(runner)

    async def attempt(self, job: Job[FileList], receipt: Receipt) -> Ending:
        answer = await self._ask(job, receipt, Scoping, units=self._units)
        self.scope = self._settle(answer)
        self._shop.cache.put(self._key, answer)
        return Ending("ok")

    def _settle(self, answer: Scoping) -> Scope:
        return settle_scope(answer, self._files.paths, self._shop.task.branches, may_leave_out=self._may_leave_out)


class Searchers(_Reviewer[Unit]):
    role: Role = "searcher"

    def __init__(self, shop: Workshop, units: Sequence[Unit], branches: Sequence[Branch]) -> None:
        super().__init__(shop)
        self.searches: list[Search] = []
        self.last_attempt: dict[str, str] = {}
        self.awaited: dict[str, int] = {}
        """How many searches of each file are still to come."""
        named = {unit.name: unit for unit in units}
        due = [[named[path] for path in b.paths if not self._recall(b.concern, named[path])] for b in branches]
        total = sum(unit.weight for left in due for unit in left)
        for number, (branch, left) in enumerate(zip(branches, due, strict=True), 1):
            workers = max(1, shop.task.workers * sum(unit.weight for unit in left) // max(total, 1))
            self.jobs += pack(left, shop.task, f"searcher{number}", workers=workers, concern=branch.concern)
        self.jobs.sort(key=lambda job: -job.weight)

    async def attempt(self, job: Job[Unit], receipt: Receipt) -> Ending:
        answer = await self._ask(job, receipt, Findings, units=job.items)
        paths = job.paths
        for path, unit in zip(paths, job.items, strict=True):
            # Findings outside the bucket go with its first file, so that a cached run counts them as invented too.
            own = [f for f in answer.findings if f.path == path or (f.path not in paths and path == paths[0])]
            self._shop.cache.put(self._key(job.concern, unit), Findings(findings=tuple(own)))
            self.searches.append(Search(job.concern or "", path, tuple(own)))
            self.last_attempt[path] = job.id
            self.awaited[path] -= 1
        self._shop.journal.emit(FilesEnded(done=sum(not self.awaited[path] for path in paths)))
        return Ending("ok")

    def give_up(self, job: Job[Unit], item: Unit, failure: Problem, attempt: str | None) -> None:
        if self.awaited[item.name] > 0:
            self._shop.journal.emit(FilesEnded(failed=1))
        self.awaited[item.name] = -1
        super().give_up(job, item, failure, attempt)

    def _recall(self, concern: str, unit: Unit) -> bool:
        answer = self._shop.cache.get(self._key(concern, unit), Findings)
        self.awaited[unit.name] = self.awaited.get(unit.name, 0) + (answer is None)
        if answer:
            self.searches.append(Search(concern, unit.name, answer.findings))
            self._recalled = True
        return answer is not None

    def _key(self, concern: str | None, unit: Unit) -> str:
        return self._shop.keys.of(self.role, concern, identity(unit.inputs[0]))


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


class Judge(_Reviewer[Case]):
    role: Role = "judge"

    def __init__(self, shop: Workshop, cases: Sequence[Case]) -> None:
        super().__init__(shop)
        recalled = {case.name: shop.cache.get(self._key(case), Ruling) for case in cases}
        self.rulings = {name: ruling for name, ruling in recalled.items() if ruling}
        self._recalled = bool(self.rulings)
        self.jobs = pack([case for case in cases if case.name not in self.rulings], shop.task, "judge", workers=1)

    async def attempt(self, job: Job[Case], receipt: Receipt) -> Ending:
        answer = await self._ask(job, receipt, Rulings, candidates=tuple(case.exhibit for case in job.items))
        self.rulings |= check_rulings(answer, {case.name for case in job.items})
        for case in job.items:
            self._shop.cache.put(self._key(case), self.rulings[case.name])
        return Ending("ok")

    def _key(self, case: Case) -> str:
        # An id only counts places, and shifts when another file gains a finding.
        return self._shop.keys.of(self.role, {**case.exhibit, "id": None})
