"""The files that a model's tools see: a commit, the edits that lie on top of it, and the model's own edits.

Nothing is on disk. A path is looked up among the commit's entries and never opened, so no link, `..` or untracked file
leads anywhere.
"""

import posixpath
from collections.abc import AsyncGenerator, Mapping, Sequence

import anyio

from split_merge.drivers.evidence import OLD
from split_merge.drivers.job import Action, Job, View, WritingJob
from split_merge.drivers.text import ToolError, searchable
from split_merge.drivers.tools.stored import old_versions, read_texts
from split_merge.git.listing import lineage
from split_merge.git.store import Entry
from split_merge.model import limits
from split_merge.model.files import Blob
from split_merge.model.values import check_path
from split_merge.workspaces.installed import Installed

_FILES_AT_ONCE = 5000


class Files:
    def __init__(self, view: View, job: Job | None = None, installed: Installed | None = None) -> None:
        """Only a writing `job` can change a file."""
        self.installed = installed
        self.written: dict[str, Blob | None] = {}
        """The job's own files, and whatever else it has written."""
        self._view, self._repo = view, view.workspaces.repo
        self._writer = job if isinstance(job, WritingJob) else None
        self._old: dict[str, Entry] | None = None
        if self._writer:
            self.written = {source.path: source.blob for source in self._writer.sources}
            self.written.update(self._writer.start)

    def locate(self, given: str) -> str:
        """A path as the repository names it. The root is `.`, and an old version is under `/old`."""
        path = posixpath.normpath(given)
        if self._view.old_commit and _is_old(path):
            return path
        if path.startswith("/") or path.partition("/")[0] == "..":
            raise ToolError(f"{given} is outside the repository. Give a path relative to its root.")
        return path

    def directory_named_by(self, pattern: str) -> str:
        """Where to start a search that has a pattern and no path. The old and the installed files must be asked for."""
        if self._view.old_commit and _is_old(pattern):
            return OLD
        return (self.installed and self.installed.directory_of(pattern)) or "."

    async def paths(self, under: str) -> list[str]:
        """The file of that name, or the files below that directory, in order."""
        edits = self._edits()
        found = [path for path, entry in (await self._entries(under)).items() if entry.is_file and path not in edits]
        found += [path for path, blob in edits.items() if blob]
        if under != ".":
            found = [path for path in found if path == under or path.startswith(f"{under}/")]
        if not found and _is_old(under):
            raise ToolError(f"There is no {under}. Only files that the change altered or deleted have an old version.")
        if not found and self.installed:
            found = await anyio.to_thread.run_sync(self.installed.files, under)
        if not found:
            raise ToolError(f"There is no tracked file or directory {under}.")
        return sorted(found)

    async def read(self, path: str) -> Blob:
        """Raises `ToolError`, which says what stands at the path, unless that is a file within the size limit."""
        if blob := await self._blob(path):
            return blob
        if self.installed and path not in self._edits():
            content = self.installed.read(path, limits.FILE_BYTES)
            if content is not None:
                return Blob(content)
        await self.paths(path)
        raise ToolError(f"{path} is a directory. List it with Glob.")

    async def texts(self, paths: Sequence[str]) -> AsyncGenerator[list[tuple[str, str]]]:
        """Each text file among `paths` with its text, in order and in batches."""
        edits = self._edits()
        for start in range(0, len(paths), _FILES_AT_ONCE):
            batch = paths[start : start + _FILES_AT_ONCE]
            entries = await self._entries(batch[0])
            stored = {path: entries[path] for path in batch if path in entries and path not in edits}
            by_id = await read_texts(self._repo.store, stored.values())
            found = []
            for path in batch:
                text = by_id[stored[path].oid] if path in stored else self._untracked_text(path, edits)
                if text is not None:
                    found.append((path, text))
            yield found

    async def open_for_writing(self, path: str) -> Blob | None:
        """The present content of a file, or None for a new file. Raises `ToolError` if the job may not write it."""
        job = self._writer
        if job and not job.works_alone and job.may("edit", path):
            return self.written.get(path)
        if not job or not job.works_alone:
            raise ToolError(f"{path} is not one of your files, so you cannot change it.")
        entries = await self._repo.store.entries(self._repo.commit)
        is_new = not self._view.overlay.get(path, entries.get(path))
        action: Action = "create" if is_new else "edit"
        try:
            check_path(path)
        except ValueError as error:
            raise ToolError(f"{error}.") from None
        if not job.may(action, path):
            raise ToolError(f"You may not {action} {path}.")
        blob = await self._blob(path)
        if not blob:
            self._check_vacant(path, entries)
        return blob

    def _check_vacant(self, path: str, entries: Mapping[str, Entry]) -> None:
        """Raise unless a new file can stand at the path."""
        above = set(lineage(path)[1:])
        for other, there in {**entries, **self._edits()}.items():
            if there and other in above:
                raise ToolError(f"{other} is not a directory, so it cannot hold {path}.")
            if there and other.startswith(f"{path}/"):
                raise ToolError(f"{path} is a directory.")

    async def _blob(self, path: str) -> Blob | None:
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
        """The tree in which to look for a path: the old versions, or the commit."""
        if not _is_old(path):
            return await self._repo.store.entries(self._repo.commit)
        if self._old is None:
            self._old = {f"{OLD}/{name}": entry for name, entry in (await old_versions(self._view)).items()}
        return self._old

    def _untracked_text(self, path: str, edits: Mapping[str, Blob | None]) -> str | None:
        if blob := edits.get(path):
            return searchable(blob.content)
        content = self.installed.read(path, limits.FILE_BYTES) if self.installed else None
        return None if content is None else searchable(content)


def _is_old(path: str) -> bool:
    return path == OLD or path.startswith(f"{OLD}/")
