"""Runs a check's commands on a tree, in a clean workspace. `CheckRunner` decides whether a failure counts."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import cached_property

from split_merge.context import RunContext
from split_merge.edit.check import Check, Command, Failure
from split_merge.edit.find_output import read_places, why_list_is_unusable
from split_merge.edit.manifests import is_lock_file, is_manifest
from split_merge.edit.output.complaints import Complaint, ComplaintReader
from split_merge.edit.output.text import plain_text
from split_merge.edit.tree import Tree
from split_merge.model import limits
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.values import some_of
from split_merge.plan.packages import ROOT, Packages
from split_merge.process.child import Finished, excerpt
from split_merge.process.command import FILES, NOT_STARTED, by_package, has_package
from split_merge.workspaces.workspace import Workspace


@dataclass(frozen=True)
class CommandFailure(Failure):
    """How one of a check's commands failed."""

    command: Command = ()
    """Empty if `setup` failed before any command ran."""
    status: int = 0
    was_stopped: bool = False
    """The command ran for too long, or printed too much."""
    inconclusive: bool = False
    """The command was stopped, could not start or crashed, so its output is not a list of what is wrong."""


@dataclass(frozen=True)
class CommandResult:
    failure: CommandFailure | None = None
    output: str = ""


async def require_commands_allowed(context: RunContext) -> None:
    """Raise unless the task's commands may run. `before` and `find` need this, since they run ahead of the plan."""
    if context.fork_code_forbidden:
        raise SplitMergeError(
            "`before` and `find` would run a fork's code, in a job that holds the repository's secrets."
        )
    await context.shell.preflight()


