"""Files as a run finds them, and as it changes them.

Content is always as git stores it, before `autocrlf`, `eol` or any filter, so a hash means the same on every machine.
"""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from split_merge.model.diff import Touched, around, numbered, reindented, text_lines
from split_merge.model.report import FileEdit, Mode
from split_merge.model.values import fingerprint, sha256

# What a file costs a subagent beyond its bytes: finding it, editing it and answering for it.
FILE_OVERHEAD = 2000
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Up to these sizes a changed file is shown whole. An editor needs more of a file, such as its imports, and reading it
# later costs another request.
_WHOLE_FOR_SEARCHER = 3_000
_WHOLE_FOR_EDITOR = 32_000


@dataclass(frozen=True)
class Blob:
    content: bytes
    mode: Mode = "100644"

    @cached_property
    def sha256(self) -> str:
        return sha256(self.content)


def hash_of(blob: Blob | None) -> str | None:
    return blob.sha256 if blob else None


def encoding_of(content: bytes) -> str:
    """Return the encoding that a file's byte order mark names, or else UTF-8."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(content[:2], "utf-8")


def as_text(content: bytes) -> str:
    """Decode content to show or to search. The text is never written back, so undecodable bytes are replaced."""
    return content.decode(encoding_of(content), errors="replace").removeprefix("\ufeff")


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000] and not content.startswith(UTF16_MARKS)


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def lines_of(content: bytes) -> list[bytes]:
    """Split content into lines with their endings, as git does: a lone carriage return does not end a line."""
    *whole, rest = content.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])


def shared_ends(old: list[bytes], new: list[bytes]) -> tuple[int, int]:
    """Count the lines that two files share at the start, and then the other lines that they share at the end."""
    head = _count_shared_start(old, new)
    return head, _count_shared_start(old[head:][::-1], new[head:][::-1])


def _count_shared_start(old: list[bytes], new: list[bytes]) -> int:
    differing = (index for index, (ours, theirs) in enumerate(zip(old, new, strict=False)) if ours != theirs)
    return next(differing, min(len(old), len(new)))


@dataclass(frozen=True)
class Source:
    """A file at the start of a run. There is no `blob` for a deleted file, or for a companion yet to be written."""

    path: str
    blob: Blob | None
    base: Blob | None = None
    diff: str | None = None
    """The hunks from `base` to `blob`, where a subagent is to see them."""
    hunks_only: bool = False
    """A model is shown `excerpt` in place of the content, and reads more if it needs to."""
    old_path: str | None = None
    """Where the commit has the file, if `rename` moves it to `path`."""
    part: str | None = None
    """Numbered lines that were chosen for one subagent, in place of the usual excerpt."""
    fill: int = 8
    """The longest gap inside a function that the excerpt fills. A model would spend a request on reading it."""

    @property
    def content(self) -> bytes:
        return self.blob.content if self.blob else b""

    @cached_property
    def excerpt(self) -> str:
        """The changed lines with their surroundings, numbered."""
        if self.part is not None:
            return self.part
        lines, touched = text_lines(as_text(self.content)), Touched.by(self.diff or "")
        return numbered(lines, touched, around(lines, touched, self.fill), reindented(self.diff or ""))

    @property
    def size(self) -> int:
        """The bytes that a subagent has to read. A new file's diff only repeats its content, and is not counted."""
        if self.hunks_only:
            return len(self.excerpt.encode())
        return len(self.content) + (len(self.diff or "") if self.base else 0)


def abridged(source: Source, *, review: bool, lines: bool, most: int = 400_000) -> Source:
    """Decide whether a model is shown all of a changed file. `lines` is `scope: lines`, and `most` `bucket-bytes`.

    Every changed line is shown either way.
    """
    if source.diff is None or not source.base or not source.blob:
        return source
    whole = _WHOLE_FOR_SEARCHER if review else _WHOLE_FOR_EDITOR
    return replace(source, hunks_only=lines and (len(source.content) > whole or source.size > most))


@dataclass(frozen=True)
class Unit:
    """Files that are planned, retried, cached and delivered together."""

    inputs: tuple[Source, ...]
    companions: tuple[tuple[Source, str], ...] = ()
    """Each companion, with the path of the input that it belongs to."""

    @property
    def name(self) -> str:
        return self.inputs[0].path

    @property
    def sources(self) -> tuple[Source, ...]:
        return (*self.inputs, *(source for source, _ in self.companions))

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(source.path for source in self.inputs)

    @property
    def weight(self) -> int:
        return sum(source.size + FILE_OVERHEAD for source in self.sources)


@dataclass(frozen=True)
class Change:
    """A file before and after an edit. `pinned` is the hash of the new bytes at the time they were verified."""

    path: str
    before: Blob | None
    after: Blob | None
    pinned: str | None
    summary: str | None = None

    @classmethod
    def between(cls, path: str, before: Blob | None, after: Blob | None, summary: str | None = None) -> Self:
        return cls(path, before, after, hash_of(after), summary)

    @property
    def intact(self) -> bool:
        return self.pinned == (sha256(self.after.content) if self.after else None)

    def as_edit(self) -> FileEdit:
        """Describe the change as a report does, with the span of new lines from its first difference to its last."""
        old, new = _bare_lines(self.before), _bare_lines(self.after)
        head, tail = shared_ends(old, new)
        start = max(1, min(head + 1, len(new)))
        return FileEdit(
            path=self.path,
            line_start=start,
            line_end=max(start, len(new) - tail),
            sha256=self.pinned,
            summary=self.summary,
            before_sha256=hash_of(self.before),
            mode=self.after.mode if self.after else None,
        )


def _bare_lines(blob: Blob | None) -> list[bytes]:
    return blob.content.removesuffix(b"\n").split(b"\n") if blob else []


Draft = tuple[Change, ...]
"""A unit's changes that are not accepted yet."""


def edits_digest(edits: Iterable[tuple[str, str | None, str | None, str | None]]) -> str:
    """Hash a set of edits, each given as its path, its hashes before and after, and its mode."""
    return fingerprint(sorted(edits, key=lambda edit: edit[0]))
