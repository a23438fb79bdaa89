"""Time the `api` driver's Grep beside `git grep`, on a clone such as curl's. Both search the commit `HEAD`.

uv run python -m benchmarks.grep ../curl
"""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anyio

from benchmarks.bench import HEADER, REPEATS, Row, machine, timed
from split_merge import Task
from split_merge.drivers.job import View
from split_merge.drivers.tool_log import ToolLog
from split_merge.drivers.tools.files import Files
from split_merge.drivers.tools.toolbox import Toolbox
from split_merge.run.options import Options
from split_merge.run.startup import open_run

# None of these has so many matches that either program stops early.
PATTERNS = ("Curl_close", r"\bconn->bits\.\w+ = TRUE", "strtok|strsep", r"(?i)content-encoding")


async def time_grep(clone: Path, pattern: str) -> tuple[float, float]:
    """The seconds of a run's first search, which reads the files from git, and of its second."""
    options = Options({"PATH": os.environ["PATH"]}, clone, task=Task(prompt="Any.", driver="api"), cache=False)
    seconds = []
    async with open_run(options, dry=True) as context:
        # A run has listed its commit before any subagent starts.
        await context.repo.store.entries(context.repo.commit)
        for _ in range(2):
            toolbox = Toolbox(Files(View(context.workspaces)), ["Grep"], (), ToolLog())
            started = time.perf_counter()
            await toolbox.call("Grep", {"pattern": pattern, "output_mode": "content", "head_limit": 0})
            seconds.append(time.perf_counter() - started)
    return seconds[0], seconds[1]


def compare(clone: Path, pattern: str) -> Row:
    git_grep = partial(subprocess.run, ["git", "grep", "-nIP", pattern, "HEAD"], cwd=clone, capture_output=True)
    rounds = [(timed(git_grep), *anyio.run(time_grep, clone, pattern)) for _ in range(REPEATS)]
    git, first, later = (statistics.median(times) * 1000 for times in zip(*rounds, strict=True))
    return Row(
        "Grep for `" + pattern.replace("|", r"\|") + "`",
        f"first {first:.0f} ms, {first / git:.1f}x; later {later:.0f} ms, {later / git:.1f}x",
        f"`git grep` {git:.0f} ms",
        "at most 2x",
        max(first, later) <= 2 * git,
    )


def main() -> None:
    print(f"Medians of {REPEATS} on {machine()}.\n\n{HEADER}")
    for pattern in PATTERNS:
        print(compare(Path(sys.argv[1]).resolve(), pattern), flush=True)


if __name__ == "__main__":
    main()
