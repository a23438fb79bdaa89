"""The error for a task that is broken where a pull request cannot reach it."""

from split_merge.model.errors import SplitMergeError


class BrokenBaseTask(SplitMergeError):
    """The base branch's task does not load, and this pull request does not repair it."""

    def __init__(self, message: str, task_name: str) -> None:
        super().__init__(message, task_name)
        self.task_name = task_name

    def __str__(self) -> str:
        return str(self.args[0])
