"""Runs a task's commands under bubblewrap."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import anyio

from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.process import janitor
from split_merge.process.child import Finished, excerpt, run_child
from split_merge.process.environment import Environment
from split_merge.process.hints import hint_at_refusal
from split_merge.process.home import PASSWD, PROGRAM_DIRECTORIES, make_home, write_passwd
from split_merge.process.toolchains import absolute_entries
from split_merge.process.view import Mount, SandboxView, borrowed_objects

# Bubblewrap waits for process 1, which the kernel lets end only after all the others. So nothing is left to write.
_FIRST_PROCESS = ("/bin/sh", "-c", '(exec "$@"); exit', "sandbox")
_ISOLATION = "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --as-pid-1"
_DEVICES: list[Mount] = [
    ("--proc", "/proc"),
    # Root needs no capability to write to these.
    ("--ro-bind", "/proc/sys", "/proc/sys"),
    ("--ro-bind-try", "/proc/sysrq-trigger", "/proc/sysrq-trigger"),
    ("--dev", "/dev"),
    ("--tmpfs", "/tmp"),
]
# Unset, each of these falls back to a place in the private home, which ends with the run.
_CACHES = ("CARGO_HOME", "PNPM_HOME", "GOPATH", "GOCACHE", "GOMODCACHE", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR")
# With these a package manager uses what `setup` fetched, where it would otherwise wait for the network.
_OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "npm_config_offline": "true", "GOPROXY": "off"}


class NoSandbox(SplitMergeError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"sandbox: {cause} Nothing was run. To run the task's commands with your own rights instead, set "
            "`sandbox: false` or give `--no-sandbox`."
        )
        self.cause = cause


class Sandbox:
    """Nothing is looked for until it is needed, so that a run which starts no command needs no bubblewrap."""

    def __init__(
        self,
        environment: Environment,
        checkout: Path,
        downloads: Path,
        private: Sequence[Path],
        named: Sequence[str],
        may_go_without: Callable[[str], Awaitable[bool]],
    ) -> None:
        """`private` are the directories of git and of the run, which no toolchain may bring into view.

        The absolute paths among `named` are shown. `may_go_without` is told why there is no sandbox, if there is none.
        """
        self._environment, self._checkout, self.downloads = environment, checkout, downloads
        self._private, self._named, self._may_go_without = private, named, may_go_without
        self._bubblewrap: str | None = None
        self._waived = False
        self._lock = anyio.Lock()
        self._originals: dict[Path, Path] = {}
        self._first_runs: dict[Hashable, anyio.Event] = {}

    async def check(self) -> bool:
        """Whether commands run in the sandbox. Raises `NoSandbox`, with the cures, if they must and there is none."""
        async with self._lock:
            if not self._bubblewrap and not self._waived:
                try:
                    self._bubblewrap = await find_bubblewrap(self._environment, self._checkout)
                except NoSandbox as error:
                    if not await self._may_go_without(error.cause):
                        raise
                    self._waived = True
        return not self._waived

    async def describe(self) -> str:
        """Say how commands would be run here. Raises `NoSandbox` if they could not be."""
        if await self.check():
            return f"{self._bubblewrap} works"
        return "there is none on this machine, so the task's commands run with your rights"

    @contextlib.asynccontextmanager
    async def first_alone(self, command: Hashable) -> AsyncIterator[None]:
        """Have later runs of a command wait until its first has ended, and so has downloaded what they all need."""
        if command in self._first_runs:
            await self._first_runs[command].wait()
        ended = self._first_runs.setdefault(command, anyio.Event())
        try:
            yield
        finally:
            ended.set()

    def show_as(self, copy: Path, original: Path) -> None:
        """Have a copy of a workspace appear at its original's path, which `setup` has written into many files."""
        self._originals[copy.parent] = original.parent

    async def run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], network: bool, has_key: bool, **options: Any
    ) -> Finished:
        """Like `run_child`, for the workspace `cwd`. Call `check` first."""
        assert self._bubblewrap
        assert cwd.parent.name == "open", "The command may write to all that lies beside its work tree."
        outside = cwd.parent
        original = self._originals.get(outside, outside).parent
        # The path is short, since tests make sockets in $TMPDIR, and a socket's path may have only 107 bytes.
        inside = Path("/tmp", original.name)
        home, temporary = (inside / (f"fresh-{name}" if has_key else name) for name in ("home", "tmp"))
        write_passwd(outside.parent / "passwd", home)
        own_objects, *borrowed = borrowed_objects(outside.parent / "git/objects")
        # Nothing is mounted below what a command can write, where it could leave a link for the next one's mount.
        mounts: list[Mount] = [
            *_DEVICES,
            ("--tmpfs", "/var/tmp"),
            *self._view.mounts(),
            *(("--ro-bind-try", str(path), str(path)) for path in borrowed),
            ("--ro-bind-try", str(own_objects), str(original / "git/objects")),
            ("--ro-bind", str(outside.parent / "passwd"), PASSWD),
        ]
        if has_key:
            mounts += [("--bind", str(cwd), str(inside / cwd.name)), *self._fresh_home(home, temporary)]
        else:
            mounts += self._work_with_lasting_home(outside, inside)
        words = [self._bubblewrap, *_ISOLATION.split(), *(["--share-net"] if network else [])]
        words += [word for mount in sorted(mounts, key=lambda mount: Path(mount[-1])) for word in mount]
        words += ["--remount-ro", "/", "--chdir", str(inside / cwd.name), "--", *_FIRST_PROCESS]
        variables = {name: value.replace(f"{outside}/", f"{inside}/") for name, value in env.items()}
        variables = self._variables(variables, home, network) | {"TMPDIR": str(temporary)}
        # In the workspace, a relative LD_LIBRARY_PATH would load the repository's code into bubblewrap itself.
        try:
            finished = await run_child([*words, *argv], cwd=Path("/"), env=variables, **options)
        finally:
            _restore_directories(outside, (cwd.name, "tmp"))
        if finished.status == 1 and finished.stderr.startswith(b"bwrap: "):
            # A command can print such a line too, so try the same sandbox with none of the task's code in it.
            trial = await run_child([*words, "/bin/sh", "-c", ":"], cwd=Path("/"), env={})
            if not trial.ok:
                raise RunnerError("bad_command", f"The sandbox could not be made: {excerpt(trial.stderr, 300)}")
        return self._explained(_as_seen_outside(finished, inside, outside), outside, network)

    @cached_property
    def _view(self) -> SandboxView:
        variables = self._environment.variables
        return SandboxView.survey(variables, checkout=self._checkout, private=self._private, named=self._named)

    def _work_with_lasting_home(self, outside: Path, inside: Path) -> list[Mount]:
        """Mount the work tree with a home that lasts as long, so that a check finds what `setup` installed.

        The tree, the home and the temporary directory are one mount, since no file can be renamed between two mounts.
        """
        if not (outside / "home").exists():
            make_home(outside / "home", self.downloads, self._view.toolchains_at_home())
        return [("--bind", str(outside), str(inside)), ("--bind-try", str(self.downloads), str(self.downloads))]

    def _fresh_home(self, home: Path, temporary: Path) -> list[Mount]:
        """Mount a home for one program that has a model key.

        The program takes no configuration from the repository's code, and leaves no login for that code to find.
        """
        links = (("--symlink", str(path), str(home / name)) for name, path in self._view.toolchains_at_home().items())
        return [("--tmpfs", str(home)), ("--tmpfs", str(temporary)), *links]

    def _variables(self, env: Mapping[str, str], home: Path, network: bool) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in _CACHES and not name.startswith("XDG_")}
        further = [*(home / name for name in PROGRAM_DIRECTORIES), *self._view.pythons]
        path = os.pathsep.join([env["PATH"], *map(str, further)])
        # No hard link can lead from one mount to another, and uv would warn of that each time.
        return {**kept, **({} if network else _OFFLINE), "PATH": path, "HOME": str(home), "UV_LINK_MODE": "copy"}

    def _explained(self, finished: Finished, own: Path, network: bool) -> Finished:
        if finished.ok:
            return finished

        def is_shown(path: Path) -> bool:
            return path.is_relative_to(own) or path.is_relative_to(self.downloads) or self._view.shows(path)

        output = "\n".join(excerpt(stream, 20_000) for stream in (finished.stdout, finished.stderr))
        return replace(finished, hint=hint_at_refusal(output, network=network, is_shown=is_shown))


