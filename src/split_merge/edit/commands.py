"""Running a task's commands on a set of edits, each time in a clean workspace, and reading what they print."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from split_merge.context import RunContext
from split_merge.edit.blame import Rejection
from split_merge.edit.complaints import Complaint, Reader
from split_merge.edit.find import read_places, why_broken
from split_merge.edit.output import plain
from split_merge.edit.state import UnitState
from split_merge.git.skips import by_name_and_mode
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.files import Source
from split_merge.model.task import Task
from split_merge.model.values import some_of
from split_merge.plan.packages import ROOT, Packages
from split_merge.process.child import Finished
from split_merge.process.command import FILES, NOT_STARTED, by_package, has_package
from split_merge.process.denials import NO_NETWORK
from split_merge.workspaces.files import Overlay
from split_merge.workspaces.workspace import Workspace

# What a launcher such as `python -m`, uv or npm says of a missing program, and what a program says of a wrong flag.
_NO_PROGRAM = re.compile(rb"python[\d.]*: (No module named|can't open file)|Failed to spawn: |Missing script: ")
_MISUSE = re.compile(
    rb"(?i)(unrecogni[sz]ed|unexpected|unknown|no such|invalid) ((arguments?|option|flag):? +[`'\"]?-|subcommand)"
)
TOO_SLOW = "Make it quicker and quieter, or raise `timeout`"

Command = tuple[str, ...]


@dataclass(frozen=True)
class Tree:
    """What a command is to judge: some files as edited and as they were, over other edits."""

    files: Overlay
    before: Overlay
    under: Overlay = field(default_factory=dict)
    sources: Mapping[str, Source] = field(default_factory=dict)
    """The selected files that are answered for. Besides `files`, those are the ones that `find` had not named."""
    final: bool = False
    """Its verdict may decide the run, so `setup` runs on this very tree."""
    packages: tuple[str, ...] = ()
    """The only ones to run a command with `{package}` in."""
    units: Mapping[str, int] = field(default_factory=dict)
    """The number of each file's unit."""
    doubted: Sequence[Sequence[str]] = ()
    """The files of each unit that an early check rejected."""

    @classmethod
    def of(cls, states: Collection[UnitState], under: Overlay, *, final: bool) -> Self:
        active = [state for state in states if state.raw or not state.idle]
        return cls(
            {path: blob for state in active for path, blob in state.files.items()},
            {path: blob for state in active for path, blob in state.files_before.items()},
            under,
            {source.path: source for state in states for source in state.unit.sources},
            final,
            units={path: number for number, state in enumerate(active) for path in state.files},
            doubted=[
                [path for path, blob in state.files.items() if blob] for state in active if state.problem and final
            ],
        )

    @property
    def paths(self) -> list[str]:
        """What `{files}` stands for."""
        return [path for path, blob in self.files.items() if blob]

    @cached_property
    def edits(self) -> Overlay:
        return {path: blob for path, blob in self.files.items() if blob != self.before.get(path)}

    @property
    def unedited(self) -> Self:
        return replace(self, files=self.before, final=False)


@dataclass(frozen=True)
class Failed(Rejection):
    command: Command = ()
    status: int = 0
    cure: str | None = None
    """If the command did not get as far as a verdict, what a person could do about that."""


