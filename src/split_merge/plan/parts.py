"""Deciding which part each edit lands in, so that every part passes `verify` by itself."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import combinations

from split_merge.git.listing import lineage
from split_merge.model.files import Change
from split_merge.model.result import FileResult
from split_merge.plan.part_labels import Labeller

Verify = Callable[[Collection[Change]], Awaitable[object]]
"""Runs `verify` with only these changes, and gives None if it passes."""

Labels = tuple[str, ...]

# Each pair costs a run of `verify`.
_MOST_TO_PAIR = 10


async def find_parts(
    files: Collection[FileResult], changes: Collection[Change], label: Labeller, verify: Verify
) -> dict[str, Labels]:
    """The part of each file whose unit has an edit. All the changes together must have passed `verify`.

    A unit goes by the label of its name. A part lists those labels first, and then any others that its edits have.
    """
    units = units_of(files)
    edited = {units[change.path] for change in changes}
    labels = {path: label(unit) for path, unit in units.items() if unit in edited}

    async def passes(chosen: Collection[str]) -> bool:
        return await verify([change for change in changes if labels[change.path] in chosen]) is None

    if any(file.by_lead and file.path in labels for file in files):
        # Any edit may call what the lead made, whether or not a test shows that.
        groups = [tuple(sorted(set(labels.values())))]
    else:
        groups = await join_parts(set(labels.values()), passes)
    parts: dict[str, Labels] = {}
    for part in groups:
        others = {label(change.path) for change in changes if labels[change.path] in part}.difference(part)
        parts |= dict.fromkeys(part, (*part, *sorted(others)))
    return {path: parts[name] for path, name in labels.items()}


def with_parts(files: Iterable[FileResult], parts: Mapping[str, Labels]) -> list[FileResult]:
    return [file.model_copy(update={"part": parts[file.path]}) if file.path in parts else file for file in files]


def units_of(files: Collection[FileResult]) -> dict[str, str]:
    """Return the name of each file's unit.

    Both paths of a renamed file are in one unit. So are a file and the files of a directory that takes its place.
    """
    units = {file.path: file.unit or file.path for file in files}
    units |= {file.renamed_from: units[file.path] for file in files if file.renamed_from}
    changed = {file.path for file in files if file.changed}
    replaced = {units[path]: units[above] for path in changed for above in lineage(path)[1:] if above in changed}
    return {path: replaced.get(unit, unit) for path, unit in units.items()}


async def join_parts(labels: Iterable[str], passes: Callable[[Collection[str]], Awaitable[bool]]) -> list[Labels]:
    """Group labels so that each group passes, joining as few as can be. All of them together are known to pass."""
    everything = tuple(sorted(labels))
    known = {everything: True}

    async def tried(*parts: Labels) -> bool:
        if (chosen := _flat(parts)) not in known:
            known[chosen] = await passes(chosen)
        return known[chosen]

    done: list[Labels] = []
    failing: list[str] = []
    for label in everything:
        if await tried((label,)):
            done.append((label,))
        elif await tried():
            failing.append(label)
        else:
            # This `verify` fails without any edit. It states the goal, which no part reaches alone.
            return [everything]
    while failing:
        part = await _first_to_pass(failing, lambda part: tried(part, *done))
        failing = [label for label in failing if label not in part]
        others = list(done)
        while not await tried(part):
            *others, needed = await _shortest_run(others, partial(tried, part))
            done.remove(needed)
            part = _flat([part, needed])
        done.append(part)
    return sorted(done)


async def _first_to_pass(failing: list[str], passes: Callable[[Labels], Awaitable[bool]]) -> Labels:
    """One that needs only finished parts, else two that need each other, else all."""
    pairs = combinations(failing, 2) if len(failing) <= _MOST_TO_PAIR else ()
    for part in [*combinations(failing, 1), *pairs]:
        if await passes(part):
            return part
    return tuple(failing)


async def _shortest_run(parts: list[Labels], passes: Callable[..., Awaitable[bool]]) -> list[Labels]:
    """Bisect for the fewest leading parts that pass, given that all do and none do not. The last is then needed."""
    failing, passing = 0, len(parts)
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if await passes(*parts[:middle]) else (middle, passing)
    return parts[:passing]


def _flat(parts: Iterable[Labels]) -> Labels:
    return tuple(sorted(label for part in parts for label in part))
