"""Finds the places where a repair undoes the pull request, which would be the easiest way to pass.

Three things count: a dependency's version that goes back, an edit that is made in reverse, and a version number that
is replaced in a file of unknown format. `edit/keep_before.py` is the looser check for the work of `before`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from split_merge.edit.manifests import is_lock_file, is_manifest
from split_merge.model.diff import hunks_of
from split_merge.model.files import Change
from split_merge.model.repair import VersionChange
from split_merge.repair.dependencies import can_read_versions
from split_merge.repair.pull_request import PullRequestChange, versions_in

_ANY_NUMBER = re.compile(rb"\d+(?:\.\d+)*")
_DOTTED_NUMBER = re.compile(rb"\d+(?:\.\d+)+")


@dataclass(frozen=True)
class _Edit:
    """One run of changed lines, without their indentation and without lines that hold no word."""

    removed: Counter[bytes]
    added: Counter[bytes]


def find_reversals(
    pull_request: PullRequestChange, repair: Iterable[Change], repair_diffs: Mapping[str, bytes]
) -> list[str]:
    """Return a message for each thing that the repair undoes. `repair_diffs` has the diff of each change, by path."""
    messages: list[str] = []
    for change in repair:
        path = change.path
        if can_read_versions(path):
            messages += _reversed_versions(change, pull_request.versions)
        if path not in pull_request.diffs:
            continue
        change_edits, repair_edits = _edits_in(pull_request.diffs[path]), _edits_in(repair_diffs[path])
        messages += _reversed_edits(path, change_edits, repair_edits)
        if not can_read_versions(path):
            messages += _replaced_numbers(path, change_edits, repair_edits)
    return messages


def _reversed_versions(repair: Change, moved: Iterable[VersionChange]) -> Iterator[str]:
    """Find the dependencies that the pull request moved, and that the repair of a manifest or lock file moves back."""
    path = repair.path
    before_repair, after_repair = versions_in(path, repair.before), versions_in(path, repair.after)
    keeps_version = _lock_file_keeps if is_lock_file(path) else _manifest_keeps
    for version in moved:
        old, new = before_repair.get(version.name, set()), after_repair.get(version.name, set())
        if old == new:
            continue
        if version.after is None:
            # An indirect dependency only went away with another package, and may be needed in its own right.
            if version.direct and not old and not is_lock_file(path):
                yield f"{path}: the change removes {version.name}, and the repair puts it back."
        elif not keeps_version(version, old, new):
            instead = ", ".join(sorted(new - old)) or "nothing"
            yield f"{path}: the change brings {version.name} {version.after}, and the repair puts {instead}."


def _manifest_keeps(version: VersionChange, old: set[str], new: set[str]) -> bool:
    """Whether a manifest keeps its requirements. It may add the new version, but no override or alias for another."""
    brought = set(map(_parse_version, _split_list(version.after) - _split_list(version.before)))
    return old <= new and all(_parse_version(added) in brought and "<" not in added for added in new - old)


def _lock_file_keeps(version: VersionChange, old: set[str], new: set[str]) -> bool:
    """Whether a lock file does not go back to an older version. It may move on as other packages are upgraded."""
    if not new:
        return not version.direct
    replaced_by_change = _split_list(version.before) - _split_list(version.after)
    if (new - old) & replaced_by_change:
        return False
    return max(map(_parse_version, new)) >= max(map(_parse_version, old), default=())


def _split_list(versions: str | None) -> set[str]:
    return set(versions.split(", ")) if versions else set()


def _parse_version(version: str) -> tuple[int, ...]:
    number = re.search(r"\d+(\.\d+)*", version)
    return tuple(map(int, number[0].split("."))) if number else ()


def _reversed_edits(path: str, change: Sequence[_Edit], repair: Sequence[_Edit]) -> Iterator[str]:
    """Find the pull request's edits that the repair undoes. Merely correcting a new line does not count."""
    removed = sum((edit.removed for edit in repair), Counter[bytes]())
    added = sum((edit.added for edit in repair), Counter[bytes]())
    removed_outright = sum((edit.removed for edit in repair if not edit.added), Counter[bytes]())
    for edit in change:
        if edit.removed:
            is_reversed = edit.removed <= added - removed and edit.added <= removed - added
        else:
            is_reversed = edit.added <= removed_outright - added
        if is_reversed and edit.added:
            yield f"{path}: the change wrote `{_first_line(edit.added)}`, and the repair takes that back."
        elif is_reversed and edit.removed:
            yield f"{path}: the change removed `{_first_line(edit.removed)}`, and the repair puts that back."


def _replaced_numbers(path: str, change: Sequence[_Edit], repair: Sequence[_Edit]) -> Iterator[str]:
    """Find the versions that the change wrote and the repair replaces, in a file whose format is not known here.

    A bot changes nothing in a line but its numbers. Outside a manifest, only a number with a dot counts as a version.
    """
    number = _ANY_NUMBER if is_manifest(path) else _DOTTED_NUMBER
    lines_removed_by_repair: set[bytes] = set()
    numbers_written_by_repair: set[bytes] = set()
    for edit in repair:
        lines_removed_by_repair.update(edit.removed)
        numbers_written_by_repair.update(number.findall(b"\n".join(edit.added)))
    for edit in change:
        # A new line is matched with the old line that differs from it only in its numbers.
        old_lines = {number.sub(b"0", line): line for line in edit.removed}
        for line in sorted(lines_removed_by_repair.intersection(edit.added)):
            old_line = old_lines.get(number.sub(b"0", line), line)
            lost = set(number.findall(line)) - set(number.findall(old_line)) - numbers_written_by_repair
            if lost:
                yield f"{path}: the change brings version {min(lost).decode()}, and the repair puts another."


def _edits_in(diff: bytes) -> list[_Edit]:
    edits = []
    lines = hunks_of(diff).split(b"\n")
    for is_changed, run in groupby(lines, lambda line: line.startswith((b"+", b"-", b"\\"))):
        if is_changed:
            with_words = [line for line in run if re.search(rb"\w", line)]
            removed = Counter(line[1:].strip() for line in with_words if line.startswith(b"-"))
            added = Counter(line[1:].strip() for line in with_words if line.startswith(b"+"))
            edits.append(_Edit(removed - added, added - removed))
    return edits


def _first_line(lines: Counter[bytes]) -> str:
    return next(iter(lines)).decode(errors="replace")[:200]
