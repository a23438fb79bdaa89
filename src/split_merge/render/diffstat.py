"""How much an edit changed."""

from collections.abc import Callable

from split_merge.model.diff import hunks_of
from split_merge.model.result import FileResult, FullResult, Result


def listed_edits(result: Result) -> list[FileResult]:
    """The edited files, with a renamed one listed once, under its new path."""
    old_paths = set(result.renames.values())
    return [file for file in result.edited if file.path not in old_paths]


def diffstat(file: FileResult, full: FullResult, show_path: Callable[[str], str]) -> str:
    """Lines added and removed, and whatever else became of the file."""
    hunks = hunks_of(full.patches.get(file.path, b""))
    added, removed = hunks.count(b"\n+"), hunks.count(b"\n-")
    phrases = [f"+{added:,} -{removed:,}"] if hunks else []
    if file.renamed_from:
        phrases.append(f"renamed from {show_path(file.renamed_from)}")
    elif file.sha256 is None:
        phrases.append("deleted")
    elif file.before_sha256 is None and file.mode:
        phrases.append("new")
    elif file.before_mode and file.before_mode != file.mode:
        phrases.append(f"mode {file.mode}")
    return ", ".join(phrases) or "changed"
