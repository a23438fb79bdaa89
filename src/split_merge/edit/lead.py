"""The lead: one subagent that works first and alone. Its patch is committed, and the editors start from that commit."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from split_merge.context import RunContext
from split_merge.drivers.job import LAST_TIER, View
from split_merge.edit.audit import audit_changes, audit_draft
from split_merge.edit.check_pass import EarlyPass
from split_merge.edit.commits import commit_lead
from split_merge.edit.fixer import Fixer
from split_merge.edit.jobs import LeadJob, describe_rights
from split_merge.edit.keep_before import why_before_is_undone
from split_merge.edit.lone_subagent import run_lone_subagent
from split_merge.edit.manifests import is_lock_file, is_manifest
from split_merge.edit.shared_state import SharedState
from split_merge.edit.tree import Tree
from split_merge.edit.unit_state import UnitState
from split_merge.git.selection import read_blobs, with_bases, with_diffs
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.files import Change, Draft, Source, Unit
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.stored import StoredWork
from split_merge.model.values import some_of


class _Committed(NamedTuple):
    """The lead's changes, including lock files, and the context for the commit that holds them."""

    changes: Draft
    context: RunContext


class Lead:
    def __init__(self, shared: SharedState, needs: Sequence[str] = ()) -> None:
        """`needs` are the reasons why editors left files unfinished. They stand in for the task's `lead`."""
        context, plan = shared.context, shared.plan
        self._shared, self._context, self._freshness = shared, context, shared.cache.freshness
        rename_targets = [source.path for unit in plan.units for source in unit.inputs if source.old_path]
        self._rights = shared.rights(plan.text_files, protected=rename_targets)
        self._job = LeadJob(
            view=View(context.workspaces),
            tier=LAST_TIER,
            brief=shared.brief(plan.text_files),
            may_write=self._rights.may,
            rights=describe_rights(context.task, plan.text_files, whole_tree=plan.whole_tree),
            work=context.task.lead,
            needs=needs,
        )
        self._committed: _Committed | None = None
        """The patch that was validated last. Its commit is kept, since `setup` may have run on that commit."""
        self._has_retried_for_check = False

    async def run(self) -> Patch | Problem:
        """Run the subagent, and cache its patch."""
        self._context.log.emit(Notice("The lead works first, and alone."))
        patch = await run_lone_subagent(self._context, "lead", self._job, self._validate)
        if isinstance(patch, Problem):
            return patch
        assert self._committed
        patch = replace(patch, changes=self._committed.changes)
        seen = await self._freshness.snapshot(patch.seen)
        entry = StoredWork.of(patch.changes, with_old=True, notes=patch.notes, seen=seen)
        self._shared.cache.entries.put(self._cache_key, entry)
        return patch

    async def find_cached(self) -> Patch | None:
        """Return the cached patch for this job, if it still fits."""
        stored = self._shared.cache.entries.get(self._cache_key, StoredWork)
        changes = stored.whole_changes() if stored else None
        if not stored or changes is None:
            return None
        patch = Patch(changes, stored.notes, origin="cache")
        if self._has_landed(patch):
            return patch
        if await self.fits(patch) and await self._freshness.lookups_unchanged(stored.seen):
            return patch
        return None

    async def fits(self, offer: Patch) -> bool:
        """Whether an earlier lead's patch has landed, or starts from today's files and keeps to today's limits."""
        if self._has_landed(offer):
            return True
        context = self._context
        today = await read_blobs(context.repo, as_overlay(offer.changes))
        if any(change.before != today[change.path] for change in offer.changes):
            return False
        changes = _without_lock_files(offer.changes)
        problem = audit_changes(changes, context.task, context.secrets.leaked_by) or await self._audit_limits(changes)
        return not problem

    async def commit(self, patch: Patch) -> RunContext:
        """Return the context for a commit that has the lead's patch."""
        if self._committed and self._committed.changes == patch.changes:
            return self._committed.context
        return await commit_lead(self._context, () if self._has_landed(patch) else patch.changes)

    @property
    def _cache_key(self) -> list[object]:
        # The selected files are left out, so that a sample, each batch of `limit` and each shard get the same lead.
        job = replace(self._job, rights="", brief=replace(self._job.brief, about_run=""))
        task = self._context.task
        return ["lead", task.name, task.include, task.exclude, self._context.driver.request_key(job)]

    def _has_landed(self, patch: Patch) -> bool:
        """Whether the commit already has each file that the lead wrote, perhaps with an editor's later changes."""
        freshness = self._freshness
        changes = _without_lock_files(patch.changes)
        for change in changes:
            committed = freshness.committed_version(change.path)
            if not freshness.descends_from(change.path, committed, freshness.version_of(change.after)):
                return False
        return bool(changes)

    async def _validate(self, patch: Patch) -> Problem | None:
        """Find a problem that would make every editor fail, while the lead can still fix it."""
        changes = patch.changes
        if problem := patch.problem or await self._audit_limits(changes):
            return problem
        if any(is_manifest(change.path) for change in changes):
            return await self._commit_and_install(changes)
        self._committed = _Committed(changes, await commit_lead(self._context, changes))
        return await self._check_new_files(changes)

    async def _audit_limits(self, changes: Sequence[Change]) -> Problem | None:
        """Find a change to a forbidden file, a change that undoes `before`, or an edit outside `scope: lines`."""
        context, listing = self._context, self._shared.plan.listing
        if problem := self._rights.audit(changes):
            return problem
        tree = replace(Tree.of_changes(changes), committed_changes=context.before)
        if why := await why_before_is_undone(context.before, tree):
            return Problem(kind="check_failed", message=why)
        if context.task.scope != "lines" or not listing.merge_base or not changes:
            return None
        based = await with_bases([Source(change.path, change.before) for change in changes], context.repo, listing)
        sources = await with_diffs(based.values(), context.repo, context.scratch)
        return audit_draft(Unit(tuple(sources.values())), changes, context.task, context.secrets.leaked_by)

    async def _commit_and_install(self, changes: Draft) -> Problem | None:
        """Commit changes that include a manifest, and make sure that `setup` succeeds with them."""
        fixer = Fixer(self._shared.runner)
        tree = replace(Tree.of_changes(changes), is_final=True)
        # `setup` may need the lock file that `fix` writes for the manifest.
        changes = (*changes, *(await fixer.run_fix(tree)).lock_files.values())
        self._committed = _Committed(changes, await commit_lead(self._context, changes))
        if not self._context.task.setup:
            return None
        try:
            # Lending a workspace runs `setup`.
            async with self._committed.context.workspaces.lend(None, {}):
                return None
        except RunnerError as error:
            failure = await self._shared.runner.commands.failure_of_setup(error, fixer.check, tree)
            return failure.problem()

    async def _check_new_files(self, changes: Draft) -> Problem | None:
        """Give the lead one chance to fix what the early checks say about its new files. The final pass decides."""
        task = self._context.task
        new_files = {change.path: UnitState.of_change(change) for change in changes if not change.before}
        if not (new_files and task.checks_buckets and task.retries) or self._has_retried_for_check:
            return None
        other_edits = as_overlay(change for change in changes if change.before)
        failure = await EarlyPass(self._shared.runner, other_edits).test(new_files)
        if not failure or not failure.names_a_line:
            return None
        self._has_retried_for_check = True
        return failure.problem()


def needs_of(blocked: Collection[UnitState]) -> list[str]:
    """Return the reasons and the notes of the editors that declined to finish these units, each only once."""
    names_by_reason: dict[str, list[str]] = {}
    for state in blocked:
        assert state.declined
        names_by_reason.setdefault(state.declined.message, []).append(state.unit.name)
    reasons = [f"{some_of(names)}: {reason}" for reason, names in names_by_reason.items()]
    notes = dict.fromkeys(note for state in blocked for note in state.patch.notes)
    return [*reasons, *notes]


def _without_lock_files(changes: Iterable[Change]) -> list[Change]:
    """Return the changes that the subagent wrote itself."""
    return [change for change in changes if not is_lock_file(change.path)]
