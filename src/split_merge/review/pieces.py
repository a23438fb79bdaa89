"""The units of a search. A file is one piece, unless it is too large for one searcher and has to be cut into parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from split_merge.model.batches import batches
from split_merge.model.diff import Touched, numbered
from split_merge.model.files import Source, Unit
from split_merge.model.task import Task
from split_merge.review.context import Review
from split_merge.review.locate import Document, Place

# A searcher finds less in a longer prompt, and a push pays again for each bucket that it touches.
_BUCKET_WEIGHT = 100_000
# Dense text, such as a fixture, has a token for every two bytes. A part of this size fits any hosted model's context.
_PART_BYTES = 100_000
_LINE_NUMBER_BYTES = 8
_MOST_BYTES_PER_CHARACTER = 4
_MOST_OVERLAP = 200
_PART_NOTICE = "(This is your part of the file. Other searchers have the rest.)"


class _Line(NamedTuple):
    removed: bool
    number: int


class _Row(NamedTuple):
    """A row of a file as a searcher sees it."""

    text: str
    line: _Line | None
    """None for a row that is no line of the file, such as the mark of a gap."""


@dataclass(frozen=True)
class Piece:
    """A file, a part of a large file, or the change as a whole."""

    name: str
    paths: tuple[str, ...]
    weight: int
    source: Source | None = None
    """None for the change as a whole."""
    lines: frozenset[_Line] | None = None
    """The lines of a part. None for a whole file, and for the change as a whole."""

    def shows(self, place: Place) -> bool:
        """Whether the piece's searcher was shown a place in the piece's file."""
        return self.lines is None or _Line(place.removed, place.line) in self.lines


def full_bucket_weight(task: Task) -> int:
    return min(task.bucket_bytes, _BUCKET_WEIGHT)


def pieces_of(review: Review, path: str) -> list[Piece]:
    """Return a file as one piece or, if it is too large for a model to search at once, in parts."""
    task = review.context.task
    source, document = review.change.sources[path], review.change.documents[path]
    if _fits_one_searcher(source, document, task) or not review.context.driver.is_model:
        return [Piece(path, (path,), Unit((source,)).weight, source)]

    text = source.excerpt if source.hunks_only else numbered(document.lines, Touched.by(source.diff or ""))
    part_bytes = min(task.bucket_bytes // 2, _PART_BYTES)
    parts = batches(_rows(text, part_bytes), lambda row: len(row.text.encode()) + 1, part_bytes)
    pieces = []
    for number, rows in enumerate(parts, 1):
        part = "\n".join([_PART_NOTICE, *(row.text for row in rows)])
        piece = Piece(
            name=f"{path} (part {number})",
            paths=(path,),
            # Each part fills a bucket, so that no two parts of one file go to the same searcher.
            weight=full_bucket_weight(task),
            source=replace(source, hunks_only=True, part=part),
            lines=frozenset(row.line for row in rows if row.line),
        )
        pieces.append(piece)
    return pieces


def _fits_one_searcher(source: Source, document: Document, task: Task) -> bool:
    size_with_numbers = source.size
    if not source.hunks_only:
        # In a file of very short lines, the line numbers take more room than the text.
        size_with_numbers += _LINE_NUMBER_BYTES * len(document.lines or document.base_lines)
    return source.size <= task.bucket_bytes and size_with_numbers <= 2 * _PART_BYTES


def _rows(numbered_text: str, part_bytes: int) -> Iterator[_Row]:
    """Split a text into rows. A row that might not fit into a part is cut into several rows that overlap."""
    longest = max(part_bytes // _MOST_BYTES_PER_CHARACTER, 1)
    overlap = min(part_bytes // 20, _MOST_OVERLAP)
    for text in numbered_text.split("\n"):
        line = _line_of(text)
        for start in range(0, len(text), longest):
            yield _Row(text[max(start - overlap, 0) : start + longest], line)


def _line_of(row_text: str) -> _Line | None:
    """Read the label before a row's tab: `12` for a line that stayed, `+12` if added, and `-12` if removed."""
    label = row_text.partition("\t")[0]
    digits = label.lstrip("+-")
    if not digits.isdigit():
        return None
    return _Line(removed=label.startswith("-"), number=int(digits))
