"""The JSON Schema of a task file."""

import json
from typing import Any

from split_merge.model.task import Task

# What `model.spelling` reads from a string: an editor should not mark as wrong what the product takes.
_ALSO_STRINGS = ("budget", "timeout")


def task_schema() -> str:
    schema = Task.model_json_schema()
    schema["properties"] = {key: _for_editors(key, field) for key, field in schema["properties"].items()}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2) + "\n"


def _for_editors(key: str, field: dict[str, Any]) -> dict[str, Any]:
    """Widen a key's schema to the spellings that a task file may use, such as a single item in place of a list."""
    notes = {name: field.pop(name) for name in ("description", "default") if name in field}
    del field["title"]
    field.pop("x-default", None)
    shapes = [inner for shape in field.get("anyOf", [field]) for inner in shape.get("anyOf", [shape])]
    for shape in list(shapes):
        if shape["type"] == "array" and shape["items"] not in shapes:
            shapes.append(shape["items"])
    if key in _ALSO_STRINGS:
        shapes.append({"type": "string"})
    return {**notes, **(shapes[0] if len(shapes) == 1 else {"anyOf": shapes})}
