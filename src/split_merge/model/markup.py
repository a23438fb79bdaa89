"""The ways to show untrusted text so that it stays text: in GitHub's Markdown, on a terminal and in a CI log."""

import html
import re
from collections.abc import Iterator
from itertools import count, groupby
from operator import itemgetter

# Control characters other than tab and newline, characters that reorder or hide text, and lone surrogates.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    r"\ud800-\udfff\U000e0000-\U000e007f]"
)
# GitHub's parser miscounts long delimiters, so no run in the text may call for one.
_TOO_MANY_BACKTICKS = re.compile(r"`{33,}")
_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.+?)(?<!`)\1(?!`)")
_WORD = re.compile(r"""([^\s|.,;!?()"'](?:[^\s|]*[^\s|.,;!?)"'])?)""")
# Mentions, references, links, emoji and maths. GitHub finds these after escapes are resolved, except inside code.
# A match at a word's end allows for the dot or colon that may follow it.
_LIVE = re.compile(r"@|#\d|gh-\d|:/|www(?:\.|$)|:[\w+-]+(?::|$)|\$(?!\d)|\b[0-9a-f]{7,}\b", re.IGNORECASE)
_SYNTAX = re.compile(r"[\\`*\[\]<>&~|#]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKER = re.compile(r"^(?=[-+=:])|^\d+(?=[.)](?: |$))")


def code(text: str) -> str:
    """Write text as inline code."""
    shown = _delimitable(one_line(text)) or " "
    runs = set(re.findall(r"`+", shown))
    ticks = next("`" * length for length in count(1) if "`" * length not in runs)
    pad = " " if shown.strip(" ") and {shown[0], shown[-1]} & {"`", " "} else ""
    return f"{ticks}{pad}{shown}{pad}{ticks}"


def cell(text: str) -> str:
    """Write text as inline code in a table cell."""
    return code(text).replace("|", r"\|")


def fence(text: str, language: str = "") -> str:
    """Write text as a block of code. The block must start at the start of a line, and `language` is trusted."""
    shown = _delimitable(_visible(text)).removesuffix("\n")
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", shown))])
    return f"{ticks}{language}\n{shown}\n{ticks}"


def prose(text: str) -> str:
    """Write a sentence on one line, safe anywhere in Markdown. Mentions, links and references are set as code."""
    shown = "".join(_span(piece) if is_code else _escaped(piece) for is_code, piece in _pieces(text))
    return _BLOCK_MARKER.sub(r"\g<0>\\", shown)


def html_code(text: str) -> str:
    """Do what `code` does, inside an HTML block such as a `<summary>`, where Markdown is not read."""
    return f"<code>{html.escape(one_line(text))}</code>"


def html_prose(text: str) -> str:
    """Do what `prose` does, inside an HTML block."""
    return "".join(html_code(piece) if is_code else html.escape(piece) for is_code, piece in _pieces(text))


def printable(text: str) -> str:
    """Disarm terminal escapes and workflow commands in text that is to be printed."""
    return re.sub(r"(?m)^[^\S\n]*:(?=:)|##(?=\[)", r"\g<0> ", _visible(text))


def one_line(text: str) -> str:
    """Spell out a name's line breaks and invisible characters, so that the name cannot pass for another."""
    return _visible(re.sub(r"[\t\n]", _spelled, text))


def _spelled(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def _visible(text: str) -> str:
    return _INVISIBLE.sub(_spelled, text.replace("\r\n", "\n"))


def _delimitable(text: str) -> str:
    return _TOO_MANY_BACKTICKS.sub(lambda run: r"\x60" * len(run[0]), text)


def _escaped(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", text)


def _span(text: str) -> str:
    if "|" not in text:
        return code(text)
    # Between backticks a pipe must be escaped inside a table and must not be outside one. Here it always may be.
    inner = (code(piece) if is_code else _escaped(piece) for is_code, piece in _words(text))
    return f"<code>{''.join(inner)}</code>"


def _pieces(text: str) -> Iterator[tuple[bool, str]]:
    """Cut a sentence into code and plain text. Adjacent pieces of code are joined, or their backticks would fuse."""
    *parts, last = _SPAN.split(" ".join(_visible(text).split()))
    pieces: list[tuple[bool, str]] = []
    for before, span in zip(parts[::3], parts[2::3], strict=True):
        pieces += [*_words(before), (True, span)]
    for is_code, run in groupby([*pieces, *_words(last)], key=itemgetter(0)):
        yield is_code, "".join(piece for _, piece in run)


def _words(text: str) -> Iterator[tuple[bool, str]]:
    """Yield each word, and each stretch between words, with whether it must be set as code."""
    for word in filter(None, _WORD.split(text)):
        yield bool(_LIVE.search(word)), word
