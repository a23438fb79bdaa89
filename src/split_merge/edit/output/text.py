"""Turns the bytes that a command printed into plain text."""

import re

from split_merge.model.printed import without_help

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def plain_text(output: bytes, root: str) -> str:
    """Decode output, drop its colours and help text, and make the paths under `root` relative."""
    text = _COLOUR.sub("", output.decode(errors="replace"))
    text = without_help(text.replace("\r\n", "\n"))
    return text.replace(f"file://{root}/", "").replace(f"{root}/", "").strip("\n")
