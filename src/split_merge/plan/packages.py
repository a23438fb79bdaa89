"""Which package of a monorepo a file belongs to."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from split_merge.git.listing import lineage

ROOT = "."


@dataclass(frozen=True)
class Packages:
    directories: frozenset[str] = frozenset()

    @classmethod
    def marked_by(cls, markers: Collection[str], tree: Collection[str]) -> Self:
        """A marker is a file's name, or a pattern for one such as `*.csproj`."""
        marks = (path for marker in markers for path in tree if fnmatchcase(posixpath.basename(path), marker))
        return cls(frozenset(posixpath.dirname(path) or ROOT for path in marks))

    def of(self, path: str) -> str:
        """The nearest package above `path`. Files outside all packages belong to the root."""
        return next((directory for directory in lineage(path)[1:] if directory in self.directories), ROOT)
