"""The tools' names and arguments. They are Claude Code's, so that one agent file serves both drivers.

Every request carries these, so each word here is paid for many times.
"""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field

from split_merge.model.values import Count


class Read(BaseModel):
    """Read a file of the repository, with line numbers. offset is the first line."""

    file_path: str
    offset: Count = 1
    limit: Count = 2000


class Glob(BaseModel):
    """List the files that match a pattern such as src/**/*.py."""

    pattern: str
    path: str = "."


class Grep(BaseModel):
    """Search files for a regular expression. -i ignores case, -C adds lines around, -A lines after."""

    pattern: str
    path: str = "."
    glob: str = ""
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    ignore_case: bool = Field(False, alias="-i")
    around: Count = Field(0, alias="-C")
    after: Count = Field(0, alias="-A")
    # Models that know Claude Code send these too. They work, and are not worth describing.
    before: Count = Field(0, alias="-B", exclude=True)
    context: Count = Field(0, exclude=True)
    head_limit: Count = Field(250, exclude=True)
    offset: Count = Field(0, exclude=True)
    multiline: bool = Field(False, exclude=True)


class Edit(BaseModel):
    """Replace exact text in one of your files. old_string must occur once, unless replace_all."""

    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class Write(BaseModel):
    """Write one of your files whole."""

    file_path: str
    content: str


TOOLS: dict[str, type[BaseModel]] = {tool.__name__: tool for tool in (Read, Glob, Grep, Edit, Write)}


@cache
def schema_of_tool(tool: type[BaseModel]) -> dict[str, Any]:
    """The JSON schema of a tool's arguments, without titles, defaults or bounds."""
    whole = tool.model_json_schema()
    shown = (field.alias or name for name, field in tool.model_fields.items() if not field.exclude)
    properties = {name: {k: v for k, v in whole["properties"][name].items() if k in ("type", "enum")} for name in shown}
    return {"type": "object", "properties": properties, "required": whole["required"]}
