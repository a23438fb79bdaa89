"""Finding the package of a monorepo that a file belongs to."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from split_merge.git.listing import lineage

ROOT = "."


@dataclass(frozen=True)
class Packages:
    """The directories that are packages."""

    directories: frozenset[str] = frozenset()

    @classmethod
    def marked_by(cls, markers: Collection[str], tree: Collection[str]) -> Self:
        """Find each directory that holds a marker. A marker is a file name, or a pattern such as `*.csproj`."""
        directories = set()
        for marker in markers:
            for path in tree:
                if fnmatchcase(posixpath.basename(path), marker):
                    directories.add(posixpath.dirname(path) or ROOT)
        return cls(frozenset(directories))

    def of(self, path: str) -> str:
        """Return the nearest package above `path`. A file outside all packages belongs to the root."""
        return next((directory for directory in lineage(path)[1:] if directory in self.directories), ROOT)
