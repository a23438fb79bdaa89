"""Asking read-only subagents, through the pool and the cache. The scoper, the searchers and the judge all ask this way.

An answer is cached under its whole request: the server, the model, the instructions and every byte shown. The answer is
used again only if each look-up behind it gives the same result. The key leaves out two things:

- The date, which would empty the cache every night.
- The feedback that a retry gets on the last attempt, which is about the answer's form and not about the code.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

from split_merge.drivers.job import ReadingJob
from split_merge.drivers.meter import Meter
from split_merge.model.errors import RunnerError
from split_merge.model.files import hash_of
from split_merge.model.finding import Lookup
from split_merge.model.report import Problem
from split_merge.model.values import Shape, Value, fingerprint
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, U
from split_merge.pool.stage import Stage
from split_merge.review.context import Review


@dataclass(frozen=True)
class Outcome(Generic[U, Shape]):
    """One subagent's answer, and the units that it answers for."""

    units: tuple[U, ...]
    concern: str | None
    answer: Shape
    lookups: tuple[Lookup, ...]
    subagent_id: str | None
    """None if the answer came from the cache."""


@dataclass(frozen=True)
class Failure:
    """A unit that got no answer in any attempt."""

    paths: tuple[str, ...]
    problem: Problem
    subagent_id: str | None


class _CachedAnswer(Value):
    units: tuple[str, ...]
    answer: dict[str, Any]
    lookups: tuple[Lookup, ...]


class _CacheEntry(Value):
    """The answers for one bucket. There are several if the bucket was halved, or if some of its units were retried."""

    answers: tuple[_CachedAnswer, ...] = ()


