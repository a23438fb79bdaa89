"""Formatting a file for a prompt: whole, around its changes, or as the last attempt left it."""

import difflib
import json

from split_merge.model.diff import GAP, Touched, around, hunk_ranges, numbered, reindented, text_lines
from split_merge.model.files import Source, as_text, is_utf8
from split_merge.model.values import fingerprint

LEGEND = (
    "A numbered line is its number, a tab and its text. + before the number marks a line that the change added, and - "
    f"one that it removed, with its number in the old file. {GAP} stands for lines left out: Read them if they matter."
)
# A draft's edits are shown as a diff up to this length. A longer diff would only repeat the file.
_MAX_EDITS_CHARACTERS = 1000


def is_inlined(source: Source) -> bool:
    """Whether a file's text or excerpt goes into the prompt. The model must Read a file that is not UTF-8."""
    return source.hunks_only or is_utf8(source.content)


def format_for_reviewer(source: Source, title: str) -> str:
    """Format a file for a reviewer, with line numbers and with the changed lines marked."""
    if source.hunks_only:
        return _format_excerpt(source, title)
    if not is_inlined(source):
        return _ask_to_read(source, title)
    diff = source.diff or ""
    text = numbered(text_lines(as_text(source.content)), Touched.by(diff), shifted=reindented(diff))
    return f"{title}{_added_or_deleted(source)} numbered, in full:\n{block('file', text)}"


def format_for_editor(source: Source, title: str, draft: bytes | None) -> str:
    """Format a file for an editor. A whole, unedited file has no line numbers, which would spoil copied text."""
    if not is_inlined(source):
        return _ask_to_read(source, title)
    if draft is not None:
        return _format_draft(source, title, draft)
    if not source.blob:
        return f"{title} does not exist yet."
    if source.hunks_only:
        return _format_excerpt(source, title)
    return f"{title} in full:\n{block('file', as_text(source.content))}{_describe_change(source)}"


def block(kind: str, text: str) -> str:
    """Put text between tags. The tag includes the text's hash, so the text cannot contain its own closing tag."""
    tag = f"{kind}-{fingerprint(text)[:12]}"
    body = text.removesuffix("\n")
    return f"<{tag}>\n{body}\n</{tag}>"


def quoted(path: str) -> str:
    """Quote a path for a prompt. A path with unprintable characters is escaped."""
    return json.dumps(path, ensure_ascii=not path.isprintable())


def _format_draft(source: Source, title: str, draft: bytes) -> str:
    """Format a file as a failed attempt left it.

    The lines are numbered, since error messages cite them. The attempt's edits follow as a diff, to show where to look.
    """
    lines = text_lines(as_text(draft))
    edits = _diff_hunks(source.content, lines)
    lines_to_show = None
    if source.hunks_only and source.base:
        since_base = _diff_hunks(source.base.content, lines)
        lines_to_show = around(lines, Touched.by(edits)) | around(lines, Touched.by(since_base))
    extent = "full" if lines_to_show is None else "part"
    file_block = block("file", numbered(lines, Touched(), lines_to_show))
    text = f"{title} as the last attempt left it, numbered, in {extent}:\n{file_block}"
    if source.blob and len(edits) > _MAX_EDITS_CHARACTERS:
        ranges = ", ".join(f"{start}-{end}" for start, end in hunk_ranges(edits))
        text += f"\n\nThe edits so far are in lines {ranges}."
    elif source.blob and edits:
        text += f"\n\nWhat has been edited in it so far:\n{block('edits', edits)}"
    return text + _describe_change(source)


def _diff_hunks(old: bytes, new_lines: list[str]) -> str:
    """Return a unified diff without its two lines of file names."""
    diff_lines = list(difflib.unified_diff(text_lines(as_text(old)), new_lines, n=1, lineterm=""))
    return "\n".join(diff_lines[2:])


def _format_excerpt(source: Source, title: str) -> str:
    size = len(source.content)
    if not size and source.base:
        size = len(source.base.content)
    return f"{title} ({size:,} bytes){_added_or_deleted(source)} numbered, in part:\n{block('file', source.excerpt)}"


def _ask_to_read(source: Source, title: str) -> str:
    return f"{title} is not UTF-8, so it is not shown here. Read all of it.{_describe_change(source)}"


def _describe_change(source: Source) -> str:
    """Describe what the pull request changed in a file, as a paragraph to append."""
    if not source.diff:
        return ""
    if not source.base:
        return f"\n\nThe change added {quoted(source.path)}, so all its lines are changed lines."
    return f"\n\nThe change to {quoted(source.path)}:\n{block('diff', source.diff)}"


def _added_or_deleted(source: Source) -> str:
    """Return the clause that follows a file's title, with its commas."""
    if not source.blob:
        return ", which the change deleted,"
    if source.diff is not None and not source.base:
        return ", which the change added,"
    return ","
