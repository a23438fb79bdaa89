"""Tells whether an offered fix was committed, so that `stats` can count it. A record keeps only digests of the fix."""

import difflib
from collections.abc import Iterable, Mapping

from split_merge.model.files import Change, as_text
from split_merge.model.values import fingerprint

Hunk = tuple[str, int, str]
"""A path, a number of lines, and the digest of that many consecutive lines."""

_MOST_HUNKS = 10


def hunks_of(changes: Iterable[Change]) -> tuple[Hunk, ...]:
    """Describe the passages that a fix writes. Each includes a line on either side, so no passage is empty."""
    hunks = []
    for change in changes:
        old = _lines(change.before.content if change.before else None)
        new = _lines(change.after.content if change.after else None)
        for opcodes in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(1):
            _, _, _, start, _ = opcodes[0]
            _, _, _, _, end = opcodes[-1]
            passage = new[start:end]
            hunks.append((change.path, len(passage), _digest(passage)))
    return tuple(hunks[:_MOST_HUNKS])


def was_taken(hunks: Iterable[Hunk], files: Mapping[str, bytes | None]) -> bool:
    """Whether the files have all of a fix's passages, wherever later edits have moved them."""
    found = [_has_passage(_lines(files[path]), length, digest) for path, length, digest in hunks]
    return bool(found) and all(found)


def _has_passage(lines: list[str], length: int, digest: str) -> bool:
    if not length:
        # The fix deleted or emptied the file.
        return not lines
    return any(_digest(lines[start : start + length]) == digest for start in range(len(lines) - length + 1))


def _lines(content: bytes | None) -> list[str]:
    return [line.rstrip() for line in as_text(content or b"").splitlines()]


def _digest(lines: list[str]) -> str:
    return fingerprint(lines)[:10]
