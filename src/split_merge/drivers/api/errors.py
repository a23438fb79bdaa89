"""What a provider's error means for the run. The library sorts each provider's errors into common classes."""

import re

import httpx2
from pydantic_ai import exceptions

from split_merge.drivers.api.endpoint import Endpoint, key_variable, url_variable
from split_merge.drivers.faults import account_fault
from split_merge.model.errors import RunnerError

# A provider that asks for a longer wait has put the account under an hourly, daily or monthly cap.
LONGEST_WAIT = 300
_MESSAGE_CHARACTERS = 600
# The library knows the wordings of the others. These are llama.cpp's and Ollama's.
_TOO_LONG = re.compile(r"exceeds? the (available )?context|exceed_context_size")
_NO_TOOLS = re.compile(r"does not support tools|requires --jinja|requires --enable-auto-tool-choice")


def is_passing(error: exceptions.ModelAPIError) -> bool:
    """Whether the same request may succeed in a moment."""
    passing = (exceptions.ModelServerError, exceptions.ModelConnectionError, exceptions.ModelEmptyResponseError)
    return is_busy(error) or isinstance(error, passing)


def is_busy(error: exceptions.ModelAPIError) -> bool:
    return isinstance(error, exceptions.ModelRateLimitError | exceptions.ModelUnavailableError)


def explain(error: exceptions.ModelAPIError, endpoint: Endpoint) -> RunnerError:
    """The error for the pool, should this one be the last."""
    status: int | None = getattr(error, "status_code", None)
    words, code = _words(error), f"{error.provider_error_code} {error.provider_error_type}"
    said = f"(HTTP {status}): {words}" if status else f"({words})"
    key, url = key_variable(endpoint.model), url_variable(endpoint.model)
    if isinstance(error, exceptions.ModelContextWindowExceededError) or _TOO_LONG.search(f"{code} {words}"):
        return RunnerError("too_large", f"It does not fit the context of {endpoint.model} {said}")
    # OpenAI answers so when one request alone is over the account's tokens a minute, so no wait would help.
    if status == 413 or (status == 429 and "request too large" in words.lower()):
        return RunnerError("too_large", f"The provider takes no request of this size {said}")
    if _is_moderated(error, status):
        return RunnerError("refused", f"The provider's content filter refused the request {said}")
    if isinstance(error, exceptions.ModelAuthenticationError) and status != 403:
        return RunnerError("auth", f"{endpoint.server} refused the key. Check {key} {said}")
    if fault := account_fault(status, words, code):
        return fault
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return RunnerError("account", f"The account's credit or spending limit is used up {said}")
    if _NO_TOOLS.search(words):
        return RunnerError("unknown_model", f"{endpoint.model} must be able to call tools {said}")
    if is_busy(error) and (error.retry_after or 0) > LONGEST_WAIT:
        minutes = round((error.retry_after or 0) / 60)
        return RunnerError("account", f"The provider takes no more from this account for {minutes} minutes {said}")
    if is_busy(error):
        return RunnerError("rate_limited", f"The provider is busy {said}")
    if cause := _connect_failure(error):
        return RunnerError("system", f"Cannot reach {endpoint.server} ({cause}). Start the server, or correct {url}.")
    if status and (300 <= status < 400 or status == 405):
        return RunnerError("system", f"{endpoint.server} serves no model at this address. Correct {url} {said}")
    return RunnerError("driver_failed", f"The request to {endpoint.server} failed {said}")


def _is_moderated(error: exceptions.ModelAPIError, status: int | None) -> bool:
    """Azure and OpenAI say so by a code. OpenRouter sends a 403, which the library tells from a bad key."""
    flagged = status == 403 and type(error).__name__ == exceptions.ModelRequestRejectedError.__name__
    return flagged or error.provider_error_code in ("content_filter", "content_policy_violation", "invalid_prompt")


def _words(error: exceptions.ModelAPIError) -> str:
    """The provider's own message, on one line. Each nests it in a way of its own."""
    body = error.body or error.message
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return " ".join(str(body).split())[:_MESSAGE_CHARACTERS]


def _connect_failure(error: BaseException | None) -> str | None:
    while error and not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        error = error.__cause__
    return (str(error) or type(error).__name__) if error else None
