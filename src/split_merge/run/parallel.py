"""`run_parallel`: runs a driver on buckets and returns a report for each, with no git, workspaces or retries."""

import time
from collections.abc import Iterable
from functools import partial

import anyio

from split_merge.drivers.assignment import Driver
from split_merge.drivers.supervision import SubagentRunner
from split_merge.model.errors import RunnerError
from split_merge.model.report import Bucket, Problem, SubagentReport, check_within
from split_merge.model.values import some_of
from split_merge.plan.split import verify_disjoint


async def run_parallel_async(
    buckets: Iterable[Bucket], driver: Driver | SubagentRunner, *, workers: int | None = None, prompt: str = ""
) -> list[SubagentReport]:
    """Run at most `workers` buckets at once, and return their reports in order. A crash becomes a failed report."""
    listed = list(buckets)
    verify_disjoint(listed)
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    runner = driver if isinstance(driver, SubagentRunner) else SubagentRunner(driver)
    slots = anyio.Semaphore(workers or len(listed))
    reports: dict[int, SubagentReport] = {}

    async def run(number: int, bucket: Bucket) -> None:
        async with slots:
            reports[number] = await _run_bucket(runner, bucket, prompt)

    async with anyio.create_task_group() as group:
        for number, bucket in enumerate(listed):
            group.start_soon(run, number, bucket)
    return [reports[number] for number in range(len(listed))]


def run_parallel(
    buckets: Iterable[Bucket], driver: Driver | SubagentRunner, *, workers: int | None = None, prompt: str = ""
) -> list[SubagentReport]:
    """Do what `run_parallel_async` does, for a caller that has no event loop."""
    return anyio.run(partial(run_parallel_async, buckets, driver, workers=workers, prompt=prompt))


def run_sequential(
    buckets: Iterable[Bucket], driver: Driver | SubagentRunner, *, prompt: str = ""
) -> list[SubagentReport]:
    """Do the same work one bucket at a time, as a baseline for comparison."""
    return run_parallel(buckets, driver, workers=1, prompt=prompt)


async def _run_bucket(runner: SubagentRunner, bucket: Bucket, prompt: str) -> SubagentReport:
    """Run one subagent, and check that its report covers exactly the files of its bucket."""
    started = time.monotonic()
    try:
        report = await runner.run(bucket, prompt)
        check_within(bucket.paths, report.listed, "reported on")
    except RunnerError as error:
        elapsed = time.monotonic() - started
        return SubagentReport(
            subagent_id=bucket.subagent_id, status="failed", error=Problem.of(error), elapsed_seconds=elapsed
        )
    if report.claims_all or report.status in ("partial", "failed") or report.listed == set(bucket.paths):
        return report
    left_out = Problem(kind="unfinished", message=f"It left out {some_of(set(bucket.paths) - report.listed)}.")
    return report.model_copy(update={"status": "partial", "error": left_out})
