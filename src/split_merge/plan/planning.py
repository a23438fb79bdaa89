"""From a selection to units of work, with everything that is decided before any subagent starts."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from split_merge.git.listing import Listing, lineage
from split_merge.git.repo import Repo, Selector
from split_merge.git.selection import Selection, patterns_of, read_sources, select, with_diffs
from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Source, Unit, hash_of
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, selection_digest
from split_merge.model.shard import Shard
from split_merge.model.task import Task
from split_merge.model.values import check_path
from split_merge.plan.packages import Packages
from split_merge.plan.split import split_plan
from split_merge.plan.units import companions_of, join_units
from split_merge.process.scratch import Scratch
from split_merge.task.lint import lint_task

NOT_SHARDED = "Reviews are not sharded: one scoper and one judge see the whole change. Run this one in a single job."


@dataclass(frozen=True)
class Plan:
    listing: Listing
    units: list[Unit]
    """The work of this run, or of this shard."""
    closed: list[FileResult]
    """The files that no subagent will see: skipped, or failed from the start."""
    selected: Collection[str]
    owned: Collection[str]
    """The files of all units, other shards' included."""
    selection_sha256: str
    package_of: Callable[[str], str]
    waits_for: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The units that each unit imports, and so waits for. There is no cycle among them."""
    cycles: Sequence[Sequence[str]] = ()
    """Units that import each other. They share a bucket if they fit."""
    notices: Sequence[str] = ()

    def files_of(self, unit: Unit, also: Collection[str] = ()) -> Iterator[FileResult]:
        return _file_results(unit, self.selected, also)


async def make_plan(repo: Repo, task: Task, selector: Selector, shard: Shard | None, scratch: Scratch) -> Plan:
    if shard and task.kind == "review":
        raise SplitMergeError(NOT_SHARDED)
    offered = await repo.list_files(selector)
    notices = lint_task(task, offered)
    _check_output_place(repo, offered)
    matches = patterns_of(task)
    listing = offered.narrowed(lambda path: matches(path) and not repo.is_output(path))
    selection = await select(repo, listing, task)
    if not (selection.sources or selection.skipped or selection.oversized or repo.trigger):
        raise SplitMergeError(f"No files are selected: {_why_empty(offered, listing)}")

    units, closed = await _units(repo, task, listing, selection, scratch)
    selected = {*selection.sources, *selection.skipped, *selection.oversized}
    digest = selection_digest([*closed, *(file for unit in units for file in _file_results(unit, selected))])
    owned = {source.path for unit in units for source in unit.sources}
    if shard:
        units, closed = share(units, shard), closed if shard.number == 1 else []
    return Plan(
        listing,
        units,
        closed,
        selected,
        owned,
        digest,
        Packages.marked_by(task.packages, listing.entries).of,
        notices=notices,
    )


def share(units: list[Unit], shard: Shard) -> list[Unit]:
    """A shard's units. They follow from the selection alone, so every runner finds the same whatever it has cached."""
    buckets = split_plan((unit.name for unit in units), shard.count, {unit.name: unit.weight for unit in units})
    ours = {name for bucket in buckets[shard.number - 1 : shard.number] for name in bucket.paths}
    return [unit for unit in units if unit.name in ours]


def failed(file: FileResult, failure: Problem, attempt: str | None = None) -> FileResult:
    ending = {"state": "failed", "reason": failure.kind, "message": failure.message, "sha256": None, "mode": None}
    return file.model_copy(update={**ending, "subagent_id": attempt})


def _check_output_place(repo: Repo, listing: Listing) -> None:
    """What lies in a result folder is not selected, so it must not be a way to hide a file."""
    untracked = {} if repo.trigger else repo.survey.dirty
    for path in listing.entries if repo.outputs else ():
        if repo.is_output(path) and untracked.get(path) != "??":
            raise SplitMergeError(f"The result would overwrite {path}, which git tracks. Give --out another place.")


