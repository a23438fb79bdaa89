"""What to queue after an attempt: a pure function of its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic

from split_merge.model.batches import halves
from split_merge.model.errors import handling
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, U

_MOST_INTERRUPTIONS = 5


@dataclass(frozen=True)
class FollowUp(Generic[U]):
    buckets: list[QueuedBucket[U]]
    given_up: list[U]
    histories: Mapping[str, History]
    """Those of all the bucket's units, brought up to date."""


def follow_up(bucket: QueuedBucket[U], result: AttemptResult[Any], retries: int) -> FollowUp[U]:
    """Retry the units at fault, continue an attempt that met a limit, and halve one that crashed."""
    histories = {unit.name: _updated(bucket, unit, result) for unit in bucket.units}
    again = replace(bucket, histories=histories, repeats=bucket.repeats + 1)
    if _is_outage(result):
        return FollowUp([again], [], histories)
    if _may_continue(bucket, result, retries):
        return FollowUp([replace(again, interruptions=bucket.interruptions + 1)], [], histories)

    retried: list[U] = []
    given_up: list[U] = []
    left_out = 0
    for unit in (unit for unit in bucket.units if unit.name not in result.accepted):
        problem, history = result.crash or result.problems[unit.name], histories[unit.name]
        unfinished = problem.kind == "unfinished"
        # A crash, or a file left out, may be due to the bucket's size. It counts once the unit is alone.
        shared = len(bucket.units) > 1 and bool(result.crash or (unfinished and not problem.final))
        histories[unit.name] = replace(history, failures=history.failures + (not shared))
        final = problem.final and not (unfinished and result.escalates)
        hopeless = final or histories[unit.name].failures > retries or (shared and not retries)
        (given_up if hopeless else retried).append(unit)
        left_out += shared
    rest = replace(again, units=tuple(retried))
    stuck = left_out == len(bucket.units) and len(retried) > 1
    if stuck:
        return FollowUp(halve(rest), given_up, histories)
    return FollowUp([rest] if retried else [], given_up, histories)


def halve(bucket: QueuedBucket[U]) -> list[QueuedBucket[U]]:
    numbered = enumerate(halves(bucket.units), 1)
    return [replace(bucket, stem=f"{bucket.stem}.{number}", repeats=0, units=tuple(half)) for number, half in numbered]


def _is_outage(result: AttemptResult[Any]) -> bool:
    """Whether it crashed for a reason that costs no retry, such as a rate limit."""
    return bool(result.crash and not handling(result.crash.kind).costs_retry)


def _updated(bucket: QueuedBucket[U], unit: U, result: AttemptResult[Any]) -> History:
    old = bucket.history(unit)
    problem = old.problem if result.crash else result.problems.get(unit.name)
    # After an outage, a subagent need only be told that its draft is unfinished, if it has one.
    crash = old.crash if _is_outage(result) and not result.advanced else result.crash
    return replace(old, problem=problem, crash=crash, subagent_id=bucket.id)


def _may_continue(bucket: QueuedBucket[U], result: AttemptResult[Any], retries: int) -> bool:
    """An attempt that spent its allowance gets more. One out of time or turns goes on while it gets further."""
    if not result.crash or not handling(result.crash.kind).interrupts or bucket.interruptions >= _MOST_INTERRUPTIONS:
        return False
    return result.crash.kind == "budget" or (retries > 0 and result.advanced)
