"""Two standard algorithms on directed graphs. Neither recurses, since a chain of imports may be thousands long."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

Graph = Mapping[str, Collection[str]]
"""The nodes that each node points to."""


def connected_components(graph: Graph) -> list[tuple[str, ...]]:
    """Return the groups of nodes that edges link, in either direction. The groups and their members are sorted."""
    neighbours = {node: set(targets) for node, targets in graph.items()}
    for node, targets in graph.items():
        for target in targets:
            neighbours[target].add(node)

    components = []
    seen: set[str] = set()
    for first in sorted(graph):
        component = []
        to_visit = [first]
        while to_visit:
            node = to_visit.pop()
            if node not in seen:
                seen.add(node)
                component.append(node)
                to_visit += neighbours[node]
        if component:
            components.append(tuple(sorted(component)))
    return components


class _Visit(NamedTuple):
    """A node on the current path of the depth-first search."""

    node: str
    stack_position: int
    remaining_targets: Iterator[str]


def strongly_connected_components(graph: Graph) -> Iterator[tuple[str, ...]]:
    """Yield each cycle, and each node that is in no cycle, after everything that it points to (Tarjan's algorithm)."""
    # The nodes that have been visited, and whose component is not yet complete.
    stack: list[str] = []
    # For each visited node, the lowest position on the stack that it is known to reach.
    lowest: dict[str, int] = {}

    def enter(node: str) -> _Visit:
        lowest[node] = len(stack)
        stack.append(node)
        return _Visit(node, lowest[node], iter(sorted(graph[node])))

    for root in sorted(graph):
        if root in lowest:
            continue
        path = [enter(root)]
        while path:
            node, position, remaining_targets = path[-1]
            unvisited = next((target for target in remaining_targets if target not in lowest), None)
            if unvisited is not None:
                path.append(enter(unvisited))
                continue
            path.pop()
            lowest[node] = min([position, *(lowest[target] for target in graph[node])])
            if lowest[node] == position:
                component = stack[position:]
                del stack[position:]
                # These nodes are off the stack, so give them a position that can never be the lowest.
                lowest.update(dict.fromkeys(component, len(graph)))
                yield tuple(sorted(component))
