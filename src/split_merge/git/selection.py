"""From the paths on offer to the files that a task takes, each with its content or the reason to skip it."""

import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from split_merge.git import skips
from split_merge.git.generated import says_generated
from split_merge.git.listing import Listing
from split_merge.git.patches import make_patches
from split_merge.git.repo import Repo
from split_merge.model import limits
from split_merge.model.diff import hunks_of
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import UTF16_MARKS, Blob, Change, Source, as_text
from split_merge.model.result import SkipReason
from split_merge.model.task import Task
from split_merge.model.values import check_path
from split_merge.process.scratch import Scratch

_MOST_READINGS = 256


@dataclass
class Selection:
    sources: dict[str, Source] = field(default_factory=dict)
    skipped: dict[str, SkipReason] = field(default_factory=dict)
    oversized: dict[str, int] = field(default_factory=dict)
    """Text files too large to be read at all, with their sizes."""


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Make a test of paths from gitignore-style patterns. Square brackets also match themselves."""
    if not patterns:
        return lambda _: False
    from pathspec import GitIgnoreSpec

    readings = []
    for pattern in patterns:
        literal, *others = _readings(pattern)
        try:
            GitIgnoreSpec.from_lines([literal])
        except (ValueError, re.error) as error:
            raise SplitMergeError(f"Not a gitignore-style pattern: {error}") from None
        readings.append(literal)
        for reading in others:
            # As a choice of letters, the directory `[user-id]` would be an error.
            with contextlib.suppress(ValueError, re.error):
                GitIgnoreSpec.from_lines([reading])
                readings.append(reading)
    spec = GitIgnoreSpec.from_lines(readings)
    # The library's expressions stop at a newline, which would let such a name slip past `include`.
    return lambda path: spec.match_file(path.replace("\n", " "))


def _readings(pattern: str) -> list[str]:
    """Each way to read a pattern's square brackets, the literal way first.

    In `app/[id]/*.[jt]s` the first pair is a directory's name and the second a choice of letters.
    """
    choices = []
    for name in pattern.split("/"):
        literal = re.sub(r"(?<!\\)([\[\]])", r"\\\1", name)
        # `[[...slug]]` can only be a name.
        choices.append([literal] if literal == name or re.search(r"\[\[(?!:)", name) else [literal, name])
    return ["/".join(names) for names in itertools.islice(itertools.product(*choices), _MOST_READINGS)]


def patterns_of(task: Task) -> Callable[[str], bool]:
    included, excluded = matcher(task.include), matcher(task.exclude)
    return lambda path: (not task.include or included(path)) and not excluded(path)


async def select(repo: Repo, listing: Listing, task: Task) -> Selection:
    paths = list(listing.paths)
    if len(paths) > limits.SELECTED_FILES:
        raise SplitMergeError(
            f"{len(paths):,} files match, and a run takes {limits.SELECTED_FILES:,}. Narrow `include`."
        )
    for path in paths:
        try:
            check_path(path)
        except ValueError as error:
            raise SplitMergeError(f"The commit holds a path that git itself would not check out: {error}.") from None

    selection = await _read_or_skip(repo, listing, paths, task)
    for path in await _generated(selection.sources.values(), repo, listing):
        del selection.sources[path]
        selection.skipped[path] = "generated"
    for path in await skips.find_filtered(repo, selection.sources.values()):
        del selection.sources[path]
        selection.skipped[path] = "filtered"
    if task.kind == "review" or task.scope == "lines":
        selection.sources = await with_bases(selection.sources.values(), repo, listing)
    return selection


async def read_sources(repo: Repo, listing: Listing, paths: Collection[str]) -> dict[str, Source]:
    """Companions as they stand. Those that are there but are binary, filtered or too large are left out."""
    there = {path: listing.entries[path] for path in paths if path in listing.entries and listing.entries[path].is_file}
    contents = await repo.store.whole_contents(there.values())
    sources = {
        path: Source(path, entry.as_blob(contents[entry.oid]))
        for path, entry in there.items()
        if entry.oid in contents and not skips.by_content(contents[entry.oid])
    }
    for path in await skips.find_filtered(repo, sources.values()):
        del sources[path]
    return {path: Source(path, None) for path in paths if path not in listing.entries} | sources


async def read_blobs(repo: Repo, paths: Collection[str]) -> dict[str, Blob | None]:
    """These files as the commit has them, binary or not, and None for those that it lacks."""
    entries = await repo.store.entries(repo.commit)
    there = {path: entries[path] for path in paths if path in entries}
    contents = await repo.store.whole_contents([entry for entry in there.values() if entry.is_file])
    if odd := [path for path, entry in there.items() if entry.oid not in contents]:
        raise SplitMergeError(f"No patch can change {min(odd)}, which is a link, a submodule or too large.")
    return dict.fromkeys(paths) | {path: entry.as_blob(contents[entry.oid]) for path, entry in there.items()}


async def with_diffs(sources: Collection[Source], repo: Repo, scratch: Scratch) -> dict[str, Source]:
    """The sources with their hunks from the base."""
    # Numbers stand in for paths: a renamed file's base may lie under a name that was itself a file there.
    numbered = {str(number): source for number, source in enumerate(sources)}
    changes = [Change(name, _searchable(s.base), _searchable(s.blob), None) for name, s in numbered.items()]
    patches = await make_patches(changes, repo.checkout.git, scratch)
    return {source.path: replace(source, diff=as_text(hunks_of(patches[name]))) for name, source in numbered.items()}


async def _read_or_skip(repo: Repo, listing: Listing, paths: list[str], task: Task) -> Selection:
    selection = Selection()
    entries = {path: entry for path in paths if (entry := listing.entries.get(path) or listing.paths[path])}
    deleted = entries.keys() - listing.entries.keys()
    if task.contains:
        from split_merge.git.contains import keep_containing

        searched = {p: e for p, e in entries.items() if e.is_file and (p not in deleted or task.kind == "review")}
        entries = await keep_containing(repo.store, searched, task.contains, task.timeout)
    marked = await skips.by_attributes(repo, listing, entries)
    to_read: dict[str, list[str]] = {}
    for path, entry in entries.items():
        if path in deleted and task.kind != "review":
            selection.skipped[path] = "deleted"
        elif reason := skips.by_name_and_mode(path, entry.mode) or marked.get(path):
            selection.skipped[path] = reason
        else:
            to_read.setdefault(entry.oid, []).append(path)

    total = 0
    async for oid, size, content in repo.store.contents(to_read):
        for path in to_read[oid]:
            if reason := skips.by_content(content):
                selection.skipped[path] = reason
            elif size == len(content):
                blob = entries[path].as_blob(content)
                selection.sources[path] = Source(path, None, blob) if path in deleted else Source(path, blob)
                total += size
            elif path in deleted:
                selection.skipped[path] = "deleted"
            else:
                selection.oversized[path] = size
        if total > limits.SELECTED_BYTES:
            raise SplitMergeError(f"The files that match hold over {limits.SELECTED_BYTES:,} bytes. Narrow `include`.")
    return selection


async def _generated(sources: Collection[Source], repo: Repo, listing: Listing) -> list[str]:
    """The files whose header says so. Anyone can write one, so in a change it counts only if the base had it too."""
    claiming = [source for source in sources if says_generated(source.path, source.content)]
    if not claiming or not (listing.merge_base or repo.trusted_base):
        return [source.path for source in claiming]
    if repo.trusted_base and not listing.merge_base:
        listing = replace(listing, paths={**await repo.store.entries(repo.trusted_base)})
    based = await with_bases(claiming, repo, listing)
    return [path for path, source in based.items() if source.base and says_generated(path, source.base.content)]


async def with_bases(sources: Collection[Source], repo: Repo, listing: Listing) -> dict[str, Source]:
    olds = {source.path: old for source in sources if (old := listing.paths.get(source.path)) and old.is_file}
    contents = await repo.store.whole_contents(olds.values())
    bases = {path: old.as_blob(contents[old.oid]) for path, old in olds.items() if old.oid in contents}
    return {source.path: replace(source, base=bases.get(source.path)) for source in sources}


def _searchable(blob: Blob | None) -> Blob | None:
    """UTF-16 has to become UTF-8 for git to see its lines."""
    return Blob(as_text(blob.content).encode()) if blob and blob.content.startswith(UTF16_MARKS) else blob
