"""Working out which units wait for which, from what their files import."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from split_merge.model.files import Unit
from split_merge.plan.graphs import Graph, connected_components, strongly_connected_components


@dataclass(frozen=True)
class Order:
    """The order of work. A cycle counts as one unit: its members wait together, and importers wait for all of them."""

    waits_for: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The names of the units that each unit waits for. Every key comes after the keys that it waits for."""
    cycles: Sequence[tuple[str, ...]] = ()

    @classmethod
    def of(cls, units: Collection[Unit], imports: Graph) -> Self:
        """Order units, given the graph of imports between files."""
        unit_of_file = {source.old_path or source.path: unit.name for unit in units for source in unit.sources}
        graph = {}
        for unit in units:
            graph[unit.name] = {unit_of_file[path] for path in imported_by(unit, imports) if path in unit_of_file}
        return cls.from_graph(graph)

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        components = list(strongly_connected_components(graph))
        component_of = _number_components(components)
        waits_for: dict[str, frozenset[str]] = {}
        for number, component in enumerate(components):
            imported = {component_of[target] for name in component for target in graph[name]} - {number}
            awaited = frozenset(name for other in imported for name in components[other])
            waits_for |= dict.fromkeys(component, awaited)
        return cls(waits_for, [component for component in components if len(component) > 1])

    def islands(self) -> list[tuple[str, ...]]:
        """Return the groups of units that imports link together. No import leads from one group to another."""
        links = dict(self.waits_for)
        # The members of a cycle do not wait for each other, so link them to the first member.
        for first, *others in self.cycles:
            links[first] = links[first].union(others)
        return connected_components(links)


def imported_by(unit: Unit, imports: Graph) -> set[str]:
    """Return the files that a unit's inputs import. `imports` has the paths from before any rename."""
    return {path for source in unit.inputs for path in imports.get(source.old_path or source.path, ())}


def with_indirect_imports(imports: Graph, paths: Collection[str]) -> Graph:
    """Return what each of `paths` imports, plus those of `paths` that it reaches through files outside `paths`.

    An indirect import that would close a cycle is left out. Otherwise one `index.ts` that re-exports everything would
    put all files into one cycle, and undo the order that their direct imports give.
    """
    # Only files whose imports were read can lead anywhere.
    known = {path: [target for target in targets if target in imports] for path, targets in imports.items()}
    cycle_of = _number_components(list(strongly_connected_components(known)))
    reached_through = _reached_from_outside(imports, paths)
    graph = {}
    for path in paths:
        if path not in imports:
            continue
        indirect: set[str] = set()
        for target in imports[path]:
            indirect.update(reached_through.get(target, ()))
        graph[path] = {*imports[path], *(target for target in indirect if cycle_of.get(target) != cycle_of[path])}
    return graph


def _reached_from_outside(imports: Graph, paths: Collection[str]) -> dict[str, set[str]]:
    """For each file outside `paths`, find those of `paths` that it imports, directly or through other outside files."""
    outside = {path for path in imports if path not in paths}
    outside_graph = {path: outside.intersection(imports[path]) for path in outside}
    reached: dict[str, set[str]] = {}
    # A component comes after everything that it imports, so the results that it builds on are ready.
    for component in strongly_connected_components(outside_graph):
        targets = {target for path in component for target in imports[path]}
        found = {target for target in targets if target in paths}
        for target in targets:
            found.update(reached.get(target, ()))
        reached |= dict.fromkeys(component, found)
    return reached


def _number_components(components: Sequence[tuple[str, ...]]) -> dict[str, int]:
    """Return the index of each node's component."""
    return {node: number for number, component in enumerate(components) for node in component}
