"""The change that broke the build: its files, the versions that it moved, and what its author says of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from split_merge.edit.manifests import is_lock_file
from split_merge.git.listing import Listing
from split_merge.git.patches import make_patches
from split_merge.git.repo import Repo
from split_merge.git.store import Entry
from split_merge.model.diff import hunks_of
from split_merge.model.files import Blob, Change, is_binary
from split_merge.model.repair import VersionChange, is_test_file
from split_merge.model.values import fingerprint
from split_merge.process.scratch import Scratch
from split_merge.repair.dependencies import Versions, is_known, read_versions

_MOST_COMMITS = 20


@dataclass(frozen=True)
class Proposal:
    """A pull request, or on a laptop a branch. With `--all` there is no base, and it is empty."""

    changes: Sequence[Change] = ()
    """From the merge base to the head."""
    patches: Mapping[str, bytes] = field(default_factory=dict)
    """The diff of each text file, but for lock files."""
    manifests: Mapping[str, Versions] = field(default_factory=dict)
    """What each of the head's manifests asks for, whether it changed or not."""
    description: str = ""
    """The title and description, or else the commit messages."""

    @cached_property
    def versions(self) -> tuple[VersionChange, ...]:
        """The dependencies that moved, direct ones first."""
        locked = _moved([change for change in self.changes if is_lock_file(change.path)])
        asked = _moved([change for change in self.changes if not is_lock_file(change.path)])
        direct = {*asked, *(name for manifest in self.manifests.values() for name in manifest)}
        # A lock file is more exact than a range, unless it holds several versions and so hides which one is in use.
        exact = {name: pair for name, pair in locked.items() if max(map(len, pair)) == 1}
        moved = [
            VersionChange(name=name, before=_joined(old), after=_joined(new), direct=name in direct)
            for name, (old, new) in (locked | asked | exact).items()
        ]
        return tuple(sorted(moved, key=lambda version: (not version.direct, version.name)))

    @property
    def shortens_tests(self) -> bool:
        """Whether the change takes more lines out of test files than it puts in, and so may remove tests."""
        hunks = b"".join(hunks_of(patch) for path, patch in self.patches.items() if is_test_file(path))
        return hunks.count(b"\n-") > hunks.count(b"\n+")

    @property
    def identity(self) -> str:
        """Name the change in a way that survives a rebase, so that its cached repair is found again.

        Context lines, indirect versions and the description all move with the base, and are left out. That cannot
        change a verdict, since a cached repair is only a proposal to the final pass.
        """
        direct = [version for version in self.versions if version.direct] or self.versions
        edited = [path for path in sorted(self.patches) if not is_known(path)]
        return fingerprint([[(version.name, version.after) for version in direct], edited])


async def read_proposal(repo: Repo, listing: Listing, scratch: Scratch) -> Proposal:
    if not listing.merge_base:
        return Proposal()
    store = repo.store
    old, new = await store.entries(listing.merge_base), listing.entries
    changed = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
    manifests = [path for path in new if is_known(path) and not is_lock_file(path)]
    before = await _read_files(repo, old, changed)
    after = await _read_files(repo, new, [*changed, *manifests])
    changes = [Change.between(path, before.get(path), after.get(path)) for path in changed]
    shown = [change for change in changes if _is_text(change) and not is_lock_file(change.path)]
    return Proposal(
        changes,
        await make_patches(shown, store.git, scratch, listing.old_names),
        {path: read_versions(path, after[path].content) for path in manifests if path in after},
        await _description(repo, listing.merge_base),
    )


def versions_in(path: str, blob: Blob | None) -> Versions:
    return read_versions(path, blob.content) if blob else {}


async def _read_files(repo: Repo, tree: Mapping[str, Entry], paths: Sequence[str]) -> dict[str, Blob]:
    """Read those of the paths that are files in the tree, and within the size limit."""
    entries = {path: tree[path] for path in paths if path in tree and tree[path].is_file}
    contents = await repo.store.whole_contents(entries.values())
    return {path: entry.as_blob(contents[entry.oid]) for path, entry in entries.items() if entry.oid in contents}


async def _description(repo: Repo, base: str) -> str:
    if repo.trigger and repo.trigger.description:
        return repo.trigger.description
    log = ("log", "--no-merges", "--no-show-signature", "--reverse", f"-{_MOST_COMMITS}", "--format=%B")
    return (await repo.store.git(*log, f"{base}..{repo.head}")).decode(errors="replace").strip()


def _is_text(change: Change) -> bool:
    return not any(is_binary(blob.content) for blob in (change.before, change.after) if blob)


def _moved(changes: Sequence[Change]) -> dict[str, tuple[set[str], set[str]]]:
    """Find, for each dependency, its versions in these files before and after the change, if they differ."""
    moved: dict[str, tuple[set[str], set[str]]] = {}
    for change in changes:
        old, new = versions_in(change.path, change.before), versions_in(change.path, change.after)
        for name in old.keys() | new.keys():
            was, now = old.get(name, set()), new.get(name, set())
            if was != now:
                before, after = moved.setdefault(name, (set(), set()))
                before |= was
                after |= now
    return moved


def _joined(versions: set[str]) -> str | None:
    return ", ".join(sorted(versions)) or None
