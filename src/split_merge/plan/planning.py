"""Making the `Plan`: the units of work, and everything else that is decided before any subagent starts."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from split_merge.git.listing import Listing
from split_merge.git.repo import Repo, Selector
from split_merge.git.selection import Selection, patterns_of, select, with_diffs
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Source, Unit
from split_merge.model.result import FileResult, selection_digest
from split_merge.model.shard import Shard
from split_merge.model.task import CHECKS, Task
from split_merge.model.values import some_of
from split_merge.plan.build import build_units, file_results, unassigned_units
from split_merge.plan.choice import choose_inputs
from split_merge.plan.graphs import Graph
from split_merge.plan.order import Order, imported_by, with_indirect_imports
from split_merge.plan.packages import Packages
from split_merge.plan.part_labels import Labeller, labeller
from split_merge.plan.renames import rename_targets
from split_merge.plan.split import split_plan
from split_merge.plan.units import Companions, companions_of
from split_merge.process.scratch import Scratch
from split_merge.task.lint import lint_task

NOT_SHARDED = "Reviews are not sharded: one scoper and one judge see the whole change. Run this one in a single job."

Find = Callable[[Mapping[str, Source], Listing], Awaitable[Mapping[str, Sequence[str]]]]
"""Runs the task's `find` on these files, and returns the lines that it printed about each, by path."""


@dataclass(frozen=True)
class Plan:
    """What a run is to work on."""

    listing: Listing
    units: list[Unit]
    """The work of this run, or of this shard."""
    closed: list[FileResult]
    """The files that no subagent will see: skipped, or failed from the start."""
    selected: Collection[str]
    owned: Collection[str]
    """The files that a subagent may be given, other shards' included."""
    selection_sha256: str
    """A hash of all the selected files. Shards that agree on it were planned from the same selection."""
    package_of: Callable[[str], str]
    """Returns the directory of a path's package."""
    part_of: Labeller | None
    """With `split-by`, returns the owners, package or directory of a path."""
    waits_for: Mapping[str, Collection[str]]
    """The units that each unit imports, and so waits for. There is no cycle among them."""
    cycles: Sequence[Sequence[str]]
    """Units that import each other. They share a bucket if they fit."""
    closed_imports: Mapping[str, Collection[str]]
    """By unit, the files that the unit imports and that failed from the start. Units with none are left out."""
    notices: Sequence[str]
    places: Mapping[str, Sequence[str]]
    """The lines that `find` printed about each selected file, by path."""
    unassigned: Mapping[str, Unit]
    """The selected files that go to no editor at first: those that `find` does not name, or all of them under
    `kind: repair`. Only a repair edits them."""
    text_files: Collection[str]
    """Every selected file that a subagent could edit, before `find`, `sample` or `limit` leave some out."""
    whole_tree: bool
    """The lead and the joint repair may change any file that `include` and `exclude` allow."""

    def files_of(self, unit: Unit, also: Collection[str] = ()) -> Iterator[FileResult]:
        """List a unit's files as the result shows them. A companion is listed only if it is selected or in `also`."""
        return file_results(unit, self.selected, also)


@dataclass(frozen=True)
class _Inputs:
    """The files that are to be handed to subagents, and what `find` had to say."""

    companions: Companions
    places: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unassigned: Mapping[str, Unit] = field(default_factory=dict)


async def make_plan(
    repo: Repo,
    task: Task,
    selector: Selector,
    shard: Shard | None,
    scratch: Scratch,
    finished: Mapping[str, str] | None = None,
    applies_to: Callable[[str], bool] = lambda _: True,
    cut_large: bool = False,
    find: Find | None = None,
    only: Collection[str] | None = None,
    begun: Collection[str] = (),
) -> Plan:
    """Select the files, and make them into units.

    - `finished` comes from `FinishedFiles.recall`. Shards ignore it, since each runner's cache may differ.
    - `applies_to` says whether any of the task's rules governs a path.
    - `cut_large` allows a unit that is larger than a subagent takes, because the caller will cut it up.
    - `only` narrows the selection to these files, and allows it to be empty.
    - `begun` are files that the patch already changes. `sample` and `limit` always take them, since only a file in a
      unit can be fixed and repaired.
    """
    if shard and task.kind == "review":
        raise SplitMergeError(NOT_SHARDED)

    # Select the files.
    offered = await repo.list_files(selector)
    notices = list(lint_task(task, offered))
    _check_output_place(repo, offered)
    listing = _apply_patterns(repo, task, offered, only)
    selection = await select(repo, listing, task)
    if only is None and _is_empty_by_mistake(repo, task, selector, listing, selection):
        raise SplitMergeError(f"No files are selected: {_why_empty(offered, listing)}")
    _skip_files_without_rule(selection, applies_to)
    packages = _find_packages(task, listing)
    part_of = await labeller(task.split_by, task, repo, listing.entries, notices.append) if task.split_by else None

    # Decide which of them go to subagents.
    inputs = _Inputs(companions_of(list(selection.sources), task.companions))
    text_files = {*selection.sources, *_with_companions(inputs.companions).intersection(listing.entries)}
    if task.kind == "repair" or (task.find and find):
        inputs = await _set_unnamed_files_aside(repo, task, listing, selection, inputs.companions, find, scratch)
    targets = _find_rename_targets(repo, task, listing, selection, inputs.companions, notices.append)
    imports = await _read_import_graph(repo, task, listing, selection, inputs.companions, notices.append)
    chosen = _apply_sample_or_limit(task, selection, inputs.companions, imports, None if shard else finished, begun)

    # Make the units, and order them.
    units, closed = await build_units(repo, task, listing, selection, chosen, targets, scratch, cut_large)
    order = Order.of(units, with_indirect_imports(imports, chosen)) if task.order == "imports" else Order()
    notices += _warn_of_imports_outside_sample(units, closed, imports)

    selected = {*selection.sources, *selection.skipped, *selection.oversized}
    plan = Plan(
        listing=listing,
        units=units,
        closed=closed,
        selected=selected,
        owned=_owned_paths(task, units, inputs.unassigned),
        selection_sha256=selection_digest([*closed, *_files_of([*inputs.unassigned.values(), *units], selected)]),
        package_of=packages.of,
        part_of=part_of,
        waits_for=order.waits_for,
        cycles=order.cycles,
        closed_imports=_imports_among({file.path for file in closed if file.state == "failed"}, units, imports),
        notices=notices,
        places=inputs.places,
        unassigned=inputs.unassigned,
        text_files=text_files,
        whole_tree=task.kind == "repair" or (selector.everything and not selector.paths),
    )
    return _narrow_to_shard(plan, order, shard) if shard else plan


