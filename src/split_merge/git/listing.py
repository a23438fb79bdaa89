"""The files that a selection starts from, and the tree around them."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from split_merge.git.store import Entry

_SETTINGS = (".toml", ".cfg", ".ini")
_PROJECTS = ("package.json", "tsconfig", "jsconfig", "go.mod")


@dataclass(frozen=True)
class Listing:
    paths: dict[str, Entry | None]
    """Each with what it was at the merge base, if there is one."""
    old_names: dict[str, str]
    merge_base: str | None
    entries: dict[str, Entry]
    """The snapshot's whole tree."""

    def narrowed(self, wanted: Callable[[str], bool]) -> Self:
        """Only the wanted paths. A file that was renamed out of them counts as deleted, rather than vanish."""
        kept = {path: old for path, old in self.paths.items() if wanted(path)}
        for path, old_name in self.old_names.items():
            if path in self.paths and path not in kept and wanted(old_name):
                kept[old_name] = self.paths[path]
        return replace(self, paths=dict(sorted(kept.items())))

    def configuration_above(self, paths: Iterable[str]) -> set[str]:
        """What tools look for in the directories above these files."""
        above = {".", *(directory for path in paths for directory in lineage(path)[1:])}
        return {path for directory in above for path in self._configuration.get(directory, ())}

    @cached_property
    def directories(self) -> set[str]:
        return {name for directory in set(map(posixpath.dirname, self.entries)) for name in lineage(directory)}

    @cached_property
    def _configuration(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.entries:
            directory, _, name = path.rpartition("/")
            if name[0] == "." or name.endswith(_SETTINGS) or ".config." in name or name.startswith(_PROJECTS):
                found.setdefault(directory or ".", []).append(path)
        return found


def lineage(path: str) -> list[str]:
    """A path and the directories above it, ending with the root as `.`."""
    names = []
    while path:
        names.append(path)
        path = posixpath.dirname(path.lstrip("/"))
    return [*names, "."]
