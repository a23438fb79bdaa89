"""From a pipeline's files to the result of a run."""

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
    """Record a run's files and changes. Whatever is undone names a failed subagent, on which the gate fails."""
    log, changes = context.log, by_path(work.changes)
    files = sorted(map(_with_subagent, work.files), key=lambda file: file.path)
    unmet = unmet_requirements(files, context.task)
    error = error or (None if context.shard else context.loaded.problem)
    failed = {file.subagent_id for file in files if file.state == "failed" and file.subagent_id}
    failed |= {*work.problems, *map(_unstarted, unmet)}
    if error and not failed:
        failed.add("run")
    error = error or next(iter(unmet.values()), None)
    result = Result(
        **{"selection_sha256": selection_digest(files), "wall_seconds": log.seconds, **fields, **work.fields},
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
    return FullResult(
        result,
        changes,
        await make_patches(changes.values(), git, scratch, result.renames),
        log.reports,
        outputs=log.outputs,
        rejected_patch=b"".join((await make_patches(work.rejected, git, scratch)).values()),
    )


def by_path(changes: Collection[Change]) -> dict[str, Change]:
    """Raises `MergeConflict` if a file has two changes, or if a change is not the one that was verified."""
    found: dict[str, Change] = {}
    for change in sorted(changes, key=lambda change: change.path):
        if found.setdefault(change.path, change) is not change:
            raise MergeConflict(f"{change.path} was edited twice; a file can have one owner.")
        if not change.intact:
            raise MergeConflict(f"The edit of {change.path} is not the one that was verified: its SHA-256 differs.")
    return found


def unmet_requirements(files: Sequence[FileResult], task: Task) -> Mapping[str, Problem]:
    """Find the skipped files that `require` covers."""
    required = matcher(task.require)
    missed = {file.path: file.reason for file in files if file.state == "skipped" and required(file.path)}
    named = some_of(f"{path} ({reason})" for path, reason in missed.items())
    problem = Problem(kind="required_skipped", message=f"`require` covers files that were skipped: {named}.")
    return dict.fromkeys(missed, problem)


def _with_subagent(file: FileResult) -> FileResult:
    """A file that failed before any attempt gets a failed report of its own."""
    if file.state != "failed" or file.subagent_id:
        return file
    return file.model_copy(update={"subagent_id": _unstarted(file.unit or file.path)})


def _unstarted(path: str) -> str:
    return f"unstarted:{path}"
