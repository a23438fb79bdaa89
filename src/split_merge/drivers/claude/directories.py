"""The directories that Claude Code is given.

Its working directory is always the whole tree, since that is what Grep and Glob search when a model names no path.
"""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import anyio

from split_merge.drivers.job import Job, View, WritingJob
from split_merge.drivers.prompts import point_to_old_versions
from split_merge.drivers.tool_log import ToolLog
from split_merge.drivers.tools.git_files import old_versions
from split_merge.drivers.written_files import read_work
from split_merge.model.values import check_path
from split_merge.process.scratch import Scratch
from split_merge.workspaces.installed import Installed


@dataclass(frozen=True)
class Directories:
    """The directories of one attempt."""

    temporary: Path
    """For Claude Code's own files."""
    tree: Path | None = None
    """The repository. A subagent without tools gets none."""
    old: Path | None = None
    """The changed files as they were before the change."""
    installed: Installed | None = None
    """The packages that `setup` installed."""

    def directions(self) -> list[str]:
        """Return the sentences of the prompt that tell the model where these directories are."""
        sentences = []
        if self.tree:
            sentences.append(f"Your working directory is the whole repository at {self.tree}. Paths start there.")
        if self.old:
            sentences.append(point_to_old_versions(self.old))
        if self.installed:
            sentences.append(self.installed.directions(absolute=True))
        return sentences


@contextlib.asynccontextmanager
async def lend_tree(job: Job, tool_log: ToolLog) -> AsyncIterator[Path]:
    """Yield a directory with the files that the job sees. Afterwards, read a writing job's files into `tool_log`."""
    workspaces, overlay = job.view.workspaces, job.view.overlay
    if isinstance(job, WritingJob):
        owned = [source.path for source in job.sources]
        if job.works_alone:
            lent = workspaces.lend(only=None, overlay=job.start, under=overlay, set_up=False)
        else:
            lent = workspaces.lend_linked(job.start, owned, overlay)
        async with lent as workspace:
            with workspace.stored_form(owned):
                try:
                    yield workspace.root
                finally:
                    with anyio.CancelScope(shield=True):
                        tool_log.work = await read_work(job, workspace, tool_log.edited)
    elif overlay:
        async with workspaces.lend_linked({}, (), overlay) as workspace:
            yield workspace.root
    else:
        yield await workspaces.tree()


class OldVersions:
    """Writes the old versions of a change's files to disk, once for all its reviewers."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._directories: dict[tuple[str, str], Path] = {}
        self._lock = anyio.Lock()

    async def directory(self, view: View) -> Path | None:
        if not view.old_commit:
            return None
        change = (view.old_commit, view.workspaces.repo.commit)
        async with self._lock:
            if change not in self._directories:
                self._directories[change] = await self._write(view)
        return self._directories[change]

    async def _write(self, view: View) -> Path:
        directory = self._scratch.directory("change") / "old"
        directory.mkdir()
        entries = await old_versions(view)
        contents = await view.workspaces.repo.store.whole_contents(entries.values())
        for path, entry in entries.items():
            # A file that is too large, or whose name git would not check out, is left out.
            with contextlib.suppress(KeyError, ValueError):
                file = directory / check_path(path)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(contents[entry.oid])
        return directory
