"""The files that a model's tools see: a commit, the edits that lie on top of it, and the model's own edits.

A path is looked up among the commit's entries and is not opened on disk, so a link, `..` or an untracked file leads
nowhere. The exception is the packages that `setup` installed, which `Installed` reads for a writing job.
"""

import posixpath
from collections.abc import AsyncGenerator, Mapping, Sequence

import anyio

from split_merge.drivers.job import Action, Job, View, WritingJob
from split_merge.drivers.tool_log import OLD_DIRECTORY
from split_merge.drivers.tools.errors import ToolError
from split_merge.drivers.tools.git_files import old_versions, read_texts
from split_merge.drivers.tools.lines import searchable_text
from split_merge.git.listing import lineage
from split_merge.git.store import Entry
from split_merge.model import limits
from split_merge.model.files import Blob
from split_merge.model.values import check_path
from split_merge.workspaces.installed import Installed

_FILES_AT_ONCE = 5000


class Files:
    """The file system of one attempt. Its methods raise `ToolError` with a message for the model."""

    def __init__(self, view: View, job: Job | None = None, installed: Installed | None = None) -> None:
        """Only a writing `job` can change a file."""
        self.installed = installed
        self.written: dict[str, Blob | None] = {}
        """The current content of the job's own files, and of any other file that it has written."""
        self._view = view
        self._repo = view.workspaces.repo
        self._writer = job if isinstance(job, WritingJob) else None
        self._old_entries: dict[str, Entry] | None = None
        if self._writer:
            self.written = {source.path: source.blob for source in self._writer.sources}
            self.written.update(self._writer.start)

    def locate(self, given: str) -> str:
        """Normalise a path that a model gave. The root is `.`, and an old version is under `/old`."""
        path = posixpath.normpath(given)
        if self._view.old_commit and _is_old(path):
            return path
        if path.startswith("/") or path.partition("/")[0] == "..":
            raise ToolError(f"{given} is outside the repository. Give a path relative to its root.")
        return path

    def directory_named_by(self, pattern: str) -> str:
        """Choose where to start a search with no path. Old and installed files count only if the pattern names them."""
        if self._view.old_commit and _is_old(pattern):
            return OLD_DIRECTORY
        if self.installed:
            return self.installed.directory_of(pattern) or "."
        return "."

    async def paths(self, under: str) -> list[str]:
        """List the files below a directory, sorted. If `under` is a file, list only that file."""
        edits = self._edits()
        entries = await self._entries(under)
        paths = [path for path, entry in entries.items() if entry.is_file and path not in edits]
        paths += [path for path, blob in edits.items() if blob]
        if under != ".":
            paths = [path for path in paths if path == under or path.startswith(f"{under}/")]
        if not paths and _is_old(under):
            raise ToolError(f"There is no {under}. Only files that the change altered or deleted have an old version.")
        if not paths and self.installed:
            paths = await anyio.to_thread.run_sync(self.installed.files, under)
        if not paths:
            raise ToolError(f"There is no tracked file or directory {under}.")
        return sorted(paths)

    async def read(self, path: str) -> Blob:
        """Read a file. If the path is anything but a file within the size limit, the error says what it is."""
        if blob := await self._read_blob(path):
            return blob
        if self.installed and path not in self._edits():
            content = self.installed.read(path, limits.FILE_BYTES)
            if content is not None:
                return Blob(content)
        # This raises if nothing at all is at the path.
        await self.paths(path)
        raise ToolError(f"{path} is a directory. List it with Glob.")

    async def texts(self, paths: Sequence[str]) -> AsyncGenerator[dict[str, str]]:
        """Yield the text of each of `paths`, by path, in order and in batches. Binary files are left out."""
        edits = self._edits()
        for start in range(0, len(paths), _FILES_AT_ONCE):
            batch = paths[start : start + _FILES_AT_ONCE]
            # A search covers either the old versions or the commit, so any of its paths picks the right tree.
            entries = await self._entries(batch[0])
            in_git = {path: entries[path] for path in batch if path in entries and path not in edits}
            text_by_id = await read_texts(self._repo.store, in_git.values())
            texts = {}
            for path in batch:
                text = text_by_id[in_git[path].oid] if path in in_git else self._text_outside_git(path, edits)
                if text is not None:
                    texts[path] = text
            yield texts

    async def open_for_writing(self, path: str) -> Blob | None:
        """Check that the job may write a file. Returns the file's current content, or None for a new file."""
        job = self._writer
        if job and job.works_alone:
            return await self._open_any_allowed_file(job, path)
        if job and job.may("edit", path):
            return self.written.get(path)
        raise ToolError(f"{path} is not one of your files, so you cannot change it.")

    async def _open_any_allowed_file(self, job: WritingJob, path: str) -> Blob | None:
        try:
            check_path(path)
        except ValueError as error:
            raise ToolError(f"{error}.") from None
        entries = await self._repo.store.entries(self._repo.commit)
        exists = self._view.overlay.get(path, entries.get(path))
        action: Action = "edit" if exists else "create"
        if not job.may(action, path):
            raise ToolError(f"You may not {action} {path}.")
        blob = await self._read_blob(path)
        if not blob:
            self._check_vacant(path, entries)
        return blob

    def _check_vacant(self, path: str, entries: Mapping[str, Entry]) -> None:
        """Raise if a new file at this path would clash with a directory, or would lie below another file."""
        parents = set(lineage(path)[1:])
        for other, exists in {**entries, **self._edits()}.items():
            if exists and other in parents:
                raise ToolError(f"{other} is not a directory, so it cannot hold {path}.")
            if exists and other.startswith(f"{path}/"):
                raise ToolError(f"{path} is a directory.")

    async def _read_blob(self, path: str) -> Blob | None:
        """Read a file from the edits or from git. Returns None if neither has the file."""
        edits = self._edits()
        if path in edits:
            return edits[path]
        entry = (await self._entries(path)).get(path)
        if not entry:
            return None
        if not entry.is_file and not entry.is_link:
            raise ToolError(f"{path} is a submodule.")
        content = (await self._repo.store.whole_contents([entry])).get(entry.oid)
        if content is None:
            raise ToolError(f"{path} is larger than {limits.FILE_BYTES:,} bytes.")
        if entry.is_link:
            raise ToolError(f"{path} is a link to {content.decode(errors='replace')}, and links are not followed.")
        return entry.as_blob(content)

    def _edits(self) -> dict[str, Blob | None]:
        return {**self._view.overlay, **self.written}

    async def _entries(self, path: str) -> Mapping[str, Entry]:
        """Return the tree in which to look for a path: the old versions, or the commit."""
        if not _is_old(path):
            return await self._repo.store.entries(self._repo.commit)
        if self._old_entries is None:
            old_entries = await old_versions(self._view)
            self._old_entries = {f"{OLD_DIRECTORY}/{name}": entry for name, entry in old_entries.items()}
        return self._old_entries

    def _text_outside_git(self, path: str, edits: Mapping[str, Blob | None]) -> str | None:
        if blob := edits.get(path):
            return searchable_text(blob.content)
        content = self.installed.read(path, limits.FILE_BYTES) if self.installed else None
        return None if content is None else searchable_text(content)


def _is_old(path: str) -> bool:
    return path == OLD_DIRECTORY or path.startswith(f"{OLD_DIRECTORY}/")
