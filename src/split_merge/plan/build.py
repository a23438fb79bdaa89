"""Building units from the chosen inputs, and listing the files that no subagent will see."""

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
from split_merge.plan.units import Companions, join_units
from split_merge.process.scratch import Scratch


async def build_units(
    repo: Repo,
    task: Task,
    listing: Listing,
    selection: Selection,
    inputs: Companions,
    targets: Mapping[str, str],
    scratch: Scratch,
    cut_large: bool,
) -> tuple[list[Unit], list[FileResult]]:
    """Return the units, and a result for each selected file that is skipped or that fails from the start.

    `targets` has the new path of each input that `rename` moves.
    """
    companions = {path for paths in inputs.values() for path in paths}
    sources = await read_sources(repo, listing, companions)
    unusable = {path for path in companions if path not in sources or why_unusable(path, listing)}
    sources |= {path: Source(path, None) for path in unusable}
    sources |= await _prepare_inputs(repo, task, listing, [selection.sources[path] for path in inputs], scratch)

    left_out = _files_left_out(task, selection, inputs)
    selected = {*left_out, *inputs}
    # A file that is left out as an input may still be worked on as a companion.
    closed = {path: file for path, file in left_out.items() if path not in companions or path in unusable}

    units = []
    for joined in join_units(inputs, sources, atomic=task.atomic):
        unit = moved(joined, targets)
        failure = _why_unworkable(unit, unusable, task, cut_large) or _why_atomic_task_fails(selection.oversized, task)
        if failure:
            closed |= {file.path: as_failed(file, failure) for file in file_results(unit, selected - unusable)}
        else:
            units.append(unit)
    return units, list(closed.values())


async def _prepare_inputs(
    repo: Repo, task: Task, listing: Listing, inputs: Sequence[Source], scratch: Scratch
) -> dict[str, Source]:
    """Give each input its diff if the task needs one. A large input may then be shown only around its changes."""
    is_review = task.kind == "review"
    by_lines = task.scope == "lines"
    if not listing.merge_base or not (is_review or by_lines):
        return {source.path: source for source in inputs}
    sources = await with_diffs(inputs, repo, scratch)
    return {
        path: abridged(source, review=is_review, lines=by_lines, most=task.bucket_bytes)
        for path, source in sources.items()
    }


def _files_left_out(task: Task, selection: Selection, inputs: Companions) -> dict[str, FileResult]:
    """Make a result for each selected file that is not an input."""
    files = {path: FileResult(path=path, state="skipped", reason=why) for path, why in selection.skipped.items()}
    for path in selection.sources.keys() - inputs.keys():
        files[path] = FileResult(path=path, state="skipped", reason="sample" if task.sample else "limit")
    for path, size in selection.oversized.items():
        message = f"It has {size:,} bytes, and split-merge reads at most {limits.FILE_BYTES:,}."
        files[path] = FileResult(path=path, state="failed", reason="too_large", message=message)
    return files


async def unassigned_units(
    repo: Repo, listing: Listing, sources: Mapping[str, Source], companions: Companions, named: Collection[str]
) -> dict[str, Unit]:
    """Make a unit for each selected file that is not `named`, with any companions that no other unit has."""
    all_companions = {path for paths in companions.values() for path in paths}
    unowned_paths = [path for path in all_companions if path not in named and path not in sources]
    unowned = await read_sources(repo, listing, [path for path in unowned_paths if not why_unusable(path, listing)])
    units = {}
    for path, source in sources.items():
        if path in named:
            continue
        own_companions = []
        for companion in companions.get(path, ()):
            if companion in unowned:
                own_companions.append((unowned.pop(companion), path))
        units[path] = Unit((source,), tuple(own_companions))
    return units


def _why_unworkable(unit: Unit, unusable: set[str], task: Task, cut_large: bool) -> Problem | None:
    """Return the problem that keeps a unit from being given to a subagent, or None."""
    paths = [source.path for source in unit.sources]
    blocked = unusable.intersection(paths)
    if blocked:
        return Problem(kind="protected_path", message=f"The companion {min(blocked)} cannot be a text file there.")
    if task.kind != "review" and any(path.startswith("~") for path in paths):
        return Problem(kind="protected_path", message="A path that starts with ~ could be taken for a home directory.")
    size = sum(source.size for source in unit.sources)
    if size > task.bucket_bytes and not cut_large:
        subject = "It comes" if len(paths) == 1 else f"These {len(paths)} files go together, and come"
        diffs = " with the diff" if any(source.diff and source.base for source in unit.inputs) else ""
        message = f"{subject} to {size:,} bytes{diffs}, and a subagent takes {task.bucket_bytes:,} (`bucket-bytes`)."
        return Problem(kind="too_large", message=message)
    return None


def _why_atomic_task_fails(oversized: Mapping[str, int], task: Task) -> Problem | None:
    if task.atomic and oversized:
        return Problem(kind="too_large", message=f"The task is atomic, and {min(oversized)} is too large to read.")
    return None


def as_failed(file: FileResult, failure: Problem, attempt: str | None = None) -> FileResult:
    """Return a copy of a file's result that is marked as failed. `attempt` is the id of the subagent, if any."""
    outcome = {"state": "failed", "reason": failure.kind, "message": failure.message, "sha256": None, "mode": None}
    return file.model_copy(update={**outcome, "subagent_id": attempt})


def file_results(unit: Unit, selected: Collection[str], also: Collection[str] = ()) -> Iterator[FileResult]:
    """Make an `unchanged` result for each of a unit's files. A companion gets one only if it is selected or in `also`.

    A file that `rename` moves is listed at its old path, where it stays if the unit fails.
    """
    listed_path = {source.path: source.old_path or source.path for source in unit.sources}
    owner_of = {source.path: listed_path[owner] for source, owner in unit.companions}
    has_several_files = len(unit.inputs) + len(owner_of) > 1
    for source in unit.sources:
        is_companion = source.path in owner_of
        if is_companion and source.path not in selected and source.path not in also:
            continue
        sha256 = hash_of(source.blob)
        mode = source.blob.mode if source.blob else None
        yield FileResult(
            path=listed_path[source.path],
            state="unchanged",
            before_sha256=sha256,
            sha256=sha256,
            before_mode=mode,
            mode=mode,
            companion_of=owner_of.get(source.path),
            unit=unit.name if has_several_files else None,
        )
