"""The key `before`: commands that change the whole tree once, ahead of everything else."""

from collections.abc import Collection
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.edit.tree import Files
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.patch import Patch


async def run_before(context: RunContext) -> RunContext:
    """Run the commands, and return the context of a run on the private commit that holds their patch."""
    if not context.task.before:
        return context
    await may_run_commands(context)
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
    if written := await context.repo.find_checkout_writes():
        raise SplitMergeError(f"`before` must keep to its own directory. {written.message}")
    context.workspaces.discard()
    return await after_before(context, await patch_to(context, files))


async def may_run_commands(context: RunContext) -> None:
    """Raise unless commands may run now, ahead of a run's own checks of that. `plan` comes here too."""
    if context.repo.untrusted and context.task.forks != "run":
        raise SplitMergeError(
            "`before` and `find` would run a fork's code, in a job that holds the repository's secrets."
        )
    await context.shell.preflight()


async def patch_to(context: RunContext, files: Files) -> Patch:
    """Return the patch that gives the commit these files."""
    originals = await read_blobs(context.repo, files)
    changed = (path for path in sorted(files) if files[path] != originals[path])
    return Patch(tuple(Change.between(path, originals[path], files[path]) for path in changed))


async def after_before(context: RunContext, patch: Patch) -> RunContext:
    """Commit the patch of `before`, and return the context of a run on that commit."""
    if path := context.secrets.leaked_by(patch.changes):
        raise SplitMergeError(
            f"`before` changed {path}, which holds the value of a secret, and so cannot be in a patch."
        )
    return replace(await commit(context, patch.changes), before={change.path: change for change in patch.changes})


async def commit(context: RunContext, changes: Collection[Change], *, same_setup: bool = False) -> RunContext:
    """Make a private commit with these changes, and return the context of a run on it.

    With `same_setup`, what `setup` has installed serves the new commit too.
    """
    repo = await context.repo.with_changes(changes)
    return replace(context, repo=repo, workspaces=context.workspaces.of(repo, same_setup=same_setup))
