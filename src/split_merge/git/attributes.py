"""Reading git attributes from a commit rather than from the work tree."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from split_merge.git.command import Git, make_repository, nul_separated
from split_merge.git.settings import Settings
from split_merge.git.store import Entry, Store

Attributes = dict[str, dict[str, str]]
"""By path and then by name: `set`, `unset` or a value. What is not specified is left out."""


def attribute_files(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {path: entry for path, entry in entries.items() if f"/{path}".endswith("/.gitattributes") and entry.is_file}


async def read_attributes(
    store: Store,
    files: Mapping[str, Entry],
    paths: Collection[str],
    names: Collection[str],
    settings: Settings | None = None,
) -> Attributes:
    """What the `.gitattributes` in `files` say of `paths`. With `settings`, the user's untracked rules count too."""
    # Reading them has a partial clone fetch them, which the private git below could not.
    await store.git("cat-file", "--batch-check", stdin="".join(f"{entry.oid}\n" for entry in files.values()).encode())
    repository = Path(tempfile.mkdtemp(prefix="attributes-", dir=store.path))
    make_repository(repository, borrowing=store.path, object_format=store.checkout.object_format)
    (repository / "info/attributes").write_bytes(settings.local_attributes if settings else b"")
    (repository / "info/user").write_bytes(settings.user_attributes if settings else b"")
    git = store.git.private(repository).with_config([("core.attributesFile", str(repository / "info/user"))])
    await git.add_to_index(files)
    return await check_attributes(git, paths, "--cached", *names)


async def check_attributes(git: Git, paths: Collection[str], *arguments: str) -> Attributes:
    records = await git.records("check-attr", "-z", "--stdin", *arguments, stdin=nul_separated(paths))
    found: Attributes = {}
    for path, name, value in zip(records[::3], records[1::3], records[2::3], strict=True):
        if value != "unspecified":
            found.setdefault(path, {})[name] = value
    return found
