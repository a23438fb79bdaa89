"""Running a check's commands on a tree, each time in a clean workspace, and reading what they print."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import cached_property

from split_merge.context import RunContext
from split_merge.edit.check import Check, Command, Rejection
from split_merge.edit.complaints import Complaint, Reader
from split_merge.edit.find import read_places, why_broken
from split_merge.edit.manifests import is_lock_file, is_manifest
from split_merge.edit.output import plain
from split_merge.edit.tree import Tree
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.values import some_of
from split_merge.plan.packages import ROOT, Packages
from split_merge.process.child import Finished, excerpt
from split_merge.process.command import FILES, NOT_STARTED, by_package, has_package
from split_merge.workspaces.workspace import Workspace


@dataclass(frozen=True)
class Failed(Rejection):
    """How a command failed. There is no `command` if `setup` failed first."""

    command: Command = ()
    status: int = 0
    stopped: bool = False
    """It ran for too long, or printed too much."""
    no_verdict: bool = False
    """It was stopped, could not be started or broke, so its output is no list of what is wrong."""


@dataclass(frozen=True)
class Ran:
    failure: Failed | None = None
    output: str = ""


class Commands:
    def __init__(self, context: RunContext, tracked: Collection[str], selected: Collection[str]) -> None:
        self._context, self._task = context, context.task
        self._tracked, self._selected = tracked, selected
        self._packages = Packages.marked_by(context.task.packages, tracked)
        self._unedited: dict[Hashable, Failed | None] = {}

    async def run_unedited(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> Failed | None:
        """Run the command that failed on a tree without edits. All the trials of a search share the answer."""
        identity = self.identity(failed.check, tree)
        question = (failed.command, identity, tuple(paths) if FILES in failed.command else ())
        if not identity or question not in self._unedited:
            self._unedited[question] = (await self.run_all(failed.check, [failed.command], tree, paths)).failure
        return self._unedited[question]

    async def run_all(self, check: Check, commands: Iterable[Command], tree: Tree, paths: Sequence[str]) -> Ran:
        """Run commands in one workspace, until one of them fails."""
        ran, outputs = Ran(), []
        try:
            async with self.lend(check, tree) as workspace:
                for command in commands:
                    ran = await self.run(check, command, tree, paths, workspace)
                    outputs.append(ran.output)
                    await self._undo_writes(check, tree, workspace)
                    if ran.failure:
                        break
        except RunnerError as error:
            return Ran(await self.blame_setup(error, check, tree))
        return Ran(ran.failure, "\n".join(outputs))

    async def blame_setup(self, error: RunnerError, check: Check, tree: Tree) -> Failed:
        """Turn a failure of `setup` that an edit could mend into a failure of the check. Any other error is raised."""
        if error.kind != "setup_failed":
            raise error
        if self._task.kind == "repair":
            return self.read(Failed(check, "`setup` fails", error.message, no_verdict=True), tree)
        if not (tree.final and (tree.edits or tree.under)):
            raise error
        # This raises in its turn if `setup` fails without the edits too.
        async with self._context.workspaces.lend(None, {}):
            return self.read(Failed(check, "`setup` fails with these edits", error.message, no_verdict=True), tree)

    async def refuse_missing_program(self, failed: Failed, tree: Tree) -> None:
        """Raise `bad_command` for a program that cannot be started, unless an edit removed it or may yet install it."""
        if failed.status != NOT_STARTED or self._may_install:
            return
        unedited = tree.unedited
        old = await self.run_unedited(failed, unedited, unedited.paths) if tree.edits else failed
        if old and old.status == NOT_STARTED:
            why = f"`{failed.check.name}` cannot run even without edits. Install the program that it needs."
            raise RunnerError("bad_command", f"{why} {old.message()}")

    @property
    def _may_install(self) -> bool:
        task = self._task
        return bool(task.setup and (task.lead or task.kind == "repair" or any(map(is_manifest, self._selected))))

    async def _undo_writes(self, check: Check, tree: Tree, workspace: Workspace) -> None:
        written = [path for path in await workspace.changed() if path in self._tracked or path in tree.files]
        # A package manager may touch up a lock file on its way to running the tool.
        tested = [path for path in written if (path in self._selected or path in tree.files) and not is_lock_file(path)]
        if tested:
            raise RunnerError(
                "bad_command",
                f"`{check.name}` changed the files that it was to test, so it tested other bytes than those that would "
                f"land: {some_of(tested)}. Move the command that rewrites files to `fix`.",
            )
        if written:
            await workspace.put_back(written)
            warning = f"`{check.name}` changed {some_of(written)}. That was undone, and is not in the patch."
            self._context.log.warn(warning)

    async def run(self, check: Check, command: Command, tree: Tree, paths: Sequence[str], workspace: Workspace) -> Ran:
        runs: dict[str, Finished] = {}
        for package, own in self._by_package(command, tree, paths).items():
            runs[package] = await self._context.shell.run(
                command,
                own,
                workspace.root,
                workspace.temporary,
                package_of=lambda _, name=package: name,  # type: ignore[misc]
                # With `bucket-files: 1`, a task says that its tools read only one file, as `bash -n` does.
                batch_of=lambda path: tree.units.get(path, path) if self._task.bucket_files == 1 else None,
                seconds=self._task.timeout,
                capture=limits.OUTPUT_BYTES,
            )
        root = str(workspace.root)
        if stopped := _stopped(check, command, runs, root):
            return Ran(stopped)
        if check.prints_places:
            return Ran(self._still_named(check, command, runs.values(), root, tree))
        output = _output(runs.values(), root)
        failures = {package: finished for package, finished in runs.items() if not finished.ok}
        if not failures:
            return Ran(output=output)

        first, packages = next(iter(failures.values())), tuple(filter(None, failures))
        heading = f"{command[0]} {first.ending}"
        if packages:
            heading += f" in {some_of(packages)}"
        if FILES in command and not paths:
            heading += f", with an empty {FILES} since every file was deleted"
        failed = Failed(
            check,
            heading,
            _output(failures.values(), root),
            packages=packages,
            command=command,
            status=first.status,
            no_verdict=first.status == NOT_STARTED,
        )
        return Ran(self.read(failed, tree), output)

    def _still_named(
        self, check: Check, command: Command, runs: Collection[Finished], root: str, tree: Tree
    ) -> Failed | None:
        reader = Reader({*self._tracked, *tree.sources, *tree.under}, as_printed=True)
        for finished in runs:
            if cure := why_broken(command, finished, root, reader, tree.sources, self._tracked):
                heading, output = f"{cure}. {command[0]} {finished.ending}", _output([finished], root)
                failed = Failed(check, heading, output, command=command, status=finished.status, no_verdict=True)
                return self.read(failed, tree)
        places = [place for finished in runs for place in read_places(finished, root, reader)]
        return failure_for_places(check, command, [place for place in places if place.path in tree.sources])

    def _by_package(self, command: Command, tree: Tree, paths: Sequence[str]) -> dict[str, Sequence[str]]:
        """Return the packages to run a command in, with their files. Without `{package}` there is one, with no name."""
        if not has_package(command):
            return {"": paths}
        if FILES in command:
            groups = by_package(paths, self._packages.of)
            return {name: own for name, own in groups.items() if name in (tree.packages or groups)}
        return {name: [name] for name in self._packages_of(tree)}

    def packages_for(self, check: Check, tree: Tree) -> tuple[str, ...]:
        """Return the packages in which a check runs on this tree. There are none if no command has `{package}`."""
        return self._packages_of(tree) if any(map(has_package, check.commands)) else ()

    def _packages_of(self, tree: Tree) -> tuple[str, ...]:
        if tree.packages:
            return tree.packages
        if self._task.kind == "repair":
            # A new version of a dependency can break a package in which no file has changed.
            return tuple(sorted(self._packages.directories)) or (ROOT,)
        selected = set(map(self._packages.of, tree.sources or tree.files))
        prepared = set(map(self._packages.of, tree.prepared))
        packages = selected | (prepared & self._packages.directories)
        return tuple(sorted(packages or prepared))

    def read(self, failed: Failed, tree: Tree) -> Failed:
        """Add what the output says of which file."""
        under_test = {*tree.sources, *tree.files}
        complaints = Reader(under_test, self._tracked).complaints(failed.output)
        elsewhere = [one for one in self._every_file.complaints(failed.output) if one.path not in under_test]
        return replace(failed, complaints=complaints, elsewhere=elsewhere)

    @cached_property
    def _every_file(self) -> Reader:
        return Reader(self._tracked)

    def identity(self, check: Check, tree: Tree) -> Hashable:
        """Return all that a check's verdict depends on, or None for a tree that will not be met again."""
        if tree.under and not tree.final:
            return None
        sparse = self._is_sparse(check, tree)
        by_file = check.prints_places or sparse or any(FILES in command for command in check.commands)
        return (
            check,
            sparse,
            tree.final and bool(self._task.setup or tree.prepared),
            frozenset({**tree.under, **tree.edits}.items()),
            frozenset((*tree.sources, *tree.files) if by_file else ()),
            self.packages_for(check, tree),
        )

    def _is_sparse(self, check: Check, tree: Tree) -> bool:
        return self._task.workspace == "sparse" and check.early and not (check.prints_places or tree.whole)

    def lend(self, check: Check, tree: Tree) -> AbstractAsyncContextManager[Workspace]:
        overlay, under = tree.edits, tree.under
        if check.prints_places:
            # `git grep` sees a new file only if it counts as committed.
            overlay, under = {}, {**under, **overlay}
        if tree.final and self._task.setup:
            return self._context.workspaces.lend_final(overlay, under)
        only = {*tree.files, *tree.locks} if self._is_sparse(check, tree) else None
        return self._context.workspaces.lend(only, overlay, tree.files, under)


