"""From a selection to units of work, with everything that is decided before any subagent starts."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from split_merge.git.listing import Listing
from split_merge.git.repo import Repo, Selector
from split_merge.git.selection import Selection, patterns_of, select, with_diffs
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Source, Unit
from split_merge.model.result import FileResult, selection_digest
from split_merge.model.shard import Shard
from split_merge.model.task import CHECKS, Task
from split_merge.model.values import some_of
from split_merge.plan.build import build_units, file_results, unnamed_units
from split_merge.plan.choice import choose_inputs
from split_merge.plan.order import Graph, Order, imported_by, with_indirect_imports
from split_merge.plan.packages import Packages
from split_merge.plan.part_labels import Labeller, labeller
from split_merge.plan.renames import rename_targets
from split_merge.plan.split import split_plan
from split_merge.plan.units import companions_of
from split_merge.process.scratch import Scratch
from split_merge.task.lint import lint_task

NOT_SHARDED = "Reviews are not sharded: one scoper and one judge see the whole change. Run this one in a single job."

Find = Callable[[Mapping[str, Source], Listing], Awaitable[Mapping[str, Sequence[str]]]]
"""Gives the places that the task's `find` names in these files, by path."""


@dataclass(frozen=True)
class Plan:
    listing: Listing
    units: list[Unit]
    """The work of this run, or of this shard."""
    closed: list[FileResult]
    """The files that no subagent will see: skipped, or failed from the start."""
    selected: Collection[str]
    owned: Collection[str]
    """The files that a subagent may be given, other shards' included."""
    selection_sha256: str
    package_of: Callable[[str], str]
    part_of: Labeller | None
    """With `split-by`: the owners, package or directory of a path."""
    waits_for: Mapping[str, Collection[str]]
    """The units that each unit imports, and so waits for. There is no cycle among them."""
    cycles: Sequence[Sequence[str]]
    """Units that import each other. They share a bucket if they fit."""
    closed_imports: Mapping[str, Collection[str]]
    """For each unit that has any, the files that it imports and that failed from the start."""
    notices: Sequence[str]
    places: Mapping[str, Sequence[str]]
    """What `find` says of each selected file that it names."""
    unnamed: Mapping[str, Unit]
    """The selected files that `find` does not name, or in a repair all of them. Only a repair may edit them."""
    text_files: Collection[str]
    """Every selected file that a subagent could edit, whatever `find`, `sample` or `limit` then take."""
    whole_tree: bool
    """The lead and the joint repair may change any file that `include` and `exclude` allow."""

    def files_of(self, unit: Unit, also: Collection[str] = ()) -> Iterator[FileResult]:
        return file_results(unit, self.selected, also)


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
    """Select the files and make the units. `applies_to` says whether any of the task's rules governs a path.

    `finished` is what `FinishedFiles` recalls. Shards do without it, since each runner's cache may differ. With
    `cut_large`, a unit may be larger than a subagent takes.
    `only` narrows the selection to files that are known already, however few. `sample` and `limit` do not put off the
    files that are `begun`: they are in the patch already, and only a unit can be fixed and repaired.
    """
    if shard and task.kind == "review":
        raise SplitMergeError(NOT_SHARDED)
    offered = await repo.list_files(selector)
    notices = list(lint_task(task, offered))
    _check_output_place(repo, offered)
    matches = patterns_of(task)
    listing = offered.narrowed(
        lambda path: matches(path) and not repo.is_output(path) and (only is None or path in only)
    )
    selection = await select(repo, listing, task)
    repairs = task.kind == "repair"
    may_be_empty = repairs or repo.trigger or selector.staged or (repo.original and listing.paths) or only is not None
    if not (selection.sources or selection.skipped or selection.oversized or may_be_empty):
        raise SplitMergeError(f"No files are selected: {_why_empty(offered, listing)}")

    _skip_ungoverned(selection, applies_to)
    packages = _packages(task, listing)
    part_of = await labeller(task.split_by, task, repo, listing.entries, notices.append) if task.split_by else None

    companions = companions_of(list(selection.sources), task.companions)
    places: Mapping[str, Sequence[str]] = {}
    unnamed: dict[str, Unit] = {}
    text_files = {*selection.sources, *(path for own in companions.values() for path in own if path in listing.entries)}
    if repairs or (task.find and find):
        sources = selection.sources
        if listing.merge_base and task.scope == "lines":
            sources = await with_diffs(sources.values(), repo, scratch)
        if find and not repairs:
            places = await find({**sources, **{path: Source(path, None) for path in selection.oversized}}, listing)
        named = {path: own for path, own in companions.items() if not places.keys().isdisjoint([path, *own])}
        due = {path for name, own in named.items() for path in (name, *own)}
        unnamed, companions = await unnamed_units(repo, listing, sources, companions, due), named
        selection.sources = {path: source for path, source in selection.sources.items() if path in due}
        selection.oversized = {path: size for path, size in selection.oversized.items() if path in places}
    inputs = [selection.sources[path] for path in companions]
    targets = (
        rename_targets(companions, selection.sources, task.rename, listing, repo.checkout.root) if task.rename else {}
    )
    if task.rename and (staying := selection.sources.keys() - companions.keys()):
        notices.append(f"These selected files are companions of others, and are not renamed: {some_of(staying)}.")
    imports: Graph = {}
    if task.order == "imports":
        from split_merge.plan.imports import read_imports

        imports = with_indirect_imports(await read_imports(repo, listing, inputs, notices.append), companions)
    chosen = choose_inputs(inputs, task, imports, {} if shard else finished or {})
    chosen.update(path for path, others in companions.items() if any(one in begun for one in (path, *others)))
    taken = {path: others for path, others in companions.items() if path in chosen}
    units, closed = await build_units(repo, task, listing, selection, taken, targets, scratch, cut_large)

    selected = {*selection.sources, *selection.skipped, *selection.oversized}
    as_they_are = [file for unit in unnamed.values() for file in file_results(unit, selected)]
    digest = selection_digest([*closed, *as_they_are, *(f for unit in units for f in file_results(unit, selected))])
    owned = {path for unit in units for source in unit.sources for path in (source.path, source.old_path) if path}
    # `find` has had its say on the files that it does not name, but any other check may yet need them repaired.
    if task.before or any(task.commands(key) for key in CHECKS if key != "find"):
        owned.update(unnamed)
    order = Order.of(units, with_indirect_imports(imports, taken)) if task.order == "imports" else Order()
    closed_imports = _importers(units, imports, {file.path for file in closed if file.state == "failed"})
    notices += _notices(units, closed, imports)
    if shard:
        islands = order.islands() or [(unit.name,) for unit in units]
        notices += _uneven_shards(islands, shard)
        units = _units_of_shard(units, islands, shard)
        # The first shard lists the files that no shard works on.
        closed = [*closed, *as_they_are] if shard.number == 1 else []
        unnamed = {}
    return Plan(
        listing=listing,
        units=units,
        closed=closed,
        selected=selected,
        owned=owned,
        selection_sha256=digest,
        package_of=packages.of,
        part_of=part_of,
        waits_for=order.waits_for,
        cycles=order.cycles,
        closed_imports=closed_imports,
        notices=notices,
        places=places,
        unnamed=unnamed,
        text_files=text_files,
        whole_tree=repairs or (selector.everything and not selector.paths),
    )


