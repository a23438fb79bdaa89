"""The driver that wraps a library user's own async function."""

from collections.abc import Mapping
from typing import Any

from split_merge.drivers.base import Answer, Assignment, BaseDriver, Driver


class FunctionDriver(BaseDriver):
    def __init__(self, function: Driver, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._function = function

    async def run(self, assignment: Assignment) -> Answer:
        return await self._function(assignment)

    async def preflight(self) -> None:
        """The function brings its own credentials."""

    @property
    def cache_key(self) -> Mapping[str, str]:
        return {"driver": getattr(self._function, "__qualname__", type(self._function).__qualname__)}
