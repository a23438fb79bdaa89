"""Split the files of a change among parallel coding agents, verify their work, and merge it in code."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from split_merge.drivers.assignment import Assignment, Driver
    from split_merge.drivers.supervision import SubagentRunner
    from split_merge.model.errors import MergeConflict, RunnerError, SplitMergeError
    from split_merge.model.report import Bucket, FileEdit, SubagentReport
    from split_merge.model.result import Result
    from split_merge.model.task import Task
    from split_merge.plan.split import split_plan, verify_disjoint
    from split_merge.run.library import run_task
    from split_merge.run.merge_reports import MergedChangeSet, merge_reports
    from split_merge.run.parallel import run_parallel, run_parallel_async, run_sequential

__all__ = [
    "Assignment",
    "Bucket",
    "Driver",
    "FileEdit",
    "MergeConflict",
    "MergedChangeSet",
    "Result",
    "RunnerError",
    "SplitMergeError",
    "SubagentReport",
    "SubagentRunner",
    "Task",
    "merge_reports",
    "run_parallel",
    "run_parallel_async",
    "run_sequential",
    "run_task",
    "split_plan",
    "verify_disjoint",
]

_HOMES = {
    "drivers.assignment": ("Assignment", "Driver"),
    "run.merge_reports": ("MergedChangeSet", "merge_reports"),
    "plan.split": ("split_plan", "verify_disjoint"),
    "run.library": ("run_task",),
    "run.parallel": ("run_parallel", "run_parallel_async", "run_sequential"),
    "drivers.supervision": ("SubagentRunner",),
    "model.errors": ("MergeConflict", "RunnerError", "SplitMergeError"),
    "model.report": ("Bucket", "FileEdit", "SubagentReport"),
    "model.result": ("Result",),
    "model.task": ("Task",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that `split-merge --help` does not wait for the engine."""
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
