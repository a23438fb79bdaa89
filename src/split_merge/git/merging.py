"""What a commit that concludes a merge is compared with: the work of both its parents."""

import tempfile
from pathlib import Path

from split_merge.git.command import file_command, object_command
from split_merge.git.store import Entry, Store


async def commit_both_sides(store: Store, ours: str, theirs: str) -> str:
    """Make a private commit with the changes of both sides. Where they conflict, it has the lines of both."""
    our_tree, their_tree = await store.entries(ours), await store.entries(theirs)
    ancestor = await store.git.maybe("merge-base", ours, theirs)
    their_changes: dict[str, Entry | None] = dict.fromkeys(their_tree)
    their_old_names: dict[str, str] = {}
    our_new_names: dict[str, str] = {}
    if ancestor:
        their_changes, their_old_names = await store.changes(ancestor, theirs)
        our_new_names = {old: new for new, old in (await store.changes(ancestor, ours))[1].items()}

    deletions, writes = [], []
    for their_path, original in their_changes.items():
        old_name = their_old_names.get(their_path, their_path)
        our_path = our_new_names.get(old_name, old_name)
        our_entry, their_entry = our_tree.get(our_path), their_tree.get(their_path)
        path = their_path if their_path != old_name else our_path
        if path != our_path or (not their_entry and our_entry == original):
            deletions.append(file_command(our_path, None))
        if not their_entry:
            continue
        united = None
        if our_entry and our_entry not in (original, their_entry):
            united = await _unite(store, our_entry, original, their_entry)
        writes.append(
            object_command(path, *their_entry) if united is None else file_command(path, their_entry.as_blob(united))
        )
    return await store.git.private(store.path).import_commit(ours, [*deletions, *writes])


async def _unite(store: Store, ours: Entry, original: Entry | None, theirs: Entry) -> bytes | None:
    """Merge two versions of a file. None unless all versions are text."""
    entries = [entry for entry in (ours, original, theirs) if entry]
    contents = await store.whole_contents(entry for entry in entries if entry.is_file)
    if any(entry.oid not in contents or b"\0" in contents[entry.oid] for entry in entries):
        return None
    with tempfile.TemporaryDirectory(dir=store.path) as directory:
        files = {
            Path(directory, name): entry for name, entry in {"ours": ours, "old": original, "theirs": theirs}.items()
        }
        for file, entry in files.items():
            file.write_bytes(contents[entry.oid] if entry else b"")
        return await store.git.private(store.path)("merge-file", "-p", "--union", *files)
