"""The one place where the commands of a task start: from `before` to `verify`."""

import errno
import os
import re
import shutil
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

from split_merge.model import limits
from split_merge.model.batches import batches
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.task import CHECKS, Task
from split_merge.process.child import TAIL_BYTES, Finished, run_child
from split_merge.process.environment import Environment, is_model_key
from split_merge.process.own_project import import_directories
from split_merge.process.sandbox import Sandbox

FILES, PACKAGE = "{files}", "{package}"
NOT_STARTED = 127
"""The exit status, as in a shell, of a program that is not there."""
# Well inside the smallest limit on arguments and environment together, which is 256 kB on older macOS.
_ARGUMENT_BYTES = 100_000


@dataclass(frozen=True)
class Shell:
    """Runs a task's commands in workspaces, with the environment that they may see."""

    environment: Environment = field(repr=False)
    task: Task
    checkout: Path
    for_subagent: bool = False
    """The driver's program gets the model keys that the task passes on. No other command does."""
    sandbox: Sandbox | None = None

    @cached_property
    def variables(self) -> dict[str, str]:
        allowed = self.environment.for_subagent if self.for_subagent else self.environment.for_check
        # Without CI, many test runners wait for changes, and many installers for an answer.
        return {"CI": "true", **allowed(self.task.env)}

    @property
    def set_up(self) -> bool:
        """Whether `setup` has installed the project in the workspace."""
        return bool(self.task.setup) and (not self.for_subagent or self.task.workspace == "full")

    async def preflight(self) -> None:
        """Raise if the commands have no sandbox that they need, or would test other code than the workspace's."""
        await self.is_sandboxed()
        _ = self._import_directories

    async def is_sandboxed(self) -> bool:
        return self.sandbox is not None and await self.sandbox.check()

    async def run(
        self,
        command: Sequence[str],
        files: Sequence[str],
        workspace: Path,
        temporary: Path | None,
        *,
        package_of: Callable[[str], str] = lambda _: ".",
        batch_of: Callable[[str], object] = lambda _: None,
        stdin: bytes = b"",
        seconds: float | None = None,
        capture: int = 0,
        network: bool = False,
        offline: bool = False,
    ) -> Finished:
        """Run a command on `files`, and give all its output with the status of its first failure.

        It runs once for each of their packages if it has `{package}`, and like xargs several times if `{files}` does
        not fit one command line, or `batch_of` parts them. `network` gives it the network even under `sandbox: true`,
        and `offline` takes the network away even under `sandbox: online`.
        """
        lines = _command_lines(command, files, package_of, batch_of)
        options = {"cwd": workspace, "stdin": stdin, "seconds": seconds, "capture": capture}
        env = self._env(workspace, temporary)
        if not self.sandbox or not await self.sandbox.check():
            return await _run_each(lines, partial(run_child, env=env), options)
        network = not offline and (network or self._has_key or self.task.sandbox == "online")
        start = partial(self.sandbox.run, env=env, network=network, has_key=self._has_key)
        if self.task.setup or self.for_subagent or not network:
            return await _run_each(lines, start, options)
        # With no `setup`, a check fetches its own dependencies, and Maven for one takes no lock on them.
        async with self.sandbox.first_alone(tuple(command)):
            return await _run_each(lines, start, options)

    def find_program(
        self, key: str, command: Sequence[str], tracked: Collection[str], *, before_ran: bool = False
    ) -> bool:
        """Raise if a command's program is missing. False if `before` or `setup` may yet bring it."""
        program = command[0]
        before = () if before_ran else self.task.commands("before")
        to_come = (*before, *(self.task.commands("setup") if self.set_up else ()))
        if PACKAGE in program or (to_come and command != to_come[0]):
            return False
        if "/" in program and not program.startswith("/"):
            if program.removeprefix("./") not in tracked:
                raise SplitMergeError(
                    f"{key}: {program} is not a file of the repository. Commands run at the root of a private copy, "
                    "which has no ignored files: give a tracked file's path from the root, an absolute path or a name "
                    "on PATH."
                )
        elif not shutil.which(program, path=os.pathsep.join(self._path)):
            raise SplitMergeError(f"{key}: the program {program} was not found. Install it, or put it on PATH.")
        return True

    @cached_property
    def _import_directories(self) -> list[str]:
        """What Python must search first, lest it import an installed copy of the project."""
        programs = [command[0] for key in (*CHECKS, "reproduce") for command in self.task.commands(key)]
        # A driver's program may be written in Python, and the repository's modules must not get its key.
        if not programs or self.for_subagent:
            return []
        return import_directories(self.checkout, self._path, programs, self.variables.get("HOME"))

    @property
    def _has_key(self) -> bool:
        return any(map(is_model_key, self.variables))

    @cached_property
    def _path(self) -> list[str]:
        entries = self.variables["PATH"].split(os.pathsep)
        # After `setup`, the checkout's own environment would run the checkout's code.
        return [entry for entry in entries if not (self.set_up and Path(entry).resolve().is_relative_to(self.checkout))]

    def _env(self, workspace: Path, temporary: Path | None) -> dict[str, str]:
        own = [str(workspace / ".venv/bin"), str(workspace / "node_modules/.bin")] if self.set_up else []
        # Or the repository's `setup` could put a program of its own in the place of the one that gets the key.
        path = os.pathsep.join([*self._path, *own] if self.sandbox and self._has_key else [*own, *self._path])
        env = {**self.variables, "PATH": path}
        if not self.for_subagent:
            env |= {name: self._moved_to(workspace, env[name]) for name in ("PATH", *self.task.env) if name in env}
        if temporary:
            env["TMPDIR"] = str(temporary)
        if first := [str(workspace / directory) for directory in self._import_directories]:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*first, env.get("PYTHONPATH")]))
        return env

    def _moved_to(self, workspace: Path, value: str) -> str:
        """Point the paths in a variable at the workspace's files, where they lead to the checkout's unedited ones."""
        entries = value.split(os.pathsep)
        for number, entry in enumerate(entries):
            if entry.startswith("/") and (real := Path(os.path.realpath(entry))).is_relative_to(self.checkout):
                own = workspace / real.relative_to(self.checkout)
                if os.path.lexists(own):
                    entries[number] = str(own)
        return os.pathsep.join(entries)


