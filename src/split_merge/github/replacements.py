"""One file's change as ranges of lines that GitHub's suggestions can replace, to exactly the same bytes."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from split_merge.github.delivery import Refusal, has_utf8_name
from split_merge.model.files import Change, is_utf8, lines_of, shared_ends

Hunks = Sequence[tuple[int, int]]
_MOST_LINES = 3000
NO_ANCHOR = "there is no line with text nearby to attach a suggestion to"


@dataclass(frozen=True)
class Replacement:
    """`lines` take the place of `old[start:end]`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


class _Anchored(NamedTuple):
    """Edits, and the range of old lines that their suggestion is attached to."""

    start: int
    end: int
    edits: list[Replacement]


def replacements(change: Change, hunks: Hunks) -> list[Replacement]:
    """Return ranges that do not overlap, each of at least one line and inside one hunk. Raises `Refusal`."""
    before, after = _plain_text(change)
    if not hunks:
        raise Refusal("they are not in the pull request's diff")
    old, new = lines_of(before), lines_of(after)
    anchored = [_anchor(edit, old, hunks) for edit in _edits(old, new)]
    found = [joined(group.start, group.end, group.edits, old) for group in _merge_overlapping(anchored)]
    if any(_only_blank(replacement.lines) for replacement in found):
        raise Refusal(NO_ANCHOR)
    return found


def _plain_text(change: Change) -> tuple[bytes, bytes]:
    """Return a file's content before and after a change, or raise `Refusal` if a suggestion cannot express the change.

    A suggestion is Markdown, which cannot say how a line ends, and GitHub does not document what it then writes.
    """
    before, after = change.before, change.after
    if not (before and after and before.content and after.content):
        raise Refusal("a suggestion cannot create, delete, fill or empty a file")
    if before.mode != after.mode:
        raise Refusal("a suggestion cannot change a file's mode")
    if not has_utf8_name(change.path):
        raise Refusal("their names are not UTF-8")
    for content in (before.content, after.content):
        if not is_utf8(content) or b"\0" in content or content.startswith(codecs.BOM_UTF8):
            raise Refusal("they are not plain UTF-8")
        if b"\r" in content:
            raise Refusal("they have carriage returns, which GitHub may not keep")
        if not content.endswith(b"\n"):
            raise Refusal("they lack a last newline before or after the edit, which a suggestion cannot express")
    return before.content, after.content


def _edits(old: list[bytes], new: list[bytes]) -> Iterator[Replacement]:
    head, tail = shared_ends(old, new)
    old_part, new_part = old[head : len(old) - tail], new[head : len(new) - tail]
    # Comparing can take the square of this, and a pull request chooses the text.
    if max(len(old_part), len(new_part)) > _MOST_LINES:
        raise Refusal(f"their edits span more than {_MOST_LINES:,} lines")
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old_part, new_part).get_opcodes():
        if tag != "equal":
            yield Replacement(head + start, head + end, tuple(new_part[new_start:new_end]))


def _only_blank(lines: Sequence[bytes]) -> bool:
    """Whether all the lines are blank. GitHub may take such a suggestion for an empty one, which deletes the lines."""
    return bool(lines) and not any(line.strip() for line in lines)


def _anchor(edit: Replacement, old: list[bytes], hunks: Hunks) -> _Anchored:
    """Choose the lines to comment on. An insertion or a blank edit also takes in the nearest line with text."""
    ranges = (range(max(first - 1, 0), min(last, len(old))) for first, last in hunks)
    hunk = next((lines for lines in ranges if lines.start <= edit.start and edit.end <= lines.stop), None)
    if hunk is None:
        raise Refusal("they change lines outside the pull request's diff")
    if edit.start < edit.end and not _only_blank(edit.lines):
        return _Anchored(edit.start, edit.end, [edit])
    above = next((line for line in reversed(range(hunk.start, edit.start)) if old[line].strip()), None)
    if above is not None:
        return _Anchored(above, edit.end, [edit])
    below = next((line for line in range(edit.end, hunk.stop) if old[line].strip()), None)
    if below is not None:
        return _Anchored(edit.start, below + 1, [edit])
    raise Refusal(NO_ANCHOR)


def _merge_overlapping(anchored: Sequence[_Anchored]) -> list[_Anchored]:
    merged: list[_Anchored] = []
    for current in sorted(anchored, key=lambda group: (group.start, group.end)):
        if merged and current.start < merged[-1].end:
            previous = merged.pop()
            current = _Anchored(previous.start, max(previous.end, current.end), previous.edits + current.edits)
        merged.append(current)
    return merged


def joined(start: int, end: int, edits: list[Replacement], old: list[bytes]) -> Replacement:
    """Return one replacement of `old[start:end]` that makes all of `edits`, which lie inside it."""
    lines: list[bytes] = []
    done = start
    for edit in sorted(edits, key=lambda edit: edit.start):
        lines += [*old[done : edit.start], *edit.lines]
        done = edit.end
    return Replacement(start, end, (*lines, *old[done:end]))
