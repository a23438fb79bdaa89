"""What the benchmarks of the harness share: repositories to run on, a stopwatch and a table."""

import io
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.repo import PROGRAMS, Repo

REPEATS = 5


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    baseline: str
    target: str
    met: bool

    def __str__(self) -> str:
        return (
            f"| {self.work} | {self.measured} | {self.baseline} | {self.target} | {'yes' if self.met else '**no**'} |"
        )


HEADER = "| Work | Measured | Baseline | Target | Met |\n|---|---|---|---|---|"


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def side_by_side(*actions: Callable[[], float]) -> list[float]:
    """The median of each, taken in turns, so that a slow minute slows them all."""
    rounds = [[action() for action in actions] for _ in range(REPEATS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


class SandboxedRepo(Repo):
    """A repository whose tasks have the default sandbox, which the tests' tasks switch off."""

    def task_file(self, name="task", **keys):
        return super().task_file(name, **{"sandbox": "online", **keys})

    def run(self, using=None, **keys):
        return super().run(using, **{"sandbox": "online", **keys})


def new_repo(scratch: Path, name: str) -> Repo:
    (scratch / name).mkdir()
    return SandboxedRepo.create(scratch / name)


def module(path: str, size: int) -> bytes:
    """Distinct text of about `size` bytes."""
    return "".join(f"value_{line} = {f'{path}:{line}'!r:<60}\n" for line in range(size // 72)).encode()


def pull_request(scratch: Path, name: str, base: Mapping[str, bytes], changed: Mapping[str, bytes]) -> Repo:
    """A packed repository, as a clone is, with `changed` on a branch that is checked out."""
    repo, stream = new_repo(scratch, name), io.BytesIO()
    for branch, start, files in (("main", b"", base), ("feature", b"from refs/heads/main\n", changed)):
        stream.write(
            b"commit refs/heads/%s\ncommitter B <b@example.com> 0 +0000\ndata 0\n%s" % (branch.encode(), start)
        )
        for path, content in files.items():
            stream.write(b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(content), content))
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.getvalue(), cwd=repo.root, env=repo.env, check=True)
    repo.git("switch", "-q", "feature")
    # Files as new as the index must be read in full by every `git status`, which no real checkout suffers for long.
    time.sleep(1)
    repo.git("status")
    return repo


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    """The peak resident size of the largest process, ours or a child."""


def command(repo: Repo, arguments: Iterable[str | Path], env: Mapping[str, str] | None = None) -> Usage:
    """Time `split-merge run` from start to exit. It must pass."""
    argv = [PROGRAMS / "split-merge", "run", "--out", repo.out, *arguments]
    # Started by a small program, since a child's peak size counts that of the process which it was forked from.
    measure = (
        "import os, sys, time; started = time.perf_counter(); "
        "_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0); "
        "print(status, time.perf_counter() - started, usage.ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-IS", "-c", measure, *argv],
        cwd=repo.root,
        env={**repo.env, **(env or {})},
        capture_output=True,
        text=True,
        check=True,
    )
    status, seconds, peak = done.stdout.splitlines()[-1].split()
    if status != "0":
        raise SystemExit(f"The run did not pass:\n{done.stdout}{done.stderr}")
    return Usage(float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3))


def sleeper(seconds: str) -> Sequence[str]:
    """An agent that only takes time: `seconds` is a Python expression of `files`."""
    return [sys.executable, "-IS", "-c", f"import os, sys, time; files = sys.argv[1:]; time.sleep({seconds})"]


def machine() -> str:
    git = subprocess.run(["git", "--version"], capture_output=True, text=True, check=True).stdout.strip()
    return f"{os.cpu_count()} cores, {sys.platform}, Python {sys.version.split()[0]}, {git}"