def _units_of_shard(units: list[Unit], islands: Sequence[Sequence[str]], shard: Shard) -> list[Unit]:
    """A shard's units. They follow from the selection alone, so every runner finds the same whatever it has cached."""
    weights = {unit.name: unit.weight for unit in units}
    by_first = {island[0]: island for island in islands}
    totals = {first: sum(weights[name] for name in island) for first, island in by_first.items()}
    ours = split_plan(by_first, shard.count, totals)[shard.number - 1 : shard.number]
    names = {name for bucket in ours for first in bucket.paths for name in by_first[first]}
    return [unit for unit in units if unit.name in names]


def _uneven_shards(islands: Sequence[Sequence[str]], shard: Shard) -> Iterator[str]:
    largest, total = max(map(len, islands), default=0), sum(map(len, islands))
    if largest > max(1, 2 * total / (shard.count + 1)):
        yield (
            f"Imports link {largest:,} of the {total:,} files, and `order: imports` keeps those in one shard. More "
            "`workers` would help where more shards do not."
        )


def _skip_ungoverned(selection: Selection, applies_to: Callable[[str], bool]) -> None:
    for path in [path for path in (*selection.sources, *selection.oversized) if not applies_to(path)]:
        selection.sources.pop(path, None)
        selection.oversized.pop(path, None)
        selection.skipped[path] = "no_rule"


def _packages(task: Task, listing: Listing) -> Packages:
    packages = Packages.marked_by(task.packages, listing.entries)
    if task.packages and not packages.directories:
        raise SplitMergeError(
            f"`packages` marks no package: no file is called {some_of(task.packages)}. Give names without a directory."
        )
    return packages


def _importers(units: Collection[Unit], imports: Graph, paths: set[str]) -> dict[str, set[str]]:
    """Which of `paths` each unit imports, if any."""
    return {unit.name: found for unit in units if (found := paths & imported_by(unit, imports))}


def _notices(units: Collection[Unit], closed: Collection[FileResult], imports: Graph) -> Iterator[str]:
    if lacking := _importers(units, imports, {file.path for file in closed if file.reason == "sample"}):
        yield f"These import files outside the sample, and are checked against them unedited: {some_of(lacking)}."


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
