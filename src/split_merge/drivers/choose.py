"""Choosing a driver by name.

A new driver is a `BaseDriver`, a line here, and a value of the task's `driver` key.
"""

from importlib import import_module

from split_merge.drivers.base import BaseDriver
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
