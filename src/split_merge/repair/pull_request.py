"""Reads the change that broke the build: its files, the versions that it moved, and what its author says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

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
from split_merge.repair.dependencies import Versions, can_read_versions, read_versions

_MOST_COMMITS = 20


class _Move(NamedTuple):
    """The versions of one dependency, in all the files in which they changed."""

    before: set[str]
    after: set[str]


@dataclass(frozen=True)
class PullRequestChange:
    """The change in a pull request, or on a local branch. With `--all` there is no base, and the change is empty."""

    changes: Sequence[Change] = ()
    """From the merge base to the head."""
    diffs: Mapping[str, bytes] = field(default_factory=dict)
    """The diff of each text file, except for lock files, by path."""
    manifests: Mapping[str, Versions] = field(default_factory=dict)
    """What each of the head's manifests asks for, whether it changed or not."""
    description: str = ""
    """The title and description, or else the commit messages."""

    @cached_property
    def versions(self) -> tuple[VersionChange, ...]:
        """The dependencies that moved, direct ones first."""
        locked = _moved_versions([change for change in self.changes if is_lock_file(change.path)])
        required = _moved_versions([change for change in self.changes if not is_lock_file(change.path)])
        direct = {*required, *(name for manifest in self.manifests.values() for name in manifest)}
        # A lock file is more exact than a range, unless it holds several versions and so hides which one is in use.
        exact = {name: move for name, move in locked.items() if len(move.before) <= 1 and len(move.after) <= 1}
        moved = [
            VersionChange(name=name, before=_join(move.before), after=_join(move.after), direct=name in direct)
            for name, move in (locked | required | exact).items()
        ]
        return tuple(sorted(moved, key=lambda version: (not version.direct, version.name)))

    @property
    def may_remove_tests(self) -> bool:
        """Whether the change takes more lines out of test files than it puts in."""
        hunks = b"".join(hunks_of(diff) for path, diff in self.diffs.items() if is_test_file(path))
        return hunks.count(b"\n-") > hunks.count(b"\n+")

    @property
    def identity(self) -> str:
        """A fingerprint of the change that survives a rebase, so that the cached repair is found again.

        Context lines, indirect versions and the description all move with the base, and are left out. That cannot
        change a verdict, since a cached repair is tested by the final pass.
        """
        direct = [version for version in self.versions if version.direct] or self.versions
        edited = [path for path in sorted(self.diffs) if not can_read_versions(path)]
        return fingerprint([[(version.name, version.after) for version in direct], edited])


async def read_pull_request(repo: Repo, listing: Listing, scratch: Scratch) -> PullRequestChange:
    if not listing.merge_base:
        return PullRequestChange()
    store = repo.store
    old, new = await store.entries(listing.merge_base), listing.entries
    changed = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
    manifests = [path for path in new if can_read_versions(path) and not is_lock_file(path)]
    before = await _read_files(repo, old, changed)
    after = await _read_files(repo, new, [*changed, *manifests])
    changes = [Change.between(path, before.get(path), after.get(path)) for path in changed]
    diffable = [change for change in changes if _is_text(change) and not is_lock_file(change.path)]
    return PullRequestChange(
        changes,
        await make_patches(diffable, store.git, scratch, listing.old_names),
        {path: read_versions(path, after[path].content) for path in manifests if path in after},
        await _read_description(repo, listing.merge_base),
    )


def versions_in(path: str, blob: Blob | None) -> Versions:
    """Return the dependencies in a manifest or a lock file. Any other file, or a missing file, has none."""
    return read_versions(path, blob.content) if blob else {}


async def _read_files(repo: Repo, tree: Mapping[str, Entry], paths: Sequence[str]) -> dict[str, Blob]:
    """Read the paths that are regular files in the tree, and within the size limit."""
    entries = {path: tree[path] for path in paths if path in tree and tree[path].is_file}
    contents = await repo.store.whole_contents(entries.values())
    return {path: entry.as_blob(contents[entry.oid]) for path, entry in entries.items() if entry.oid in contents}


async def _read_description(repo: Repo, base: str) -> str:
    if repo.trigger and repo.trigger.description:
        return repo.trigger.description
    log = ("log", "--no-merges", "--no-show-signature", "--reverse", f"-{_MOST_COMMITS}", "--format=%B")
    return (await repo.store.git(*log, f"{base}..{repo.head}")).decode(errors="replace").strip()


def _is_text(change: Change) -> bool:
    return not any(is_binary(blob.content) for blob in (change.before, change.after) if blob)


def _moved_versions(changes: Sequence[Change]) -> dict[str, _Move]:
    """Return the dependencies whose versions these changes move, by name."""
    moves: dict[str, _Move] = {}
    for change in changes:
        old, new = versions_in(change.path, change.before), versions_in(change.path, change.after)
        for name in old.keys() | new.keys():
            if old.get(name) != new.get(name):
                move = moves.setdefault(name, _Move(set(), set()))
                move.before.update(old.get(name, ()))
                move.after.update(new.get(name, ()))
    return moves


def _join(versions: set[str]) -> str | None:
    return ", ".join(sorted(versions)) or None
