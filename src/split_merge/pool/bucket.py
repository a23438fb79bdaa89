"""The buckets that the pool runs, and the result of one attempt at a bucket."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from split_merge.model.files import FILE_OVERHEAD
from split_merge.model.report import Problem
from split_merge.model.task import Task
from split_merge.plan.split import split_plan

# A subagent's start costs about as much as this much weight, so no bucket is opened for less.
LEAST_WEIGHT = 3 * FILE_OVERHEAD


class AnyUnit(Protocol):
    """The smallest piece of work that can succeed or fail: a unit of files, or a question for the judge."""

    @property
    def name(self) -> str: ...
    @property
    def paths(self) -> tuple[str, ...]: ...
    @property
    def weight(self) -> int: ...


U = TypeVar("U", bound=AnyUnit)
R = TypeVar("R")


@dataclass(frozen=True)
class WholeJob:
    """A job that cannot be split, as the only unit of its bucket."""

    name: str
    paths: tuple[str, ...] = ()
    weight: int = 0


@dataclass(frozen=True)
class History:
    """How the attempts at one unit have gone so far."""

    problem: Problem | None = None
    """What was wrong with the last attempt's work on the unit."""
    crash: Problem | None = None
    """Why the last attempt ended without a report."""
    failures: int = 0
    """How often the unit itself was at fault."""
    subagent_id: str | None = None


@dataclass(frozen=True)
class QueuedBucket(Generic[U]):
    """The units for one subagent."""

    stem: str
    """The subagent's id, without the number of the try."""
    units: tuple[U, ...]
    concern: str | None = None
    """In a review with several concerns, the concern that this subagent looks into."""
    histories: Mapping[str, History] = field(default_factory=dict)
    siblings: int = 0
    """How many other buckets have the very same units, under another concern."""
    peers: int = 1
    """How many buckets were packed together with this bucket. Their prompts all start with the same text."""
    repeats: int = 0
    """How many attempts this bucket has had."""
    interruptions: int = 0
    """How often an attempt was stopped by a limit and then continued."""
    use_remaining_budget: bool = False
    """No other bucket runs at the same time, so the allowance can be all of the budget that is left."""

    @property
    def id(self) -> str:
        return f"{self.stem}-try{self.repeats + 1}" if self.repeats else self.stem

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted({path for unit in self.units for path in unit.paths}))

    @property
    def weight(self) -> int:
        return sum(unit.weight for unit in self.units)

    def history(self, unit: U) -> History:
        return self.histories.get(unit.name) or History()


@dataclass(frozen=True)
class AttemptResult(Generic[R]):
    """How an attempt ended. Unless the attempt crashed, each of its units is accepted or has a problem."""

    accepted: Mapping[str, R] = field(default_factory=dict)
    problems: Mapping[str, Problem] = field(default_factory=dict)
    crash: Problem | None = None
    """A problem of the whole attempt, for which no one unit is to blame."""
    made_progress: bool = False
    """The attempt crashed, but got further than the previous attempt, and the stage has kept its work."""
    notes: str | None = None
    unchanged: bool = False
    """The subagent found nothing to edit."""
    escalates: bool = False
    """A stronger model is next in line, so a file that this model calls unfinished gets another attempt."""
    paths: tuple[str, ...] | None = None
    """The files to record for the attempt, if they differ from the bucket's files."""


def pack(
    units: Sequence[U],
    task: Task,
    name: str,
    *,
    workers: int,
    first: int = 0,
    together: Iterable[Sequence[str]] = (),
) -> list[QueuedBucket[U]]:
    """Put units into buckets that each fit a subagent, with ids from `name`-`first` on.

    Each group of names in `together` gets a bucket of its own, if it fits one. Those buckets come first, and the
    others follow from the heaviest down.
    """
    named = {unit.name: unit for unit in units}
    weights = {unit.name: min(unit.weight, task.bucket_bytes) for unit in units}
    groups: list[Sequence[str]] = []
    for members in together:
        group = [member for member in members if member in weights]
        if 1 < len(group) <= task.bucket_files and sum(weights[member] for member in group) <= task.bucket_bytes:
            groups.append(group)
    alone = weights.keys() - {member for group in groups for member in group}
    buckets = split_plan(
        alone, workers, weights, max_files=task.bucket_files, max_weight=task.bucket_bytes, min_weight=LEAST_WEIGHT
    )
    groups += [bucket.paths for bucket in buckets]
    return [
        QueuedBucket(f"{name}-{number}", tuple(named[member] for member in group), peers=len(groups))
        for number, group in enumerate(groups, first)
    ]
