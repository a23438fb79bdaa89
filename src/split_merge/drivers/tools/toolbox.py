"""Running a model's tool calls. A bad call raises `ToolError`, whose message tells the model what to do instead."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.lowlevel import RunVar
from pydantic import BaseModel, ValidationError

from split_merge.drivers.tool_log import ANSWER_TOOL, LOOKUP_TOOLS, ToolLog
from split_merge.drivers.tools import search
from split_merge.drivers.tools.calls import TOOLS, Edit, Glob, Grep, Read, Write
from split_merge.drivers.tools.editing import replace_text, rewrite_text
from split_merge.drivers.tools.errors import ToolError, UneditableFile
from split_merge.drivers.tools.files import Files
from split_merge.drivers.tools.lines import split_lines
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
    """The names of the tools that the model was given."""
    allowed_damage: Collection[Damage]
    tool_log: ToolLog
    _characters_left: int = TURN_CHARACTERS
    """How many more characters the results of this turn may have."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Run one call, log it, and return its result. Raises `ToolError`."""
        try:
            if name not in self.offered:
                raise ToolError(f"There is no tool {name}. Yours are {', '.join([*self.offered, ANSWER_TOOL])}.")
            result = await self._run(_parse_call(name, arguments))
        except ToolError as error:
            self._record_failure(name, arguments, error)
            raise
        if name in LOOKUP_TOOLS:
            self.tool_log.record_lookup(name, arguments, failed=False)
        self._characters_left -= len(result)
        return result

    def start_next_turn(self) -> None:
        """Record that the results so far go back to the model, and reset the limit on a turn's results."""
        self.tool_log.record_results_delivered()
        self._characters_left = TURN_CHARACTERS

    def _record_failure(self, name: str, arguments: Mapping[str, Any], error: ToolError) -> None:
        path = self.tool_log.relative(str(arguments.get("file_path")))
        if name in LOOKUP_TOOLS:
            self.tool_log.record_lookup(name, arguments, failed=True)
        elif isinstance(error, UneditableFile):
            self.tool_log.record_uneditable(path, str(error))
        else:
            # A call of a tool that does not exist may have been meant as an edit too.
            self.tool_log.record_failed_edit(path, str(error))

    async def _run(self, call: BaseModel) -> str:
        if isinstance(call, Edit | Write):
            return await self._edit_or_write(call)
        if self._characters_left <= 0:
            raise ToolError("This turn's results are already as long as they may be. Ask again in the next.")
        if isinstance(call, Read):
            return await self._read(call)
        assert isinstance(call, Glob | Grep)
        return await self._search(call)

    async def _search(self, call: Glob | Grep) -> str:
        async with _search_limiter():
            if isinstance(call, Glob):
                result = await search.glob(call, self.files)
            else:
                result = await search.grep(call, self.files)
        if len(result) > RESULT_CHARACTERS:
            return f"{result[:RESULT_CHARACTERS]}\n(Cut. Narrow the search.)"
        return result

    async def _edit_or_write(self, call: Edit | Write) -> str:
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
        blob = await self.files.read(path)
        if is_binary(blob.content):
            raise ToolError(f"{path} is not text.")
        lines = split_lines(as_text(blob.content))
        first_line = max(call.offset, 1)
        if first_line > len(lines):
            return f"{path} has {len(lines)} lines."
        wanted = lines[first_line - 1 :]
        if call.limit:
            wanted = wanted[: call.limit]
        rows = _number_lines(wanted, first_line)
        if not rows:
            return f"{first_line}\t{wanted[0][:RESULT_CHARACTERS]}\n(Cut: the line is too long to show.)"
        self.tool_log.record_read(path, first_line, len(rows), len(lines))
        next_line = first_line + len(rows)
        if next_line <= len(lines):
            rows.append(f"(Of {len(lines)} lines. Go on at offset {next_line}.)")
        return "\n".join(rows)


def _number_lines(lines: list[str], first_number: int) -> list[str]:
    """Put a number before each line, for as many lines as fit in one result."""
    rows = []
    characters = 0
    for number, line in enumerate(lines, first_number):
        row = f"{number}\t{line}"
        characters += len(row) + 1
        if characters > RESULT_CHARACTERS:
            break
        rows.append(row)
    return rows


def _search_limiter() -> anyio.CapacityLimiter:
    """Return the limiter that all attempts share. Each running search holds a batch of files in memory."""
    if _SEARCHES.get(None) is None:
        _SEARCHES.set(anyio.CapacityLimiter(_SEARCHES_AT_ONCE))
    return _SEARCHES.get()


def _parse_call(name: str, arguments: Mapping[str, Any]) -> BaseModel:
    try:
        # Some models send null for each argument that they mean to leave out.
        return TOOLS[name].model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        raise ToolError(f"The arguments are not valid: {first_problem(error)}.") from None
