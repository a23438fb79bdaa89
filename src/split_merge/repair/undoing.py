"""Telling whether a repair takes back the change that it was to make work, which is the easiest way to pass."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from split_merge.edit.manifests import is_lock_file, is_manifest
from split_merge.model.diff import hunks_of
from split_merge.model.files import Change
from split_merge.model.repair import VersionChange
from split_merge.repair.dependencies import is_known
from split_merge.repair.proposal import Proposal, versions_in

_ANY_NUMBER = re.compile(rb"\d+(?:\.\d+)*")
_DOTTED_NUMBER = re.compile(rb"\d+(?:\.\d+)+")


def find_undoing(proposal: Proposal, repair: Iterable[Change], patches: Mapping[str, bytes]) -> list[str]:
    """Say in a line each what the repair takes back. `patches` are the diffs of its changes, by path."""
    found: list[str] = []
    for change in repair:
        if is_known(change.path):
            found += _versions_taken_back(change, proposal.versions)
        if change.path in proposal.patches:
            found += _lines_taken_back(change.path, proposal.patches[change.path], patches[change.path])
        if change.path in proposal.patches and not is_known(change.path):
            found += _numbers_taken_back(change.path, proposal.patches[change.path], patches[change.path])
    return found


def _versions_taken_back(change: Change, moved: Iterable[VersionChange]) -> Iterator[str]:
    old, new = versions_in(change.path, change.before), versions_in(change.path, change.after)
    for version in moved:
        was, now = old.get(version.name, set()), new.get(version.name, set())
        if was == now:
            continue
        if version.after is None:
            # An indirect dependency only went away with another package, and may be needed in its own right.
            if version.direct and not was and not is_lock_file(change.path):
                yield f"{change.path}: the change removes {version.name}, and the repair puts it back."
            continue
        keeps = _lock_keeps if is_lock_file(change.path) else _manifest_keeps
        if not keeps(version, was, now):
            instead = ", ".join(sorted(now - was)) or "nothing"
            yield f"{change.path}: the change brings {version.name} {version.after}, and the repair puts {instead}."


def _manifest_keeps(version: VersionChange, was: set[str], now: set[str]) -> bool:
    """A manifest must ask for what it did. It may gain the new version, but no override or alias for another."""
    brought = set(map(_numbers, _listed(version.after) - _listed(version.before)))
    return was <= now and all(_numbers(wanted) in brought and "<" not in wanted for wanted in now - was)


def _lock_keeps(version: VersionChange, was: set[str], now: set[str]) -> bool:
    """A lock file may move on as other packages are raised, but not back."""
    if not now:
        return not version.direct
    replaced = _listed(version.before) - _listed(version.after)
    return not (now - was) & replaced and max(map(_numbers, now)) >= max(map(_numbers, was), default=())


def _listed(versions: str | None) -> set[str]:
    return set(versions.split(", ")) if versions else set()


def _numbers(version: str) -> tuple[int, ...]:
    found = re.search(r"\d+(\.\d+)*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


@dataclass(frozen=True)
class _Edit:
    """One run of changed lines, without their indentation and without lines that hold no word."""

    removed: Counter[bytes]
    added: Counter[bytes]


def _numbers_taken_back(path: str, proposed: bytes, repaired: bytes) -> Iterator[str]:
    """Find the versions that the change wrote and the repair replaces, in a file whose format is not known here.

    A bot changes nothing in a line but its numbers. Outside a manifest, only a number with a dot counts as a version.
    """
    number = _ANY_NUMBER if is_manifest(path) else _DOTTED_NUMBER
    repairs = _edits(repaired)
    removed = {line for edit in repairs for line in edit.removed}
    rewritten = {found for edit in repairs for line in edit.added for found in number.findall(line)}
    for edit in _edits(proposed):
        old_lines = {number.sub(b"0", line): line for line in edit.removed}
        for line in sorted(removed.intersection(edit.added)):
            old_line = old_lines.get(number.sub(b"0", line), line)
            lost = set(number.findall(line)) - set(number.findall(old_line)) - rewritten
            if lost:
                yield f"{path}: the change brings version {min(lost).decode()}, and the repair puts another."


def _lines_taken_back(path: str, proposed: bytes, repaired: bytes) -> Iterator[str]:
    """Find the edits of the change that the repair makes in reverse. Correcting a new line is not reversing it."""
    repairs = _edits(repaired)
    removed = sum((edit.removed for edit in repairs), Counter[bytes]())
    added = sum((edit.added for edit in repairs), Counter[bytes]())
    dropped = sum((edit.removed for edit in repairs if not edit.added), Counter[bytes]())
    for edit in _edits(proposed):
        if edit.removed:
            is_reversed = edit.removed <= added - removed and edit.added <= removed - added
        else:
            is_reversed = edit.added <= dropped - added
        if is_reversed and edit.added:
            yield f"{path}: the change wrote `{_first(edit.added)}`, and the repair takes that back."
        elif is_reversed and edit.removed:
            yield f"{path}: the change removed `{_first(edit.removed)}`, and the repair puts that back."


def _edits(patch: bytes) -> list[_Edit]:
    edits = []
    lines = hunks_of(patch).split(b"\n")
    for is_changed, run in groupby(lines, lambda line: line.startswith((b"+", b"-", b"\\"))):
        if is_changed:
            worded = [line for line in run if re.search(rb"\w", line)]
            removed = Counter(line[1:].strip() for line in worded if line.startswith(b"-"))
            added = Counter(line[1:].strip() for line in worded if line.startswith(b"+"))
            edits.append(_Edit(removed - added, added - removed))
    return edits


def _first(lines: Counter[bytes]) -> str:
    return next(iter(lines)).decode(errors="replace")[:200]
