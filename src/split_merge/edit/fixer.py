"""Runs the commands that add to the edits: `fix` tidies the files, and `fix` or `setup` updates the lock files."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace

from split_merge.edit.check import SETUP, Failure, fix_of
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.commands import CommandFailure
from split_merge.edit.manifests import is_lock_file, manifests_of
from split_merge.edit.tree import Files, Tree
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Change
from split_merge.model.values import some_of
from split_merge.workspaces.workspace import Workspace


@dataclass(frozen=True)
class FixResult:
    files: Files
    """The files under test, as the commands left them."""
    lock_files: Mapping[str, Change] = field(default_factory=dict)
    """The lock files that changed because of the edits."""
    failure: Failure | None = None


@dataclass(frozen=True)
class _Written:
    """What the commands of `fix` left in a workspace."""

    files: Files
    failure: CommandFailure | None = None
    unselected: Files = field(default_factory=dict)
    """The tracked files that the commands changed, though the files are not selected."""


class Fixer:
    def __init__(self, runner: CheckRunner) -> None:
        self._runner, self._commands, self._context = runner, runner.commands, runner.context
        self.check = fix_of(runner.context.task)

    async def run_fix(self, tree: Tree) -> FixResult:
        """Run `fix` on the files under test. Lock files are collected only on a final tree."""
        if not self.check.commands or not tree.paths:
            return FixResult(tree.files)
        written = await self._run_commands(tree)
        if failure := written.failure:
            await self._commands.raise_if_program_is_missing(failure, tree)
            failure = await self._runner.mark_if_needs_person(failure, tree)
            return FixResult(tree.files, failure=replace(failure, heading=f"`fix`: {failure.heading}"))
        if not (tree.is_final and written.unselected):
            return FixResult(written.files)

        async def written_without_edits() -> Files:
            if not tree.edits:
                return written.unselected
            return (await self._run_commands(tree.unedited)).unselected

        lock_files = await self._lock_files_changed_by_edits(written.unselected, tree, written_without_edits)
        # Lock files are not reported, since a package manager may reformat them whatever the edits are.
        unselected = {path: blob for path, blob in written.unselected.items() if not is_lock_file(path)}
        if unselected and not self._context.shard:
            self._report_unselected(unselected, await written_without_edits())
        return FixResult(written.files, lock_files)

    async def run_setup(self, tree: Tree) -> FixResult:
        """Run `setup` on a final tree, and add the lock files that it writes because of the edits."""

        async def written_without_edits() -> Files:
            async with self._context.workspaces.lend(None, {}) as unedited:
                return unedited.lock_files

        try:
            async with self._commands.lend_workspace(SETUP, tree) as workspace:
                written = workspace.lock_files
        except RunnerError as error:
            return FixResult(tree.files, tree.lock_files, await self._commands.failure_of_setup(error, SETUP, tree))
        lock_files = await self._lock_files_changed_by_edits(written, tree, written_without_edits)
        return FixResult(tree.files, {**tree.lock_files, **lock_files})

    async def _lock_files_changed_by_edits(
        self, written: Files, tree: Tree, written_without_edits: Callable[[], Awaitable[Files]]
    ) -> dict[str, Change]:
        """Return the lock files that were written because of the edits. A lock file that is new is left out."""
        candidates = {path for path in written if is_lock_file(path) and path in self._runner.tracked}
        candidates -= tree.files.keys()
        changed_paths = [change.path for change in tree.changes]
        caused = {path for path in candidates if manifests_of(path, changed_paths)}
        if caused != candidates and tree.edits:
            # Not every manifest is known by its name, but an edit of one makes the lock file come out differently.
            usual = await written_without_edits()
            caused |= {path for path in candidates if path not in usual or usual[path] != written[path]}
        if not caused:
            return {}

        committed = await read_blobs(self._context.repo, caused)
        changes = {path: Change.between(path, blob, written[path]) for path, blob in committed.items()}
        if path := self._context.secrets.leaked_by(changes.values()):
            raise RunnerError(
                "secret_in_edit", f"The value of a secret was written to {path}, so no patch can hold it."
            )
        return {path: change for path, change in changes.items() if change.before != change.after}

    def _report_unselected(self, written: Files, written_without_edits: Files) -> None:
        """Warn that `fix` changed files that cannot be in the patch. Raise if the edits need those changes."""
        cure = "Add such a file to `companions`, or change it in `before`."
        needed = [path for path, blob in written.items() if (path, blob) not in written_without_edits.items()]
        if needed:
            why = f"`fix` changed {some_of(needed)} to suit the edits, but only selected files can be in the patch."
            raise RunnerError("bad_command", f"{why} {cure}")
        self._context.log.warn(f"`fix` also changed {some_of(written)}, which is left out of the patch. {cure}")

    async def _run_commands(self, tree: Tree) -> _Written:
        # The workspace is set up without the edits, since `setup` may need a lock file that `fix` is yet to write.
        try:
            return await self._run_in(self._commands.lend_workspace(self.check, replace(tree, is_final=False)), tree)
        except RunnerError as error:
            if error.kind != "setup_failed" or self._context.task.kind != "repair":
                raise
        # In a repair, the head may be impossible to install until the edits and their lock file are there.
        without_setup = self._context.workspaces.lend(None, tree.edits, tree.files, tree.other_edits, set_up=False)
        written = await self._run_in(without_setup, tree)
        # A tool that `setup` would have installed is missing here, which is no fault of the edits.
        return replace(written, failure=None)

    async def _run_in(self, lending: AbstractAsyncContextManager[Workspace], tree: Tree) -> _Written:
        async with lending as workspace:
            for command in self.check.commands:
                so_far = replace(tree, files=workspace.read(tree.files))
                if not so_far.paths:
                    break
                result = await self._commands.run_in(workspace, self.check, command, so_far, so_far.paths)
                # Many fixers exit with a failure to say that they changed something, so only a second failure counts.
                if result.failure and workspace.read(tree.files) != so_far.files:
                    result = await self._commands.run_in(workspace, self.check, command, so_far, so_far.paths)
                if result.failure:
                    return _Written(tree.files, result.failure)
            unselected = await self._read_unselected(workspace, tree)
            return _Written(workspace.read(tree.files), unselected=unselected)

    async def _read_unselected(self, workspace: Workspace, tree: Tree) -> Files:
        files: dict[str, Blob | None] = {}
        for path in await workspace.changed() - tree.files.keys():
            if path in self._runner.tracked and path not in self._runner.selected:
                with contextlib.suppress(RunnerError):
                    files |= workspace.read([path])
        return files
