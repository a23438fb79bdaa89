"""Whether what a subagent saw is still there, so that its cached work still fits.

A file counts as unchanged if this task's own work has led from the version that was seen to today's, as it does when
an import is repaired or has landed. A file that was done afresh, or changed by anyone else, does not.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping

from split_merge.cache.keys import TaskCache
from split_merge.context import RunContext
from split_merge.drivers.job import View
from split_merge.drivers.lookups import repeat
from split_merge.drivers.text import ToolError
from split_merge.edit.tree import Files
from split_merge.git.store import Entry
from split_merge.model.files import Blob
from split_merge.model.finding import Lookup
from split_merge.model.stored import Seen, StoredHistory
from split_merge.model.values import fingerprint

_MOST_VERSIONS = 50


class Freshness:
    def __init__(self, context: RunContext, cache: TaskCache, tracked: Mapping[str, Entry]) -> None:
        self._context, self._cache, self._tracked = context, cache, tracked
        self._today: dict[tuple[str, str], Seen] = {}

    def version(self, blob: Blob | None) -> str:
        """Return the id that git gives a file's content, which is known for the commit's files without reading them."""
        if not blob:
            return ""
        stored = b"blob %d\0%s" % (len(blob.content), blob.content)
        return hashlib.new(self._context.repo.checkout.object_format, stored).hexdigest()

    def committed(self, path: str) -> str:
        return self._tracked[path].oid if path in self._tracked else ""

    def follows(self, path: str, seen: str, now: str) -> bool:
        """Whether the version `now` is the one that was seen, or was made from it by this task."""
        return seen == now or seen in self._history(path, now)

    def note_successors(self, old: Files, new: Files) -> None:
        """Record that this task has made the files `new` from the files `old`."""
        if not self._cache.enabled:
            return
        for path, blob in new.items():
            if blob and old.get(path) and blob != old[path]:
                earlier, later = self.version(old[path]), self.version(blob)
                known = self._history(path, later)
                versions = tuple(dict.fromkeys([earlier, *self._history(path, earlier), *known]))[:_MOST_VERSIONS]
                if set(versions) != set(known):
                    self._cache.put(["history", path, later], StoredHistory(versions=versions))

    async def record(self, calls: Iterable[Lookup | Seen], without: Collection[str] = ()) -> tuple[Seen, ...]:
        """Return the calls with what they find in the commit. Reads of the files `without` are left out."""
        if not self._cache.enabled:
            return ()
        wanted = dict.fromkeys((call.tool, call.arguments) for call in calls)
        return tuple(
            [await self._repeat(tool, arguments) for tool, arguments in wanted if _path(arguments) not in without]
        )

    async def holds(self, seen: Iterable[Seen]) -> bool:
        """Whether every look-up finds today what it found then, apart from this task's own work."""
        for old in seen:
            changed = [(path, version) for path, version in old.files if version != self.committed(path)]
            if changed and all(self.follows(path, version, self.committed(path)) for path, version in changed):
                continue
            if (await self._repeat(old.tool, old.arguments)).digest != old.digest:
                return False
        return True

    async def _repeat(self, tool: str, arguments: str) -> Seen:
        if (tool, arguments) not in self._today:
            try:
                result = await repeat(View(self._context.workspaces), Lookup(tool=tool, arguments=arguments))
            except ToolError as error:
                result = str(error)
            paths = {_path(arguments)} if tool == "Read" else {line.partition(":")[0] for line in result.split("\n")}
            files = tuple((path, self.committed(path)) for path in sorted(paths) if path in self._tracked)
            self._today[tool, arguments] = Seen(tool=tool, arguments=arguments, digest=fingerprint(result), files=files)
        return self._today[tool, arguments]

    def _history(self, path: str, version: str) -> tuple[str, ...]:
        stored = self._cache.get(["history", path, version], StoredHistory)
        return stored.versions if stored else ()


def _path(arguments: str) -> str:
    """Return the file that a call of Read names."""
    try:
        return str(json.loads(arguments)["file_path"])
    except (ValueError, TypeError, KeyError):
        return ""
