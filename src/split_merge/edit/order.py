"""Queues the units under `order: imports`, so that a file is edited after the files that it imports."""

from collections.abc import Iterable, Sequence

from split_merge.model.task import Task
from split_merge.plan.planning import Plan
from split_merge.pool.bucket import LEAST_WEIGHT

# How far down the queue a group looks for units to fill up with.
_LOOK_AHEAD = 40
# A unit is urgent if its chain is within this weight of the longest chain.
_URGENT_MARGIN = 10 * LEAST_WEIGHT


class ImportQueue:
    """Starts the longest import chain first, in a small bucket, since a run lasts as long as that chain does.

    A unit's *chain* is the unit, one of its importers, one of that importer's importers, and so on. The length of a
    chain is the sum of its weights.
    """

    def __init__(self, plan: Plan, task: Task) -> None:
        self._imports, self._task = plan.waits_for, task
        self._weights = {unit.name: unit.weight for unit in plan.units}
        self._unfinished_imports = {name: len(self._imports.get(name, ())) for name in self._weights}
        self._cycle_of = {name: cycle for cycle in plan.cycles if len(cycle) <= task.bucket_files for name in cycle}
        self._importers: dict[str, list[str]] = {}
        self._chain_length: dict[str, int] = {}
        self._measure_chains()
        self._running: dict[str, str] = {}
        """For each unit that has been taken and has not ended, the first unit of its group."""
        self.ready = dict.fromkeys(name for name, count in self._unfinished_imports.items() if not count)
        """The units whose imports have all ended, and that have not been taken."""

    def take_all(self) -> list[str]:
        """Take every ready unit, for a run that has no order."""
        names, self.ready = list(self.ready), {}
        return names

    def take_groups(self) -> list[list[str]]:
        """Take a group of ready units for each idle worker, those with the longest chains first."""
        length = self._chain_length
        idle_workers = self._task.workers - len(set(self._running.values()))
        queue = sorted(self.ready, key=lambda name: (-length[name], name)) if idle_workers > 0 else []
        longest = max((length[name] for name in (*queue[:1], *self._running)), default=0)
        urgent_weight = sum(self._weights[name] for name in queue if length[name] > longest - _URGENT_MARGIN)
        groups: list[list[str]] = []
        while queue and len(groups) < idle_workers:
            first = queue[0]
            # A group may grow until it would make the chain of its first unit the longest.
            slack = longest - length[first] + self._weights[first]
            group = self._fill_group(queue, most_weight=max(slack, urgent_weight / self._task.workers, LEAST_WEIGHT))
            groups.append(group)
            self._running |= dict.fromkeys(group, group[0])
            queue = [name for name in queue if name not in group]
        self.ready = {name: None for name in self.ready if name not in self._running}
        return groups

    def end(self, name: str) -> None:
        """Note that a unit is done or has failed, which may make its importers ready."""
        self.ready.pop(name, None)
        self._running.pop(name, None)
        for importer in self._importers.pop(name, ()):
            self._unfinished_imports[importer] -= 1
            if not self._unfinished_imports[importer]:
                self.ready[importer] = None

    def all_imports_of(self, names: Iterable[str]) -> set[str]:
        """Return the units that these units import, directly or not."""
        found: set[str] = set()
        frontier = set(names)
        while frontier:
            frontier = {imported for name in frontier for imported in self._imports.get(name, ())} - found
            found |= frontier
        return found

    def _measure_chains(self) -> None:
        # The plan lists imports ahead of their importers, so in reverse each importer is measured first.
        for name in reversed(list(self._imports)):
            if name not in self._weights:
                continue
            longest = max((self._chain_length[importer] for importer in self._importers.get(name, ())), default=0)
            self._chain_length[name] = self._weights[name] + LEAST_WEIGHT + longest
            for imported in self._imports[name]:
                self._importers.setdefault(imported, []).append(name)

    def _fill_group(self, queue: Sequence[str], most_weight: float) -> list[str]:
        """Return the first unit of the queue, either with the rest of its import cycle or with later units that fit."""
        group = list(self._cycle_of.get(queue[0], queue[:1]))
        if len(group) > 1:
            return group
        room = most_weight - self._weights[group[0]]
        for name in queue[1:_LOOK_AHEAD]:
            if len(group) < self._task.bucket_files and self._weights[name] <= room and name not in self._cycle_of:
                group.append(name)
                room -= self._weights[name]
        return group
