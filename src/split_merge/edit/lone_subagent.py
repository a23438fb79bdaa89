"""Runs one subagent that works alone and chooses its own files, as the lead and the joint repair do."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.drivers.job import WritingResult
from split_merge.drivers.meter import Meter
from split_merge.edit.audit import audit_changes
from split_merge.edit.jobs import LoneJob
from split_merge.edit.unit_state import is_declined
from split_merge.model.errors import RunnerError, handling
from split_merge.model.files import Change, Draft
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.stored import StoredLookup
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, WholeJob
from split_merge.pool.stage import Stage

Validate = Callable[[Patch], Awaitable[Problem | None]]
"""Returns the reason to send a patch back to its subagent, or None to accept the patch."""


async def run_lone_subagent(
    context: RunContext, name: str, job: LoneJob, validate: Validate | None = None, *, shares_budget: bool = False
) -> Patch | Problem:
    """Run a job, with retries. Return the subagent's patch, or the reason why there is none.

    The patch has a `problem` if the subagent declined to finish some of the work. Only a change that the subagent
    called done has a summary. The subagent may spend all the remaining budget, unless `shares_budget` is set.
    """
    stage = _LoneStage(context, job, validate)
    bucket = QueuedBucket(name, (WholeJob(name),), use_remaining_budget=not shares_budget)
    await context.pool.run(stage, [bucket], some_succeeded=True)
    return stage.outcome


class _LoneStage(Stage[WholeJob, Patch]):
    """Carries the edits, notes, summaries and look-ups of each attempt over to the next attempt."""

    outcome: Patch | Problem

    def __init__(self, context: RunContext, job: LoneJob, validate: Validate | None) -> None:
        self._context, self._job, self._validate = context, job, validate
        self.role = job.role
        self._last_attempt: Draft = ()
        self._notes: tuple[str, ...] = ()
        self._summaries: dict[str, str | None] = {}
        self._lookups: list[StoredLookup] = []

    async def attempt(self, bucket: QueuedBucket[WholeJob], meter: Meter) -> AttemptResult[Patch]:
        job = replace(self._job, feedback=self._context.feedback(bucket) or self._job.feedback)
        if self._last_attempt:
            job = replace(job, start=as_overlay(self._last_attempt), start_changes=self._last_attempt)
        try:
            written = await self._context.driver.write(job, bucket.id, meter)
        except RunnerError as error:
            made_progress = handling(error.kind).interrupts and self._keep_for_retry(meter.written.values())
            return AttemptResult(crash=Problem.of(error), made_progress=made_progress)
        finally:
            self._lookups += [StoredLookup(tool=lookup.tool, arguments=lookup.arguments) for lookup in meter.lookups]

        (unit,) = bucket.units
        patch = self._patch_of(written, bucket.id)
        result = AttemptResult[Patch](
            notes=written.report.notes, unchanged=not patch.changes, paths=tuple(sorted(written.changes))
        )
        problem = await self._find_problem(written, patch)
        if not problem:
            return replace(result, accepted={unit.name: patch})
        if handling(problem.kind).keeps_draft:
            self._keep_for_retry(patch.changes)
        else:
            self._last_attempt = ()
        # No other subagent can take over, so every problem is retried, unless the subagent itself declined the work.
        return replace(result, problems={unit.name: problem.model_copy(update={"final": is_declined(problem)})})

    def accept(self, bucket: QueuedBucket[WholeJob], unit: WholeJob, value: Patch, history: History) -> None:
        self.outcome = value

    def give_up(self, bucket: QueuedBucket[WholeJob], unit: WholeJob, problem: Problem, history: History) -> None:
        self.outcome = self._context.log.clean_problem(problem)

    def _patch_of(self, written: WritingResult, subagent_id: str) -> Patch:
        """Add an attempt's notes and summaries to those of the earlier attempts, and return the patch so far."""
        report, clean = written.report, self._context.log.clean
        self._summaries |= {edit.path: clean(edit.summary) for edit in report.edits if edit.summary}
        self._summaries |= {problem.path: None for problem in report.problems if problem.path}
        if report.notes:
            self._notes = (clean(report.notes),)
        changes = tuple(replace(change, summary=self._summaries.get(path)) for path, change in written.changes.items())
        patch = Patch(changes, self._notes, subagent_id, seen=tuple(dict.fromkeys(self._lookups)))

        reasons = [f"{problem.path}: {problem.message}" for problem in report.problems if is_declined(problem)]
        if not reasons:
            return patch
        return replace(patch, problem=Problem(kind="unfinished", message=clean(" ".join(reasons)), final=True))

    async def _find_problem(self, written: WritingResult, patch: Patch) -> Problem | None:
        if problem := self._audit(patch.changes):
            return problem
        for problem in written.report.problems:
            if not is_declined(problem):
                return problem
        return await self._validate(patch) if self._validate else None

    def _keep_for_retry(self, changes: Iterable[Change]) -> bool:
        """Let the next attempt start from these changes, and return True, if they are new and pass the audit."""
        draft = tuple(changes)
        started_from = as_overlay(self._last_attempt) or self._job.start
        if not draft or self._audit(draft) or as_overlay(draft) == started_from:
            return False
        self._last_attempt = draft
        return True

    def _audit(self, changes: Draft) -> Problem | None:
        return audit_changes(changes, self._context.task, self._context.secrets.leaked_by)
