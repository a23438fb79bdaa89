"""Files as text. An edit leaves the encoding and the line endings as they are, since a model sees neither."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from itertools import accumulate, zip_longest

from split_merge.model.files import as_text, encoding_of, is_binary
from split_merge.model.task import Damage

_BYTE_ORDER_MARK = "\ufeff"
_ENDING = re.compile(r"\r?\n")
_SHOWN_CHARACTERS = 4000


class ToolError(Exception):
    """A tool call failed. The message goes back to the model."""


class Uneditable(ToolError):
    """No call could ever change this file."""


def split_lines(text: str) -> list[str]:
    """Lines without their endings, counted as git counts them."""
    lines = _ENDING.split(text)
    return lines if lines[-1] else lines[:-1]


def searchable(content: bytes) -> str | None:
    """A file's text with plain line endings, or None if the file is binary."""
    if is_binary(content):
        return None
    text = as_text(content)
    # Looking for one character is many times quicker than replacing two.
    return text.replace("\r\n", "\n") if "\r" in text else text


def replace_text(content: bytes, old: str, new: str, *, everywhere: bool) -> bytes:
    """Replace the one place where `old` stands, or every place. An empty `old` fills an empty file."""
    mark, text = _decode(content)
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    if not old and text:
        raise ToolError("old_string is empty, but the file is not. Quote the text to replace.")
    if not old:
        return (mark + new).encode(encoding_of(content))
    pattern = re.compile(_ENDING.pattern.join(map(re.escape, _ENDING.split(old))))
    first = pattern.search(text)
    if not first:
        raise ToolError(f"old_string is not in the file. {_point_to_similar_lines(text, old)}")
    # Searching on from the next character also finds a second place that overlaps the first.
    step = 2 if text.startswith("\r\n", first.start()) else 1
    if not everywhere and pattern.search(text, first.start() + step):
        raise ToolError("old_string is in the file more than once. Add lines around it, or set replace_all.")
    edited = pattern.sub(lambda found: _ENDING.sub(_ending_at(text, found.start()), new), text)
    return (mark + edited).encode(encoding_of(content))


def rewrite_text(content: bytes, new: str, allowed: Collection[Damage]) -> bytes:
    """The bytes of a file that is written whole. What the task is `allowed` to change is written as given."""
    text = as_text(content)
    if "line-endings" not in allowed and 0 < text.count("\r\n") == text.count("\n"):
        new = _ENDING.sub("\r\n", new)
    if "encoding" in allowed:
        return new.encode()
    mark, _ = _decode(content)
    return (mark + new.removeprefix(mark)).encode(encoding_of(content))


def _decode(content: bytes) -> tuple[str, str]:
    """A file's byte order mark, if it has one, and the rest of its text."""
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError:
        raise Uneditable("The api driver edits only files in UTF-8 or UTF-16.") from None
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    return mark, text.removeprefix(mark)


def _ending_at(text: str, position: int) -> str:
    """The ending of the line at `position`. A last line without an ending takes that of the first line."""
    found = _ENDING.search(text, position) or _ENDING.search(text)
    return found[0] if found else "\n"


def _point_to_similar_lines(text: str, old: str) -> str:
    """Point to text that differs from `old` only in white space, which a model cannot find by looking again."""
    wanted = "".join(old.split())
    start = "".join(text.split()).find(wanted)
    if not wanted or start < 0:
        return "Copy it exactly, with its indentation and no line numbers."
    lines = split_lines(text)
    ends = list(accumulate(len("".join(line.split())) for line in lines))
    first, last = bisect_right(ends, start), bisect_left(ends, start + len(wanted))
    found = lines[first : last + 1]
    what = _describe_first_difference(found, _ENDING.split(old.strip("\r\n")), first + 1)
    shown = "\n".join(found)[:_SHOWN_CHARACTERS]
    return f"Lines {first + 1}-{last + 1} differ only in tabs, spaces or line breaks. {what} Copy from here:\n{shown}"


def _describe_first_difference(lines: list[str], quoted: list[str], first_number: int) -> str:
    pairs = list(zip_longest(lines, quoted, fillvalue=""))
    for index, (line, quote) in enumerate(pairs):
        # A quote may begin in the middle of its first line, and end in the middle of its last.
        opening = "\n" if index > 0 else ""
        closing = "\n" if index < len(pairs) - 1 else ""
        if opening + quote + closing not in f"\n{line}\n":
            return f"Line {first_number + index} is {json.dumps(line[:200])}, where you have {json.dumps(quote[:200])}."
    return "The difference is in the white space at your quote's start or end."
