"""Files as text. An edit leaves the encoding and the line endings as they are, since a model sees neither."""

import codecs
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from itertools import accumulate, zip_longest

from split_merge.model.files import as_text, is_binary
from split_merge.model.task import Damage

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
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
    """Replace the one place where `old` stands, or all of them. An empty `old` fills an empty file."""
    mark, encoding, text = _decode(content)
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    if not old:
        if text:
            raise ToolError("old_string is empty, but the file is not. Quote the text to replace.")
        return mark + new.encode(encoding)
    pattern = re.compile(_ENDING.pattern.join(map(re.escape, _ENDING.split(old))))
    if not (first := pattern.search(text)):
        raise ToolError(f"old_string is not in the file. {_nearest_lines(text, old)}")
    # Searching on from the next character also finds a second place that overlaps the first.
    if not everywhere and pattern.search(text, first.start() + 1 + text.startswith("\r\n", first.start())):
        raise ToolError("old_string is in the file more than once. Add lines around it, or set replace_all.")
    return mark + pattern.sub(lambda found: _ENDING.sub(_ending_at(text, found.start()), new), text).encode(encoding)


def rewrite_text(content: bytes, new: str, allowed: Collection[Damage]) -> bytes:
    """The bytes of a file that is written whole. What the task is `allowed` to change is written as given."""
    mark, encoding, text = (b"", "utf-8", content.decode("latin-1")) if "encoding" in allowed else _decode(content)
    if "line-endings" not in allowed and 0 < text.count("\r\n") == text.count("\n"):
        new = _ENDING.sub("\r\n", new)
    return mark + (new.removeprefix("\ufeff") if mark else new).encode(encoding)


def _nearest_lines(text: str, old: str) -> str:
    """Point to text that differs from `old` only in white space, which a model cannot find by looking again."""
    wanted = "".join(old.split())
    if not wanted or (start := "".join(text.split()).find(wanted)) < 0:
        return "Copy it exactly, with its indentation and no line numbers."
    lines = split_lines(text)
    ends = list(accumulate(len("".join(line.split())) for line in lines))
    first, last = bisect_right(ends, start), bisect_left(ends, start + len(wanted))
    found, quoted = lines[first : last + 1], _ENDING.split(old.strip("\r\n"))
    pairs = list(enumerate(zip_longest(found, quoted, fillvalue=""), first + 1))
    # A quote may begin and end in the middle of a line.
    differing = (
        f"Line {number} is {json.dumps(line[:200])}, where you have {json.dumps(quote[:200])}."
        for number, (line, quote) in pairs
        if "\n" * (number > first + 1) + quote + "\n" * (number < first + len(pairs)) not in f"\n{line}\n"
    )
    what = next(differing, "The difference is in the white space at your quote's start or end.")
    shown = "\n".join(found)[:_SHOWN_CHARACTERS]
    return f"Lines {first + 1}-{last + 1} differ only in tabs, spaces or line breaks. {what} Copy from here:\n{shown}"


def _decode(content: bytes) -> tuple[bytes, str, str]:
    mark, encoding = next((item for item in _MARKS.items() if content.startswith(item[0])), (b"", "utf-8"))
    try:
        return mark, encoding, content[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        raise Uneditable("The api driver edits only files in UTF-8 or UTF-16.") from None


def _ending_at(text: str, position: int) -> str:
    """The ending of the line at `position`, or for an unended last line that of the first."""
    found = _ENDING.search(text, position) or _ENDING.search(text)
    return found[0] if found else "\n"
