"""The files that a task's commands need in a sparse workspace, besides the bucket's own."""

import functools
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import anyio

from split_merge.git.listing import Listing, lineage
from split_merge.git.store import Store
from split_merge.model.files import as_text

_WORD = re.compile(r"[\w.@+/-]+")
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
# An import, or `python -m`, names a file without its ending.
_ENDINGS = ("", ".py", "/__init__.py", "/__main__.py", ".json", ".js", ".cjs", ".mjs", ".ts")


class SupportFiles:
    """Finds configuration, the scripts that commands name, and the files that those in turn name or link to.

    A tool that lacks its configuration silently uses its defaults, so it is safer to include too many files.
    """

    def __init__(self, store: Store, listing: Listing, commands: Iterable[Sequence[str]]) -> None:
        self._store, self._listing = store, listing
        self._words = [word for command in commands for word in command]
        self._needs: dict[str, set[str]] = {}
        """For each file that has been scanned, the files that it names or links to."""
        self._resolved: dict[tuple[str, str], tuple[str, ...]] = {}
        self._lock = anyio.Lock()

    async def of(self, owned: Collection[str]) -> set[str]:
        """Return the tracked files to check out along with a bucket's `owned` files."""
        found = self._listing.configuration_above(owned) | self._named_by_commands
        new = found if self._words else set()
        while new:
            # Several workspaces are made concurrently, and without the lock each would scan the same files.
            async with self._lock:
                await self._scan(new - self._needs.keys())
            new = {needed for path in new for needed in self._needs.get(path, ())} - found
            found |= new
        return found

    @functools.cached_property
    def _named_by_commands(self) -> set[str]:
        names = {name for word in self._words for name in (word, word.partition("=")[2], *_names_in(word))}
        return {path for name in names for path in self._resolve(name, "", directories=True)}

    async def _scan(self, paths: Collection[str]) -> None:
        """Read these files, and note in `_needs` which files each of them names or links to."""
        tracked = self._listing.entries
        entries = {path: tracked[path] for path in paths if tracked[path].mode != "160000"}
        if not entries:
            return
        blobs = self._store.contents(entry.oid for entry in entries.values())
        texts = {oid: as_text(content) async for oid, _, content in blobs}
        for path, entry in entries.items():
            text, directory = texts[entry.oid], posixpath.dirname(path)
            if entry.is_link:
                self._needs[path] = set(self._resolve(text, directory, directories=True))
            else:
                self._needs[path] = self._files_named_in(text, directory)

    def _files_named_in(self, text: str, directory: str) -> set[str]:
        """Return the tracked files that a text names, relative either to its own directory or to the root."""
        files: set[str] = set()
        for name in _names_in(text):
            for start in (directory, ""):
                if (name, start) not in self._resolved:
                    self._resolved[name, start] = tuple(self._resolve(name, start))
                files.update(self._resolved[name, start])
        return files

    def _resolve(self, name: str, start: str, *, directories: bool = False) -> Iterator[str]:
        """Yield the tracked files that a path or a dotted module name may mean, seen from the directory `start`.

        Any symbolic link on the way is included. With `directories`, a directory's name means all of its files.
        """
        entries = self._listing.entries
        path = posixpath.normpath(posixpath.join(start, name))
        for stem in {path, posixpath.join(start, name.strip(".").replace(".", "/"))}:
            yield from (stem + ending for ending in _ENDINGS if stem + ending in entries)
        yield from (above for above in lineage(path)[1:] if above in entries and entries[above].is_link)
        if directories and path != "." and path in self._listing.directories:
            yield from (file for file in entries if file.startswith(f"{path}/"))


def _names_in(text: str) -> set[str]:
    """Return the words that could be paths. A leading / is dropped, as after the variable in `$DIR/lib.sh`."""
    return {name.lstrip("/") for name in (*_WORD.findall(text), *_QUOTED.findall(text))}
