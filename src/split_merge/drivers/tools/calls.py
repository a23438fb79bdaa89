"""The tools' names and arguments. They match Claude Code's, so that one agent file serves both drivers.

The classes' docstrings are the descriptions that a model reads. Every request carries them, so keep them short.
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
    # Models that know Claude Code send these too. They work, but `exclude` keeps them out of the schema.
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
    """Return the JSON schema of a tool's arguments, without titles, defaults or bounds."""
    full_schema = tool.model_json_schema()
    properties = {}
    for field_name, field in tool.model_fields.items():
        if field.exclude:
            continue
        name = field.alias or field_name
        described = full_schema["properties"][name]
        properties[name] = {key: value for key, value in described.items() if key in ("type", "enum")}
    return {"type": "object", "properties": properties, "required": full_schema["required"]}
