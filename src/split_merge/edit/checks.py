"""Running `fix`, `check`, `no-new-errors`, `find` and `verify` on a set of edits, each time in a clean workspace."""

import contextlib
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from split_merge.context import RunContext
from split_merge.edit.blame import Rejection
from split_merge.edit.find import SETTINGS, read_places, why_broken
from split_merge.edit.new_errors import Revision, ended_worse, find_new_errors, may_hide_errors
from split_merge.edit.output import Reader, cut_short, plain
from split_merge.edit.state import UnitState
from split_merge.git.skips import by_name_and_mode
from split_merge.model import limits
from split_merge.model.batches import halves
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Source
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
# The exit status with which linters say that they reached no verdict.
_COULD_NOT_RUN = 2
_TOO_SLOW = "Make it quicker and quieter, or raise `timeout`"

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

    @classmethod
    def of(cls, states: Collection[UnitState], under: Overlay, *, final: bool) -> Self:
        active = [state for state in states if state.raw or not state.idle]
        return cls(
            {path: blob for state in active for path, blob in state.files.items()},
            {path: blob for state in active for path, blob in state.files_before.items()},
            under,
            {source.path: source for state in states for source in state.unit.sources},
            final,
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
class _Failed(Rejection):
    command: Command = ()
    status: int = 0
    cure: str | None = None
    """If the command did not get as far as a verdict, what a person could do about that."""


class Checks:
    """Each method raises `bad_command` for a failure that no edit could mend."""

    def __init__(self, context: RunContext, tracked: Collection[str], selected: Collection[str]) -> None:
        self._context, self._task, self._tracked, self._selected = context, context.task, tracked, selected
        self._packages = Packages.marked_by(context.task.packages, tracked)
        self._passed: dict[Hashable, str] = {}
        self._unedited: dict[Hashable, _Failed | None] = {}

    async def test(self, key: str, tree: Tree) -> Rejection | None:
        """Run one key's commands, unless they have passed on this very tree."""
        if key == "fix":
            return (await self.fix(tree))[1]
        commands = [command for command in self._task.commands(key) if tree.files or FILES not in command]
        if not commands or (identity := self._identity(key, tree)) in self._passed:
            return None
        while True:
            failed, printed = await self._run_all(key, commands, tree, tree.paths)
            if not failed:
                break
            if rejection := await self._judge(failed, tree, tree.paths):
                return rejection
            if not (commands := [command for command in commands if command != failed.command]):
                break
        if identity:
            self._passed[identity] = printed if key == "verify" else ""
        return None

    async def verify_output(self, tree: Tree) -> str:
        if (identity := self._identity("verify", tree)) in self._passed:
            return self._passed[identity]
        return (await self._run_all("verify", self._task.commands("verify"), tree, ()))[1]

    def as_committed(self, tree: Tree) -> Tree:
        """The tree without its edits, and in the final pass without those of `before` either."""
        if not (tree.final and self._context.before):
            return tree.unedited
        originals = {path: change.before for path, change in self._context.before.items()}
        files = {path: originals.get(path, blob) for path, blob in tree.before.items()}
        return replace(tree, files=files, before=files, under=originals)

    async def fix(self, tree: Tree) -> tuple[Overlay, Rejection | None]:
        """Give the tree's files as `fix` leaves them."""
        if not self._task.fix or not tree.paths:
            return tree.files, None
        files, failed, strays = await self._fix(tree)
        if failed:
            await self._refuse_if_broken(failed, tree)
            return tree.files, replace(failed, heading=f"`fix`: {failed.heading}")
        if strays and tree.final and not self._context.shard:
            cure = "Add such a file to `companions`, or change it in `before`."
            usual = (await self._fix(tree.unedited))[2] if tree.edits else strays
            if needed := [path for path in strays if path in self._tracked and strays[path] != usual.get(path, False)]:
                why = f"`fix` changed {some_of(needed)} to suit the edits, but only selected files can be in the patch."
                raise RunnerError("bad_command", f"{why} {cure}")
            self._context.log.warn(f"`fix` also changed {some_of(strays)}, which is left out of the patch. {cure}")
        return files, None

    async def _fix(self, tree: Tree) -> tuple[Overlay, _Failed | None, Overlay]:
        """Give the files, the first failure, and what became of the files that nobody owns."""
        # `setup` may need what `fix` is yet to write, such as a lock file, so it has run without the edits.
        async with self._lend("fix", replace(tree, final=False)) as workspace:
            for command in self._task.commands("fix"):
                given = replace(tree, files=workspace.read(tree.files))
                failed = (await self._run("fix", command, given, given.paths, workspace))[0] if given.paths else None
                # Many fixers exit with a failure to say that they changed something.
                if failed and workspace.read(tree.files) != given.files:
                    failed = (await self._run("fix", command, given, given.paths, workspace))[0]
                if failed:
                    return tree.files, failed, {}
            strays: dict[str, Blob | None] = {}
            for path in await workspace.changed() - tree.files.keys():
                if path not in self._selected and (path in self._tracked or _is_lock_file(path)):
                    with contextlib.suppress(RunnerError):
                        strays |= workspace.read([path])
            return workspace.read(tree.files), None, strays

    async def _judge(self, failed: _Failed, tree: Tree, paths: Sequence[str]) -> Rejection | None:
        """Say what a failure counts for against the edits, if anything."""
        if not failed.command:
            return failed
        if FILES in failed.command and not paths:
            return None if await self._run_unedited(failed, tree.unedited, ()) else failed
        if FILES in failed.command and len(paths) > 1 and await self._has_too_many_files(failed, tree, paths):
            own = await self._judge_parts(failed, [(tree, half) for half in halves(paths)])
            return failed if own and own.output.partition("\n")[0] in failed.output else own
        await self._refuse_if_broken(failed, tree)
        return await self._new_errors(failed, tree, paths) if failed.key == "no-new-errors" else failed

    async def _has_too_many_files(self, failed: _Failed, tree: Tree, paths: Sequence[str]) -> bool:
        """Whether the files may fail only together, as two modules of one name do, or for taking too long."""
        if failed.cure:
            return failed.cure == _TOO_SLOW and len(paths) > self._task.bucket_files
        if failed.key != "check" or not failed.output or any(one.located for one in failed.complaints):
            return False
        old_paths = [tree.sources[path].old_path or path if path in tree.sources else path for path in paths]
        old = await self._run_unedited(failed, tree.unedited, [path for path in old_paths if tree.before.get(path)])
        return bool(old and old.output == failed.output)

    async def _new_errors(self, failed: _Failed, tree: Tree, paths: Sequence[str]) -> Rejection | None:
        """Compare a failure with that of the commit. Where one run may not show everything, make several."""
        if len(failed.packages) > 1:
            return await self._judge_parts(failed, [(replace(tree, packages=(one,)), paths) for one in failed.packages])
        command, revisions = failed.command, self._revisions(tree)
        committed = replace(self.as_committed(tree), packages=failed.packages)
        left_out = {revisions[path].old_path for path in {*tree.paths} - {*paths}}
        old_paths = [path for path in committed.paths if path not in left_out]
        comparable = not failed.cure and (old_paths or FILES not in command)
        old = await self._run_unedited(failed, committed, old_paths) if comparable else None
        if not old or ended_worse(old.status, failed.status, failed.output):
            return failed
        reader = Reader({*self._tracked, *tree.files, *tree.under}, as_printed=True)
        new = find_new_errors(old.output, failed.output, reader, revisions)
        doubt = cut_short(old.output, command) if new else may_hide_errors(failed.output, command, revisions)
        if doubt and FILES in command and len(paths) > 1:
            return await self._judge_parts(failed, [(tree, half) for half in halves(paths)])
        # A subagent can mend the syntax error that stops a tool, but it cannot pass a flag.
        if doubt and "Pass `" in doubt:
            raise RunnerError("bad_command", f"`no-new-errors` cannot tell new errors from old. {doubt}")
        if new and new != failed.output:
            return self._read(replace(failed, heading=f"{command[0]} found new errors", output=new), tree)
        if new is not None or doubt:
            return replace(failed, heading=f"{failed.heading}. {doubt}".rstrip(".")) if doubt else failed
        # A tool that names just one of its files may have stopped there, as `py_compile` does.
        rest = sorted({*paths} - _named(failed))
        if FILES in command and len(rest) == len(paths) - 1 > 0:
            own = (await self._run_all(failed.key, [command], tree, rest))[0]
            return await self._judge(own, tree, rest) if own and (own.cure or _named(own) & {*rest}) else None
        return None

    async def _judge_parts(self, failed: _Failed, parts: Iterable[tuple[Tree, Sequence[str]]]) -> Rejection | None:
        """Run a command that failed again on each part, and give the first failure that counts."""
        for tree, paths in parts:
            own = (await self._run_all(failed.key, [failed.command], tree, paths))[0]
            if rejection := own and await self._judge(own, tree, paths):
                return rejection
        return None

    def _revisions(self, tree: Tree) -> dict[str, Revision]:
        """Each file that may differ between a tree and what it is compared with."""
        committed = self.as_committed(tree)
        old = {**committed.under, **committed.files}
        new = {**{path: change.after for path, change in self._context.before.items() if tree.final}, **tree.files}
        renamed = {path: source.old_path for path, source in tree.sources.items() if source.old_path}
        return {
            path: Revision.between(renamed.get(path, path), old.get(renamed.get(path, path)), blob)
            for path, blob in new.items()
        }

    async def _refuse_if_broken(self, failed: _Failed, tree: Tree) -> None:
        """A command that reaches no verdict, say for a missing program, must reach one on the unedited files."""
        settings = bool(failed.elsewhere) and all(map(SETTINGS.search, failed.elsewhere))
        about_others = not failed.complaints and (failed.key == "fix" or (failed.status == _COULD_NOT_RUN and settings))
        if not (failed.cure or (about_others and failed.output and tree.files)):
            return
        unedited = tree.unedited
        if FILES in failed.command and not unedited.paths:
            return
        old = await self._run_unedited(failed, unedited, unedited.paths) if tree.edits else failed
        if old and failed.cure and old.cure == failed.cure:
            why = f"`{failed.key}` cannot run even without edits. {old.cure}. {old.message()}"
            raise RunnerError("bad_command", why)
        if old and not failed.cure and old.output == failed.output:
            raise RunnerError("bad_command", f"`{failed.key}` fails in the same way without edits. {old.message()}")

    async def _run_unedited(self, failed: _Failed, tree: Tree, paths: Sequence[str]) -> _Failed | None:
        """Run the command that failed on a tree without edits. All the trials of a search share the answer."""
        identity = (failed.command, self._identity(failed.key, tree), tuple(paths) if FILES in failed.command else ())
        if not identity[1] or identity not in self._unedited:
            self._unedited[identity] = (await self._run_all(failed.key, [failed.command], tree, paths))[0]
        return self._unedited[identity]

    async def _run_all(
        self, key: str, commands: Iterable[Command], tree: Tree, paths: Sequence[str]
    ) -> tuple[_Failed | None, str]:
        """Run commands in one workspace until one fails, and give that failure and all that they printed."""
        printed: list[str] = []
        failed = None
        try:
            async with self._lend(key, tree) as workspace:
                for command in commands:
                    failed, output = await self._run(key, command, tree, paths, workspace)
                    printed.append(output)
                    await self._undo_writes(key, tree, workspace)
                    if failed:
                        break
        except RunnerError as error:
            if error.kind != "setup_failed" or not (tree.final and (tree.edits or tree.under)):
                raise
            # This raises in its turn if `setup` fails without the edits too.
            async with self._context.workspaces.lend(None, {}):
                failed = self._read(_Failed(key, "`setup` fails with these edits", error.message), tree)
        return failed, "\n".join(printed)

    async def _undo_writes(self, key: str, tree: Tree, workspace: Workspace) -> None:
        written = [path for path in await workspace.changed() if path in self._tracked or path in tree.files]
        # A package manager may touch up a lock file on its way to running the tool.
        if tested := [p for p in written if (p in self._selected or p in tree.files) and not _is_lock_file(p)]:
            raise RunnerError(
                "bad_command",
                f"`{key}` changed the files that it was to test, so it tested other bytes than those that would "
                f"land: {some_of(tested)}. Move the command that rewrites files to `fix`.",
            )
        if written:
            await workspace.put_back(written)
            self._context.log.warn(f"`{key}` changed {some_of(written)}. That was undone, and is not in the patch.")

    async def _run(
        self, key: str, command: Command, tree: Tree, paths: Sequence[str], workspace: Workspace
    ) -> tuple[_Failed | None, str]:
        runs: dict[str, Finished] = {}
        for package, own in self._by_package(command, tree, paths).items():
            runs[package] = await self._context.shell.run(
                command,
                own,
                workspace.root,
                workspace.temporary,
                package_of=lambda _, name=package: name,  # type: ignore[misc]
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
        failed = _Failed(key, heading, output, (), frozenset(), packages, command, first.status, _cure(first))
        return self._read(failed, tree), _output(runs.values(), root)

    def _still_named(self, command: Command, runs: Sequence[Finished], root: str, tree: Tree) -> _Failed | None:
        reader = Reader({*self._tracked, *tree.sources, *tree.under}, as_printed=True)
        for finished in runs:
            if why := why_broken(command, finished, root, reader, tree.sources, self._tracked):
                heading, output = f"{command[0]} {finished.ending}", _output([finished], root)
                return self._read(_Failed("find", heading, output, command=command, cure=_cure(finished) or why), tree)
        places = [one for run in runs for one in read_places(run, root, reader, tree.sources, tree.files)]
        text = "\n".join(place.text for place in places)
        return _Failed("find", "`find` still names these places", text, places, command=command) if places else None

    async def find(self, sources: Mapping[str, Source]) -> dict[str, list[str]]:
        """Give the places that `find` names in these files as they are, by path."""
        tree, places = Tree({}, {}, sources=sources), dict[str, list[str]]()
        for command in self._task.commands("find"):
            paths = [path for path, source in sources.items() if source.blob]
            failed = (await self._run_all("find", [command], tree, paths))[0] if paths else None
            if failed and failed.cure:
                raise RunnerError("bad_command", f"`find` gave no list to work from. {failed.cure}. {failed.message()}")
            for place in failed.complaints if failed else ():
                places.setdefault(place.path, []).append(place.text)
        return places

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

    def _read(self, failed: _Failed, tree: Tree) -> _Failed:
        """Add what the output says of which file."""
        complaints = Reader({*tree.sources, *tree.files}, self._tracked).complaints(failed.output)
        named = {complaint.path for complaint in self._every_file.complaints(failed.output)}
        return replace(failed, complaints=complaints, elsewhere=frozenset(named - {*tree.sources, *tree.files}))

    @cached_property
    def _every_file(self) -> Reader:
        return Reader(self._tracked)

    def _identity(self, key: str, tree: Tree) -> Hashable:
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

    def _lend(self, key: str, tree: Tree) -> AbstractAsyncContextManager[Workspace]:
        # `git grep` sees a new file only if it counts as committed.
        overlay, under = ({}, {**tree.under, **tree.edits}) if key == "find" else (tree.edits, tree.under)
        if tree.final and self._task.setup:
            return self._context.workspaces.lend_final(overlay, under)
        return self._context.workspaces.lend(tree.files if self._is_sparse(key) else None, overlay, tree.files, under)


def _named(failed: _Failed) -> set[str]:
    return {complaint.path for complaint in failed.complaints}


def _output(runs: Iterable[Finished], root: str) -> str:
    return "\n".join(filter(None, (plain(stream, root) for run in runs for stream in (run.stdout, run.stderr))))


def _is_lock_file(path: str) -> bool:
    return by_name_and_mode(path, "") == "lock_file"


def _cure(finished: Finished) -> str | None:
    if finished.stopped:
        return _TOO_SLOW
    if finished.denial == NO_NETWORK:
        return "Fetch what it needs in `setup`"
    if finished.status == NOT_STARTED or _NO_PROGRAM.search(finished.stderr):
        return "Install the program that it needs"
    return "Correct its arguments" if _MISUSE.search(finished.stderr) else None
