"""Reading a file's bytes as lines of text, in the same way for every tool."""

import re

from split_merge.model.files import as_text, is_binary

LINE_ENDING = re.compile(r"\r?\n")


def split_lines(text: str) -> list[str]:
    """Split text into lines without their endings. Only LF and CRLF end a line, as in git."""
    lines = LINE_ENDING.split(text)
    return lines if lines[-1] else lines[:-1]


def searchable_text(content: bytes) -> str | None:
    """Decode a file and give it LF line endings. Returns None if the file is binary."""
    if is_binary(content):
        return None
    text = as_text(content)
    # Looking for one character is many times quicker than replacing two.
    return text.replace("\r\n", "\n") if "\r" in text else text
