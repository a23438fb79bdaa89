"""Lending workspaces. Each is made when first needed, set up once, and reset before every use."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path
from typing import Self

import anyio

from split_merge.git.command import GitError
from split_merge.git.repo import Repo
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.files import Blob
from split_merge.model.report import Problem
from split_merge.model.task import BUCKET_STEPS, STEPS, Task
from split_merge.model.values import some_of
from split_merge.process.command import Shell
from split_merge.process.scratch import Scratch
from split_merge.workspaces.blueprint import Blueprint
from split_merge.workspaces.files import BaseWorkspace, Overlay
from split_merge.workspaces.installed import Installed
from split_merge.workspaces.workspace import Workspace

_NOTHING: Overlay = {}


class PlainWorkspace(BaseWorkspace):
    """Only a directory of a bucket's files, for a driver that reads the rest from git. It starts no process."""

    def __init__(self, home: Path, files: Mapping[str, Blob | None]) -> None:
        super().__init__(home)
        self.root.mkdir()
        self.temporary.mkdir()
        self.lay(files)

    async def touched(self) -> set[str]:
        there = {path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if not path.is_dir()}
        return there - self._laid.keys()


class Workspaces:
    def __init__(self, repo: Repo, task: Task, shell: Shell, scratch: Scratch, *, for_codemod: bool = False) -> None:
        """With `for_codemod`, files have the checkout's form even if the task has no step that would see it."""
        self._for_codemod = for_codemod
        self._repo, self._task, self._shell, self._scratch = repo, task, shell, scratch
        self._idle: dict[bool, list[Workspace]] = {True: [], False: []}
        self._homes: list[Path] = []
        self.spares: list[Path] = []
        """Full trees that runs on other commits have left. Such runs may share the list."""
        self._blueprint: Blueprint | None = None
        self._tree: Workspace | None = None
        self._final: tuple[Overlay, Workspace] | None = None
        self._installed: Installed | None = None
        self._tree_lock, self._installed_lock, self._blueprint_lock = anyio.Lock(), anyio.Lock(), anyio.Lock()

    def of(self, repo: Repo) -> Self:
        """Workspaces like these, of another commit."""
        return type(self)(repo, self._task, self._shell, self._scratch, for_codemod=self._for_codemod)

    @contextlib.asynccontextmanager
    async def lend(
        self, only: Collection[str] | None, overlay: Overlay, writable: Collection[str] = (), under: Overlay = _NOTHING
    ) -> AsyncIterator[Workspace]:
        """Lend the commit with `overlay` on it: the full tree, or a sparse one with `only` these files.

        `writable` are the paths that may be edited besides the overlay's, and `under` other edits to build on.
        """
        idle, writable = self._idle[only is None], {*writable, *overlay}
        if under:
            idle.sort(key=lambda one: -one.distance(under))
        workspace = idle.pop() if idle else None
        try:
            if workspace:
                await workspace.reset(only, writable, under)
        except (GitError, OSError):
            # Its last user left it beyond repair.
            workspace = None
        if not workspace:
            workspace = await (
                self._set_up({}, {}) if only is None and self._task.setup else self._new(full=only is None)
            )
            await workspace.reset(only, writable, under)
        try:
            workspace.lay(overlay)
            yield workspace
        finally:
            idle.append(workspace)

    @contextlib.asynccontextmanager
    async def lend_final(self, overlay: Overlay, under: Overlay) -> AsyncIterator[Workspace]:
        """Lend a full tree on which `setup` ran with these very edits, and in which no subagent has worked."""
        tree = {**under, **overlay}
        if not self._final or self._final[0] != tree:
            if self._final:
                shutil.rmtree(self._final[1].root.parent, ignore_errors=True)
            self._final = None
            self._final = tree, await self._set_up(overlay, under)
        workspace = self._final[1]
        await workspace.reset(None, overlay, under)
        workspace.lay(overlay)
        yield workspace

    async def bare(self) -> Workspace:
        """A full tree of the caller's own, without `setup`."""
        workspace = await self._new(full=True)
        await workspace.reset()
        return workspace

    @contextlib.asynccontextmanager
    async def lend_plain(self, files: Overlay) -> AsyncIterator[PlainWorkspace]:
        """Lend a directory with these files and nothing else."""
        home = self._scratch.directory("plain")
        try:
            yield PlainWorkspace(home, files)
        finally:
            shutil.rmtree(home, ignore_errors=True)

    async def tree(self) -> Path:
        """One full copy for all sparse workspaces to read."""
        async with self._tree_lock:
            self._tree = self._tree or await self.bare()
        return self._tree.root

    async def installed(self) -> Installed | None:
        """One copy of what `setup` installs, for all editors to read."""
        async with self._installed_lock:
            if self._task.setup and not self._installed:
                async with self.lend(None, {}) as workspace:
                    places = (workspace.root, workspace.installed, self._scratch.directory("installed"))
                    self._installed = await anyio.to_thread.run_sync(Installed.copy, *places)
        return self._installed

    async def find_tree_writes(self) -> Problem | None:
        if self._tree and (touched := await self._tree.touched()):
            return Problem(kind="checkout_modified", message=f"The shared tree was written to: {some_of(touched)}.")
        return None

    async def leave_spares(self, scratch: Scratch) -> None:
        """At the end of a run, move the full trees that nobody wrote to among the `spares`."""
        for workspace in filter(None, [self._tree, *self._idle[True]]):
            with contextlib.suppress(OSError, SplitMergeError):
                if not await workspace.touched():
                    self.spares.append(workspace.root.parent.replace(scratch.directory("spare")))

    def discard(self) -> None:
        """Free their space now, rather than when the run has ended."""
        for home in self._homes:
            shutil.rmtree(home, ignore_errors=True)

    async def _new(self, *, full: bool = False) -> Workspace:
        task = self._task
        async with self._blueprint_lock:
            if not self._blueprint:
                in_buckets = [command for key in ("command", *BUCKET_STEPS) for command in task.commands(key)]
                runs_tools = task.kind == "edit" and (self._for_codemod or any(map(task.commands, STEPS)))
                self._blueprint = await Blueprint.make(self._repo, in_buckets, convert=runs_tools)
        self._homes.append(self._scratch.directory("workspace"))
        workspace = Workspace(self._blueprint, self._homes[-1])
        if full and self.spares:
            workspace.take_files(self.spares.pop())
        return workspace

    async def _set_up(self, overlay: Overlay, under: Overlay) -> Workspace:
        workspace = await self._new()
        await workspace.reset(None, overlay, under)
        workspace.lay(overlay)
        for command in self._task.commands("setup"):
            finished = await self._shell.run(
                command, (), workspace.root, workspace.temporary, seconds=self._task.timeout, network=True
            )
            if not finished.ok:
                raise RunnerError("setup_failed", finished.explain(command[0]).replace(f"{workspace.root}/", ""))
        await workspace.keep_untracked()
        return workspace
