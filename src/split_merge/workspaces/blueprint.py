"""What every workspace of a run is made from. It is worked out once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from split_merge.git.command import commit_stream, quoted
from split_merge.git.forms import Form, find_forms
from split_merge.git.repo import Repo
from split_merge.git.settings import Settings
from split_merge.git.store import Entry, Store


@dataclass(frozen=True)
class Blueprint:
    repo: Repo
    settings: Settings
    entries: Mapping[str, Entry]
    """The tree as git stores it."""
    owned: Collection[str]
    """Every path that a subagent of this run may write."""
    commit: str
    """The repository's commit, or one like it whose files are in the checkout's form."""
    converted: Mapping[str, Entry] = field(default_factory=dict)
    """The files in which those two commits differ, as `commit` has them."""
    forms: Mapping[str, Form] = field(default_factory=dict)

    @classmethod
    async def make(cls, repo: Repo, entries: Mapping[str, Entry], owned: Collection[str], *, convert: bool) -> Self:
        """With `convert`, files get the checkout's line endings and encodings, which the user's tools expect."""
        store, settings = repo.store, await Settings.read(repo.checkout)
        paths = {*(path for path, entry in entries.items() if entry.is_file), *owned} if convert else ()
        forms = await find_forms(store, entries, paths, settings) if paths else {}
        if not forms:
            return cls(repo, settings, entries, owned, repo.commit)
        commit, unconvertible = await _commit_converted(store, repo.commit, entries, forms)
        converted = {path: entry for path, entry in (await store.entries(commit)).items() if entry != entries[path]}
        forms = {path: form for path, form in forms.items() if path not in unconvertible}
        return cls(repo, settings, entries, owned, commit, converted, forms)


async def _commit_converted(
    store: Store, parent: str, entries: Mapping[str, Entry], forms: Mapping[str, Form]
) -> tuple[str, set[str]]:
    """A commit with the files in their forms, and the paths of those that have to stay as they are stored."""
    unconvertible = forms.keys() & entries.keys()
    holders: dict[str, list[str]] = {}
    for path in unconvertible:
        if entries[path].is_file:
            holders.setdefault(entries[path].oid, []).append(path)
    commands = [b"from %s\n" % parent.encode()]
    async for oid, size, stored in store.contents(holders):
        for path in holders[oid] if size == len(stored) else ():
            if (content := forms[path].checked_out(stored)) is not None:
                unconvertible.remove(path)
                mode = entries[path].mode.encode()
                commands.append(b"M %s inline %s\ndata %d\n%s\n" % (mode, quoted(path), len(content), content))
    git = store.git.private(store.path).with_config([("core.compression", "0")])
    stream = commit_stream(commands) + b"get-mark :1\n"
    return await git.line("fast-import", "--quiet", "--force", "--depth=0", stdin=stream), unconvertible
