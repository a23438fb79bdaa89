"""Finding the mistakes in a valid task that would make a run pass without doing its work.

They are not rules of the `Task` model, which also has to read the tasks of stored results.
"""

from split_merge.git.listing import Listing
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Task
from split_merge.task.lint_commands import command_errors, command_warnings
from split_merge.task.lint_patterns import pattern_errors, pattern_warnings


def lint_task(task: Task, listing: Listing) -> list[str]:
    """Raise `SplitMergeError` for what cannot be meant, and return warnings about what probably is not."""
    paths = {*listing.entries, *listing.paths, *listing.old_names.values()}
    if errors := [*command_errors(task), *pattern_errors(task, paths)]:
        raise SplitMergeError("\n".join(dict.fromkeys(errors)))
    return list(dict.fromkeys([*command_warnings(task), *pattern_warnings(task, paths)]))
