"""Reading files from git for the tools. Their text is cached in memory, since each Grep reads every file."""

from collections.abc import Collection
from weakref import WeakKeyDictionary

import anyio

from split_merge.drivers.job import View
from split_merge.drivers.tools.lines import searchable_text
from split_merge.git.store import Entry, Store
from split_merge.model.errors import SplitMergeError

# The rest of a larger repository is read from git again for each search.
_MAX_CACHED_CHARACTERS = 200_000_000
_MAX_READERS = 4
_MIN_FILES_PER_READER = 500


class _TextCache:
    def __init__(self) -> None:
        self.by_id: dict[str, str | None] = {}
        self._characters = 0

    def add(self, oid: str, text: str | None) -> None:
        if oid not in self.by_id and self._characters < _MAX_CACHED_CHARACTERS:
            self.by_id[oid] = text
            self._characters += len(text or "")


_CACHES: WeakKeyDictionary[Store, _TextCache] = WeakKeyDictionary()


async def read_texts(store: Store, entries: Collection[Entry]) -> dict[str, str | None]:
    """Return the text of files by object id, with None for a file that is binary or over the size limit."""
    cache = _CACHES.setdefault(store, _TextCache())
    texts = {entry.oid: cache.by_id[entry.oid] for entry in entries if entry.oid in cache.by_id}
    missing = [entry.oid for entry in entries if entry.oid not in texts]

    async def read(oids: list[str]) -> None:
        async for oid, size, content in store.contents(oids):
            texts[oid] = searchable_text(content) if size == len(content) else None
            cache.add(oid, texts[oid])

    # Several git processes share the work, since decompressing takes most of the time and each uses only one core.
    files_per_reader = max(len(missing) // _MAX_READERS + 1, _MIN_FILES_PER_READER)
    try:
        async with anyio.create_task_group() as readers:
            for start in range(0, len(missing), files_per_reader):
                readers.start_soon(read, missing[start : start + files_per_reader])
    except* SplitMergeError as errors:
        raise errors.exceptions[0] from None
    return texts


async def old_versions(view: View) -> dict[str, Entry]:
    """List the files that the change altered, moved or deleted, as they were before it and under their old names."""
    if not view.old_commit:
        return {}
    repo = view.workspaces.repo
    before, old_names = await repo.store.changes(view.old_commit, repo.commit)
    return {old_names.get(path, path): entry for path, entry in before.items() if entry and entry.is_file}
