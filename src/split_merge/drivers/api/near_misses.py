"""Taking what an open model or a compatible server plainly meant. Whatever has two readings is left to be refused."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

Schema = Mapping[str, Any]

_WRAPPED = re.compile(r"```\w*\n(.*)\n```|(?:\[TOOL_CALLS\]|<\|python_tag\|>)(.*)", re.DOTALL)
# Qwen's coding models write a call so, where the server lacks their parser.
_FUNCTION = re.compile(r"<function=([\w.]+)>(.*)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([\w-]+)>\n?(.*?)\n?", re.DOTALL)
_BAD_ENDINGS = {
    "error": r"error|abort|cancel|insufficient",
    "length": r"length|max_|context",
    "content_filter": r"filter|refus|safety|sensitive|guardrail|recitation|prohibited",
}


def ending_of(body: dict[str, Any]) -> str:
    """OpenAI's word for how a chat completion ended. Each server has words of its own."""
    said = " ".join(str(choice.get("finish_reason")) for choice in body["choices"]).lower()
    return next((ending for ending, words in _BAD_ENDINGS.items() if re.search(words, said)), "stop")


def mend_completion(body: dict[str, Any]) -> dict[str, Any]:
    """Give a chat completion the shape that OpenAI's has. Raises `LookupError` and the like if it is none."""
    # Some servers give the text and the calls as two choices.
    messages = [choice["message"] for choice in body["choices"]]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    if not calls:
        calls = [{"function": message["function_call"]} for message in messages if message.get("function_call")]
    ids = [call.get("id") for call in calls]
    for call in calls:
        arguments = call["function"].get("arguments") or {}
        call["function"]["arguments"] = arguments if isinstance(arguments, str) else json.dumps(arguments)
        # The library makes up an id in place of an empty one.
        call["id"] = str(call.get("id") or "") if ids.count(call.get("id")) == 1 else ""
    message = {name: value for one in reversed(messages) for name, value in one.items() if value}
    message |= {"role": "assistant", "tool_calls": calls or None, "function_call": None}
    usage = body.get("usage") or None
    if usage:
        usage |= {name: usage.get(name) or 0 for name in ("prompt_tokens", "completion_tokens", "total_tokens")}
    return body | {
        **{name: str(body.get(name) or "") for name in ("id", "model")},
        "object": "chat.completion",
        "created": 0,
        "usage": usage,
        "choices": [{**body["choices"][0], "index": 0, "message": message, "finish_reason": ending_of(body)}],
    }


def mend_calls(response: ModelResponse, schemas: Mapping[str, Schema]) -> ModelResponse:
    """Read calls that came as text, and fit each call's name and arguments to one of the `schemas`."""
    parts = list(response.parts)
    if not response.tool_calls:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            if calls := _calls_in((response.text or "").strip()):
                parts = [*(part for part in parts if not isinstance(part, TextPart)), *calls]
    return replace(response, parts=[_fit_call(p, schemas) if isinstance(p, ToolCallPart) else p for p in parts])


def _calls_in(text: str) -> list[ToolCallPart]:
    """Read text that holds only calls, and raise for any other. Among prose, a call may be an example."""
    if wrapped := _WRAPPED.fullmatch(text):
        return _calls_in((wrapped[1] or wrapped[2] or "").strip())
    if text.startswith("<tool_call>"):
        blocks = [block.removeprefix("<tool_call>").strip() for block in _blocks(text, "</tool_call>")]
        return [call for block in blocks for call in _calls_in(block)]
    if function := _FUNCTION.fullmatch(text):
        found = [_PARAMETER.fullmatch(block) for block in _blocks(function[2], "</parameter>")]
        if not all(found) or function[2].count("<parameter=") != len(found):
            raise ValueError(text)
        return [ToolCallPart(function[1], _unique([(one[1], one[2]) for one in found if one]))]
    given = _parse(text)
    calls = []
    for item in _as_list(given):
        call = item.get("function", item)
        arguments = call["arguments"] if "arguments" in call else call["parameters"]
        calls.append(ToolCallPart(str(call["name"]), json.dumps(arguments)))
    return calls


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _blocks(text: str, closing: str) -> list[str]:
    *blocks, rest = text.split(closing)
    if rest.strip():
        raise ValueError(rest)
    return [block.lstrip() for block in blocks]


def _fit_call(call: ToolCallPart, schemas: Mapping[str, Schema]) -> ToolCallPart:
    spelling = re.sub(r"^functions\.|<\|.*|[\W_]", "", call.tool_name.lower())
    name = next((name for name in schemas if name.lower() == spelling), call.tool_name)
    arguments = _fit(call.args or {}, schemas.get(name, {"type": "object"}))
    text = json.dumps(arguments if isinstance(arguments, dict) else {"INVALID_JSON": call.args}, ensure_ascii=False)
    # Half a surrogate pair stays an escape, since it could not be sent back otherwise.
    return replace(call, tool_name=name, args=text.encode(errors="backslashreplace").decode())


def _fit(value: Any, schema: Schema) -> Any:
    """Fit a value to its schema. Text is read as JSON only where no text may stand, so a file is never touched."""
    schema = next((one for one in schema.get("anyOf", ()) if one.get("type") != "null"), schema)
    if isinstance(value, str) and schema.get("type", "string") != "string":
        with contextlib.suppress(ValueError, RecursionError):
            return _fit(_parse(value.lower() if schema["type"] == "boolean" else value), schema)
    if isinstance(value, str) and value.lower() in schema.get("enum", ()):
        return value.lower()
    if isinstance(value, list | dict) and "items" in schema:
        return [_fit(item, schema["items"]) for item in _as_list(value)]
    if isinstance(value, dict):
        # Some models send null for each argument that they mean to leave out.
        fields = schema.get("properties", {})
        return {name: _fit(item, fields.get(name, {})) for name, item in value.items() if item is not None}
    return value


def _parse(text: str) -> Any:
    """Read JSON, and allow a raw line break inside a string, where it can only mean itself."""
    return json.loads(text, strict=False, object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("A name is given twice.")
    return found
