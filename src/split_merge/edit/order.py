"""`order: imports` during a run: which units may start, and whose edits they build on."""

from collections.abc import Collection, Iterable, Mapping


class ImportQueue:
    def __init__(self, names: Collection[str], waits_for: Mapping[str, Collection[str]]) -> None:
        self._imports = waits_for
        self._open = {name: len(waits_for.get(name, ())) for name in names}
        self._importers: dict[str, list[str]] = {}
        for name in names:
            for imported in waits_for.get(name, ()):
                self._importers.setdefault(imported, []).append(name)
        self._ready = [name for name, count in self._open.items() if not count]

    def take_ready(self) -> list[str]:
        """Hand over the units whose imports have all ended since the last call."""
        ready, self._ready = self._ready, []
        return ready

    def end(self, name: str) -> None:
        for importer in self._importers.pop(name, ()):
            self._open[importer] -= 1
            if not self._open[importer]:
                self._ready.append(importer)

    def imported_by(self, names: Iterable[str]) -> set[str]:
        """All that these units import, directly or not."""
        found: set[str] = set()
        reached = set(names)
        while reached := {imported for name in reached for imported in self._imports.get(name, ())} - found:
            found |= reached
        return found
