"""The interface between the pool and one kind of work."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic

from split_merge.drivers.meter import Meter
from split_merge.model.report import Problem
from split_merge.model.task import Role
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, R, U


class Stage(ABC, Generic[U, R]):
    """Work on units of type `U`, each of which gives an `R`. The pool ends each unit with `accept` or `give_up`."""

    role: Role = "editor"

    def forecast(self, bucket: QueuedBucket[U]) -> float:
        """Estimate the cost of one attempt in US dollars, or return 0 if the cost is unknown."""
        return 0

    def ready(self) -> Sequence[QueuedBucket[U]]:
        """Hand over the buckets that had to wait for others and can start now."""
        return ()

    @abstractmethod
    async def attempt(self, bucket: QueuedBucket[U], meter: Meter) -> AttemptResult[R]:
        """Try the bucket once. Raising `RunnerError` is short for a result with that `crash`."""

    @abstractmethod
    def accept(self, bucket: QueuedBucket[U], unit: U, value: R, history: History) -> None:
        """Keep the result of a unit that succeeded."""

    @abstractmethod
    def give_up(self, bucket: QueuedBucket[U], unit: U, problem: Problem, history: History) -> None:
        """Record that a unit has failed and will not be tried again."""
