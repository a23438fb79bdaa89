"""Runs a task's commands under bubblewrap, for `sandbox: true`."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from split_merge.model.errors import SplitMergeError
from split_merge.process.child import excerpt, run_child
from split_merge.process.environment import Environment
from split_merge.process.toolchains import absolute_entries
from split_merge.process.view import Mount, View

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
        super().__init__(f"sandbox: {cause} Nothing was run. With `sandbox: false`, commands run with your rights.")


@dataclass(frozen=True)
class Sandbox:
    bubblewrap: str
    view: View

    def wrap(
        self, argv: Sequence[str], env: Mapping[str, str], workspace: Path, *, network: bool, has_key: bool = False
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and environment that run `argv` in the sandbox. Start it in `/`, not in the workspace.

        The home lasts as long as the workspace, so that a check finds what `setup` fetched. A program that has a model
        key gets a new home and temporary directory instead: it takes no configuration from the repository's code, and
        leaves no login for that code to find.
        """
        # Nothing is mounted below these, since a command could put a link where the next one's mount is to go.
        writable = [workspace]
        if has_key:
            home, temporary = workspace.with_name("key-home"), workspace.with_name("key-tmp")
            mounts = [("--tmpfs", str(home)), ("--tmpfs", str(temporary)), *self.view.links_in(home)]
        else:
            home, temporary, mounts = workspace.with_name("home"), workspace.with_name("tmp"), []
            self._furnish(home)
            writable += [home, temporary]
        mounts += [("--bind", str(path), str(path)) for path in writable]
        objects = str(workspace.with_name("git") / "objects")
        mounts += [*_DEVICES, *self.view.mounts(), ("--ro-bind-try", objects, objects)]
        words = [word for mount in sorted(mounts, key=lambda mount: Path(mount[-1])) for word in mount]
        words += [*(["--share-net"] if network else []), "--remount-ro", "/", "--chdir", str(workspace)]
        variables = {name: value for name, value in env.items() if name not in _CACHES and not name.startswith("XDG_")}
        variables |= {"HOME": str(home), "TMPDIR": str(temporary), **({} if network else _OFFLINE)}
        variables["PATH"] = os.pathsep.join([env["PATH"], *map(str, self.view.pythons)])
        # No hard link can lead from one mount to another, and uv would warn of that each time.
        variables["UV_LINK_MODE"] = "copy"
        return [self.bubblewrap, *_ISOLATION.split(), *words, "--", *_FIRST_PROCESS, *argv], variables

    def _furnish(self, home: Path) -> None:
        """Make the home once. After that it is the commands' own, and no path in it can be trusted."""
        if not home.exists():
            home.mkdir()
            for _, target, link in self.view.links_in(home):
                Path(link).parent.mkdir(parents=True, exist_ok=True)
                Path(link).symlink_to(target)


async def open_sandbox(
    environment: Environment,
    *,
    checkout: Path,
    objects: Path,
    private: Iterable[Path | None],
    programs: Iterable[str] = (),
) -> Sandbox:
    """A sandbox that is known to work here. Raises `NoSandbox`, with the cure, if there is none.

    `private` are the run's own directories, and `programs` the first words of the task's commands.
    """
    bubblewrap = await find_bubblewrap(environment, checkout)
    hidden = filter(None, private)
    view = View.survey(environment.variables, checkout=checkout, objects=objects, private=hidden, programs=programs)
    return Sandbox(bubblewrap, view)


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
