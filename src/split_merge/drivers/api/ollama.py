"""Noticing that Ollama has cut a prompt. It drops what does not fit its context, and answers as if it had read all."""

import httpx2
from pydantic import BaseModel, ValidationError
from pydantic_ai.messages import ModelMessage, ModelResponse

from split_merge.drivers.api.endpoint import Endpoint
from split_merge.drivers.api.transcript import texts_in
from split_merge.drivers.meter import Meter
from split_merge.model.errors import RunnerError

# A low figure, so that tokens are rather overcounted than undercounted.
_BYTES_PER_TOKEN = 2


class _LoadedModel(BaseModel):
    name: str
    context_length: int


class _RunningModels(BaseModel):
    models: list[_LoadedModel]


def is_ollama(endpoint: Endpoint, response: ModelResponse) -> bool:
    return endpoint.provider == "ollama" or (response.provider_details or {}).get("system_fingerprint") == "fp_ollama"


async def check_context(
    http: httpx2.AsyncClient, endpoint: Endpoint, messages: list[ModelMessage], response: ModelResponse, meter: Meter
) -> None:
    """Raise `too_large` if the conversation may have overflowed the context in which the model runs."""
    context = await _context_length(http, endpoint)
    if not context:
        meter.warn(
            f"{endpoint.server} did not say at /api/ps how large the context of {endpoint.name} is. Ollama cuts a "
            "longer prompt without an error, and this run could not check for that."
        )
        return
    if _tokens_needed(messages, response) >= context:
        raise RunnerError(
            "too_large",
            f"It does not fit the {context:,} tokens of context that Ollama gives {endpoint.name}, so the model may "
            "not have seen all of it. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 65536.",
        )


def _tokens_needed(messages: list[ModelMessage], response: ModelResponse) -> int:
    """Estimate how long the conversation was before Ollama cut anything."""
    # A long first prompt is cut to the context's length, which the reported count shows.
    reported = response.usage.total_tokens
    previous_response = messages[-2] if len(messages) > 1 else None
    if not isinstance(previous_response, ModelResponse):
        return reported
    # A later prompt loses whole messages, which the count does not show. So add the new text to the previous count.
    added_bytes = sum(len(text.encode()) for text in texts_in(messages[-2:]))
    return max(reported, previous_response.usage.input_tokens + added_bytes // _BYTES_PER_TOKEN)


async def _context_length(http: httpx2.AsyncClient, endpoint: Endpoint) -> int | None:
    """Ask Ollama how many tokens of context it has given the model. Returns None if it does not say."""
    try:
        response = await http.get(f"{endpoint.url.removesuffix('/v1')}/api/ps")
        running = _RunningModels.model_validate_json(response.content)
    except (httpx2.HTTPError, ValidationError):
        return None
    names = (endpoint.name.lower(), f"{endpoint.name.lower()}:latest")
    return next((model.context_length for model in running.models if model.name.lower() in names), None)
