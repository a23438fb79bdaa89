"""Writing verified changes into the checkout: the one place that does."""

import difflib
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from split_merge.git.checkout import Checkout, behind_link
from split_merge.git.staging import Staging, has_content
from split_merge.git.writing import FileState, write_files
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Change, hash_of, lines_of
from split_merge.model.values import some_of
from split_merge.process.scratch import Scratch

_LINKED = "these paths now go through a symbolic link: {}."
_OUTSIDE = "these files are outside the sparse checkout: {}. Bring them in with `git sparse-checkout add`."
_CHANGED = (
    "these files are not as the run found them: {}. Check out the commit that it ran on, or run again; what did not "
    "change comes from the cache."
)
_UNSEEN = (
    "these files hold content that git does not store, such as the outputs that a filter strips from a notebook, and "
    "the edits would destroy it: {}. Make their edits by hand from changes.patch, or move them away and `git restore` "
    "them first."
)


class Stale(SplitMergeError):
    """The checkout is not what the changes were made for."""


@dataclass
class _Inspection:
    due: list[Change] = field(default_factory=list)
    stale: dict[str, set[str]] = field(default_factory=dict)
    """The paths that cannot be written, under the reason."""
    own_endings: dict[str, bytes] = field(default_factory=dict)
    """The new content of each file whose line endings are its author's rather than git's."""


async def find_stale(changes: Mapping[str, Change], checkout: Checkout, scratch: Scratch) -> set[str]:
    """The paths for which `apply_changes` would raise `Stale`."""
    inspection = await _inspect(changes, checkout, Staging(checkout, scratch))
    return {path for paths in inspection.stale.values() for path in paths}


async def apply_changes(changes: Mapping[str, Change], checkout: Checkout, scratch: Scratch) -> list[str]:
    """Write all changes or none, and give the paths written. A file that already has its new content is left alone."""
    if damaged := [change.path for change in changes.values() if not change.intact]:
        raise SplitMergeError(f"Nothing was written: these edits are not the verified ones: {some_of(damaged)}.")
    staging, root = Staging(checkout, scratch), checkout.root
    inspection = await _inspect(changes, checkout, staging)
    for reason, paths in inspection.stale.items():
        if paths:
            raise Stale(f"Nothing was written: {reason.format(some_of(paths))}")
    if not (due := inspection.due):
        return []
    checked_out = await staging.check_out({change.path: change.after for change in due})
    files: dict[Path, FileState | None] = {}
    for change in due:
        if not change.after:
            files[root / change.path] = None
            continue
        new = FileState.read(checked_out / change.path)
        permissions = _permissions(change, root) if change.before else new.permissions
        files[root / change.path] = FileState(inspection.own_endings.get(change.path, new.content), permissions)
    # From here on, "Interrupted" would leave the user to guess whether the files were written.
    with anyio.CancelScope(shield=True):
        try:
            write_files(files)
        except OSError as error:
            raise SplitMergeError(f"Nothing was written: {error}") from None
        if wrong := await staging.differing({path: change.after for path, change in changes.items()}):
            raise SplitMergeError(f"Written, but a git filter or another program has since altered {some_of(wrong)}.")
    return [change.path for change in due]


async def _inspect(changes: Mapping[str, Change], checkout: Checkout, staging: Staging) -> _Inspection:
    root = checkout.root
    found = _Inspection()
    found.stale[_LINKED] = {path for path in changes if behind_link(root / path)}
    found.stale[_OUTSIDE] = await _outside_sparse_checkout(changes, checkout)
    reachable = {p: change for p, change in changes.items() if not any(p in paths for paths in found.stale.values())}
    moved_on = await staging.differing({path: change.before for path, change in reachable.items()})
    found.stale[_CHANGED] = await staging.differing({path: changes[path].after for path in moved_on})
    found.stale[_CHANGED] |= {path for path in reachable if _is_blocked_by_directory(path, changes, root)}
    for path, change in reachable.items():
        undone = path not in moved_on and hash_of(change.before) != hash_of(change.after)
        if undone or (path not in found.stale[_CHANGED] and _mode_is_due(change, root)):
            found.due.append(change)

    # That git would store a file as expected says nothing of the bytes that it would drop on the way.
    expected = {c.path: c.after if c.path in moved_on else c.before for c in found.due}
    converted = {path: blob for path, blob in expected.items() if blob and not has_content(root / path, blob)}
    fresh = await staging.check_out(converted)
    found.stale[_UNSEEN] = set()
    for path, blob in converted.items():
        on_disk = (root / path).read_bytes()
        if on_disk == (fresh / path).read_bytes():
            continue
        if on_disk.replace(b"\r\n", b"\n") != blob.content:
            found.stale[_UNSEEN].add(path)
        elif after := changes[path].after:
            found.own_endings[path] = _with_endings_of(on_disk, after.content)
    return found


def _is_blocked_by_directory(path: str, changes: Mapping[str, Change], root: Path) -> bool:
    """Whether a directory stands where a file is to be written, and holds a file that the changes do not delete."""
    if not changes[path].after or not (root / path).is_dir():
        return False
    inside = (file for file in (root / path).rglob("*") if file.is_symlink() or not file.is_dir())
    return any(file.relative_to(root).as_posix() not in changes for file in inside)


async def _outside_sparse_checkout(changes: Mapping[str, Change], checkout: Checkout) -> set[str]:
    """A file that a sparse checkout leaves out would pass for one that was deleted."""
    absent = {path for path, change in changes.items() if change.before and not (checkout.root / path).exists()}
    tagged = await checkout.git.records("ls-files", "-t", "-z") if absent else ()
    return absent.intersection(record[2:] for record in tagged if record[0] == "S")


def _with_endings_of(on_disk: bytes, content: bytes) -> bytes:
    """`content`, in which the lines from `on_disk` keep their endings and new lines get the commoner one."""
    old, new = lines_of(on_disk), lines_of(content.replace(b"\r\n", b"\n"))
    crlf, endings = on_disk.count(b"\r\n"), on_disk.count(b"\n")
    result = [line.replace(b"\n", b"\r\n") if 2 * crlf > endings else line for line in new]
    if crlf < endings:
        matcher = difflib.SequenceMatcher(None, [line.replace(b"\r\n", b"\n") for line in old], new)
        for source, target, size in matcher.get_matching_blocks():
            result[target : target + size] = old[source : source + size]
    return b"".join(result)


def _mode_is_due(change: Change, root: Path) -> bool:
    if not change.before or not change.after or change.before.mode == change.after.mode:
        return False
    return bool((root / change.path).stat().st_mode & stat.S_IXUSR) != (change.after.mode == "100755")


def _permissions(change: Change, root: Path) -> int:
    """Those that the file has. If it is to become executable, it does so for whoever may read it."""
    bits = stat.S_IMODE((root / change.path).stat().st_mode)
    if not _mode_is_due(change, root):
        return bits
    return bits & ~0o111 if bits & stat.S_IXUSR else bits | (bits & 0o444) >> 2
