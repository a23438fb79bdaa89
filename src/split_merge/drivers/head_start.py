"""Letting the first of several requests with a long common prefix begin before the others.

A provider can serve a prefix from its cache only once a response to it has begun. Requests that start together would
each pay to write it.
"""

import contextlib
from collections.abc import AsyncIterator, Callable

import anyio

from split_merge.drivers.base import Assignment
from split_merge.drivers.prompts import Prompt
from split_merge.model.values import fingerprint

# A first response that hangs must not hold the others up for long.
_PATIENCE_SECONDS = 30


class HeadStart:
    def __init__(self) -> None:
        self._begun: dict[str, anyio.Event] = {}

    @contextlib.asynccontextmanager
    async def wait(self, prompt: Prompt, assignment: Assignment) -> AsyncIterator[Callable[[], None]]:
        """Wait for whoever is first with this prefix. Yields a function to call when the first response begins."""
        leading: list[anyio.Event] = []

        def begun() -> None:
            for event in leading:
                event.set()

        try:
            # Each model has a cache of its own.
            for key in (fingerprint([assignment.tier, prefix]) for prefix in prompt.long_prefixes):
                if key not in self._begun:
                    leading.append(self._begun.setdefault(key, anyio.Event()))
                elif not leading:
                    await _wait_for(self._begun[key], assignment)
            yield begun
        finally:
            begun()


async def _wait_for(event: anyio.Event, assignment: Assignment) -> None:
    """The wait does not count against the attempt's `timeout`."""
    meter, give_up_at = assignment.receipt, anyio.current_time() + _PATIENCE_SECONDS
    meter.extend(_PATIENCE_SECONDS)
    with anyio.CancelScope(deadline=give_up_at):
        await event.wait()
    meter.extend(anyio.current_time() - give_up_at)
