"""The edit pipeline: recall what is cached, run the rest, verify each report, then verify the whole."""

from collections.abc import Sequence
from dataclasses import replace

from split_merge.cache.entries import Done, Ledger, StoredWork
from split_merge.cache.keys import identity
from split_merge.drivers.base import Assignment, Receipt
from split_merge.drivers.runner import SubagentRunner
from split_merge.edit.audit import verify_report
from split_merge.edit.checks import objection, verify_merged, warn_if_unverified
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.files import Change, Source, Unit
from split_merge.model.report import Problem, SubagentReport
from split_merge.model.result import CacheKeys, FileResult
from split_merge.model.task import Role
from split_merge.model.values import some_of
from split_merge.plan.planning import failed
from split_merge.pool.bucket import Job, pack
from split_merge.pool.pool import Ending
from split_merge.run.workshop import Forecast, Harvest, Workshop
from split_merge.workspaces.workspace import Workspace


class Editing:
    def __init__(self, shop: Workshop) -> None:
        self._shop = shop
        self._ledger = Ledger(shop.cache)
        due = [unit for unit in shop.plan.units if not _recall(unit, shop, self._ledger)]
        shard = shop.session.request.shard
        self._jobs = pack(
            due, shop.task, f"shard{shard.number}-worker" if shard else "worker", workers=shop.task.workers
        )
        self._cached = [path for unit in shop.plan.units if unit.name in self._ledger.done for path in unit.paths]

    def forecast(self) -> Forecast:
        return self._shop.forecast("editor", self._jobs, self._cached)

    async def work(self, runner: SubagentRunner) -> None:
        shop = self._shop
        shop.journal.emit(FilesEnded(done=len(self._cached)))
        await shop.pool.run(_Editors(shop, runner, self._ledger), self._jobs, proven=bool(self._cached))
        # A shard holds only part of the tree's edits, so the merge does this for all of them.
        if not shop.session.request.shard:
            if shop.task.verify and self._ledger.done:
                await verify_merged(shop.task.verify, self._ledger, shop.workspaces, shop.journal)
            self._ledger.settle()

    def harvest(self) -> Harvest:
        keys = {}
        if self._shop.session.request.shard:
            keys = {name: done.keys for name, done in self._ledger.done.items()}
        else:
            warn_if_unverified(self._shop.task, self._ledger, self._shop.journal)
        return Harvest(self._ledger.files, self._ledger.merged(), {"cache_keys": keys})


class _Editors:
    role: Role = "editor"

    def __init__(self, shop: Workshop, runner: SubagentRunner, ledger: Ledger) -> None:
        self._shop, self._runner, self._ledger = shop, runner, ledger

    def forecast(self, job: Job[Unit]) -> float:
        return self._shop.price(self.role, job)

    async def attempt(self, job: Job[Unit], receipt: Receipt) -> Ending:
        async with self._shop.assign(self.role, job, receipt, job.items) as (assignment, workspace):
            report = await self._runner.run(assignment)
            done = await self._verify(report, assignment, workspace)
        for unit in job.items:
            if unit.name in done:
                self._ledger.accept(unit.name, _done(unit, done[unit.name], self._shop, job.id), store=True)
                self._shop.journal.emit(FilesEnded(done=len(unit.paths)))
        left = {unit.name: _why_left(unit, report, receipt) for unit in job.items if unit.name not in done}
        if left:
            return Ending("partial" if done else "failed", left, report.notes)
        return Ending("ok" if any(done.values()) else "unchanged", notes=report.notes)

    def give_up(self, job: Job[Unit], item: Unit, failure: Problem, attempt: str | None) -> None:
        failure = self._shop.journal.clean_failure(failure)
        self._ledger.others += [failed(file, failure, attempt) for file in self._shop.plan.files_of(item)]
        self._shop.journal.emit(FilesEnded(failed=len(item.paths)))

    async def _verify(
        self, report: SubagentReport, assignment: Assignment, workspace: Workspace
    ) -> dict[str, list[Change]]:
        shop, units = self._shop, assignment.units
        if report.status == "failed":
            raise RunnerError("driver_failed", _in_its_words(report) or "It reported failure, and gave no reason.")
        found = workspace.read([*assignment.paths, *assignment.companions])
        done = verify_report(report, units, found, await workspace.touched(), shop.task)
        if leaking := [change.path for changes in done.values() for change in changes if _leaks(change, shop)]:
            raise RunnerError("secret_in_edit", f"The value of a secret is in {some_of(leaking)}.")
        if shop.task.check and done:
            workspace.write({s.path: s.blob for unit in units if unit.name not in done for s in unit.sources})
            files = {s.path: found[s.path] for unit in units if unit.name in done for s in unit.sources}
            if output := await objection(shop.task.check, files, workspace, shop.workspaces):
                raise RunnerError("check_failed", output)
        return {
            name: [replace(c, summary=shop.journal.clean(c.summary) if c.summary else None) for c in changes]
            for name, changes in done.items()
        }


def _recall(unit: Unit, shop: Workshop, ledger: Ledger) -> bool:
    stored = shop.cache.get(_key(unit, unit.sources, shop), StoredWork)
    changes = stored.changes_to(unit) if stored else None
    if changes is None or any(_leaks(change, shop) for change in changes):
        return False
    ledger.accept(unit.name, _done(unit, changes, shop, None), store=False)
    return True


def _done(unit: Unit, changes: Sequence[Change], shop: Workshop, attempt: str | None) -> Done:
    """A finished unit. Without an attempt, it is from the cache."""
    changed = {change.path: change for change in changes}
    files: list[FileResult] = []
    for file in shop.plan.files_of(unit, also=changed):
        update: dict[str, object] = {"cached": attempt is None, "subagent_id": attempt}
        if change := changed.get(file.path):
            mode = change.after.mode if change.after else None
            update |= {"state": "edited", "sha256": change.pinned, "mode": mode, "message": change.summary}
        elif changes and not file.companion_of:
            update["state"] = "edited"
        files.append(file.model_copy(update=update))
    after = [replace(s, blob=changed[s.path].after) if s.path in changed else s for s in unit.sources]
    return Done(files, changes, CacheKeys(work=_key(unit, unit.sources, shop), settled=_key(unit, after, shop)))


def _key(unit: Unit, sources: Sequence[Source], shop: Workshop) -> str:
    return shop.keys.of("editor", len(unit.inputs), list(map(identity, sources)), shop.keys.configuration(unit))


def _leaks(change: Change, shop: Workshop) -> bool:
    # The old content counts too, since the patch and the result folder hold it.
    return shop.session.secrets.found_in(change.after) or shop.session.secrets.found_in(change.before)


def _why_left(unit: Unit, report: SubagentReport, receipt: Receipt) -> Problem:
    known = [receipt.unfinished[source.path] for source in unit.sources if source.path in receipt.unfinished]
    general = Problem(kind="unfinished", message=_in_its_words(report) or "The report does not list it as done.")
    return min(known, key=lambda failure: failure.kind != "protected_path", default=general)


def _in_its_words(report: SubagentReport) -> str | None:
    return report.error.message if report.error else report.notes
