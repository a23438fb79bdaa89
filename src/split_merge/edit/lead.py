"""The lead: one subagent that works first and alone, and whose patch becomes the commit that the editors start from."""

from collections.abc import Sequence
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.drivers.job import View
from split_merge.edit.alone import work_alone
from split_merge.edit.audit import audit_changes, audit_draft
from split_merge.edit.before import commit
from split_merge.edit.fix import Fixer
from split_merge.edit.jobs import LeadJob, about_rights
from split_merge.edit.manifests import is_lock_file, is_manifest
from split_merge.edit.state import UnitState
from split_merge.edit.tester import Tester
from split_merge.edit.tree import Tree
from split_merge.edit.undoing import why_undone
from split_merge.edit.work import Work
from split_merge.git.selection import read_blobs, with_bases, with_diffs
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.files import Change, Draft, Source, Unit
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.stored import StoredWork


class Lead:
    def __init__(self, work: Work, needs: Sequence[str] = ()) -> None:
        """`needs` are why editors left files unfinished. They stand in for the task's `lead`."""
        context, plan = work.context, work.plan
        self._work, self._context = work, context
        new_paths = [source.path for unit in plan.units for source in unit.inputs if source.old_path]
        self._rights = work.rights(plan.text_files, protected=new_paths)
        self._job = LeadJob(
            view=View(context.workspaces),
            tier=-1,
            brief=work.brief(plan.text_files),
            may_write=self._rights.may,
            rights=about_rights(context.task, plan.text_files, whole_tree=plan.whole_tree),
            work=context.task.lead,
            needs=needs,
        )
        self._vetted: tuple[Draft, RunContext] | None = None
        self._has_retried_check = False

    async def recall(self) -> Patch | None:
        """Return the cached patch for this job, if it still fits."""
        stored = self._work.cache.entries.get(self._key, StoredWork)
        changes = stored.whole_changes() if stored else None
        if not stored or changes is None:
            return None
        patch = Patch(changes, stored.notes, origin="cache")
        if self._has_landed(patch) or (await self.fits(patch) and await self._work.cache.freshness.holds(stored.seen)):
            return patch
        return None

    async def fits(self, offer: Patch) -> bool:
        """Whether an earlier lead's patch starts from today's files and keeps to today's limits, or has landed."""
        if self._has_landed(offer):
            return True
        today = await read_blobs(self._context.repo, as_overlay(offer.changes))
        if any(change.before != today[change.path] for change in offer.changes):
            return False
        own = [change for change in offer.changes if not is_lock_file(change.path)]
        return not (audit_changes(own, self._context.task, self._context.secrets.leaked_by) or await self._audit(own))

    async def run(self) -> Patch | Problem:
        """Pay for the lead's work, and cache it."""
        self._context.log.emit(Notice("The lead works first, and alone."))
        patch = await work_alone(self._context, "lead", self._job, self._vet)
        if isinstance(patch, Problem):
            return patch
        assert self._vetted
        patch = replace(patch, changes=self._vetted[0])
        seen = await self._work.cache.freshness.record(patch.seen)
        self._work.cache.entries.put(
            self._key, StoredWork.of(patch.changes, with_old=True, notes=patch.notes, seen=seen)
        )
        return patch

    async def commit(self, patch: Patch) -> RunContext:
        """Return the context of a run on top of the lead's patch."""
        if self._vetted and self._vetted[0] == patch.changes:
            return self._vetted[1]
        return await after_lead(self._context, () if self._has_landed(patch) else patch.changes)

    @property
    def _key(self) -> list[object]:
        # The selected files are left out, so that a sample, each batch of `limit` and each shard get the same lead.
        job = replace(self._job, rights="", brief=replace(self._job.brief, briefing=""))
        task = self._context.task
        return ["lead", task.name, task.include, task.exclude, self._context.driver.request_key(job)]

    def _has_landed(self, patch: Patch) -> bool:
        fresh = self._work.cache.freshness
        own = [change for change in patch.changes if not is_lock_file(change.path)]
        return bool(own) and all(fresh.follows(c.path, fresh.version(c.after), fresh.committed(c.path)) for c in own)

    async def _vet(self, patch: Patch) -> Problem | None:
        """Find what would make every editor fail, while the lead can still mend it."""
        changes = patch.changes
        if problem := patch.problem or await self._audit(changes):
            return problem
        if not any(is_manifest(change.path) for change in changes):
            self._vetted = changes, await after_lead(self._context, changes)
            return await self._check_new_files(changes)

        # `setup` may need the lock file that `fix` writes for the manifest.
        tree = Tree(as_overlay(changes), {change.path: change.before for change in changes}, final=True)
        changes = (*changes, *(await Fixer(self._work.checks).fix(tree)).locks.values())
        self._vetted = changes, await after_lead(self._context, changes)
        if self._context.task.setup:
            try:
                async with self._vetted[1].workspaces.lend(None, {}):
                    pass
            except RunnerError as error:
                failed = await self._work.checks.commands.blame_setup(error, Fixer(self._work.checks).check, tree)
                return failed.problem()
        return None

    async def _audit(self, changes: Sequence[Change]) -> Problem | None:
        context, listing = self._context, self._work.plan.listing
        if problem := self._rights.audit(changes):
            return problem
        tree = Tree(as_overlay(changes), {change.path: change.before for change in changes}, prepared=context.before)
        if why := await why_undone(context.before, tree):
            return Problem(kind="check_failed", message=why)
        if context.task.scope != "lines" or not listing.merge_base or not changes:
            return None
        based = await with_bases([Source(change.path, change.before) for change in changes], context.repo, listing)
        sources = await with_diffs(based.values(), context.repo, context.scratch)
        return audit_draft(Unit(tuple(sources.values())), changes, context.task, context.secrets.leaked_by)

    async def _check_new_files(self, changes: Draft) -> Problem | None:
        """Give the lead one chance to mend what the early checks say of its new files. The final pass decides."""
        task = self._context.task
        new = {c.path: UnitState.unplanned(c.path, None).drafted(Patch((c,))) for c in changes if not c.before}
        if not (new and task.checks_buckets and task.retries) or self._has_retried_check:
            return None
        failure = await Tester(self._work.checks, as_overlay(c for c in changes if c.before)).test(new)
        if not failure or not any(complaint.located for complaint in failure.complaints):
            return None
        self._has_retried_check = True
        return failure.problem()


async def after_lead(context: RunContext, changes: Draft) -> RunContext:
    """Commit the lead's changes, and return the context of a run on that commit."""
    if not changes:
        return context
    same_setup = not any(is_manifest(change.path) for change in changes)
    committed = await commit(context, changes, same_setup=same_setup)
    return replace(committed, lead={change.path: change for change in changes})
