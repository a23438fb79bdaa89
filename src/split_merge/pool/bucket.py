"""What the pool runs, and what becomes of it after a failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

from split_merge.edit.bisect import halves
from split_merge.model.files import FILE_OVERHEAD
from split_merge.model.report import Problem
from split_merge.model.task import Task
from split_merge.plan.split import split_plan

# A subagent's start costs about as much as this much weight, so no bucket is opened for less.
_LEAST_WEIGHT = 3 * FILE_OVERHEAD


class Item(Protocol):
    """The least that is ever tried alone: a unit of files, or a candidate for the judge."""

    @property
    def name(self) -> str: ...
    @property
    def paths(self) -> tuple[str, ...]: ...
    @property
    def weight(self) -> int: ...


T = TypeVar("T", bound=Item)


@dataclass(frozen=True)
class Job(Generic[T]):
    stem: str
    items: tuple[T, ...]
    concern: str | None = None
    repeats: int = 0
    """How often this very job has been tried before."""
    failures_alone: int = 0
    overruns: int = 0
    """How often an attempt at its items has spent its whole allowance."""
    feedback: str | None = None
    last_attempt: str | None = None

    @property
    def id(self) -> str:
        return f"{self.stem}-try{self.repeats + 1}" if self.repeats else self.stem

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted({path for item in self.items for path in item.paths}))

    @property
    def weight(self) -> int:
        return sum(item.weight for item in self.items)

    def again(self) -> Self:
        """The same job, at no cost to its retries."""
        return replace(self, repeats=self.repeats + 1, last_attempt=self.id)

    def after(self, left: Sequence[tuple[T, Problem]], retries: int) -> list[Self]:
        """The jobs that try again what this one left: its halves, or a lone item while it has retries."""
        if len(self.items) == 1:
            if self.failures_alone >= retries:
                return []
            return [replace(self.again(), failures_alone=self.failures_alone + 1)._told(left)]
        parts = [part for part in halves(left) if part] if retries else []
        return [
            replace(self, stem=f"{self.stem}.{number}", repeats=0, last_attempt=self.id)._told(part)
            for number, part in enumerate(parts, 1)
        ]

    def _told(self, left: Sequence[tuple[T, Problem]]) -> Self:
        failures = dict.fromkeys(failure for _, failure in left)
        feedback = "\n".join(f"{failure.kind}: {failure.message}" for failure in failures)
        return replace(self, items=tuple(item for item, _ in left), feedback=feedback)


def pack(items: Sequence[T], task: Task, name: str, *, workers: int, concern: str | None = None) -> list[Job[T]]:
    """Jobs called `name`-0, `name`-1 and so on, heaviest first, that each fit a subagent."""
    named = {item.name: item for item in items}
    weights = {item.name: min(item.weight, task.bucket_bytes) for item in items}
    buckets = split_plan(
        named, workers, weights, max_files=task.bucket_files, max_weight=task.bucket_bytes, min_weight=_LEAST_WEIGHT
    )
    return [
        Job(f"{name}-{number}", tuple(named[path] for path in bucket.paths), concern)
        for number, bucket in enumerate(buckets)
    ]
