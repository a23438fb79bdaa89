"""Edit and Write. Both keep a file's encoding and line endings, since a model sees neither.

If a file mixes two kinds of line ending, only Edit can keep them. Write uses `\\n` throughout.
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from itertools import accumulate, zip_longest

from split_merge.drivers.tools.errors import ToolError, UneditableFile
from split_merge.drivers.tools.lines import LINE_ENDING, split_lines
from split_merge.model.files import as_text, encoding_of
from split_merge.model.task import Damage

_BYTE_ORDER_MARK = "\ufeff"
_SHOWN_CHARACTERS = 4000


def replace_text(content: bytes, old: str, new: str, *, everywhere: bool) -> bytes:
    """Replace the only occurrence of `old`, or every occurrence. An empty `old` fills an empty file."""
    mark, text = _decode(content)
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    if not old and text:
        raise ToolError("old_string is empty, but the file is not. Quote the text to replace.")
    if not old:
        return (mark + new).encode(encoding_of(content))
    # A line break in `old` matches either kind of line ending.
    pattern = re.compile(LINE_ENDING.pattern.join(map(re.escape, LINE_ENDING.split(old))))
    first_match = pattern.search(text)
    if not first_match:
        raise ToolError(f"old_string is not in the file. {_point_to_similar_lines(text, old)}")
    if not everywhere and _matches_again(first_match):
        raise ToolError("old_string is in the file more than once. Add lines around it, or set replace_all.")

    def replacement(match: re.Match[str]) -> str:
        return LINE_ENDING.sub(_ending_at(text, match.start()), new)

    edited = pattern.sub(replacement, text)
    return (mark + edited).encode(encoding_of(content))


def rewrite_text(content: bytes, new: str, allowed: Collection[Damage]) -> bytes:
    """Encode `new` as the whole of a file, with the old encoding and line endings unless changing them is `allowed`."""
    text = as_text(content)
    uses_only_crlf = 0 < text.count("\r\n") == text.count("\n")
    if uses_only_crlf and "line-endings" not in allowed:
        new = LINE_ENDING.sub("\r\n", new)
    if "encoding" in allowed:
        return new.encode()
    mark, _ = _decode(content)
    return (mark + new.removeprefix(mark)).encode(encoding_of(content))


def _matches_again(match: re.Match[str]) -> bool:
    """Whether the pattern also matches at a later place, even one that overlaps this match."""
    # Step over the whole of a CRLF, or its LF would count as the start of a second match.
    step = 2 if match.string.startswith("\r\n", match.start()) else 1
    return match.re.search(match.string, match.start() + step) is not None


def _decode(content: bytes) -> tuple[str, str]:
    """Decode a file. Returns its byte order mark, or an empty string, and the rest of its text."""
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError:
        raise UneditableFile("The api driver edits only files in UTF-8 or UTF-16.") from None
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    return mark, text.removeprefix(mark)


def _ending_at(text: str, position: int) -> str:
    """Return the ending of the line at `position`. A last line with no ending takes the first line's."""
    match = LINE_ENDING.search(text, position) or LINE_ENDING.search(text)
    return match[0] if match else "\n"


def _point_to_similar_lines(text: str, old: str) -> str:
    """Point to text that differs from `old` only in white space, which a model cannot find by looking again."""
    wanted = _without_white_space(old)
    start = _without_white_space(text).find(wanted)
    if not wanted or start < 0:
        return "Copy it exactly, with its indentation and no line numbers."
    lines = split_lines(text)
    # Where each line ends in the text without white space.
    line_ends = list(accumulate(len(_without_white_space(line)) for line in lines))
    first = bisect_right(line_ends, start)
    last = bisect_left(line_ends, start + len(wanted))
    similar_lines = lines[first : last + 1]
    difference = _describe_first_difference(similar_lines, LINE_ENDING.split(old.strip("\r\n")), first + 1)
    excerpt = "\n".join(similar_lines)[:_SHOWN_CHARACTERS]
    return (
        f"Lines {first + 1}-{last + 1} differ only in tabs, spaces or line breaks. {difference} "
        f"Copy from here:\n{excerpt}"
    )


def _without_white_space(text: str) -> str:
    return "".join(text.split())


def _describe_first_difference(lines: list[str], quoted: list[str], first_number: int) -> str:
    pairs = list(zip_longest(lines, quoted, fillvalue=""))
    for index, (line, quote) in enumerate(pairs):
        # A quote may begin in the middle of its first line, and end in the middle of its last.
        opening = "\n" if index > 0 else ""
        closing = "\n" if index < len(pairs) - 1 else ""
        if opening + quote + closing not in f"\n{line}\n":
            return f"Line {first_number + index} is {json.dumps(line[:200])}, where you have {json.dumps(quote[:200])}."
    return "The difference is in the white space at your quote's start or end."