def _check_output_place(repo: Repo, listing: Listing) -> None:
    """Raise if git tracks a file in the result folder. Files there are never selected, so it could hide a file."""
    if not repo.outputs:
        return
    git_status = {} if repo.trigger else repo.survey.dirty
    for path in listing.entries:
        is_untracked = git_status.get(path) == "??"
        if repo.is_output(path) and not is_untracked:
            raise SplitMergeError(f"The result would overwrite {path}, which git tracks. Give --out another place.")


def _apply_patterns(repo: Repo, task: Task, offered: Listing, only: Collection[str] | None) -> Listing:
    """Keep the files that `include`, `exclude` and `only` allow, and that are not in the result folder."""
    matches = patterns_of(task)
    return offered.narrowed(lambda path: matches(path) and not repo.is_output(path) and (only is None or path in only))


def _is_empty_by_mistake(repo: Repo, task: Task, selector: Selector, listing: Listing, selection: Selection) -> bool:
    if selection.sources or selection.skipped or selection.oversized:
        return False
    # A repair needs no selection, and a workflow or a hook runs whether or not any file matches.
    if task.kind == "repair" or repo.trigger or selector.staged:
        return False
    # `before` may have done all that there was to do.
    return not (repo.original and listing.paths)


def _why_empty(offered: Listing, matching: Listing) -> str:
    if matching.paths:
        why = f"`contains` matches none of the files ({len(matching.paths):,})."
    elif offered.paths:
        why = f"`include` and `exclude` leave out all of these files: {some_of(offered.paths)}."
    elif offered.merge_base:
        why = f"nothing differs from the merge base, {offered.merge_base[:12]}."
    else:
        why = "the repository is empty."
    return f"{why} Name a PATH or give --all to look beyond the change." if offered.merge_base else why


def _skip_files_without_rule(selection: Selection, applies_to: Callable[[str], bool]) -> None:
    for path in [*selection.sources, *selection.oversized]:
        if not applies_to(path):
            selection.sources.pop(path, None)
            selection.oversized.pop(path, None)
            selection.skipped[path] = "no_rule"


def _find_packages(task: Task, listing: Listing) -> Packages:
    packages = Packages.marked_by(task.packages, listing.entries)
    if task.packages and not packages.directories:
        raise SplitMergeError(
            f"`packages` marks no package: no file is called {some_of(task.packages)}. Give names without a directory."
        )
    return packages


async def _set_unnamed_files_aside(
    repo: Repo,
    task: Task,
    listing: Listing,
    selection: Selection,
    companions: Companions,
    find: Find | None,
    scratch: Scratch,
) -> _Inputs:
    """Run `find`, and remove from `selection` the files that it does not name. A repair names no file at all."""
    sources = selection.sources
    if listing.merge_base and task.scope == "lines":
        sources = await with_diffs(sources.values(), repo, scratch)
    places: Mapping[str, Sequence[str]] = {}
    if find and task.kind != "repair":
        oversized = {path: Source(path, None) for path in selection.oversized}
        places = await find({**sources, **oversized}, listing)
    named_inputs = _inputs_touching(places, companions)
    named_paths = _with_companions(named_inputs)
    unassigned = await unassigned_units(repo, listing, sources, companions, named_paths)
    selection.sources = {path: source for path, source in selection.sources.items() if path in named_paths}
    selection.oversized = {path: size for path, size in selection.oversized.items() if path in places}
    return _Inputs(named_inputs, places, unassigned)


