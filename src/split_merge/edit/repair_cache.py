"""Caches a run's repair, and the failures that the joint repair could not fix.

The repair is what the joint repair did, and what editors did to files that were not planned for them. A cached repair
is offered only after a failure, so it never enters a patch that passes without it.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from split_merge.cache.keys import identity
from split_merge.edit.check import Failure
from split_merge.edit.rights import Rights
from split_merge.edit.shared_state import SharedState
from split_merge.edit.unit_state import UnitState, drafted
from split_merge.git.patches import merge_three
from split_merge.git.selection import read_blobs
from split_merge.model.files import Blob, Change, hash_of
from split_merge.model.patch import Patch
from split_merge.model.stored import StoredLookup, StoredWork
from split_merge.model.values import fingerprint


class CachedRepair(NamedTuple):
    patch: Patch
    joint_paths: Collection[str]
    """The files that a joint repair changed."""


class RepairCache:
    def __init__(self, shared: SharedState) -> None:
        self._shared, self._context = shared, shared.context
        self._entries, self._freshness = shared.cache.entries, shared.cache.freshness

    def store(self, joint_paths: Collection[str], diagnosis: str | None) -> None:
        """Cache the repair as the units now have it. Without a diagnosis, the editors' notes are kept with it."""
        states = self._shared.states
        changes = [change for state in drafted(states).values() for change in _repair_of(state)]
        if not changes:
            return
        repaired = [state for state in states.values() if state.files_before_repair is not None]
        notes = [diagnosis] if diagnosis else [note for state in repaired for note in state.patch.notes]
        entry = StoredWork.of(changes, with_old=True, notes=list(dict.fromkeys(notes)), joint_paths=sorted(joint_paths))
        self._entries.put(self._key, entry)

    async def offer(self, rights: Rights) -> CachedRepair | None:
        """Return as much of the cached repair as fits today's files."""
        stored = self._entries.get(self._key, StoredWork)
        if not stored:
            return None
        tracked = self._shared.plan.listing.entries
        old_changes = [
            change
            for change in stored.whole_changes() or ()
            if change.path not in tracked or tracked[change.path].is_file
        ]
        today = await read_blobs(self._context.repo, [change.path for change in old_changes])
        today.update(self._shared.drafted_edits())
        changes = []
        for old_change in old_changes:
            change = await self._rebase(old_change, today[old_change.path])
            if change and not rights.audit([change]):
                changes.append(change)
        if not changes:
            return None
        return CachedRepair(Patch(tuple(changes), stored.notes, origin="cache"), stored.joint_paths)

    def failure_key(self, failure: Failure, progress: Sequence[int]) -> str:
        """Return a cache key for this failure of today's edits.

        The output is left out, since it holds times and temporary paths.
        """
        task, plan = self._context.task, self._shared.plan
        units = [*plan.units, *plan.unassigned.values()]
        return fingerprint(
            [
                [task.retries, task.budget, task.models, failure.check.name, failure.check.commands, progress],
                sorted({complaint.path for complaint in failure.all_complaints}),
                [identity(source) for unit in units for source in unit.sources],
                sorted((path, hash_of(blob)) for path, blob in self._shared.drafted_edits().items()),
                sorted((path, change.pinned) for path, change in self._context.prepared.items()),
            ]
        )

    async def store_hopeless(
        self, failure_keys: Iterable[str], diagnosis: str | None, lookups: Iterable[StoredLookup]
    ) -> None:
        """Note that the joint repair got no further with these failures, so that no later run pays for them again."""
        entry = StoredWork(notes=(diagnosis,) if diagnosis else (), seen=await self._freshness.snapshot(lookups))
        for failure_key in failure_keys:
            self._entries.put([*self._key, failure_key], entry)

    async def find_hopeless(self, failure_key: str) -> Sequence[str] | None:
        """Return the joint repair's notes on a failure that it could not fix.

        Return None if there is no such entry, or if a file that the subagent read has changed since.
        """
        stored = self._entries.get([*self._key, failure_key], StoredWork)
        if stored and await self._freshness.lookups_unchanged(stored.seen):
            return stored.notes
        return None

    async def _rebase(self, change: Change, today: Blob | None) -> Change | None:
        """Move a change onto today's version of its file. Return None if it conflicts, or is already there."""
        after = change.after
        if today != change.before:
            if not (today and change.before and after):
                return None
            git, scratch = self._context.repo.checkout.git, self._context.scratch
            after = await merge_three(after, change.before, today, git, scratch)
            if not after:
                return None
        return Change.between(change.path, today, after, change.summary) if after != today else None

    @property
    def _key(self) -> list[object]:
        # The failure and the commit are left out, so that a repair outlives a rebase. The final pass tests it anew.
        task, rules = self._context.task, self._context.loaded.rules
        rules_digest = rules.digest if rules else ""
        return ["repair", task.name, task.include, task.exclude, rules_digest, self._shared.hooks.cache_identity]


def _repair_of(state: UnitState) -> list[Change]:
    """Return the changes that the repair has made to a unit's files."""
    before = state.files_before_repair
    if before is None:
        return []
    summaries = {change.path: change.summary for change in state.patch.changes}
    return [
        Change.between(path, before[path], blob, summaries.get(path))
        for path, blob in state.files_before_fix.items()
        if blob != before[path]
    ]
