"""One attempt at a bucket: run a subagent, audit its report against the disk, and cache what it made."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import anyio

from split_merge.context import RunContext
from split_merge.drivers.base import Assignment, Meter
from split_merge.drivers.disk import read_owned
from split_merge.drivers.editor_prompt import briefing
from split_merge.drivers.runner import SubagentRunner
from split_merge.edit.audit import audit_draft, audit_report
from split_merge.edit.recall import UnitCache
from split_merge.edit.state import States, UnitState, as_overlay, draft_from, edits_of
from split_merge.model.errors import RunnerError, handling
from split_merge.model.files import Draft, Unit
from split_merge.model.report import Problem
from split_merge.plan.planning import Plan
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, pack
from split_merge.pool.pool import CANCELLED
from split_merge.process.command import by_package
from split_merge.workspaces.files import Overlay

KeepUnfinished = Callable[[str, Draft, Problem], None]
"""Is told what a subagent had made of a unit when it was stopped, and why it was."""


@dataclass(frozen=True)
class Editor:
    """Gives units to subagents, and enters what comes back in `states` and in the cache."""

    context: RunContext
    plan: Plan
    states: States
    cache: UnitCache
    _bucket_counts: Counter[str] = field(default_factory=Counter)

    def pack(self, histories: Mapping[str, History], kind: str, workers: int | None = None) -> list[QueuedBucket[Unit]]:
        """Put these units into buckets, heaviest first, that each stay within one package."""
        task, shard, counts = self.context.task, self.context.shard, self._bucket_counts
        stem = f"shard{shard.number}-{kind}" if shard else kind
        total, buckets = sum(self.states[name].unit.weight for name in histories), []
        for members in by_package(histories, self.plan.package_of).values():
            units = [self.states[name].unit for name in members]
            share = max(1, (workers or task.workers) * sum(unit.weight for unit in units) // total)
            packed = pack(units, task, stem, workers=share, first=counts[kind], together=self.plan.cycles)
            counts[kind] += len(packed)
            buckets += [replace(one, histories={u.name: histories[u.name] for u in one.units}) for one in packed]
        return sorted(buckets, key=lambda bucket: -bucket.weight)

    def forecast(self, bucket: QueuedBucket[Unit]) -> float:
        return self.context.forecast("editor", bucket, self._tier(bucket))

    async def edit(self, bucket: QueuedBucket[Unit], meter: Meter, under: Overlay) -> AttemptResult[None]:
        """Have a subagent edit the bucket's units on top of `under`. Each sound draft becomes its unit's work."""
        places, sources = self.plan.places, [source for unit in bucket.units for source in unit.sources]
        imports = {imported for unit in bucket.units for imported in self.plan.waits_for.get(unit.name, ())}
        result = await self.run_subagent(
            bucket,
            meter,
            under,
            lambda name, draft, why: self.cache.store(replace(self.states[name], raw=draft), why),
            tier=self._tier(bucket),
            places={s.path: places[path] for s in sources if (path := s.old_path or s.path) in places},
            edited_imports=tuple(sorted(imports & under.keys())),
        )
        for name in result.accepted:
            self.enter(name, result.drafts[name], bucket.id, result.notes)
        for name in (name for name, problem in result.problems.items() if problem.kind == "unfinished"):
            self.states[name] = self.states[name].noted(self._kept(result.notes))
        return replace(result, escalates=self._tier(bucket) + 1 < len(self.context.task.models))

    def enter(self, name: str, draft: Draft, subagent_id: str, note: str | None) -> None:
        self.states[name] = self.states[name].drafted(draft, subagent_id, self._kept(note))
        self.cache.store(self.states[name])

    def end(self, unit: Unit, history: History, problem: Problem | None = None) -> None:
        """Note that the pool is through with a unit: it was accepted, or given up for `problem`."""
        state = replace(self.states[unit.name], attempts=history.failures + 1)
        if problem:
            state = state.given_up(self.context.log.clean_problem(problem), history.draft, history.subagent_id)
        self.states[unit.name] = state

    async def run_subagent(
        self, bucket: QueuedBucket[Unit], meter: Meter, under: Overlay, keep: KeepUnfinished, **details: Any
    ) -> AttemptResult[None]:
        """Run one subagent, and accept the units for which its report is true and its draft is sound."""
        context, driver, units = self.context, self.context.driver, bucket.units
        earlier = {unit.name: _draft_to_repair(bucket.history(unit)) if driver.takes_draft else () for unit in units}
        offered = {change.path: change for draft in earlier.values() for change in draft}
        moves = edits_of(map(UnitState, units))
        async with context.assign(
            "editor",
            bucket,
            meter,
            units,
            {**moves, **as_overlay(offered.values() if driver.repairs_in_place else ())},
            overlay=under,
            rules=context.loaded.rules.text_for(bucket.paths),
            draft={path: change.after.content if change.after else None for path, change in offered.items()},
            package_of=self.plan.package_of,
            briefing=self._briefing,
            **details,
        ) as (assignment, workspace):
            try:
                report = await SubagentRunner(driver.run, context.task.timeout).run(assignment)
                found, unreadable = read_owned(assignment)
                report = report.model_copy(update={"problems": (*unreadable, *report.problems)})
                problems = audit_report(report, units, found, await workspace.changed())
            except anyio.get_cancelled_exc_class():
                self._unfinished(assignment, CANCELLED, keep)
                raise
            except RunnerError as error:
                if handling(error.kind).interrupts:
                    earlier |= self._unfinished(assignment, Problem.of(error), keep)
                return AttemptResult(drafts=earlier, crash=Problem.of(error))

        summaries = {path: change.summary for path, change in offered.items()}
        summaries |= {edit.path: context.log.clean(edit.summary) for edit in report.edits if edit.summary}
        files, drafts = as_overlay(found.values()), {}
        for unit in units:
            draft = drafts[unit.name] = draft_from(unit, files, summaries)
            problem = audit_draft(unit, draft, context.task, context.secrets.leaked_by)
            if problem and problem.kind == "secret_in_edit":
                problems[unit.name], drafts[unit.name] = problem, ()
            elif problem:
                problems.setdefault(unit.name, problem)
        accepted = dict.fromkeys(name for name in drafts if name not in problems)
        return AttemptResult(accepted, problems, drafts, notes=report.notes, unchanged=not any(drafts.values()))

    def _unfinished(self, assignment: Assignment, why: Problem, keep: KeepUnfinished) -> dict[str, Draft]:
        """Save what a stopped subagent had written, for the next attempt or the next run to continue."""
        context, files, drafts = self.context, as_overlay(read_owned(assignment)[0].values()), {}
        for unit in assignment.units if context.driver.takes_draft else ():
            draft = draft_from(unit, files, {})
            if draft and not audit_draft(unit, draft, context.task, context.secrets.leaked_by):
                drafts[unit.name] = draft
                keep(unit.name, draft, why)
        return drafts

    def _kept(self, note: str | None) -> str | None:
        """A codemod's note only points into this run's folder, and is not kept."""
        return self.context.log.clean(note) if note and self.context.driver.spends else None

    def _tier(self, bucket: QueuedBucket[Unit]) -> int:
        """Which of the task's models is next. Finished work from an earlier run counts as a first attempt."""
        states = ((self.states[unit.name], bucket.history(unit)) for unit in bucket.units)
        return max(past.failures + (state.origin != "run" and state.phase == "drafted") for state, past in states)

    @cached_property
    def _briefing(self) -> str:
        return briefing(self.context.task, [path for unit in self.plan.units for path in unit.paths])


def _draft_to_repair(history: History) -> Draft:
    return history.draft if history.crash or not history.problem or handling(history.problem.kind).keeps_draft else ()
