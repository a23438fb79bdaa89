"""Showing a file to a model: whole, around its changes, or as the last attempt left it."""

import difflib
import json

from split_merge.model.diff import GAP, Touched, around, hunk_ranges, numbered, reindented, text_lines
from split_merge.model.files import Source, as_text, is_utf8
from split_merge.model.values import fingerprint

LEGEND = (
    "A numbered line is its number, a tab and its text. + before the number marks a line that the change added, and - "
    f"one that it removed, with its number in the old file. {GAP} stands for lines left out: Read them if they matter."
)
# A longer diff would only repeat the file.
_LONGEST_EDITS = 1000


def is_inlined(source: Source) -> bool:
    """Whether the prompt shows what matters of a file. Other encodings are left to the Read tool."""
    return source.hunks_only or is_utf8(source.content)


def to_search(source: Source, title: str) -> str:
    """Show a file to a reviewer, numbered and with the changed lines marked."""
    if source.hunks_only:
        return _excerpt(source, title)
    if not is_inlined(source):
        return _unshown(source, title)
    diff = source.diff or ""
    text = numbered(text_lines(as_text(source.content)), Touched.by(diff), shifted=reindented(diff))
    return f"{title}{_added_or_deleted(source)} numbered, in full:\n{block('file', text)}"


def to_edit(source: Source, title: str, draft: bytes | None) -> str:
    """Show a file to an editor. A fresh file has no line numbers, so that its text can be copied into an edit."""
    if not is_inlined(source):
        return _unshown(source, title)
    if draft is not None:
        return _draft(source, title, draft)
    if not source.blob:
        return f"{title} does not exist yet."
    if source.hunks_only:
        return _excerpt(source, title)
    return f"{title} in full:\n{block('file', as_text(source.content))}{_change(source)}"


def block(kind: str, text: str) -> str:
    """Put text between tags. The tag depends on the text, so the text cannot hold the tag that closes it."""
    tag = f"{kind}-{fingerprint(text)[:12]}"
    return f"<{tag}>\n{text.removesuffix(chr(10))}\n</{tag}>"


def quoted(path: str) -> str:
    return json.dumps(path, ensure_ascii=not path.isprintable())


def _draft(source: Source, title: str, draft: bytes) -> str:
    """Show a draft with line numbers, which errors name, and with its edits, where the mistake is."""
    lines = text_lines(as_text(draft))
    edits = _hunks(source.content, lines)
    only = None
    if source.hunks_only and source.base:
        only = around(lines, Touched.by(edits)) | around(lines, Touched.by(_hunks(source.base.content, lines)))
    text = block("file", numbered(lines, Touched(), only))
    shown = f"{title} as the last attempt left it, numbered, in {'full' if only is None else 'part'}:\n{text}"
    if source.blob and len(edits) > _LONGEST_EDITS:
        places = ", ".join(f"{start}-{end}" for start, end in hunk_ranges(edits))
        shown += f"\n\nThe edits so far are in lines {places}."
    elif source.blob and edits:
        shown += f"\n\nWhat has been edited in it so far:\n{block('edits', edits)}"
    return shown + _change(source)


def _hunks(old: bytes, new: list[str]) -> str:
    return "\n".join(list(difflib.unified_diff(text_lines(as_text(old)), new, n=1, lineterm=""))[2:])


def _excerpt(source: Source, title: str) -> str:
    size = len(source.content) or (len(source.base.content) if source.base else 0)
    return f"{title} ({size:,} bytes){_added_or_deleted(source)} numbered, in part:\n{block('file', source.excerpt)}"


def _unshown(source: Source, title: str) -> str:
    return f"{title} is not UTF-8, so it is not shown here. Read all of it.{_change(source)}"


def _change(source: Source) -> str:
    if source.diff and not source.base:
        return f"\n\nThe change added {quoted(source.path)}, so all its lines are changed lines."
    return f"\n\nThe change to {quoted(source.path)}:\n{block('diff', source.diff)}" if source.diff else ""


def _added_or_deleted(source: Source) -> str:
    if not source.blob:
        return ", which the change deleted,"
    return ", which the change added," if source.diff is not None and not source.base else ","
