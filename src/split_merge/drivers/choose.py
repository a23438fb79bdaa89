"""Choosing a driver by name.

A new driver is a `BaseDriver`, a line here, and in `model/task.py` a value of `driver` with its default `bucket-files`.
"""

from importlib import import_module

from split_merge.drivers.base import BaseDriver
from split_merge.model.task import Task

# The module and the class of each driver. Only the driver in use is imported, which keeps start-up quick.
_CLASSES = {
    "claude": ("claude.driver", "ClaudeDriver"),
    "api": ("api.driver", "ApiDriver"),
    "command": ("programs", "CommandDriver"),
    "envelope": ("programs", "EnvelopeDriver"),
}


def driver_class(task: Task) -> type[BaseDriver]:
    module_name, class_name = _CLASSES[task.driver]
    module = import_module(f"split_merge.drivers.{module_name}")
    driver: type[BaseDriver] = getattr(module, class_name)
    return driver
