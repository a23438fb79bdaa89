"""Finds an edit's unwanted side effects: a new mode, encoding or line ending, or code that was left out."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

from split_merge.model.files import UTF16_MARKS, Blob, as_text, is_utf8
from split_merge.model.task import Damage

_MARKS = {codecs.BOM_UTF8: "UTF-8 with a BOM", codecs.BOM_UTF16_LE: "UTF-16LE", codecs.BOM_UTF16_BE: "UTF-16BE"}
_LEGACY = "a legacy encoding"
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}".encode()

# A line that starts with no word, or a comment that follows code.
_COMMENT = re.compile(r"^(?:\W|REM |dnl ).*|\s(?:#|//|/\*|--|<!--|\{/\*|\(\*).*")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_CODE = r"(?:code|class|function|method|implementation|logic|test|import|definition)(?:e?s)?"
_TEXT = r"(?:file|module|component|script|content|body|config|configuration|style|document|line)s?"
_REST = r"(?:rest|remainder|remaining)"
_OLD = r"(?:existing|previous|original|other)"
_SAME = r"(?:unchanged|unmodified|untouched|omitted|elided|truncated|the same|(?:same )?as (?:before|above)|as[ -]is)"
_PLACEHOLDER = re.compile(
    rf"(?i)\b(?:{_REST}\b.*\b{_TEXT}|(?:{_REST}|{_OLD})\b.*\b{_CODE})\b.*\b(?:{_SAME}|here)\W*$"
    rf"|^\W*(?:the |keep )?(?:{_REST}|{_OLD})(?: of)?(?: the| your)? (?:{_CODE}|{_TEXT})\W*$"
    rf"|^\S+\s*(?:(?:the )?rest (?:is )?|{_CODE} )?{_SAME}\W*$|\b{_SAME} for brevity\b"
)
# These words say that code was left out only beside an ellipsis.
_BESIDE_ELLIPSIS = re.compile(rf"(?i)\b(?:{_REST}|{_OLD}|{_SAME}|more {_CODE}|snip|no changes?)\b|^\W*$")


def find_damage(before: Blob, after: Blob) -> Iterator[tuple[Damage, str]]:
    """Yield each kind of damage, with a description that continues the sentence "The edit of cart.py ..."."""
    if before.mode != after.mode:
        yield "mode", f"changes the mode from {before.mode} to {after.mode}"
    if as_text(before.content).strip() and not as_text(after.content).strip():
        yield "empty", "empties the file"
    elif before.content:
        if description := _describe_encoding_change(before.content, after.content):
            yield "encoding", description
        if _endings_changed(as_text(before.content), as_text(after.content)):
            yield "line-endings", "changes line endings"
        if comment := _find_placeholder(as_text(before.content), as_text(after.content)):
            yield "empty", f"replaces code with the comment `{comment[:100]}`; write that code out in full"


def _find_placeholder(before: str, after: str) -> str | None:
    """Find a new comment such as `# ... rest unchanged ...` that stands where code was removed."""
    old, new = _significant_lines(before), _significant_lines(after)
    suspects = set(filter(_is_placeholder, Counter(new) - Counter(old)))
    if not suspects:
        return None
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = old[old_start:old_end], new[new_start:new_end]
        comments = [line for line in added if line in suspects]
        # A comment that was only reworded or respaced replaces no code.
        if not comments or not removed or any(map(_is_placeholder, removed)):
            continue
        if len(removed) > len(added) - len(comments) or _PLACEHOLDER.search(comments[0]):
            return comments[0]
    return None


def _significant_lines(text: str) -> list[str]:
    """Return the lines without blank lines and lone brackets, since a diff would pair any two of those."""
    return [line.strip() for line in text.splitlines() if re.search(r"[\w.…]", line)]


def _is_placeholder(line: str) -> bool:
    comment = _COMMENT.search(line[:300])
    # A lone `...` is Python, and `...rest` is JavaScript.
    if not comment or re.match(r"[\s{(\[]*\.\.\.(\w|[\s,)\]]*$)", line):
        return False
    if _ELLIPSIS.search(line) and _BESIDE_ELLIPSIS.search(comment[0]):
        return True
    return bool(_PLACEHOLDER.search(comment[0]))


def _describe_encoding_change(before: bytes, after: bytes) -> str | None:
    old, new = _encoding(before), _encoding(after)
    # Plain ASCII is valid in a legacy encoding too, so an edit may remove the last character that is not ASCII.
    became_ascii = old == _LEGACY and new == "UTF-8" and after.isascii()
    if old != new and not became_ascii:
        return f"changes the encoding from {old} to {new}"
    if _REPLACEMENT in after and _REPLACEMENT not in before and not before.isascii():
        return "replaces characters that a tool could not decode"
    if old == _LEGACY and _has_utf8_line(after) and not _has_utf8_line(before):
        return "puts UTF-8 into a file that has a legacy encoding"
    return None


def _has_utf8_line(content: bytes) -> bool:
    return any(not line.isascii() and is_utf8(line) for line in content.split(b"\n"))


def _encoding(content: bytes) -> str:
    mark = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    if mark and content.startswith(UTF16_MARKS):
        return f"broken {mark}" if len(content) % 2 else mark
    if b"\0" in content:
        return "binary"
    if is_utf8(content):
        return mark or "UTF-8"
    return f"broken {mark}" if mark else _LEGACY


def _endings_changed(before: str, after: str) -> bool:
    """Whether the file has a new kind of line ending, or an old line now has a different ending."""
    if "\r" not in before and "\r" not in after:
        return False
    old, new = _count_lines(before), _count_lines(after)
    if old and {ending for _, ending in new} - {ending for _, ending in old}:
        return True
    with_new_ending = {text for text, _ in old - new} & {text for text, _ in new - old}
    # A blank line or a brace that is removed in one place and added in another is not the same line.
    return any(re.search(r"\w", text) for text in with_new_ending)


def _count_lines(text: str) -> Counter[tuple[str, str]]:
    """Count each pair of a line's text and its ending."""
    parts = re.split(r"(\r\n|\r|\n)", text)
    return Counter(zip(parts[:-1:2], parts[1::2], strict=True))
