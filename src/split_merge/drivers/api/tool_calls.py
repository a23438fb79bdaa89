"""Correcting the tool calls that open models get slightly wrong.

A model may write a call as text, misspell a tool's name, or send a number as a string. Such a call is corrected only if
it can mean just one thing. Anything ambiguous is left as it is, and is then refused.
"""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ToolCallPart

Schema = Mapping[str, Any]

# A Markdown fence, or the token with which Mistral or Llama opens a call.
_WRAPPER = re.compile(r"```\w*\n(.*)\n```|(?:\[TOOL_CALLS\]|<\|python_tag\|>)(.*)", re.DOTALL)
# Qwen's coding models write calls with these tags, which a server without their parser passes on as text.
_FUNCTION_TAG = re.compile(r"<function=([\w.]+)>(.*)</function>", re.DOTALL)
_PARAMETER_TAG = re.compile(r"<parameter=([\w-]+)>\n?(.*?)\n?", re.DOTALL)
# What to ignore in a tool's name: a namespace, a leaked special token, and punctuation.
_NOISE_IN_NAME = re.compile(r"^functions\.|<\|.*|[\W_]")


def correct_tool_calls(response: ModelResponse, schemas: Mapping[str, Schema]) -> ModelResponse:
    """Turn calls that came as text into real calls, and fit every call to one of the `schemas`, which are by tool."""
    parts: list[ModelResponsePart] = []
    for part in _with_text_as_calls(response):
        parts.append(_correct_call(part, schemas) if isinstance(part, ToolCallPart) else part)
    return replace(response, parts=parts)


def _with_text_as_calls(response: ModelResponse) -> list[ModelResponsePart]:
    """Return a response's parts. If it has no calls but its text is nothing but calls, those replace the text."""
    calls = []
    if not response.tool_calls:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            calls = _parse_calls((response.text or "").strip())
    if not calls:
        return list(response.parts)
    other_parts = [part for part in response.parts if not isinstance(part, TextPart)]
    return [*other_parts, *calls]


def _parse_calls(text: str) -> list[ToolCallPart]:
    """Parse text that holds only calls. Any other text raises, since a call among prose may be just an example."""
    if wrapped := _WRAPPER.fullmatch(text):
        return _parse_calls((wrapped[1] or wrapped[2] or "").strip())
    if text.startswith("<tool_call>"):
        calls = []
        for block in _split_blocks(text, "</tool_call>"):
            calls += _parse_calls(block.removeprefix("<tool_call>").strip())
        return calls
    if function := _FUNCTION_TAG.fullmatch(text):
        return [ToolCallPart(function[1], _parse_parameter_tags(function[2]))]
    return [_call_from_json(item) for item in _as_list(_parse_json(text))]


def _parse_parameter_tags(text: str) -> dict[str, Any]:
    arguments = []
    for block in _split_blocks(text, "</parameter>"):
        parameter = _PARAMETER_TAG.fullmatch(block)
        if not parameter:
            raise ValueError("There is text between the parameters.")
        arguments.append((parameter[1], parameter[2]))
    if text.count("<parameter=") != len(arguments):
        raise ValueError("A parameter is not closed.")
    return _dict_without_repeats(arguments)


def _call_from_json(item: Any) -> ToolCallPart:
    call = item.get("function", item)
    arguments = call["arguments"] if "arguments" in call else call["parameters"]
    return ToolCallPart(str(call["name"]), json.dumps(arguments))


def _split_blocks(text: str, closing_tag: str) -> list[str]:
    *blocks, rest = text.split(closing_tag)
    if rest.strip():
        raise ValueError(f"There is text after the last {closing_tag}.")
    return [block.lstrip() for block in blocks]


def _correct_call(call: ToolCallPart, schemas: Mapping[str, Schema]) -> ToolCallPart:
    bare_name = _NOISE_IN_NAME.sub("", call.tool_name.lower())
    name = next((name for name in schemas if name.lower() == bare_name), call.tool_name)
    arguments = _coerce(call.args or {}, schemas.get(name, {"type": "object"}))
    if not isinstance(arguments, dict):
        arguments = {"INVALID_JSON": call.args}
    text = json.dumps(arguments, ensure_ascii=False)
    # Half a surrogate pair stays an escape, since it could not be sent back otherwise.
    return replace(call, tool_name=name, args=text.encode(errors="backslashreplace").decode())


def _coerce(value: Any, schema: Schema) -> Any:
    """Convert a value to the type that its schema asks for, or return it unchanged if that is not possible."""
    # An optional field is `anyOf` its own type and null.
    schema = next((choice for choice in schema.get("anyOf", ()) if choice.get("type") != "null"), schema)
    if isinstance(value, str):
        return _coerce_string(value, schema)
    if isinstance(value, list | dict) and "items" in schema:
        return [_coerce(item, schema["items"]) for item in _as_list(value)]
    if isinstance(value, dict):
        # Some models send null for each argument that they mean to leave out.
        fields = schema.get("properties", {})
        return {name: _coerce(item, fields.get(name, {})) for name, item in value.items() if item is not None}
    return value


def _coerce_string(value: str, schema: Schema) -> Any:
    # A string is parsed only where the schema allows no string, so the text of a file is never altered.
    wanted_type = schema.get("type", "string")
    if wanted_type != "string":
        text = value.lower() if wanted_type == "boolean" else value
        with contextlib.suppress(ValueError, RecursionError):
            return _coerce(_parse_json(text), schema)
    if value.lower() in schema.get("enum", ()):
        return value.lower()
    return value


def _parse_json(text: str) -> Any:
    """Parse JSON. A raw line break inside a string is allowed, since it can only mean itself."""
    return json.loads(text, strict=False, object_pairs_hook=_dict_without_repeats)


def _dict_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError("A name is given twice.")
    return result


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