async def _run_each(
    lines: Iterable[Sequence[str]], start: Callable[..., Awaitable[Finished]], options: Mapping[str, object]
) -> Finished:
    runs: list[Finished] = []
    for argv in lines:
        try:
            runs.append(await start(argv, **options))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.E2BIG):
                raise
            runs.append(Finished(NOT_STARTED, b"", f"Could not be started: {error.strerror}".encode(), None))
        if sum(len(run.stdout) + len(run.stderr) for run in runs) > limits.OUTPUT_BYTES:
            return _too_talkative(runs[-1])
        if runs[-1].killed:
            break
    first = next((run for run in runs if not run.ok), Finished(0, b"", b"", None))
    return replace(first, stdout=b"".join(r.stdout for r in runs), stderr=b"".join(r.stderr for r in runs))


def _too_talkative(last: Finished) -> Finished:
    """Keep only the end of the output, since reading all of it for errors would take minutes."""
    stopped = f"printed more than {limits.OUTPUT_BYTES:,} bytes"
    return Finished(last.status, last.stdout[-TAIL_BYTES:], last.stderr[-TAIL_BYTES:], stopped)


def has_package(command: Sequence[str]) -> bool:
    return any(PACKAGE in word for word in command)


def by_package(paths: Iterable[str], package_of: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(package_of(path), []).append(path)
    return groups


def _command_lines(
    command: Sequence[str], files: Sequence[str], package_of: Callable[[str], str], batch_of: Callable[[str], object]
) -> Iterator[list[str]]:
    for package, paths in (by_package(files, package_of) if has_package(command) else {".": list(files)}).items():
        words = [_with_package(word, package) for word in command]
        fitting = (
            one for _, group in groupby(paths, batch_of) for one in batches(group, _argument_size, _ARGUMENT_BYTES)
        )
        for batch in fitting if FILES in command and paths else [[]]:
            yield [word for part in words for word in (map(_as_argument, batch) if part == FILES else [part])]


def _with_package(word: str, package: str) -> str:
    # A word with spaces may be a shell's script, where a directory's name must not become code.
    if PACKAGE in word and re.search(r"\s", word) and not re.fullmatch(r"[\w./@+-]+", package):
        cure = """Pass it as a word of its own: sh -c 'cd "$1" && tool' - {package}"""
        raise RunnerError("bad_command", f"The package {package!r} cannot stand inside {word!r}. {cure}")
    return word.replace(PACKAGE, _as_argument(package))


def _as_argument(path: str) -> str:
    # Many programs take -x for an option, +x for a command and @x for a file of further arguments.
    return f"./{path}" if path.startswith(("-", "@", "+")) else path


def _argument_size(path: str) -> int:
    return len(path.encode(errors="replace")) + 12
