"""Choosing a driver: by name, or around a library user's own function.

A new one is a `BaseDriver`, a line here, and a value of the task's `driver` key.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from split_merge.drivers.base import Answer, Assignment, BaseDriver, Driver
from split_merge.model.task import Task

# Each is imported only when it is used, which keeps the start of the others quick.
_CLASSES = {
    "claude": ("claude.driver", "ClaudeDriver"),
    "api": ("api.driver", "ApiDriver"),
    "command": ("programs", "CommandDriver"),
    "envelope": ("programs", "EnvelopeDriver"),
}


def driver_class(task: Task) -> type[BaseDriver]:
    module, name = _CLASSES[task.driver]
    found: type[BaseDriver] = getattr(import_module(f"split_merge.drivers.{module}"), name)
    return found


class FunctionDriver(BaseDriver):
    """Wraps a library user's own async function."""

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
