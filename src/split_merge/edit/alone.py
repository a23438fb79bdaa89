"""Running one subagent that works alone and chooses its own files, as the lead and the joint repair do."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from split_merge.context import RunContext
from split_merge.drivers.base import Meter
from split_merge.edit.audit import audit_changes
from split_merge.edit.jobs import LoneJob
from split_merge.model.errors import RunnerError, handling
from split_merge.model.files import Change, Draft
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.stored import Seen
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket
from split_merge.pool.stage import Stage

Vet = Callable[[Patch], Awaitable[Problem | None]]
"""Returns why a patch should go back to its subagent."""


async def work_alone(
    context: RunContext, name: str, job: LoneJob, vet: Vet | None = None, *, shares_budget: bool = False
) -> Patch | Problem:
    """Return the subagent's patch, or why there is none after its retries.

    The patch has a `problem` if the subagent called some of its work unfinished. Only a change that it called done has
    a summary. Unless it `shares_budget` with subagents that run beside it, it may spend all that is left.
    """
    stage = _Alone(context, job, vet)
    bucket = QueuedBucket(name, (_WholeJob(name),), use_remaining_budget=not shares_budget)
    await context.pool.run(stage, [bucket], proven=True)
    return stage.outcome


@dataclass(frozen=True)
class _WholeJob:
    name: str
    paths: tuple[str, ...] = ()
    weight: int = 0


class _Alone(Stage[_WholeJob, Patch]):
    outcome: Patch | Problem

    def __init__(self, context: RunContext, job: LoneJob, vet: Vet | None) -> None:
        self._context, self._job, self._vet = context, job, vet
        self.role = job.role
        self._draft: Draft = ()
        self._notes: tuple[str, ...] = ()
        self._summaries: dict[str, str | None] = {}
        self._seen: dict[Seen, None] = {}

    async def attempt(self, bucket: QueuedBucket[_WholeJob], meter: Meter) -> AttemptResult[Patch]:
        context, (unit,) = self._context, bucket.units
        job = replace(self._job, feedback=context.feedback(bucket) or self._job.feedback)
        if self._draft:
            job = replace(job, start=as_overlay(self._draft), start_changes=self._draft)
        try:
            written = await context.driver.write(job, bucket.id, meter)
        except RunnerError as error:
            advanced = handling(error.kind).interrupts and self._keep(meter.written.values())
            return AttemptResult(crash=Problem.of(error), advanced=advanced)
        finally:
            self._seen |= dict.fromkeys(Seen(tool=one.tool, arguments=one.arguments) for one in meter.lookups)

        report, log = written.report, context.log
        self._summaries |= {edit.path: log.clean(edit.summary) for edit in report.edits if edit.summary}
        self._summaries |= {problem.path: None for problem in report.problems if problem.path}
        changes = tuple(replace(one, summary=self._summaries.get(path)) for path, one in written.changes.items())
        obstacles = [problem for problem in report.problems if problem.kind == "unfinished" and problem.final]
        if report.notes:
            self._notes = (log.clean(report.notes),)
        patch = Patch(changes, self._notes, bucket.id, seen=tuple(self._seen))
        if obstacles:
            why = " ".join(f"{problem.path}: {problem.message}" for problem in obstacles)
            patch = replace(patch, problem=Problem(kind="unfinished", message=log.clean(why), final=True))

        problem = self._audit(changes) or next((one for one in report.problems if one not in obstacles), None)
        if not problem and self._vet:
            problem = await self._vet(patch)
        ended = AttemptResult[Patch](notes=report.notes, unchanged=not changes, paths=tuple(sorted(written.changes)))
        if not problem:
            return replace(ended, accepted={unit.name: patch})
        if handling(problem.kind).keeps_draft:
            self._keep(changes)
        else:
            self._draft = ()
        # Nobody else can take over, so the subagent also gets another try after a write that was refused.
        final = problem.final and problem.kind == "unfinished"
        return replace(ended, problems={unit.name: problem.model_copy(update={"final": final})})

    def accept(self, bucket: QueuedBucket[_WholeJob], unit: _WholeJob, value: Patch, history: History) -> None:
        self.outcome = value

    def give_up(self, bucket: QueuedBucket[_WholeJob], unit: _WholeJob, problem: Problem, history: History) -> None:
        self.outcome = self._context.log.clean_problem(problem)

    def _keep(self, changes: Iterable[Change]) -> bool:
        """Let the next attempt start from these changes, if they are sound. True if they are new."""
        draft = tuple(changes)
        if not draft or self._audit(draft) or as_overlay(draft) == (as_overlay(self._draft) or self._job.start):
            return False
        self._draft = draft
        return True

    def _audit(self, changes: Draft) -> Problem | None:
        return audit_changes(changes, self._context.task, self._context.secrets.leaked_by)
