"""Dividing a run's edits into parts for `split-by`, so that every part passes `verify` by itself.

Each edit has a label, such as its package. A part is the edits of one label, or of several that only pass together.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from itertools import combinations

from split_merge.git.listing import lineage
from split_merge.model.files import Change
from split_merge.model.result import FileResult
from split_merge.plan.part_labels import Labeller

Verify = Callable[[Collection[Change]], Awaitable[object]]
"""Runs `verify` with only these changes, and returns None if it passes."""

Labels = tuple[str, ...]
"""The labels that make up one part."""

# Pairs are tried only among this many failing labels, since each pair costs a run of `verify`.
_MAX_LABELS_TO_PAIR = 10


async def find_parts(
    files: Collection[FileResult], changes: Collection[Change], label: Labeller, verify: Verify
) -> dict[str, Labels]:
    """Return the part of each file whose unit has an edit. All the changes together must have passed `verify`.

    All the files of a unit take the label of the unit's name. A part lists those labels first, and then any other
    labels that its changed files have.
    """
    units = units_of(files)
    edited_units = {units[change.path] for change in changes}
    labels = {path: label(unit) for path, unit in units.items() if unit in edited_units}

    async def passes(chosen: Collection[str]) -> bool:
        return await verify([change for change in changes if labels[change.path] in chosen]) is None

    if any(file.by_lead and file.path in labels for file in files):
        # Any edit may depend on the lead's work, even if no test shows it, so everything stays together.
        groups = [tuple(sorted(set(labels.values())))]
    else:
        groups = await join_parts(set(labels.values()), passes)
    part_of_label: dict[str, Labels] = {}
    for group in groups:
        # A unit's companions may have other labels than the unit has.
        labels_of_files = {label(change.path) for change in changes if labels[change.path] in group}
        part = (*group, *sorted(labels_of_files.difference(group)))
        part_of_label |= dict.fromkeys(group, part)
    return {path: part_of_label[unit_label] for path, unit_label in labels.items()}


def with_parts(files: Iterable[FileResult], parts: Mapping[str, Labels]) -> list[FileResult]:
    return [file.model_copy(update={"part": parts[file.path]}) if file.path in parts else file for file in files]


def units_of(files: Collection[FileResult]) -> dict[str, str]:
    """Return the name of each file's unit.

    Both paths of a renamed file are in one unit. So are a file and the files of a directory that takes its place.
    """
    units = {file.path: file.unit or file.path for file in files}
    units |= {file.renamed_from: units[file.path] for file in files if file.renamed_from}
    changed = {file.path for file in files if file.changed}
    merged_into = {}
    for path in changed:
        for parent in lineage(path)[1:]:
            if parent in changed:
                merged_into[units[path]] = units[parent]
    return {path: merged_into.get(unit, unit) for path, unit in units.items()}


class _Trials:
    """Runs `verify` on combinations of parts, and never twice on the same labels."""

    def __init__(self, passes: Callable[[Collection[str]], Awaitable[bool]], known_to_pass: Labels) -> None:
        self._passes = passes
        self._results = {known_to_pass: True}

    async def passes(self, *parts: Labels) -> bool:
        labels = _merge(*parts)
        if labels not in self._results:
            self._results[labels] = await self._passes(labels)
        return self._results[labels]


async def join_parts(labels: Iterable[str], passes: Callable[[Collection[str]], Awaitable[bool]]) -> list[Labels]:
    """Group labels so that each group passes, joining as few as possible. All of them together are known to pass."""
    all_labels = tuple(sorted(labels))
    trials = _Trials(passes, known_to_pass=all_labels)

    parts: list[Labels] = []
    failing: list[str] = []
    for label in all_labels:
        if await trials.passes((label,)):
            parts.append((label,))
        elif await trials.passes():
            failing.append(label)
        else:
            # `verify` also fails with no edits, so it tests for the whole migration, and no part can pass alone.
            return [all_labels]

    while failing:
        part = await _pick_failing_labels(failing, parts, trials)
        failing = [label for label in failing if label not in part]
        # Absorb the finished parts that this part depends on, one at a time.
        candidates = list(parts)
        while not await trials.passes(part):
            *candidates, needed = await _shortest_sufficient_prefix(candidates, part, trials)
            parts.remove(needed)
            part = _merge(part, needed)
        parts.append(part)
    return sorted(parts)


async def _pick_failing_labels(failing: list[str], finished: list[Labels], trials: _Trials) -> Labels:
    """Find one failing label, or else two, that pass together with all the finished parts. Failing that, take all."""
    candidates: list[Labels] = [(label,) for label in failing]
    if len(failing) <= _MAX_LABELS_TO_PAIR:
        candidates += combinations(failing, 2)
    for candidate in candidates:
        if await trials.passes(candidate, *finished):
            return candidate
    return tuple(failing)


async def _shortest_sufficient_prefix(candidates: list[Labels], part: Labels, trials: _Trials) -> list[Labels]:
    """Bisect for the fewest leading candidates with which `part` passes. The part needs the last of them.

    The part must pass with all the candidates, and fail with none.
    """
    too_few = 0
    enough = len(candidates)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if await trials.passes(part, *candidates[:middle]):
            enough = middle
        else:
            too_few = middle
    return candidates[:enough]


def _merge(*parts: Labels) -> Labels:
    return tuple(sorted(label for part in parts for label in part))
