"""A private copy of a commit's files, for one attempt or check at a time.

The tree's own `.git` is only for the tools that expect one, and is made anew for each attempt. Changes are found with a
second git directory, outside the tree, so a subagent cannot hide an edit by committing it or by altering the index.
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

# A new .gitignore could hide itself from git. That is allowed only in a hidden directory, such as .venv or .ruff_cache.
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
        """The uncommitted edits that the current user of the workspace started from."""
        self._forms: Mapping[str, Form] = {}
        self._as_stored: set[str] = set()
        """The files that are on disk in their stored form, and so must not be converted when they are read."""
        self._used = False
        self._last_edits_commit = _EditsCommit("", "", {})
        self.lock_files: Overlay = {}
        """The lock files that `setup` changed or created, as it left them. A reset puts the tracked ones back."""
        self._kept: set[str] = set()
        """The files and directories that `setup` made, which a reset leaves alone."""
        self._mixed_directories: set[str] = set()
        """The directories that `setup` made and that also hold subagents' files."""
        self._blind_spots: set[str] = set()
        """The paths in which git reports no new file: submodules, and any `.git` in a subdirectory."""
        self._imported: dict[tuple[str, Blob], bytes] = {}
        """A short `git fast-import` command for each file whose content git has already been given."""
        self._set_up_git: Path | None = None
        """Where the `.git` that `setup` left is saved."""
        self.root.mkdir(parents=True)
        make_repository(
            self._private_git_dir, borrowing=self._store.path, object_format=self._store.checkout.object_format
        )
        (self._private_git_dir / "info/exclude").write_bytes(blueprint.settings.excludes)

    def _place_in(self, home: Path) -> None:
        """Set the workspace's paths. Commands may write under `home/open`, and nowhere else in `home`."""
        self.home = home
        self.root = home / "open/work"
        self.temporary = home / "open/tmp"
        self._private_git_dir = home / "git"
        self._git = self._store.git.private(self._private_git_dir, self.root)

    async def copy_to(self, home: Path) -> Self:
        """Copy the workspace with all that `setup` installed. No file is shared, since tools write in place."""
        argv = ["cp", "-a", f"{self.home}/.", str(home)]
        finished = await run_child(argv, cwd=home, env={"PATH": self._git.env["PATH"]})
        if not finished.ok:
            raise RunnerError("system", f"A workspace could not be copied. {finished.explain('cp')}")
        twin = copy.copy(self)
        twin._place_in(home)
        twin._kept = set(self._kept)
        twin._mixed_directories = set(self._mixed_directories)
        twin._blind_spots = set(self._blind_spots)
        twin._imported = dict(self._imported)
        if self._set_up_git:
            twin._set_up_git = twin._private_git_dir / self._set_up_git.name
        # Otherwise git would write every file again, and build tools would take them all for changed.
        await twin._git("update-index", "-q", "--ignore-submodules", "--refresh")
        return twin

    async def link_to(self, home: Path) -> Self:
        """Make a workspace whose files are hard links to these, which is far quicker than checking them out.

        git and `write` replace a file rather than write into it, so they never change the original through a link.
        """
        twin = type(self)(self._blueprint, home)
        await anyio.to_thread.run_sync(link_tree, self.root, twin.root)
        shutil.copy2(self._private_git_dir / "index", twin._private_git_dir / "index")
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
        """Restore the commit's files, or `only` some of them, and remove all else except what `setup` installed.

        `under` are edits to count as part of the commit, so that git rewrites only those that differ from last time.
        `writable` are the paths that will be edited. Raises `OSError` or `GitError` if the workspace is beyond repair.
        """
        if not self._is_intact():
            raise FileNotFoundError(f"The workspace {self.root} is gone.")
        blueprint, under = self._blueprint, under or {}
        # `commit` is what is checked out. `head` is what tools see as HEAD, and has the files in their stored form.
        commit, head = blueprint.commit, blueprint.repo.head or blueprint.repo.commit
        entries, converted = blueprint.entries, blueprint.converted
        if only is not None:
            entries = {path: entries[path] for path in {*only, *await blueprint.support.of(only)} if path in entries}
            converted = {path: converted[path] for path in entries if path in converted}
            head = await self._commit_of(entries)
            commit = await self._commit_of({**entries, **converted}) if converted else head

        self._use_forms(await blueprint.forms_with([*writable, *under]))
        if under:
            commit = await self._commit_with(commit, under)
        self._stop_keeping([*writable, *under])
        await self._check_out(commit)

        if only is not None or not self._blind_spots:
            submodules = {path for path, entry in entries.items() if entry.mode == "160000"}
            self._blind_spots = submodules | _dot_gits(entries)
        self._blind_spots |= _dot_gits(under)
        await self._make_dot_git(head, [path for path in converted if path not in under])

    def lay(self, overlay: Overlay) -> None:
        """Write the files that a subagent or a command is to start from."""
        self._laid = overlay
        self.write(overlay)

    async def changed(self) -> set[str]:
        """Return the paths that have changed since `lay`. Unlike `touched`, this does not count the overlay itself."""
        changed = await self.touched() - self._laid.keys()
        for path, blob in self._laid.items():
            with contextlib.suppress(RunnerError):
                if self.read([path])[path] == blob:
                    continue
            changed.add(path)
        return changed

    def read(self, paths: Collection[str]) -> dict[str, Blob | None]:
        """Read files, and convert them to their stored form. A missing file is None."""
        found = {path: None if self._became_directory(path, paths) else read_blob(self.root, path) for path in paths}
        for path, blob in found.items():
            if blob and path in self._forms and path not in self._as_stored:
                found[path] = Blob(self._forms[path].stored(blob.content), blob.mode)
        return found

    def write(self, files: Overlay) -> None:
        """Write files, given as git stores them, with the checkout's line endings and encodings."""
        for path, blob in deletions_first(files):
            converted = self._in_checkout_form(path, blob) if blob else None
            write_blob(self.root, path, converted or blob)
            if blob and not converted:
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
        """Read every file that has changed since the reset, in its stored form."""
        paths = await self.touched()
        self._use_forms(await self._blueprint.forms_with(paths))
        return self.read(paths)

    async def put_back(self, paths: Collection[str]) -> None:
        """Undo what was done to these files since `lay`."""
        await self._check_out_again([path for path in paths if path not in self._laid])
        self.write({path: self._laid[path] for path in paths if path in self._laid})

    async def keep_untracked(self) -> None:
        """Record what `setup` has installed, so that no reset removes those files and they do not count as edits."""
        installed = await self._untracked() | self._hidden_from_git()
        lock_files = []
        for path in await self._changed() | self._laid.keys():
            # A lock file in a new directory, such as a node_modules that git does not ignore, is a dependency's.
            if by_name_and_mode(path, "") == "lock_file" and installed.isdisjoint(lineage(path)[1:]):
                lock_files.append(path)
        written = self.read(lock_files)
        self.lock_files = {path: blob for path, blob in written.items() if (path, blob) not in self._laid.items()}
        self._kept = installed
        if self._is_directory(".git"):
            self._set_up_git = (self.root / ".git").rename(self._private_git_dir / "after-setup")

    @property
    def installed(self) -> list[str]:
        """The directories that `setup` made."""
        return list(filter(self._is_directory, self._kept))

    async def touched(self) -> set[str]:
        """Return the paths that were changed, deleted or added since the reset, except those that git ignores."""
        if not self._is_intact():
            raise RunnerError("out_of_bucket", "It deleted or replaced its whole workspace.")
        paths = await self._changed()
        if ignore_files := [path for path in paths if posixpath.basename(path) == ".gitignore"]:
            # An edited .gitignore could hide new files, so look again with the commit's version in its place.
            edited = self.read(ignore_files)
            await self._check_out_again(ignore_files)
            paths = {*ignore_files, *await self._changed()}
            self.write(edited)
        return paths | self._hidden_from_git()

    def _in_checkout_form(self, path: str, blob: Blob) -> Blob | None:
        """Convert a stored file to the checkout's form. Return None if the file has to stay as it is stored."""
        content = self._forms[path].checked_out(blob.content) if path in self._forms else None
        return None if content is None else Blob(content, blob.mode)

    def _use_forms(self, forms: Mapping[str, Form]) -> None:
        self._forms, self._as_stored = forms, set()

    def _became_directory(self, path: str, others: Collection[str]) -> bool:
        """Whether a file was replaced by a directory that holds some of `others`, or some of the overlay's files."""
        file = self.root / path
        if not os.path.isdir(file) or behind_link(file):  # noqa: PTH112 - `is_dir` raises for what is unreadable.
            return False
        return any(other.startswith(f"{path}/") for other in (*others, *self._laid))

    async def _check_out_again(self, paths: Collection[str]) -> None:
        self.write(dict.fromkeys(paths))
        # git fails for a file that the commit does not have. Such a file should stay deleted.
        with contextlib.suppress(GitError):
            await self._git("checkout-index", "-z", "--stdin", stdin=nul_separated(paths))

    async def _check_out(self, commit: str) -> None:
        if self._used:
            # Remove new paths first. If a symbolic link has replaced a directory, git would not restore the directory.
            for path in (".git", *self._hidden_from_git(), *(await self._untracked() - self._kept)):
                remove(self.root / path)
        self._used = True
        await self._git.with_config([("checkout.workers", "0")])("read-tree", "--reset", "-u", commit)
        remove(self.temporary)
        self.temporary.mkdir()

    async def _make_dot_git(self, head: str, converted: Collection[str]) -> None:
        """Make the `.git` that tools see. The `converted` files get their stored form in its index."""
        dot_git, stored = self.root / ".git", self._blueprint.entries
        make_repository(dot_git, borrowing=self._private_git_dir, object_format=self._store.checkout.object_format)
        copy_settings(dot_git, self._blueprint.settings, head)
        shutil.copy2(self._private_git_dir / "index", dot_git / "index")
        if converted:
            git = self._git.private(dot_git, self.root)
            await git.add_to_index({path: stored[path] for path in converted})
            await git("update-index", "-q", "--refresh")
        # This comes last: git must not run here with settings that a command wrote.
        if self._set_up_git:
            restore(dot_git, self._set_up_git)

    async def _commit_of(self, entries: Mapping[str, Entry]) -> str:
        """Commit only these files. The parent is the repository's commit, so `git log` and `git describe` work."""
        files = (object_command(path, entry.mode, entry.oid) for path, entry in entries.items())
        return await self._git.import_commit(self._blueprint.repo.commit, [b"deleteall\n", *files])

    async def _commit_with(self, parent: str, under: Overlay) -> str:
        """Commit these edits on `parent`. If they include the previous call's edits, build on that call's commit."""
        last = self._last_edits_commit
        if parent != last.parent or not last.edits.keys() <= under.keys():
            last = _EditsCommit(parent, parent, {})
        commands = []
        for path, blob in deletions_first(under):
            if path not in last.edits or last.edits[path] is not blob:
                commands.append(self._file_command(path, blob))
        commit = last.commit
        if commands:
            git = self._git.with_config([("core.compression", "0")])
            commit = await git.import_commit(commit, commands, "--depth=0")
        self._last_edits_commit = _EditsCommit(parent, commit, under)
        return commit

    def distance(self, under: Overlay) -> int:
        """Estimate how many files a reset to these edits would write or remove."""
        return len(self._last_edits_commit.edits.keys() ^ under.keys())

    def _file_command(self, path: str, blob: Blob | None) -> bytes:
        """Return the `git fast-import` command for a file: with its content the first time, and by its id later."""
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
                    self._kept = self._kept - {directory} | set(self._children_of(directory))
                    self._mixed_directories.add(directory)
            self._kept.discard(path)

    def _is_directory(self, path: str) -> bool:
        return (self.root / path).is_dir() and not behind_link(self.root / path)

    def _children_of(self, directory: str) -> list[str]:
        return [f"{directory}/{child.name}" for child in (self.root / directory).iterdir()]

    def _is_intact(self) -> bool:
        return all(path.is_dir() and not behind_link(path) for path in (self.root, self._private_git_dir))

    async def _changed(self) -> set[str]:
        """Ask git for the changed and new files, without those that `setup` installed."""
        paths = await self._git.records("ls-files", "-z", "--modified", "--others", *_IGNORING)
        return {path for path in paths if self._kept.isdisjoint(lineage(path))}

    async def _untracked(self) -> set[str]:
        paths = await self._git.records("ls-files", "-z", "--others", "--directory")
        return set(self._expand_mixed_directories(path.removesuffix("/") for path in paths))

    def _expand_mixed_directories(self, paths: Iterable[str]) -> Iterator[str]:
        """Yield the paths, with each mixed directory replaced by its entries, since only some of those are kept."""
        for path in paths:
            if path in self._mixed_directories and self._is_directory(path):
                yield from self._expand_mixed_directories(self._children_of(path))
            else:
                yield path

    def _hidden_from_git(self) -> set[str]:
        """Find files that have appeared where git does not look: in a submodule, or in a nested `.git`."""
        hidden = set()
        for path in self._blind_spots:
            if not os.path.lexists(f"{self.root}/{path}"):
                continue
            # A submodule is checked out as an empty directory.
            has_content = path.endswith("/.git") or any((self.root / path).glob("*"))
            if has_content and not behind_link((self.root / path).parent):
                hidden.add(path)
        return hidden - self._kept


def _dot_gits(paths: Iterable[str]) -> set[str]:
    """List the `.git` of each directory above these files. git never looks at such a path."""
    directories = {path.rpartition("/")[0] for path in paths}
    return {f"{above}/.git" for directory in directories for above in lineage(directory)[:-1]}
