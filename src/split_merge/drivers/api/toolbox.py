"""Running a model's tool calls. Whatever is wrong with a call becomes a result that the model can act on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import anyio
from pydantic import BaseModel, ValidationError

from split_merge.drivers.api import search
from split_merge.drivers.tools.calls import TOOLS, Edit, Glob, Grep, Read, Write
from split_merge.drivers.api.view import RepositoryView
from split_merge.drivers.evidence import ANSWER, LOOKING, Evidence
from split_merge.drivers.text import ToolError, Uneditable, replace_text, rewrite_text, split_lines
from split_merge.model.files import as_text, is_binary
from split_merge.model.task import Damage
from split_merge.model.values import first_problem

RESULT_CHARACTERS = 50_000
TURN_CHARACTERS = 200_000


@dataclass
class Toolbox:
    """The tools of one attempt."""

    view: RepositoryView
    offered: Collection[str]
    allowed_damage: Collection[Damage]
    evidence: Evidence
    searches: anyio.CapacityLimiter
    """Shared by the whole run, since each search holds a batch of files in memory."""
    _room: int = TURN_CHARACTERS

    async def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Run one call and give its result. Raises `ToolError`."""
        try:
            if name not in self.offered:
                raise ToolError(f"There is no tool {name}. Yours are {', '.join([*self.offered, ANSWER])}.")
            result = await self._run(_parse(name, arguments))
        except ToolError as error:
            # A call of a tool that does not exist may have been meant as an edit too.
            if name in LOOKING:
                self.evidence.looked_up(name, arguments, failed=True)
            else:
                note = self.evidence.refuse if isinstance(error, Uneditable) else self.evidence.edit_failed
                note(self.evidence.relative(str(arguments.get("file_path"))), str(error))
            raise
        if name in LOOKING:
            self.evidence.looked_up(name, arguments, failed=False)
        self._room -= len(result)
        return result

    def results_sent(self) -> None:
        """Note that the results so far go back to the model, and that a new turn begins."""
        self.evidence.results_seen()
        self._room = TURN_CHARACTERS

    async def _run(self, call: BaseModel) -> str:
        if isinstance(call, Edit | Write):
            return self._change(call)
        if self._room <= 0:
            raise ToolError("This turn's results are already as long as they may be. Ask again in the next.")
        if isinstance(call, Read):
            return await self._read(call)
        assert isinstance(call, Glob | Grep)
        async with self.searches:
            found = await (search.glob(call, self.view) if isinstance(call, Glob) else search.grep(call, self.view))
        return found if len(found) <= RESULT_CHARACTERS else f"{found[:RESULT_CHARACTERS]}\n(Cut. Narrow the search.)"

    def _change(self, call: Edit | Write) -> str:
        blob = self.view.read_own(path := self.view.locate(call.file_path))
        before = blob.content if blob else b""
        try:
            if isinstance(call, Write):
                after = rewrite_text(before, call.content, self.allowed_damage)
            else:
                after = replace_text(before, call.old_string, call.new_string, everywhere=call.replace_all)
        except UnicodeEncodeError:
            raise ToolError("The new text is not valid Unicode.") from None
        self.view.write_own(path, after)
        return "Done."

    async def _read(self, call: Read) -> str:
        content = await self.view.read(path := self.view.locate(call.file_path))
        if is_binary(content):
            raise ToolError(f"{path} is not text.")
        lines, first = split_lines(as_text(content)), max(call.offset, 1)
        if first > len(lines):
            return f"{path} has {len(lines)} lines."
        rows, room = [], RESULT_CHARACTERS
        for number, line in enumerate(lines[first - 1 :][: call.limit or None], first):
            if (room := room - len(row := f"{number}\t{line}") - 1) < 0:
                break
            rows.append(row)
        if not rows:
            return f"{first}\t{lines[first - 1][:RESULT_CHARACTERS]}\n(Cut: the line is too long to show.)"
        self.evidence.saw(path, first, len(rows), len(lines))
        following = first + len(rows)
        return "\n".join(rows) + f"\n(Of {len(lines)} lines. Go on at offset {following}.)" * (following <= len(lines))


def _parse(name: str, arguments: Mapping[str, Any]) -> BaseModel:
    try:
        # Some models send null for each argument that they mean to leave out.
        return TOOLS[name].model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        raise ToolError(f"The arguments are not valid: {first_problem(error)}.") from None
