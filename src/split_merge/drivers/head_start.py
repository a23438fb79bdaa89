"""Letting the first of several requests with a long common prefix begin before the others.

A provider can serve a prefix from its cache only once a response to it has begun. Requests that start together would
each pay to write it.
"""

import contextlib
from collections.abc import AsyncIterator, Callable

import anyio

from split_merge.drivers.base import Assignment
from split_merge.drivers.prompts import WORTH_CACHING, Prompt
from split_merge.model.values import fingerprint

# A first response that hangs must not hold the others up for long.
_PATIENCE_SECONDS = 30


class HeadStart:
    def __init__(self) -> None:
        self._begun: dict[str, anyio.Event] = {}

    @contextlib.asynccontextmanager
    async def wait(self, prompt: Prompt, assignment: Assignment) -> AsyncIterator[Callable[[], None]]:
        """Wait for whoever is first with this prefix. Yields a function to call when the first response begins."""
        prefixes = [[prompt.system]] if len(prompt.system) >= WORTH_CACHING else []
        prefixes += [[prompt.system, prompt.shared]] if prompt.reused else []
        leading: list[anyio.Event] = []

        def begun() -> None:
            for event in leading:
                event.set()

        try:
            for key in map(fingerprint, prefixes):
                if key not in self._begun:
                    leading.append(self._begun.setdefault(key, anyio.Event()))
                elif not leading:
                    await _wait_for(self._begun[key], assignment)
            yield begun
        finally:
            begun()


async def _wait_for(event: anyio.Event, assignment: Assignment) -> None:
    with anyio.move_on_after(_PATIENCE_SECONDS):
        await event.wait()
