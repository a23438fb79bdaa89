"""The files of one commit, or of a folder on disk, read by path with links followed."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from split_merge.git.store import Entry, Store
from split_merge.model import limits
from split_merge.model.errors import SplitMergeError

_MOST_LINKS = 20


@dataclass(frozen=True)
class TreeFile:
    path: str
    """The path once links are followed."""
    size: int
    content: bytes
    """Of a file over the size limit, only the opening."""


@dataclass(frozen=True)
class CommitTree:
    store: Store
    entries: Mapping[str, Entry]
    commit: str | None = None
    """The commit for links to the files. None if GitHub does not have the commit."""
    consulted: set[str] = field(default_factory=set)
    """Every path that was asked for, found or not: a change to any of them may change the task."""
    _contents: dict[str, tuple[int, bytes]] = field(default_factory=dict)

    def with_change(self, before: Mapping[str, Entry], after: Mapping[str, Entry]) -> Self:
        """Return this tree as it will be once a change is merged. Where both sides changed a file, the change wins."""
        kept = {path: entry for path, entry in self.entries.items() if path in after or path not in before}
        return type(self)(self.store, kept | {path: new for path, new in after.items() if before.get(path) != new})

    def differences(self, other: Self) -> set[str]:
        return {path for path, _ in self.entries.items() ^ other.entries.items()}

    async def read(self, path: str) -> TreeFile | None:
        real = await self.resolve(path)
        if real is None or real not in self.entries or not self.entries[real].is_file:
            return None
        await self.fetch([real])
        return TreeFile(real, *self._contents[self.entries[real].oid])

    async def resolve(self, path: str) -> str | None:
        """Follow every link in a path. Return None if the links leave the tree or go in a circle."""
        for _ in range(_MOST_LINKS):
            path = posixpath.normpath(path)
            parts = path.split("/")
            if parts[0] in ("", ".."):
                return None
            self.consulted.add(path)
            steps = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            link = next(filter(self.is_link, steps), None)
            if not link:
                return path
            self.consulted.add(link)
            await self.fetch([link])
            target = self._contents[self.entries[link].oid][1].decode(errors="surrogateescape")
            path = posixpath.join(posixpath.dirname(link), target) + path[len(link) :]
        return None

    async def files_under(self, directory: str) -> list[str]:
        """List the files in a directory at any depth, named as they are reached through it."""
        real = await self.resolve(directory)
        if real is None:
            return []
        prefix = "" if real == "." else f"{real}/"
        inside = (path.removeprefix(prefix) for path in self.entries if path.startswith(prefix))
        return sorted(posixpath.normpath(f"{directory}/{path}") for path in inside)

    def has(self, path: str) -> bool:
        return path in self.entries

    def has_directory(self, path: str) -> bool:
        return any(entry.startswith(f"{path}/") for entry in self.entries)

    def is_link(self, path: str) -> bool:
        return path in self.entries and self.entries[path].is_link

    async def fetch(self, paths: Iterable[str]) -> None:
        """Read several files in one call to git, ahead of `read`."""
        entries = (self.entries[path] for path in paths if path in self.entries)
        oids = {entry.oid for entry in entries if entry.is_file or entry.is_link}.difference(self._contents)
        if oids:
            self._contents.update({oid: (size, data) async for oid, size, data in self.store.contents(oids)})


@dataclass(frozen=True)
class Folder:
    """A directory that git does not track, read like a `CommitTree`. Its paths are absolute."""

    root: Path
    alias: str | None = None
    """The name for the directory in prompts and findings, which must not change when the directory moves."""
    commit: None = None

    async def read(self, path: str) -> TreeFile | None:
        file = Path(posixpath.normpath(path))
        try:
            if not file.is_relative_to(self.root) or not file.is_file():
                return None
            with file.open("rb") as opened:
                return TreeFile(str(file), file.stat().st_size, opened.read(limits.TASK_FILE_BYTES))
        except OSError as error:
            raise SplitMergeError(f"{file} cannot be read: {error.strerror}.") from None

    def has(self, path: str) -> bool:
        return Path(path).is_relative_to(self.root) and os.path.isfile(path)  # noqa: PTH113 (it never raises)

    def has_directory(self, path: str) -> bool:
        return Path(path).is_relative_to(self.root) and os.path.isdir(path)  # noqa: PTH112

    async def files_under(self, directory: str) -> list[str]:
        return [str(path) for path in sorted(Path(directory).rglob("*")) if not path.is_dir()]

    async def fetch(self, paths: Iterable[str]) -> None:
        """There is nothing to gain by reading ahead."""
