"""A migration of Django's Python files by a simulated model: what `order` costs, and the handoffs of a campaign.

uv run python -m benchmarks.migration
"""

import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import anyio

from benchmarks.bench import HEADER, Row, machine, pull_request, side_by_side
from split_merge.model.result import Result
from split_merge.plan.imports import Imports
from split_merge.plan.order import Order
from tests.support.agents import DONE, honest, write_and_report
from tests.support.repo import Repo

DJANGO = "django==5.0"
WORKERS, RETRIES, SAMPLE = 10, 2, 20
# The simulated model: a fixed time for each attempt, and a time for each byte.
START_SECONDS, BYTES_PER_SECOND = 0.5, 50_000
BAD = b"# wrong\n"
CHECK = ["sh", "-c", '! grep -Hn "^# wrong" "$@"', "-", "{files}"]


def django(scratch: Path) -> dict[str, bytes]:
    target = scratch / "site"
    subprocess.run(["uv", "pip", "install", "--quiet", "--no-deps", "--target", target, DJANGO], check=True)
    return {str(file.relative_to(target)): file.read_bytes() for file in sorted(target.glob("django/**/*.py"))}


def handoffs(result: Result) -> int:
    return sum(len(attempt.paths) for attempt in result.subagents)


def critical_path(files: Mapping[str, bytes]) -> float:
    """Seconds for the slowest chain of imports, if each file had a subagent of its own as soon as it was ready."""
    order = Order.from_graph(Imports(files, {}).of({path: text.decode() for path, text in files.items()}))
    ends: dict[str, float] = {}
    for path, waits in order.waits_for.items():
        start = max((ends[other] for other in waits), default=0)
        ends[path] = start + START_SECONDS + len(files[path]) / BYTES_PER_SECOND
    return max(ends.values())


def ordering(repo: Repo, files: Mapping[str, bytes]) -> Iterator[Row]:
    async def model(assignment):
        await anyio.sleep(START_SECONDS + sum(len(files[path]) for path in assignment.paths) / BYTES_PER_SECOND)
        return write_and_report(assignment, {path: files[path] + DONE for path in assignment.paths})

    plain, ordered = (
        repo.run(model, select={"everything": True}, workers=WORKERS, order=order) for order in ("none", "imports")
    )
    assert plain.passed and ordered.digest == plain.digest
    path = critical_path(files)
    yield Row(
        f"`order: imports` on {len(files)} files, {WORKERS} workers",
        f"{ordered.wall_seconds:.1f} s, {len(ordered.subagents)} subagents, {handoffs(ordered)} handoffs",
        f"critical path {path:.1f} s; without order {plain.wall_seconds:.1f} s, {len(plain.subagents)} subagents",
        "at most 1.5 times the critical path",
        ordered.wall_seconds <= 1.5 * path,
    )


def chain(scratch: Path) -> Row:
    def processor_seconds(length: int) -> float:
        files = {f"m{number}.py": f"import m{number - 1}\n".encode() for number in range(length)}
        repo, before = pull_request(Path(tempfile.mkdtemp(dir=scratch)), "chain", files, {}), sum(os.times()[:4])
        assert repo.run(honest, select={"everything": True}, order="imports", check=CHECK).passed
        return sum(os.times()[:4]) - before

    short, long = side_by_side(lambda: processor_seconds(30), lambda: processor_seconds(300))
    work = "A chain of 300 imports with a `check`"
    return Row(work, f"{long:.1f} s of processor", f"{short:.1f} s for 30", "at most 12 times", long <= 12 * short)


def campaign(repo: Repo, files: Mapping[str, bytes]) -> Iterator[Row]:
    hard = {path for path in files if zlib.crc32(path.encode()) % 50 == 0}

    async def model(assignment):
        """It gets one file in fifty wrong every time, until the prompt is improved."""
        wrong = set() if "better" in assignment.prompt else hard
        return write_and_report(assignment, {p: files[p] + (BAD if p in wrong else DONE) for p in assignment.paths})

    def run(prompt: str, resume: Path | None = None, **keys: object) -> Result:
        select = {"everything": True, "resume": resume}
        return repo.run(model, select=select, cached=True, prompt=prompt, check=CHECK, retries=RETRIES, **keys)

    def row(work: str, result: Result, baseline: str, limit: int) -> Row:
        count = handoffs(result)
        return Row(work, f"{count} handoffs", baseline, f"the limit, {limit}", count <= limit)

    pilot = run("First.", sample=SAMPLE)
    sampled = {file.path for file in pilot.files if file.state != "skipped"}
    spread = f"{directories(sampled)} directories; `limit` takes {directories(sorted(files)[:SAMPLE])}"
    yield row(f"A sample of {SAMPLE}", pilot, spread, SAMPLE + RETRIES * len(hard & sampled))

    sweep = run("First.")
    assert {file.path for file in sweep.in_state("failed")} == hard
    limit = len(files.keys() - (sampled - hard)) + RETRIES * len(hard)
    yield row(f"The sweep, in which {len(hard)} files fail {1 + RETRIES} times", sweep, f"{len(files)} files", limit)

    earlier = shutil.copytree(repo.out, repo.beside / "sweep")
    resumed, afresh = run("Do better.", earlier), run("Do it better.")
    assert resumed.passed and resumed.digest == afresh.digest
    yield row("Resumed under a better prompt", resumed, f"{handoffs(afresh)} without `--resume`", len(hard))


def directories(paths) -> int:
    """How many of Django's top-level directories the paths lie in."""
    return len({path.split("/")[1] for path in paths if path.count("/") > 1})


def main() -> None:
    print(f"The median of five chains, and one run each of {DJANGO}, on {machine()}.\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory).resolve()
        files = django(scratch)
        repo = pull_request(scratch, "django", files, {})
        print(chain(scratch), flush=True)
        for benchmark in (ordering, campaign):
            for row in benchmark(repo, files):
                print(row, flush=True)


if __name__ == "__main__":
    main()
