"""Measuring a conversation's text."""

from collections.abc import Iterable, Iterator

from pydantic_ai.messages import ModelMessage, ModelRequest, ToolCallPart

_CHARACTERS_A_TOKEN = 4


def guess_tokens(messages: Iterable[ModelMessage]) -> int:
    return sum(map(len, texts(messages))) // _CHARACTERS_A_TOKEN


def texts(messages: Iterable[ModelMessage]) -> Iterator[str]:
    for number, message in enumerate(messages):
        if number == 0 and isinstance(message, ModelRequest):
            yield message.instructions or ""
        for part in message.parts:
            content = part.args_as_json_str() if isinstance(part, ToolCallPart) else getattr(part, "content", "")
            yield from (text for text in (content if isinstance(content, list) else [content]) if isinstance(text, str))
