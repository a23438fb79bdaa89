"""Reading and writing a workspace's files without following links, and in the form that the checkout has."""

import contextlib
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from split_merge.git.checkout import behind_link
from split_merge.git.forms import Form
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob
from split_merge.process import janitor

Overlay = Mapping[str, Blob | None]
"""Edits to lay over the commit, by path. None deletes a file."""


class BaseWorkspace(ABC):
    """Blobs go in and come out as git stores them. On disk they have the checkout's line endings and encodings."""

    def __init__(self, home: Path) -> None:
        self._place_in(home)
        self._laid: Mapping[str, Blob | None] = {}
        self._forms: Mapping[str, Form] = {}
        self._as_stored: set[str] = set()

    def _place_in(self, home: Path) -> None:
        """Everything under `open` is a command's to write. The rest of `home` is ours alone."""
        self.home = home
        self.root = home / "open/work"
        self.temporary = home / "open/tmp"

    @abstractmethod
    async def touched(self) -> set[str]:
        """The paths that were written to, but perhaps for those that `lay` wrote."""

    def lay(self, overlay: Mapping[str, Blob | None]) -> None:
        """Write the files that a subagent or a command is to start from."""
        self._laid = overlay
        self.write(overlay)

    async def changed(self) -> set[str]:
        """Every path that is no longer as it was after `lay`."""
        changed = await self.touched() - self._laid.keys()
        for path, blob in self._laid.items():
            with contextlib.suppress(RunnerError):
                if self.read([path])[path] == blob:
                    continue
            changed.add(path)
        return changed

    def use_forms(self, forms: Mapping[str, Form]) -> None:
        self._forms, self._as_stored = forms, set()

    def read(self, paths: Collection[str]) -> dict[str, Blob | None]:
        """These files as git would store them."""
        found = {path: None if self._became_directory(path, paths) else read_blob(self.root, path) for path in paths}
        for path, blob in found.items():
            if blob and path in self._forms and path not in self._as_stored:
                found[path] = Blob(self._forms[path].stored(blob.content), blob.mode)
        return found

    def write(self, files: Mapping[str, Blob | None]) -> None:
        """Write files, given as git stores them, with the checkout's line endings and encodings."""
        for path, blob in deletions_first(files):
            content = self._forms[path].checked_out(blob.content) if blob and path in self._forms else None
            self._put(path, Blob(content, blob.mode) if blob and content is not None else blob)
            if blob and content is None:
                self._as_stored.add(path)
            else:
                self._as_stored.discard(path)

    @contextlib.contextmanager
    def stored_form(self, paths: Collection[str]) -> Iterator[None]:
        """Hold these files as git stores them for a while, so that they match a subagent's prompt and hashes."""
        converted = [path for path in paths if path in self._forms]
        for path, blob in self.read(converted).items():
            self._put(path, blob)
        self._as_stored.update(converted)
        try:
            yield
        finally:
            for path in converted:
                # Whoever reads a damaged file next reports it.
                with contextlib.suppress(RunnerError, OSError):
                    self.write(self.read([path]))

    def _became_directory(self, path: str, others: Collection[str]) -> bool:
        """Whether a file has made way for a directory of other files that are read with it, or were laid."""
        file = self.root / path
        if not os.path.isdir(file) or behind_link(file):  # noqa: PTH112 - `is_dir` raises for what is unreadable.
            return False
        return any(other.startswith(f"{path}/") for other in (*others, *self._laid))

    def _put(self, path: str, blob: Blob | None) -> None:
        file = self.root / path
        if behind_link(file.parent):
            raise RunnerError("damaged_file", f"{path} now lies behind a link.")
        remove(file)
        if blob:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(blob.content)
            file.chmod(int(blob.mode[-3:], 8))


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


def read_blob(root: Path, path: str) -> Blob | None:
    """What stands at an owned path. No link is followed, so nothing from outside can be passed off as an edit."""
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