class Commands:
    """Runs commands on trees that lie on the commit of one context."""

    def __init__(self, context: RunContext, tracked: Collection[str], selected: Collection[str]) -> None:
        self._context, self._task = context, context.task
        self._tracked, self._selected = tracked, selected
        self._packages = Packages.marked_by(context.task.packages, tracked)
        self._unedited_failures: dict[Hashable, CommandFailure | None] = {}

    async def run_all(
        self, check: Check, commands: Iterable[Command], tree: Tree, paths: Sequence[str]
    ) -> CommandResult:
        """Run commands in one workspace, until one of them fails. `paths` are what `{files}` stands for."""
        failure = None
        outputs = []
        try:
            async with self.lend_workspace(check, tree) as workspace:
                for command in commands:
                    result = await self.run_in(workspace, check, command, tree, paths)
                    await self._undo_writes(check, tree, workspace)
                    outputs.append(result.output)
                    failure = result.failure
                    if failure:
                        break
        except RunnerError as error:
            return CommandResult(await self.failure_of_setup(error, check, tree))
        return CommandResult(failure, "\n".join(outputs))

    async def rerun(self, failure: CommandFailure, tree: Tree, paths: Sequence[str]) -> CommandFailure | None:
        """Run a failed command again, on another tree or with other files."""
        return (await self.run_all(failure.check, [failure.command], tree, paths)).failure

    async def rerun_unedited(self, failure: CommandFailure, tree: Tree, paths: Sequence[str]) -> CommandFailure | None:
        """Like `rerun`, for a tree without edits. The result is kept, since each trial of a bisection asks for it."""
        tree_key = self.result_key(failure.check, tree)
        key = (failure.command, tree_key, tuple(paths) if FILES in failure.command else ())
        if not tree_key or key not in self._unedited_failures:
            self._unedited_failures[key] = await self.rerun(failure, tree, paths)
        return self._unedited_failures[key]

    async def run_in(
        self, workspace: Workspace, check: Check, command: Command, tree: Tree, paths: Sequence[str]
    ) -> CommandResult:
        """Run one command in a workspace, once for each package if the command has `{package}`."""
        runs = {
            package: await self._run_in_package(workspace, command, tree, package, files)
            for package, files in self._files_by_package(command, tree, paths).items()
        }
        root = str(workspace.root)
        if stopped := _failure_if_stopped(check, command, runs, root):
            return CommandResult(stopped)
        if check.prints_places:
            return CommandResult(self._failure_if_places_remain(check, command, runs.values(), root, tree))
        output = _output_of(runs.values(), root)
        failure = _failure_if_status_is_bad(check, command, runs, root, paths)
        return CommandResult(self.with_complaints(failure, tree) if failure else None, output)

    def lend_workspace(self, check: Check, tree: Tree) -> AbstractAsyncContextManager[Workspace]:
        """Lend a workspace that holds the tree. Entering it raises `RunnerError` if `setup` fails."""
        uncommitted, committed = tree.edits, tree.other_edits
        if check.prints_places:
            # `git grep` sees a new file only if the file counts as committed.
            uncommitted, committed = {}, {**committed, **uncommitted}
        if tree.is_final and self._task.setup:
            return self._context.workspaces.lend_final(uncommitted, committed)
        only = {*tree.files, *tree.lock_files} if self._is_sparse(check, tree) else None
        return self._context.workspaces.lend(only, uncommitted, tree.files, committed)

    async def failure_of_setup(self, error: RunnerError, check: Check, tree: Tree) -> CommandFailure:
        """Turn a failure of `setup` that an edit could fix into a failure of the check. Raise any other error."""
        if error.kind != "setup_failed":
            raise error
        if self._task.kind == "repair":
            heading = "`setup` fails"
        elif tree.is_final and (tree.edits or tree.other_edits):
            # Entering a workspace raises if `setup` fails without the edits too.
            async with self._context.workspaces.lend(None, {}):
                heading = "`setup` fails with these edits"
        else:
            raise error
        return self.with_complaints(CommandFailure(check, heading, error.message, inconclusive=True), tree)

    async def raise_if_program_is_missing(self, failure: CommandFailure, tree: Tree) -> None:
        """Raise `bad_command` for a program that cannot be started, unless an edit removed it or may yet install it."""
        if failure.status != NOT_STARTED or self._edits_may_install_programs:
            return
        old = await self.rerun_unedited(failure, tree.unedited, tree.unedited.paths) if tree.edits else failure
        if old and old.status == NOT_STARTED:
            why = f"`{failure.check.name}` cannot run even without edits. Install the program that it needs."
            raise RunnerError("bad_command", f"{why} {old.message()}")

    def with_complaints(self, failure: CommandFailure, tree: Tree) -> CommandFailure:
        """Parse a failure's output, and return the failure with its complaints about files filled in."""
        under_test = {*tree.sources, *tree.files}
        complaints = ComplaintReader(under_test, self._tracked).complaints(failure.output)
        about_any_file = self._reader_of_all_files.complaints(failure.output)
        others = [complaint for complaint in about_any_file if complaint.path not in under_test]
        return replace(failure, complaints=complaints, other_complaints=others)

    def packages_for(self, check: Check, tree: Tree) -> tuple[str, ...]:
        """Return the packages in which a check runs on this tree. There are none if no command has `{package}`."""
        return self._packages_of(tree) if any(map(has_package, check.commands)) else ()

    def result_key(self, check: Check, tree: Tree) -> Hashable:
        """Return everything that a check's result depends on, or None if the result is not worth keeping."""
        if tree.other_edits and not tree.is_final:
            # This is one bucket's tree, which is not tested twice.
            return None
        is_sparse = self._is_sparse(check, tree)
        differs_from_early_tree = tree.is_final and bool(self._task.setup or tree.committed_changes)
        depends_on_paths = check.prints_places or is_sparse or any(FILES in command for command in check.commands)
        return (
            check,
            is_sparse,
            differs_from_early_tree,
            frozenset({**tree.other_edits, **tree.edits}.items()),
            frozenset((*tree.sources, *tree.files) if depends_on_paths else ()),
            self.packages_for(check, tree),
        )

    async def _run_in_package(
        self, workspace: Workspace, command: Command, tree: Tree, package: str, files: Sequence[str]
    ) -> Finished:
        def batch_of(path: str) -> str | None:
            # With `bucket-files: 1`, a task says that its tools read only one file, as `bash -n` does.
            return tree.unit_names.get(path, path) if self._task.bucket_files == 1 else None

        return await self._context.shell.run(
            command,
            files,
            workspace.root,
            workspace.temporary,
            package_of=lambda _: package,
            batch_of=batch_of,
            seconds=self._task.timeout,
            capture=limits.OUTPUT_BYTES,
        )

    async def _undo_writes(self, check: Check, tree: Tree, workspace: Workspace) -> None:
        """Restore the files that a command changed. Raise `bad_command` if it changed a file that it was to test."""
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

    def _failure_if_places_remain(
        self, check: Check, command: Command, runs: Collection[Finished], root: str, tree: Tree
    ) -> CommandFailure | None:
        """Return the failure of a command such as `find`, if it broke or still names a place in a selected file."""
        reader = ComplaintReader({*self._tracked, *tree.sources, *tree.other_edits}, keep_ambiguous=True)
        for finished in runs:
            if cure := why_list_is_unusable(command, finished, root, reader, tree.sources, self._tracked):
                failure = CommandFailure(
                    check,
                    f"{cure}. {command[0]} {finished.ending}",
                    _output_of([finished], root),
                    command=command,
                    status=finished.status,
                    inconclusive=True,
                )
                return self.with_complaints(failure, tree)
        places = [place for finished in runs for place in read_places(finished, root, reader)]
        return failure_for_places(check, command, [place for place in places if place.path in tree.sources])

    def _files_by_package(self, command: Command, tree: Tree, paths: Sequence[str]) -> Mapping[str, Sequence[str]]:
        """Return the packages to run a command in, with their files. Without `{package}` there is one, with no name."""
        if not has_package(command):
            return {"": paths}
        if FILES not in command:
            return {package: [package] for package in self._packages_of(tree)}
        groups = by_package(paths, self._packages.of)
        if tree.packages:
            return {package: files for package, files in groups.items() if package in tree.packages}
        return groups

    def _packages_of(self, tree: Tree) -> tuple[str, ...]:
        if tree.packages:
            return tree.packages
        if self._task.kind == "repair":
            # A new version of a dependency can break a package in which no file has changed.
            return tuple(sorted(self._packages.directories)) or (ROOT,)
        selected = set(map(self._packages.of, tree.sources or tree.files))
        changed_earlier = set(map(self._packages.of, tree.committed_changes))
        packages = selected | (changed_earlier & self._packages.directories)
        return tuple(sorted(packages or changed_earlier))

    def _is_sparse(self, check: Check, tree: Tree) -> bool:
        return self._task.workspace == "sparse" and check.early and not (check.prints_places or tree.needs_whole_repo)

    @property
    def _edits_may_install_programs(self) -> bool:
        task = self._task
        return bool(task.setup and (task.lead or task.kind == "repair" or any(map(is_manifest, self._selected))))

    @cached_property
    def _reader_of_all_files(self) -> ComplaintReader:
        return ComplaintReader(self._tracked)


