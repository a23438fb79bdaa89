"""Repeating a subagent's look-ups, to tell whether the subagent would see the same today.

Our own tools answer each call of Read, Grep or Glob again from git, whichever driver made the call. Only a digest of
the result is stored. So checking whether an answer still stands calls no model.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from split_merge.context import RunContext
from split_merge.drivers.job import View
from split_merge.drivers.lookups import repeat
from split_merge.drivers.tools.calls import Read
from split_merge.drivers.tools.errors import ToolError
from split_merge.drivers.tools.files import Files
from split_merge.drivers.tools.lines import split_lines
from split_merge.model.files import as_text
from split_merge.model.finding import WHOLE_CHANGE, Lookup
from split_merge.model.values import fingerprint
from split_merge.review.change import Change

_SHOWN = "Shown"
"""The tool of a look-up that stands for a file in the prompt. Its argument is the file's path, or `WHOLE_CHANGE`."""
_RESULTS_CHARACTERS = 24_000
_MOST_CALLS_IN_PROMPT = 60
_LINE_NUMBERS = re.compile(r"(?m)^\d+\t")


class _Call(NamedTuple):
    """A look-up without its result."""

    tool: str
    arguments: str
    failed: bool


class Lookups:
    """The look-ups that this run has repeated. Each is repeated only once."""

    def __init__(self, context: RunContext, change: Change, view: View) -> None:
        self._context = context
        self._change = change
        self._view = view
        self._current: dict[_Call, Lookup] = {}
        """Each look-up with the digest of today's result."""
        self._result_texts: dict[_Call, str] = {}
        self._file_digest = cache(self._compute_file_digest)

    async def repeat(self, lookups: Iterable[Lookup]) -> tuple[Lookup, ...]:
        """Repeat look-ups, and return each of them once, with the digest of today's result."""
        distinct = {_call_of(lookup): lookup for lookup in lookups}
        await self._change.open(call.arguments for call in distinct if call.tool == _SHOWN)
        for call, lookup in distinct.items():
            if call not in self._current:
                self._current[call] = lookup.model_copy(update={"digest": await self._result_digest(lookup)})
        return tuple(self._current[call] for call in distinct)

    def unchanged(self, lookups: Iterable[Lookup]) -> bool:
        """Whether stored look-ups give the same results today. Pass them to `repeat` first."""
        return all(self._current.get(_call_of(lookup)) == lookup for lookup in lookups)

    def format_for_prompt(self, lookups: Iterable[Lookup]) -> str:
        """Write out calls of tools with their results, so that the next subagent need not repeat the calls.

        Short results are given whole, and the long results share the room that is left.
        """
        distinct = dict.fromkeys(_call_of(lookup) for lookup in lookups if lookup.tool != _SHOWN)
        calls = list(distinct)[:_MOST_CALLS_IN_PROMPT]
        results = {call: self._result_texts.get(call, "(It failed.)") for call in calls}
        room = _RESULTS_CHARACTERS
        for index, call in enumerate(sorted(calls, key=lambda call: len(results[call]))):
            share = room // (len(calls) - index)
            if len(results[call]) > share:
                whole_lines = results[call][:share].rpartition("\n")[0]
                results[call] = f"{whole_lines}\n(Cut here. Make the call yourself if the rest could matter.)"
            room -= len(results[call])
        text = "\n\n".join(f"{call.tool} {call.arguments}\n{results[call]}" for call in calls)
        return self._context.secrets.redact(text)

    def digest_of_files(self, paths: Iterable[str]) -> str:
        """Digest both versions of some files. The files must be among the change's `documents`."""
        return fingerprint([(path, self._file_digest(path)) for path in paths])[:12]

    def _compute_file_digest(self, path: str) -> str:
        if path == WHOLE_CHANGE:
            return self._change.digest[:12]
        if not self._change.documents.has(path):
            return ""
        source = self._change.documents[path].source
        versions = [_digest(as_text(blob.content)) if blob else None for blob in (source.base, source.blob)]
        return fingerprint(versions)[:12]

    async def _result_digest(self, lookup: Lookup) -> str:
        if lookup.tool == _SHOWN:
            return self._file_digest(lookup.arguments)
        try:
            result = await repeat(self._view, lookup)
        except (ToolError, ValueError) as error:
            if lookup.failed:
                return _digest(str(error))
            # The call worked in Claude Code, which can do a little more than our tools. It may have read any file.
            return _digest(str(self._change.listing.entries))
        self._result_texts[_call_of(lookup)] = result[: _RESULTS_CHARACTERS + 1]
        text = _LINE_NUMBERS.sub("", result)
        if lookup.tool == "Read":
            text += await self._all_lines_asked_for(lookup)
        return _digest(text)

    async def _all_lines_asked_for(self, lookup: Lookup) -> str:
        """Return every line that a Read asks for. Our tool cuts a long result sooner than Claude Code's does."""
        arguments = {name: value for name, value in json.loads(lookup.arguments).items() if value is not None}
        call = Read(**arguments)
        files = Files(self._view)
        blob = await files.read(files.locate(call.file_path))
        lines = split_lines(as_text(blob.content))[max(call.offset, 1) - 1 :]
        return "".join(f"\n{line}" for line in lines[: call.limit or None])


def as_shown(paths: Iterable[str]) -> list[Lookup]:
    """Return the look-ups that stand for having these files in the prompt."""
    return [Lookup(tool=_SHOWN, arguments=path) for path in paths]


def _call_of(lookup: Lookup) -> _Call:
    return _Call(lookup.tool, lookup.arguments, lookup.failed)


def _digest(text: str) -> str:
    """Digest a text without its blank lines, so that nobody can get a new ruling by pushing a blank line."""
    return fingerprint([line.rstrip() for line in text.split("\n") if line.strip()])[:12]
