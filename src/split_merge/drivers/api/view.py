"""The files that a model's tools see: the run's commit, under other units' accepted edits, under its own files.

Only its own files are on disk. A path is looked up among the commit's entries and never opened, so no link, `..` or
untracked file leads anywhere.
"""

import posixpath
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from split_merge.drivers.text import ToolError
from split_merge.git.store import Entry, Store
from split_merge.model import limits
from split_merge.model.batches import batches
from split_merge.model.files import Blob
from split_merge.workspaces.files import read_blob
from split_merge.workspaces.installed import Installed

_FILES_AT_ONCE = 2000


class CommitFiles:
    """The run's commit. It is listed when a model first reads or searches, which many never do."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self._name = store, name
        self._entries: Mapping[str, Entry] | None = None
        self._listing = anyio.Lock()

    async def entries(self) -> Mapping[str, Entry]:
        async with self._listing:
            if self._entries is None:
                self._entries = await self.store.entries(self._name)
            return self._entries


@dataclass(frozen=True)
class RepositoryView:
    commit: CommitFiles
    overlay: Mapping[str, Blob | None]
    workspace: Path
    owned: Collection[str]
    """The files that it may write."""
    installed: Installed | None = None

    def locate(self, given: str) -> str:
        """A path as the repository names it; the root is `.`."""
        path = posixpath.normpath(given.removeprefix(f"{self.workspace}/") if given != str(self.workspace) else ".")
        if path.startswith("/") or path.partition("/")[0] == "..":
            raise ToolError(f"{given} is outside the repository. Give a path relative to its root.")
        return path

    async def paths(self, under: str) -> list[str]:
        """The file of that name, or those below that directory, in order."""
        changed = {**self.overlay, **{path: read_blob(self.workspace, path) for path in self.owned}}
        kept = (path for path, entry in (await self.commit.entries()).items() if entry.is_file and path not in changed)
        every = (*kept, *(path for path, blob in changed.items() if blob))
        prefix = "" if under == "." else f"{under}/"
        if found := sorted(path for path in every if path == under or path.startswith(prefix)):
            return found
        if self.installed and (found := await anyio.to_thread.run_sync(self.installed.files, under)):
            return found
        raise ToolError(f"There is no tracked file or directory {under}.")

    async def read(self, path: str) -> bytes:
        found = [content async for batch in self.contents([path]) for _, content in batch]
        entry = None if self._is_changed(path) else (await self.commit.entries()).get(path)
        if entry and entry.is_link:
            raise ToolError(f"{path} is a link to {found[0].decode(errors='replace')}, and links are not followed.")
        if found:
            return found[0]
        if entry:
            raise ToolError(f"{path} is a submodule, or larger than {limits.FILE_BYTES:,} bytes.")
        await self.paths(path)
        raise ToolError(f"{path} is a directory. List it with Glob.")

    async def contents(self, paths: Sequence[str]) -> AsyncGenerator[list[tuple[str, bytes]]]:
        """Each of these that exists and is within the size limit, with its content, in order and in batches."""
        entries, store = await self.commit.entries(), self.commit.store
        for batch in batches(paths, lambda _: 1, _FILES_AT_ONCE):
            stored = {path: entries[path] for path in batch if path in entries and not self._is_changed(path)}
            blobs = await store.whole_contents(entry for entry in stored.values() if entry.is_file or entry.is_link)
            found = {path: blobs.get(stored[path].oid) if path in stored else self._untracked(path) for path in batch}
            yield [(path, content) for path, content in found.items() if content is not None]

    def read_own(self, path: str) -> Blob | None:
        """A file that is about to be written."""
        if path not in self.owned:
            raise ToolError(f"{path} is not one of your files, so you cannot change it.")
        return read_blob(self.workspace, path)

    def write_own(self, path: str, content: bytes) -> None:
        self.read_own(path)
        if len(content) > limits.FILE_BYTES:
            raise ToolError(f"{path} would be larger than {limits.FILE_BYTES:,} bytes.")
        file = self.workspace / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    def _is_changed(self, path: str) -> bool:
        return path in self.owned or path in self.overlay

    def _untracked(self, path: str) -> bytes | None:
        if self.installed and not self._is_changed(path):
            return self.installed.read(path, limits.FILE_BYTES)
        blob = read_blob(self.workspace, path) if path in self.owned else self.overlay.get(path)
        return blob.content if blob else None
