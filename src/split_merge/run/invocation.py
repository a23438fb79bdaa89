"""Where and how a command was called."""

import contextlib
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import anyio

from split_merge.git.command import Git
from split_merge.github.job import Job
from split_merge.github.runner import in_workflow
from split_merge.model.events import Subscriber
from split_merge.model.trigger import Trigger
from split_merge.process.environment import Environment
from split_merge.render.log import log_view

T = TypeVar("T")


@dataclass(frozen=True)
class Invocation:
    environ: Mapping[str, str] = field(repr=False)
    directory: Path = field(default_factory=Path.cwd)
    follows_event: bool = field(default=True, kw_only=True)
    """Whether a GitHub job's event, if there is one, decides what to work on."""

    @cached_property
    def environment(self) -> Environment:
        return Environment(self.environ)

    @cached_property
    def job(self) -> Job | None:
        return Job.from_environ(self.environ) if self.follows_event else None

    @cached_property
    def trigger(self) -> Trigger | None:
        if not self.job:
            return None
        from split_merge.github.event import read_trigger

        return read_trigger(self.job)

    @property
    def git(self) -> Git:
        return Git(self.directory, self.environment.for_git())

    @contextlib.contextmanager
    def progress(self) -> Iterator[Subscriber]:
        if sys.stderr.isatty() and not self.environment.in_ci and self.environ.get("TERM") != "dumb":
            from split_merge.render.terminal import terminal_view

            with terminal_view(sys.stderr) as view:
                yield view
        else:
            yield log_view(sys.stderr, groups=in_workflow(self.environ))


def until_interrupted(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work` on an event loop. A signal cancels it, lets it clear up, and then raises `KeyboardInterrupt`."""
    results: list[T] = []
    errors: list[Exception] = []

    async def attempt(scope: anyio.CancelScope) -> None:
        # Left to the task group, an error would come out wrapped in a group.
        try:
            results.append(await work())
        except Exception as error:
            errors.append(error)
        finally:
            scope.cancel()

    async def supervise() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async with anyio.create_task_group() as group:
                group.start_soon(attempt, group.cancel_scope)
                await anext(signals)
                group.cancel_scope.cancel()

    anyio.run(supervise)
    if errors:
        raise errors[0]
    if not results:
        raise KeyboardInterrupt
    return results[0]
