"""What a subagent looked at, and whether it would see the same now.

Each call of Read, Grep or Glob is answered again by our own tools over git, whichever driver made it, and only a digest
of the result is kept. So checking an answer costs no model call.
"""

import json
import re
from collections.abc import Iterable
from functools import cache

from split_merge.context import RunContext
from split_merge.drivers.job import View
from split_merge.drivers.lookups import repeat
from split_merge.drivers.text import ToolError, split_lines
from split_merge.drivers.tools.calls import Read
from split_merge.drivers.tools.files import Files
from split_merge.model.files import as_text
from split_merge.model.finding import WHOLE_CHANGE, Lookup
from split_merge.model.values import fingerprint
from split_merge.review.change import Change

SHOWN = "Shown"
"""In place of a tool, for what stood in the prompt. Its argument is a file's path, or `WHOLE_CHANGE`."""
_RESULTS_CHARACTERS = 24_000
_CALLS_SHOWN = 60

_Call = tuple[str, str, bool]


class Lookups:
    def __init__(self, context: RunContext, change: Change, view: View) -> None:
        self._context, self._change, self._view = context, change, view
        self._answered: dict[_Call, Lookup] = {}
        self._results: dict[_Call, str] = {}
        self._digest_of_file = cache(self._digest_file)

    async def answer(self, lookups: Iterable[Lookup]) -> tuple[Lookup, ...]:
        """Return the same look-ups, each once, with the digests of today's results."""
        distinct = {_call_of(lookup): lookup for lookup in lookups}
        await self._change.open(lookup.arguments for lookup in distinct.values() if lookup.tool == SHOWN)
        for call, lookup in distinct.items():
            if call not in self._answered:
                digest = self._digest_of_file(lookup.arguments) if lookup.tool == SHOWN else await self._repeat(lookup)
                self._answered[call] = lookup.model_copy(update={"digest": digest})
        return tuple(self._answered[call] for call in distinct)

    def unchanged(self, lookups: Iterable[Lookup]) -> bool:
        """Whether look-ups that `answer` has been given in this run have the results that they had before."""
        return all(self._answered.get(_call_of(lookup)) == lookup for lookup in lookups)

    def format_for_prompt(self, lookups: Iterable[Lookup]) -> str:
        """Put answered calls and their results into words, so that the next subagent need not repeat them.

        Short results are given whole, and the long ones share the room that is left.
        """
        calls = list(dict.fromkeys(_call_of(lookup) for lookup in lookups if lookup.tool != SHOWN))[:_CALLS_SHOWN]
        results = {call: self._results.get(call, "(It failed.)") for call in calls}
        room = _RESULTS_CHARACTERS
        for done, call in enumerate(sorted(calls, key=lambda call: len(results[call]))):
            share = room // (len(calls) - done)
            if len(results[call]) > share:
                opening = results[call][:share].rpartition("\n")[0]
                results[call] = f"{opening}\n(Cut here. Make the call yourself if the rest could matter.)"
            room -= len(results[call])
        return self._context.secrets.redact("\n\n".join(f"{call[0]} {call[1]}\n{results[call]}" for call in calls))

    def digest_of_files(self, paths: Iterable[str]) -> str:
        """Digest files that are open, as they would stand in a prompt."""
        return fingerprint([(path, self._digest_of_file(path)) for path in paths])[:12]

    def _digest_file(self, path: str) -> str:
        if path == WHOLE_CHANGE:
            return self._change.digest[:12]
        if not self._change.documents.has(path):
            return ""
        source = self._change.documents[path].source
        versions = [_digest(as_text(blob.content)) if blob else None for blob in (source.base, source.blob)]
        return fingerprint(versions)[:12]

    async def _repeat(self, lookup: Lookup) -> str:
        try:
            result = await repeat(self._view, lookup)
        except (ToolError, ValueError) as error:
            if lookup.failed:
                return _digest(str(error))
            # Claude Code can do a little that our tools cannot. What it saw then may depend on any file.
            return _digest(str(self._change.listing.entries))
        self._results[_call_of(lookup)] = result[: _RESULTS_CHARACTERS + 1]
        seen = re.sub(r"(?m)^\d+\t", "", result)
        if lookup.tool == "Read":
            seen += await self._lines_asked_for(lookup)
        return _digest(seen)

    async def _lines_asked_for(self, lookup: Lookup) -> str:
        """Return every line that a Read names. Our tool cuts a long result sooner than Claude Code's does."""
        call = Read(**{name: value for name, value in json.loads(lookup.arguments).items() if value is not None})
        files = Files(self._view)
        blob = await files.read(files.locate(call.file_path))
        lines = split_lines(as_text(blob.content))[max(call.offset, 1) - 1 :]
        return "".join(f"\n{line}" for line in lines[: call.limit or None])


def shown(paths: Iterable[str]) -> list[Lookup]:
    """Return the look-ups that stand for having these files in the prompt."""
    return [Lookup(tool=SHOWN, arguments=path) for path in paths]


def _call_of(lookup: Lookup) -> _Call:
    return lookup.tool, lookup.arguments, lookup.failed


def _digest(text: str) -> str:
    """Digest a text without its blank lines, so that pushing a blank line does not buy a second opinion."""
    return fingerprint([line.rstrip() for line in text.split("\n") if line.strip()])[:12]
