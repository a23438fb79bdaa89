"""Cutting a result into parts that can land one by one. `plan.parts` decides which file goes where."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from split_merge.model.result import Attempt, FileResult, FullResult, Result, selection_digest
from split_merge.model.task import FINAL_CHECKS, Task
from split_merge.model.values import first_few
from split_merge.render.words import counted, quoted_keys

PART_NOTICE = "This is the part for"
ANY_FINAL_CHECK = " or ".join(f"`{key.replace('_', '-')}`" for key in FINAL_CHECKS)
"""The keys of the checks that can test a part by itself, for a sentence that starts "The task has no"."""
_SLUG_LENGTH = 60


@dataclass(frozen=True)
class Part:
    labels: tuple[str, ...]
    """The part's owners, package or directory. There are several labels if parts were joined."""
    full: FullResult

    @property
    def title(self) -> str:
        return title_of(self.labels)

    @property
    def slug(self) -> str:
        """A name that is safe for a folder or a branch. Two parts may have the same slug."""
        return "-".join(re.findall(r"[a-z0-9_]+", self.labels[0].lower()))[:_SLUG_LENGTH] or "root"


def title_of(labels: Sequence[str]) -> str:
    return first_few(labels, 3, lambda label: "the root" if label == "." else label)


def parts_of(full: FullResult) -> list[Part]:
    """Make one passing result for each part that the result's files are assigned to."""
    groups: dict[tuple[str, ...], list[FileResult]] = {}
    for file in full.result.files:
        if file.part:
            groups.setdefault(file.part, []).append(file)
    return [Part(labels, _result_of_part(full, groups[labels], len(groups))) for labels in sorted(groups)]


def _result_of_part(full: FullResult, files: list[FileResult], count: int) -> FullResult:
    whole, paths = full.result, {file.path for file in files}
    result = Result(
        config=whole.config,
        head=whole.head,
        base=whole.base,
        task_sha256=whole.task_sha256,
        wall_seconds=whole.wall_seconds,
        selection_sha256=selection_digest(files),
        notices=tuple(_notices(whole, files, count)),
        files=tuple(files),
        subagents=tuple(_share(attempt, paths) for attempt in whole.subagents if paths.intersection(attempt.paths)),
    )
    return FullResult(
        result,
        {path: change for path, change in full.changes.items() if path in paths},
        {path: patch for path, patch in full.patches.items() if path in paths},
    )


def _notices(whole: Result, files: Sequence[FileResult], count: int) -> Iterator[str]:
    labels = files[0].part
    yield f"{PART_NOTICE} {title_of(labels)}. The run has {counted(count, 'part')}."
    if len(labels) > 1:
        yield f"These were joined, because {why_joined(whole.config, files)}."
    if not whole.config.final_checks:
        yield f"The task has no {ANY_FINAL_CHECK}, so this part was not tested without the others."
    if failed := [file.path for file in whole.in_state("failed")]:
        yield f"The run could not finish {counted(len(failed), 'file')}, which no part holds: {first_few(failed, 5)}."


def why_joined(task: Task, files: Sequence[FileResult]) -> str:
    """Say why these files of several labels are in one part, in words that follow "because"."""
    if any(file.by_lead for file in files):
        return "they build on the lead's work. Once that has landed, the rest can be split"
    if any(file.unit for file in files):
        return "some files must land together"
    if len(task.final_checks) == 1:
        return f"{quoted_keys(task.final_checks)} does not pass with them apart"
    return "the checks do not pass with them apart"


def _share(attempt: Attempt, paths: Collection[str]) -> Attempt:
    """Narrow an attempt to a part's files. Its cost is shared out by files, so that the parts add up to the whole."""
    in_part = tuple(path for path in attempt.paths if path in paths)
    cost = attempt.cost_usd
    if cost:
        cost = cost * len(in_part) / len(attempt.paths)
    return attempt.model_copy(update={"paths": in_part, "cost_usd": cost, "tokens": None})
