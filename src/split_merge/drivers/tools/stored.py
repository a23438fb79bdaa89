"""Reading files from git for the tools. What was read once is kept in memory, since each Grep reads every file."""

from collections.abc import Collection
from weakref import WeakKeyDictionary

import anyio

from split_merge.drivers.job import View
from split_merge.drivers.text import searchable
from split_merge.git.store import Entry, Store
from split_merge.model.errors import SplitMergeError

# The rest of a larger repository is read from git again for each search.
_MOST_CHARACTERS_KEPT = 200_000_000
_MOST_READERS = 4
_FEWEST_FILES_A_READER = 500


class _Texts:
    def __init__(self) -> None:
        self.by_id: dict[str, str | None] = {}
        self._characters = 0

    def add(self, oid: str, text: str | None) -> None:
        if oid not in self.by_id and self._characters < _MOST_CHARACTERS_KEPT:
            self.by_id[oid] = text
            self._characters += len(text or "")


_TEXTS: WeakKeyDictionary[Store, _Texts] = WeakKeyDictionary()


async def read_texts(store: Store, entries: Collection[Entry]) -> dict[str, str | None]:
    """The text of these files by object id, or None for a file that is binary or over the size limit."""
    kept = _TEXTS.setdefault(store, _Texts())
    texts = {entry.oid: kept.by_id[entry.oid] for entry in entries if entry.oid in kept.by_id}
    missing = [entry.oid for entry in entries if entry.oid not in texts]

    async def read(oids: list[str]) -> None:
        async for oid, size, content in store.contents(oids):
            texts[oid] = searchable(content) if size == len(content) else None
            kept.add(oid, texts[oid])

    # Unpacking takes most of the time, and one git process uses only one core.
    share = max(len(missing) // _MOST_READERS + 1, _FEWEST_FILES_A_READER)
    try:
        async with anyio.create_task_group() as readers:
            for start in range(0, len(missing), share):
                readers.start_soon(read, missing[start : start + share])
    except* SplitMergeError as errors:
        raise errors.exceptions[0] from None
    return texts


async def old_versions(view: View) -> dict[str, Entry]:
    """The files that the change altered, moved or deleted, as they were before it and under their old names."""
    if not view.old_commit:
        return {}
    repo = view.workspaces.repo
    before, old_names = await repo.store.changes(view.old_commit, repo.commit)
    return {old_names.get(path, path): entry for path, entry in before.items() if entry and entry.is_file}
