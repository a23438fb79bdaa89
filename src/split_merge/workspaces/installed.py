"""A copy of what `setup` installed, for editors to read: a dependency's source is the best guide to its use."""

import contextlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from split_merge.model.values import first_few

# A clone's settings may hold a token. Claude Code's Grep would obey the ignore files, and a .venv's says `*`.
_LEFT_OUT = (".git", "__pycache__", ".gitignore", ".ignore")


@dataclass(frozen=True)
class Installed:
    """No link in it leads out. It has directories only, since a loose file is most often settings, such as .npmrc."""

    root: Path
    directories: tuple[str, ...]

    @classmethod
    def copy(cls, workspace: Path, directories: Collection[str], root: Path) -> Self:
        """Copy by hard links. What cannot be linked is left out, since no task should fail over a reading aid."""
        tops = [workspace / name for name in sorted(directories) if Path(name).name not in _LEFT_OUT]
        for directory, folders, files in (found for top in tops for found in os.walk(top)):
            (copy := root / os.path.relpath(directory, workspace)).mkdir(parents=True, exist_ok=True)
            folders[:] = set(folders).difference(_LEFT_OUT)
            for file in (Path(directory, name) for name in (*folders, *files) if name not in _LEFT_OUT):
                with contextlib.suppress(OSError):
                    if not file.is_symlink():
                        if file.is_file():
                            os.link(file, copy / file.name)
                    elif any(map(Path(target := os.path.realpath(file)).is_relative_to, tops)):
                        (copy / file.name).symlink_to(os.path.relpath(target, directory))
        return cls(root, tuple(str(top.relative_to(workspace)) for top in tops))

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
        return (
            f"What the project's setup installed is in {first_few(names, 8)}. To see how a dependency works, give "
            "Read, Grep or Glob a path there."
        ) * bool(names)
