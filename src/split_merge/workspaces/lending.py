"""Lends workspaces. Each is made when first needed, and reset before every use.

In the sandbox `setup` runs once for a commit, and each further workspace is a copy that appears at the same path.
Without a sandbox `setup` runs in each workspace, since the files that it installs hold absolute paths.
"""

import contextlib
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import anyio

from split_merge.git.command import GitError
from split_merge.git.repo import Repo
from split_merge.model.errors import RunnerError
from split_merge.model.report import Problem
from split_merge.model.task import BUCKET_STEPS, STEPS, Task
from split_merge.model.values import some_of
from split_merge.process import janitor
from split_merge.process.command import Shell
from split_merge.process.home import downloaded_sources
from split_merge.process.scratch import Scratch
from split_merge.workspaces.blueprint import Blueprint
from split_merge.workspaces.files import Overlay
from split_merge.workspaces.installed import Installed
from split_merge.workspaces.workspace import Workspace

_NOTHING: Overlay = {}


@dataclass
class _Installation:
    """What one run of `setup` installed, and the workspaces that have it."""

    lock: anyio.Lock = field(default_factory=anyio.Lock)
    original: Workspace | None = None
    """The workspace to copy. It is never lent."""
    failure: RunnerError | None = None
    idle: list[Workspace] = field(default_factory=list)
    reading_copy: Installed | None = None


@dataclass
class _Run:
    """State that is shared by the workspaces of every commit in a run."""

    last_set_up: Workspace | None = None


class _FinalWorkspace(NamedTuple):
    """The workspace of the final pass, and the edits with which `setup` ran in it."""

    edits: Overlay
    workspace: Workspace


