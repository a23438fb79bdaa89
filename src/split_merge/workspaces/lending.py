"""Lending workspaces to attempts. Each is made when first needed, set up once, and reset before every use."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path

import anyio

from split_merge.git.command import GitError
from split_merge.git.listing import Listing
from split_merge.model.errors import RunnerError
from split_merge.model.report import Problem
from split_merge.model.values import some_of
from split_merge.process.child import Finished
from split_merge.process.command import run_command
from split_merge.run.session import Session
from split_merge.workspaces.workspace import Workspace


class Workspaces:
    def __init__(self, session: Session, listing: Listing) -> None:
        self._session, self._listing = session, listing
        self._idle: dict[bool, list[Workspace]] = {True: [], False: []}
        self._homes: list[Path] = []
        self._tree: Workspace | None = None
        self._tree_lock = anyio.Lock()

    @contextlib.asynccontextmanager
    async def lend(self, only: Collection[str] | None) -> AsyncIterator[Workspace]:
        """A clean workspace: a full one, or a sparse one with `only` these files."""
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
            yield workspace
        finally:
            idle.append(workspace)

    async def tree(self) -> Path:
        """One full copy for all sparse workspaces to read."""
        async with self._tree_lock:
            if not self._tree:
                tree = self._new()
                await tree.reset(self._session.repo.commit)
                self._tree = tree
        return self._tree.root

    async def run(self, command: Sequence[str], files: Sequence[str], workspace: Workspace) -> Finished:
        """Run `setup`, `check` or `verify`."""
        env = self._session.shell(for_subagent=False).env(workspace.root, workspace.temporary)
        return await run_command(command, files, cwd=workspace.root, env=env, seconds=self._session.task.timeout)

    async def trespass(self, *, watch_checkout: bool) -> Problem | None:
        """Whether anything wrote where no subagent or command may."""
        if self._tree and (touched := await self._tree.touched()):
            return Problem(kind="checkout_modified", message=f"The shared tree was written to: {some_of(touched)}.")
        if watch_checkout:
            repo = self._session.repo
            differences = repo.survey.differences(await repo.checkout.survey())
            if changed := [path for path in differences if not self._session.is_output(path)]:
                message = f"The checkout changed during the run: {some_of(changed)}."
                return Problem(kind="checkout_modified", message=message)
        return None

    def retire_used(self) -> None:
        """Lend none again that was set up: no reset undoes what a subagent did inside what `setup` installed."""
        if self._session.task.setup:
            self._idle[True].clear()

    def discard(self) -> None:
        """Free their space now, rather than when the run has ended."""
        for home in self._homes:
            shutil.rmtree(home, ignore_errors=True)

    def _new(self) -> Workspace:
        self._homes.append(self._session.scratch.directory("workspace"))
        return Workspace(self._session.repo.store, self._homes[-1])

    async def _make(self, only: Collection[str] | None) -> Workspace:
        workspace = self._new()
        await self._reset(workspace, only)
        if only is None and (setup := self._session.task.setup):
            finished = await self.run(setup, (), workspace)
            if not finished.ok:
                raise RunnerError("setup_failed", finished.explain(setup[0]))
            await workspace.keep_untracked()
            await self._reset(workspace, only)
        return workspace

    async def _reset(self, workspace: Workspace, only: Collection[str] | None) -> None:
        if only is None:
            await workspace.reset(self._session.repo.commit)
            return
        task = self._session.task
        scripts = (word.removeprefix("./") for word in (*(task.command or ()), *(task.check or ())))
        paths = {*only, *scripts, *self._listing.configuration_above(only)}
        entries = self._listing.entries
        await workspace.reset_to_files({path: entries[path] for path in paths if path in entries})
