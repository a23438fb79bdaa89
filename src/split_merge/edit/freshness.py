"""Tells whether the files that a subagent read have changed, and so whether its cached work can still be offered.

A file counts as unchanged if this task's own work led from the version that was read to today's version, as when an
import was repaired or has landed. A file that was edited afresh, or changed by anyone else, counts as changed.

A *version* is the id that git gives a file's content, or an empty string for a file that does not exist.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping

from split_merge.cache.keys import TaskCache
from split_merge.context import RunContext
from split_merge.drivers.job import View
from split_merge.drivers.lookups import repeat
from split_merge.drivers.tools.errors import ToolError
from split_merge.edit.tree import Files
from split_merge.git.store import Entry
from split_merge.model.files import Blob
from split_merge.model.finding import Lookup
from split_merge.model.stored import StoredHistory, StoredLookup
from split_merge.model.values import fingerprint

_MOST_ANCESTORS = 50


class Freshness:
    def __init__(self, context: RunContext, cache: TaskCache, tracked: Mapping[str, Entry]) -> None:
        self._context, self._cache, self._tracked = context, cache, tracked
        self._repeated: dict[tuple[str, str], StoredLookup] = {}

    def version_of(self, blob: Blob | None) -> str:
        if not blob:
            return ""
        git_object = b"blob %d\0%s" % (len(blob.content), blob.content)
        return hashlib.new(self._context.repo.checkout.object_format, git_object).hexdigest()

    def versions_of(self, files: Files) -> dict[str, str]:
        """Return the version of each file that exists, by path."""
        return {path: self.version_of(blob) for path, blob in files.items() if blob}

    def committed_version(self, path: str) -> str:
        """Return a file's version in the start commit, which is known without reading the file."""
        return self._tracked[path].oid if path in self._tracked else ""

    def descends_from(self, path: str, version: str, ancestor: str) -> bool:
        """Whether a version is the same as an earlier version, or was made from it by this task."""
        return version == ancestor or ancestor in self._ancestors(path, version)

    def record_successors(self, old: Files, new: Files) -> None:
        """Record that this task has made the files `new` from the files `old`."""
        if not self._cache.enabled:
            return
        for path, blob in new.items():
            if not blob or not old.get(path) or blob == old[path]:
                continue
            parent, child = self.version_of(old[path]), self.version_of(blob)
            known = self._ancestors(path, child)
            ancestors = tuple(dict.fromkeys([parent, *self._ancestors(path, parent), *known]))[:_MOST_ANCESTORS]
            if set(ancestors) != set(known):
                self._cache.put(["history", path, child], StoredHistory(versions=ancestors))

    async def snapshot(
        self, lookups: Iterable[Lookup | StoredLookup], ignoring: Collection[str] = ()
    ) -> tuple[StoredLookup, ...]:
        """Repeat a subagent's look-ups on the start commit, for the cache. Reads of files in `ignoring` are skipped."""
        if not self._cache.enabled:
            return ()
        seen = []
        for tool, arguments in dict.fromkeys((lookup.tool, lookup.arguments) for lookup in lookups):
            if _path_read_by(arguments) not in ignoring:
                seen.append(await self._repeat(tool, arguments))
        return tuple(seen)

    async def lookups_unchanged(self, snapshot: Iterable[StoredLookup]) -> bool:
        """Whether every look-up finds today what it found then, apart from this task's own work."""
        for seen in snapshot:
            if self._changed_only_by_this_task(seen):
                continue
            if (await self._repeat(seen.tool, seen.arguments)).digest != seen.digest:
                return False
        return True

    def _changed_only_by_this_task(self, seen: StoredLookup) -> bool:
        changed = {path: version for path, version in seen.files if version != self.committed_version(path)}
        if not changed:
            return False
        return all(self.descends_from(path, self.committed_version(path), old) for path, old in changed.items())

    async def _repeat(self, tool: str, arguments: str) -> StoredLookup:
        """Return a digest of what a look-up finds in the start commit, and the versions of the files that it finds."""
        key = tool, arguments
        if key in self._repeated:
            return self._repeated[key]
        try:
            result = await repeat(View(self._context.workspaces), Lookup(tool=tool, arguments=arguments))
        except ToolError as error:
            result = str(error)
        paths = {_path_read_by(arguments)} if tool == "Read" else {line.split(":")[0] for line in result.split("\n")}
        files = tuple((path, self.committed_version(path)) for path in sorted(paths) if path in self._tracked)
        self._repeated[key] = StoredLookup(tool=tool, arguments=arguments, digest=fingerprint(result), files=files)
        return self._repeated[key]

    def _ancestors(self, path: str, version: str) -> tuple[str, ...]:
        stored = self._cache.get(["history", path, version], StoredHistory)
        return stored.versions if stored else ()


def _path_read_by(arguments: str) -> str:
    """Return the file that the arguments of the tool Read name, or an empty string for another tool's arguments."""
    try:
        return str(json.loads(arguments)["file_path"])
    except (ValueError, TypeError, KeyError):
        return ""
