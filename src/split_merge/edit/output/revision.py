"""Follows a line through an edit, so that an error which only moved is not taken for a new error.

All line numbers count from 1.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple, Self

from split_merge.model.files import Blob, as_text

_DEFINITION = re.compile(
    r"[\w\s]*?\b(?:def|class|func|function|fn|const(?=.*=>))\s+(?:\(.*?\)\s*)?(\w+)"
    r"|[\w\s<>\[\],]*?\b(?!(?:if|for|while|switch|catch)\b)(\w+)\(.*\)[^()=]*\{$"
)
_IMPORT = re.compile(r"(import|from|use|using|#\s*include)\b")
_TOKEN = re.compile(r"""\w+|[^\w\s'";]""")
_MOST_TOKENS = 5000

_Scope = tuple[str, ...]
"""The names of the classes and functions around a line, from the outermost."""


@dataclass(frozen=True)
class Revision:
    """The lines of a file before and after an edit."""

    old_path: str
    old: Sequence[str]
    new: Sequence[str]

    @classmethod
    def between(cls, old_path: str, old: Blob | None, new: Blob | None) -> Self:
        return cls(old_path, _lines_of(old), _lines_of(new))

    @cached_property
    def is_edited(self) -> bool:
        return self.old != self.new

    def old_line_number(self, new_number: int) -> int | None:
        """Return the number that a line had, or None if the edit changed more than the line's spaces and quotes."""
        return self._diff.kept.get(new_number) if self.is_edited else new_number

    def is_same_place(self, old_number: int, new_number: int) -> bool:
        """Whether a new line is what became of an old line, rewritten or not."""
        if not self.is_edited:
            return old_number == new_number
        # An error about a whole file, or about the order of its imports, stands on whichever line comes first.
        if old_number == new_number == 1 or (old_number, new_number) == self._first_imports:
            return True
        # Sorting moves an import further than a diff can follow.
        new_line = line_at(self.new, new_number)
        if _IMPORT.match(new_line) and new_line.strip() == line_at(self.old, old_number).strip():
            return True

        old_scope = self._old_scopes.get(old_number, ())
        new_scope = self._new_scopes.get(new_number, ())
        # The lines are in different functions, and a rename does not explain the difference.
        if old_scope != new_scope and {*old_scope, *new_scope} <= self._names_in_both_versions:
            return False
        if self._diff.pairs(old_number, new_number):
            return True
        if not new_scope or old_scope != new_scope:
            return False
        # The diff of a whole file loses a function that has moved, so compare the function alone.
        return self._diff_of_scope(new_scope).pairs(old_number, new_number)

    def _diff_of_scope(self, scope: _Scope) -> "_Diff":
        return _Diff(
            {number: self.old[number - 1] for number, names in self._old_scopes.items() if names == scope},
            {number: self.new[number - 1] for number, names in self._new_scopes.items() if names == scope},
        )

    @cached_property
    def _diff(self) -> "_Diff":
        return _Diff(dict(enumerate(self.old, 1)), dict(enumerate(self.new, 1)))

    @cached_property
    def _first_imports(self) -> tuple[int, int]:
        return _first_import(self.old), _first_import(self.new)

    @cached_property
    def _old_scopes(self) -> dict[int, _Scope]:
        return _scopes(self.old)

    @cached_property
    def _new_scopes(self) -> dict[int, _Scope]:
        return _scopes(self.new)

    @cached_property
    def _names_in_both_versions(self) -> set[str]:
        return set(map(_defined_name, self.old)) & set(map(_defined_name, self.new))


def line_at(lines: Sequence[str], number: int) -> str:
    """Return a line by its number, or an empty string if there is no such line."""
    return lines[number - 1] if 1 <= number <= len(lines) else ""


class _Hunk(NamedTuple):
    """A part of a diff, as the line numbers on each side."""

    old: list[int]
    new: list[int]


class _Texts(NamedTuple):
    """The texts of the lines on each side of a part of a diff."""

    old: set[str]
    new: set[str]


class _Token(NamedTuple):
    line: int
    text: str


class _Diff:
    """A diff that ignores spaces, quotes and semicolons, and that can also pair the lines which were rewritten."""

    def __init__(self, old: Mapping[int, str], new: Mapping[int, str]) -> None:
        """Compare two sets of lines, each given by line number."""
        self._old_tokens = {number: _TOKEN.findall(line) for number, line in old.items()}
        self._new_tokens = {number: _TOKEN.findall(line) for number, line in new.items()}
        self.kept: dict[int, int] = {}
        """The old number of each unchanged line, by its new number."""
        self._hunk_of: dict[int, _Hunk] = {}
        self._pairs_by_hunk: dict[int, set[tuple[int, int]]] = {}
        self._compare()

    def pairs(self, old_number: int, new_number: int) -> bool:
        """Whether a new line comes from an old line."""
        hunk = self._hunk_of.get(new_number)
        if hunk is None:
            return self.kept.get(new_number) == old_number
        start = hunk.new[0]
        if start not in self._pairs_by_hunk:
            self._pairs_by_hunk[start] = self._pair_lines(hunk)
        return (old_number, new_number) in self._pairs_by_hunk[start]

    def _compare(self) -> None:
        """Enter each new line in `kept` or in `_hunk_of`, or in neither if the diff's choice was arbitrary."""
        old_numbers, new_numbers = list(self._old_tokens), list(self._new_tokens)
        old_texts = ["".join(tokens) for tokens in self._old_tokens.values()]
        new_texts = ["".join(tokens) for tokens in self._new_tokens.values()]
        opcodes = SequenceMatcher(None, old_texts, new_texts).get_opcodes()
        texts = [
            _Texts(set(old_texts[old_start:old_end]), set(new_texts[new_start:new_end]))
            for _, old_start, old_end, new_start, new_end in opcodes
        ]
        for index, (tag, old_start, old_end, new_start, new_end) in enumerate(opcodes):
            hunk = _Hunk(old_numbers[old_start:old_end], new_numbers[new_start:new_end])
            if tag != "equal":
                self._hunk_of.update(dict.fromkeys(hunk.new, hunk))
            elif index in (0, len(opcodes) - 1) or not _is_ambiguous(*texts[index - 1 : index + 2]):
                self.kept.update(zip(hunk.new, hunk.old, strict=True))

    def _pair_lines(self, hunk: _Hunk) -> set[tuple[int, int]]:
        """Pair old lines with new ones: in order if there are equally many, and otherwise if they share many tokens."""
        if len(hunk.old) == len(hunk.new):
            return set(zip(hunk.old, hunk.new, strict=True))
        shared = _count_shared_tokens(_flatten(self._old_tokens, hunk.old), _flatten(self._new_tokens, hunk.new))
        pairs = set()
        for (old_number, new_number), count in shared.items():
            shorter = min(len(self._old_tokens[old_number]), len(self._new_tokens[new_number]))
            if 2 * count >= shorter:
                pairs.add((old_number, new_number))
        return pairs


def _flatten(tokens: Mapping[int, list[str]], numbers: Iterable[int]) -> list[_Token]:
    return [_Token(number, text) for number in numbers for text in tokens[number]]


def _count_shared_tokens(old: Sequence[_Token], new: Sequence[_Token]) -> Counter[tuple[int, int]]:
    """Count the tokens that a diff matches, for each pair of an old and a new line number."""
    is_long = max(len(old), len(new)) > _MOST_TOKENS
    matcher = SequenceMatcher(None, [token.text for token in old], [token.text for token in new], autojunk=is_long)
    shared: Counter[tuple[int, int]] = Counter()
    # By old line, the position of the last new token that the line matched.
    last_match: dict[int, int] = {}
    for old_start, new_start, size in matcher.get_matching_blocks():
        for offset in range(size):
            old_number = old[old_start + offset].line
            position = new_start + offset
            previous = last_match.get(old_number, position)
            # A wrapped line goes on directly. Tokens that turn up after other code belong to another statement.
            if position <= previous + 1 or new[previous].line == new[position].line:
                shared[old_number, new[position].line] += 1
                last_match[old_number] = position
    return shared


def _is_ambiguous(above: _Texts, kept: _Texts, below: _Texts) -> bool:
    """Whether so many lines moved across the `kept` lines that the diff could as well have kept the moved lines."""
    moved = (above.old & below.new) | (above.new & below.old)
    return 0 < _count_with_words(kept.old) <= _count_with_words(moved)


def _count_with_words(lines: Iterable[str]) -> int:
    return sum(1 for line in lines if re.search(r"\w", line))


def _lines_of(blob: Blob | None) -> list[str]:
    return as_text(blob.content).split("\n") if blob else []


def _first_import(lines: Sequence[str]) -> int:
    """Return the number of the first line that imports something, or 0."""
    return next((number for number, line in enumerate(lines, 1) if _IMPORT.match(line)), 0)


def _scopes(lines: Sequence[str]) -> dict[int, _Scope]:
    """Return each line's scope by line number, going by indentation. A definition is inside its own scope."""
    scopes = {}
    open_blocks: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        indent = len(line) - len(line.lstrip())
        # The line that closes a long signature, or opens a body, belongs to the line above.
        if line.lstrip().startswith((")", "{")):
            indent += 1
        while open_blocks and open_blocks[-1][0] >= indent:
            open_blocks.pop()
        open_blocks.append((indent, _defined_name(line)))
        scopes[number] = tuple(name for _, name in open_blocks if name)
    return scopes


def _defined_name(line: str) -> str:
    """Return the name of the function or class that a line defines, or an empty string."""
    match = _DEFINITION.match(line.strip()[:300])
    if not match:
        return ""
    return match[1] or match[2]
