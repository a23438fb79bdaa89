"""A copy of what `setup` installed, for editors to read: a dependency's source is the best guide to its use."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from split_merge.git.checkout import behind_link
from split_merge.model.values import first_few

# A clone's settings may hold a token.
_LEFT_OUT = (".git", "__pycache__")


@dataclass(frozen=True)
class Installed:
    """The installed directories, copied under `root`. No symbolic link in the copy points outside it.

    Files outside those directories are left out, since they are most often settings, such as `.npmrc`.
    """

    root: Path
    directories: tuple[str, ...]

    @classmethod
    def copy(cls, directories: Mapping[str, Path], root: Path) -> Self:
        """Copy each directory to its name under `root`, by hard links.

        A file that cannot be linked is left out, since editors can work without the copy.
        """
        originals = {
            name: original
            for name, original in sorted(directories.items())
            if original.name not in _LEFT_OUT and original.is_dir() and not behind_link(original)
        }
        for name, original in originals.items():
            for directory, folders, files in os.walk(original):
                copy = root / name / os.path.relpath(directory, original)
                copy.mkdir(parents=True, exist_ok=True)
                folders[:] = set(folders).difference(_LEFT_OUT)
                for entry in {*folders, *files}.difference(_LEFT_OUT):
                    with contextlib.suppress(OSError):
                        _link(Path(directory, entry), copy / entry, originals, root)
        return cls(root, tuple(originals))

    def directory_of(self, path: str) -> str | None:
        """Return the installed directory that holds a path, if there is such a directory."""
        return next((directory for directory in self.directories if f"{path}/".startswith(f"{directory}/")), None)

    def files(self, under: str) -> list[str]:
        """List the installed files at or below a path.

        A path above the installed directories gives nothing, so that a search of the project finds no dependency.
        """
        if not self.directory_of(under):
            return []
        start = self.root / under
        try:
            paths = [start]
            for folder, _, names in os.walk(start):
                paths += [Path(folder, name) for name in names]
            return sorted(str(path.relative_to(self.root)) for path in paths if path.is_file())
        except (OSError, ValueError):
            return []

    def read(self, path: str, most_bytes: int) -> bytes | None:
        """Return an installed file's content, or None if the file is too large or cannot be read."""
        file = self.root / path
        try:
            return file.read_bytes() if file.stat().st_size <= most_bytes else None
        except (OSError, ValueError):
            return None

    def directions(self, *, absolute: bool) -> str:
        """Return the sentences that tell a model where the installed files are, or an empty string if none are."""
        names = []
        for name in sorted(self.directories, key=lambda name: name.count("/")):
            directory = self.root / name
            if directory.suffix == ".egg-info":
                continue
            # In a virtual environment, only the packages are worth reading.
            directory = next(directory.glob("lib/*/site-packages"), directory)
            names.append(str(directory if absolute else directory.relative_to(self.root)))
        if not names:
            return ""
        return (
            f"What the project's setup installed is in {first_few(names, 8)}. To see how a dependency works, give "
            "Read, Grep or Glob a path there."
        )


def _link(file: Path, copy: Path, originals: Mapping[str, Path], root: Path) -> None:
    """Hard-link a regular file. Recreate a symbolic link only if it points into the `originals` that are copied."""
    if not file.is_symlink():
        if file.is_file():
            os.link(file, copy)
        return
    target = Path(os.path.realpath(file))
    for name, original in originals.items():
        if target.is_relative_to(original):
            copy.symlink_to(os.path.relpath(root / name / target.relative_to(original), copy.parent))
