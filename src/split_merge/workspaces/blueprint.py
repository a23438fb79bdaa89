"""The commit, files and git settings that workspaces are made from. They are read once for each commit."""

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
    """How each file is converted between its stored form and the checkout's form, by path."""
    attribute_files: Mapping[str, Entry] | None = None
    """The `.gitattributes` files, which decide the form of a new file. None if no file is ever converted."""

    @classmethod
    async def make(cls, repo: Repo, commands: Iterable[Sequence[str]], *, convert: bool) -> Self:
        """Read the blueprint of a repository's commit.

        `commands` are the commands that run in sparse workspaces. With `convert`, files get the checkout's form.
        """
        store, settings = repo.store, await Settings.read(repo.checkout)
        if repo.trigger and repo.trigger.event == REPLAY:
            # A replay of an old commit must not see the refs and remotes of today.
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
        """Return the forms of the commit's files, and of any new files among `paths`."""
        new = [path for path in paths if path not in self.entries]
        if self.attribute_files is None or not new:
            return self.forms
        return {**self.forms, **await find_forms(self.repo.store, self.attribute_files, new, self.settings)}


async def _commit_converted(
    store: Store, parent: str, entries: Mapping[str, Entry], forms: Mapping[str, Form]
) -> tuple[str, dict[str, Form]]:
    """Commit the files in the checkout's form. Return the commit, and the forms of the files that were converted."""
    paths_by_oid: dict[str, list[str]] = {}
    for path in forms:
        paths_by_oid.setdefault(entries[path].oid, []).append(path)
    commands, applied = [], {}
    async for oid, size, stored in store.contents(paths_by_oid):
        if size != len(stored):
            # The file is too large to have been read whole.
            continue
        for path in paths_by_oid[oid]:
            content = forms[path].checked_out(stored)
            if content is not None:
                applied[path] = forms[path]
                commands.append(file_command(path, entries[path].as_blob(content)))
    git = store.git.private(store.path).with_config([("core.compression", "0")])
    return await git.import_commit(parent, commands, "--depth=0"), applied
