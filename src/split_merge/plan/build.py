"""Building units from the chosen inputs, and closing the files that no subagent will see."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from split_merge.git.listing import Listing
from split_merge.git.repo import Repo
from split_merge.git.selection import Selection, read_sources, with_diffs
from split_merge.model import limits
from split_merge.model.files import Source, Unit, abridged, hash_of
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.model.task import Task
from split_merge.plan.renames import moved, why_unusable
from split_merge.plan.units import join_units
from split_merge.process.scratch import Scratch


async def build_units(
    repo: Repo,
    task: Task,
    listing: Listing,
    selection: Selection,
    inputs: Mapping[str, Sequence[str]],
    targets: Mapping[str, str],
    scratch: Scratch,
    cut_large: bool,
) -> tuple[list[Unit], list[FileResult]]:
    """`inputs` has the companions of each chosen input, and `targets` the new path of each that moves."""
    wanted = {path for paths in inputs.values() for path in paths}
    sources = await read_sources(repo, listing, wanted)
    unusable = wanted - sources.keys() | {path for path in wanted if why_unusable(path, listing)}
    sources |= {path: Source(path, None) for path in unusable}
    chosen = [selection.sources[path] for path in inputs]
    if listing.merge_base and (task.kind == "review" or task.scope == "lines"):
        for path, source in (await with_diffs(chosen, repo, scratch)).items():
            sources[path] = abridged(
                source, review=task.kind == "review", lines=task.scope == "lines", most=task.bucket_bytes
            )
    else:
        sources |= {source.path: source for source in chosen}

    closed = {path: FileResult(path=path, state="skipped", reason=why) for path, why in selection.skipped.items()}
    for path in selection.sources.keys() - inputs.keys():
        closed[path] = FileResult(path=path, state="skipped", reason="sample" if task.sample else "limit")
    for path, size in selection.oversized.items():
        message = f"It has {size:,} bytes, and split-merge reads at most {limits.FILE_BYTES:,}."
        closed[path] = FileResult(path=path, state="failed", reason="too_large", message=message)
    selected = {*closed, *inputs}
    closed = {path: file for path, file in closed.items() if path not in wanted or path in unusable}

    units = []
    for unit in (moved(joined, targets) for joined in join_units(inputs, sources, atomic=task.atomic)):
        if failure := _why_unworkable(unit, unusable, task, cut_large) or _why_atomic_task_fails(
            selection.oversized, task
        ):
            closed |= {file.path: as_failed(file, failure) for file in file_results(unit, selected - unusable)}
        else:
            units.append(unit)
    return units, list(closed.values())


async def unnamed_units(
    repo: Repo,
    listing: Listing,
    sources: Mapping[str, Source],
    companions: Mapping[str, Sequence[str]],
    due: Collection[str],
) -> dict[str, Unit]:
    """A unit for each selected file that is not `due`, with those of its companions that no other unit has."""
    wanted = {other for own in companions.values() for other in own if other not in due and other not in sources}
    free = await read_sources(repo, listing, [path for path in wanted if not why_unusable(path, listing)])
    return {
        path: Unit((source,), tuple((free.pop(other), path) for other in companions.get(path, ()) if other in free))
        for path, source in sources.items()
        if path not in due
    }


def _why_unworkable(unit: Unit, unusable: set[str], task: Task, cut_large: bool) -> Problem | None:
    paths = [source.path for source in unit.sources]
    if blocked := unusable.intersection(paths):
        return Problem(kind="protected_path", message=f"The companion {min(blocked)} cannot be a text file there.")
    if task.kind != "review" and any(path.startswith("~") for path in paths):
        return Problem(kind="protected_path", message="A path that starts with ~ could be taken for a home directory.")
    if not cut_large and (size := sum(source.size for source in unit.sources)) > task.bucket_bytes:
        what = "It comes" if len(paths) == 1 else f"These {len(paths)} files go together, and come"
        diffs = " with the diff" if any(source.diff and source.base for source in unit.inputs) else ""
        message = f"{what} to {size:,} bytes{diffs}, and a subagent takes {task.bucket_bytes:,} (`bucket-bytes`)."
        return Problem(kind="too_large", message=message)
    return None


def _why_atomic_task_fails(oversized: Mapping[str, int], task: Task) -> Problem | None:
    if task.atomic and oversized:
        return Problem(kind="too_large", message=f"The task is atomic, and {min(oversized)} is too large to read.")
    return None


def as_failed(file: FileResult, failure: Problem, attempt: str | None = None) -> FileResult:
    ending = {"state": "failed", "reason": failure.kind, "message": failure.message, "sha256": None, "mode": None}
    return file.model_copy(update={**ending, "subagent_id": attempt})


def file_results(unit: Unit, selected: Collection[str], also: Collection[str] = ()) -> Iterator[FileResult]:
    """A unit's files as the result lists them, as yet untouched. A companion is listed if selected, or in `also`.

    A file that `rename` moves is listed at its old path, where it stays if the unit fails.
    """
    listed = {source.path: source.old_path or source.path for source in unit.sources}
    owners = {source.path: listed[owner] for source, owner in unit.companions}
    for source in unit.sources:
        if source.path not in owners or source.path in selected or source.path in also:
            mode = source.blob.mode if source.blob else None
            yield FileResult(
                path=listed[source.path],
                state="unchanged",
                before_sha256=hash_of(source.blob),
                sha256=hash_of(source.blob),
                before_mode=mode,
                mode=mode,
                companion_of=owners.get(source.path),
                unit=unit.name if len(unit.inputs) + len(owners) > 1 else None,
            )
