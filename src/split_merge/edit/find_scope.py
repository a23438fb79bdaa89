"""Decides which of the places that `find` names count under `scope: lines`.

A place does not count if its line is older than the change under review. To tell, the line is followed back through
the versions of its file: edited, at the start commit, at the head, and at the merge base.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from split_merge.edit.output.complaints import Complaint
from split_merge.git.command import Git
from split_merge.git.patches import kept_lines
from split_merge.model.diff import text_lines
from split_merge.model.files import Blob, Source, as_text
from split_merge.process.scratch import Scratch

# Formatters add and remove spaces, quotes, commas, semicolons, round brackets and backslashes, so those are ignored.
_WORD = re.compile(r"""\w+|[^\w\s'",;()\\]""")

_Versions = dict[str, tuple[Blob | None, Blob | None]]
"""An old and a new version of each file, by path."""


class _Word(NamedTuple):
    line: int
    text: str


async def places_in_scope(
    places: Sequence[Complaint],
    old_places: Sequence[Complaint],
    sources: Mapping[str, Source],
    edited: Mapping[str, Blob | None],
    at_head: Mapping[str, Blob | None],
    git: Git,
    scratch: Scratch,
) -> list[Complaint]:
    """Leave out the places that were there before, on lines that neither the change nor the run wrote.

    `old_places` are in `sources`, and `places` are in the files once they are `edited`. `at_head` has the head's
    version of each source that `before` or the lead has changed.
    """
    base_to_head: _Versions = {}
    head_to_start: _Versions = {}
    start_to_edited: _Versions = {}
    for name in sources.keys() & {place.path for place in places}:
        source = sources[name]
        head = at_head.get(source.old_path or source.path, at_head.get(source.path, source.blob))
        base_to_head[source.path] = source.base, head
        head_to_start[source.path] = head, source.blob
        start_to_edited[source.path] = source.blob, edited.get(source.path, source.blob)
    kept_by_change = await kept_lines(base_to_head, git, scratch)
    origins_at_head = await _line_origins(head_to_start, git, scratch)
    kept_by_edit = await kept_lines(start_to_edited, git, scratch)
    known = {(place.path, place.line, _without_numbers(place)) for place in old_places}

    def is_old(place: Complaint) -> bool:
        path = place.path
        if path not in sources or place.line not in kept_by_edit[path]:
            return False
        start_line = kept_by_edit[path][place.line]
        head_lines = origins_at_head[path].get(start_line)
        if not head_lines or not head_lines <= kept_by_change[path].keys():
            return False
        return any((name, start_line, _without_numbers(place)) in known for name in (path, sources[path].old_path))

    return [place for place in places if not is_old(place)]


async def _line_origins(versions: _Versions, git: Git, scratch: Scratch) -> dict[str, dict[int, set[int]]]:
    """Return, by path and new line number, the old lines behind each line that was kept or only reformatted."""
    origins: dict[str, dict[int, set[int]]] = {}
    for path, kept in (await kept_lines(versions, git, scratch)).items():
        origins[path] = {new_line: {old_line} for new_line, old_line in kept.items()}

    words = {path: (_words(old), _words(new)) for path, (old, new) in versions.items() if old != new}
    word_lists = {path: (_one_word_a_line(old), _one_word_a_line(new)) for path, (old, new) in words.items()}
    for path, kept_words in (await kept_lines(word_lists, git, scratch)).items():
        old_words, new_words = words[path]
        origins[path] = _reformatted_lines(old_words, new_words, kept_words) | origins[path]
    return origins


def _reformatted_lines(old: Sequence[_Word], new: Sequence[_Word], kept: Mapping[int, int]) -> dict[int, set[int]]:
    """Return the old lines behind each new line that gained no word and lost none.

    `kept` has the old number of each word that was kept, by its new number.
    """
    surviving = set(kept.values())
    lost_a_word = {word.line for number, word in enumerate(old, 1) if number not in surviving}
    gained_a_word = {word.line for number, word in enumerate(new, 1) if number not in kept}
    origins: dict[int, set[int]] = {}
    for new_number, old_number in kept.items():
        origins.setdefault(new[new_number - 1].line, set()).add(old[old_number - 1].line)
    return {
        line: old_lines
        for line, old_lines in origins.items()
        if line not in gained_a_word and lost_a_word.isdisjoint(old_lines)
    }


def _words(blob: Blob | None) -> list[_Word]:
    lines = text_lines(as_text(blob.content)) if blob else []
    return [_Word(number, text) for number, line in enumerate(lines, 1) for text in _WORD.findall(line)]


def _one_word_a_line(words: Sequence[_Word]) -> Blob:
    return Blob("".join(f"{word.text}\n" for word in words).encode())


def _without_numbers(place: Complaint) -> str:
    return re.sub(r"\d+", "", place.message)