class Commands:
    def __init__(self, context: RunContext, tracked: Collection[str], selected: Collection[str]) -> None:
        self._context, self._task, self._tracked, self._selected = context, context.task, tracked, selected
        self._packages = Packages.marked_by(context.task.packages, tracked)
        usual = Task.model_fields["bucket_files"].get_default(
            call_default_factory=True, validated_data=dict(self._task)
        )
        # A task that sets `bucket-files` may do so for a tool that takes no more, as `bash -n` takes only one.
        self._batch_size = 0 if self._task.bucket_files == usual else self._task.bucket_files
        self._unedited: dict[Hashable, Failed | None] = {}

    async def run_unedited(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> Failed | None:
        """Run the command that failed on a tree without edits. All the trials of a search share the answer."""
        identity = (failed.command, self.identity(failed.key, tree), tuple(paths) if FILES in failed.command else ())
        if not identity[1] or identity not in self._unedited:
            self._unedited[identity] = (await self.run_all(failed.key, [failed.command], tree, paths))[0]
        return self._unedited[identity]

    async def run_all(
        self, key: str, commands: Iterable[Command], tree: Tree, paths: Sequence[str]
    ) -> tuple[Failed | None, str]:
        """Run commands in one workspace until one fails, and give that failure and all that they printed."""
        printed: list[str] = []
        failed = None
        try:
            async with self.lend(key, tree) as workspace:
                if tree.final and tree.edits and (locks := list(filter(is_lock_file, workspace.undone_after_setup))):
                    cure = "If the edits need that, update it in `fix` and add it to `companions`."
                    self._context.log.warn(f"`setup` changed {some_of(locks)}, which is not in the patch. {cure}")
                for command in commands:
                    failed, output = await self.run(key, command, tree, paths, workspace)
                    printed.append(output)
                    await self._undo_writes(key, tree, workspace)
                    if failed:
                        break
        except RunnerError as error:
            if error.kind != "setup_failed" or not (tree.final and (tree.edits or tree.under)):
                raise
            # This raises in its turn if `setup` fails without the edits too.
            async with self._context.workspaces.lend(None, {}):
                failed = self.read(Failed(key, "`setup` fails with these edits", error.message), tree)
        return failed, "\n".join(printed)

    async def _undo_writes(self, key: str, tree: Tree, workspace: Workspace) -> None:
        written = [path for path in await workspace.changed() if path in self._tracked or path in tree.files]
        # A package manager may touch up a lock file on its way to running the tool.
        if tested := [p for p in written if (p in self._selected or p in tree.files) and not is_lock_file(p)]:
            raise RunnerError(
                "bad_command",
                f"`{key}` changed the files that it was to test, so it tested other bytes than those that would "
                f"land: {some_of(tested)}. Move the command that rewrites files to `fix`.",
            )
        if written:
            await workspace.put_back(written)
            self._context.log.warn(f"`{key}` changed {some_of(written)}. That was undone, and is not in the patch.")

    async def run(
        self, key: str, command: Command, tree: Tree, paths: Sequence[str], workspace: Workspace
    ) -> tuple[Failed | None, str]:
        runs: dict[str, Finished] = {}
        numbers = tree.units or {path: number for number, path in enumerate(paths)}
        for package, own in self._by_package(command, tree, paths).items():
            runs[package] = await self._context.shell.run(
                command,
                own,
                workspace.root,
                workspace.temporary,
                package_of=lambda _, name=package: name,  # type: ignore[misc]
                batch_of=lambda path: self._batch_size and numbers.get(path, 0) // self._batch_size,
                seconds=self._task.timeout,
                capture=limits.OUTPUT_BYTES,
            )
        root = str(workspace.root)
        if key == "find":
            return self._still_named(command, list(runs.values()), root, tree), ""
        if not (failures := {package: finished for package, finished in runs.items() if not finished.ok}):
            return None, _output(runs.values(), root) if key == "verify" else ""
        first, packages = next(iter(failures.values())), tuple(filter(None, failures))
        heading = f"{command[0]} {first.ending}" + (f" in {some_of(packages)}" if packages else "")
        if FILES in command and not paths:
            heading += f", with an empty {FILES} since every file was deleted"
        output = _output(failures.values(), root)
        failed = Failed(key, heading, output, (), (), packages, command, first.status, _cure(first))
        return self.read(failed, tree), _output(runs.values(), root)

    def _still_named(self, command: Command, runs: Sequence[Finished], root: str, tree: Tree) -> Failed | None:
        reader = Reader({*self._tracked, *tree.sources, *tree.under}, as_printed=True)
        for finished in runs:
            if why := why_broken(command, finished, root, reader, tree.sources, self._tracked):
                heading, output = f"{command[0]} {finished.ending}", _output([finished], root)
                return self.read(Failed("find", heading, output, command=command, cure=_cure(finished) or why), tree)
        return naming(
            command, [one for run in runs for one in read_places(run, root, reader) if one.path in tree.sources]
        )

    def _by_package(self, command: Command, tree: Tree, paths: Sequence[str]) -> dict[str, Sequence[str]]:
        """The packages to run a command in, each with its files. A command without `{package}` has one with no name."""
        if not has_package(command):
            return {"": paths}
        if FILES in command:
            groups = by_package(paths, self._packages.of)
            return {name: own for name, own in groups.items() if name in (tree.packages or groups)}
        return {name: [name] for name in self._packages_of(tree)}

    def _packages_of(self, tree: Tree) -> Sequence[str]:
        changed = set(map(self._packages.of, self._context.before if tree.final and not tree.under else ()))
        selected = set(map(self._packages.of, tree.sources or tree.files))
        return tree.packages or sorted(selected | (changed & self._packages.directories)) or [ROOT] * bool(changed)

    def read(self, failed: Failed, tree: Tree) -> Failed:
        """Add what the output says of which file."""
        complaints = Reader({*tree.sources, *tree.files}, self._tracked).complaints(failed.output)
        others = (one for one in self._every_file.complaints(failed.output) if one.path not in tree.sources)
        return replace(failed, complaints=complaints, elsewhere=[one for one in others if one.path not in tree.files])

    @cached_property
    def _every_file(self) -> Reader:
        return Reader(self._tracked)

    def identity(self, key: str, tree: Tree) -> Hashable:
        """All that the verdict of a key's commands depends on. None for a tree that will not be met again."""
        if tree.under and not tree.final:
            return None
        commands = self._task.commands(key)
        by_file = key == "find" or self._is_sparse(key) or any(FILES in command for command in commands)
        return (
            (key, tree.final and bool(self._task.setup or self._context.before)),
            frozenset({**tree.under, **tree.edits}.items()),
            frozenset((*tree.sources, *tree.files) if by_file else ()),
            tuple(self._packages_of(tree) if any(map(has_package, commands)) else ()),
        )

    def _is_sparse(self, key: str) -> bool:
        return self._task.workspace == "sparse" and key not in ("find", "verify")

    def lend(self, key: str, tree: Tree) -> AbstractAsyncContextManager[Workspace]:
        # `git grep` sees a new file only if it counts as committed.
        overlay, under = ({}, {**tree.under, **tree.edits}) if key == "find" else (tree.edits, tree.under)
        if tree.final and self._task.setup:
            return self._context.workspaces.lend_final(overlay, under)
        return self._context.workspaces.lend(tree.files if self._is_sparse(key) else None, overlay, tree.files, under)


def naming(command: Command, places: Sequence[Complaint]) -> Failed | None:
    """The failure of a `find` that names these places."""
    text = "\n".join(place.text for place in places)
    return Failed("find", "`find` still names these places", text, places, command=command) if places else None


def _output(runs: Iterable[Finished], root: str) -> str:
    return "\n".join(filter(None, (plain(stream, root) for run in runs for stream in (run.stdout, run.stderr))))


def is_lock_file(path: str) -> bool:
    return by_name_and_mode(path, "") == "lock_file"


def _cure(finished: Finished) -> str | None:
    if finished.stopped:
        return TOO_SLOW
    if finished.denial == NO_NETWORK:
        return "Fetch what it needs in `setup`"
    if finished.status == NOT_STARTED or _NO_PROGRAM.search(finished.stderr):
        return "Install the program that it needs"
    return "Correct its arguments" if _MISUSE.search(finished.stderr) else None
