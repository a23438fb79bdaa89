"""Finding a missing program, key or sandbox once, before any subagent is paid for."""

from collections.abc import Collection

from split_merge.context import RunContext
from split_merge.model.task import COMMAND_KEYS


async def preflight(context: RunContext, tracked: Collection[str], *, own_driver: bool) -> None:
    """Raise `SplitMergeError` if a program, a model key or the sandbox that the task needs is missing."""
    # This raises if the task asks for a variable that no command may see.
    context.shell.environment.named(context.task.env)
    find_programs(context, tracked, own_driver=own_driver, before_ran=True)
    # A repair needs a key only once a check has failed.
    if context.task.kind != "repair":
        await context.driver.preflight()
    await context.shell.preflight()


def find_programs(
    context: RunContext, tracked: Collection[str], *, own_driver: bool = False, before_ran: bool = False
) -> None:
    """Raise `SplitMergeError` if the program of one of the task's commands is missing.

    - `tracked` are the repository's files, among which a program with a relative path must be.
    - With `own_driver`, a library user's driver runs in place of the task's `command`.
    - Without `before_ran`, a program may still be missing because `before` is going to install it.
    """
    for key in COMMAND_KEYS:
        if key == "command" and own_driver:
            continue
        shell = context.driver.shell if key == "command" else context.shell
        for command in context.task.commands(key):
            shell.find_program(key, command, tracked, before_ran=before_ran)
