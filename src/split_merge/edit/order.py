"""`order: imports` during a run: which units may start, and whose edits they build on."""

from collections.abc import Collection, Iterable, Mapping

from split_merge.model.files import Unit
from split_merge.model.values import fingerprint


class ImportQueue:
    def __init__(self, units: Iterable[Unit], waits_for: Mapping[str, Collection[str]]) -> None:
        self._units = {unit.name: unit for unit in units}
        self._imports = {name: sorted(waits_for.get(name, ())) for name in self._units}
        self._open = {name: len(imports) for name, imports in self._imports.items()}
        self._importers: dict[str, list[str]] = {}
        for name, imports in self._imports.items():
            for imported in imports:
                self._importers.setdefault(imported, []).append(name)
        self._ready = [name for name, count in self._open.items() if not count]
        self._outputs: dict[str, str] = {}

    def take_ready(self) -> list[Unit]:
        """Hand over the units whose imports have all ended since the last call."""
        ready, self._ready = self._ready, []
        return [self._units[name] for name in ready]

    def end(self, name: str, output: Mapping[str, str | None]) -> None:
        """Note that a unit is done or has failed, with the hashes that its files have now."""
        if name not in self._importers:
            return
        first = name not in self._outputs
        self._outputs[name] = fingerprint([output, self.seen_by(name)])
        for importer in self._importers[name] if first else ():
            self._open[importer] -= 1
            if not self._open[importer]:
                self._ready.append(importer)

    def seen_by(self, name: str) -> list[str]:
        """For a cache key: what became of all that a unit imports, directly or not."""
        return [self._outputs.get(imported, "") for imported in self._imports[name]]

    def imported_by(self, names: Iterable[str]) -> set[str]:
        """All that these units import, directly or not."""
        found: set[str] = set()
        reached = [imported for name in names for imported in self._imports[name]]
        while reached:
            if (name := reached.pop()) not in found:
                found.add(name)
                reached += self._imports[name]
        return found
