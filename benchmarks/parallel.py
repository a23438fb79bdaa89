"""How much of the possible speed-up a run gets. The agents only sleep."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import anyio

from benchmarks import planner, timelines
from benchmarks.bench import Row, command, module, new_repo, pull_request, side_by_side, sleeper, timed
from split_merge import Assignment, Bucket, SubagentReport, run_parallel, run_sequential, split_plan
from split_merge.model.files import FILE_OVERHEAD
from tests.support.repo import Repo

SECONDS_A_FILE = 0.4
SECONDS_A_BYTE = 0.01 / 1000


def fifty_files(scratch: Path) -> Iterator[Row]:
    files = {path: module(path, 8000) for path in (f"d{n // 10}/f{n}.py" for n in range(50))}
    weights = {path: len(content) + FILE_OVERHEAD for path, content in files.items()}

    async def agent(assignment: Assignment) -> SubagentReport:
        await anyio.sleep(SECONDS_A_FILE * len(assignment.paths))
        return SubagentReport(subagent_id=assignment.subagent_id, status="unchanged")

    sequential = timed(lambda: run_sequential(split_plan(files, 10, weights), agent))
    whole = [Bucket(str(n), tuple(paths)) for n, paths in enumerate(planner.by_directory(weights, 10))]
    repo = pull_request(scratch, "fifty", {}, files)
    task = repo.task_file(driver="command", command=[*sleeper(f"{SECONDS_A_FILE} * len(files)"), "{files}"])
    directories, ten, as_command, twenty = side_by_side(
        lambda: timed(lambda: run_parallel(whole, agent)),
        lambda: timed(lambda: run_parallel(split_plan(files, 10, weights), agent)),
        lambda: command(repo, [*task, "--no-cache"]).seconds,
        lambda: timed(lambda: run_parallel(split_plan(files, 20, weights), agent)),
    )
    baseline = f"`run_sequential` {sequential:.1f} s; whole directories {sequential / directories:.1f}x"
    for work, seconds, target in (
        ("50 files at 0.4 s, 10 workers, in process", ten, 9),
        ("The same as a whole command", as_command, 8),
        ("The same in process, 20 workers", twenty, 14),
    ):
        gain = sequential / seconds
        yield Row(work, f"{seconds:.2f} s, {gain:.1f}x", baseline, f"at least {target}x", gain >= target)


def real_change(scratch: Path) -> Iterator[Row]:
    repo = _django(scratch)
    paths = repo.git("diff", "--name-only", "--diff-filter=d", "main", "--", "*.py").split()
    agent = sleeper(f"{SECONDS_A_BYTE} * sum(os.path.getsize(file) + {FILE_OVERHEAD} for file in files)")
    task = repo.task_file(driver="command", command=[*agent, "{files}"], include="*.py", workspace="sparse")
    xargs = ["xargs", "-P10", f"-n{-(-len(paths) // 10)}", *agent]
    ours, theirs = side_by_side(
        lambda: command(repo, [*task, "--no-cache"]).seconds,
        lambda: timed(lambda: subprocess.run(xargs, input="\n".join(paths).encode(), cwd=repo.root, check=True)),
    )
    work = f"{len(paths)} Python files of Django 4.2 to 5.0, at 0.01 s a kB"
    yield Row(work, f"{ours:.2f} s", f"`xargs -P10` {theirs:.2f} s", "faster", ours < theirs)

    weights = {path: (repo.root / path).stat().st_size + FILE_OVERHEAD for path in paths}
    timelines.draw(
        {path: weight * SECONDS_A_BYTE for path, weight in weights.items()}, weights, scratch / "timelines.svg"
    )


def _django(scratch: Path) -> Repo:
    """Two releases from PyPI, as a pull request."""
    repo = new_repo(scratch, "django")
    for branch, version in (("main", "4.2"), ("feature", "5.0")):
        repo.git("switch", "-qC", branch)
        repo.git("rm", "-rq", "--ignore-unmatch", ".")
        install = ["uv", "pip", "install", "-q", "--no-deps", "--link-mode=copy", "--target", repo.root]
        subprocess.run([*install, f"Django=={version}"], check=True)
        repo.git("add", "django")
        repo.git("clean", "-fdxq")
        repo.commit()
    return repo
