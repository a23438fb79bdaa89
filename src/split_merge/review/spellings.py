"""Reading the paths and quotes that a model writes, which are rarely exact."""

import html
import posixpath
import re
from collections.abc import Collection, Container, Iterator

_LINE_SUFFIX = re.compile(r"(:\d+([-:]\d+)?|#L\d+(-L?\d+)?)$")
_DIFF_PREFIX = re.compile(r"^[ab]?/")

_FENCED = re.compile(r"(?:```|~~~)[^\n`]*\n(.*?)\s*(?:```|~~~)", re.DOTALL)
_IN_BACKTICKS = re.compile(r"`+(.*?)`+", re.DOTALL)
_IN_QUOTATION_MARKS = re.compile(r"[\"'\u201c](.*)[\"'\u201d]", re.DOTALL)
_BACKTICKS_AROUND_LINES = re.compile(r"(?m)^\s*`+|`+\s*$")
_ESCAPED_WHITE_SPACE = re.compile(r"\\[nt]")
_LINE_NUMBERS = re.compile(r"(?m)^ *([-+]?) *L?\d+ ?[\t:|\u2192]")
_ALL_BUT_NEW_SIDE_OF_DIFF = re.compile(r"(?m)^-.*|^\+")
_ALL_BUT_OLD_SIDE_OF_DIFF = re.compile(r"(?m)^\+.*|^-")


def resolve_path(given: str, own_paths: Collection[str], known_paths: Container[str]) -> str | None:
    """Return the file that a searcher means, among its own files or the repository's. None unless exactly one fits."""
    if given in own_paths:
        return given
    tidy = _LINE_SUFFIX.sub("", given.strip(" \t\n`'\""))
    tidy = posixpath.normpath(tidy.replace("\\", "/"))
    for path in (given, tidy, _DIFF_PREFIX.sub("", tidy)):
        if path in own_paths or path in known_paths:
            return path

    # The path may be absolute, and lead into a workspace. Its longest tail that is a real path is the file.
    if any(tidy.endswith(f"/{path}") for path in own_paths):
        parts = tidy.split("/")
        tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next(tail for tail in tails if tail in own_paths or tail in known_paths)

    # The path may lack its first directories, or be in the wrong case.
    matches = [path for path in own_paths if f"/{path.lower()}".endswith(f"/{tidy.lower()}")]
    return matches[0] if len(matches) == 1 else None


def quote_spellings(quote: str) -> Iterator[str]:
    """Yield a quote as given, and then without the markup, line numbers and diff signs that a model may have added."""
    bare = quote.strip()
    for wrapping in (_FENCED, _IN_BACKTICKS, _IN_QUOTATION_MARKS):
        if match := wrapping.fullmatch(bare):
            bare = match[1]
    without_markup = (
        quote,
        bare,
        _BACKTICKS_AROUND_LINES.sub("", bare),
        html.unescape(bare),
        _ESCAPED_WHITE_SPACE.sub("\n", bare),
    )
    for text in dict.fromkeys(without_markup):
        without_numbers = _LINE_NUMBERS.sub(r"\1", text)
        for spelling in dict.fromkeys((text, without_numbers)):
            yield spelling
            yield _ALL_BUT_NEW_SIDE_OF_DIFF.sub("", spelling)
            yield _ALL_BUT_OLD_SIDE_OF_DIFF.sub("", spelling)
