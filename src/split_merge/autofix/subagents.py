"""Runs one job, or finds its answer in the cache. A writer runs as a lone subagent, and a judge as in a review.

Only answers are cached. Commands always run again, so a cached test or fix is checked like a new one. The key is the
whole request, except for what a job's `for_cache_key` leaves out.
"""

from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import anyio

from split_merge.autofix.jobs import JudgeJob, WriterJob
from split_merge.drivers.job import ReadingJob
from split_merge.edit.lone_subagent import Validate, run_lone_subagent
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, hash_of
from split_merge.model.finding import Lookup
from split_merge.model.patch import Patch
from split_merge.model.report import Problem
from split_merge.model.stored import StoredWork
from split_merge.model.task import Role
from split_merge.model.values import Shape, Value, fingerprint
from split_merge.pool.bucket import QueuedBucket, WholeJob
from split_merge.review.asking import Asking
from split_merge.review.context import Review
from split_merge.review.lookups import Lookups

T = TypeVar("T")


@dataclass(frozen=True)
class WriterResult:
    """What a subagent wrote."""

    changes: Mapping[str, Change]
    declined: str | None = None
    """The subagent's reason, if it says that the job cannot be done."""


class _CachedDraft(Value):
    work: StoredWork
    lookups: tuple[Lookup, ...]


class Subagents:
    """Each method raises `RunnerError` if no attempt at its job gave an answer."""

    def __init__(self, review: Review) -> None:
        self._review, self._context = review, review.context
        self._started: Counter[str] = Counter()

    async def ask(self, job: JudgeJob[Shape], name: str) -> Shape:
        """Put a question to the judge."""
        question = _Question(Review.of(self._context, self._review.change, job.view.overlay), job)
        unit = WholeJob(name, job.case.paths, len(job.words().shared))
        await question.plan([QueuedBucket(self._subagent_id(name, job), (unit,))])
        await question.run()
        if not question.outcomes:
            problem = question.failures[0].problem
            raise RunnerError(problem.kind, problem.message)
        return question.outcomes[0].answer

    async def write(self, job: WriterJob, name: str, validate: Validate | None = None) -> WriterResult:
        """Have a subagent write files. An answer that `validate` refuses is retried, and is never cached."""
        context = self._context
        request = context.driver.request_key(job.for_cache_key())
        key = fingerprint(["autofix", request, {path: hash_of(blob) for path, blob in job.view.overlay.items()}])
        lookups = Lookups(context, self._review.change, job.view)
        reuse = context.driver.reuse if context.task.reuse is None else context.task.reuse
        cached = context.cache.get(key, _CachedDraft) if reuse else None
        if cached and await self._still_fits(cached, job, lookups):
            return _result_of(job, cached.work.whole_changes() or (), cached.work.unfinished)

        patch = await run_lone_subagent(context, self._subagent_id(name, job), job, validate, shares_budget=True)
        if isinstance(patch, Problem):
            raise RunnerError(patch.kind, patch.message)
        if reuse:
            context.cache.put(key, await self._as_cached(patch, lookups))
        return _result_of(job, patch.changes, patch.problem)

    async def _as_cached(self, patch: Patch, lookups: Lookups) -> _CachedDraft:
        """Return a patch together with what its subagent's look-ups find."""
        redact = self._context.secrets.redact
        # Repeating a read of the subagent's own new file fails, which must not make the cached draft stale.
        calls = [Lookup(tool=seen.tool, arguments=redact(seen.arguments), failed=True) for seen in patch.seen]
        work = StoredWork.of(patch.changes, with_old=True, unfinished=patch.problem)
        return _CachedDraft(work=work, lookups=await lookups.repeat(calls))

    async def _still_fits(self, cached: _CachedDraft, job: WriterJob, lookups: Lookups) -> bool:
        """Whether the subagent of a cached draft would see the same files today, and may still write what it wrote."""
        changes = cached.work.whole_changes()
        if changes is None:
            return False
        if not all(job.may("edit" if change.before else "create", change.path) for change in changes):
            return False
        today = {**await read_blobs(self._context.repo, [change.path for change in changes]), **job.view.overlay}
        if any(today[change.path] != change.before for change in changes):
            return False
        await lookups.repeat(cached.lookups)
        return lookups.unchanged(cached.lookups)

    def _subagent_id(self, name: str, job: WriterJob | JudgeJob[Shape]) -> str:
        stem = f"{name}-{job.case.finding.id}"
        self._started[stem] += 1
        return stem if self._started[stem] == 1 else f"{stem}-{self._started[stem]}"


class _Question(Asking[WholeJob, Shape]):
    role: Role = "judge"

    def __init__(self, review: Review, job: JudgeJob[Shape]) -> None:
        super().__init__(review)
        self._job = job

    def job(self, bucket: QueuedBucket[WholeJob], feedback: str | None) -> JudgeJob[Shape]:
        return replace(self._job, feedback=feedback)

    def key(self, job: ReadingJob[Shape]) -> str:
        return super().key(self._job.for_cache_key())


def _result_of(job: WriterJob, changes: Iterable[Change], unfinished: Problem | None) -> WriterResult:
    declined = unfinished.message.removeprefix(f"{job.case.finding.path}: ") if unfinished else None
    return WriterResult({change.path: change for change in changes}, declined)


async def for_each_at_once(items: Iterable[T], work: Callable[[T], Coroutine[Any, Any, None]]) -> None:
    """Call `work` on all the items concurrently, and raise the first error. The pool limits how many subagents run."""
    try:
        async with anyio.create_task_group() as group:
            for item in items:
                group.start_soon(work, item)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
