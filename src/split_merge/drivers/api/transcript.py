"""Measuring the text of a conversation, for when a server reports no token counts or wrong ones."""

from collections.abc import Iterable, Iterator

from pydantic_ai.messages import ModelMessage, ModelRequest, ToolCallPart

from split_merge.drivers.forecast import tokens_in


def guess_tokens(messages: Iterable[ModelMessage]) -> int:
    return tokens_in(sum(len(text) for text in texts_in(messages)))


def texts_in(messages: Iterable[ModelMessage]) -> Iterator[str]:
    """Yield each piece of text that is sent for these messages."""
    for number, message in enumerate(messages):
        # Every request object repeats the system prompt, but it is sent only once.
        if number == 0 and isinstance(message, ModelRequest):
            yield message.instructions or ""
        for part in message.parts:
            content = part.args_as_json_str() if isinstance(part, ToolCallPart) else getattr(part, "content", "")
            if isinstance(content, str):
                yield content
            elif isinstance(content, list):
                yield from (item for item in content if isinstance(item, str))
