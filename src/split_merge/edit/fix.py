"""What commands add to the edits: `fix` tidies the files, and `fix` or `setup` brings the lock files up to date."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace

from split_merge.edit.check import Check, Rejection, fix_of
from split_merge.edit.checks import Checks
from split_merge.edit.commands import Failed
from split_merge.edit.manifests import is_lock_file, manifests_of
from split_merge.edit.tree import Files, Tree
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Change
from split_merge.model.values import some_of
from split_merge.workspaces.workspace import Workspace

SETUP = Check("setup")
"""The edits must leave a project that can be installed."""


@dataclass(frozen=True)
class Fixed:
    files: Files
    locks: Mapping[str, Change] = field(default_factory=dict)
    failure: Rejection | None = None


@dataclass(frozen=True)
class _Output:
    files: Files
    failure: Failed | None = None
    others: Files = field(default_factory=dict)
    """What became of the tracked files that are not selected."""


class Fixer:
    def __init__(self, checks: Checks) -> None:
        self._checks, self._commands, self._context = checks, checks.commands, checks.context
        self.check = fix_of(checks.context.task)

    async def fix(self, tree: Tree) -> Fixed:
        """Run `fix`, and return the tree's files as it leaves them."""
        if not self.check.commands or not tree.paths:
            return Fixed(tree.files)
        output = await self._run(tree)
        if failed := output.failure:
            await self._commands.refuse_missing_program(failed, tree)
            failed = await self._checks.mark_if_needs_person(failed, tree)
            return Fixed(tree.files, failure=replace(failed, heading=f"`fix`: {failed.heading}"))
        if not (tree.final and output.others):
            return Fixed(output.files)

        async def without_edits() -> Files:
            return (await self._run(tree.unedited)).others if tree.edits else output.others

        locks = await self._lock_files_changed_by_edits(output.others, tree, without_edits)
        # A package manager may respell a lock file whatever the edits are, and that is nobody's concern.
        strays = {path: blob for path, blob in output.others.items() if not is_lock_file(path)}
        if strays and not self._context.shard:
            self._report(strays, await without_edits())
        return Fixed(output.files, locks)

    async def set_up(self, tree: Tree) -> Fixed:
        """Run `setup` on the final tree, and add the lock files that it writes for the edits."""

        async def without_edits() -> Files:
            async with self._context.workspaces.lend(None, {}) as unedited:
                return unedited.lock_files

        try:
            async with self._commands.lend(SETUP, tree) as workspace:
                written = workspace.lock_files
        except RunnerError as error:
            return Fixed(tree.files, tree.locks, await self._commands.blame_setup(error, SETUP, tree))
        return Fixed(
            tree.files, {**tree.locks, **await self._lock_files_changed_by_edits(written, tree, without_edits)}
        )

    async def _lock_files_changed_by_edits(
        self, written: Files, tree: Tree, without_edits: Callable[[], Awaitable[Files]]
    ) -> dict[str, Change]:
        """Return the lock files that were written because of the edits. A project that has none is given none."""
        locks = {path for path in written if is_lock_file(path) and path in self._checks.tracked} - tree.files.keys()
        changed = [change.path for change in tree.changes]
        unexplained = {path for path in locks if not manifests_of(path, changed)}
        if unexplained and tree.edits:
            # Not every manifest is known by its name, but its edit makes the lock file come out differently.
            usual = await without_edits()
            unexplained = {path for path in unexplained if path in usual and usual[path] == written[path]}
        if not locks - unexplained:
            return {}
        committed = await read_blobs(self._context.repo, locks - unexplained)
        changes = {path: Change.between(path, blob, written[path]) for path, blob in committed.items()}
        if path := self._context.secrets.leaked_by(changes.values()):
            raise RunnerError(
                "secret_in_edit", f"The value of a secret was written to {path}, so no patch can hold it."
            )
        return {path: change for path, change in changes.items() if change.before != change.after}

    def _report(self, strays: Files, usual: Files) -> None:
        cure = "Add such a file to `companions`, or change it in `before`."
        if needed := [path for path in strays if path not in usual or strays[path] != usual[path]]:
            why = f"`fix` changed {some_of(needed)} to suit the edits, but only selected files can be in the patch."
            raise RunnerError("bad_command", f"{why} {cure}")
        self._context.log.warn(f"`fix` also changed {some_of(strays)}, which is left out of the patch. {cure}")

    async def _run(self, tree: Tree) -> _Output:
        # `setup` may need what `fix` is yet to write, such as a lock file, so it has run without the edits.
        try:
            return await self._run_in(self._commands.lend(self.check, replace(tree, final=False)), tree)
        except RunnerError as error:
            if error.kind != "setup_failed" or self._context.task.kind != "repair":
                raise
        # The edits and their lock file may be the cure for a head that cannot be installed.
        bare = self._context.workspaces.lend(None, tree.edits, tree.files, tree.under, set_up=False)
        output = await self._run_in(bare, tree)
        # A tool that `setup` would have installed is missing here, which is no fault of the edits.
        return replace(output, failure=None)

    async def _run_in(self, lending: AbstractAsyncContextManager[Workspace], tree: Tree) -> _Output:
        async with lending as workspace:
            for command in self.check.commands:
                given = replace(tree, files=workspace.read(tree.files))
                if not given.paths:
                    break
                failed = (await self._commands.run(self.check, command, given, given.paths, workspace)).failure
                # Many fixers exit with a failure to say that they changed something.
                if failed and workspace.read(tree.files) != given.files:
                    failed = (await self._commands.run(self.check, command, given, given.paths, workspace)).failure
                if failed:
                    return _Output(tree.files, failed)
            others: dict[str, Blob | None] = {}
            for path in await workspace.changed() - tree.files.keys():
                if path in self._checks.tracked and path not in self._checks.selected:
                    with contextlib.suppress(RunnerError):
                        others |= workspace.read([path])
            return _Output(workspace.read(tree.files), others=others)
