"""Noticing that Ollama has cut a prompt. It drops what does not fit its context, and answers as if it had read all."""

import httpx2
from pydantic import BaseModel, ValidationError
from pydantic_ai.messages import ModelMessage, ModelResponse

from split_merge.drivers.api.endpoint import Endpoint
from split_merge.drivers.api.transcript import texts
from split_merge.drivers.base import Meter
from split_merge.model.errors import RunnerError

# Few texts have more tokens for their size.
_BYTES_A_TOKEN = 2


class _Loaded(BaseModel):
    name: str
    context_length: int


class _Running(BaseModel):
    models: list[_Loaded]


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
    needed = response.usage.total_tokens
    # A long first prompt is cut to the context's length. Later prompts lose whole messages, which no count shows.
    previous = messages[-2] if len(messages) > 1 else None
    if isinstance(previous, ModelResponse):
        added = sum(len(text.encode()) for text in texts([previous, messages[-1]])) // _BYTES_A_TOKEN
        needed = max(needed, previous.usage.input_tokens + added)
    if needed >= context:
        raise RunnerError(
            "too_large",
            f"It does not fit the {context:,} tokens of context that Ollama gives {endpoint.name}, so the model may "
            "not have seen all of it. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 65536.",
        )


async def _context_length(http: httpx2.AsyncClient, endpoint: Endpoint) -> int | None:
    try:
        running = _Running.model_validate_json((await http.get(f"{endpoint.url.removesuffix('/v1')}/api/ps")).content)
    except (httpx2.HTTPError, ValidationError):
        return None
    names = (endpoint.name.lower(), f"{endpoint.name.lower()}:latest")
    return next((model.context_length for model in running.models if model.name.lower() in names), None)
