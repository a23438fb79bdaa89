"""Writing files into a work tree: all of them, or after an error none.

Each file is replaced in one step. If the process is killed, every file is whole, and writing again does the rest.
"""

import contextlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

# The name is fixed, so that the next try overwrites what a killed process left.
_TEMPORARY = ".split-merge-new"


class FileState(NamedTuple):
    content: bytes
    permissions: int

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))


def write_files(files: Mapping[Path, FileState | None]) -> None:
    """Write each file, or with None delete it. Raises `OSError` once the earlier writes are undone."""
    written = {path for path, new in files.items() if new}
    directories = {parent for path in written for parent in path.parents}
    deleted = files.keys() - written
    in_the_way = {path for path in deleted if path in directories or not written.isdisjoint(path.parents)}
    with contextlib.ExitStack() as undo:
        # A renamed file reaches its new path before it leaves the old path, unless the old path is in the way.
        for path in (*sorted(in_the_way), *sorted(written), *sorted(deleted - in_the_way)):
            old = FileState.read(path) if path.is_file() else None
            _put(path, files[path])
            undo.callback(_put, path, old)
        undo.pop_all()


def _put(path: Path, new: FileState | None) -> None:
    if not new:
        path.unlink()
        with contextlib.suppress(OSError):
            os.removedirs(path.parent)
        return
    # A directory that is to become a file may still hold empty directories.
    for directory, _, _ in os.walk(path, topdown=False):
        Path(directory).rmdir()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(_TEMPORARY)
    try:
        temporary.unlink(missing_ok=True)
        temporary.touch(mode=0o600, exist_ok=False)
        temporary.write_bytes(new.content)
        temporary.chmod(new.permissions)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