def _find_rename_targets(
    repo: Repo, task: Task, listing: Listing, selection: Selection, inputs: Companions, warn: Callable[[str], None]
) -> dict[str, str]:
    if not task.rename:
        return {}
    targets = rename_targets(inputs, selection.sources, task.rename, listing, repo.checkout.root)
    not_renamed = selection.sources.keys() - inputs.keys()
    if not_renamed:
        warn(f"These selected files are companions of others, and are not renamed: {some_of(not_renamed)}.")
    return targets


async def _read_import_graph(
    repo: Repo, task: Task, listing: Listing, selection: Selection, inputs: Companions, warn: Callable[[str], None]
) -> Graph:
    if task.order != "imports":
        return {}
    from split_merge.plan.imports import read_imports

    direct_imports = await read_imports(repo, listing, [selection.sources[path] for path in inputs], warn)
    return with_indirect_imports(direct_imports, inputs)


def _apply_sample_or_limit(
    task: Task,
    selection: Selection,
    inputs: Companions,
    imports: Graph,
    finished: Mapping[str, str] | None,
    begun: Collection[str],
) -> Companions:
    chosen = choose_inputs([selection.sources[path] for path in inputs], task, imports, finished or {})
    chosen.update(_inputs_touching(begun, inputs))
    return {path: companions for path, companions in inputs.items() if path in chosen}


def _inputs_touching(paths: Collection[str], inputs: Companions) -> Companions:
    """Keep the inputs that are among `paths`, or that have a companion among them."""
    touching = {}
    for path, companions in inputs.items():
        if path in paths or any(companion in paths for companion in companions):
            touching[path] = companions
    return touching


def _with_companions(inputs: Companions) -> set[str]:
    return set(inputs).union(*inputs.values())


def _files_of(units: Iterable[Unit], selected: Collection[str]) -> list[FileResult]:
    return [file for unit in units for file in file_results(unit, selected)]


def _owned_paths(task: Task, units: Iterable[Unit], unassigned: Collection[str]) -> set[str]:
    owned = set()
    for unit in units:
        for source in unit.sources:
            owned.add(source.path)
            if source.old_path:
                owned.add(source.old_path)
    # `find` is content with the files that it does not name, but any other check may need them repaired.
    if task.before or any(task.commands(key) for key in CHECKS if key != "find"):
        owned.update(unassigned)
    return owned


def _imports_among(paths: set[str], units: Collection[Unit], imports: Graph) -> dict[str, set[str]]:
    """Return, by unit, those of `paths` that the unit imports. Units that import none are left out."""
    by_unit = {unit.name: paths & imported_by(unit, imports) for unit in units}
    return {name: imported for name, imported in by_unit.items() if imported}


def _warn_of_imports_outside_sample(units: Collection[Unit], closed: Iterable[FileResult], imports: Graph) -> list[str]:
    importers = _imports_among({file.path for file in closed if file.reason == "sample"}, units, imports)
    if not importers:
        return []
    return [f"These import files outside the sample, and are checked against them unedited: {some_of(importers)}."]


def _narrow_to_shard(plan: Plan, order: Order, shard: Shard) -> Plan:
    """Keep one shard's units. Units that imports link stay in the same shard."""
    islands = order.islands() or [(unit.name,) for unit in plan.units]
    # The first shard lists the files that no shard works on.
    closed = [*plan.closed, *_files_of(plan.unassigned.values(), plan.selected)] if shard.number == 1 else []
    return replace(
        plan,
        units=_units_of_shard(plan.units, islands, shard),
        closed=closed,
        unassigned={},
        notices=[*plan.notices, *_warn_of_uneven_shards(islands, shard)],
    )


def _units_of_shard(units: list[Unit], islands: Sequence[Sequence[str]], shard: Shard) -> list[Unit]:
    """Share the islands among the shards. Only the selection counts, so every runner comes to the same result."""
    unit_weights = {unit.name: unit.weight for unit in units}
    # `split_plan` shares out paths, so each island goes by the name of its first unit.
    island_by_name = {island[0]: island for island in islands}
    island_weights = {island[0]: sum(unit_weights[name] for name in island) for island in islands}
    buckets = split_plan(island_by_name, shard.count, island_weights)
    if shard.number > len(buckets):
        return []
    our_names: set[str] = set()
    for island_name in buckets[shard.number - 1].paths:
        our_names.update(island_by_name[island_name])
    return [unit for unit in units if unit.name in our_names]


def _warn_of_uneven_shards(islands: Sequence[Sequence[str]], shard: Shard) -> list[str]:
    sizes = [len(island) for island in islands]
    largest = max(sizes, default=0)
    total = sum(sizes)
    if largest <= max(1, 2 * total / (shard.count + 1)):
        return []
    return [
        f"Imports link {largest:,} of the {total:,} files, and `order: imports` keeps those in one shard. More "
        "`workers` would help where more shards do not."
    ]
