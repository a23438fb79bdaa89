"""What a subagent looked at, and whether it would see the same now.

Each call of Read, Grep or Glob is answered again by our own tools over git, whichever driver made it, and only a digest
of the result is kept. So checking an answer costs no model call.
"""

import json
import re
from collections.abc import Iterable

import anyio

from split_merge.context import RunContext
from split_merge.drivers.api.toolbox import Toolbox
from split_merge.drivers.api.view import CommitFiles, RepositoryView
from split_merge.drivers.evidence import LOOKING, Evidence
from split_merge.drivers.text import ToolError
from split_merge.model.files import as_text
from split_merge.model.finding import WHOLE_CHANGE, Lookup
from split_merge.model.values import fingerprint
from split_merge.review.change import ReviewedChange

SHOWN = "Shown"
"""In place of a tool, for what stood in the prompt. Its argument is a file's path, or `WHOLE_CHANGE`."""
_LEFT, _DELETED = "left", "deleted"
_RESULT_KEPT, _RESULTS_SHOWN, _CALLS_SHOWN = 8_000, 24_000, 60


class Lookups:
    def __init__(self, context: RunContext, change: ReviewedChange) -> None:
        self._context, self._change = context, change
        self._commit = CommitFiles(context.repo.store, context.repo.commit)
        self._searches = anyio.CapacityLimiter(2)
        self._now: dict[tuple[str, str, bool], Lookup] = {}
        self._results: dict[tuple[str, str, bool], str] = {}

    async def answer(self, lookups: Iterable[Lookup]) -> tuple[Lookup, ...]:
        """The same look-ups, each once, with the digests of today's results."""
        lookups = list(lookups)
        for one in lookups:
            if one.tool != SHOWN and _call_of(one) not in self._now:
                self._now[_call_of(one)] = one.model_copy(update={"digest": await self._call(one)})
        return self.as_now(lookups)

    def as_now(self, lookups: Iterable[Lookup]) -> tuple[Lookup, ...]:
        """Like `answer`, for calls that this run has answered already."""
        calls = dict.fromkeys(map(_call_of, lookups))
        for tool, path, failed in [call for call in calls if call not in self._now]:
            self._now[tool, path, failed] = Lookup(tool=tool, arguments=path, digest=self._shown(path))
        return tuple(self._now[call] for call in calls)

    async def hold(self, lookups: Iterable[Lookup] | None, *, shown_too: bool) -> bool:
        """Whether all give the same results as before. Without `shown_too`, a file of the prompt need only remain."""
        for old in lookups or ():
            (new,) = await self.answer([old])
            if new.digest != old.digest and (shown_too or old.tool != SHOWN or new.digest in (_LEFT, _DELETED)):
                return False
        return lookups is not None

    def told(self, lookups: Iterable[Lookup]) -> str:
        """Answered calls in words, with the results that fit, so that the next subagent need not repeat them."""
        rows, room = [], _RESULTS_SHOWN
        for call in [call for call in dict.fromkeys(map(_call_of, lookups)) if call[0] != SHOWN][:_CALLS_SHOWN]:
            result = self._results.get(call, "(It failed.)")
            if len(result) > min(room, _RESULT_KEPT):
                result = "(Too long to repeat here.)"
            room -= len(result)
            rows.append(f"{call[0]} {call[1]}\n{result}")
        return self._context.secrets.redact("\n\n".join(rows))

    def _shown(self, path: str) -> str:
        sources = self._change.documents.sources
        if path == WHOLE_CHANGE:
            return _digest(f"{self._change.digest} {[self._shown(name) for name in sources]}")
        if path not in sources:
            return _LEFT
        return _digest(as_text(sources[path].content)) if sources[path].blob else _DELETED

    async def _call(self, lookup: Lookup) -> str:
        view = RepositoryView(self._commit, {}, self._context.scratch.root, ())
        toolbox = Toolbox(view, LOOKING, (), Evidence(), self._searches)
        try:
            result = await toolbox.call(lookup.tool, json.loads(lookup.arguments))
        except (ToolError, ValueError) as error:
            # Claude Code can do a little that our tools cannot. What it saw then may depend on any file.
            return _digest(str(error if lookup.failed else await self._commit.entries()))
        self._results[_call_of(lookup)] = result[: _RESULT_KEPT + 1]
        return _digest(re.sub(r"(?m)^\d+\t", "", result))


def shown(paths: Iterable[str]) -> list[Lookup]:
    return [Lookup(tool=SHOWN, arguments=path) for path in paths]


def _call_of(lookup: Lookup) -> tuple[str, str, bool]:
    return lookup.tool, lookup.arguments, lookup.failed


def _digest(text: str) -> str:
    """Blank lines are left out, since they mend nothing and break nothing."""
    return fingerprint([line.rstrip() for line in text.split("\n") if line.strip()])[:12]