def failure_for_places(check: Check, command: Command, places: Sequence[Complaint]) -> Failed | None:
    """Return the failure of a check that names these places, if there are any."""
    if not places:
        return None
    text = "\n".join(place.text for place in places)
    return Failed(check, f"`{check.name}` still names these places", text, places, command=command)


def _stopped(check: Check, command: Command, runs: dict[str, Finished], root: str) -> Failed | None:
    """Return the failure of a command that ran for too long or printed too much. Its output is not parsed."""
    printed = 0
    for package, finished in runs.items():
        printed += len(finished.stdout) + len(finished.stderr)
        if finished.stopped or printed > limits.OUTPUT_BYTES:
            ending = finished.ending if finished.stopped else f"printed more than {limits.OUTPUT_BYTES:,} bytes"
            heading = f"{command[0]} {ending}. Make it quicker and quieter, or raise `timeout`"
            tail = plain(f"{excerpt(finished.stdout)}\n{excerpt(finished.stderr)}".encode(), root)
            packages = (package,) if package else ()
            return Failed(check, heading, tail, packages=packages, command=command, stopped=True, no_verdict=True)
    return None


def _output(runs: Iterable[Finished], root: str) -> str:
    return "\n".join(filter(None, (plain(stream, root) for run in runs for stream in (run.stdout, run.stderr))))
