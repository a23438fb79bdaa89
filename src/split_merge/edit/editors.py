"""Giving buckets of units to editors: audit each report against the disk, and keep what is sound."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import anyio

from split_merge.drivers.base import Meter
from split_merge.drivers.job import View, Written
from split_merge.edit.audit import audit_draft, audit_report
from split_merge.edit.jobs import EditorJob
from split_merge.edit.state import UnitState, draft_from, drafted, edits_of
from split_merge.edit.tree import Files
from split_merge.edit.work import Work
from split_merge.model.errors import RunnerError, handling
from split_merge.model.files import Draft, Unit
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, pack
from split_merge.pool.pool import CANCELLED
from split_merge.pool.stage import Stage
from split_merge.process.command import by_package


class Editors(Stage[Unit, None]):
    """Editors that work on top of every other unit's work, as a repair by file does."""

    def __init__(self, work: Work, numbers: Counter[str]) -> None:
        """`numbers` counts the run's buckets of each kind, so that no two get one id."""
        self._work, self._context, self._states, self._numbers = work, work.context, work.states, numbers

    def pack(self, histories: Mapping[str, History], kind: str, workers: int | None = None) -> list[QueuedBucket[Unit]]:
        """Put these units into buckets, heaviest first, that each stay within one package."""
        task, shard, plan = self._context.task, self._context.shard, self._work.plan
        stem = f"shard{shard.number}-{kind}" if shard else kind
        total, buckets = sum(self._states[name].unit.weight for name in histories), []
        for members in by_package(histories, plan.package_of).values():
            units = [self._states[name].unit for name in members]
            share = max(1, (workers or task.workers) * sum(unit.weight for unit in units) // total)
            packed = pack(units, task, stem, workers=share, first=self._numbers[kind], together=plan.cycles)
            self._numbers[kind] += len(packed)
            buckets += [replace(one, histories={u.name: histories[u.name] for u in one.units}) for one in packed]
        return sorted(buckets, key=lambda bucket: -bucket.weight)

    def forecast(self, bucket: QueuedBucket[Unit]) -> float:
        return self._context.forecast("editor", bucket, self._tier(bucket))

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[None]:
        own = {unit.name for unit in bucket.units}
        others = (state for name, state in drafted(self._states).items() if name not in own)
        return await self._edit(bucket, meter, edits_of(others))

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: None, history: History) -> None:
        self._states[unit.name] = replace(self._states[unit.name], attempts=history.failures + 1)

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        state = replace(self._states[unit.name], attempts=history.failures + 1)
        self._states[unit.name] = state.given_up(self._context.log.clean_problem(problem), history.subagent_id)

    async def _edit(self, bucket: QueuedBucket[Unit], meter: Meter, under: Files) -> AttemptResult[None]:
        """Have an editor work on top of `under`, and accept each unit whose report is true and whose draft is sound."""
        for unit in bucket.units:
            if not self._goes_on(bucket.history(unit)):
                self._states[unit.name] = replace(self._states[unit.name], draft=())
        job = self._job(bucket, under)
        imports = {unit.name: self._work.versions_of(self._work.imports_of([unit.name])) for unit in bucket.units}
        try:
            written = await self._context.driver.write(job, bucket.id, meter)
            problems = audit_report(written.report, bucket.units, written.changes)
        except anyio.get_cancelled_exc_class():
            self._keep_unfinished(bucket, meter, CANCELLED)
            raise
        except RunnerError as error:
            advanced = handling(error.kind).interrupts and self._keep_unfinished(bucket, meter, Problem.of(error))
            return AttemptResult(crash=Problem.of(error), advanced=advanced)

        # The work is paid for, so a cancellation must not come between here and the cache.
        with anyio.CancelScope(shield=True):
            shown = {*under, *(source.path for source in job.sources)}
            seen = await self._work.cache.freshness.record(meter.lookups, without=shown)
        drafts = {unit.name: self._draft_of(unit, written) for unit in bucket.units}
        for unit in bucket.units:
            patch = Patch(drafts[unit.name], self._notes(written), bucket.id, seen=seen, imports=imports[unit.name])
            if problem := self._take(unit, patch, problems.get(unit.name)):
                problems[unit.name] = problem
        return AttemptResult(
            dict.fromkeys(name for name in drafts if name not in problems),
            problems,
            notes=written.report.notes,
            unchanged=not any(drafts.values()),
            escalates=self._tier(bucket) + 1 < len(self._context.task.models),
        )

    def _job(self, bucket: QueuedBucket[Unit], under: Files) -> EditorJob:
        context, work, units = self._context, self._work, bucket.units
        draft = as_overlay(change for unit in units for change in self._states[unit.name].draft)
        moves = edits_of(map(UnitState, units))
        places, sources = work.plan.places, [s for unit in units for s in unit.sources]
        imports = work.imports_of(unit.name for unit in units).values()
        problems = (bucket.history(unit).problem for unit in units)
        return EditorJob(
            view=View(context.workspaces, under),
            tier=self._tier(bucket),
            start={**moves, **draft} if context.driver.repairs_in_place else moves,
            brief=work.brief(bucket.paths),
            units=units,
            draft={path: blob.content if blob else None for path, blob in draft.items()},
            feedback=context.feedback(bucket),
            rejected_by_check=any(one and one.kind in ("check_failed", "verify_failed") for one in problems),
            places={s.path: places[s.old_path or s.path] for s in sources if (s.old_path or s.path) in places},
            imports=[replace(state.patch, changes=state.fixed) for state in imports if state.unit not in units],
            package_of=work.plan.package_of,
        )

    def _goes_on(self, history: History) -> bool:
        """Whether an attempt starts from the last attempt's draft, rather than from the original."""
        if not self._context.driver.takes_draft:
            return False
        return bool(history.crash or not history.problem or handling(history.problem.kind).keeps_draft)

    def _draft_of(self, unit: Unit, written: Written) -> Draft:
        summaries = {change.path: change.summary for change in self._states[unit.name].draft}
        edits = (edit for edit in written.report.edits if edit.summary)
        summaries |= {edit.path: self._context.log.clean(edit.summary or "") for edit in edits}
        return draft_from(unit, as_overlay(written.changes.values()), summaries)

    def _take(self, unit: Unit, patch: Patch, reported: Problem | None) -> Problem | None:
        """Enter a unit's patch as its work, or else as its draft, and return what is wrong with it."""
        state, fault = self._states[unit.name], self._audit(unit, patch.changes)
        if fault and fault.kind == "secret_in_edit":
            self._states[unit.name] = replace(state, draft=())
            return fault
        if problem := reported or fault:
            notes = patch.notes if problem.kind == "unfinished" else ()
            self._states[unit.name] = replace(state.noted(notes), draft=patch.changes)
            return problem
        if state.phase == "drafted":
            # A repair goes on from the first work, and so rests on what that work rested on.
            seen = tuple(dict.fromkeys([*state.patch.seen, *patch.seen]))
            patch = replace(patch, seen=seen, imports=state.patch.imports)
        self._work.enter(unit.name, patch)
        return None

    def _keep_unfinished(self, bucket: QueuedBucket[Unit], meter: Meter, why: Problem) -> bool:
        """Save what a stopped editor had written, for the next attempt or the next run. True if any of it is new."""
        if not self._context.driver.takes_draft:
            return False
        advanced = False
        for unit in bucket.units:
            state, draft = self._states[unit.name], draft_from(unit, as_overlay(meter.written.values()), {})
            if not draft or self._audit(unit, draft):
                continue
            advanced |= as_overlay(draft) != as_overlay(state.draft)
            self._states[unit.name] = replace(state, draft=draft)
            if self._work.is_cached(unit.name):
                self._work.cache.store(unit, replace(state.patch, changes=draft, finished=False, problem=why))
        return advanced

    def _audit(self, unit: Unit, draft: Draft) -> Problem | None:
        return audit_draft(unit, draft, self._context.task, self._context.secrets.leaked_by)

    def _notes(self, written: Written) -> tuple[str, ...]:
        """Return the notes to keep. A codemod's note only points into this run's folder."""
        notes = written.report.notes
        return (self._context.log.clean(notes),) if notes and self._context.driver.spends else ()

    def _tier(self, bucket: QueuedBucket[Unit]) -> int:
        """Return which of the task's models is next. Finished work from an earlier run counts as a first attempt."""
        tiers = []
        for unit in bucket.units:
            state = self._states[unit.name]
            was_finished_earlier = state.origin != "run" and state.phase == "drafted"
            tiers.append(bucket.history(unit).failures + int(was_finished_earlier))
        return max(tiers)
