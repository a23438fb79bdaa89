"""The pool: runs jobs at once within the budget and the rate limit, and tries again what fails."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol

import anyio

from split_merge.drivers.base import Receipt
from split_merge.model.errors import FATAL, RunnerError, SplitMergeError
from split_merge.model.events import AttemptStarted, Notice
from split_merge.model.report import Problem, Status
from split_merge.model.task import Role, Task
from split_merge.pool.bucket import Job, T
from split_merge.pool.budget import Budget
from split_merge.pool.log import Journal
from split_merge.pool.throttle import Throttle

CANCELLED = Problem(kind="cancelled", message="The run was cancelled before this was done.")
_ALIKE_FAILURES = 5
_MOST_OVERRUNS = 5
_RATE_LIMIT_PATIENCE = 300


@dataclass(frozen=True)
class Ending:
    """How an attempt ended."""

    status: Status
    left: Mapping[str, Problem] = field(default_factory=dict)
    """Why each item that is not done is not, by name."""
    notes: str | None = None


class Stage(Protocol[T]):
    """One kind of work. It records its own successes."""

    @property
    def role(self) -> Role: ...
    def forecast(self, job: Job[T]) -> float: ...
    async def attempt(self, job: Job[T], receipt: Receipt) -> Ending: ...
    def give_up(self, job: Job[T], item: T, failure: Problem, attempt: str | None) -> None: ...


class Pool:
    """What all stages of a run share. `budget` is None for a driver that spends nothing."""

    def __init__(self, task: Task, budget: Budget | None, journal: Journal) -> None:
        self.task, self.budget, self.journal = task, budget, journal
        self.throttle = Throttle(task.workers, min(task.timeout, _RATE_LIMIT_PATIENCE))

    async def run(self, stage: Stage[T], jobs: Iterable[Job[T]], *, proven: bool = False) -> None:
        """Return when every item is done or given up. Raises `RunnerError` for a failure that ends the run.

        `proven` says that the cache already holds successes, so the task as such is not hopeless.
        """
        await _Round(self, stage, deque(jobs), proven).run()


@dataclass
class _Round(Generic[T]):
    pool: Pool
    stage: Stage[T]
    queue: deque[Job[T]]
    proven: bool
    running: int = 0
    stop: Problem | None = None
    """Why nothing more is to start."""
    failed_alone: Counter[str] = field(default_factory=Counter)
    changed: anyio.Event = field(default_factory=anyio.Event)

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as group:
                while self.running or (self.queue and not self.stop):
                    if self.stop and self.stop.kind in FATAL:
                        group.cancel_scope.cancel()
                        break
                    now = anyio.current_time()
                    if started := self._next(now):
                        group.start_soon(self._attempt, *started)
                    elif self.running or not self.stop:
                        await self._wait(now)
        finally:
            for job in self.queue:
                for item in job.items:
                    self.stage.give_up(job, item, self.stop or CANCELLED, job.last_attempt)
        if self.stop and self.stop.kind in FATAL:
            raise RunnerError(self.stop.kind, self.stop.message)

    def _next(self, now: float) -> tuple[Job[T], Receipt] | None:
        budget = self.pool.budget
        if self.queue and not self.stop and budget and budget.spent_up:
            self.stop = Problem(kind="budget", message=f"The budget of ${budget.total:.2f} was spent first.")
        if not self.queue or self.stop or not self.pool.throttle.admits(self.running, now):
            return None
        job, jobs = self.queue[0], len(self.queue) + self.running
        allowance = budget.reserve(self.stage.forecast(job), job.overruns, jobs) if budget else None
        if budget and allowance is None:
            return None
        self.running += 1
        return self.queue.popleft(), Receipt(allowance)

    async def _wait(self, now: float) -> None:
        """Until an attempt ends, or a rate limit's pause does."""
        pause = self.pool.throttle.resume_at - now
        with anyio.move_on_after(pause if pause > 0 else None):
            await self.changed.wait()
        self.changed = anyio.Event()

    async def _attempt(self, job: Job[T], receipt: Receipt) -> None:
        started = anyio.current_time()
        receipt.slow_down = lambda: self._slow_down(started)
        self.pool.journal.emit(AttemptStarted(job.id, job.paths))
        ending = None
        try:
            ending = await self.stage.attempt(job, receipt)
        except RunnerError as error:
            ending = _failed(job, Problem.of(error))
        except PermissionError as error:
            ending = _failed(job, Problem(kind="driver_failed", message=f"It locked its workspace: {error}"))
        except (OSError, SplitMergeError) as error:
            ending = _failed(job, Problem(kind="system", message=str(error)))
        finally:
            ending = ending or _failed(job, self.stop if self.stop and self.stop.kind in FATAL else CANCELLED)
            self._follow_up(job, ending, started)
            self._record(job, ending, receipt, started)
            self.running -= 1
            self.changed.set()

    def _record(self, job: Job[T], ending: Ending, receipt: Receipt, started: float) -> None:
        notes = ending.notes
        if self.pool.budget and receipt.allowance_usd is not None:
            if receipt.killed and receipt.cost_usd is None:
                receipt.cost_usd, notes = receipt.allowance_usd, "Killed without reporting, so charged its allowance."
            self.pool.budget.settle(receipt.allowance_usd, receipt.cost_usd or 0)
        error = next(iter(ending.left.values()), None)
        self.pool.journal.record(job, self.stage.role, ending.status, error, notes, receipt, started)

    def _follow_up(self, job: Job[T], ending: Ending, started: float) -> None:
        first = next(iter(ending.left.values()), None)
        if first and self._comes_again_whole(job, first, started):
            return
        self.pool.throttle.ease()
        if len(ending.left) < len(job.items):
            self.proven = True
            # An early stop waits for the attempts under way, and one success among them lifts it.
            self.stop = None if self.stop and self.stop.kind == "unfinished" else self.stop
        left = [(item, ending.left[item.name]) for item in job.items if item.name in ending.left]
        hopeful = [(item, failure) for item, failure in left if failure.kind != "protected_path"]
        followers = job.after(hopeful, self.pool.task.retries) if hopeful else []
        # Halves go first, so that a hopeless task is found out before every bucket has been paid for.
        self.queue.extendleft(reversed(followers))
        for item, failure in left:
            if not followers or failure.kind == "protected_path":
                self.stage.give_up(job, item, failure, job.id)
        if hopeful and not followers and len(job.items) == 1:
            self._count_failure_alone(hopeful[0][1])

    def _comes_again_whole(self, job: Job[T], failure: Problem, started: float) -> bool:
        """What is not the bucket's fault halves nothing and costs no retry."""
        if failure.kind == "budget" and job.overruns < _MOST_OVERRUNS:
            job = replace(job, overruns=job.overruns + 1)
        elif failure.kind == "rate_limited":
            self._slow_down(started)
            if self.running == 1 and self.pool.throttle.hopeless(anyio.current_time()):
                self.stop = failure
        elif failure.kind in FATAL:
            self.stop = failure
        elif failure.kind != "cancelled":
            return False
        self.queue.appendleft(job.again())
        return True

    def _count_failure_alone(self, failure: Problem) -> None:
        self.failed_alone[failure.kind] += 1
        if not self.proven and not self.stop and self.failed_alone[failure.kind] >= _ALIKE_FAILURES:
            why = f"nothing had succeeded, and {_ALIKE_FAILURES} files had each failed alone with {failure.kind}."
            self.stop = Problem(kind="unfinished", message=f"The run stopped early: {why}")

    def _slow_down(self, started: float) -> None:
        throttle = self.pool.throttle
        if throttle.lower(self.running, started, anyio.current_time()):
            self.pool.journal.emit(Notice(f"Rate limited: running at most {throttle.limit} at once for now."))


def _failed(job: Job[T], failure: Problem) -> Ending:
    return Ending("failed", {item.name: failure for item in job.items})
