"""A run's own repository. It borrows the checkout's objects, and takes whatever has to be fetched or written."""

import base64
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from split_merge.git.checkout import Checkout
from split_merge.git.command import make_repository, nul_separated
from split_merge.model import limits
from split_merge.model.batches import batches
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Blob
from split_merge.process.child import run_child

_BATCH_BYTES = 16_000_000
_OPENING_BYTES = 200_000


class Entry(NamedTuple):
    mode: str
    oid: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    def as_blob(self, content: bytes) -> Blob:
        return Blob(content, "100755" if self.mode == "100755" else "100644")


@dataclass(frozen=True)
class Login:
    """A token for fetching from one server."""

    server_url: str
    token: str = field(repr=False)

    @property
    def settings(self) -> list[tuple[str, str]]:
        key = f"http.{self.server_url}/.extraheader"
        credentials = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        # The empty value clears a header that actions/checkout left, which would otherwise be sent as well.
        return [(key, ""), (key, f"Authorization: Basic {credentials}")]


class Store:
    def __init__(self, checkout: Checkout, path: Path, login: Login | None = None) -> None:
        make_repository(path, borrowing=checkout.common, object_format=checkout.object_format)
        self.path = path
        self._entries: dict[str, dict[str, Entry]] = {}
        # Git LFS keeps a copy of each changed file that git so much as looks at.
        self.checkout = replace(checkout, git=checkout.git.with_config([("lfs.storage", str(path / "lfs"))]))
        # With the checkout's configuration it knows the remote, and how a partial clone gets what it lacks.
        settings = [("include.path", str(checkout.common / "config")), *(login.settings if login else ())]
        self.git = checkout.git.with_env(GIT_DIR=path).with_config(settings)

    async def commit_work_tree(self, head: str | None, dirty: Mapping[str, str], staged: Path) -> str:
        """A commit of the index `staged`, with the `dirty` files as they are on disk. The checkout is only read."""
        index = self.path / "snapshot-index"
        if staged.exists():
            shutil.copy2(staged, index)
        git = self.checkout.git.with_env(GIT_INDEX_FILE=index, GIT_OBJECT_DIRECTORY=self.path / "objects")
        # Whatever stands for a deleted file now, a directory or a link above it, is listed by itself.
        gone = {path for path, state in dirty.items() if state[1] == "D" and state != "UD"}
        if gone:
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(gone))
        if unstaged := [path for path, state in dirty.items() if state[1] != " " and path not in gone]:
            await git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=nul_separated(unstaged))
        if not dirty and await git.line("ls-files", "--unmerged"):
            raise SplitMergeError("The index has unresolved conflicts. Resolve them, and `git add` the files.")
        tree = await git.line("write-tree", "--missing-ok")
        author = self.git.with_config([("user.name", "split-merge"), ("user.email", "split-merge@invalid")])
        parent = ("-p", head) if head else ()
        return await author.line("commit-tree", "--no-gpg-sign", "-m", "Uncommitted work", *parent, tree)

    async def fetch_missing_blobs(self, commit: str, base: str | None) -> None:
        """In a partial clone, fetch the missing content in one go. A diff does that; other commands ask one by one."""
        if any((self.checkout.common / "objects/pack").glob("*.promisor")):
            empty = await self.git.line("hash-object", "-t", "tree", os.devnull)
            for start in filter(None, (empty, base)):
                await self.git("diff-tree", "-r", "--shortstat", start, commit)

    async def entries(self, commit: str) -> dict[str, Entry]:
        """A commit's whole tree. Callers share the answer, and must not change it."""
        if commit in self._entries:
            return self._entries[commit]
        entries = {}
        for record in await self.git.records("ls-tree", "-r", "-z", "--full-tree", commit):
            details, _, path = record.partition("\t")
            entries[path] = Entry(details[:6], details.rpartition(" ")[2])
        return self._entries.setdefault(commit, entries)

    async def changes(self, base: str, commit: str) -> tuple[dict[str, Entry | None], dict[str, str]]:
        """Each path that differs with what it was at `base`, and the old name of each that was renamed."""
        records = iter(await self.git.records("diff-tree", "-r", "-z", "-M", "--ignore-submodules=none", base, commit))
        changes: dict[str, Entry | None] = {}
        old_names = {}
        for record in records:
            old_mode, _, old_oid, _, status = record[1:].split()
            path = next(records)
            if status.startswith("R"):
                old_name, path = path, next(records)
                old_names[path] = old_name
            changes[path] = None if status == "A" else Entry(old_mode, old_oid)
        return changes, old_names

    async def file(self, commit: str, path: str) -> bytes | None:
        """A file's content, following links that stay inside the tree."""
        question = os.fsencode(f"{commit}:{path}\n")
        header, _, rest = (await self.git("cat-file", "--batch", "--follow-symlinks", stdin=question)).partition(b"\n")
        return rest[:-1] if re.fullmatch(rb"\w+ blob \d+", header) else None

    async def contents(self, oids: Iterable[str]) -> AsyncIterator[tuple[str, int, bytes]]:
        """Each blob's id, size and content, a batch at a time. Of a blob over the size limit, only the opening."""
        wanted = list(dict.fromkeys(oids))
        sizes = (await self.git.line("cat-file", "--batch-check=%(objectsize)", stdin=_lines(wanted))).split("\n")
        whole: dict[str, int] = {}
        for oid, size in zip(wanted, sizes, strict=False):
            if not size.isdecimal():
                raise SplitMergeError(f"The repository lacks the object {oid}. Fetch again, or clone afresh.")
            if int(size) > limits.FILE_BYTES:
                yield oid, int(size), await self._opening(oid)
            else:
                whole[oid] = int(size)
        for batch in batches(whole, whole.__getitem__, _BATCH_BYTES):
            for blob in await self._read(batch):
                yield blob

    async def whole_contents(self, entries: Iterable[Entry]) -> dict[str, bytes]:
        """By id, the content of those that are within the size limit."""
        if not (oids := [entry.oid for entry in entries]):
            return {}
        return {oid: content async for oid, size, content in self.contents(oids) if size == len(content)}

    async def _read(self, oids: Sequence[str]) -> list[tuple[str, int, bytes]]:
        output = await self.git("cat-file", "--batch=%(objectsize)", "--buffer", stdin=_lines(oids))
        blobs, position = [], 0
        for oid in oids:
            start = output.index(b"\n", position) + 1
            size = int(output[position:start])
            blobs.append((oid, size, output[start : start + size]))
            position = start + size + 1
        return blobs

    async def _opening(self, oid: str) -> bytes:
        argv = ["git", "cat-file", "blob", oid]
        return (await run_child(argv, cwd=self.path, env=self.git.env, capture=_OPENING_BYTES)).stdout


def _lines(oids: Iterable[str]) -> bytes:
    return "".join(f"{oid}\n" for oid in oids).encode()
