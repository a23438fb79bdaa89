"""Normalising a chat completion from an OpenAI-compatible server to the shape that OpenAI itself sends.

pydantic-ai validates responses strictly, and many servers leave fields out or fill them in their own way.
"""

import json
import re
from typing import Any

import httpx2

Json = dict[str, Any]

# OpenAI's `finish_reason` for each bad ending, and a pattern for what other servers call it. The first match wins.
_BAD_FINISH_REASONS = {
    "error": r"error|abort|cancel|insufficient",
    "length": r"length|max_|context",
    "content_filter": r"filter|refus|safety|sensitive|guardrail|recitation|prohibited",
}


def normalise_completion(body: Json) -> httpx2.Response:
    """Make a standard response from a body that came with status 200.

    Raises `LookupError`, `TypeError` or the like if the body is no chat completion at all.
    """
    error = _find_error(body)
    if error:
        return httpx2.Response(_status_for(error), json={"error": error})
    choice = {
        **body["choices"][0],
        "index": 0,
        "message": _merge_messages(body["choices"]),
        "finish_reason": _finish_reason(body),
    }
    completion = {
        **body,
        "id": str(body.get("id") or ""),
        "model": str(body.get("model") or ""),
        "object": "chat.completion",
        "created": 0,
        "usage": _complete_usage(body.get("usage")),
        "choices": [choice],
    }
    return httpx2.Response(200, content=json.dumps(completion), headers={"content-type": "application/json"})


def _find_error(body: Json) -> object:
    """Find an error that a gateway sent with status 200, in place of the choices or inside a choice."""
    choices = body.get("choices") or ()
    for place in [body, *choices]:
        if place.get("error"):
            return place["error"]
    return "The response broke off." if _finish_reason(body) == "error" else None


def _status_for(error: object) -> int:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if code.isdecimal() and 400 <= int(code) < 600:
        return int(code)
    return 502


def _finish_reason(body: Json) -> str:
    server_reasons = " ".join(str(choice.get("finish_reason")) for choice in body["choices"]).lower()
    for reason, pattern in _BAD_FINISH_REASONS.items():
        if re.search(pattern, server_reasons):
            return reason
    return "stop"


def _merge_messages(choices: list[Json]) -> Json:
    """Merge all choices into one message, since some servers send the text and the tool calls as two choices."""
    messages = [choice["message"] for choice in choices]
    merged: Json = {}
    # In reverse, so that the first choice wins.
    for message in reversed(messages):
        merged |= {name: value for name, value in message.items() if value}
    return merged | {"role": "assistant", "tool_calls": _collect_tool_calls(messages) or None, "function_call": None}


def _collect_tool_calls(messages: list[Json]) -> list[Json]:
    calls: list[Json] = []
    for message in messages:
        calls += message.get("tool_calls") or ()
    if not calls:
        # `function_call` is the protocol's older form of a tool call.
        calls = [{"function": message["function_call"]} for message in messages if message.get("function_call")]
    ids = [call.get("id") for call in calls]
    for call in calls:
        arguments = call["function"].get("arguments") or {}
        call["function"]["arguments"] = arguments if isinstance(arguments, str) else json.dumps(arguments)
        # An id that is missing or repeated is made empty, and pydantic-ai then makes up a new one.
        has_unique_id = call.get("id") and ids.count(call["id"]) == 1
        call["id"] = str(call["id"]) if has_unique_id else ""
    return calls


def _complete_usage(usage: Json | None) -> Json | None:
    if not usage:
        return None
    return usage | {name: usage.get(name) or 0 for name in ("prompt_tokens", "completion_tokens", "total_tokens")}
