"""Supervising one attempt: limiting its time, validating its answer, and turning any failure into a `RunnerError`."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import anyio
from pydantic import BaseModel, ValidationError

from split_merge.drivers.assignment import Answer, Assignment, Driver
from split_merge.drivers.meter import Meter
from split_merge.model.errors import ErrorKind, RunnerError
from split_merge.model.report import Bucket, SubagentReport
from split_merge.model.result import Tokens
from split_merge.model.values import Shape, first_problem

# The errors that a program may report in place of an answer. Each concerns the whole run, and not one attempt.
_REPORTABLE_ERRORS = ("rate_limited", "auth", "account", "unknown_model")
_IMPLAUSIBLE_COST_USD = 1e9


@dataclass(frozen=True)
class SubagentRunner:
    """Runs a user's driver with a timeout. Any failure becomes a `RunnerError` with a kind."""

    driver: Driver
    timeout: float = 600

    async def run(self, bucket: Bucket, prompt: str = "") -> SubagentReport:
        """Run an editor, and return its report with `elapsed_seconds` from our own clock.

        If `bucket` is already an `Assignment`, the driver gets it unchanged and `prompt` is ignored.
        """
        if not isinstance(bucket, Assignment):
            bucket = Assignment(bucket.subagent_id, tuple(bucket.paths), prompt)
        started = time.monotonic()
        report = await self.ask(bucket, SubagentReport)
        if report.subagent_id != bucket.subagent_id:
            raise RunnerError("id_mismatch", f"It answered as {report.subagent_id}, but is {bucket.subagent_id}.")
        return report.model_copy(update={"elapsed_seconds": time.monotonic() - started})

    async def ask(self, assignment: Assignment, shape: type[Shape]) -> Shape:
        """Call the driver, and validate its answer as a `shape`."""
        with supervise(assignment.receipt, self.timeout):
            answer = await self.driver(assignment)
        fields = record_answer(answer, assignment.receipt)
        if fields is None:
            raise RunnerError("invalid_report", "The answer is not one JSON object. Prose is never parsed.")
        if problems := getattr(answer, "problems", None):
            # Keep the driver's own `Problem` objects, since their JSON leaves out `final`.
            fields["problems"] = problems
        with as_runner_error():
            return shape.model_validate(fields)


def record_answer(answer: Answer, meter: Meter) -> dict[str, Any] | None:
    """Store a program's answer and its cost in the meter, even if the answer is not valid.

    Returns the answer's fields, or None if it is not a JSON object. Raises `RunnerError` if the answer reports a rate
    limit, a bad key or the like.
    """
    try:
        meter.answer = _as_json(answer)
        fields = json.loads(meter.answer)
    except (ValueError, TypeError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None

    cost = fields.get("cost_usd")
    if isinstance(cost, int | float) and 0 <= cost < _IMPLAUSIBLE_COST_USD:
        meter.cost_usd = float(cost)
    with contextlib.suppress(KeyError, ValidationError):
        meter.tokens = Tokens.model_validate(fields["tokens"])

    error = fields.get("error")
    if isinstance(error, dict) and error.get("kind") in _REPORTABLE_ERRORS:
        raise RunnerError(error["kind"], str(error.get("message") or "The subagent said no more."))
    return fields


def _as_json(answer: Answer) -> str:
    fields = answer.model_dump() if isinstance(answer, BaseModel) else answer
    if isinstance(fields, str):
        return fields
    return json.dumps(dict(fields), indent=2, default=_dump_nested_model)


def _dump_nested_model(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise TypeError(type(value))


@contextlib.contextmanager
def supervise(meter: Meter, seconds: float) -> Iterator[None]:
    """Limit a subagent's time, and turn whatever it raises into a `RunnerError`."""
    with as_runner_error(), anyio.move_on_after(seconds) as scope:

        def extend(extra_seconds: float) -> None:
            scope.deadline += extra_seconds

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
