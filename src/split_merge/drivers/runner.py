"""Calling a driver: keep the time, and accept only a valid answer from the right subagent."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import anyio
from pydantic import ValidationError

from split_merge.drivers.base import Assignment, Driver, Meter
from split_merge.model.errors import ErrorKind, RunnerError
from split_merge.model.report import Bucket, SubagentReport
from split_merge.model.values import Shape, first_problem


@dataclass(frozen=True)
class SubagentRunner:
    """Runs a driver. Whatever goes wrong becomes a `RunnerError` with a kind."""

    driver: Driver
    timeout: float = 600

    async def run(self, bucket: Bucket, prompt: str = "") -> SubagentReport:
        """An editor's report, with `elapsed_seconds` from our own clock. An `Assignment` is passed on as it is."""
        if not isinstance(bucket, Assignment):
            bucket = Assignment(bucket.subagent_id, tuple(bucket.paths), prompt)
        started = time.monotonic()
        report = await self.ask(bucket, SubagentReport)
        if report.subagent_id != bucket.subagent_id:
            raise RunnerError("id_mismatch", f"It answered as {report.subagent_id}, but is {bucket.subagent_id}.")
        return report.model_copy(update={"elapsed_seconds": time.monotonic() - started})

    async def ask(self, assignment: Assignment, shape: type[Shape]) -> Shape:
        """The driver's answer, as a value of the given type."""
        with supervise(assignment.receipt, self.timeout):
            answer = await self.driver(assignment)
        data = assignment.receipt.note(answer)
        if not isinstance(data, dict):
            raise RunnerError("invalid_report", "The answer is not one JSON object. Prose is never parsed.")
        if problems := getattr(answer, "problems", None):
            # The JSON of a problem does not say whether the problem is final.
            data["problems"] = problems
        with as_runner_error():
            return shape.model_validate(data)


@contextlib.contextmanager
def supervise(meter: Meter, seconds: float) -> Iterator[None]:
    """Limit a subagent's time, and turn whatever it raises into a `RunnerError`."""
    with as_runner_error(), anyio.move_on_after(seconds) as scope:

        def extend(more: float) -> None:
            scope.deadline += more

        meter.extend = extend
        try:
            yield
        except anyio.get_cancelled_exc_class():
            meter.killed = True
            raise
    if scope.cancelled_caught:
        raise RunnerError("timeout", f"It had not finished after {seconds:g} s.")


@contextlib.contextmanager
def as_runner_error() -> Iterator[None]:
    """Turn any error into a `RunnerError` of a known kind, so that it fails one attempt and not the run."""
    try:
        yield
    except ValidationError as error:
        raise RunnerError("invalid_report", f"The answer is not valid: {first_problem(error)}.") from error
    except RunnerError as error:
        # Only the pool may call a run cancelled, and a user's driver may invent a kind.
        if error.kind == "cancelled" or error.kind not in get_args(ErrorKind):
            raise RunnerError("driver_failed", f"{error.kind}: {error}") from error
        raise
    except Exception as error:
        raise RunnerError("driver_failed", f"The driver raised {type(error).__name__}: {error}") from error
