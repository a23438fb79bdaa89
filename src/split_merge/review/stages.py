"""What the stages of a review share, and the scoper's stage.

Each stage is read-only, recalls what it can from the cache and asks for the rest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from split_merge.cache.keys import TaskCache
from split_merge.context import RunContext
from split_merge.drivers.base import Meter
from split_merge.drivers.runner import SubagentRunner
from split_merge.model.errors import RunnerError
from split_merge.model.files import Unit
from split_merge.model.finding import Branch, Lookup, Scoping
from split_merge.model.report import Problem, check_within
from split_merge.model.task import Role
from split_merge.model.values import Shape
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, R, U
from split_merge.pool.stage import Stage
from split_merge.review.change import ReviewedChange
from split_merge.review.lookups import Lookups
from split_merge.review.scope import Scope, resume_scope, settle_scope


@dataclass(frozen=True)
class Review:
    """What every stage works with."""

    context: RunContext
    cache: TaskCache
    change: ReviewedChange
    lookups: Lookups


@dataclass(frozen=True)
class FailedUnit:
    path: str
    """Empty unless the work was on one file."""
    problem: Problem
    subagent_id: str | None


class ReviewStage(Stage[U, R]):
    def __init__(self, review: Review) -> None:
        self.buckets: list[QueuedBucket[U]] = []
        self.failed: list[FailedUnit] = []
        self._context, self._cache, self._change = review.context, review.cache, review.change
        self._lookups, self._looks = review.lookups, review.context.driver.is_model
        self._recalled = False

    async def run(self) -> None:
        await self._context.pool.run(self, self.buckets, proven=self._recalled)

    def forecast(self, bucket: QueuedBucket[U]) -> float:
        words = self._context.loaded.prompt + self._rules(self._governed(bucket))
        driver, count = self._context.driver, len(bucket.units)
        return driver.forecast(self.role, words, bucket.weight, count, bucket.siblings, bucket.peers) or 0

    def give_up(self, bucket: QueuedBucket[U], unit: U, problem: Problem, history: History) -> None:
        self._fail("", problem, history)

    def _fail(self, path: str, problem: Problem, history: History) -> None:
        self.failed.append(FailedUnit(path, self._context.log.clean_problem(problem), history.subagent_id))

    async def _looked_at(self, lookups: Iterable[Lookup]) -> tuple[Lookup, ...]:
        """The record to keep with an answer. There is none of what a program looks at."""
        redact = self._context.secrets.redact
        clean = (one if one.digest else one.model_copy(update={"arguments": redact(one.arguments)}) for one in lookups)
        return await self._lookups.answer(clean) if self._looks else ()

    async def _holds(self, lookups: Iterable[Lookup] | None, *, shown_too: bool) -> bool:
        return not self._looks or await self._lookups.hold(lookups, shown_too=shown_too)

    def _governed(self, bucket: QueuedBucket[U]) -> Iterable[str]:
        """The files whose rules a subagent is shown."""
        return bucket.paths

    def _rules(self, paths: Iterable[str]) -> str:
        return self._context.loaded.rules.text_for(paths)

    def _key(self, paths: Iterable[str], *parts: object) -> list[object]:
        """Rules are part of a key only for the files that they govern, so that changing one voids nothing else."""
        return [self.role, *parts, *filter(None, [self._rules(paths)])]

    async def _ask(self, bucket: QueuedBucket[U], meter: Meter, shape: type[Shape], **details: Any) -> Shape:
        context, rules = self._context, self._rules(self._governed(bucket))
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

    def __init__(self, review: Review, earlier: Sequence[Branch], *, may_leave_out: bool) -> None:
        super().__init__(review)
        sources = review.change.documents.sources
        self._units, self._files = [Unit((source,)) for source in sources.values()], FileList(tuple(sources))
        self._may_leave_out = may_leave_out
        # Not by content: a new answer words its concerns anew, and then no search of an unchanged file is cached.
        self._answer_key = self._key((), self._files.paths, review.context.task.branches, may_leave_out)
        answer = self._cache.get(self._answer_key, Scoping)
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
