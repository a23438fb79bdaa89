"""Holding requests back until the provider has cached the long prefix that they share.

A provider can serve a prefix from its prompt cache only once a response to it has begun. Requests that start together
would each pay to write the cache. So the first request goes ahead, and the others wait for its response to begin.
"""

import contextlib
from collections.abc import AsyncIterator, Callable

import anyio

from split_merge.drivers.meter import Meter
from split_merge.drivers.prompts import Prompt
from split_merge.model.values import fingerprint

# A first response that hangs must not hold the others up for long.
_MAX_WAIT_SECONDS = 30


class CacheWarmup:
    """Tracks which prefixes a run has sent to which model."""

    def __init__(self) -> None:
        self._cached: dict[str, anyio.Event] = {}
        """An event for each model and prefix, which is set once later requests need not wait."""

    @contextlib.asynccontextmanager
    async def wait(self, prompt: Prompt, model: str, meter: Meter) -> AsyncIterator[Callable[[], None]]:
        """Wait for the first request with this prefix. Yields a function to call when our own response begins."""
        ours_to_cache: list[anyio.Event] = []

        def release_waiters() -> None:
            for event in ours_to_cache:
                event.set()

        try:
            for prefix in prompt.long_prefixes:
                # Each model has a cache of its own.
                key = fingerprint([model, prefix])
                if key not in self._cached:
                    self._cached[key] = anyio.Event()
                    ours_to_cache.append(self._cached[key])
                elif not ours_to_cache:
                    # A request that others are waiting for never waits itself.
                    await _wait_untimed(self._cached[key], meter)
            yield release_waiters
        finally:
            release_waiters()


async def _wait_untimed(event: anyio.Event, meter: Meter) -> None:
    """Wait for an event, and keep the wait out of the attempt's `timeout`."""
    give_up_at = anyio.current_time() + _MAX_WAIT_SECONDS
    meter.extend(_MAX_WAIT_SECONDS)
    with anyio.CancelScope(deadline=give_up_at):
        await event.wait()
    unused_seconds = give_up_at - anyio.current_time()
    meter.extend(-unused_seconds)
