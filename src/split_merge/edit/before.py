"""The step `before`: the task's commands that change the whole tree once, ahead of everything else."""

from split_merge.context import RunContext
from split_merge.edit.commands import require_commands_allowed
from split_merge.edit.commits import commit_before, patch_to
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import Notice


async def run_before(context: RunContext) -> RunContext:
    """Run the commands, commit what they changed, and return the context for that private commit."""
    if not context.task.before:
        return context
    await require_commands_allowed(context)
    workspace = await context.workspaces.bare()
    for command in context.task.commands("before"):
        context.log.emit(Notice(f"Running before: {context.log.clean(' '.join(command))}"))
        finished = await context.shell.run(
            command, (), workspace.root, workspace.temporary, seconds=context.task.timeout, network=True
        )
        if not finished.ok:
            why = finished.explain(command[0]).replace(f"{workspace.root}/", "")
            raise SplitMergeError(f"`before` failed, so no subagent was started. {why}")
    try:
        files = await workspace.read_changed()
    except RunnerError as error:
        raise SplitMergeError(f"`before` left what no patch can hold: {error} If it is litter, ignore it.") from None
    if problem := await context.repo.find_checkout_writes():
        raise SplitMergeError(f"`before` must keep to its own directory. {problem.message}")
    context.workspaces.discard()
    return await commit_before(context, await patch_to(context, files))
