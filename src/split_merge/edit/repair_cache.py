"""Keeping a run's repair in the cache. It is offered only to a failure, so it never enters a patch that passes."""

from collections.abc import Collection, Iterable, Sequence

from split_merge.cache.keys import identity
from split_merge.edit.check import Rejection
from split_merge.edit.rights import Rights
from split_merge.edit.state import drafted, edits_of
from split_merge.edit.work import Work
from split_merge.git.patches import merge_three
from split_merge.git.selection import read_blobs
from split_merge.model.files import Change, hash_of
from split_merge.model.patch import Patch
from split_merge.model.stored import Seen, StoredWork
from split_merge.model.values import fingerprint


class RepairCache:
    """The repair is what joint repairs did, and what editors did to files that the plan gave to none of them."""

    def __init__(self, work: Work) -> None:
        self._work, self._context, self._entries = work, work.context, work.cache.entries

    def store(self, joint_paths: Collection[str], notes: Sequence[str]) -> None:
        changes = []
        for state in drafted(self._work.states).values():
            summaries = {change.path: change.summary for change in state.patch.changes}
            for path, blob in state.unfixed_files.items():
                if state.files_before_repair is not None and blob != state.files_before_repair[path]:
                    changes.append(Change.between(path, state.files_before_repair[path], blob, summaries.get(path)))
        if changes:
            entry = StoredWork.of(changes, with_old=True, notes=notes, joint_paths=sorted(joint_paths))
            self._entries.put(self._key, entry)

    async def offer(self, rights: Rights) -> tuple[Patch, Collection[str]] | None:
        """Return as much of the last repair as fits today's files, and the files that a joint repair touched in it."""
        stored = self._entries.get(self._key, StoredWork)
        if not stored:
            return None
        context, tracked = self._context, self._work.plan.listing.entries
        edits = edits_of(drafted(self._work.states).values())
        wanted = [one for one in stored.whole_changes() or () if one.path not in tracked or tracked[one.path].is_file]
        today = await read_blobs(context.repo, [change.path for change in wanted]) | edits
        changes = []
        for change in wanted:
            now, after = today[change.path], change.after
            if now != change.before:
                if not (now and change.before and after):
                    continue
                after = await merge_three(after, change.before, now, context.repo.checkout.git, context.scratch) or now
            rebased = Change.between(change.path, now, after, change.summary)
            if now != after and not rights.audit([rebased]):
                changes.append(rebased)
        return (Patch(tuple(changes), stored.notes, origin="cache"), stored.joint_paths) if changes else None

    def failure_key(self, failure: Rejection, progress: Sequence[int]) -> str:
        """Return a cache key for this failure of these edits.

        The output is left out, since it holds times and temporary paths.
        """
        task, work = self._context.task, self._work
        units = [*work.plan.units, *work.plan.unnamed.values()]
        return fingerprint(
            [
                [task.retries, task.budget, task.models, failure.check.name, failure.check.commands, progress],
                sorted({one.path for one in (*failure.complaints, *failure.elsewhere)}),
                [identity(source) for unit in units for source in unit.sources],
                sorted((path, hash_of(blob)) for path, blob in edits_of(drafted(work.states).values()).items()),
                sorted((path, change.pinned) for path, change in self._context.prepared.items()),
            ]
        )

    async def store_hopeless(self, questions: Iterable[str], diagnosis: str | None, calls: Iterable[Seen]) -> None:
        """Note that the joint repair got no further with these failures, so that no later run pays for them again."""
        entry = StoredWork(notes=(diagnosis,) if diagnosis else (), seen=await self._work.cache.freshness.record(calls))
        for question in questions:
            self._entries.put([*self._key, question], entry)

    async def recall_hopeless(self, question: str) -> Patch | None:
        """Return what the joint repair said of a failure that it could not mend, unless what it read has changed."""
        stored = self._entries.get([*self._key, question], StoredWork)
        if stored and await self._work.cache.freshness.holds(stored.seen):
            return Patch(notes=stored.notes, origin="cache")
        return None

    @property
    def _key(self) -> list[object]:
        # The failure and the commit are left out, so that a repair outlives a rebase. The final pass tests it anew.
        task, rules = self._context.task, self._context.loaded.rules
        return [
            "repair",
            task.name,
            task.include,
            task.exclude,
            rules.digest if rules else "",
            self._work.hooks.identity,
        ]
