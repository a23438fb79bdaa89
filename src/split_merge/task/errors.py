"""The errors that say whose fault it is that a task does not load."""

from split_merge.model.errors import SplitMergeError


class BadOverride(SplitMergeError):
    """A workflow's input or a flag is at fault, and not the task file."""


class BrokenBaseTask(SplitMergeError):
    """The base branch's task does not load, and this pull request does not repair it."""

    def __init__(self, message: str, task_name: str) -> None:
        super().__init__(message, task_name)
        self.task_name = task_name

    def __str__(self) -> str:
        return str(self.args[0])


def broken_base(error: SplitMergeError, remaining: SplitMergeError | None, task_name: str) -> BrokenBaseTask:
    """Explain that the base's task does not load.

    `remaining` is the error that would be left after the merge. It is None if a fork's pull request repairs the task.
    """
    parts = [f"The task on the base branch does not load, so nothing was checked.\n{error}"]
    if not remaining:
        parts.append("This pull request would repair it, but a fork's task is never run.")
    # The first two words name the place and the key. The rest is worded differently for the base.
    elif str(remaining).split(" ")[:2] != str(error).split(" ")[:2]:
        parts.append(f"With this pull request it still would not load.\n{remaining}")
    parts.append("Repair it in a pull request from a branch of this repository. That one runs with its own task.")
    return BrokenBaseTask("\n".join(parts), task_name)
