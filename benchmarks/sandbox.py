"""Time what the sandbox adds to each command, and what it saves on `setup`. It needs Linux, bubblewrap and npm.

uv run python -m benchmarks.sandbox [--runs N] [--workers N]
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import anyio

from benchmarks.bench import command, machine, new_repo
from split_merge import Task
from split_merge.process.environment import Environment
from split_merge.process.policy import make_shell
from split_merge.process.scratch import scratch_space
from tests.support.agents import APPEND
from tests.support.repo import Repo

COMMANDS = 50
PROJECT = "express@4.21.2"


async def time_commands() -> None:
    print(f"| `sandbox` | First `true` | Median of {COMMANDS} more |\n|---|---|---|")
    for sandbox in (False, "online"):
        with scratch_space() as scratch:
            checkout, home = scratch.directory("checkout"), scratch.directory("workspace") / "open"
            for name in ("work", "tmp"):
                (home / name).mkdir(parents=True)
            task = Task(prompt="Any.", check="true", sandbox=sandbox)
            shell, times = make_shell(Environment(os.environ), task, checkout, scratch), []
            for _ in range(COMMANDS + 1):
                started = time.perf_counter()
                finished = await shell.run(["true"], (), home / "work", home / "tmp")
                assert finished.ok, finished.explain("true")
                times.append((time.perf_counter() - started) * 1000)
            print(f"| {str(sandbox).lower()} | {times[0]:.0f} ms | {statistics.median(times[1:]):.1f} ms |")


def npm_project(scratch: Path) -> Repo:
    """Express as it is published, with a lock file for its own development dependencies."""
    repo = new_repo(scratch, "npm")
    repo.env = Environment(os.environ).for_check(()) | repo.env
    archive = repo.call("npm", "pack", "--silent", "--pack-destination", str(scratch), PROJECT)
    repo.call("tar", "--extract", "--strip-components=1", "--file", str(scratch / archive))
    repo.call("npm", "install", "--package-lock-only", "--no-audit")
    repo.commit({".gitignore": "node_modules\n"})
    return repo


def time_setup(runs: int, workers: int) -> None:
    """Without a sandbox each workspace runs `npm ci`. Both start from an empty npm cache, as a job does."""
    keys = {
        "driver": "command",
        "command": [word.replace("# done", "// done") for word in APPEND],
        "include": ["lib/"],
        "workers": workers,
        "bucket-files": 1,
        "setup": "npm ci --no-audit",
        "check": "node index.js",
    }
    seconds: dict[bool | str, list[tuple[float, float]]] = {False: [], "online": []}
    with tempfile.TemporaryDirectory() as directory:
        repo = npm_project(Path(directory).resolve())
        for _ in range(runs):
            for sandbox, times in seconds.items():
                arguments = [*repo.task_file(sandbox=sandbox, **keys), "--all", "--no-cache"]
                started = _processor_seconds()
                usage = command(repo, arguments, {"HOME": tempfile.mkdtemp(dir=directory)})
                times.append((usage.seconds, _processor_seconds() - started))
    print(f"\n| {PROJECT}, {workers} workers, median of {runs} | Whole run | Processor time |\n|---|---|---|")
    labels = {False: "`npm ci` in each workspace (`sandbox: false`)", "online": "`npm ci` twice, and copies (default)"}
    for sandbox, times in seconds.items():
        wall, processor = map(statistics.median, zip(*times, strict=True))
        print(f"| {labels[sandbox]} | {wall:.1f} s | {processor:.1f} s |")


def _processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=6)
    arguments = parser.parse_args()
    print(f"On {machine()}.\n")
    anyio.run(time_commands)
    time_setup(arguments.runs, arguments.workers)


if __name__ == "__main__":
    main()
