"""Progress: a stream of events, and the state that a subscriber can fold them into."""

from collections.abc import Callable
from dataclasses import dataclass, field

from split_merge.model.result import Attempt, FullResult
from split_merge.model.task import Task


@dataclass(frozen=True)
class RunStarted:
    task: Task
    head: str | None
    files: int
    """The files to be worked on, cached ones included and skipped ones not."""
    noun: str = "file"
    """What `files` and `FilesEnded` count."""


@dataclass(frozen=True)
class AttemptStarted:
    subagent_id: str
    paths: tuple[str, ...]


@dataclass(frozen=True)
class AttemptFinished:
    attempt: Attempt


@dataclass(frozen=True)
class FilesEnded:
    """The first subagents of more files have ended. An edit's final pass may yet change their state."""

    done: int = 0
    failed: int = 0


@dataclass(frozen=True)
class Notice:
    """A line for whoever is watching. It may hold text from a model, a tool or a file name."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class FindingsSettled:
    """A review is complete, and can be published while its findings are being proved and fixed."""

    full: FullResult


@dataclass(frozen=True)
class RunFinished:
    """The last event, also of a cancelled run."""

    full: FullResult


Event = RunStarted | AttemptStarted | AttemptFinished | FilesEnded | Notice | FindingsSettled | RunFinished
Subscriber = Callable[[Event], None]
"""Called on the event loop, so it must not block."""


@dataclass
class Progress:
    """The state of a run, as the events so far show it."""

    start: RunStarted
    done: int = 0
    failed: int = 0
    running: dict[str, tuple[str, ...]] = field(default_factory=dict)
    finished: list[Attempt] = field(default_factory=list)
    repairing: bool = False
    """The final pass has called a subagent, so the counts may no longer hold."""

    def take(self, event: Event) -> None:
        match event:
            case AttemptStarted(subagent_id, paths):
                self.running[subagent_id] = paths
                self.repairing = self.start.task.kind != "review" and self.done + self.failed >= self.start.files
            case AttemptFinished(attempt):
                self.running.pop(attempt.subagent_id, None)
                self.finished.append(attempt)
            case FilesEnded(done, failed):
                self.done += done
                self.failed += failed

    @property
    def cost_usd(self) -> float | None:
        costs = [attempt.cost_usd for attempt in self.finished if attempt.cost_usd is not None]
        return sum(costs) if costs else None
