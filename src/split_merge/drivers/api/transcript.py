"""Measuring a conversation's text."""

from collections.abc import Iterable, Iterator

from pydantic_ai.messages import ModelMessage, ModelRequest, ToolCallPart

from split_merge.drivers.forecast import tokens_in


def guess_tokens(messages: Iterable[ModelMessage]) -> int:
    return tokens_in(sum(map(len, texts(messages))))


def texts(messages: Iterable[ModelMessage]) -> Iterator[str]:
    for number, message in enumerate(messages):
        if number == 0 and isinstance(message, ModelRequest):
            yield message.instructions or ""
        for part in message.parts:
            content = part.args_as_json_str() if isinstance(part, ToolCallPart) else getattr(part, "content", "")
            if isinstance(content, str):
                yield content
            elif isinstance(content, list):
                yield from (item for item in content if isinstance(item, str))
