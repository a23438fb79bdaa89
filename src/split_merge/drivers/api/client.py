"""Sending one request to a model: retrying transient errors, explaining permanent ones, and recording the cost."""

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
from split_merge.drivers.meter import Meter
from split_merge.drivers.provider_errors import MAX_RETRY_AFTER_SECONDS, ProviderError, record_answering_model
from split_merge.drivers.rejections import RejectedRequest
from split_merge.model.errors import RunnerError
from split_merge.model.result import Tokens
from split_merge.process.environment import FEDERATION_RULE

# Seconds before each retry. Retrying here saves a paid conversation from a brief outage. The pool handles longer ones.
RETRY_PAUSES = (0.5, 1, 2, 4, 8)

_TRANSIENT_ERRORS = (ModelServerError, ModelConnectionError, ModelEmptyResponseError)
_MESSAGE_CHARACTERS = 600


@dataclass(frozen=True)
class Client:
    """Sends the requests of one attempt."""

    http: httpx2.AsyncClient
    model: Model
    endpoint: Endpoint
    meter: Meter
    on_response_start: Callable[[], None]

    async def send(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        """Send a request, and return the whole response. Raises `RunnerError` once retries cannot help."""
        response = await self._request_with_retries(messages, {**settings, "max_retries": 0}, parameters)
        if ollama.is_ollama(self.endpoint, response):
            await ollama.check_context(self.http, self.endpoint, messages, response, self.meter)
        return response

    async def _request_with_retries(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                return await self._request(messages, settings, parameters)
            except ModelAPIError as error:
                failure = _explain(error, self.endpoint)
                # Thinking models and some gateways refuse a forced tool call, each with an error of its own.
                forced_tool_call = not parameters.allow_text_output
                if forced_tool_call and failure.kind in ("driver_failed", "unknown_model"):
                    parameters = replace(parameters, allow_text_output=True)
                    continue
                is_rate_limit = failure.kind == "rate_limited"
                is_outage = failure.kind in ("driver_failed", "system") and _is_transient(error)
                pause = next(pauses, None)
                if pause is None or not (is_rate_limit or is_outage):
                    raise failure from None
                if is_rate_limit:
                    self.meter.slow_down()
                retry_after = min(error.retry_after or 0, MAX_RETRY_AFTER_SECONDS)
                pause = max(retry_after, pause * random.uniform(0.75, 1))
            self.meter.extend(pause)
            await anyio.sleep(pause)

    async def _request(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        """Send a request once, and charge for its response, even if that breaks off or is cancelled."""
        # Not all compatible servers parse tool calls, or count tokens, in a response that is streamed.
        if self.endpoint.dialect == "chat":
            return await self._request_whole(messages, settings, parameters)
        return await self._request_streamed(messages, settings, parameters)

    async def _request_whole(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        try:
            response = await model_request(
                self.model, messages, model_settings=settings, model_request_parameters=parameters
            )
        except anyio.get_cancelled_exc_class():
            self._charge_unanswered(messages)
            raise
        self.on_response_start()
        self._charge(messages, response)
        return response

    async def _request_streamed(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        stream = None
        try:
            async with model_request_stream(
                self.model, messages, model_settings=settings, model_request_parameters=parameters
            ) as stream:
                self.on_response_start()
                async for _ in stream:
                    pass
        except anyio.get_cancelled_exc_class():
            if not stream:
                self._charge_unanswered(messages)
            raise
        finally:
            if stream:
                self._charge(messages, stream.get())
        response = stream.get()
        if response.state != "complete" or response.finish_reason == "error":
            raise ModelConnectionError(self.endpoint.name, "The response broke off.")
        return response

    def _charge_unanswered(self, messages: list[ModelMessage]) -> None:
        """Charge for the prompt of a request that we stopped waiting for. The provider bills it all the same."""
        self._charge(messages, ModelResponse(parts=[]))

    def _charge(self, messages: list[ModelMessage], response: ModelResponse) -> None:
        """Add a response's tokens and cost to the meter."""
        meter = self.meter
        tokens = _count_tokens(messages, response)
        meter.tokens = Tokens.total([meter.tokens, tokens]) if meter.tokens else tokens
        if response.model_name:
            record_answering_model(meter, self.endpoint.name, response.model_name)
        if response.usage.cost is not None:
            meter.cost_usd = (meter.cost_usd or 0) + float(response.usage.cost)
        elif not self.endpoint.is_local:
            meter.cost_usd = (meter.cost_usd or 0) + cost_of(tokens, self.endpoint, response.model_name)


def _count_tokens(messages: list[ModelMessage], response: ModelResponse) -> Tokens:
    """Count a request's tokens. Any that the provider did not report are estimated, so that `budget` still holds."""
    usage = response.usage
    if usage.input_tokens:
        input_tokens = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    else:
        input_tokens = guess_tokens(messages)
    if usage.output_tokens and response.state == "complete":
        output_tokens = usage.output_tokens
    else:
        output_tokens = max(usage.output_tokens, guess_tokens([response]))
    return Tokens(
        input=input_tokens,
        output=output_tokens,
        cache_read=usage.cache_read_tokens,
        cache_write=usage.cache_write_tokens,
    )


def _is_transient(error: ModelAPIError) -> bool:
    """Whether the same request may succeed in a moment."""
    if isinstance(error, _TRANSIENT_ERRORS):
        return True
    # A gateway's brief outage may have no class, status or code at all.
    is_identified = _find_status(error) or error.provider_error_code or error.provider_error_type
    return type(error) is ModelAPIError and not is_identified


def _explain(error: ModelAPIError, endpoint: Endpoint) -> RunnerError:
    """Turn pydantic-ai's error into a `RunnerError` that tells the user what to do."""
    # The SDKs wrap an error that our own transport raises.
    cause = error.__cause__
    while cause:
        if isinstance(cause, RunnerError):
            return cause
        cause = cause.__cause__

    provider_error = _as_provider_error(error)
    key = FEDERATION_RULE if endpoint.federated else key_variable(endpoint.model)
    if explained := provider_error.explain(key, url_variable(endpoint.model)):
        return explained
    error_class = RunnerError if _is_transient(error) else RejectedRequest
    return error_class("driver_failed", f"The request to {endpoint.server} failed. {provider_error}")


def _as_provider_error(error: ModelAPIError) -> ProviderError:
    # OpenRouter's own message may only say that another provider failed. The details are in its metadata.
    metadata = error.body.get("metadata") if isinstance(error.body, dict) else None
    details = metadata if isinstance(metadata, dict) else {}
    message = f"{_find_message(error.body or error.message)} {details.get('raw') or ''}"
    message = " ".join(message.split())[:_MESSAGE_CHARACTERS]
    # The exception's class name counts as a code, since pydantic-ai maps each provider's codes to its own classes.
    codes = [error.provider_error_code, error.provider_error_type, details.get("reason"), type(error).__name__]
    if "reasons" in details or "flagged_input" in details:
        codes.append("content_filter")
    return ProviderError(_find_status(error), message, str(codes), error.retry_after or 0)


def _find_status(error: ModelAPIError) -> int | None:
    """Find an error's HTTP status. For a redirect, only the error of the provider's SDK has it."""
    status: int = getattr(error, "status_code", 0) or getattr(error.__cause__, "status_code", 0)
    return status if status >= 300 else None


def _find_message(body: object) -> object:
    """Find the message in an error's body. Each provider nests the message in a way of its own."""
    if not isinstance(body, dict):
        return body
    inner = body.get("error") or body.get("message") or body.get("detail")
    return _find_message(inner) if inner else body
