"""What the harness itself costs, with agents that take no time."""

import json
import random
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks.bench import Row, command, module, pull_request, side_by_side, timed
from tests.support.agents import APPEND
from tests.support.model import Model, answer, claims
from tests.support.repo import PROGRAMS, Repo

NO_OP = {"driver": "command", "command": "true {files}", "workspace": "sparse"}


def _paths(count: int) -> list[str]:
    return [f"package{n // 2500}/part{n // 50 % 50}/file{n}.py" for n in range(count)]


def large_repository(scratch: Path) -> Iterator[Row]:
    paths = _paths(50_000)
    changed = {path: module(path, 2100) for path in random.Random(0).sample(paths, 200)}
    repo = pull_request(scratch, "large", {path: module(path, 2000) for path in paths}, changed)

    def worktree() -> float:
        seconds = timed(lambda: repo.git("worktree", "add", "-q", "--detach", repo.beside / "worktree"))
        shutil.rmtree(repo.beside / "worktree")
        repo.git("worktree", "prune")
        return seconds

    with Model(lambda talk: answer(files=claims(talk.paths, "unchanged"))) as model:
        baseline, no_op, api, claude = side_by_side(
            worktree,
            lambda: command(repo, [*repo.task_file(**NO_OP), "--no-cache"]).seconds,
            lambda: command(repo, ["--prompt", "Do it.", "--no-cache", "--driver", "api"], model.env).seconds,
            lambda: command(repo, ["--prompt", "Do it.", "--no-cache"], model.env).seconds,
        )
    against = f"`git worktree add` {baseline:.2f} s"
    yield Row("50,000 files, 200 changed, no-op agent", f"{no_op:.2f} s", against, "under 1x", no_op < baseline)
    for driver, seconds, most in (("`api`", api, 1.5), ("Claude Code", claude, 3)):
        measured = f"{seconds:.2f} s, {seconds / baseline:.1f}x"
        yield Row(f"The same through {driver}", measured, against, f"under {most}x", seconds < most * baseline)


def _changed(scratch: Path, name: str, count: int) -> Repo:
    paths = _paths(count)
    return pull_request(scratch, name, {p: module(p, 7900) for p in paths}, {p: module(p, 8000) for p in paths})


def cached(scratch: Path) -> Iterator[Row]:
    repo = _changed(scratch, "cached", 1000)
    task = repo.task_file(driver="command", command=APPEND, reuse=True)
    cold, warm = side_by_side(
        lambda: command(repo, [*task, "--no-cache"]).seconds,
        lambda: (command(repo, task), command(repo, task))[1].seconds,
    )
    idle = not json.loads((repo.out / "result.json").read_text())["subagents"]
    yield Row(
        "1,000 cached edits of 8 kB files", f"{warm:.2f} s", f"uncached {cold:.2f} s", "under 2 s", idle and warm < 2
    )


def growth(scratch: Path) -> Iterator[Row]:
    repos = [_changed(scratch, f"growth-{count}", count) for count in (1000, 10_000)]
    # Its one file is skipped, so the run goes through all its steps and does nothing.
    repos.insert(0, pull_request(scratch, "empty", {}, {"logo.png": b"\0"}))
    for name, keys in (("no-op agent", NO_OP), ("every file edited", {**NO_OP, "command": APPEND})):
        runs = [lambda r=repo, k=keys: command(r, [*r.task_file(**k), "--no-cache"]) for repo in repos]
        empty, small, large = side_by_side(*(lambda run=run: run().seconds for run in runs))
        ratio, megabytes = (large - empty) / (small - empty), runs[-1]().megabytes
        yield Row(
            f"10,000 changed files of 8 kB, {name}",
            f"{large:.2f} s, {ratio:.1f}x, {megabytes:.0f} MB",
            f"1,000 files {small:.2f} s; empty run {empty:.2f} s",
            "at most 11x; under 300 MB",
            ratio <= 11 and megabytes < 300,
        )


def many_rules(scratch: Path) -> Iterator[Row]:
    def with_rules(count: int) -> Repo:
        text = b"---\npaths: src/part%d/**/*.{py,pyi}\n---\nRule %d."
        rules = {f".claude/rules/{n}.md": text % (n, n) for n in range(count)}
        paths = [f"src/part{n % count}/file{n}.py" for n in range(10 * count)]
        return pull_request(scratch, f"rules-{count}", rules, {path: module(path, 500) for path in paths})

    def processor(repo: Repo) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        repo.call("split-merge", "plan", "--kind", "review", "--rules", "auto")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    # Start-up is most of the first time, so only the step to the last shows the growth.
    counts = (50, 500, 2000)
    seconds = side_by_side(*(partial(processor, with_rules(count)) for count in counts))
    for (few, before), (many, after) in pairwise(zip(counts, seconds, strict=True)):
        ratio, most = after / before, many // few
        work = f"Processor for `plan`, {many:,} rules and {10 * many:,} files"
        yield Row(
            work, f"{after:.2f} s, {ratio:.1f}x", f"{few} rules {before:.2f} s", f"at most {most}x", ratio <= most
        )


def start_up(scratch: Path) -> Iterator[Row]:
    def seconds(*argv: str | Path) -> float:
        return timed(lambda: subprocess.run(argv, env={}, capture_output=True, check=True))

    ours, python = side_by_side(
        lambda: seconds(PROGRAMS / "split-merge", "--help"), lambda: seconds(sys.executable, "-c", "")
    )
    yield Row("`split-merge --help`", f"{ours:.2f} s", f"Python alone {python:.2f} s", "under 0.3 s", ours < 0.3)