class Workspaces:
    """The workspaces of one commit."""

    def __init__(self, repo: Repo, task: Task, shell: Shell, scratch: Scratch, *, for_codemod: bool = False) -> None:
        """With `for_codemod`, files have the checkout's form even if the task sets no command of its own."""
        self.repo = repo
        self._task, self._shell, self._scratch, self._for_codemod = task, shell, scratch, for_codemod
        self._run, self._installation = _Run(), _Installation()
        self._idle_full: list[Workspace] = []
        self._idle_sparse: list[Workspace] = []
        self._idle_linked: list[Workspace] = []
        self._homes: list[Path] = []
        self._by_commit: dict[str, Self] = {}
        self._blueprint: Blueprint | None = None
        self._tree: Workspace | None = None
        self._final: _FinalWorkspace | None = None
        self._tree_lock, self._installed_lock, self._blueprint_lock = anyio.Lock(), anyio.Lock(), anyio.Lock()

    def of(self, repo: Repo, *, same_setup: bool = False) -> Self:
        """Return workspaces for another commit. With `same_setup`, they reuse what `setup` installed for this one."""
        other = type(self)(repo, self._task, self._shell, self._scratch, for_codemod=self._for_codemod)
        other._run = self._run
        if same_setup:
            other._installation = self._installation
        return other

    def at(self, commit: str) -> Self:
        """The workspaces of a commit in the repository's history, such as the base."""
        if commit not in self._by_commit:
            self._by_commit[commit] = self.of(replace(self.repo, head=commit, commit=commit, original=None))
        return self._by_commit[commit]

    @contextlib.asynccontextmanager
    async def lend(
        self,
        only: Collection[str] | None,
        overlay: Overlay,
        writable: Collection[str] = (),
        under: Overlay = _NOTHING,
        *,
        set_up: bool = True,
    ) -> AsyncIterator[Workspace]:
        """Lend a workspace that holds the commit, with the edits in `under` and then `overlay` on top.

        Git sees the edits in `under` as committed, and those in `overlay` as uncommitted. `writable` are the paths that
        may be edited besides the overlay's. With `only`, the workspace is sparse, and holds just those files and their
        support files. Otherwise it is a full tree, which has what `setup` installs unless `set_up` is false.
        """
        if only is not None:
            idle, make = self._idle_sparse, self._new
        elif set_up and self._task.setup:
            idle, make = self._installation.idle, self._new_set_up
        else:
            idle, make = self._idle_full, self._new
        workspace = await self._take(idle, make, only, {*writable, *overlay}, under)
        try:
            workspace.lay(overlay)
            yield workspace
        finally:
            idle.append(workspace)

    @contextlib.asynccontextmanager
    async def lend_linked(
        self, overlay: Overlay, writable: Collection[str], under: Overlay
    ) -> AsyncIterator[Workspace]:
        """Lend a full tree in which every file that may not be edited is a hard link into the shared tree.

        This is for a model's file tools. A command may write into any file, so it must get a tree from `lend`.
        """
        workspace = await self._take(self._idle_linked, self._new_linked, None, {*writable, *overlay}, under)
        try:
            workspace.lay(overlay)
            workspace.unlink_from_original(writable)
            yield workspace
        finally:
            self._idle_linked.append(workspace)

    @contextlib.asynccontextmanager
    async def lend_once(self, overlay: Overlay, under: Overlay = _NOTHING) -> AsyncIterator[Workspace]:
        """Lend a full tree that no command has used, and delete it afterwards with whatever was left in it."""
        if not await self._shell.is_sandboxed():
            # Without a sandbox a new tree costs a run of `setup`, and is no safer, since commands can write anywhere.
            async with self.lend(None, overlay, (), under) as workspace:
                yield workspace
            return
        workspace = await (self._new_set_up() if self._task.setup else self._new())
        try:
            await workspace.reset(None, overlay, under)
            workspace.lay(overlay)
            yield workspace
        finally:
            await _delete(workspace)

    @contextlib.asynccontextmanager
    async def lend_final(self, overlay: Overlay, under: Overlay) -> AsyncIterator[Workspace]:
        """Lend a full tree on which `setup` ran with these same edits, and in which no subagent has worked.

        The edits may also include the lock files which that run of `setup` wrote.
        """
        edits = {**under, **overlay}
        if self._final and not self._can_reuse(self._final, edits):
            await _delete(self._final.workspace)
            self._final = None
        if not self._final:
            self._final = _FinalWorkspace(edits, await self._set_up(overlay, under))
        workspace = self._final.workspace
        await workspace.reset(None, overlay, under)
        workspace.lay(overlay)
        yield workspace

    async def bare(self) -> Workspace:
        """Make a full tree in which `setup` has not run. The caller keeps the tree, and nobody else is lent it."""
        workspace = await self._new()
        await workspace.reset()
        return workspace

    async def tree(self) -> Path:
        """The directory of the shared tree: one full copy of the commit, for all subagents to read."""
        return (await self._shared_tree()).root

    async def installed(self) -> Installed | None:
        """Return a copy of what `setup` installs, for all editors to read. A repair gets None if `setup` fails."""
        installation = self._installation
        async with self._installed_lock:
            if not installation.reading_copy:
                try:
                    installation.reading_copy = await self._copy_installed()
                except RunnerError as error:
                    if error.kind != "setup_failed" or self._task.kind != "repair":
                        raise
        return installation.reading_copy

    async def find_tree_writes(self) -> Problem | None:
        """Return a problem if anything has written to the shared tree, which is only for reading."""
        if self._tree and (touched := await self._tree.touched()):
            return Problem(kind="checkout_modified", message=f"The shared tree was written to: {some_of(touched)}.")
        return None

    def discard(self) -> None:
        """Delete the workspaces now, so that their disk space is free before the run ends."""
        for other in self._by_commit.values():
            other.discard()
        for home in self._homes:
            shutil.rmtree(home, ignore_errors=True)
        self._installation = _Installation()

    async def _take(
        self,
        idle: list[Workspace],
        make: Callable[[], Awaitable[Workspace]],
        only: Collection[str] | None,
        writable: Collection[str],
        under: Overlay,
    ) -> Workspace:
        """Take the idle workspace that is quickest to reset, or make a new one, and reset it."""
        blueprint = await self._load_blueprint()
        if under:
            idle.sort(key=lambda workspace: -workspace.distance(under))
        if idle:
            workspace = idle.pop()
            # If its last user left the workspace beyond repair, a new one takes its place.
            with contextlib.suppress(GitError, OSError):
                workspace.move_to(blueprint)
                await workspace.reset(only, writable, under)
                return workspace
        workspace = await make()
        await workspace.reset(only, writable, under)
        return workspace

    async def _shared_tree(self) -> Workspace:
        async with self._tree_lock:
            self._tree = self._tree or await self.bare()
        return self._tree

    async def _copy_installed(self) -> Installed | None:
        sources = downloaded_sources(self._shell.sandbox.downloads) if self._shell.sandbox else {}
        directories = {f".installed/{tool}": path for tool, path in sources.items()}
        async with contextlib.AsyncExitStack() as stack:
            if self._task.setup:
                workspace = await stack.enter_async_context(self.lend(None, {}))
                directories |= {name: workspace.root / name for name in workspace.installed}
            elif not any(path.is_dir() for path in directories.values()):
                return None
            return await anyio.to_thread.run_sync(Installed.copy, directories, self._scratch.directory("installed"))

    def _can_reuse(self, final: _FinalWorkspace, edits: Overlay) -> bool:
        """Whether `setup` ran on these same edits, apart from the lock files that it wrote itself."""
        # A later `setup` may have installed another version of the project elsewhere, as `mvn install` does.
        if final.workspace is not self._run.last_set_up:
            return False
        if not final.edits.keys() <= edits.keys():
            return False
        return all(edit in final.edits.items() or edit in final.workspace.lock_files.items() for edit in edits.items())

    async def _load_blueprint(self) -> Blueprint:
        task = self._task
        async with self._blueprint_lock:
            if not self._blueprint:
                bucket_commands = [command for key in ("command", *BUCKET_STEPS) for command in task.commands(key)]
                is_codemod = self._for_codemod and task.kind != "review"
                runs_tools = is_codemod or any(map(task.commands, (*STEPS, "reproduce")))
                self._blueprint = await Blueprint.make(self.repo, bucket_commands, convert=runs_tools)
        return self._blueprint

    def _new_home(self) -> Path:
        self._homes.append(self._scratch.directory("workspace"))
        return self._homes[-1]

    async def _new(self) -> Workspace:
        return Workspace(await self._load_blueprint(), self._new_home())

    async def _new_linked(self) -> Workspace:
        return await (await self._shared_tree()).link_to(self._new_home())

    async def _new_set_up(self) -> Workspace:
        """Make a workspace that has what `setup` installs. In the sandbox, that is a copy of one original."""
        installation, sandbox = self._installation, self._shell.sandbox
        if not sandbox or not await sandbox.check():
            return await self._set_up({}, {})
        async with installation.lock:
            if installation.failure:
                raise installation.failure
            if not installation.original:
                try:
                    installation.original = await self._set_up({}, {})
                except RunnerError as error:
                    installation.failure = error
                    raise
            original = installation.original
        workspace = await original.copy_to(self._new_home())
        workspace.move_to(await self._load_blueprint())
        sandbox.show_as(workspace.root, original.root)
        return workspace

    async def _set_up(self, overlay: Overlay, under: Overlay) -> Workspace:
        """Make a workspace with these edits, and run `setup` in it."""
        workspace = await self._new()
        await workspace.reset(None, overlay, under)
        workspace.lay(overlay)
        self._run.last_set_up = workspace
        for command in self._task.commands("setup"):
            finished = await self._shell.run(
                command, (), workspace.root, workspace.temporary, seconds=self._task.timeout, network=True
            )
            if not finished.ok:
                raise RunnerError("setup_failed", finished.explain(command[0]).replace(f"{workspace.root}/", ""))
        await workspace.keep_untracked()
        return workspace


async def _delete(workspace: Workspace) -> None:
    await anyio.to_thread.run_sync(janitor.remove, str(workspace.home))
