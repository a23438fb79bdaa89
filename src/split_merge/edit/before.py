"""The key `before`: commands that change the whole tree once, ahead of everything else."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import Notice
from split_merge.model.files import Change, hash_of
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.workspaces.files import Overlay


async def run_before(context: RunContext) -> RunContext:
    """Run the commands, and give the context of a run on the tree that they leave."""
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
    return await on_changed_tree(context, files)


async def may_run_commands(context: RunContext) -> None:
    """Raise unless commands may run now, ahead of a run's own checks of that. `plan` comes here too."""
    if context.repo.untrusted and context.task.forks != "run":
        raise SplitMergeError(
            "`before` and `find` would run a fork's code, in a job that holds the repository's secrets."
        )
    if context.shell.sandbox:
        await context.shell.sandbox.check()


async def on_changed_tree(context: RunContext, files: Overlay) -> RunContext:
    """The context of a run whose commit has these files as `before` left them."""
    originals = await read_blobs(context.repo, files)
    changed = (path for path in sorted(files) if files[path] != originals[path])
    before = {path: Change.between(path, originals[path], files[path]) for path in changed}
    if path := context.secrets.leaked_by(before.values()):
        raise SplitMergeError(
            f"`before` changed {path}, which holds the value of a secret, and so cannot be in a patch."
        )
    repo = await context.repo.with_changes(before.values())
    return replace(context, repo=repo, workspaces=context.workspaces.of(repo), before=before)


def after_before(before: Mapping[str, Change], changes: Iterable[Change]) -> dict[str, Change]:
    """Join the changes of `before` and the later ones into changes to the commit."""
    joined = {
        **before,
        **{c.path: replace(c, before=before[c.path].before) if c.path in before else c for c in changes},
    }
    return {path: change for path, change in joined.items() if change.before != change.after}


def files_after_before(
    before: Mapping[str, Change], files: Sequence[FileResult], changes: Mapping[str, Change], error: Problem | None
) -> list[FileResult]:
    """List every file against the commit. `changes` are the patch, and `error` is why it lacks that work."""
    listed = {file.path: file for file in files}
    for path, first in before.items():
        file, now = listed.get(path) or FileResult(path=path, state="edited"), changes.get(path)
        after = now.after if now else first.before
        update = {
            "before_sha256": hash_of(first.before),
            "before_mode": first.before and first.before.mode,
            "sha256": hash_of(after),
            "mode": after and after.mode,
            "start_sha256": first.pinned,
            "by_before": True,
        }
        if file.state != "failed" and error:
            update |= {"state": "failed", "reason": error.kind, "message": "`before` changed it, and the result fails."}
        elif file.state not in ("failed", "skipped"):
            update["state"] = "edited" if now else "unchanged"
        listed[path] = file.model_copy(update=update)
    moved_from_nowhere = (f for f in files if f.renamed_from and f.renamed_from not in changes)
    return list(
        (
            listed | {f.path: listed[f.path].model_copy(update={"renamed_from": None}) for f in moved_from_nowhere}
        ).values()
    )
