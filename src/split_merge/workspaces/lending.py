"""Lending workspaces. Each is made when first needed, set up once, and reset before every use."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path

import anyio

from split_merge.git.command import GitError
from split_merge.git.listing import Listing
from split_merge.git.repo import Repo, Selector
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob
from split_merge.model.report import Problem
from split_merge.model.task import BUCKET_STEPS, Task
from split_merge.model.values import some_of
from split_merge.process.command import Shell
from split_merge.process.scratch import Scratch
from split_merge.workspaces.workspace import Workspace

Overlay = Mapping[str, Blob | None]
"""Edits to lay over the commit, by path. None deletes a file."""


class Workspaces:
    def __init__(self, repo: Repo, task: Task, shell: Shell, scratch: Scratch) -> None:
        self._repo, self._task, self._shell, self._scratch = repo, task, shell, scratch
        self._idle: dict[bool, list[Workspace]] = {True: [], False: []}
        self._homes: list[Path] = []
        self._listing: Listing | None = None
        self._tree: Workspace | None = None
        self._tree_lock, self._listing_lock = anyio.Lock(), anyio.Lock()

    @contextlib.asynccontextmanager
    async def lend(
        self, only: Collection[str] | None, overlay: Overlay, writable: Collection[str] = ()
    ) -> AsyncIterator[Workspace]:
        """Lend the commit with `overlay` on it: the full tree, or a sparse one with `only` these files."""
        idle = self._idle[only is None]
        workspace = idle.pop() if idle else None
        try:
            if workspace:
                await self._reset(workspace, only)
        except (GitError, OSError):
            # Its last user left it beyond repair.
            workspace = None
        workspace = workspace or await self._make(only)
        try:
            workspace.write(overlay)
            yield workspace
        finally:
            idle.append(workspace)

    async def tree(self) -> Path:
        """One full copy for all sparse workspaces to read."""
        async with self._tree_lock:
            if not self._tree:
                tree = self._new()
                await tree.reset(self._repo.commit)
                self._tree = tree
        return self._tree.root

    async def find_tree_writes(self) -> Problem | None:
        if self._tree and (touched := await self._tree.touched()):
            return Problem(kind="checkout_modified", message=f"The shared tree was written to: {some_of(touched)}.")
        return None

    def retire_used(self) -> None:
        """Lend none again that was set up: no reset undoes what a subagent did inside what `setup` installed."""
        if self._task.setup:
            self._idle[True].clear()

    def discard(self) -> None:
        """Free their space now, rather than when the run has ended."""
        for home in self._homes:
            shutil.rmtree(home, ignore_errors=True)

    def _new(self) -> Workspace:
        self._homes.append(self._scratch.directory("workspace"))
        return Workspace(self._repo.store, self._homes[-1])

    async def _make(self, only: Collection[str] | None) -> Workspace:
        workspace = self._new()
        await self._reset(workspace, only)
        if only is None and self._task.setup:
            for command in self._task.commands("setup"):
                finished = await self._shell.run(
                    command, (), workspace.root, workspace.temporary, seconds=self._task.timeout
                )
                if not finished.ok:
                    raise RunnerError("setup_failed", finished.explain(command[0]))
            await workspace.keep_untracked()
            await self._reset(workspace, only)
        return workspace

    async def _reset(self, workspace: Workspace, only: Collection[str] | None) -> None:
        if only is None:
            await workspace.reset(self._repo.commit)
            return
        async with self._listing_lock:
            listing = self._listing = self._listing or await self._repo.list_files(Selector(everything=True))
        commands = (command for key in ("command", *BUCKET_STEPS) for command in self._task.commands(key))
        scripts = (word.removeprefix("./") for command in commands for word in command)
        paths = {*only, *scripts, *listing.configuration_above(only)}
        await workspace.reset_to_files({path: listing.entries[path] for path in paths if path in listing.entries})


async def changed_since(overlay: Overlay, workspace: Workspace) -> set[str]:
    """Every path that is no longer as the commit and `overlay` had it."""
    changed = await workspace.touched() - overlay.keys()
    for path, blob in overlay.items():
        with contextlib.suppress(RunnerError):
            if workspace.read([path])[path] == blob:
                continue
        changed.add(path)
    return changed
