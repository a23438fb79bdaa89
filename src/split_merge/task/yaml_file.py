"""Reading the YAML of task and agent files, so that every complaint can name a line."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from split_merge.model import limits, spelling
from split_merge.model.errors import SplitMergeError


@dataclass(frozen=True)
class Keys:
    """A file's top-level keys, spelled as `spelling.word` gives them. Keys without a value are left out."""

    file: str
    values: dict[str, Any]
    lines: dict[str, int]
    folded: dict[str, list[str]] = field(default_factory=dict)
    """For each value whose lines YAML has joined into one, those lines."""

    def place(self, key: object) -> str:
        return f"{self.file}:{self.lines[key]}" if isinstance(key, str) and key in self.lines else self.file


def read_keys(content: bytes | str, file: str) -> Keys:
    if len(content) > limits.TASK_FILE_BYTES:
        raise SplitMergeError(f"{file} is over {limits.TASK_FILE_BYTES:,} bytes. Move long text into a context file.")
    try:
        root = yaml.compose(content, _Loader)
        if root is None:
            return Keys(file, {}, {})
        if not isinstance(root, yaml.MappingNode):
            raise _problem(root, "expected lines of the form `key: value`")
        values = _Reader().value(root)
    except yaml.MarkedYAMLError as error:
        raise SplitMergeError(_explain(error, file)) from None
    except yaml.reader.ReaderError as error:
        line = len(content[: error.position + 1].splitlines())
        raise SplitMergeError(f"{file}:{line}: {error.reason}. Save it as plain UTF-8 text.") from None
    keys = Keys(file, values, {})
    for key, node in root.value:
        name = str(spelling.word(key.value))
        keys.lines[name] = key.start_mark.line + 1
        if isinstance(node, yaml.ScalarNode) and node.style != "|" and node.start_mark.buffer:
            written = node.start_mark.buffer[node.start_mark.pointer : node.end_mark.pointer]
            keys.folded[name] = [line.strip() for line in written.splitlines() if line.strip(" >+-")]
    return keys


def _explain(error: yaml.MarkedYAMLError, file: str) -> str:
    mark = error.problem_mark or error.context_mark
    message = f"{error.context} {error.problem}"
    if mark and "\N{NO-BREAK SPACE}" in (mark.buffer or ""):
        cure = " The file has no-break spaces, as text copied from a web page does. Replace them with plain ones."
    elif "'`'" in message:
        cure = " Remove the Markdown fence, or put a value that starts with ` in quotes."
    elif "flow sequence" in message and mark and re.search(r"[\[,]\s*!", mark.buffer or ""):
        cure = " Put a value that starts with ! in quotes."
    elif "alias" in message:
        cure = " Put a value that starts with * in quotes."
    elif "'\\t'" in message:
        cure = " Indent with spaces, not tabs."
    elif "mapping values" in message:
        cure = " Put a value that holds a colon in quotes, or on its own lines after `|`."
    elif "expected <block end>" in message:
        cure = " This is not valid YAML. Check the line's indentation."
    else:
        cure = ""
    return f"{file}:{mark.line + 1 if mark else 1}: {error.problem}.{cure}"


def _problem(where: yaml.Node | yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)  # type: ignore[arg-type]


class _Loader(yaml.SafeLoader):
    _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._depth += 1
        if self._depth > limits.YAML_DEPTH:
            raise _problem(self.peek_event(), f"nested more than {limits.YAML_DEPTH} deep")  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Reader:
    """Leaves every scalar a string for the model to convert: `name: no` is a name, and `check: true` a program."""

    def __init__(self) -> None:
        self._values = self._characters = 0

    def value(self, node: yaml.Node, depth: int = 1) -> Any:
        self._values += 1
        self._characters += len(node.value)
        if self._values > limits.YAML_VALUES or self._characters > 4 * limits.TASK_FILE_BYTES:
            raise _problem(node, f"more than {limits.YAML_VALUES:,} values or 1 MB once aliases are expanded")
        if depth > limits.YAML_DEPTH:
            raise _problem(node, f"nested more than {limits.YAML_DEPTH} deep once aliases are expanded")
        if not node.tag.startswith("tag:yaml.org,2002:"):
            raise _problem(node, f"YAML takes {node.tag} for a tag; put a value that starts with ! in quotes")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            items = [self.value(child, depth + 1) for child in node.value]
            return [item for item in items if item is not None]
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem(key, "a key must be a word; put a value that starts with { in quotes")
            name = str(spelling.word(key.value))
            if name in values:
                raise _problem(key, f"{key.value} is given twice")
            values[name] = self.value(child, depth + 1)
        return {name: value for name, value in values.items() if value not in (None, "")}
