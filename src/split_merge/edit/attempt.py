"""One attempt at a bucket, from top to bottom: subagent, draft, audit, fix and check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import anyio

from split_merge.context import RunContext
from split_merge.drivers.base import Assignment, Meter
from split_merge.drivers.disk import read_owned
from split_merge.drivers.runner import SubagentRunner
from split_merge.edit.audit import audit_draft, audit_report, first_line_out_of_scope
from split_merge.edit.blame import Blame, Blamer, Rejection
from split_merge.edit.checks import Checked, Checks
from split_merge.edit.drafts import as_changes, as_overlay, draft_from, files_before, files_with
from split_merge.edit.recall import UnitCache
from split_merge.model.errors import LIMITS, OUTAGES, RunnerError
from split_merge.model.files import Blob, Unit
from split_merge.model.report import Problem
from split_merge.pool.bucket import AttemptResult, Draft, History, QueuedBucket
from split_merge.pool.pool import CANCELLED
from split_merge.workspaces.files import Overlay

Kept = Sequence[tuple[Unit, Draft]]
"""The units of a bucket that earlier attempts finished, with their accepted work."""

# Such a draft has lost what the subagent would need to mend it, so the next attempt starts from the original.
_BEYOND_REPAIR = ("damaged_file", "out_of_scope", "not_read")
_NOT_FIXED = "`fix` was left out for the files in which it would alter lines outside the change (`scope: lines`)."


@dataclass(frozen=True)
class Editor:
    context: RunContext
    checks: Checks
    cache: UnitCache
    package_of: Callable[[str], str]

    async def attempt(
        self, bucket: QueuedBucket[Unit], meter: Meter, overlay: Overlay, kept: Kept
    ) -> AttemptResult[Draft]:
        """Have a subagent edit the bucket's units on top of `overlay`, and check its work beside the rest of it."""
        held = {unit.name: bucket.history(unit).draft for unit in bucket.held}
        result: AttemptResult[Draft] = AttemptResult()
        if bucket.units:
            others = (*kept, *((unit, held[unit.name]) for unit in bucket.held))
            beside = [change for unit, draft in others for change in as_changes(unit, draft)]
            result = await self._edit(bucket, meter, {**overlay, **as_overlay(beside)})
        if result.crash:
            return result

        drafts = {**held, **result.drafts}
        units = [unit for unit in (*bucket.units, *bucket.held) if unit.name not in result.problems]
        # Held units wait for the others, and cannot be judged while one of those is still to be mended.
        if result.problems and bucket.held:
            return replace(result, drafts=drafts)
        checked = await self._check(units, drafts, overlay, kept)
        return replace(
            result,
            accepted=checked.accepted,
            apart=checked.apart,
            problems={**result.problems, **checked.problems},
            drafts={**drafts, **checked.drafts},
        )

    async def _edit(self, bucket: QueuedBucket[Unit], meter: Meter, overlay: Overlay) -> AttemptResult[Draft]:
        """Run the subagent, audit its report, and cache what it made."""
        context, driver, units = self.context, self.context.driver, bucket.units
        earlier = {unit.name: _draft_to_repair(bucket.history(unit)) if driver.takes_draft else () for unit in units}
        offered = {change.path: change for draft in earlier.values() for change in draft}
        in_place = [
            c for unit in units for c in as_changes(unit, earlier[unit.name] if driver.repairs_in_place else ())
        ]
        start = as_overlay(in_place)
        async with context.assign(
            "editor",
            bucket,
            meter,
            units,
            start,
            overlay=overlay,
            rules=context.loaded.rules.text_for(bucket.paths),
            draft={path: change.after.content if change.after else None for path, change in offered.items()},
            package_of=self.package_of,
        ) as (assignment, workspace):
            try:
                report = await SubagentRunner(driver.run, context.task.timeout).run(assignment)
                found, unreadable = read_owned(assignment)
                report = report.model_copy(update={"problems": (*unreadable, *report.problems)})
                problems = audit_report(report, units, found, await workspace.changed())
            except anyio.get_cancelled_exc_class():
                self._keep_unfinished(assignment, CANCELLED)
                raise
            except RunnerError as error:
                if error.kind in (*LIMITS, *OUTAGES):
                    earlier |= self._keep_unfinished(assignment, Problem.of(error))
                return AttemptResult(drafts=earlier, crash=Problem.of(error))

        summaries = {path: change.summary for path, change in offered.items()}
        summaries |= {edit.path: context.log.clean(edit.summary) for edit in report.edits if edit.summary}
        files, drafts = as_overlay(found.values()), {}
        for unit in units:
            draft = drafts[unit.name] = draft_from(unit, files, summaries)
            if leak := self._find_secret(draft):
                problems[unit.name], drafts[unit.name] = leak, ()
            elif problem := problems.get(unit.name) or audit_draft(unit, draft, context.task):
                problems[unit.name] = problem
            else:
                self.cache.store(unit, draft)
        return AttemptResult(problems=problems, drafts=drafts, notes=report.notes, unchanged=not any(drafts.values()))

    def _keep_unfinished(self, assignment: Assignment, why: Problem) -> dict[str, Draft]:
        """Cache what a stopped subagent had written, for the next attempt or the next run to continue."""
        files, drafts = as_overlay(read_owned(assignment)[0].values()), {}
        for unit in assignment.units if self.context.driver.takes_draft else ():
            draft = draft_from(unit, files, {})
            if draft and not self._find_secret(draft) and not audit_draft(unit, draft, self.context.task):
                drafts[unit.name] = draft
                self.cache.store(unit, draft, why)
        return drafts

    async def _check(
        self, units: Sequence[Unit], drafts: Mapping[str, Draft], overlay: Overlay, kept: Kept
    ) -> AttemptResult[Draft]:
        """Run `fix` and the checks, and find the units at fault if they fail."""
        if not units or not self.context.task.checks_buckets:
            return AttemptResult({unit.name: drafts[unit.name] for unit in units})
        named = {unit.name: unit for unit in units}
        sources = {s.path: s for unit in (*units, *(unit for unit, _ in kept)) for s in unit.sources}
        old_paths = {path: source.old_path for path, source in sources.items() if source.old_path}
        runs: dict[frozenset[str], Checked] = {}

        def may_fix(path: str, fixed: Blob | None) -> bool:
            if path in sources and first_line_out_of_scope(sources[path], fixed):
                self.context.log.warn(_NOT_FIXED)
                return False
            return True

        async def trial(names: Sequence[str]) -> Rejection | None:
            chosen = [*kept, *((unit, drafts[unit.name]) for unit in units if unit.name in names)]
            after = {path: blob for unit, draft in chosen for path, blob in files_with(unit, draft).items()}
            before = {path: blob for unit, _ in chosen for path, blob in files_before(unit).items()}
            runs[frozenset(names)] = await self.checks.check(after, before, overlay, old_paths, may_fix)
            return runs[frozenset(names)].rejection

        def fixed(name: str, among: Sequence[str]) -> Draft:
            summaries = {change.path: change.summary for change in drafts[name]}
            return draft_from(named[name], runs[frozenset(among)].files, summaries)

        names = list(named)
        blame, apart = Blame(names, {}, []), False
        if rejection := await trial(names):
            paths = {unit.name: [source.path for source in unit.sources] for unit in units}
            blame = await Blamer(paths, self.checks.tracked, trial).blame(names, rejection)
            # Some files cannot be checked together even unedited, such as two modules of one name. They are held.
            if blame.kept and blame.guilty and await self._fails_unedited(units, overlay, rejection):
                guilty = {name: own for name, own in blame.guilty.items() if await trial([name])}
                blame, apart = replace(blame, guilty=guilty), len(guilty) < len(blame.guilty)

        accepted = {name: fixed(name, blame.kept) for name in blame.kept}
        problems = {name: Problem(kind="check_failed", message=own.message) for name, own in blame.guilty.items()}
        # The errors' line numbers are those of the fixed bytes.
        rejected = {name: fixed(name, names) for name in blame.guilty}
        for name, draft in (*accepted.items(), *rejected.items()):
            if draft != drafts[name] and (problem := self._audit_fixed(named[name], draft)):
                problems[name], rejected[name] = problem, drafts[name]
        # If `fix` spoiled a unit, the rest passed only beside it, so they are held and checked again.
        return AttemptResult(accepted if accepted.keys().isdisjoint(problems) else {}, problems, rejected, apart=apart)

    async def _fails_unedited(self, units: Sequence[Unit], overlay: Overlay, rejection: Rejection) -> bool:
        before = {path: blob for unit in units for path, blob in files_before(unit).items()}
        try:
            unedited = (await self.checks.check(before, before, overlay, {}, lambda *_: False)).rejection
        except RunnerError:
            # A check may well be unable to run until the edits are made, as `tsc` is with no TypeScript file.
            return False
        return bool(rejection.output and unedited and unedited.output == rejection.output)

    def _audit_fixed(self, unit: Unit, draft: Draft) -> Problem | None:
        """What `fix` spoils, it would spoil again after any retry."""
        problem = self._find_secret(draft) or audit_draft(unit, draft, self.context.task)
        return problem and problem.model_copy(update={"message": f"After `fix`: {problem.message}", "final": True})

    def _find_secret(self, draft: Draft) -> Problem | None:
        if path := self.context.secrets.leaked_by(draft):
            return Problem(kind="secret_in_edit", message=f"The value of a secret is in {path}.", path=path)
        return None


def _draft_to_repair(history: History) -> Draft:
    return () if history.problem and history.problem.kind in _BEYOND_REPAIR and not history.crash else history.draft
