"""Which units wait for which, given what their files import."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from split_merge.model.files import Unit

Graph = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Order:
    """A cycle counts as one unit: its members wait for the same units, and its importers wait for all of it."""

    waits_for: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By unit name. Each unit comes after those that it waits for."""
    cycles: Sequence[tuple[str, ...]] = ()

    @classmethod
    def of(cls, units: Collection[Unit], imports: Graph) -> Self:
        owner = {source.old_path or source.path: unit.name for unit in units for source in unit.sources}
        return cls.from_graph(
            {unit.name: {owner[path] for path in imported_by(unit, imports) if path in owner} for unit in units}
        )

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        groups = list(_strongly_connected(graph))
        number = {name: index for index, group in enumerate(groups) for name in group}
        waits_for: dict[str, frozenset[str]] = {}
        for index, group in enumerate(groups):
            imported = {number[other] for name in group for other in graph[name]} - {index}
            waits_for |= dict.fromkeys(group, frozenset(name for other in imported for name in groups[other]))
        return cls(waits_for, [group for group in groups if len(group) > 1])

    def islands(self) -> list[tuple[str, ...]]:
        """The groups of units that no import links to each other. A shard takes whole ones."""
        cycles = {first: {*others, *self.waits_for[first]} for first, *others in self.cycles}
        return linked_groups({**self.waits_for, **cycles})


def linked_groups(graph: Graph) -> list[tuple[str, ...]]:
    """The groups of nodes that edges link, whichever way those point. Groups and their members are sorted."""
    links = {name: set(others) for name, others in graph.items()}
    for name, others in graph.items():
        for other in others:
            links[other].add(name)
    groups = []
    for first in sorted(graph):
        group, reached = [], [first]
        while reached:
            if (name := reached.pop()) in links:
                group.append(name)
                reached += links.pop(name)
        if group:
            groups.append(tuple(sorted(group)))
    return groups


def with_indirect_imports(imports: Graph, paths: Collection[str]) -> Graph:
    """What each of `paths` imports, and also those of `paths` that it reaches through other files.

    An indirect import that closes a cycle is left out. One `index.ts` would else undo the order of the direct ones.
    """
    others = {path: [one for one in imports[path] if one not in paths and one in imports] for path in imports}
    reached: dict[str, set[str]] = {}
    for group in _strongly_connected({path: others[path] for path in imports if path not in paths}):
        found = {one for path in group for one in imports[path] if one in paths}
        reached |= dict.fromkeys(group, found.union(*(reached.get(one, ()) for path in group for one in others[path])))
    groups = _strongly_connected({path: [one for one in imports[path] if one in imports] for path in imports})
    cycle = {path: number for number, group in enumerate(groups) for path in group}
    return {
        path: {*imports[path], *(far for one in others[path] for far in reached[one] if cycle.get(far) != cycle[path])}
        for path in paths
        if path in imports
    }


def imported_by(unit: Unit, imports: Graph) -> set[str]:
    """`imports` is by the paths of the commit, from before any rename."""
    return {path for source in unit.inputs for path in imports.get(source.old_path or source.path, ())}


def _strongly_connected(graph: Graph) -> Iterator[tuple[str, ...]]:
    """Each cycle, and each node outside one, after all that it points to. Tarjan's algorithm, without recursion."""
    low: dict[str, int] = {}
    stack: list[str] = []
    for root in sorted(graph):
        path: list[tuple[str, int, Iterator[str]]] = []
        entering = None if root in low else root
        while entering or path:
            if entering:
                low[entering] = len(stack)
                path.append((entering, len(stack), iter(sorted(graph[entering]))))
                stack.append(entering)
            node, position, others = path[-1]
            if entering := next((other for other in others if other not in low), None):
                continue
            path.pop()
            low[node] = min([position, *(low[other] for other in graph[node])])
            if low[node] == position:
                group, stack[position:] = stack[position:], []
                low |= dict.fromkeys(group, len(graph))
                yield tuple(sorted(group))
