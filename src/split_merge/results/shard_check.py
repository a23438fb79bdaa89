"""Deciding which result folders are the shards of this very run, and naming each shard that is wrong or missing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from split_merge.context import RunContext
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Blob
from split_merge.model.result import FullResult, Result
from split_merge.model.shard import Shard
from split_merge.model.stored import StoredWork
from split_merge.model.values import some_of


class ShardFolder(NamedTuple):
    """A result folder that was given as a shard."""

    path: Path
    full: FullResult

    @property
    def name(self) -> str:
        """What messages call the folder."""
        shard = self.full.result.shard
        return f"Shard {shard} ({self.path.name})" if shard else self.path.name


class _Division(NamedTuple):
    """The work that a run divided, and into how many shards. All the shards of a run agree on this."""

    selection_sha256: str
    task_sha256: str
    shard_count: int


def is_whole_run(result: Result, context: RunContext) -> bool:
    """Whether a result is an unsharded run of this task on this commit."""
    return not result.shard and not _why_stale(result, context)


def check_shards(
    folders: Sequence[ShardFolder], unreadable: Sequence[str], context: RunContext
) -> tuple[list[FullResult], list[str]]:
    """Return the shards of this run in order, and a message for each problem. The messages start with `unreadable`."""
    if not folders and not unreadable:
        return [], ["Every shard is missing. The logs of the earlier jobs say why."]
    problems = list(unreadable)
    current = []
    for folder in folders:
        if reason := _why_stale(folder.full.result, context):
            problems.append(f"{folder.name} is stale: {reason}.")
        elif not folder.full.result.shard:
            problems.append(f"{folder.name} is a whole run, not a shard.")
        else:
            current.append(folder)
    if not current:
        return [], problems
    if problem := _why_starts_differ([folder.full.result for folder in current]):
        return [], [*problems, problem]

    division, _ = Counter(_division_of(folder.full.result) for folder in current).most_common()[0]
    by_number: dict[int, FullResult] = {}
    for folder in current:
        number = _shard_of(folder.full.result).number
        if _division_of(folder.full.result) != division:
            problems.append(f"{folder.name} is stale: it is of another selection or shard count.")
        elif number in by_number:
            problems.append(f"{folder.name} is doubled.")
        else:
            by_number[number] = folder.full
    for number in range(1, division.shard_count + 1):
        if number not in by_number:
            problems.append(f"Shard {number}/{division.shard_count} is missing.")
    return [by_number[number] for number in sorted(by_number)], problems


def files_left_by(step: StoredWork | None, shard: Result) -> dict[str, Blob | None]:
    """Return the files that `before` or the lead changed in a shard, with the content that the step left."""
    if not step:
        return {}
    try:
        return {change.path: change.blob for change in step.changes}
    except ValueError as error:
        raise SplitMergeError(f"Shard {shard.shard} was altered: {error}.") from None


def _why_stale(result: Result, context: RunContext) -> str | None:
    if result.head != context.repo.head:
        return f"it ran on {(result.head or 'no commit')[:12]}, not on {(context.repo.head or 'no commit')[:12]}"
    if not context.loaded.is_same_task(result):
        return "it ran another task"
    return None


def _why_starts_differ(results: Sequence[Result]) -> str | None:
    """Say so if the shards' editors did not all start from the same tree."""
    first, *others = (files_left_by(result.before, result) for result in results)
    differing: set[str] = set()
    for other in others:
        differing |= {path for path, _ in first.items() ^ other.items()}
    if differing:
        cure = "Pin the versions that it installs, so that it does the same each time."
        return f"`before` left other content in different shards: {some_of(differing)}. {cure}"
    leads = [files_left_by(result.lead, result) for result in results]
    if any(lead != leads[0] for lead in leads):
        return "The shards built on different leads. Give every shard the same result with --resume, or the same cache."
    return None


def _shard_of(result: Result) -> Shard:
    return Shard.parse(str(result.shard))


def _division_of(result: Result) -> _Division:
    return _Division(result.selection_sha256, result.task_sha256, _shard_of(result).count)
