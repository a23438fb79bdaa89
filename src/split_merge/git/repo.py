"""The one commit that a run works on, whatever happens to the checkout meanwhile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from split_merge.git import history
from split_merge.git.checkout import Checkout
from split_merge.git.command import file_command
from split_merge.git.listing import Listing, lineage
from split_merge.git.merging import commit_both_sides
from split_merge.git.store import Store
from split_merge.git.survey import Survey, take_survey
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.model.trigger import Trigger
from split_merge.model.values import some_of


@dataclass(frozen=True)
class Selector:
    """The selection that was asked for. With nothing set, it is the event's change, else the default branch's."""

    paths: Sequence[Path] = ()
    """Absolute."""
    base: str | None = None
    everything: bool = False
    staged: bool = False

    def __post_init__(self) -> None:
        if self.everything and (self.base or self.staged):
            raise SplitMergeError(f"{'--base' if self.base else '--staged'} and --all are two selections. Give one.")


@dataclass(frozen=True)
class Repo:
    store: Store
    trigger: Trigger | None
    head: str | None
    """None before the first commit."""
    commit: str
    """`head`, or on a laptop a private commit on top of it that holds the uncommitted work."""
    trusted_base: str | None
    """Where the rules come from when the head is only proposed, and so must not set them."""
    survey: Survey
    outputs: tuple[str, ...] = ()
    """The files and directories of the run's own result folder, if that is in the work tree."""
    original: str | None = None
    """What `commit` was before the first `with_changes`."""

    @classmethod
    async def take(
        cls, store: Store, trigger: Trigger | None, *, staged: bool = False, index: str | None = None
    ) -> Self:
        """`staged` takes the index alone. `index` is the one that git is about to commit, if it told a hook of one."""
        survey = await take_survey(store.checkout)
        if trigger:
            commit = await history.find_or_fetch(store, trigger.head)
            trusted_base = await history.event_base(store, trigger) if trigger.proposed else None
            return cls(store, trigger, commit, commit, trusted_base, survey)
        head = await store.checkout.git.commit("HEAD")
        own = store.checkout.own / "index"
        if staged:
            commit = await store.commit_work_tree(head, {}, store.checkout.root / (index or own))
        else:
            commit = head if head and not survey.dirty else await store.commit_work_tree(head, survey.dirty, own)
        return cls(store, None, head, commit, None, survey)

    async def with_changes(self, changes: Iterable[Change]) -> Self:
        """The repository at a private commit that has these changes. They add no file to a selected change."""
        # Deletions go first. Deleting a file that has become a directory would take the new files along.
        ordered = sorted(changes, key=lambda change: bool(change.after))
        files = (file_command(change.path, change.after) for change in ordered)
        commit = await self.store.git.private(self.store.path).import_commit(self.commit, files)
        return replace(self, commit=commit, original=self.original or self.commit)

    @property
    def checkout(self) -> Checkout:
        return self.store.checkout

    @property
    def untrusted(self) -> bool:
        """Whether this is a fork's code, in a job that has the repository's secrets and cache."""
        return bool(self.trigger and self.trigger.fork and self.trigger.privileged)

    def is_output(self, path: str) -> bool:
        return any(path == name or path.startswith(f"{name}/") for name in self.outputs)

    async def find_checkout_writes(self) -> Problem | None:
        differences = self.survey.differences(await take_survey(self.checkout))
        if changed := [path for path in differences if not self.is_output(path)]:
            message = f"The checkout changed during the run: {some_of(changed)}."
            return Problem(kind="checkout_modified", message=message)
        return None

    async def list_files(self, selector: Selector) -> Listing:
        merge_base = await self._merge_base(selector)
        await self.store.fetch_missing_blobs(self.commit, merge_base)
        entries = await self.store.entries(self.commit)
        merging = await self.checkout.git.commit("MERGE_HEAD") if selector.staged and not selector.base else None
        if merge_base and merging:
            listing = await self._list_merge(merge_base, merging)
        elif merge_base:
            listing = Listing(*await self.store.changes(merge_base, self.original or self.commit), merge_base, entries)
        else:
            listing = Listing(dict.fromkeys(entries), {}, None, entries)
        if not selector.paths:
            return listing
        chosen = {self._name(path) for path in selector.paths}
        paths = (*entries, *listing.paths, *listing.old_names.values())
        known = {".", *(name for path in paths for name in lineage(path))}
        if unknown := chosen - known:
            raise SplitMergeError(f"{min(unknown)} is not in the repository, or git ignores it. Check the path.")
        return listing.narrowed(lambda path: not chosen.isdisjoint(lineage(path)))

    async def _list_merge(self, ours: str, theirs: str) -> Listing:
        """List what a staged merge adds to the work of its two parents."""
        store, staged = self.store, self.original or self.commit
        paths, old_names = await store.changes(await commit_both_sides(store, ours, theirs), staged)
        listing = Listing(paths, old_names, ours, await store.entries(self.commit))
        merged, parents = await store.entries(staged), (await store.entries(ours), await store.entries(theirs))
        return listing.narrowed(lambda path: all(merged.get(path) != parent.get(path) for parent in parents))

    def _name(self, path: Path) -> str:
        if (name := self.checkout.locate(path)) is None:
            raise SplitMergeError(f"{path} is outside the repository at {self.checkout.root}.")
        return name

    async def _merge_base(self, selector: Selector) -> str | None:
        if selector.staged and not selector.base:
            return self.head
        if selector.everything or (selector.paths and not selector.base):
            return None
        if not self.head:
            raise SplitMergeError("The repository has no commit to compare with. Give a PATH or --all.")
        if self.trigger and not selector.base:
            name, base = "the base", await self._event_base(self.trigger)
        else:
            name = selector.base or await self.checkout.default_branch()
            base = await self._named_base(name)
        return await history.merge_base(self.store, base, self.head, may_fetch=bool(self.trigger), name=name)

    async def _event_base(self, trigger: Trigger) -> str:
        if base := self.trusted_base or await history.event_base(self.store, trigger):
            return base
        raise SplitMergeError(
            f"This {trigger.event} event describes no change. Set `all`, `paths` or `base` to select files."
        )

    async def _named_base(self, name: str) -> str:
        # A fresh clone has at most one local branch.
        if base := await self.checkout.git.commit(name) or await self.checkout.git.commit(f"origin/{name}"):
            return base
        unknown = f"--base {name}: no such branch, tag or commit."
        if not self.trigger:
            raise SplitMergeError(f"{unknown} Check the name, or run `git fetch`.")
        try:
            return await history.find_or_fetch(self.store, name.removeprefix("origin/"))
        except history.MissingHistory as error:
            raise SplitMergeError(f"{unknown} Check the name. {error}") from None
