"""Recording the state of a checkout, in enough detail to notice that a command wrote to it."""

import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from split_merge.git.checkout import Checkout

_REFS = "the branches and tags"


@dataclass(frozen=True)
class Survey:
    dirty: dict[str, str]
    """The paths that differ from HEAD, new ones included, each with its two letters from `git status`."""
    stamps: dict[str, object]
    logs: frozenset[str]
    """The files that our own output goes to, as in `split-merge run | tee run.log`."""
    shares_refs: bool
    """Whether there are other work trees, in which the user may go on committing."""

    def differences(self, later: Self) -> list[str]:
        names = (self.stamps.keys() | later.stamps.keys()) - self.logs - later.logs
        if self.shares_refs or later.shares_refs:
            names.discard(_REFS)
        return sorted(name for name in names if self.stamps.get(name) != later.stamps.get(name))


async def take_survey(checkout: Checkout) -> Survey:
    git, root, common = checkout.git, checkout.root, checkout.common
    entries = await git.records("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
    # Only a repository or work tree inside this one is listed as a directory.
    states = {entry[3:]: entry[:2] for entry in entries if not entry.endswith("/")}
    logs = _find_logs(root, states)
    dirty = {path: state for path, state in states.items() if path not in logs}
    stamps: dict[str, object] = {path: (state, _stamp(root / path)) for path, state in dirty.items()}
    refs = (await git.maybe("show-ref", "--head", "--heads", "--tags") or "").split("\n")
    stamps["HEAD"] = [ref for ref in refs if ref.endswith(" HEAD")]
    stamps[_REFS] = [ref for ref in refs if not ref.endswith(" HEAD")]
    # Pushing or making a branch in any work tree adds to its section.
    settings = await git.records("config", "-z", "--list", "--file", common / "config")
    stamps[".git/config"] = [setting for setting in settings if not setting.startswith("branch.")]
    for path in (common / "info/exclude", common / "info/attributes", *(common / "hooks").glob("*")):
        stamps[f".git/{path.relative_to(common)}"] = _stamp(path)
    return Survey(dirty, stamps, frozenset(logs), any((common / "worktrees").glob("*")))


def _stamp(path: Path) -> tuple[int, ...] | None:
    with contextlib.suppress(OSError):
        status = path.lstat()
        return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _find_logs(root: Path, states: dict[str, str]) -> set[str]:
    streams = []
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            streams.append(os.fstat(descriptor))
    logs = set()
    for path in states:
        with contextlib.suppress(OSError):
            status = (root / path).lstat()
            logs |= {path for stream in streams if os.path.samestat(status, stream)}
    if "??" in states.values() and any(stat.S_ISFIFO(s.st_mode) or stat.S_ISSOCK(s.st_mode) for s in streams):
        written = _written_by_pipeline()
        logs |= {path for path, state in states.items() if state == "??" and f"{root}/{path}" in written}
    return logs


def _written_by_pipeline() -> set[str]:
    """The files that the programs of our shell pipeline, which share our process group, have open for writing."""
    import psutil

    paths: set[str] = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getpgid(pid) == os.getpgrp():
                # Only Linux tells the mode.
                paths |= {file.path for file in psutil.Process(pid).open_files() if getattr(file, "mode", "w") != "r"}
    return paths
