"""Reads and writes a workspace's files without following symbolic links."""

import contextlib
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from split_merge.git.checkout import behind_link
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob
from split_merge.process import janitor

Overlay = Mapping[str, Blob | None]
"""Edits to lay over the commit, by path. None deletes a file."""


def deletions_first(files: Overlay) -> list[tuple[str, Blob | None]]:
    """Put edits in an order in which a file can become a directory, and a directory a file."""
    return sorted(files.items(), key=lambda edit: edit[1] is not None)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        janitor.remove(str(path))
        if path.exists():
            raise PermissionError(f"{path} cannot be removed.")
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def link_tree(source: Path, target: Path) -> None:
    """Fill `target` with hard links to the files of a work tree, leaving out its `.git`."""
    ignore = shutil.ignore_patterns(".git")
    shutil.copytree(source, target, symlinks=True, ignore=ignore, copy_function=os.link, dirs_exist_ok=True)


def write_blob(root: Path, path: str, blob: Blob | None) -> None:
    """Replace whatever is at a path with a blob. If the blob is None, only remove what is there."""
    file = root / path
    if behind_link(file.parent):
        raise RunnerError("damaged_file", f"{path} now lies behind a link.")
    remove(file)
    if blob:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(blob.content)
        file.chmod(int(blob.mode[-3:], 8))


def read_blob(root: Path, path: str) -> Blob | None:
    """Read a file, or return None if it does not exist.

    No link is followed, so a file outside the workspace cannot be passed off as an edit.
    """
    file = root / path
    try:
        if behind_link(file) or not stat.S_ISREG((status := file.lstat()).st_mode):
            raise RunnerError("damaged_file", f"{path} is no longer a regular file, or now lies behind a link.")
        if status.st_size > limits.FILE_BYTES:
            raise RunnerError("too_large", f"{path} grew past {limits.FILE_BYTES:,} bytes.")
        return Blob(file.read_bytes(), "100755" if status.st_mode & stat.S_IXUSR else "100644")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        raise RunnerError("damaged_file", f"{path} can no longer be read.") from None
