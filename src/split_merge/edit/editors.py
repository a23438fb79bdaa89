"""Runs editors on buckets of units, audits each report against the workspace, and keeps the work that is sound."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import anyio

from split_merge.drivers.job import View, WritingResult
from split_merge.drivers.meter import Meter
from split_merge.edit.audit import audit_draft, audit_report
from split_merge.edit.jobs import EditorJob
from split_merge.edit.shared_state import SharedState
from split_merge.edit.tree import Files
from split_merge.edit.unit_state import UnitState, draft_from, drafted, edits_of
from split_merge.model.errors import RunnerError, handling
from split_merge.model.files import Draft, Unit
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, pack
from split_merge.pool.pool import CANCELLED
from split_merge.pool.stage import Stage
from split_merge.process.command import by_package


class Editors(Stage[Unit, None]):
    """Editors that work on top of every other unit's work, as in a repair by file. `FanOut` does the first edits.

    The work is written straight into the units' states, so the value of an accepted unit is None.
    """

    def __init__(self, shared: SharedState, bucket_counts: Counter[str]) -> None:
        """`bucket_counts` counts the run's buckets of each kind, so that every bucket gets an id of its own."""
        self._shared, self._context, self._states = shared, shared.context, shared.states
        self._bucket_counts = bucket_counts

    def pack(self, histories: Mapping[str, History], kind: str, workers: int | None = None) -> list[QueuedBucket[Unit]]:
        """Put the units that `histories` names into buckets, heaviest first. A bucket stays within one package."""
        task, shard, plan = self._context.task, self._context.shard, self._shared.plan
        stem = f"shard{shard.number}-{kind}" if shard else kind
        total_weight = sum(self._states[name].unit.weight for name in histories)
        buckets = []
        for names in by_package(histories, plan.package_of).values():
            units = [self._states[name].unit for name in names]
            share_of_workers = max(1, (workers or task.workers) * sum(unit.weight for unit in units) // total_weight)
            first_number = self._bucket_counts[kind]
            for bucket in pack(units, task, stem, workers=share_of_workers, first=first_number, together=plan.cycles):
                buckets.append(replace(bucket, histories={unit.name: histories[unit.name] for unit in bucket.units}))
                self._bucket_counts[kind] += 1
        return sorted(buckets, key=lambda bucket: -bucket.weight)

    def forecast(self, bucket: QueuedBucket[Unit]) -> float:
        return self._context.forecast("editor", bucket, self._model_tier(bucket))

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[None]:
        names = {unit.name for unit in bucket.units}
        others = [state for name, state in drafted(self._states).items() if name not in names]
        return await self._run_editor(bucket, meter, edits_of(others))

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: None, history: History) -> None:
        self._states[unit.name] = replace(self._states[unit.name], attempts=history.failures + 1)

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        state = replace(self._states[unit.name], attempts=history.failures + 1)
        self._states[unit.name] = state.given_up(self._context.log.clean_problem(problem), history.subagent_id)

    async def _run_editor(self, bucket: QueuedBucket[Unit], meter: Meter, other_edits: Files) -> AttemptResult[None]:
        """Run an editor on top of `other_edits`, and accept each unit whose report is true and whose edit is sound."""
        for unit in bucket.units:
            if not self._continues_last_attempt(bucket.history(unit)):
                self._states[unit.name] = replace(self._states[unit.name], last_attempt=())
        job = self._job(bucket, other_edits)
        import_versions = {unit.name: self._shared.import_versions(unit.name) for unit in bucket.units}
        try:
            written = await self._context.driver.write(job, bucket.id, meter)
            problems = audit_report(written.report, bucket.units, written.changes)
        except anyio.get_cancelled_exc_class():
            self._keep_unfinished(bucket, meter, CANCELLED)
            raise
        except RunnerError as error:
            made_progress = handling(error.kind).interrupts and self._keep_unfinished(bucket, meter, Problem.of(error))
            return AttemptResult(crash=Problem.of(error), made_progress=made_progress)

        # The work is paid for, so a cancellation must not come between here and the cache.
        with anyio.CancelScope(shield=True):
            shown = {*other_edits, *(source.path for source in job.sources)}
            seen = await self._shared.cache.freshness.snapshot(meter.lookups, ignoring=shown)
        drafts = {unit.name: self._draft_of(unit, written) for unit in bucket.units}
        notes = self._notes_of(written)
        for unit in bucket.units:
            patch = Patch(drafts[unit.name], notes, bucket.id, seen=seen, imports=import_versions[unit.name])
            if problem := self._record(unit, patch, problems.get(unit.name)):
                problems[unit.name] = problem
        return AttemptResult(
            dict.fromkeys(name for name in drafts if name not in problems),
            problems,
            notes=written.report.notes,
            unchanged=not any(drafts.values()),
            escalates=self._model_tier(bucket) + 1 < len(self._context.task.models),
        )

    def _job(self, bucket: QueuedBucket[Unit], other_edits: Files) -> EditorJob:
        context, shared, units = self._context, self._shared, bucket.units
        last_attempt = as_overlay(change for unit in units for change in self._states[unit.name].last_attempt)
        # Before any edit, a unit's only changes are the moves that `rename` asks for.
        moves = edits_of(UnitState(unit) for unit in units)
        imports = shared.finished_imports(unit.name for unit in units).values()
        problems = [bucket.history(unit).problem for unit in units]
        return EditorJob(
            view=View(context.workspaces, other_edits),
            tier=self._model_tier(bucket),
            start={**moves, **last_attempt} if context.driver.repairs_in_place else moves,
            brief=shared.brief(bucket.paths),
            units=units,
            draft={path: blob.content if blob else None for path, blob in last_attempt.items()},
            feedback=context.feedback(bucket),
            rejected_by_check=any(problem.kind in ("check_failed", "verify_failed") for problem in problems if problem),
            places=self._places_in(units),
            imports=[replace(state.patch, changes=state.after_fix) for state in imports if state.unit not in units],
            package_of=shared.plan.package_of,
        )

    def _places_in(self, units: Sequence[Unit]) -> dict[str, Sequence[str]]:
        """Return the places that `find` named in these units, by the path that the editor sees."""
        found = self._shared.plan.places
        places: dict[str, Sequence[str]] = {}
        for unit in units:
            for source in unit.sources:
                old_path = source.old_path or source.path
                if old_path in found:
                    places[source.path] = found[old_path]
        return places

    def _continues_last_attempt(self, history: History) -> bool:
        """Whether an attempt starts from the last attempt's edits, and not from the original files."""
        if not self._context.driver.takes_draft:
            return False
        return bool(history.crash or not history.problem or handling(history.problem.kind).keeps_draft)

    def _draft_of(self, unit: Unit, written: WritingResult) -> Draft:
        summaries = {change.path: change.summary for change in self._states[unit.name].last_attempt}
        for edit in written.report.edits:
            if edit.summary:
                summaries[edit.path] = self._context.log.clean(edit.summary)
        return draft_from(unit, as_overlay(written.changes.values()), summaries)

    def _record(self, unit: Unit, patch: Patch, report_problem: Problem | None) -> Problem | None:
        """Record a patch as the unit's finished work, or else return its problem and keep the patch for a retry."""
        state = self._states[unit.name]
        audit_problem = self._audit(unit, patch.changes)
        if audit_problem and audit_problem.kind == "secret_in_edit":
            self._states[unit.name] = replace(state, last_attempt=())
            return audit_problem
        if problem := report_problem or audit_problem:
            notes = patch.notes if problem.kind == "unfinished" else ()
            self._states[unit.name] = replace(state.with_notes(notes), last_attempt=patch.changes)
            return problem
        if state.phase == "drafted":
            # A repair continues the first work, and so also depends on the first editor's look-ups and imports.
            seen = tuple(dict.fromkeys([*state.patch.seen, *patch.seen]))
            patch = replace(patch, seen=seen, imports=state.patch.imports)
        self._shared.record_patch(unit.name, patch)
        return None

    def _keep_unfinished(self, bucket: QueuedBucket[Unit], meter: Meter, why: Problem) -> bool:
        """Save what a stopped editor had written, for the next attempt or run. Return whether any edit is new."""
        if not self._context.driver.takes_draft:
            return False
        made_progress = False
        for unit in bucket.units:
            state = self._states[unit.name]
            draft = draft_from(unit, as_overlay(meter.written.values()), {})
            if not draft or self._audit(unit, draft):
                continue
            made_progress |= as_overlay(draft) != as_overlay(state.last_attempt)
            self._states[unit.name] = replace(state, last_attempt=draft)
            if self._shared.uses_unit_cache(unit.name):
                self._shared.cache.store(unit, replace(state.patch, changes=draft, finished=False, problem=why))
        return made_progress

    def _audit(self, unit: Unit, draft: Draft) -> Problem | None:
        return audit_draft(unit, draft, self._context.task, self._context.secrets.leaked_by)

    def _notes_of(self, written: WritingResult) -> tuple[str, ...]:
        """Return a model's notes. A codemod's note is dropped, since it only points into this run's folder."""
        notes = written.report.notes
        return (self._context.log.clean(notes),) if notes and self._context.driver.spends else ()

    def _model_tier(self, bucket: QueuedBucket[Unit]) -> int:
        """Return the index of the task's model to use next. An earlier run's finished work counts as an attempt."""
        tiers = []
        for unit in bucket.units:
            state = self._states[unit.name]
            tier = bucket.history(unit).failures
            if state.origin != "run" and state.phase == "drafted":
                tier += 1
            tiers.append(tier)
        return max(tiers)
