"""Glob and Grep. A model's pattern may be very slow, so matching has a deadline and runs in a thread."""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator, Sequence

import anyio
import regex
from pathspec import GitIgnoreSpec

from split_merge.drivers.tools.calls import Glob, Grep
from split_merge.drivers.api.view import RepositoryView
from split_merge.drivers.text import ToolError, split_lines
from split_merge.model.files import as_text, is_binary
from split_merge.task.globs import expand_braces

SECONDS = 20.0
_MOST_PATHS, _MOST_ROWS, _MOST_ALTERNATIVES, _LINE_CHARACTERS = 200, 1000, 64, 500
# The `regex` module unrolls counted repeats as it compiles, before any deadline applies.
_MOST_REPEATS = 100_000


class _Matcher:
    """A regular expression that raises `ToolError` if it is invalid, or once its search has taken too long."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self._deadline = time.monotonic() + SECONDS
        repeats = 1
        for count in regex.findall(r"\{(\d{1,12})[,}]", pattern):
            repeats *= int(count) or 1
        if repeats > _MOST_REPEATS:
            raise ToolError("The pattern's counted repeats are too large. Use * or +.")
        try:
            self._compiled = regex.compile(pattern, flags)
        except (regex.error, ValueError, RecursionError, OverflowError) as error:
            raise ToolError(f"The pattern is not a regular expression: {error}") from None

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        try:
            left = max(self._deadline - time.monotonic(), 0)
            yield from (found.span() for found in self._compiled.finditer(text, timeout=left, concurrent=True))
        except (TimeoutError, MemoryError):
            raise ToolError(f"The search took over {SECONDS:g} s. Simplify the pattern, or give a path.") from None

    def matches(self, text: str) -> bool:
        return any(self.spans(text))


async def glob(call: Glob, view: RepositoryView) -> str:
    found = await _select(view, call.path, call.pattern)
    more = [f"({len(found) - _MOST_PATHS} more. Narrow the pattern.)"] * (len(found) > _MOST_PATHS)
    return "\n".join([*found[:_MOST_PATHS], *more]) or "No file matches."


async def grep(call: Grep, view: RepositoryView) -> str:
    matcher = _Matcher(call.pattern, regex.M | regex.I * call.ignore_case | regex.S * call.multiline)
    paths = await _select(view, call.path, call.glob)
    wanted = call.offset + min(call.head_limit or _MOST_ROWS, _MOST_ROWS)
    rows: list[str] = []
    async with contextlib.aclosing(view.contents(paths)) as contents:
        async for batch in contents:
            found = itertools.islice(_rows(call, matcher, batch), min(wanted + 1 - len(rows), 2**31))
            await anyio.to_thread.run_sync(rows.extend, found, abandon_on_cancel=True)
            if len(rows) > wanted:
                rows[wanted:] = ["(There are more. Narrow the search.)"]
                break
    return "\n".join(rows[call.offset :]) or "No matches."


async def _select(view: RepositoryView, under: str, pattern: str) -> list[str]:
    """The files below a directory that match a pattern, which is a gitignore pattern with braces."""
    if view.installed and under == ".":
        under = view.installed.directory_of(pattern.removeprefix("./")) or under
    paths = await view.paths(root := view.locate(under))
    if not pattern:
        return paths
    wanted = pattern.removeprefix("!").removeprefix(f"{view.workspace}/").removeprefix("./")
    try:
        spec = GitIgnoreSpec.from_lines(expand_braces(wanted, _MOST_ALTERNATIVES))
    except (ValueError, re.error) as error:
        raise ToolError(f"{pattern} is not a pattern of paths: {error}.") from None
    expressions = [_Matcher(one.regex.pattern) for one in spec.patterns if one.regex]

    def matches(path: str) -> bool:
        return any(one.matches(name) for one in expressions for name in {path, path.removeprefix(f"{root}/")})

    chosen = (path for path in paths if matches(path) != pattern.startswith("!"))
    return await anyio.to_thread.run_sync(list, chosen, abandon_on_cancel=True)


def _rows(call: Grep, matcher: _Matcher, files: Sequence[tuple[str, bytes]]) -> Iterator[str]:
    around, begun = call.around or call.context, False
    for path, content in files:
        if is_binary(content) or not matcher.matches(text := as_text(content).replace("\r\n", "\n")):
            continue
        lines = split_lines(text)
        if not (hits := set(_matching_lines(call, matcher, text, lines))):
            continue
        if call.output_mode != "content":
            yield f"{path}:{len(hits)}" if call.output_mode == "count" else path
            continue
        shown = 0
        for hit in sorted(hits):
            start = max(shown, hit - (call.before or around))
            if begun and (around or call.before or call.after) and (start > shown or not shown):
                yield "--"
            shown, begun = min(hit + (call.after or around) + 1, len(lines)), True
            for index in range(start, shown):
                mark = ":" if index in hits else "-"
                yield f"{path}{mark}{index + 1}{mark}{lines[index][:_LINE_CHARACTERS]}"


def _matching_lines(call: Grep, matcher: _Matcher, text: str, lines: Sequence[str]) -> Iterator[int]:
    if not call.multiline:
        yield from (index for index, line in enumerate(lines) if matcher.matches(line))
        return
    line = position = 0
    for start, end in matcher.spans(text):
        line, position = line + text.count("\n", position, start), start
        yield from range(line, min(line + text.count("\n", start, max(start, end - 1)) + 1, len(lines)))
