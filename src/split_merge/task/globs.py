"""Turning globs, as other tools mean them, into gitignore-style patterns."""

import re
from collections.abc import Iterator

MOST_PATTERNS = 1000
_INNERMOST = re.compile(r"\{([^{}]*)\}|(?:@\(|\((?=[^()]*\|))([^()]*)\)")
QUOTES = "\"'“”‘’`"  # noqa: RUF001


def patterns_from(value: str) -> tuple[str, ...]:
    """Read a list in any of its spellings: lines, commas or brackets, quoted or bare, with braces or without.

    Raises `ValueError` if the braces expand to more than `MOST_PATTERNS`.
    """
    if re.fullmatch(r"(?s)\[.*\]", value):
        value = value[1:-1]
    if re.search(r"[!+?]\(", value):
        raise ValueError("split-merge does not read !(...), +(...) or ?(...); list the alternatives in braces")
    patterns: list[str] = []
    for item in _items(value):
        for glob in expand_braces(item):
            patterns += _as_gitignore(glob)
            if len(patterns) > MOST_PATTERNS:
                raise ValueError(f"its globs expand to more than {MOST_PATTERNS:,} patterns")
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        patterns.insert(0, "*")
    return tuple(patterns)


def _items(value: str) -> Iterator[str]:
    depth = start = 0
    for index, character in enumerate(value + "\n"):
        if character == "{":
            depth += 1
        elif character == "}":
            depth = max(0, depth - 1)
        elif character == "\n" or (character in ",;" and not depth):
            item = value[start:index].strip().strip(QUOTES).strip()
            start = index + 1
            depth = 0
            words = [word.strip(QUOTES) for word in re.sub(r"\s*,\s*", ",", item).split()]
            # A space parts two globs, unless the space may be part of a directory's name.
            if all("*" in word for word in words):
                yield from words
            else:
                yield item


def expand_braces(glob: str, most: int = MOST_PATTERNS) -> list[str]:
    """List each glob that `{a,b}` or `@(a|b)` stands for. Raises `ValueError` if there are more than `most`."""
    done: list[str] = []
    waiting = [glob]
    while waiting:
        if len(done) + len(waiting) > most:
            raise ValueError(f"its braces expand to more than {most:,} patterns")
        glob = waiting.pop()
        if found := _INNERMOST.search(glob):
            choices = found[1].split(",") if found[1] is not None else found[2].split("|")
            waiting += [glob[: found.start()] + choice.strip() + glob[found.end() :] for choice in reversed(choices)]
        else:
            done.append(glob)
    return done


def as_meant_by(tool: str, pattern: str) -> str:
    """Widen a pattern to what its tool matches. Claude Code reads `a/**` as `a`, and Copilot `a/b` as `**/a/b`."""
    if tool == "claude":
        return re.sub(r"(?<=[^!/])/\*\*$", "", pattern)
    if tool == "copilot":
        return re.sub(r"^(!?+)(?!/|\*\*/)", r"\1**/", pattern)
    return pattern


def _as_gitignore(glob: str) -> list[str]:
    glob = re.sub(r"\\+(?![\\\[\]()])", "/", glob)
    glob = re.sub(r"^(!?)\./", r"\1/", glob)
    glob = re.sub(r"(^|[/!])\*\*(?=[^/*])", r"\1**/*", glob)
    glob = re.sub(r"^(!?)(\.\w{1,4})$", r"\1*\2", glob)
    return [glob] if glob.strip("!/") else []
