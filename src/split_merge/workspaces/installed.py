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
    """No link in it leads out. It has directories only, since a loose file is most often settings, such as .npmrc."""

    root: Path
    directories: tuple[str, ...]

    @classmethod
    def copy(cls, directories: Mapping[str, Path], root: Path) -> Self:
        """Copy each directory to its name under `root`, by hard links.

        What cannot be linked is left out, since no task should fail over a reading aid.
        """
        tops = {
            name: top
            for name, top in sorted(directories.items())
            if top.name not in _LEFT_OUT and top.is_dir() and not behind_link(top)
        }
        for name, top in tops.items():
            for directory, folders, files in os.walk(top):
                copy = root / name / os.path.relpath(directory, top)
                copy.mkdir(parents=True, exist_ok=True)
                folders[:] = set(folders).difference(_LEFT_OUT)
                for entry in {*folders, *files}.difference(_LEFT_OUT):
                    with contextlib.suppress(OSError):
                        _link(Path(directory, entry), copy / entry, tops, root)
        return cls(root, tuple(tops))

    def directory_of(self, path: str) -> str | None:
        return next((directory for directory in self.directories if f"{path}/".startswith(f"{directory}/")), None)

    def files(self, under: str) -> list[str]:
        """The file of that name, or those below that directory. The root has none, so no search strays in here."""
        with contextlib.suppress(OSError, ValueError):
            if self.directory_of(under):
                below = (Path(folder, name) for folder, _, names in os.walk(self.root / under) for name in names)
                return sorted(str(f.relative_to(self.root)) for f in (self.root / under, *below) if f.is_file())
        return []

    def read(self, path: str, most_bytes: int) -> bytes | None:
        with contextlib.suppress(OSError, ValueError):
            return (self.root / path).read_bytes() if (self.root / path).stat().st_size <= most_bytes else None
        return None

    def directions(self, *, absolute: bool) -> str:
        """Tell a model where to look. Empty if there is nothing."""
        tops = (self.root / name for name in sorted(self.directories, key=lambda name: name.count("/")))
        places = (next(top.glob("lib/*/site-packages"), top) for top in tops if top.suffix != ".egg-info")
        names = [str(place if absolute else place.relative_to(self.root)) for place in places]
        if not names:
            return ""
        return (
            f"What the project's setup installed is in {first_few(names, 8)}. To see how a dependency works, give "
            "Read, Grep or Glob a path there."
        )


def _link(file: Path, copy: Path, tops: Mapping[str, Path], root: Path) -> None:
    """Copy a file, or a symbolic link that leads into one of the `tops`."""
    if not file.is_symlink():
        if file.is_file():
            os.link(file, copy)
        return
    target = Path(os.path.realpath(file))
    for name, top in tops.items():
        if target.is_relative_to(top):
            copy.symlink_to(os.path.relpath(root / name / target.relative_to(top), copy.parent))
