"""Letting the first of several requests with a long common prefix begin before the others.

A provider can serve a prefix from its cache only once a response to it has begun. Requests that start together would
each pay to write it.
"""

import contextlib
from collections.abc import AsyncIterator, Callable

import anyio

from split_merge.drivers.base import Meter
from split_merge.drivers.prompts import Prompt
from split_merge.model.values import fingerprint

# A first response that hangs must not hold the others up for long.
_PATIENCE_SECONDS = 30


class HeadStart:
    def __init__(self) -> None:
        self._begun: dict[str, anyio.Event] = {}

    @contextlib.asynccontextmanager
    async def wait(self, prompt: Prompt, model: str, meter: Meter) -> AsyncIterator[Callable[[], None]]:
        """Wait for the first request with this prefix. Yields a function to call when our own response begins."""
        leading: list[anyio.Event] = []

        def begun() -> None:
            for event in leading:
                event.set()

        try:
            for prefix in prompt.long_prefixes:
                # Each model has a cache of its own.
                key = fingerprint([model, prefix])
                if key not in self._begun:
                    self._begun[key] = anyio.Event()
                    leading.append(self._begun[key])
                elif not leading:
                    await _wait_for(self._begun[key], meter)
            yield begun
        finally:
            begun()


async def _wait_for(event: anyio.Event, meter: Meter) -> None:
    """Wait for an event, and keep the wait out of the attempt's `timeout`."""
    give_up_at = anyio.current_time() + _PATIENCE_SECONDS
    meter.extend(_PATIENCE_SECONDS)
    with anyio.CancelScope(deadline=give_up_at):
        await event.wait()
    meter.extend(anyio.current_time() - give_up_at)
