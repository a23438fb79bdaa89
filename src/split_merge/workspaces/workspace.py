"""A private copy of the snapshot, for one attempt at a time.

Its `.git` is there for the tools that expect one, and is made anew for each attempt. What changed is asked of a second
git directory outside it, so a subagent that commits, or edits the index, hides nothing.
"""

import contextlib
import os
import posixpath
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from split_merge.git.checkout import behind_link
from split_merge.git.command import commit_stream, make_repository, quoted
from split_merge.git.forms import Form
from split_merge.git.listing import lineage
from split_merge.git.store import Entry, Store
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob
from split_merge.process import janitor

# A new .gitignore could ignore itself. Only one in a hidden directory may, as those of .venv and .ruff_cache do.
_IGNORING = ("--exclude-standard", "--exclude=!.gitignore", "--exclude=**/.*/.gitignore")


class Workspace:
    def __init__(self, store: Store, home: Path) -> None:
        self.root, self.temporary = home / "work", home / "tmp"
        self._store, self._control = store, home / "git"
        self._git = store.git.private(self._control, self.root)
        self._commit: str | None = None
        self._kept: set[str] = set()
        self._blind_spots: list[str] = []
        self._forms: Mapping[str, Form] = {}
        self._as_stored: set[str] = set()
        self.root.mkdir()
        make_repository(self._control, borrowing=store.path, object_format=store.checkout.object_format)

    async def reset(self, commit: str) -> None:
        """Hold exactly `commit`, and what `keep_untracked` kept. Raises `OSError` or `GitError` if beyond repair."""
        if not self._stands():
            raise FileNotFoundError(f"The workspace {self.root} is gone.")
        visible = self.root / ".git"
        self._as_stored = set()
        if commit == self._commit:
            # Links go first: git would take a directory that was moved and linked to for one that is in place.
            for path in (".git", *self._unseen(), *(await self._untracked() - self._kept)):
                _remove(self.root / path)
        else:
            for leftover in (*self.root.iterdir(), self._control / "index"):
                _remove(leftover)
        await self._git.with_config([("checkout.workers", "0")])("read-tree", "--reset", "-u", commit)
        if commit != self._commit:
            self._commit, self._kept, self._blind_spots = commit, set(), list(_blind_spots(self.root))
        _remove(self.temporary)
        self.temporary.mkdir()
        make_repository(visible, borrowing=self._control, object_format=self._store.checkout.object_format)
        (visible / "HEAD").write_text(f"{commit}\n")
        shutil.copy2(self._control / "index", visible / "index")

    async def reset_to_files(self, entries: Mapping[str, Entry]) -> None:
        files = (b"M %s %s %s\n" % (e.mode.encode(), e.oid.encode(), quoted(path)) for path, e in entries.items())
        stream = commit_stream(files) + b"get-mark :1\n"
        await self.reset(await self._git.line("fast-import", "--quiet", "--force", stdin=stream))

    async def keep_untracked(self) -> None:
        """Take what `setup` installed as part of the workspace: no reset removes it, and it is nobody's edit."""
        self._kept = await self._untracked() | self._unseen()

    async def touched(self) -> set[str]:
        """Every path that was changed, deleted or added since the reset, unless the snapshot's rules ignore it."""
        if not self._stands():
            raise RunnerError("out_of_bucket", "It deleted or replaced its whole workspace.")
        paths = await self._changed()
        if rules := [path for path in paths if posixpath.basename(path) == ".gitignore"]:
            edited = self.read(rules)
            self.write(dict.fromkeys(rules))
            await self._git.maybe("checkout-index", "--", *rules)
            paths = {*rules, *await self._changed()}
            self.write(edited)
        return paths | self._unseen()

    def read(self, paths: Collection[str]) -> dict[str, Blob | None]:
        """These files as git would store them."""
        found = {path: read_blob(self.root, path) for path in paths}
        for path, blob in found.items():
            if blob and path in self._forms and path not in self._as_stored:
                found[path] = Blob(self._forms[path].stored(blob.content), blob.mode)
        return found

    def write(self, files: Mapping[str, Blob | None]) -> None:
        """Write files, given as git stores them, with the checkout's line endings and encodings."""
        for path, blob in files.items():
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

    def _put(self, path: str, blob: Blob | None) -> None:
        file = self.root / path
        if behind_link(file.parent):
            raise RunnerError("damaged_file", f"{path} now lies behind a link.")
        _remove(file)
        if blob:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(blob.content)
            file.chmod(int(blob.mode[-3:], 8))

    def _stands(self) -> bool:
        return all(path.is_dir() and not behind_link(path) for path in (self.root, self._control))

    async def _changed(self) -> set[str]:
        paths = await self._git.records("ls-files", "-z", "--modified", "--others", *_IGNORING)
        return {path for path in paths if self._kept.isdisjoint(lineage(path))}

    async def _untracked(self) -> set[str]:
        return {path.removesuffix("/") for path in await self._git.records("ls-files", "-z", "--others", "--directory")}

    def _unseen(self) -> set[str]:
        """What has appeared where git does not look."""
        there = (path for path in self._blind_spots if os.path.lexists(f"{self.root}/{path}"))
        filled = (path for path in there if path.endswith("/.git") or any((self.root / path).glob("*")))
        return {path for path in filled if not behind_link((self.root / path).parent)} - self._kept


def _blind_spots(root: Path) -> Iterator[str]:
    """In a fresh checkout: the `.git` of each directory, and the empty directories, which stand for submodules."""
    for directory, directories, files in os.walk(root):
        if path := directory[len(str(root)) + 1 :]:
            yield f"{path}/.git" if directories or files else path


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        janitor.remove(str(path))
        if path.exists():
            raise PermissionError(f"{path} cannot be removed.")
    else:
        path.unlink(missing_ok=True)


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
