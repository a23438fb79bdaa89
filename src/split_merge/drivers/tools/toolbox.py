"""Running a model's tool calls. Whatever is wrong with a call becomes a result that the model can act on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.lowlevel import RunVar
from pydantic import BaseModel, ValidationError

from split_merge.drivers.evidence import ANSWER, LOOKING, Evidence
from split_merge.drivers.text import ToolError, Uneditable, replace_text, rewrite_text, split_lines
from split_merge.drivers.tools import search
from split_merge.drivers.tools.calls import TOOLS, Edit, Glob, Grep, Read, Write
from split_merge.drivers.tools.files import Files
from split_merge.model import limits
from split_merge.model.files import Blob, as_text, is_binary
from split_merge.model.task import Damage
from split_merge.model.values import first_problem

RESULT_CHARACTERS = 50_000
TURN_CHARACTERS = 200_000
_SEARCHES_AT_ONCE = 2
_SEARCHES: RunVar[anyio.CapacityLimiter] = RunVar("searches")


@dataclass
class Toolbox:
    """The tools of one attempt."""

    files: Files
    offered: Collection[str]
    allowed_damage: Collection[Damage]
    evidence: Evidence
    _room: int = TURN_CHARACTERS

    async def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Run one call and give its result. Raises `ToolError`."""
        try:
            if name not in self.offered:
                raise ToolError(f"There is no tool {name}. Yours are {', '.join([*self.offered, ANSWER])}.")
            result = await self._run(_parse(name, arguments))
        except ToolError as error:
            self._record_failure(name, arguments, error)
            raise
        if name in LOOKING:
            self.evidence.looked_up(name, arguments, failed=False)
        self._room -= len(result)
        return result

    def results_sent(self) -> None:
        """Note that the results so far go back to the model, and that a new turn begins."""
        self.evidence.results_seen()
        self._room = TURN_CHARACTERS

    def _record_failure(self, name: str, arguments: Mapping[str, Any], error: ToolError) -> None:
        path = self.evidence.relative(str(arguments.get("file_path")))
        if name in LOOKING:
            self.evidence.looked_up(name, arguments, failed=True)
        elif isinstance(error, Uneditable):
            self.evidence.refuse(path, str(error))
        else:
            # A call of a tool that does not exist may have been meant as an edit too.
            self.evidence.edit_failed(path, str(error))

    async def _run(self, call: BaseModel) -> str:
        if isinstance(call, Edit | Write):
            return await self._change(call)
        if self._room <= 0:
            raise ToolError("This turn's results are already as long as they may be. Ask again in the next.")
        if isinstance(call, Read):
            return await self._read(call)
        assert isinstance(call, Glob | Grep)
        async with _search_limiter():
            if isinstance(call, Glob):
                found = await search.glob(call, self.files)
            else:
                found = await search.grep(call, self.files)
        if len(found) > RESULT_CHARACTERS:
            return f"{found[:RESULT_CHARACTERS]}\n(Cut. Narrow the search.)"
        return found

    async def _change(self, call: Edit | Write) -> str:
        path = self.files.locate(call.file_path)
        before = await self.files.open_for_writing(path) or Blob(b"")
        try:
            if isinstance(call, Write):
                after = rewrite_text(before.content, call.content, self.allowed_damage)
            else:
                after = replace_text(before.content, call.old_string, call.new_string, everywhere=call.replace_all)
        except UnicodeEncodeError:
            raise ToolError("The new text is not valid Unicode.") from None
        if len(after) > limits.FILE_BYTES:
            raise ToolError(f"{path} would be larger than {limits.FILE_BYTES:,} bytes.")
        self.files.written[path] = Blob(after, before.mode)
        return "Done."

    async def _read(self, call: Read) -> str:
        path = self.files.locate(call.file_path)
        content = (await self.files.read(path)).content
        if is_binary(content):
            raise ToolError(f"{path} is not text.")
        lines = split_lines(as_text(content))
        first = max(call.offset, 1)
        if first > len(lines):
            return f"{path} has {len(lines)} lines."
        rows = []
        room = RESULT_CHARACTERS
        for number, line in enumerate(lines[first - 1 :][: call.limit or None], first):
            row = f"{number}\t{line}"
            room -= len(row) + 1
            if room < 0:
                break
            rows.append(row)
        if not rows:
            return f"{first}\t{lines[first - 1][:RESULT_CHARACTERS]}\n(Cut: the line is too long to show.)"
        self.evidence.saw(path, first, len(rows), len(lines))
        following = first + len(rows)
        if following <= len(lines):
            rows.append(f"(Of {len(lines)} lines. Go on at offset {following}.)")
        return "\n".join(rows)


def _search_limiter() -> anyio.CapacityLimiter:
    """One limiter for the whole run, since each search holds a batch of files in memory."""
    if _SEARCHES.get(None) is None:
        _SEARCHES.set(anyio.CapacityLimiter(_SEARCHES_AT_ONCE))
    return _SEARCHES.get()


def _parse(name: str, arguments: Mapping[str, Any]) -> BaseModel:
    try:
        # Some models send null for each argument that they mean to leave out.
        return TOOLS[name].model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        raise ToolError(f"The arguments are not valid: {first_problem(error)}.") from None