class Asking(Stage[U, None], Generic[U, Shape]):
    """One round of questions to subagents of one role.

    A subclass makes the `job` for each bucket. Call `plan` and then `run`, and read `outcomes` and `failures`.
    """

    def __init__(self, review: Review) -> None:
        self.review = review
        self.queued: list[QueuedBucket[U]] = []
        """The buckets that the cache has no answer for."""
        self.outcomes: list[Outcome[U, Shape]] = []
        self.failures: list[Failure] = []
        self._keys: dict[tuple[str | None, str], str] = {}
        """The cache key of the bucket that each unit was planned in, by the concern and the unit's name.

        The pool may halve a bucket, and the halves' answers must be saved where the next run's plan will look.
        """
        self._answers_by_key: dict[str, list[_CachedAnswer]] = {}
        reuse = review.context.task.reuse
        self._uses_cache = review.context.driver.reuse if reuse is None else reuse

    @abstractmethod
    def job(self, bucket: QueuedBucket[U], feedback: str | None) -> ReadingJob[Shape]:
        """Describe the work on a bucket. `feedback` is why the last attempt at it failed."""

    def check(self, bucket: QueuedBucket[U], answer: Shape) -> None:
        """Raise `RunnerError` if an answer cannot be used."""

    def relied_on(self, bucket: QueuedBucket[U], answer: Shape) -> Iterable[Lookup]:
        """Return what an answer depends on, besides its request and its calls of tools."""
        return ()

    async def plan(self, buckets: Iterable[QueuedBucket[U]]) -> None:
        """Take the answers that the cache has, and queue the rest."""
        for bucket in buckets:
            answered = await self._load_from_cache(bucket) if self._uses_cache else set()
            unanswered = tuple(unit for unit in bucket.units if unit.name not in answered)
            if unanswered:
                self.queued.append(replace(bucket, units=unanswered))

    async def run(self) -> None:
        await self.review.context.pool.run(self, self.queued, some_succeeded=bool(self.outcomes))

    def forecast(self, bucket: QueuedBucket[U]) -> float:
        return self.review.context.forecast(self.role, bucket)

    async def attempt(self, bucket: QueuedBucket[U], meter: Meter) -> AttemptResult[None]:
        """Ask one subagent, and keep its answer for the units that it had no problem with."""
        context = self.review.context
        job = self.job(bucket, context.feedback(bucket))
        response = await context.driver.ask(job, bucket.id, meter)
        answer = job.form.model_validate(context.secrets.redact_json(response.answer.model_dump()))
        self.check(bucket, answer)

        calls = [self._redact(lookup) for lookup in response.lookups]
        lookups = await self.review.lookups.repeat([*calls, *self.relied_on(bucket, answer)])
        problems = _problems_by_unit(bucket.units, response.problems)
        done = tuple(unit for unit in bucket.units if unit.name not in problems)
        if done:
            outcome = Outcome(done, bucket.concern, answer, lookups, bucket.id)
            self.outcomes.append(outcome)
            self._save_to_cache(outcome)
        return AttemptResult(dict.fromkeys(unit.name for unit in done), problems)

    def accept(self, bucket: QueuedBucket[U], unit: U, value: None, history: History) -> None:
        """Do nothing, since `attempt` has kept the answer already."""

    def give_up(self, bucket: QueuedBucket[U], unit: U, problem: Problem, history: History) -> None:
        self.failures.append(Failure(unit.paths, self.review.context.log.clean_problem(problem), history.subagent_id))

    def key(self, job: ReadingJob[Shape]) -> str:
        """Return the key under which a job's answer is cached."""
        # A program reads its files from the workspace, so its request does not hold their content.
        files: Sequence[object] = [[source.path, hash_of(source.base), hash_of(source.blob)] for source in job.sources]
        edits = {path: hash_of(blob) for path, blob in job.view.overlay.items()}
        return fingerprint(["review", self.review.context.driver.request_key(job), self.review.scripts, files, edits])

    async def _load_from_cache(self, bucket: QueuedBucket[U]) -> set[str]:
        """Add the cached answers that still stand to `outcomes`, and return the names of their units."""
        job = self.job(bucket, None)
        key = self.key(job)
        self._keys |= {(bucket.concern, unit.name): key for unit in bucket.units}
        entry = self.review.context.cache.get(key, _CacheEntry) or _CacheEntry()
        usable = []
        for cached in entry.answers:
            if outcome := await self._outcome_if_usable(cached, bucket, job):
                self.outcomes.append(outcome)
                usable.append(cached)
        self._answers_by_key[key] = usable
        return {name for cached in usable for name in cached.units}

    async def _outcome_if_usable(
        self, cached: _CachedAnswer, bucket: QueuedBucket[U], job: ReadingJob[Shape]
    ) -> Outcome[U, Shape] | None:
        """Test a cached answer: its look-ups must be unchanged, and it must pass the checks that a new answer does."""
        await self.review.lookups.repeat(cached.lookups)
        if not self.review.lookups.unchanged(cached.lookups):
            return None
        units = tuple(unit for unit in bucket.units if unit.name in cached.units)
        try:
            answer = job.form.model_validate(cached.answer)
            self.check(replace(bucket, units=units), answer)
        except (ValueError, RunnerError):
            return None
        return Outcome(units, bucket.concern, answer, cached.lookups, subagent_id=None)

    def _save_to_cache(self, outcome: Outcome[U, Shape]) -> None:
        if not self._uses_cache:
            return
        key = self._keys[outcome.concern, outcome.units[0].name]
        names = tuple(unit.name for unit in outcome.units)
        answers = self._answers_by_key[key]
        answers.append(_CachedAnswer(units=names, answer=outcome.answer.model_dump(), lookups=outcome.lookups))
        self.review.context.cache.put(key, _CacheEntry(answers=tuple(answers)))

    def _redact(self, lookup: Lookup) -> Lookup:
        return lookup.model_copy(update={"arguments": self.review.context.secrets.redact(lookup.arguments)})


def _problems_by_unit(units: Sequence[U], problems: Iterable[Problem]) -> dict[str, Problem]:
    """Give each problem to the units that have its path, by name. A problem without a path goes to every unit."""
    by_unit = {}
    for problem in problems:
        for unit in units:
            if not problem.path or problem.path in unit.paths:
                by_unit[unit.name] = problem
    return by_unit
