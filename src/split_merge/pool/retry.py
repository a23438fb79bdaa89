"""What to queue after an attempt: a pure function of its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic

from split_merge.model.batches import halves
from split_merge.model.errors import LIMITS, OUTAGES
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
    histories = {unit.name: _updated(bucket, unit, result) for unit in (*bucket.units, *bucket.held)}
    again = replace(bucket, histories=histories, repeats=bucket.repeats + 1)
    if result.crash and result.crash.kind in OUTAGES:
        return FollowUp([again], [], histories)
    if _may_continue(bucket, result, retries):
        return FollowUp([replace(again, interruptions=bucket.interruptions + 1)], [], histories)

    left = [unit for unit in (*bucket.units, *bucket.held) if unit.name not in result.accepted]
    failed = list(bucket.units or left) if result.crash else [unit for unit in left if unit.name in result.problems]
    retried: list[U] = []
    given_up: list[U] = []
    for unit in failed:
        problem = result.crash or result.problems[unit.name]
        # A crash, or a file left out, may be due to the bucket's size. It counts once the unit is alone.
        shared = len(bucket.units) > 1 and bool(result.crash or problem.kind == "unfinished")
        history = histories[unit.name] = replace(
            histories[unit.name], failures=histories[unit.name].failures + (not shared)
        )
        hopeless = problem.final or history.failures > retries or (shared and not retries)
        (given_up if hopeless else retried).append(unit)
    names = {unit.name for unit in failed}
    kept = (*bucket.kept, *(unit for unit in (*bucket.units, *bucket.held) if unit.name in result.accepted))
    held = tuple(unit for unit in left if unit.name not in names)
    rest = replace(again, units=tuple(retried), held=held, kept=() if result.apart else kept)
    stuck = result.crash or (
        len(retried) == len(bucket.units) and all(p.kind == "unfinished" for p in result.problems.values())
    )
    return FollowUp(
        halve(rest) if stuck and len(retried) > 1 else [rest] if retried or rest.held else [], given_up, histories
    )


def halve(bucket: QueuedBucket[U]) -> list[QueuedBucket[U]]:
    return [
        replace(bucket, stem=f"{bucket.stem}.{number}", repeats=0, units=tuple(half), held=held)
        for number, (half, held) in enumerate(zip(halves(bucket.units), (bucket.held, ()), strict=True), 1)
    ]


def _updated(bucket: QueuedBucket[U], unit: U, result: AttemptResult[Any]) -> History:
    old = bucket.history(unit)
    new = replace(old, draft=result.drafts.get(unit.name, old.draft))
    if bucket.units and any(unit is other for other in bucket.held):
        return replace(new, problem=result.problems.get(unit.name))
    problem = old.problem if result.crash else result.problems.get(unit.name)
    # After an outage, a subagent need only be told that its draft is unfinished, if it has one.
    crash = old.crash if result.crash and result.crash.kind in OUTAGES and new.draft == old.draft else result.crash
    return replace(new, problem=problem, crash=crash, subagent_id=bucket.id if bucket.units else old.subagent_id)


def _may_continue(bucket: QueuedBucket[U], result: AttemptResult[Any], retries: int) -> bool:
    """An attempt that spent its allowance gets more. One out of time or turns goes on while it gets further."""
    if not result.crash or result.crash.kind not in LIMITS or bucket.interruptions >= _MOST_INTERRUPTIONS:
        return False
    drafts = ((result.drafts.get(unit.name), bucket.history(unit).draft) for unit in bucket.units)
    return result.crash.kind == "budget" or (retries > 0 and any(new and new != old for new, old in drafts))
