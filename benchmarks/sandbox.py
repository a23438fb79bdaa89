"""Time what `sandbox: true` adds: once for a run, and for each command. It needs Linux and bubblewrap.

uv run python -m benchmarks.sandbox
"""

import os
import statistics
import time
from pathlib import Path

import anyio

from split_merge import Task
from split_merge.process.command import Shell
from split_merge.process.environment import Environment
from split_merge.process.sandbox import Sandbox
from split_merge.process.scratch import scratch_space

COMMANDS = 50


async def milliseconds(shell: Shell, home: Path) -> float:
    started = time.perf_counter()
    finished = await shell.run(["true"], (), home / "work", home / "tmp")
    assert finished.ok, finished.explain("true")
    return (time.perf_counter() - started) * 1000


async def main() -> None:
    environment, task = Environment(os.environ), Task(prompt="Any.", check="true")
    print(f"| | First `true` | Median of {COMMANDS} more |\n|---|---|---|")
    with scratch_space() as scratch:
        checkout, home = scratch.directory("checkout"), scratch.directory("workspace")
        for name in ("work", "tmp"):
            (home / name).mkdir()
        for name, sandbox in {"bare": None, "sandbox": Sandbox(environment, task, checkout, [scratch.root])}.items():
            shell = Shell(environment, task, checkout, sandbox=sandbox)
            first, *rest = [await milliseconds(shell, home) for _ in range(COMMANDS + 1)]
            print(f"| {name} | {first:.0f} ms | {statistics.median(rest):.1f} ms |")


if __name__ == "__main__":
    anyio.run(main)
