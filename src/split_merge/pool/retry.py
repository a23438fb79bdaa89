"""Decides what to queue after an attempt. The decision is a pure function of the attempt's result."""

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
    """The updated history of each unit in the bucket."""


def follow_up(bucket: QueuedBucket[U], result: AttemptResult[Any], retries: int) -> FollowUp[U]:
    """Retry the units at fault, continue an attempt that reached a limit, and halve a bucket that crashed."""
    histories = {unit.name: _updated_history(bucket, unit, result) for unit in bucket.units}
    again = replace(bucket, histories=histories, repeats=bucket.repeats + 1)
    if _costs_no_retry(result):
        return FollowUp([again], [], histories)
    if _may_continue(bucket, result, retries):
        return FollowUp([replace(again, interruptions=bucket.interruptions + 1)], [], histories)

    retried: list[U] = []
    given_up: list[U] = []
    for unit in bucket.units:
        if unit.name in result.accepted:
            continue
        problem = result.crash or result.problems[unit.name]
        if _may_be_due_to_size(bucket, unit, result):
            may_retry = retries > 0
        else:
            histories[unit.name] = replace(histories[unit.name], failures=histories[unit.name].failures + 1)
            may_retry = True
        goes_to_stronger_model = problem.kind == "unfinished" and result.escalates
        if may_retry and histories[unit.name].failures <= retries and (goes_to_stronger_model or not problem.final):
            retried.append(unit)
        else:
            given_up.append(unit)

    rest = replace(again, units=tuple(retried))
    if len(retried) > 1 and all(_may_be_due_to_size(bucket, unit, result) for unit in bucket.units):
        return FollowUp(halve(rest), given_up, histories)
    return FollowUp([rest] if retried else [], given_up, histories)


def halve(bucket: QueuedBucket[U]) -> list[QueuedBucket[U]]:
    """Split a bucket in two, so that `worker-3` becomes `worker-3.1` and `worker-3.2`."""
    numbered = enumerate(halves(bucket.units), 1)
    return [replace(bucket, stem=f"{bucket.stem}.{number}", repeats=0, units=tuple(half)) for number, half in numbered]


def _may_be_due_to_size(bucket: QueuedBucket[U], unit: U, result: AttemptResult[Any]) -> bool:
    """Whether a unit may have failed only because its bucket was too large. Such a failure costs it no retry."""
    if len(bucket.units) == 1 or unit.name in result.accepted:
        return False
    if result.crash:
        return True
    problem = result.problems[unit.name]
    return problem.kind == "unfinished" and not problem.final


def _costs_no_retry(result: AttemptResult[Any]) -> bool:
    """Whether the attempt crashed for a reason that is not its files' fault, such as a rate limit.

    The bucket is queued again. If the error is fatal, the pool then stops before it starts that bucket.
    """
    return bool(result.crash and not handling(result.crash.kind).costs_retry)


def _updated_history(bucket: QueuedBucket[U], unit: U, result: AttemptResult[Any]) -> History:
    old = bucket.history(unit)
    problem = old.problem if result.crash else result.problems.get(unit.name)
    # The next subagent is told of an outage only if the outage interrupted a draft that it is to continue.
    crash = old.crash if _costs_no_retry(result) and not result.made_progress else result.crash
    return replace(old, problem=problem, crash=crash, subagent_id=bucket.id)


def _may_continue(bucket: QueuedBucket[U], result: AttemptResult[Any], retries: int) -> bool:
    """Whether to continue an interrupted attempt.

    An attempt that spent its allowance gets more money. An attempt that ran out of time or turns continues only if it
    made progress.
    """
    if not result.crash or not handling(result.crash.kind).interrupts or bucket.interruptions >= _MOST_INTERRUPTIONS:
        return False
    return result.crash.kind == "budget" or (retries > 0 and result.made_progress)
