"""A private copy of the snapshot, for one attempt at a time.

Its `.git` is there for the tools that expect one, and is made anew for each attempt. What changed is asked of a second
git directory outside it, so a subagent that commits, or edits the index, hides nothing.
"""

import contextlib
import copy
import hashlib
import os
import posixpath
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import anyio

from split_merge.git.checkout import behind_link
from split_merge.git.command import (
    GitError,
    file_command,
    make_repository,
    nul_separated,
    object_command,
)
from split_merge.git.forms import Form
from split_merge.git.listing import lineage
from split_merge.git.skips import by_name_and_mode
from split_merge.git.store import Entry
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob
from split_merge.process.child import run_child
from split_merge.workspaces.blueprint import Blueprint
from split_merge.workspaces.dot_git import copy_settings, restore
from split_merge.workspaces.files import Overlay, deletions_first, link_tree, read_blob, remove, write_blob

# A new .gitignore could ignore itself. Only one in a hidden directory may, as those of .venv and .ruff_cache do.
_IGNORING = ("--exclude-standard", "--exclude=!.gitignore", "--exclude=**/.*/.gitignore")


class _EditsCommit(NamedTuple):
    """A commit that lays edits over its parent."""

    parent: str
    commit: str
    edits: Overlay


class Workspace:
    """Blobs go in and come out as git stores them. On disk they have the checkout's line endings and encodings."""

    def __init__(self, blueprint: Blueprint, home: Path) -> None:
        self._blueprint, self._store = blueprint, blueprint.repo.store
        self._place_in(home)
        self._laid: Overlay = {}
        self._forms: Mapping[str, Form] = {}
        self._as_stored: set[str] = set()
        self._used = False
        self._last = _EditsCommit("", "", {})
        self.lock_files: Overlay = {}
        """The lock files that `setup` changed or created, as it left them. A reset puts the tracked ones back."""
        self._kept: set[str] = set()
        self._shared: set[str] = set()
        """The directories that `setup` made and that also hold subagents' files."""
        self._blind_spots: set[str] = set()
        self._imported: dict[tuple[str, Blob], bytes] = {}
        self._set_up_git: Path | None = None
        self.root.mkdir(parents=True)
        make_repository(self._control, borrowing=self._store.path, object_format=self._store.checkout.object_format)
        (self._control / "info/exclude").write_bytes(blueprint.settings.excludes)

    def _place_in(self, home: Path) -> None:
        """Everything under `open` is a command's to write. The rest of `home` is ours alone."""
        self.home = home
        self.root = home / "open/work"
        self.temporary = home / "open/tmp"
        self._control = home / "git"
        self._git = self._store.git.private(self._control, self.root)

    async def copy_to(self, home: Path) -> Self:
        """Copy the workspace with all that `setup` installed. No file is shared, since tools write in place."""
        argv = ["cp", "-a", f"{self.home}/.", str(home)]
        finished = await run_child(argv, cwd=home, env={"PATH": self._git.env["PATH"]})
        if not finished.ok:
            raise RunnerError("system", f"A workspace could not be copied. {finished.explain('cp')}")
        twin = copy.copy(self)
        twin._place_in(home)
        twin._kept, twin._shared, twin._blind_spots = set(self._kept), set(self._shared), set(self._blind_spots)
        twin._imported = dict(self._imported)
        twin._set_up_git = self._set_up_git and twin._control / self._set_up_git.name
        # Otherwise git would write every file again, and build tools would take them all for changed.
        await twin._git("update-index", "-q", "--ignore-submodules", "--refresh")
        return twin

    async def link_to(self, home: Path) -> Self:
        """Make a workspace whose files are hard links to these, which is far quicker than checking them out.

        git and `write` replace a file rather than write into it, so they never change the original through a link.
        """
        twin = type(self)(self._blueprint, home)
        await anyio.to_thread.run_sync(link_tree, self.root, twin.root)
        shutil.copy2(self._control / "index", twin._control / "index")
        # Each new link changes a file's ctime, which would make git read every file again.
        twin._git = twin._git.with_config([("core.trustctime", "false")])
        return twin

    def unlink_from_original(self, paths: Collection[str]) -> None:
        """Replace hard links by copies, so that writing into these files cannot reach another workspace."""
        for path in paths:
            if blob := read_blob(self.root, path):
                write_blob(self.root, path, blob)

    def move_to(self, blueprint: Blueprint) -> None:
        """Have the next reset check out another commit, and keep what `setup` installed."""
        if blueprint is not self._blueprint:
            self._stop_keeping(blueprint.entries.keys() - self._blueprint.entries.keys())
            self._blueprint, self._blind_spots = blueprint, set()

    async def reset(
        self, only: Collection[str] | None = None, writable: Collection[str] = (), under: Overlay | None = None
    ) -> None:
        """Hold exactly the commit, or `only` these of its files, and what `keep_untracked` kept.

        `under` are edits to count as part of the commit, so that git rewrites only those that differ from last time.
        `writable` are the paths that will be edited. Raises `OSError` or `GitError` if beyond repair.
        """
        if not self._is_intact():
            raise FileNotFoundError(f"The workspace {self.root} is gone.")
        blueprint, under = self._blueprint, under or {}
        commit, head, converted = blueprint.commit, blueprint.repo.head or blueprint.repo.commit, blueprint.converted
        entries = blueprint.entries
        if only is not None:
            entries = {path: entries[path] for path in {*only, *await blueprint.support.of(only)} if path in entries}
            converted = {path: converted[path] for path in entries if path in converted}
            head = await self._commit_of(entries)
            commit = await self._commit_of({**entries, **converted}) if converted else head
        self._use_forms(await blueprint.forms_with([*writable, *under]))
        commit = await self._commit_with(commit, under) if under else commit
        self._stop_keeping([*writable, *under])
        await self._check_out(commit)
        if only is not None or not self._blind_spots:
            self._blind_spots = {path for path, entry in entries.items() if entry.mode == "160000"} | _dot_gits(entries)
        self._blind_spots |= _dot_gits(under)
        await self._make_dot_git(head, [path for path in converted if path not in under])

    def lay(self, overlay: Overlay) -> None:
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

    def read(self, paths: Collection[str]) -> dict[str, Blob | None]:
        """These files as git would store them."""
        found = {path: None if self._became_directory(path, paths) else read_blob(self.root, path) for path in paths}
        for path, blob in found.items():
            if blob and path in self._forms and path not in self._as_stored:
                found[path] = Blob(self._forms[path].stored(blob.content), blob.mode)
        return found

    def write(self, files: Overlay) -> None:
        """Write files, given as git stores them, with the checkout's line endings and encodings."""
        for path, blob in deletions_first(files):
            content = self._forms[path].checked_out(blob.content) if blob and path in self._forms else None
            write_blob(self.root, path, Blob(content, blob.mode) if blob and content is not None else blob)
            if blob and content is None:
                self._as_stored.add(path)
            else:
                self._as_stored.discard(path)

    @contextlib.contextmanager
    def stored_form(self, paths: Collection[str]) -> Iterator[None]:
        """Hold these files as git stores them for a while, so that they match a subagent's prompt and hashes."""
        converted = [path for path in paths if path in self._forms]
        for path, blob in self.read(converted).items():
            write_blob(self.root, path, blob)
        self._as_stored.update(converted)
        try:
            yield
        finally:
            for path in converted:
                # Whoever reads a damaged file next reports it.
                with contextlib.suppress(RunnerError, OSError):
                    self.write(self.read([path]))

    async def read_changed(self) -> Overlay:
        """Every file that was written to, as git would store it."""
        paths = await self.touched()
        self._use_forms(await self._blueprint.forms_with(paths))
        return self.read(paths)

    async def put_back(self, paths: Collection[str]) -> None:
        """Undo what was done to these files since `lay`."""
        await self._check_out_again([path for path in paths if path not in self._laid])
        self.write({path: self._laid[path] for path in paths if path in self._laid})

    async def keep_untracked(self) -> None:
        """Take what `setup` installed as part of the workspace: no reset removes it, and it is nobody's edit."""
        # What lies in a new directory, such as a node_modules that nobody ignores, is not the project's.
        installed = await self._untracked() | self._hidden_from_git()
        locks = (
            path for path in await self._changed() | self._laid.keys() if by_name_and_mode(path, "") == "lock_file"
        )
        written = self.read([path for path in locks if installed.isdisjoint(lineage(path)[1:])])
        self.lock_files = {path: blob for path, blob in written.items() if blob != self._laid.get(path, ...)}
        self._kept = installed
        if self._is_directory(".git"):
            self._set_up_git = (self.root / ".git").rename(self._control / "after-setup")

    @property
    def installed(self) -> list[str]:
        """The directories that `setup` made."""
        return list(filter(self._is_directory, self._kept))

    async def touched(self) -> set[str]:
        """Every path that was changed, deleted or added since the reset, unless the snapshot's rules ignore it."""
        if not self._is_intact():
            raise RunnerError("out_of_bucket", "It deleted or replaced its whole workspace.")
        paths = await self._changed()
        if rules := [path for path in paths if posixpath.basename(path) == ".gitignore"]:
            edited = self.read(rules)
            await self._check_out_again(rules)
            paths = {*rules, *await self._changed()}
            self.write(edited)
        return paths | self._hidden_from_git()

    def _use_forms(self, forms: Mapping[str, Form]) -> None:
        self._forms, self._as_stored = forms, set()

    def _became_directory(self, path: str, others: Collection[str]) -> bool:
        """Whether a file has made way for a directory of other files that are read with it, or were laid."""
        file = self.root / path
        if not os.path.isdir(file) or behind_link(file):  # noqa: PTH112 - `is_dir` raises for what is unreadable.
            return False
        return any(other.startswith(f"{path}/") for other in (*others, *self._laid))

    async def _check_out_again(self, paths: Collection[str]) -> None:
        self.write(dict.fromkeys(paths))
        # It fails for a file that the commit does not have, which rightly stays away.
        with contextlib.suppress(GitError):
            await self._git("checkout-index", "-z", "--stdin", stdin=nul_separated(paths))

    async def _check_out(self, commit: str) -> None:
        if self._used:
            # Links go first: git would take a directory that was moved and linked to for one that is in place.
            for path in (".git", *self._hidden_from_git(), *(await self._untracked() - self._kept)):
                remove(self.root / path)
        self._used = True
        await self._git.with_config([("checkout.workers", "0")])("read-tree", "--reset", "-u", commit)
        remove(self.temporary)
        self.temporary.mkdir()

    async def _make_dot_git(self, head: str, converted: Collection[str]) -> None:
        dot_git, stored = self.root / ".git", self._blueprint.entries
        make_repository(dot_git, borrowing=self._control, object_format=self._store.checkout.object_format)
        copy_settings(dot_git, self._blueprint.settings, head)
        shutil.copy2(self._control / "index", dot_git / "index")
        if converted:
            git = self._git.private(dot_git, self.root)
            await git.add_to_index({path: stored[path] for path in converted})
            await git("update-index", "-q", "--refresh")
        # This comes last: git must not run here with settings that a command wrote.
        if self._set_up_git:
            restore(dot_git, self._set_up_git)

    async def _commit_of(self, entries: Mapping[str, Entry]) -> str:
        """A commit of only these files. It follows the repository's, so `git log` and `git describe` work."""
        files = (object_command(path, entry.mode, entry.oid) for path, entry in entries.items())
        return await self._git.import_commit(self._blueprint.repo.commit, [b"deleteall\n", *files])

    async def _commit_with(self, parent: str, under: Overlay) -> str:
        """Commit these edits on `parent`. If they include the previous call's edits, build on that call's commit."""
        start, had = self._last.commit, self._last.edits
        if parent != self._last.parent or not had.keys() <= under.keys():
            start, had = parent, {}
        new = [
            self._file_command(path, blob) for path, blob in deletions_first(under) if had.get(path, ...) is not blob
        ]
        if new:
            start = await self._git.with_config([("core.compression", "0")]).import_commit(start, new, "--depth=0")
        self._last = _EditsCommit(parent, start, under)
        return start

    def distance(self, under: Overlay) -> int:
        """About how many files a reset to these edits would write or remove."""
        return len(self._last.edits.keys() ^ under.keys())

    def _file_command(self, path: str, blob: Blob | None) -> bytes:
        """Tell `git fast-import` of a file in the checkout's form: in full the first time, and by its id after that."""
        if not blob:
            return file_command(path, None)
        if (path, blob) in self._imported:
            return self._imported[path, blob]
        content = (path in self._forms and self._forms[path].checked_out(blob.content)) or blob.content
        oid = hashlib.new(self._store.checkout.object_format, b"blob %d\0%s" % (len(content), content)).hexdigest()
        self._imported[path, blob] = object_command(path, blob.mode, oid)
        return file_command(path, Blob(content, blob.mode))

    def _stop_keeping(self, paths: Collection[str]) -> None:
        """Make resets restore these paths, even inside a directory that `setup` made."""
        if not self._kept:
            return
        for path in paths:
            for directory in reversed(lineage(path)[1:-1]):
                if directory in self._kept and self._is_directory(directory):
                    self._kept = self._kept - {directory} | set(self._inside(directory))
                    self._shared.add(directory)
            self._kept.discard(path)

    def _is_directory(self, path: str) -> bool:
        return (self.root / path).is_dir() and not behind_link(self.root / path)

    def _inside(self, directory: str) -> list[str]:
        return [f"{directory}/{child.name}" for child in (self.root / directory).iterdir()]

    def _is_intact(self) -> bool:
        return all(path.is_dir() and not behind_link(path) for path in (self.root, self._control))

    async def _changed(self) -> set[str]:
        paths = await self._git.records("ls-files", "-z", "--modified", "--others", *_IGNORING)
        return {path for path in paths if self._kept.isdisjoint(lineage(path))}

    async def _untracked(self) -> set[str]:
        paths = await self._git.records("ls-files", "-z", "--others", "--directory")
        return set(self._look_into_shared(path.removesuffix("/") for path in paths))

    def _look_into_shared(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if path in self._shared and self._is_directory(path):
                yield from self._look_into_shared(self._inside(path))
            else:
                yield path

    def _hidden_from_git(self) -> set[str]:
        """Find files that have appeared where git does not look: in a submodule, or in a nested `.git`."""
        there = (path for path in self._blind_spots if os.path.lexists(f"{self.root}/{path}"))
        filled = (path for path in there if path.endswith("/.git") or any((self.root / path).glob("*")))
        return {path for path in filled if not behind_link((self.root / path).parent)} - self._kept


def _dot_gits(paths: Iterable[str]) -> set[str]:
    """List the `.git` of each directory above these files. git never looks at such a path."""
    directories = {path.rpartition("/")[0] for path in paths}
    return {f"{above}/.git" for directory in directories for above in lineage(directory)[:-1]}
