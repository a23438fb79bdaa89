"""Cutting a result into parts that can land one by one. `plan.parts` decides which file goes where."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from split_merge.model.result import Attempt, FileResult, FullResult, Result, selection_digest
from split_merge.model.values import first_few
from split_merge.render.words import counted

PART_NOTICE = "This is the part for"
_SLUG_LENGTH = 60


@dataclass(frozen=True)
class Part:
    labels: tuple[str, ...]
    """Its owners, package or directory. There are several if parts were joined."""
    full: FullResult

    @property
    def title(self) -> str:
        return title_of(self.labels)

    @property
    def slug(self) -> str:
        """A name that is safe for a folder or a branch. Two parts may have the same."""
        return "-".join(re.findall(r"[a-z0-9_]+", self.labels[0].lower()))[:_SLUG_LENGTH] or "root"


def title_of(labels: Sequence[str]) -> str:
    return first_few(labels, 3, lambda label: "the root" if label == "." else label)


def parts_of(full: FullResult) -> list[Part]:
    """One passing result for each part that the files name."""
    groups: dict[tuple[str, ...], list[FileResult]] = {}
    for file in full.result.files:
        if file.part:
            groups.setdefault(file.part, []).append(file)
    return [Part(labels, _narrowed(full, groups[labels], len(groups))) for labels in sorted(groups)]


def _narrowed(full: FullResult, files: list[FileResult], count: int) -> FullResult:
    whole, paths = full.result, {file.path for file in files}
    result = Result(
        **{key: getattr(whole, key) for key in ("config", "head", "base", "task_sha256", "wall_seconds")},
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
        why = "`verify` does not pass with them apart"
        if any(file.by_lead for file in files):
            why = "they build on the lead's work. Once that has landed, the rest can be split"
        elif any(file.unit for file in files):
            why = "some files must land together"
        yield f"These were joined, because {why}."
    if not whole.config.verify:
        yield "The task has no `verify`, so this part was not tested without the others."
    if failed := [file.path for file in whole.in_state("failed")]:
        yield f"The run could not finish {counted(len(failed), 'file')}, which no part holds: {first_few(failed, 5)}."


def _share(attempt: Attempt, paths: Collection[str]) -> Attempt:
    """An attempt's cost is shared out by files, so that adding up the parts counts nothing twice."""
    ours = tuple(path for path in attempt.paths if path in paths)
    cost = attempt.cost_usd and attempt.cost_usd * len(ours) / len(attempt.paths)
    return attempt.model_copy(update={"paths": ours, "cost_usd": cost, "tokens": None})