def failure_for_places(check: Check, command: Command, places: Sequence[Complaint]) -> CommandFailure | None:
    """Return the failure of a check that names these places, if there are any."""
    if not places:
        return None
    text = "\n".join(place.text for place in places)
    return CommandFailure(check, f"`{check.name}` still names these places", text, places, command=command)


def _failure_if_stopped(
    check: Check, command: Command, runs: Mapping[str, Finished], root: str
) -> CommandFailure | None:
    """Return the failure of a command that ran for too long or printed too much. Its output is not parsed."""
    printed_bytes = 0
    for package, finished in runs.items():
        printed_bytes += len(finished.stdout) + len(finished.stderr)
        if finished.stopped or printed_bytes > limits.OUTPUT_BYTES:
            ending = finished.ending if finished.stopped else f"printed more than {limits.OUTPUT_BYTES:,} bytes"
            return CommandFailure(
                check,
                f"{command[0]} {ending}. Make it quicker and quieter, or raise `timeout`",
                plain_text(f"{excerpt(finished.stdout)}\n{excerpt(finished.stderr)}".encode(), root),
                packages=(package,) if package else (),
                command=command,
                was_stopped=True,
                inconclusive=True,
            )
    return None


def _failure_if_status_is_bad(
    check: Check, command: Command, runs: Mapping[str, Finished], root: str, paths: Sequence[str]
) -> CommandFailure | None:
    failed_runs = {package: finished for package, finished in runs.items() if not finished.ok}
    if not failed_runs:
        return None
    first = next(iter(failed_runs.values()))
    packages = tuple(package for package in failed_runs if package)
    heading = f"{command[0]} {first.ending}"
    if packages:
        heading += f" in {some_of(packages)}"
    if FILES in command and not paths:
        heading += f", with an empty {FILES} since every file was deleted"
    return CommandFailure(
        check,
        heading,
        _output_of(failed_runs.values(), root),
        packages=packages,
        command=command,
        status=first.status,
        inconclusive=first.status == NOT_STARTED,
    )


def _output_of(runs: Iterable[Finished], root: str) -> str:
    streams = [plain_text(stream, root) for run in runs for stream in (run.stdout, run.stderr)]
    return "\n".join(filter(None, streams))
