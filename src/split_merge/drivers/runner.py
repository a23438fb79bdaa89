"""Calling a driver: keep the time, and accept only a valid answer from the right subagent."""

import time
from dataclasses import dataclass
from typing import get_args

import anyio
from pydantic import ValidationError

from split_merge.drivers.base import Assignment, Driver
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
        given = (
            bucket if isinstance(bucket, Assignment) else Assignment(bucket.subagent_id, tuple(bucket.paths), prompt)
        )
        started = time.monotonic()
        report = await self.ask(given, SubagentReport)
        if report.subagent_id != given.subagent_id:
            raise RunnerError("id_mismatch", f"It answered as {report.subagent_id}, but is {given.subagent_id}.")
        return report.model_copy(update={"elapsed_seconds": time.monotonic() - started})

    async def ask(self, assignment: Assignment, shape: type[Shape]) -> Shape:
        meter = assignment.receipt
        try:
            with anyio.move_on_after(self.timeout) as deadline:
                meter.extend = lambda seconds: setattr(deadline, "deadline", deadline.deadline + seconds)
                try:
                    answer = await self.driver(assignment)
                except anyio.get_cancelled_exc_class():
                    meter.killed = True
                    raise
        except RunnerError as error:
            # Only the pool may call a run cancelled, and a driver of a user's may invent a kind.
            if error.kind == "cancelled" or error.kind not in get_args(ErrorKind):
                raise RunnerError("driver_failed", f"{error.kind}: {error}") from error
            raise
        except ValidationError as error:
            raise _invalid(error) from error
        except Exception as error:
            raise RunnerError("driver_failed", f"The driver raised {type(error).__name__}: {error}") from error
        if deadline.cancelled_caught:
            raise RunnerError("timeout", f"It had not finished after {self.timeout:g} s.")
        if not isinstance(data := meter.note(answer), dict):
            raise RunnerError("invalid_report", "The answer is not one JSON object. Prose is never parsed.")
        if problems := getattr(answer, "problems", None):
            # Their JSON does not say which are final.
            data["problems"] = problems
        try:
            return shape.model_validate(data)
        except ValidationError as error:
            raise _invalid(error) from error


def _invalid(error: ValidationError) -> RunnerError:
    return RunnerError("invalid_report", f"The answer is not valid: {first_problem(error)}.")
