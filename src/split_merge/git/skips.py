"""Which files are not worth a subagent. A pull request has no say in that beyond what its files really are."""

import posixpath
import re
from collections.abc import Collection

from split_merge.git.attributes import attribute_files, check_attributes, read_attributes
from split_merge.git.generated import has_generated_name
from split_merge.git.listing import Listing
from split_merge.git.repo import Repo
from split_merge.model.files import Source, is_binary
from split_merge.model.result import SkipReason

_LOCK_FILE = re.compile(
    r".*\.lock|.*\.lockfile|.*\.lockb|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|packages\.lock\.json"
    r"|go\.sum|go\.work\.sum|Package\.resolved|\.terraform\.lock\.hcl|pylock(\..+)?\.toml"
)
_ATTRIBUTES: dict[tuple[str, str], SkipReason] = {
    ("linguist-generated", "set"): "generated",
    ("linguist-generated", "true"): "generated",
    ("binary", "set"): "binary",
}


def by_name_and_mode(path: str, mode: str) -> SkipReason | None:
    name = posixpath.basename(path)
    if mode == "120000":
        return "symlink"
    if mode == "160000":
        return "submodule"
    if _LOCK_FILE.fullmatch(name):
        return "lock_file"
    return "generated" if has_generated_name(path) else None


def by_content(content: bytes) -> SkipReason | None:
    if is_binary(content):
        return "binary"
    if re.fullmatch(rb"version https://git-lfs\.github\.com/spec/v1\n(ext-\S+ \S+\n)*oid \S+\nsize \d+\n?", content):
        return "lfs"
    return None


async def by_attributes(repo: Repo, listing: Listing, paths: Collection[str]) -> dict[str, SkipReason]:
    """What `.gitattributes` marks: on a pull request, that of the base."""
    store, base = repo.store, repo.trusted_base
    entries = await store.entries(base) if base else listing.entries
    if not paths or not (files := attribute_files(entries)):
        return {}
    found = await read_attributes(store, files, paths, {name for name, _ in _ATTRIBUTES})
    return {path: _ATTRIBUTES[pair] for path, pairs in found.items() for pair in pairs.items() if pair in _ATTRIBUTES}


async def find_filtered(repo: Repo, sources: Collection[Source]) -> list[str]:
    """The files that differ on disk from what git stores, though git calls them unchanged.

    A filter does that, such as one that strips a notebook's outputs, and so do the index's flags `assume-unchanged`
    and `skip-worktree`. A job is about a commit, so there what git stores is all there is.
    """
    stored = {source.path: source.content for source in sources if source.blob}
    if repo.trigger or not stored:
        return []
    git = repo.checkout.git
    suspects = {
        path for path, found in (await check_attributes(git, stored, "filter")).items() if found["filter"] != "unset"
    }
    suspects |= stored.keys() & {
        record[2:] for record in await git.records("ls-files", "-v", "-z") if record[0] in "hsS"
    }
    files = {path: repo.checkout.root / path for path in suspects}
    return [path for path, file in files.items() if file.is_file() and not _same_text(file.read_bytes(), stored[path])]


def _same_text(one: bytes, other: bytes) -> bool:
    return one.replace(b"\r\n", b"\n") == other.replace(b"\r\n", b"\n")
