"""A commit's tree with changes made to it, built through the API and checked against git's own ids."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from github import InputGitTreeElement
from github.GitCommit import GitCommit
from github.GitTree import GitTree

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.delivery import Refusal, has_utf8_name
from split_merge.model.batches import batches
from split_merge.model.files import Blob, Change, is_utf8

# GitHub gives up on a tree of very many entries, and a repository has only 1,000 requests an hour.
BATCH_FILES = 400
BATCH_BYTES = 8_000_000
SMALLEST_BATCH = 25
MOST_UPLOADS = 200
DIRECTORY = "040000"


class _TreeItem(NamedTuple):
    mode: str
    object_id: str


def check_committable(changes: Sequence[Change]) -> None:
    if workflows := [change.path for change in changes if change.path.lower().startswith(".github/workflows/")]:
        raise Refusal("a job may not change workflow files", workflows)
    if not_utf8 := [change.path for change in changes if not has_utf8_name(change.path)]:
        raise Refusal("GitHub's API takes only names in UTF-8", not_utf8)
    if len(_uploads(changes)) > MOST_UPLOADS:
        raise Refusal(f"more than {MOST_UPLOADS} files are not UTF-8, and each of those takes a request of its own")


def build_tree(client: GitHubClient, parent: GitCommit, changes: Sequence[Change]) -> GitTree:
    directories = {str(directory) for change in changes for directory in PurePosixPath(change.path).parents}
    directories |= {change.path for change in changes if change.before is None}
    entry = partial(_entry, algorithm="sha1" if len(parent.sha) == 40 else "sha256")

    listing = _listing(client, parent.tree.sha, directories)
    deleted = {change.path for change in changes if change.after is None}
    files = _files(listing)
    mismatched = []
    for change in changes:
        if files.get(change.path) != entry(change.before) or _is_blocked(change, listing, deleted):
            mismatched.append(change.path)
    if mismatched:
        raise Refusal("these edits were not made to the files that the head commit has", mismatched)

    blobs = _upload(client, _uploads(changes))
    tree = parent.tree
    for step in _in_order(changes, listing):
        for batch in batches(step, _size, BATCH_BYTES, BATCH_FILES):
            tree = _extend(client, tree, [_element(change, blobs) for change in batch])

    files = _files(_listing(client, tree.sha, directories))
    if altered := [change.path for change in changes if files.get(change.path) != entry(change.after)]:
        raise Refusal("GitHub did not store the bytes that were verified", altered)
    return tree


def _entry(blob: Blob | None, algorithm: str) -> _TreeItem | None:
    if blob is None:
        return None
    git_object = b"blob %d\0%b" % (len(blob.content), blob.content)
    return _TreeItem(blob.mode, hashlib.new(algorithm, git_object).hexdigest())


def _files(listing: Mapping[str, _TreeItem]) -> dict[str, _TreeItem]:
    return {path: item for path, item in listing.items() if item.mode != DIRECTORY}


def _is_blocked(change: Change, listing: Mapping[str, _TreeItem], deleted: set[str]) -> bool:
    """Whether a new file collides with an entry that stays: a file where it needs a directory, or the reverse."""
    if change.before:
        return False
    above = [str(parent) for parent in PurePosixPath(change.path).parents if str(parent) in listing]
    below = [path for path in listing if path.startswith(f"{change.path}/")] if change.path in listing else []
    return any(listing[path].mode != DIRECTORY and path not in deleted for path in above + below)


def _in_order(changes: Sequence[Change], listing: Mapping[str, _TreeItem]) -> list[Sequence[Change]]:
    """If a file becomes a directory or the reverse, delete first: GitHub promises no order within a request."""
    deletions = [change for change in changes if change.after is None]
    writes = [change for change in changes if change.after]
    deleted = {change.path for change in deletions}
    for change in writes:
        replaces_directory = change.before is None and change.path in listing
        if replaces_directory or any(str(parent) in deleted for parent in PurePosixPath(change.path).parents):
            return [deletions, writes]
    return [changes]


def _listing(client: GitHubClient, tree_id: str, directories: set[str], prefix: str = "") -> dict[str, _TreeItem]:
    """List a tree, or at least the `directories` in it. GitHub cuts a listing short at 100,000 entries or 7 MB."""
    tree = client.persist(lambda: client.repository.get_git_tree(tree_id, recursive=True))
    if not tree.truncated:
        return {prefix + item.path: _TreeItem(item.mode, item.sha) for item in tree.tree}
    listing = {}
    for item in client.persist(lambda: client.repository.get_git_tree(tree_id)).tree:
        path = prefix + item.path
        listing[path] = _TreeItem(item.mode, item.sha)
        if item.mode == DIRECTORY and path in directories:
            listing |= _listing(client, item.sha, directories, f"{path}/")
    return listing


def _uploads(changes: Sequence[Change]) -> set[bytes]:
    """The contents that cannot travel as text inside a tree."""
    contents = (change.after.content for change in changes if change.after)
    return {content for content in contents if not content or b"\0" in content or not is_utf8(content)}


def _upload(client: GitHubClient, contents: set[bytes]) -> dict[bytes, str]:
    ids: dict[bytes, str] = {}
    for content in contents:
        if ids:
            client.pace.sleep(1)  # GitHub allows 80 such writes a minute.
        encoded = base64.b64encode(content).decode()
        ids[content] = client.persist(partial(client.repository.create_git_blob, encoded, "base64")).sha
    return ids


def _size(change: Change) -> int:
    return len(change.after.content) if change.after else 0


def _element(change: Change, blobs: Mapping[bytes, str]) -> InputGitTreeElement:
    if change.after is None:
        return InputGitTreeElement(change.path, "100644", "blob", sha=None)
    if change.after.content in blobs:
        return InputGitTreeElement(change.path, change.after.mode, "blob", sha=blobs[change.after.content])
    return InputGitTreeElement(change.path, change.after.mode, "blob", content=change.after.content.decode())


def _extend(client: GitHubClient, base: GitTree, elements: list[InputGitTreeElement]) -> GitTree:
    try:
        return client.persist(lambda: client.repository.create_git_tree(elements, base))
    except Fault as fault:
        # With these statuses GitHub says that building the tree took too long.
        if fault.status not in (422, 502, 504) or len(elements) <= SMALLEST_BATCH:
            raise
    half = len(elements) // 2
    return _extend(client, _extend(client, base, elements[:half]), elements[half:])