def _why_empty(offered: Listing, matching: Listing) -> str:
    if matching.paths:
        why = f"`contains` matches none of {len(matching.paths):,}."
    elif offered.paths:
        why = f"`include` and `exclude` leave none of {len(offered.paths):,}."
    elif offered.merge_base:
        why = f"nothing differs from the merge base, {offered.merge_base[:12]}."
    else:
        why = "the repository is empty."
    return f"{why} Name a PATH or give --all to look beyond the change." if offered.merge_base else why


async def _units(
    repo: Repo, task: Task, listing: Listing, selection: Selection, scratch: Scratch
) -> tuple[list[Unit], list[FileResult]]:
    companions = companions_of(list(selection.sources), task.companions)
    inputs = dict(list(companions.items())[: task.limit])
    wanted = {path for paths in inputs.values() for path in paths}
    sources = await read_sources(repo, listing, wanted)
    unusable = wanted - sources.keys() | {path for path in wanted if not _can_hold_file(path, listing)}
    sources |= {path: Source(path, None) for path in unusable}
    chosen = [selection.sources[path] for path in inputs]
    if listing.merge_base and (task.kind == "review" or task.scope == "lines"):
        sources |= await with_diffs(chosen, repo, scratch)
    else:
        sources |= {source.path: source for source in chosen}

    closed = {path: FileResult(path=path, state="skipped", reason=why) for path, why in selection.skipped.items()}
    for path in selection.sources.keys() - inputs.keys():
        closed[path] = FileResult(path=path, state="skipped", reason="limit")
    for path, size in selection.oversized.items():
        message = f"It has {size:,} bytes, and split-merge reads at most {limits.FILE_BYTES:,}."
        closed[path] = FileResult(path=path, state="failed", reason="too_large", message=message)
    selected = {*closed, *inputs}
    closed = {path: file for path, file in closed.items() if path not in wanted or path in unusable}

    units = []
    for unit in join_units(inputs, sources, atomic=task.atomic):
        if failure := _obstacle(unit, unusable, task) or _all_or_nothing(selection.oversized, task):
            closed |= {file.path: failed(file, failure) for file in _file_results(unit, selected - unusable)}
        else:
            units.append(unit)
    return units, list(closed.values())


def _obstacle(unit: Unit, unusable: set[str], task: Task) -> Problem | None:
    paths = [source.path for source in unit.sources]
    if blocked := unusable.intersection(paths):
        return Problem(kind="protected_path", message=f"The companion {min(blocked)} cannot be a text file there.")
    if task.kind == "edit" and any(path.startswith("~") for path in paths):
        return Problem(kind="protected_path", message="A path that starts with ~ could be taken for a home directory.")
    if (size := sum(source.size for source in unit.sources)) > task.bucket_bytes:
        what = "It comes" if len(paths) == 1 else f"These {len(paths)} files go together, and come"
        diffs = " with the diff" if any(source.diff and source.base for source in unit.inputs) else ""
        message = f"{what} to {size:,} bytes{diffs}, and a subagent takes {task.bucket_bytes:,} (`bucket-bytes`)."
        return Problem(kind="too_large", message=message)
    return None


def _all_or_nothing(oversized: Mapping[str, int], task: Task) -> Problem | None:
    if task.atomic and oversized:
        return Problem(kind="too_large", message=f"The task is atomic, and {min(oversized)} is too large to read.")
    return None


def _can_hold_file(path: str, listing: Listing) -> bool:
    """No link, submodule or file stands above it, and git would take its name."""
    try:
        check_path(path)
    except ValueError:
        return False
    return not any(directory in listing.entries for directory in lineage(path)[1:]) and path not in listing.directories


def _file_results(unit: Unit, selected: Collection[str], also: Collection[str] = ()) -> Iterator[FileResult]:
    """A unit's files as the result lists them, as yet untouched. A companion is listed if selected, or in `also`."""
    owners = {source.path: owner for source, owner in unit.companions}
    for source in unit.sources:
        if source.path not in owners or source.path in selected or source.path in also:
            mode = source.blob.mode if source.blob else None
            yield FileResult(
                path=source.path,
                state="unchanged",
                before_sha256=hash_of(source.blob),
                sha256=hash_of(source.blob),
                before_mode=mode,
                mode=mode,
                companion_of=owners.get(source.path),
                unit=unit.name if len(unit.inputs) + len(owners) > 1 else None,
            )
