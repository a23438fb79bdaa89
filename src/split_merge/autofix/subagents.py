"""Running one job through the cache, as an edit run's subagent that works alone or as a review's judge.

Only answers are cached. Commands always run again, so a cached test or fix is checked like a new one. The key is the
whole request, less what a job's `for_cache_key` leaves out.
"""

from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import anyio

from split_merge.autofix.jobs import JudgeJob, WriterJob
from split_merge.drivers.job import ReadingJob
from split_merge.edit.alone import Vet, work_alone
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, hash_of
from split_merge.model.finding import Lookup
from split_merge.model.report import Problem
from split_merge.model.stored import StoredWork
from split_merge.model.task import Role
from split_merge.model.values import Shape, Value, fingerprint
from split_merge.pool.bucket import QueuedBucket
from split_merge.review.asking import Asking, Review
from split_merge.review.lookups import Lookups

T = TypeVar("T")


@dataclass(frozen=True)
class Draft:
    """What a subagent wrote."""

    changes: Mapping[str, Change]
    declined: str | None = None
    """Its reason, if it says that the job cannot be done."""


class _CachedDraft(Value):
    work: StoredWork
    lookups: tuple[Lookup, ...]


class Subagents:
    """Each method raises `RunnerError` if no attempt at its job gave an answer."""

    def __init__(self, review: Review) -> None:
        self._review, self._context = review, review.context
        self._started: Counter[str] = Counter()

    async def ask(self, job: JudgeJob[Shape], name: str) -> Shape:
        question = _Question(Review.of(self._context, self._review.change, job.view.overlay), job)
        unit = _Unit(name, job.case.paths, len(job.words().shared))
        await question.plan([QueuedBucket(self._subagent_id(name, job), (unit,))])
        await question.run()
        if not question.outcomes:
            problem = question.failures[0].problem
            raise RunnerError(problem.kind, problem.message)
        return question.outcomes[0].answer

    async def write(self, job: WriterJob, name: str, vet: Vet | None = None) -> Draft:
        """Have a subagent write files. An answer that `vet` refuses is retried, and is never cached."""
        context = self._context
        request = context.driver.request_key(job.for_cache_key())
        key = fingerprint(["autofix", request, {path: hash_of(blob) for path, blob in job.view.overlay.items()}])
        lookups = Lookups(context, self._review.change, job.view)
        reuse = context.driver.reuse if context.task.reuse is None else context.task.reuse
        cached = context.cache.get(key, _CachedDraft) if reuse else None
        recalled = await self._recall(cached, job, lookups) if cached else None
        if recalled:
            return recalled

        patch = await work_alone(context, self._subagent_id(name, job), job, vet, shares_budget=True)
        if isinstance(patch, Problem):
            raise RunnerError(patch.kind, patch.message)
        if reuse:
            # Repeating a read of the subagent's own new file fails, which must not make the cached draft stale.
            calls = [
                Lookup(tool=seen.tool, arguments=context.secrets.redact(seen.arguments), failed=True)
                for seen in patch.seen
            ]
            work = StoredWork.of(patch.changes, with_old=True, unfinished=patch.problem)
            context.cache.put(key, _CachedDraft(work=work, lookups=await lookups.answer(calls)))
        return _draft(job, patch.changes, patch.problem)

    async def _recall(self, cached: _CachedDraft, job: WriterJob, lookups: Lookups) -> Draft | None:
        """Return a cached draft, if its subagent would see the same today and may still write what it wrote."""
        changes = cached.work.whole_changes()
        if changes is None or not all(job.may("edit" if one.before else "create", one.path) for one in changes):
            return None
        files = {**await read_blobs(self._context.repo, [one.path for one in changes]), **job.view.overlay}
        if any(files[change.path] != change.before for change in changes):
            return None
        await lookups.answer(cached.lookups)
        return _draft(job, changes, cached.work.unfinished) if lookups.unchanged(cached.lookups) else None

    def _subagent_id(self, name: str, job: WriterJob | JudgeJob[Shape]) -> str:
        stem = f"{name}-{job.case.finding.id}"
        self._started[stem] += 1
        return stem if self._started[stem] == 1 else f"{stem}-{self._started[stem]}"


@dataclass(frozen=True)
class _Unit:
    name: str
    paths: tuple[str, ...]
    weight: int


class _Question(Asking[_Unit, Shape]):
    role: Role = "judge"

    def __init__(self, review: Review, job: JudgeJob[Shape]) -> None:
        super().__init__(review)
        self._job = job

    def job(self, bucket: QueuedBucket[_Unit], feedback: str | None) -> JudgeJob[Shape]:
        return replace(self._job, feedback=feedback)

    def key(self, job: ReadingJob[Shape]) -> str:
        return super().key(self._job.for_cache_key())


def _draft(job: WriterJob, changes: Iterable[Change], unfinished: Problem | None) -> Draft:
    declined = unfinished.message.removeprefix(f"{job.case.finding.path}: ") if unfinished else None
    return Draft({change.path: change for change in changes}, declined)


async def for_each(items: Iterable[T], work: Callable[[T], Coroutine[Any, Any, None]]) -> None:
    """Work on all the items at once. The pool limits how many subagents run."""
    try:
        async with anyio.create_task_group() as group:
            for item in items:
                group.start_soon(work, item)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
