"""Glob and Grep. A model's pattern may be very slow, so matching has a time limit and runs in a thread."""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator, Sequence

import anyio
import regex
from pathspec import GitIgnoreSpec

from split_merge.drivers.text import ToolError, split_lines
from split_merge.drivers.tools.calls import Glob, Grep
from split_merge.drivers.tools.files import Files
from split_merge.task.globs import expand_braces

SECONDS = 20.0
_MOST_PATHS = 200
_MOST_ROWS = 1000
_MOST_ALTERNATIVES = 64
_LINE_CHARACTERS = 500
# The `regex` module unrolls counted repeats as it compiles, before any time limit applies.
_MOST_REPEATS = 100_000


class _Matcher:
    """A regular expression that raises `ToolError` if it is invalid, or once it has used too much processor time.

    Waiting for git or for a busy processor does not count, so a search has the same result on every machine.
    """

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self._seconds_left = SECONDS
        repeats = 1
        for count in regex.findall(r"\{(\d{1,12})[,}]", pattern):
            repeats *= int(count) or 1
        if repeats > _MOST_REPEATS:
            raise ToolError("The pattern's counted repeats are too large. Use * or +.")
        try:
            self._compiled = regex.compile(pattern, flags)
        except (regex.error, ValueError, RecursionError, OverflowError) as error:
            raise ToolError(f"The pattern is not a regular expression: {error}") from None

    def find(self, text: str, start: int = 0) -> tuple[int, int] | None:
        """Where the first match at or after `start` begins and ends."""
        began = time.thread_time()
        try:
            found = self._compiled.search(text, start, timeout=max(self._seconds_left, 0), concurrent=True)
        except (TimeoutError, MemoryError):
            raise ToolError(f"The search took over {SECONDS:g} s. Simplify the pattern, or give a path.") from None
        self._seconds_left -= time.thread_time() - began
        return found.span() if found else None


async def glob(call: Glob, files: Files) -> str:
    found = await _select(files, call.path, call.pattern)
    if len(found) > _MOST_PATHS:
        found[_MOST_PATHS:] = [f"({len(found) - _MOST_PATHS} more. Narrow the pattern.)"]
    return "\n".join(found) or "No file matches."


async def grep(call: Grep, files: Files) -> str:
    flags = regex.MULTILINE
    if call.ignore_case:
        flags |= regex.IGNORECASE
    if call.multiline:
        flags |= regex.DOTALL
    matcher = _Matcher(call.pattern, flags)
    paths = await _select(files, call.path, call.glob)
    wanted = call.offset + min(call.head_limit or _MOST_ROWS, _MOST_ROWS)
    rows: list[str] = []
    async with contextlib.aclosing(files.texts(paths)) as texts:
        async for batch in texts:
            found = itertools.islice(_rows(call, matcher, batch), min(wanted + 1 - len(rows), 2**31))
            await anyio.to_thread.run_sync(rows.extend, found, abandon_on_cancel=True)
            if len(rows) > wanted:
                rows[wanted:] = ["(There are more. Narrow the search.)"]
                break
    return "\n".join(rows[call.offset :]) or "No matches."


async def _select(files: Files, under: str, pattern: str) -> list[str]:
    """The files below a directory that match a pattern, which is a gitignore pattern with braces."""
    wanted = pattern.removeprefix("!").removeprefix("./")
    if under == ".":
        under = files.directory_named_by(wanted)
    root = files.locate(under)
    paths = await files.paths(root)
    if not pattern:
        return paths
    try:
        spec = GitIgnoreSpec.from_lines(expand_braces(wanted, _MOST_ALTERNATIVES))
    except (ValueError, re.error) as error:
        raise ToolError(f"{pattern} is not a pattern of paths: {error}.") from None
    matchers = [_Matcher(one.regex.pattern) for one in spec.patterns if one.regex]

    def matches(path: str) -> bool:
        names = {path.removeprefix("/"), path.removeprefix(f"{root}/")}
        return any(matcher.find(name) for matcher in matchers for name in names)

    chosen = (path for path in paths if matches(path) != pattern.startswith("!"))
    return await anyio.to_thread.run_sync(list, chosen, abandon_on_cancel=True)


def _rows(call: Grep, matcher: _Matcher, texts: Sequence[tuple[str, str]]) -> Iterator[str]:
    """The lines of Grep's result."""
    before = call.before or call.around or call.context
    after = call.after or call.around or call.context
    is_first_group = True
    for path, text in texts:
        hits = _matching_lines(matcher, text, multiline=call.multiline)
        first = next(hits, None)
        if first is None:
            continue
        if call.output_mode == "files_with_matches":
            yield path
            continue
        matching = {first, *hits}
        if call.output_mode == "count":
            yield f"{path}:{len(matching)}"
            continue
        lines = split_lines(text)
        shown = 0
        for hit in sorted(matching):
            start = max(shown, hit - before)
            follows_gap = start > shown or not shown
            if (before or after) and follows_gap and not is_first_group:
                yield "--"
            is_first_group = False
            shown = min(hit + after + 1, len(lines))
            for index in range(start, shown):
                mark = ":" if index in matching else "-"
                yield f"{path}{mark}{index + 1}{mark}{lines[index][:_LINE_CHARACTERS]}"


def _matching_lines(matcher: _Matcher, text: str, *, multiline: bool) -> Iterator[int]:
    """The indexes of the lines that match. The whole text is searched, which is far quicker than each line apart."""
    index = 0
    line_start = 0
    while line_start < len(text):
        span = matcher.find(text, line_start)
        if not span:
            return
        start, end = span
        index += text.count("\n", line_start, start)
        line_start = text.rfind("\n", 0, start) + 1
        if line_start == len(text):
            return
        last = max(start, end - 1) if multiline else start
        line_end = text.find("\n", last)
        if line_end < 0:
            line_end = len(text)
        count = text.count("\n", line_start, line_end) + 1
        # A match that runs on into the next line counts only if the line also matches by itself.
        if multiline or end <= line_end or matcher.find(text[line_start:line_end]):
            yield from range(index, index + count)
        index += count
        line_start = line_end + 1
