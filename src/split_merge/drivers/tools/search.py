"""Glob and Grep. A model's pattern may be very slow, so matching has a time limit and runs in a thread."""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator, Mapping

import anyio
import regex
from pathspec import GitIgnoreSpec

from split_merge.drivers.tools.calls import Glob, Grep
from split_merge.drivers.tools.errors import ToolError
from split_merge.drivers.tools.files import Files
from split_merge.drivers.tools.lines import split_lines
from split_merge.task.globs import expand_braces

TIME_LIMIT_SECONDS = 20.0
_MAX_PATHS = 200
_MAX_ROWS = 1000
_MAX_ALTERNATIVES = 64
_LINE_CHARACTERS = 500
# The `regex` module unrolls counted repeats as it compiles, before any time limit applies.
_MAX_REPEATS = 100_000


class _Matcher:
    """A regular expression that raises `ToolError` if it is invalid, or once it has used too much processor time.

    Waiting for git or for a busy processor does not count, so the machine's load cannot make a search fail.
    """

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self._seconds_left = TIME_LIMIT_SECONDS
        repeats = 1
        for count in regex.findall(r"\{(\d{1,12})[,}]", pattern):
            repeats *= int(count) or 1
        if repeats > _MAX_REPEATS:
            raise ToolError("The pattern's counted repeats are too large. Use * or +.")
        try:
            self._compiled = regex.compile(pattern, flags)
        except (regex.error, ValueError, RecursionError, OverflowError) as error:
            raise ToolError(f"The pattern is not a regular expression: {error}") from None

    def find(self, text: str, start: int = 0) -> tuple[int, int] | None:
        """Return the span of the first match at or after `start`."""
        started = time.thread_time()
        try:
            match = self._compiled.search(text, start, timeout=max(self._seconds_left, 0), concurrent=True)
        except (TimeoutError, MemoryError):
            raise ToolError(
                f"The search took over {TIME_LIMIT_SECONDS:g} s. Simplify the pattern, or give a path."
            ) from None
        self._seconds_left -= time.thread_time() - started
        return match.span() if match else None


async def glob(call: Glob, files: Files) -> str:
    rows = await _select_files(files, call.path, call.pattern)
    if len(rows) > _MAX_PATHS:
        rows = [*rows[:_MAX_PATHS], f"({len(rows) - _MAX_PATHS} more. Narrow the pattern.)"]
    return "\n".join(rows) or "No file matches."


async def grep(call: Grep, files: Files) -> str:
    flags = regex.MULTILINE
    if call.ignore_case:
        flags |= regex.IGNORECASE
    if call.multiline:
        flags |= regex.DOTALL
    matcher = _Matcher(call.pattern, flags)
    paths = await _select_files(files, call.path, call.glob)
    row_limit = call.offset + min(call.head_limit or _MAX_ROWS, _MAX_ROWS)
    rows: list[str] = []
    async with contextlib.aclosing(files.texts(paths)) as batches:
        async for texts in batches:
            # One row past the limit shows that there are more. The cap is for a huge `offset`, which `islice` rejects.
            rows_wanted = min(row_limit + 1 - len(rows), 2**31)
            # The rows are lazy, so the matching happens in the thread.
            new_rows = itertools.islice(_grep_rows(call, matcher, texts), rows_wanted)
            await anyio.to_thread.run_sync(rows.extend, new_rows, abandon_on_cancel=True)
            if len(rows) > row_limit:
                rows[row_limit:] = ["(There are more. Narrow the search.)"]
                break
    return "\n".join(rows[call.offset :]) or "No matches."


async def _select_files(files: Files, under: str, pattern: str) -> list[str]:
    """List the files below a directory that match a pattern. It is a gitignore pattern, with braces and `!` allowed."""
    is_negated = pattern.startswith("!")
    plain_pattern = pattern.removeprefix("!").removeprefix("./")
    if under == ".":
        under = files.directory_named_by(plain_pattern)
    root = files.locate(under)
    paths = await files.paths(root)
    if not pattern:
        return paths
    try:
        spec = GitIgnoreSpec.from_lines(expand_braces(plain_pattern, _MAX_ALTERNATIVES))
    except (ValueError, re.error) as error:
        raise ToolError(f"{pattern} is not a pattern of paths: {error}.") from None
    matchers = [_Matcher(alternative.regex.pattern) for alternative in spec.patterns if alternative.regex]

    def matches(path: str) -> bool:
        # A model may write its pattern from the repository's root, or from the directory that it searches.
        names = {path.removeprefix("/"), path.removeprefix(f"{root}/")}
        return any(matcher.find(name) for matcher in matchers for name in names)

    def filter_paths() -> list[str]:
        return [path for path in paths if matches(path) != is_negated]

    return await anyio.to_thread.run_sync(filter_paths, abandon_on_cancel=True)


def _grep_rows(call: Grep, matcher: _Matcher, texts: Mapping[str, str]) -> Iterator[str]:
    """Yield the rows of Grep's result for some files."""
    before = call.before or call.around or call.context
    after = call.after or call.around or call.context
    is_first_group = True
    for path, text in texts.items():
        hits = _matching_lines(matcher, text, multiline=call.multiline)
        first_hit = next(hits, None)
        if first_hit is None:
            continue
        if call.output_mode == "files_with_matches":
            yield path
            continue
        matching = {first_hit, *hits}
        if call.output_mode == "count":
            yield f"{path}:{len(matching)}"
            continue
        lines = split_lines(text)
        for group in _groups_with_context(matching, before, after, len(lines)):
            if (before or after) and not is_first_group:
                yield "--"
            is_first_group = False
            for index in group:
                mark = ":" if index in matching else "-"
                yield f"{path}{mark}{index + 1}{mark}{lines[index][:_LINE_CHARACTERS]}"


def _groups_with_context(matching: set[int], before: int, after: int, line_count: int) -> list[range]:
    """Return the ranges of lines to show around the matching lines. Ranges that touch are merged."""
    groups: list[range] = []
    for index in sorted(matching):
        start = max(index - before, 0)
        stop = min(index + after + 1, line_count)
        if groups and start <= groups[-1].stop:
            start = groups.pop().start
        groups.append(range(start, stop))
    return groups


def _matching_lines(matcher: _Matcher, text: str, *, multiline: bool) -> Iterator[int]:
    """Yield the index of each line that matches. The whole text is searched, which is far quicker than each line."""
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
        in_last_line = max(start, end - 1) if multiline else start
        line_end = text.find("\n", in_last_line)
        if line_end < 0:
            line_end = len(text)
        line_count = text.count("\n", line_start, line_end) + 1
        # A match that runs on into the next line counts only if the line also matches by itself.
        if multiline or end <= line_end or matcher.find(text[line_start:line_end]):
            yield from range(index, index + line_count)
        index += line_count
        line_start = line_end + 1