def _restore_directories(parent: Path, needed: Sequence[str]) -> None:
    """Leave only real directories where a command could write, so that nothing of ours follows a link of its own."""
    parent.chmod(0o700)
    for entry in list(parent.iterdir()):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink()
        elif entry.name not in (*needed, "home"):
            janitor.remove(str(entry))
    for name in needed:
        (parent / name).mkdir(exist_ok=True)
        (parent / name).chmod((parent / name).stat().st_mode | stat.S_IRWXU)


def _as_seen_outside(finished: Finished, inside: Path, outside: Path) -> Finished:
    """Give the paths in a command's output as its caller knows them."""
    old, new = os.fsencode(f"{inside}/"), os.fsencode(f"{outside}/")
    return replace(finished, stdout=finished.stdout.replace(old, new), stderr=finished.stderr.replace(old, new))


async def find_bubblewrap(environment: Environment, checkout: Path) -> str:
    """The path of a bubblewrap that this machine lets make a sandbox."""
    if sys.platform != "linux":
        raise NoSandbox("it needs Linux. Use a Linux machine or runner.")
    entries = absolute_entries(environment.variables.get("PATH", os.defpath))
    trusted = (str(entry) for entry in entries if not entry.resolve().is_relative_to(checkout))
    if not (program := shutil.which("bwrap", path=os.pathsep.join(trusted))):
        raise NoSandbox("bubblewrap is not installed. Install it, for example with `sudo apt-get install bubblewrap`.")
    mounts = ["--ro-bind", "/", "/", *(word for mount in _DEVICES for word in mount)]
    trial = await run_child([program, *_ISOLATION.split(), *mounts, *_FIRST_PROCESS, "true"], cwd=Path("/"), env={})
    if not trial.ok:
        raise NoSandbox(
            f"bubblewrap cannot make a sandbox here ({excerpt(trial.stderr, 300)}). It needs user namespaces. On "
            "Ubuntu 24.04 and later, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, and on an older "
            "Debian `sudo sysctl kernel.unprivileged_userns_clone=1`. Docker keeps "
            "them from a container by default: run the job outside one."
        )
    return program
