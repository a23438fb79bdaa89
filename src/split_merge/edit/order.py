"""`order: imports` during a run: which units may start, which of them first, and whose edits they build on."""

from collections.abc import Collection, Iterable

from split_merge.model.task import Task
from split_merge.plan.planning import Plan
from split_merge.pool.bucket import LEAST_WEIGHT

# How far down the queue a bucket looks for units to fill up with.
_LOOK_AHEAD = 40


class ImportQueue:
    """Starts the longest import chain first, in a small bucket, since a run lasts as long as that chain does."""

    def __init__(self, plan: Plan, task: Task) -> None:
        self._imports, self._task = plan.waits_for, task
        self._weights = {unit.name: unit.weight for unit in plan.units}
        self._open = {name: len(self._imports.get(name, ())) for name in self._weights}
        self._importers: dict[str, list[str]] = {}
        self._cycles = {name: cycle for cycle in plan.cycles if len(cycle) <= task.bucket_files for name in cycle}
        # The weight of the heaviest chain that waits for each unit, its own included.
        self._chains: dict[str, int] = {}
        for name in (name for name in reversed(list(self._imports)) if name in self._weights):
            longest = max((self._chains[importer] for importer in self._importers.get(name, ())), default=0)
            self._chains[name] = self._weights[name] + LEAST_WEIGHT + longest
            for imported in self._imports[name]:
                self._importers.setdefault(imported, []).append(name)
        # The first of its group, for each unit that is being worked on.
        self._started: dict[str, str] = {}
        self.ready = dict.fromkeys(name for name, count in self._open.items() if not count)
        """The units whose imports have all ended, and that have not been taken."""

    def take(self) -> list[list[str]]:
        """Take a group of ready units for each idle worker. A group fills up while that holds up no longer chain."""
        room = self._task.workers - len(set(self._started.values()))
        queue = sorted(self.ready, key=lambda name: (-self._chains[name], name)) if room > 0 else []
        longest = max((self._chains[name] for name in (*queue[:1], *self._started)), default=0)
        urgent = sum(self._weights[name] for name in queue if self._chains[name] > longest - 10 * LEAST_WEIGHT)
        groups: list[list[str]] = []
        while queue and len(groups) < room:
            group = list(self._cycles.get(queue[0], queue[:1]))
            slack = longest - self._chains[queue[0]] + self._weights[queue[0]]
            free = max(slack, urgent / self._task.workers, LEAST_WEIGHT) - sum(self._weights[name] for name in group)
            candidates = queue[1:_LOOK_AHEAD] if len(group) == 1 else []
            for name in candidates:
                if len(group) < self._task.bucket_files and self._weights[name] <= free and name not in self._cycles:
                    group.append(name)
                    free -= self._weights[name]
            groups.append(group)
            self._started |= dict.fromkeys(group, group[0])
            queue = [name for name in queue if name not in group]
        self.ready = {name: None for name in self.ready if name not in self._started}
        return groups

    def end(self, name: str) -> None:
        self.ready.pop(name, None)
        self._started.pop(name, None)
        for importer in self._importers.pop(name, ()):
            self._open[importer] -= 1
            if not self._open[importer]:
                self.ready[importer] = None

    def imported_by(self, names: Iterable[str]) -> set[str]:
        """All that these units import, directly or not."""
        found: set[str] = set()
        reached: Collection[str] = set(names)
        while reached := {imported for name in reached for imported in self._imports.get(name, ())} - found:
            found.update(reached)
        return found
