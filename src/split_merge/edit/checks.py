"""Running `fix`, `check`, `no-new-errors` and `verify` on a set of edits, each time in a clean workspace."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import partial

from split_merge.edit.blame import Rejection
from split_merge.edit.output import Reader, find_new_errors, plain
from split_merge.git.skips import by_name_and_mode
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob
from split_merge.model.task import Task
from split_merge.model.values import some_of
from split_merge.process.child import Finished
from split_merge.process.command import FILES, NOT_STARTED, PACKAGE, Shell
from split_merge.process.denials import NO_NETWORK
from split_merge.workspaces.files import Overlay
from split_merge.workspaces.lending import Workspaces
from split_merge.workspaces.workspace import Workspace

# What a launcher such as `python -m`, uv or npm says of a missing program, and what a program says of a wrong flag.
_NO_PROGRAM = re.compile(rb"python[\d.]*: (No module named|can't open file)|Failed to spawn: |Missing script: ")
_MISUSE = re.compile(
    rb"(?i)(unrecogni[sz]ed|unexpected|unknown|no such|invalid) ((arguments?|option|flag):? +[`'\"]?-|subcommand)"
)


_SETTINGS = re.compile(r"(\.(toml|cfg|ini|json|ya?ml)|rc|\.config\.\w+)$")
# The exit status with which linters say that they reached no verdict.
_COULD_NOT_RUN = 2


@dataclass(frozen=True)
class Checked:
    files: Overlay
    """As `fix` left them."""
    rejection: Rejection | None = None


@dataclass(frozen=True)
class _Failed(Rejection):
    status: int = 0
    cure: str | None = None
    """If the command did not get as far as a verdict, what a person could do about that."""


@dataclass(frozen=True)
class _Edits:
    """Some files as edited and as they were, and the other edits that lie under both."""

    after: Overlay
    before: Overlay
    overlay: Overlay
    sparse: bool
    old_paths: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] = ()
    final: bool = False


class Checks:
    """Each method raises `bad_command` for a failure that no edit could mend."""

    def __init__(
        self,
        task: Task,
        shell: Shell,
        workspaces: Workspaces,
        tracked: Collection[str],
        package_of: Callable[[str], str],
    ) -> None:
        self.tracked = tracked
        self._task, self._shell, self._workspaces, self._package_of = task, shell, workspaces, package_of

    async def check(
        self,
        after: Overlay,
        before: Overlay,
        overlay: Overlay,
        old_paths: Mapping[str, str],
        may_fix: Callable[[str, Blob | None], bool],
    ) -> Checked:
        """Fix and check files, given as edited and as they were. `old_paths` has the old name of each that moved.

        A file for which `may_fix` refuses the fixed content is checked as it was before `fix`.
        """
        edits = _Edits(after, before, overlay, self._task.workspace == "sparse", old_paths)
        if self._task.fix and any(after.values()):
            fixed = await self._fix(edits)
            if fixed.rejection:
                return fixed
            files = {
                path: blob if blob == after[path] or may_fix(path, blob) else after[path]
                for path, blob in fixed.files.items()
            }
            edits = _Edits(files, before, overlay, edits.sparse, old_paths)
        for key in ("check", "no-new-errors"):
            if rejection := await self._test(key, edits):
                return Checked(edits.after, rejection)
        return Checked(edits.after)

    async def verify(self, after: Overlay, before: Overlay, only: Sequence[str] = ()) -> Rejection | None:
        """Run `verify` on the whole tree. With `{package}` it runs for the packages of the edits, or of `only`."""
        return await self._test("verify", _Edits(after, before, {}, sparse=False, only=only, final=True))

    async def _fix(self, edits: _Edits) -> Checked:
        async with self._lend(edits, edits.after) as workspace:
            files = edits.after
            for command in self._task.commands("fix"):
                if not any(files.values()):
                    break
                given, failed = files, await self._run(command, files, workspace)
                files = workspace.read(given)
                # Many fixers exit with a failure to say that they changed something.
                if failed and files != given:
                    failed = await self._run(command, files, workspace)
                    files = workspace.read(given)
                if failed:
                    await self._refuse_if_broken("fix", command, failed, edits)
                    return Checked(files, replace(failed, heading=f"`fix`: {failed.heading}"))
        return Checked(files)

    async def _test(self, key: str, edits: _Edits) -> Rejection | None:
        commands = [command for command in self._task.commands(key) if edits.after or FILES not in command]
        if not commands:
            return None
        async with self._lend(edits, edits.after) as workspace:
            failures = []
            for command in commands:
                if failed := await self._run(command, dict.fromkeys(edits.only) or edits.after, workspace):
                    failures.append((command, failed))
                    if key != "no-new-errors":
                        break
            changed = await workspace.changed()
        self._refuse_rewriting(key, [path for path in changed if path in self.tracked or path in edits.after])
        for command, failed in failures:
            await self._refuse_if_broken(key, command, failed, edits)
            if rejection := await self._new_errors(command, failed, edits) if key == "no-new-errors" else failed:
                return rejection
        return None

    async def _new_errors(self, command: Sequence[str], failed: _Failed, edits: _Edits) -> Rejection | None:
        old = None if failed.cure else await self._run_unedited(command, edits)
        if not old or old.status != failed.status:
            return failed
        reader = Reader({*self.tracked, *edits.after, *edits.overlay}, as_printed=True)
        new = find_new_errors(old.output, failed.output, reader, edits.old_paths)
        if new is None:
            return None
        return failed if new == failed.output else Rejection(f"{command[0]} found new errors", new)

    async def _refuse_if_broken(self, key: str, command: Sequence[str], failed: _Failed, edits: _Edits) -> None:
        """A command that reaches no verdict, say for a missing program, must reach one on the unedited files."""
        if failed.cure:
            old = await self._run_unedited(command, edits) if edits.after != edits.before else failed
            if old and old.cure == failed.cure:
                raise RunnerError("bad_command", f"`{key}` cannot run even without edits. {old.cure}. {old.message}")
        elif edits.after and self._is_about_other_things(key, failed, edits):
            old = await self._run_unedited(command, edits)
            if old and old.output == failed.output:
                raise RunnerError("bad_command", f"`{key}` fails in the same way without edits. {old.message}")

    def _is_about_other_things(self, key: str, failed: _Failed, edits: _Edits) -> bool:
        """Whether a failure names none of the edited files. For a check, it must name a settings file."""
        if not failed.output or not (key == "fix" or failed.status == _COULD_NOT_RUN):
            return False
        named = {complaint.path for complaint in Reader({*self.tracked, *edits.after}).complaints(failed.output)}
        settings = bool(named) and all(map(_SETTINGS.search, named))
        return named.isdisjoint(edits.after) and (key == "fix" or settings)

    @staticmethod
    def _refuse_rewriting(key: str, paths: Collection[str]) -> None:
        # A package manager may touch up a lock file on its way to running the tool.
        if rewritten := [path for path in paths if by_name_and_mode(path, "") != "lock_file"]:
            raise RunnerError(
                "bad_command",
                f"`{key}` changed the files that it was to test, so it tested other bytes than those that would "
                f"land: {some_of(rewritten)}. Move the command that rewrites files to `fix`.",
            )

    async def _run_unedited(self, command: Sequence[str], edits: _Edits) -> _Failed | None:
        if FILES in command and not any(edits.before.values()):
            return None
        async with self._lend(edits, edits.before) as workspace:
            return await self._run(command, edits.before, workspace)

    async def _run(self, command: Sequence[str], files: Overlay, workspace: Workspace) -> _Failed | None:
        paths = [path for path, blob in files.items() if blob or FILES not in command]
        packages: dict[str, list[str]] = {"": paths}
        if any(PACKAGE in word for word in command):
            packages = {}
            for path in paths:
                packages.setdefault(self._package_of(path), []).append(path)
        run = partial(
            self._shell.run, package_of=self._package_of, seconds=self._task.timeout, capture=limits.OUTPUT_BYTES
        )
        runs = {name: await run(command, own, workspace.root, workspace.temporary) for name, own in packages.items()}
        if not (failures := {name: finished for name, finished in runs.items() if not finished.ok}):
            return None
        name, first = next(iter(failures.items()))
        heading = f"{command[0]} {first.ending}" + (f" in {some_of(failures)}" if name else "")
        if FILES in command and not paths:
            heading += f", with an empty {FILES} since every file was deleted"
        streams = (plain(out, str(workspace.root)) for one in failures.values() for out in (one.stdout, one.stderr))
        failing = tuple(packages[name][0] for name in failures if name)
        return _Failed(heading, "\n".join(filter(None, streams)), failing, first.status, _cure(first))

    def _lend(self, edits: _Edits, files: Overlay) -> AbstractAsyncContextManager[Workspace]:
        if self._task.setup and edits.final:
            return self._workspaces.lend_final(files, edits.overlay)
        return self._workspaces.lend(files.keys() if edits.sparse else None, files, (), edits.overlay)


def _cure(finished: Finished) -> str | None:
    if finished.stopped:
        return "Make it quicker and quieter, or raise `timeout`"
    if finished.denial == NO_NETWORK:
        return "Fetch what it needs in `setup`"
    if finished.status == NOT_STARTED or _NO_PROGRAM.search(finished.stderr):
        return "Install the program that it needs"
    return "Correct its arguments" if _MISUSE.search(finished.stderr) else None
