"""A run's events as MCP progress notifications."""

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio

from split_merge.model.events import Event, Progress, RunStarted, Subscriber
from split_merge.render.tally import tally

Report = Callable[[float, float, str], Awaitable[None]]


@contextlib.asynccontextmanager
async def progress_view(report: Report) -> AsyncIterator[Subscriber]:
    """A subscriber cannot wait for the client, so a task of its own does the sending."""
    send, receive = anyio.create_memory_object_stream[Event](math.inf)

    async def forward() -> None:
        progress, last = None, -1.0
        async for event in receive:
            if isinstance(event, RunStarted):
                progress = Progress(event)
            if progress:
                progress.take(event)
                # The protocol wants every notification to be further on than the last.
                if (now := _position(progress)) > last:
                    last = now
                    await report(now, progress.start.files, tally(progress))

    with receive:
        async with anyio.create_task_group() as group:
            group.start_soon(forward)
            with send:
                yield send.send_nowait


def _position(progress: Progress) -> float:
    """Files ended, and a fraction that grows with each attempt: retries and a review's searches end no file."""
    attempts = len(progress.finished)
    return min(progress.done + progress.failed + attempts / (attempts + 1), progress.start.files)
