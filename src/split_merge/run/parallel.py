"""The thin core as a library: buckets in, one report each out. No git, no workspaces and no retries."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import anyio

from split_merge.drivers.base import Driver, Meter
from split_merge.drivers.runner import SubagentRunner
from split_merge.model.errors import RunnerError
from split_merge.model.report import Bucket, Problem, SubagentReport, check_within
from split_merge.model.values import some_of
from split_merge.plan.split import verify_disjoint
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket
from split_merge.pool.log import RunLog
from split_merge.pool.pool import Pool
from split_merge.pool.stage import Stage
from split_merge.process.secrets import Secrets


async def run_parallel_async(
    buckets: Iterable[Bucket], driver: Driver | SubagentRunner, *, workers: int | None = None, prompt: str = ""
) -> list[SubagentReport]:
    """One report for each bucket, in their order, from at most `workers` at once. A crash becomes a failed report."""
    listed = list(buckets)
    verify_disjoint(listed)
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    runner = driver if isinstance(driver, SubagentRunner) else SubagentRunner(driver)
    stage = _Reports(runner, prompt)
    log = RunLog(Secrets({}), anyio.current_time())
    pool = Pool(log, workers=workers or len(listed), retries=0, timeout=runner.timeout, budget=None)
    await pool.run(stage, [QueuedBucket(str(n), (_Whole(str(n), bucket),)) for n, bucket in enumerate(listed)])
    return [stage.reports[str(number)] for number in range(len(listed))]


def run_parallel(
    buckets: Iterable[Bucket], driver: Driver | SubagentRunner, *, workers: int | None = None, prompt: str = ""
) -> list[SubagentReport]:
    """`run_parallel_async` for callers without an event loop."""
    return anyio.run(partial(run_parallel_async, buckets, driver, workers=workers, prompt=prompt))


def run_sequential(
    buckets: Iterable[Bucket], driver: Driver | SubagentRunner, *, prompt: str = ""
) -> list[SubagentReport]:
    """The baseline: the same work, one bucket at a time."""
    return run_parallel(buckets, driver, workers=1, prompt=prompt)


@dataclass(frozen=True)
class _Whole:
    """A library user's bucket as one unit, which the pool neither splits nor looks into."""

    name: str
    bucket: Bucket
    paths: tuple[str, ...] = ()
    weight: int = 0


class _Reports(Stage[_Whole, SubagentReport]):
    """Every attempt gives a report, be it a failed one."""

    def __init__(self, runner: SubagentRunner, prompt: str) -> None:
        self.reports: dict[str, SubagentReport] = {}
        self._runner, self._prompt = runner, prompt

    async def attempt(self, bucket: QueuedBucket[_Whole], meter: Meter) -> AttemptResult[SubagentReport]:
        return AttemptResult(
            {unit.name: await _report(self._runner, unit.bucket, self._prompt) for unit in bucket.units}
        )

    def accept(self, bucket: QueuedBucket[_Whole], unit: _Whole, value: SubagentReport, history: History) -> None:
        self.reports[unit.name] = value

    def give_up(self, bucket: QueuedBucket[_Whole], unit: _Whole, problem: Problem, history: History) -> None:
        self.reports[unit.name] = SubagentReport(subagent_id=unit.bucket.subagent_id, status="failed", error=problem)


async def _report(runner: SubagentRunner, bucket: Bucket, prompt: str) -> SubagentReport:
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
