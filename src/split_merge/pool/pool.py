"""The pool: runs buckets at once within the budget and the rate limit, and queues what is to be tried again."""

import copy
import math
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Generic, Self

import anyio

from split_merge.drivers.meter import Meter
from split_merge.model.errors import FATAL, RunnerError, SplitMergeError
from split_merge.model.events import AttemptStarted, Notice
from split_merge.model.report import Problem
from split_merge.model.values import dollars
from split_merge.pool.bucket import AttemptResult, QueuedBucket, R, U
from split_merge.pool.budget import Budget
from split_merge.pool.log import RunLog
from split_merge.pool.retry import follow_up, halve
from split_merge.pool.stage import Stage
from split_merge.pool.throttle import Throttle

CANCELLED = Problem(kind="cancelled", message="The run was cancelled before this was done.")
_MOST_SIMILAR_FAILURES = 5
_MOST_RATE_LIMITED_SECONDS = 300


@dataclass
class _Load:
    """The attempts under way, in all stages and runs that share a pool."""

    running: int = 0
    attempt_ended: anyio.Event = field(default_factory=anyio.Event)

    def end_attempt(self) -> None:
        self.running -= 1
        self.attempt_ended.set()
        self.attempt_ended = anyio.Event()


class Pool:
    """The workers, budget and rate limit that all stages of a run share. `budget` is None if the driver is free."""

    def __init__(self, log: RunLog, *, workers: int, retries: int, timeout: float, budget: Budget | None) -> None:
        self.log, self.workers, self.retries, self.budget = log, workers, retries, budget
        self.throttle = Throttle(workers, min(timeout, _MOST_RATE_LIMITED_SECONDS))
        self.load = _Load()

    def shared_with(self, log: RunLog) -> Self:
        """Make a pool for another run, with the same workers, budget and rate limit."""
        shared = copy.copy(self)
        shared.log = log
        return shared

    async def run(
        self, stage: Stage[U, R], buckets: Iterable[QueuedBucket[U]], *, some_succeeded: bool = False
    ) -> None:
        """Run buckets until every unit is accepted or given up. Raises `RunnerError` for a fatal problem.

        `some_succeeded` says that some units have already succeeded, so repeated failures do not stop the run early.
        """
        await _Scheduler(self, stage, some_succeeded).run(buckets)


