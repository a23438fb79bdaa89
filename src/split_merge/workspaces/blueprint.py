"""What every workspace of a run is made from. It is worked out once."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from split_merge.git.attributes import attribute_files
from split_merge.git.command import file_command
from split_merge.git.forms import Form, find_forms, may_convert
from split_merge.git.repo import Repo, Selector
from split_merge.git.settings import Settings
from split_merge.git.store import Entry, Store
from split_merge.model.trigger import REPLAY
from split_merge.workspaces.sparse import SupportFiles


@dataclass(frozen=True)
class Blueprint:
    repo: Repo
    settings: Settings
    entries: Mapping[str, Entry]
    """The tree as git stores it."""
    support: SupportFiles
    commit: str
    """The repository's commit, or a copy of it whose files have the checkout's line endings and encodings."""
    converted: Mapping[str, Entry] = field(default_factory=dict)
    """The files in which those two commits differ, as `commit` has them."""
    forms: Mapping[str, Form] = field(default_factory=dict)
    attribute_files: Mapping[str, Entry] | None = None
    """None if no file is converted, not even a new one."""

    @classmethod
    async def make(cls, repo: Repo, commands: Iterable[Sequence[str]], *, convert: bool) -> Self:
        """`commands` are those that run in sparse workspaces. With `convert`, files get the checkout's form."""
        store, settings = repo.store, await Settings.read(repo.checkout)
        if repo.trigger and repo.trigger.event == REPLAY:
            local = [(key, value) for key, value in settings.config if not key.startswith("remote.")]
            settings = replace(settings, config=local, refs={}, symbolic_refs={})
        listing = await repo.list_files(Selector(everything=True))
        entries = listing.entries
        plain = cls(repo, settings, entries, SupportFiles(store, listing, commands), repo.commit)
        if not convert:
            return plain
        files = attribute_files(entries)
        if not await may_convert(store, files, settings):
            return plain
        forms = await find_forms(store, files, [path for path, entry in entries.items() if entry.is_file], settings)
        commit, forms = await _commit_converted(store, repo.commit, entries, forms)
        converted = {path: entry for path, entry in (await store.entries(commit)).items() if entry != entries[path]}
        return replace(plain, commit=commit, converted=converted, forms=forms, attribute_files=files)

    async def forms_with(self, paths: Collection[str]) -> Mapping[str, Form]:
        """The forms of the tree's files, and of those among `paths` that are new."""
        new = [path for path in paths if path not in self.entries]
        if self.attribute_files is None or not new:
            return self.forms
        return {**self.forms, **await find_forms(self.repo.store, self.attribute_files, new, self.settings)}


async def _commit_converted(
    store: Store, parent: str, entries: Mapping[str, Entry], forms: Mapping[str, Form]
) -> tuple[str, dict[str, Form]]:
    """A commit with the files in their forms, and the forms of all but those that have to stay as they are stored."""
    holders: dict[str, list[str]] = {}
    for path in forms:
        holders.setdefault(entries[path].oid, []).append(path)
    commands, applied = [], {}
    async for oid, size, stored in store.contents(holders):
        if size != len(stored):
            # The file is too large to have been read whole.
            continue
        for path in holders[oid]:
            if (content := forms[path].checked_out(stored)) is not None:
                applied[path] = forms[path]
                commands.append(file_command(path, entries[path].as_blob(content)))
    git = store.git.private(store.path).with_config([("core.compression", "0")])
    return await git.import_commit(parent, commands, "--depth=0"), applied
