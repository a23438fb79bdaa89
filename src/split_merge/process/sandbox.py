"""Runs a task's commands under bubblewrap, for `sandbox: true`."""

import os
import pwd
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.process.child import Finished, excerpt, run_child
from split_merge.process.denials import explain_denial
from split_merge.process.environment import Environment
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
_PASSWD = "/etc/passwd"
# Unset, each of these falls back to a place in the private home, which ends with the run.
_CACHES = ("CARGO_HOME", "PNPM_HOME", "GOPATH", "GOCACHE", "GOMODCACHE", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR")
# With these a package manager uses what `setup` fetched, where it would otherwise wait for the network.
_OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "npm_config_offline": "true", "GOPROXY": "off"}


class NoSandbox(SplitMergeError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"sandbox: {cause} Nothing was run. With `sandbox: false`, commands run with your rights.")


class Sandbox:
    """Nothing is looked for until the first command or `check`, so that `plan` needs no bubblewrap."""

    def __init__(self, environment: Environment, task: Task, checkout: Path, private: Iterable[Path | None]) -> None:
        """`private` are the directories of git and of the run, which no toolchain may bring into view."""
        self._environment, self._checkout = environment, checkout
        self._private = [path for path in private if path]
        self._programs = [command[0] for key in COMMAND_KEYS for command in task.commands(key)]
        self._bubblewrap: str | None = None

    async def check(self) -> str:
        """Return the path of bubblewrap. Raises `NoSandbox`, with the cure, if it does not work here."""
        self._bubblewrap = self._bubblewrap or await find_bubblewrap(self._environment, self._checkout)
        return self._bubblewrap

    async def run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], network: bool, has_key: bool, **options: Any
    ) -> Finished:
        """Like `run_child`, for the workspace `cwd`.

        The home lasts as long as the workspace, so that a check finds what `setup` fetched. A program that has a model
        key gets a new home and temporary directory instead: it takes no configuration from the repository's code, and
        leaves no login for that code to find.
        """
        network = network or has_key
        home, temporary = (cwd.with_name(f"fresh-{name}" if has_key else name) for name in ("home", "tmp"))
        objects = borrowed_objects(cwd.with_name("git") / "objects")
        # Nothing is mounted below what a command can write, where it could leave a link for the next one's mount.
        mounts = [*_DEVICES, *self._view.mounts(), *(("--ro-bind-try", str(path), str(path)) for path in objects)]
        mounts.append(("--ro-bind", str(_write_passwd(home)), _PASSWD))
        if has_key:
            mounts += [("--tmpfs", str(home)), ("--tmpfs", str(temporary)), *self._view.links_in(home)]
        else:
            self._make_home(home)
        mounts += [("--bind", str(path), str(path)) for path in ([cwd] if has_key else [cwd, home, temporary])]
        words = [await self.check(), *_ISOLATION.split(), *(["--share-net"] if network else [])]
        words += [word for mount in sorted(mounts, key=lambda mount: Path(mount[-1])) for word in mount]
        words += ["--remount-ro", "/", "--chdir", str(cwd), "--", *_FIRST_PROCESS, *argv]
        variables = self._variables(env, network) | {"HOME": str(home), "TMPDIR": str(temporary)}
        # In the workspace, a relative LD_LIBRARY_PATH would load the repository's code into bubblewrap itself.
        finished = await run_child(words, cwd=Path("/"), env=variables, **options)
        if finished.ok:
            return finished
        if finished.status == 1 and not finished.stdout and re.fullmatch(rb"bwrap: .*\n", finished.stderr):
            raise RunnerError("bad_command", f"The sandbox could not be made: {excerpt(finished.stderr, 300)}")

        def is_shown(path: Path) -> bool:
            return path.is_relative_to(cwd.parent) or self._view.shows(path)

        output = "\n".join(excerpt(stream, 20_000) for stream in (finished.stdout, finished.stderr))
        return replace(finished, denial=explain_denial(output, network=network, is_shown=is_shown))

    @cached_property
    def _view(self) -> SandboxView:
        variables = self._environment.variables
        return SandboxView.survey(variables, checkout=self._checkout, private=self._private, programs=self._programs)

    def _variables(self, env: Mapping[str, str], network: bool) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in _CACHES and not name.startswith("XDG_")}
        path = os.pathsep.join([env["PATH"], *map(str, self._view.pythons)])
        # No hard link can lead from one mount to another, and uv would warn of that each time.
        return {**kept, **({} if network else _OFFLINE), "PATH": path, "UV_LINK_MODE": "copy"}

    def _make_home(self, home: Path) -> None:
        """Only once: after that it is the commands' own, and no path in it can be trusted."""
        if not home.exists():
            home.mkdir()
            for _, target, link in self._view.links_in(home):
                Path(link).parent.mkdir(parents=True, exist_ok=True)
                Path(link).symlink_to(target)


def _write_passwd(home: Path) -> Path:
    """Write a password file that gives the user this home. The JVM and ssh look there, and not at `$HOME`."""
    uid, name = os.getuid(), "user"
    with suppress(KeyError):
        name = pwd.getpwuid(uid).pw_name
    path = home.with_suffix(".passwd")
    # The first entry for a user is the one that counts.
    path.write_bytes(os.fsencode(f"{name}:x:{uid}:{os.getgid()}::{home}:/bin/sh\n") + Path(_PASSWD).read_bytes())
    return path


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
            "Ubuntu 24.04 and later, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. Docker keeps "
            "them from a container by default: run the job outside one."
        )
    return program
