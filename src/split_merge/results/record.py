"""Making the result of a run from its pipeline's work."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from split_merge.context import PipelineResult, RunContext
from split_merge.git.patches import make_patches
from split_merge.git.selection import matcher
from split_merge.model.errors import MergeConflict
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult, Result, selection_digest
from split_merge.model.task import Task
from split_merge.model.values import some_of


async def make_result(context: RunContext, work: PipelineResult, error: Problem | None, **fields: Any) -> FullResult:
    """Make a run's result, with its patches. `fields` are further fields of the `Result`."""
    log = context.log
    changes = by_path(work.changes)
    files = sorted(map(_with_subagent, work.files), key=lambda file: file.path)
    unmet = unmet_requirements(files, context.task)
    # A pull request that breaks the task is reported once, by the merge, and not by each shard.
    if not error and not context.shard:
        error = context.loaded.problem

    # All unfinished work must name a failed subagent, since the gate and the action's outputs go by that list.
    failed = {file.subagent_id for file in files if file.state == "failed" and file.subagent_id}
    failed |= {*work.problems, *map(_unstarted_id, unmet)}
    if error and not failed:
        failed.add("run")
    error = error or next(iter(unmet.values()), None)

    defaults = {"selection_sha256": selection_digest(files), "wall_seconds": log.seconds}
    result = Result(
        **{**defaults, **fields, **work.fields},
        config=context.secrets.redact_task(context.task),
        head=context.repo.head,
        task_sha256=context.loaded.sha256,
        shard=str(context.shard) if context.shard else None,
        error=log.clean_problem(error) if error else None,
        notices=tuple(log.notices),
        files=tuple(files),
        subagents=tuple(sorted(log.attempts, key=lambda attempt: (attempt.started_seconds, attempt.subagent_id))),
        failed_subagents=tuple(sorted(failed)),
    )
    git, scratch = context.repo.checkout.git, context.scratch
    patches = await make_patches(changes.values(), git, scratch, result.renames)
    rejected_patch = b"".join((await make_patches(work.rejected, git, scratch)).values())
    return FullResult(result, changes, patches, log.reports, outputs=log.outputs, rejected_patch=rejected_patch)


def by_path(changes: Collection[Change]) -> dict[str, Change]:
    """Index changes by path. Raises `MergeConflict` if a file has two, or if a change differs from what was tested."""
    found: dict[str, Change] = {}
    for change in sorted(changes, key=lambda change: change.path):
        if found.setdefault(change.path, change) is not change:
            raise MergeConflict(f"{change.path} was edited twice; a file can have one owner.")
        if not change.intact:
            raise MergeConflict(f"The edit of {change.path} is not the one that was verified: its SHA-256 differs.")
    return found


def unmet_requirements(files: Sequence[FileResult], task: Task) -> Mapping[str, Problem]:
    """Find the skipped files that `require` covers, and return the problem of each by its path."""
    required = matcher(task.require)
    missed = {file.path: file.reason for file in files if file.state == "skipped" and required(file.path)}
    named = some_of(f"{path} ({reason})" for path, reason in missed.items())
    problem = Problem(kind="required_skipped", message=f"`require` covers files that were skipped: {named}.")
    return dict.fromkeys(missed, problem)


def _with_subagent(file: FileResult) -> FileResult:
    """Give a made-up subagent id to a file that failed before any subagent got it."""
    if file.state != "failed" or file.subagent_id:
        return file
    return file.model_copy(update={"subagent_id": _unstarted_id(file.unit or file.path)})


def _unstarted_id(path: str) -> str:
    return f"unstarted:{path}"
