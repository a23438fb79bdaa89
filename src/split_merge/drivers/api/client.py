"""Sends one request, retries transient errors, explains lasting ones, and records the cost."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import anyio
import httpx2
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelAPIError, ModelConnectionError, ModelEmptyResponseError, ModelServerError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from split_merge.drivers.api import ollama
from split_merge.drivers.api.endpoint import Endpoint, key_variable, url_variable
from split_merge.drivers.api.prices import cost_of
from split_merge.drivers.api.transcript import guess_tokens
from split_merge.drivers.base import Meter
from split_merge.drivers.faults import LONGEST_WAIT, ProviderError, RejectedRequest, note_model
from split_merge.model.errors import RunnerError
from split_merge.model.result import Tokens
from split_merge.process.environment import FEDERATION_RULE

# These seconds keep a paid conversation through a blip. Longer trouble is the pool's business.
PAUSES = (0.5, 1, 2, 4, 8)

_PASSING = (ModelServerError, ModelConnectionError, ModelEmptyResponseError)
_MESSAGE_CHARACTERS = 600


@dataclass(frozen=True)
class Client:
    http: httpx2.AsyncClient
    model: Model
    endpoint: Endpoint
    meter: Meter
    begun: Callable[[], None]
    """Called when a response starts to arrive."""

    async def send(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        """Send a request, again if the trouble is passing, and return the whole response. Raises `RunnerError`."""
        pauses = iter(PAUSES)
        while True:
            try:
                response = await self._request(messages, {**settings, "max_retries": 0}, parameters)
                break
            except ModelAPIError as error:
                failure = _explain(error, self.endpoint)
                # Thinking models and some gateways refuse a forced call, each with an error of its own.
                if failure.kind in ("driver_failed", "unknown_model") and not parameters.allow_text_output:
                    parameters = replace(parameters, allow_text_output=True)
                    continue
                is_busy = failure.kind == "rate_limited"
                is_blip = failure.kind in ("driver_failed", "system") and _is_passing(error)
                pause = next(pauses, None)
                if pause is None or not (is_busy or is_blip):
                    raise failure from None
                if is_busy:
                    self.meter.slow_down()
                pause = max(min(error.retry_after or 0, LONGEST_WAIT), pause * random.uniform(0.75, 1))
            self.meter.extend(pause)
            await anyio.sleep(pause)
        if ollama.is_ollama(self.endpoint, response):
            await ollama.check_context(self.http, self.endpoint, messages, response, self.meter)
        return response

    async def _request(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        stream = None
        response = None
        try:
            # Not all compatible servers parse tool calls, or count tokens, in a response that is streamed.
            if self.endpoint.dialect == "chat":
                response = await model_request(
                    self.model, messages, model_settings=settings, model_request_parameters=parameters
                )
                self.begun()
                return response
            async with model_request_stream(
                self.model, messages, model_settings=settings, model_request_parameters=parameters
            ) as stream:
                self.begun()
                async for _ in stream:
                    pass
            response = stream.get()
            if response.state != "complete" or response.finish_reason == "error":
                raise ModelConnectionError(self.endpoint.name, "The response broke off.")
            return response
        except anyio.get_cancelled_exc_class():
            # The provider bills a request that we stop waiting for.
            response = stream.get() if stream else ModelResponse(parts=[])
            raise
        finally:
            if stream and not response:
                response = stream.get()
            if response:
                self._charge(messages, response)

    def _charge(self, messages: list[ModelMessage], response: ModelResponse) -> None:
        """Count a response, whole or not. What its provider did not count is guessed, so that `budget` still holds."""
        usage = response.usage
        meter = self.meter
        cached = usage.cache_read_tokens + usage.cache_write_tokens
        counted = usage.output_tokens if response.state == "complete" else 0
        tokens = Tokens(
            input=max(usage.input_tokens - cached, 0) if usage.input_tokens else guess_tokens(messages),
            output=counted or max(usage.output_tokens, guess_tokens([response])),
            cache_read=usage.cache_read_tokens,
            cache_write=usage.cache_write_tokens,
        )
        meter.tokens = Tokens.total(filter(None, [meter.tokens, tokens]))
        if response.model_name:
            note_model(meter, self.endpoint.name, response.model_name)
        if usage.cost is not None:
            meter.cost_usd = (meter.cost_usd or 0) + float(usage.cost)
        elif not self.endpoint.is_local:
            meter.cost_usd = (meter.cost_usd or 0) + cost_of(tokens, self.endpoint, response.model_name)


def _is_passing(error: ModelAPIError) -> bool:
    """Whether the same request may succeed in a moment. A gateway's blip may have no class, status or code."""
    named = _status(error) or error.provider_error_code or error.provider_error_type
    return isinstance(error, _PASSING) or (type(error) is ModelAPIError and not named)


def _explain(error: ModelAPIError, endpoint: Endpoint) -> RunnerError:
    """Turn the library's error into ours. The library has sorted each provider's codes into classes."""
    cause = error.__cause__
    while cause:
        # The SDKs wrap what our own transport raises.
        if isinstance(cause, RunnerError):
            return cause
        cause = cause.__cause__
    # OpenRouter's own message may only say that another provider failed.
    metadata = error.body.get("metadata") if isinstance(error.body, dict) else None
    details = metadata if isinstance(metadata, dict) else {}
    words = " ".join(f"{_message(error.body or error.message)} {details.get('raw') or ''}".split())
    codes = [error.provider_error_code, error.provider_error_type, details.get("reason"), type(error).__name__]
    if "reasons" in details or "flagged_input" in details:
        codes.append("content_filter")
    said = ProviderError(_status(error), words[:_MESSAGE_CHARACTERS], str(codes), error.retry_after or 0)
    key = FEDERATION_RULE if endpoint.federated else key_variable(endpoint.model)
    if known := said.explain(key, url_variable(endpoint.model)):
        return known
    failure = RunnerError if _is_passing(error) else RejectedRequest
    return failure("driver_failed", f"The request to {endpoint.server} failed. {said}")


def _status(error: ModelAPIError) -> int | None:
    """Find an error's HTTP status. The library leaves a redirect's status on the SDK's error."""
    status: int = getattr(error, "status_code", 0) or getattr(error.__cause__, "status_code", 0)
    return status if status >= 300 else None


def _message(body: object) -> object:
    """Find the message in an error's body. Each provider nests the message in a way of its own."""
    if not isinstance(body, dict):
        return body
    inner = body.get("error") or body.get("message") or body.get("detail")
    return _message(inner) if inner else body
