"""Patches between blobs, made in a repository of their own so that no setting or attribute can shape them."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from split_merge.git.command import Git, GitError, c_quoted, commit_stream, file_command, make_repository
from split_merge.model.batches import batches
from split_merge.model.diff import Touched, hunks_of, text_lines
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Blob, Change, as_text
from split_merge.process.scratch import Scratch

_BATCH_BYTES = 4_000_000
_FORMAT = ("--text", "--full-index", "--no-renames", "--diff-algorithm=myers", "--indent-heuristic", "--unified=3")


async def make_patches(
    changes: Collection[Change], git: Git, scratch: Scratch, renames: Mapping[str, str] | None = None
) -> dict[str, bytes]:
    """Each change as `git apply` takes it, by path, in git's order.

    `renames` gives the old path of each file that moved. Its patch is under the new path, and the old one's is empty.
    """
    by_path = {change.path: change for change in changes}
    moves = {new: old for new, old in (renames or {}).items() if _is_move(by_path.get(old), by_path.get(new))}
    # git would pair files by likeness. These pairs are known, so each is compared in place and given its header after.
    for new, old in moves.items():
        by_path[new] = replace(by_path[new], before=by_path[old].before)
        by_path[old] = replace(by_path[old], before=None)
    patches = await _diff(by_path.values(), git, scratch)
    return patches | {new: _as_rename(patches[new], old, new) for new, old in moves.items()}


async def kept_lines(
    versions: Mapping[str, tuple[Blob | None, Blob | None]], git: Git, scratch: Scratch
) -> dict[str, dict[int, int]]:
    """For each pair of an old and a new version, the old number of every line that git's diff keeps, by new number."""
    # Numbers stand in for the names, which need not fit in one tree.
    changes = {
        name: Change(str(number), _plain_lines(old), _plain_lines(new), None)
        for number, (name, (old, new)) in enumerate(versions.items())
    }
    patches = await _diff(changes.values(), git, scratch)
    kept = {}
    for name, change in changes.items():
        length = change.after.content.count(b"\n") if change.after else 0
        kept[name] = Touched.by(as_text(hunks_of(patches[change.path]))).kept_lines(length)
    return kept


def _plain_lines(blob: Blob | None) -> Blob:
    """The text in UTF-8 with every line ended alike, so that a diff sees only changes of words."""
    lines = text_lines(as_text(blob.content)) if blob else []
    return Blob("".join(line.removesuffix("\r") + "\n" for line in lines).encode())


async def merge_three(ours: Blob, base: Blob, theirs: Blob, git: Git, scratch: Scratch) -> Blob | None:
    """Join two edits of `base`. None if they conflict."""
    home = scratch.directory("merge")
    for name, blob in {"ours": ours, "base": base, "theirs": theirs}.items():
        (home / name).write_bytes(blob.content)
    make_repository(home / "git")
    try:
        return Blob(await git.private(home / "git", home)("merge-file", "-p", "ours", "base", "theirs"), theirs.mode)
    except GitError:
        return None


def _is_move(old: Change | None, new: Change | None) -> bool:
    return bool(old and new and old.before and not old.after and new.after and not new.before)


def _as_rename(patch: bytes, old: str, new: str) -> bytes:
    a, b, hunks = _spelled(f"a/{old}"), _spelled(f"b/{new}"), hunks_of(patch)
    header = patch.removesuffix(hunks).splitlines()
    lines = [
        b"diff --git %s %s" % (a, b),
        *(line for line in header if line.startswith((b"old mode ", b"new mode "))),
        b"rename from %s\nrename to %s" % (_spelled(old), _spelled(new)),
        *(line for line in header if line.startswith(b"index ")),
        b"--- %s\n+++ %s\n%s" % (a, b, hunks) if hunks else b"",
    ]
    return b"\n".join(lines)


def _spelled(path: str) -> bytes:
    return c_quoted(path) if re.search(r'[\x00-\x20"\\]', path) else os.fsencode(path)


async def _diff(changes: Collection[Change], git: Git, scratch: Scratch) -> dict[str, bytes]:
    patches = dict.fromkeys(sorted((change.path for change in changes), key=os.fsencode), b"")
    for batch in batches((change for change in changes if change.before != change.after), _size, _BATCH_BYTES):
        repository = await _before_and_after(batch, git, scratch)
        output = await repository("diff-tree", "-r", "-p", *_FORMAT, "HEAD^", "HEAD")
        # Every line of content carries a prefix, so only a header can start like this.
        pieces = re.split(rb"(?m)^(?=diff --git )", output)[1:]
        if len(pieces) != len(batch):
            raise SplitMergeError("These edits fit in no one tree: a path is a file in one and a directory in another.")
        patches.update(zip(sorted((change.path for change in batch), key=os.fsencode), pieces, strict=True))
    return patches


async def reproduces(patch: bytes, changes: Collection[Change], git: Git, scratch: Scratch) -> bool:
    """Whether `patch` makes exactly these changes. Comparing texts would tie a result to one version of git."""
    if not changes:
        return not patch
    repository = await _before_and_after(changes, git, scratch)
    try:
        await repository("read-tree", "HEAD^")
        await repository("apply", "--cached", "--whitespace=nowarn", stdin=patch)
    except GitError:
        return False
    return await repository.line("write-tree") == await repository.line("rev-parse", "HEAD^{tree}")


async def _before_and_after(changes: Collection[Change], git: Git, scratch: Scratch) -> Git:
    path = scratch.directory("patch")
    make_repository(path)
    repository = git.private(path)
    before = commit_stream(file_command(change.path, change.before) for change in changes if change.before)
    after = commit_stream([b"deleteall\n", *(file_command(one.path, one.after) for one in changes if one.after)])
    quick = repository.with_config([("core.compression", "0"), ("fastimport.unpackLimit", "0")])
    await quick("fast-import", "--quiet", "--depth=0", stdin=before + after)
    return repository


def _size(change: Change) -> int:
    return sum(len(blob.content) for blob in (change.before, change.after) if blob)
