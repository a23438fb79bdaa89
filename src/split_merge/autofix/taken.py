"""Telling whether an offered fix was taken, so that `stats` can count it. A record keeps only digests of the fix."""

import difflib
from collections.abc import Iterable, Mapping

from split_merge.model.files import Change, as_text
from split_merge.model.values import fingerprint

Hunk = tuple[str, int, str]
"""A path, a number of lines, and the digest of so many lines in a row."""

_MOST_HUNKS = 10


def hunks_of(changes: Iterable[Change]) -> tuple[Hunk, ...]:
    """Describe the passages that a fix writes. Each includes a line on either side, so no passage is empty."""
    hunks = []
    for change in changes:
        old, new = (_lines(blob.content if blob else None) for blob in (change.before, change.after))
        for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(1):
            passage = new[group[0][3] : group[-1][4]]
            hunks.append((change.path, len(passage), _digest(passage)))
    return tuple(hunks[:_MOST_HUNKS])


def was_taken(hunks: Iterable[Hunk], files: Mapping[str, bytes | None]) -> bool:
    """Whether the files have all of a fix's passages, wherever later edits have moved them."""
    found = [_has(_lines(files[path]), length, digest) for path, length, digest in hunks]
    return bool(found) and all(found)


def _has(lines: list[str], length: int, digest: str) -> bool:
    if not length:
        return not lines
    return any(_digest(lines[start : start + length]) == digest for start in range(len(lines) - length + 1))


def _lines(content: bytes | None) -> list[str]:
    return [line.rstrip() for line in as_text(content or b"").splitlines()]


def _digest(lines: list[str]) -> str:
    return fingerprint(lines)[:10]
