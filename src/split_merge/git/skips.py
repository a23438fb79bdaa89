"""Which files are not worth a subagent. A pull request has no say in that beyond what its files really are."""

import posixpath
import re
from collections.abc import Collection

from split_merge.git.command import nul_separated
from split_merge.git.listing import Listing
from split_merge.git.repo import Repo
from split_merge.model.files import UTF16_MARKS
from split_merge.model.result import SkipReason

_LOCK_FILE = re.compile(
    r".*\.lock|.*\.lockfile|.*\.lockb|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|packages\.lock\.json"
    r"|go\.sum|go\.work\.sum|Package\.resolved|\.terraform\.lock\.hcl|pylock(\..+)?\.toml"
)
_GENERATED_NAME = re.compile(r".*(\.min\.(js|css)|\.(js|css)\.map)")
_GENERATED_MARK = re.compile(rb"(?m)^\W*(@generated\b|.{0,40}[Gg]enerated .{0,120}DO NOT EDIT)")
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
    return "generated" if _GENERATED_NAME.fullmatch(name) else None


def by_content(content: bytes) -> SkipReason | None:
    if b"\0" in content[:8000] and not content.startswith(UTF16_MARKS):
        return "binary"
    if re.fullmatch(rb"version https://git-lfs\.github\.com/spec/v1\n(ext-\S+ \S+\n)*oid \S+\nsize \d+\n?", content):
        return "lfs"
    return None


def says_generated(content: bytes) -> bool:
    opening = content[:600]
    return b"enerated" in opening and bool(_GENERATED_MARK.search(opening))


async def by_attributes(repo: Repo, listing: Listing, paths: Collection[str]) -> dict[str, SkipReason]:
    """What `.gitattributes` marks: on a pull request, that of the base."""
    store, base = repo.store, repo.trusted_base
    entries = await store.entries(base) if base else listing.entries
    files = {path: entry for path, entry in entries.items() if f"/{path}".endswith("/.gitattributes")}
    if not files or not paths:
        return {}
    # Reading them has a partial clone fetch them, which the private git below could not.
    await store.git("cat-file", "--batch-check", stdin="".join(f"{entry.oid}\n" for entry in files.values()).encode())
    git = store.git.private(store.path).with_env(GIT_INDEX_FILE=store.path / "attributes-index")
    index = nul_separated(f"{entry.mode} {entry.oid}\t{path}" for path, entry in files.items())
    await git("update-index", "-z", "--index-info", stdin=index)
    names = {name for name, _ in _ATTRIBUTES}
    records = await git.records("check-attr", "--cached", "-z", "--stdin", *names, stdin=nul_separated(paths))
    answers = zip(records[::3], records[1::3], records[2::3], strict=True)
    return {path: _ATTRIBUTES[name, value] for path, name, value in answers if (name, value) in _ATTRIBUTES}