class _Scheduler(Generic[U, R]):
    """Runs the buckets of one call of `Pool.run`. `_running` counts its own attempts, and `_load` everyone's."""

    def __init__(self, pool: Pool, stage: Stage[U, R], some_succeeded: bool) -> None:
        self._pool, self._stage, self._has_succeeded = pool, stage, some_succeeded
        self._queue: deque[QueuedBucket[U]] = deque()
        self._running = 0
        self._stop: Problem | None = None
        """Why no further attempt may start. Running attempts are cancelled too if the problem is fatal."""
        self._failures: Counter[str] = Counter()
        self._load = pool.load

    async def run(self, buckets: Iterable[QueuedBucket[U]]) -> None:
        self._queue += buckets
        try:
            async with anyio.create_task_group() as group:
                while not self._fatal and (self._running or self._queue):
                    meter = self._admit_next()
                    if meter:
                        self._running += 1
                        self._load.running += 1
                        group.start_soon(self._attempt, self._queue.popleft(), meter)
                    elif self._stop and not self._running:
                        self._abandon(self._queue.popleft(), self._stop)
                    else:
                        await self._wait()
                    self._queue += self._stage.ready()
                group.cancel_scope.cancel()
        finally:
            for bucket in self._queue:
                self._abandon(bucket, self._fatal or CANCELLED)
        if fatal := self._fatal:
            raise RunnerError(fatal.kind, fatal.message)

    @property
    def _fatal(self) -> Problem | None:
        return self._stop if self._stop and self._stop.kind in FATAL else None

    def _admit_next(self) -> Meter | None:
        """Return a meter for the first bucket in the queue, or None if no bucket may start now."""
        budget = self._pool.budget
        if self._queue and not self._stop and budget and budget.is_spent:
            self._stop = Problem(kind="budget", message=f"The budget of {dollars(budget.total)} was spent first.")
        if not self._queue or self._stop or not self._pool.throttle.admits(self._load.running, anyio.current_time()):
            return None
        if not budget:
            return Meter()
        # If the money that is left cannot finish a whole bucket, spend it on finishing a part.
        while not self._load.running and len(self._queue[0].units) > 1 and not budget.covers(self._forecast_of_next()):
            self._queue.extendleft(reversed(halve(self._queue.popleft())))
        bucket, remaining = self._queue[0], len(self._queue) + self._running
        allowance = budget.reserve(
            self._forecast_of_next(), bucket.interruptions, remaining, generous=bucket.use_remaining_budget
        )
        return None if allowance is None else Meter(allowance)

    def _forecast_of_next(self) -> float:
        return self._stage.forecast(self._queue[0])

    def _abandon(self, bucket: QueuedBucket[U], why: Problem) -> None:
        for unit in bucket.units:
            self._stage.give_up(bucket, unit, why, bucket.history(unit))

    async def _wait(self) -> None:
        """Wait until an attempt ends, or a rate limit's pause does."""
        pause = self._pool.throttle.resume_at - anyio.current_time()
        if pause <= 0:
            pause = math.inf if self._load.running else 0
        with anyio.move_on_after(pause):
            await self._load.attempt_ended.wait()

    async def _attempt(self, bucket: QueuedBucket[U], meter: Meter) -> None:
        started = anyio.current_time()
        meter.slow_down = lambda: self._slow_down(started)
        meter.warn = self._pool.log.warn
        self._pool.log.emit(AttemptStarted(bucket.id, bucket.paths))
        result: AttemptResult[R] | None = None
        try:
            result = await self._stage.attempt(bucket, meter)
        except PermissionError as error:
            result = AttemptResult(crash=Problem(kind="driver_failed", message=f"It locked its workspace: {error}"))
        except (OSError, SplitMergeError) as error:
            result = AttemptResult(crash=Problem.of(error))
        finally:
            result = self._charge(bucket, result or AttemptResult(crash=self._fatal or CANCELLED), meter)
            self._follow_up(bucket, result, started)
            self._pool.log.record(bucket, self._stage.role, result, meter, started)
            self._running -= 1
            self._load.end_attempt()

    def _charge(self, bucket: QueuedBucket[U], result: AttemptResult[R], meter: Meter) -> AttemptResult[R]:
        """Charge an attempt to the budget. Returns its result, with a note if the cost had to be assumed."""
        budget = self._pool.budget
        if not budget or meter.allowance_usd is None:
            return result
        if meter.killed and meter.cost_usd is None and not meter.is_free:
            meter.cost_usd = meter.allowance_usd
            result = replace(result, notes="Killed without reporting, so charged its allowance.")
        budget.settle(meter.allowance_usd, meter.cost_usd or 0)
        if not result.crash or result.crash.kind == "budget":
            budget.learn(self._stage.forecast(bucket), meter.cost_usd or 0, ran_out=bool(result.crash))
        return result

    def _follow_up(self, bucket: QueuedBucket[U], result: AttemptResult[R], started: float) -> None:
        """Hand the finished units to the stage, and queue the others again."""
        self._update_stop_and_throttle(result, started)
        after = follow_up(bucket, result, self._pool.retries)
        for unit in bucket.units:
            if unit.name in result.accepted:
                self._stage.accept(bucket, unit, result.accepted[unit.name], after.histories[unit.name])
        for unit in after.given_up:
            problem = result.crash or result.problems[unit.name]
            self._stage.give_up(bucket, unit, problem, after.histories[unit.name])
            self._count_failure(problem)
        # Retries go first, so that started work is finished before the money runs out, and a hopeless task ends early.
        self._queue.extendleft(reversed(after.buckets))

    def _update_stop_and_throttle(self, result: AttemptResult[R], started: float) -> None:
        """Act on what one attempt means for the others: a fatal problem, a rate limit, or a first success."""
        if result.crash and result.crash.kind in FATAL:
            self._stop = self._fatal or result.crash
        elif result.crash and result.crash.kind == "rate_limited":
            self._slow_down(started)
            if self._load.running == 1 and self._pool.throttle.is_out_of_patience(anyio.current_time()):
                self._stop = self._fatal or result.crash
        else:
            self._pool.throttle.ease()
        if result.accepted:
            self._has_succeeded = True
            # `_count_failure` stopped the run because nothing had succeeded, which is no longer true.
            if self._stop and self._stop.kind == "unfinished":
                self._stop = None

    def _count_failure(self, problem: Problem) -> None:
        """Start no more of this stage's buckets if files keep failing in the same way, and none has succeeded."""
        if not problem.final:
            self._failures[problem.kind] += 1
        if not self._has_succeeded and not self._stop and self._failures[problem.kind] >= _MOST_SIMILAR_FAILURES:
            why = f"nothing had succeeded, and {_MOST_SIMILAR_FAILURES} files had failed for good with {problem.kind}."
            self._stop = Problem(kind="unfinished", message=f"The run stopped early: {why}")

    def _slow_down(self, started: float) -> None:
        throttle = self._pool.throttle
        if throttle.lower(self._load.running, started, anyio.current_time()):
            self._pool.log.emit(Notice(f"Rate limited: running at most {throttle.limit} at once for now."))
