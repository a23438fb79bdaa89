"""A unit's files with a draft applied, in the forms that workspaces and the merge take."""

from collections.abc import Iterable, Mapping, Sequence

from split_merge.model.files import Blob, Change, Unit


def files_with(unit: Unit, draft: Iterable[Change]) -> dict[str, Blob | None]:
    """All of a unit's files with the draft applied. A file that `rename` moves is gone from its old path."""
    files: dict[str, Blob | None] = {source.old_path: None for source in unit.sources if source.old_path}
    return files | {s.path: s.blob for s in unit.sources} | {change.path: change.after for change in draft}


def files_before(unit: Unit) -> dict[str, Blob | None]:
    """All of a unit's files as the commit has them."""
    return {source.old_path or source.path: source.blob for source in unit.sources}


def draft_from(unit: Unit, files: Mapping[str, Blob | None], summaries: Mapping[str, str | None]) -> tuple[Change, ...]:
    """The draft that turns a unit's sources into `files`."""
    changed = (source for source in unit.sources if files.get(source.path, source.blob) != source.blob)
    return tuple(Change.between(s.path, s.blob, files[s.path], summaries.get(s.path)) for s in changed)


def as_changes(unit: Unit, draft: Sequence[Change]) -> tuple[Change, ...]:
    """A draft as changes to the commit, in which a move is a deletion and a new file."""
    changes = {change.path: change for change in draft}
    for source in unit.sources:
        if source.old_path:
            edit = changes.pop(source.path, None) or Change.between(source.path, source.blob, source.blob)
            changes[source.old_path] = Change.between(source.old_path, source.blob, None)
            if edit.after:
                changes[source.path] = Change(source.path, None, edit.after, edit.pinned, edit.summary)
    return tuple(changes.values())


def as_overlay(changes: Iterable[Change]) -> dict[str, Blob | None]:
    return {change.path: change.after for change in changes}
