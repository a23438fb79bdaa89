"""Reading the library's errors, which sort each provider's codes into common classes."""

from pydantic_ai import exceptions

from split_merge.drivers import faults
from split_merge.drivers.api.endpoint import Endpoint, key_variable, url_variable
from split_merge.model.errors import RunnerError
from split_merge.process.environment import FEDERATION_RULE

_PASSING = (exceptions.ModelServerError, exceptions.ModelConnectionError, exceptions.ModelEmptyResponseError)
_MESSAGE_CHARACTERS = 600


def is_passing(error: exceptions.ModelAPIError) -> bool:
    """Whether the same request may succeed in a moment. A gateway's blip may have no class, status or code."""
    named = _status(error) or error.provider_error_code or error.provider_error_type
    return isinstance(error, _PASSING) or (type(error) is exceptions.ModelAPIError and not named)


def explain(error: exceptions.ModelAPIError, endpoint: Endpoint) -> RunnerError:
    """The error for the pool, should this one be the last."""
    cause: BaseException | None = error
    while cause := cause and cause.__cause__:
        # The SDKs wrap what our own transport raises.
        if isinstance(cause, RunnerError):
            return cause
    # OpenRouter's own message may only say that another provider failed.
    metadata = error.body.get("metadata") if isinstance(error.body, dict) else None
    details = metadata if isinstance(metadata, dict) else {}
    words = " ".join(f"{_message(error.body or error.message)} {details.get('raw') or ''}".split())
    codes = [error.provider_error_code, error.provider_error_type, details.get("reason"), type(error).__name__]
    codes += ["content_filter"] * ("reasons" in details or "flagged_input" in details)
    said = faults.ProviderError(_status(error), words[:_MESSAGE_CHARACTERS], str(codes), error.retry_after or 0)
    key = FEDERATION_RULE if endpoint.federated else key_variable(endpoint.model)
    if known := said.explain(key, url_variable(endpoint.model)):
        return known
    failure = RunnerError if is_passing(error) else faults.Rejection
    return failure("driver_failed", f"The request to {endpoint.server} failed. {said}")


def _status(error: exceptions.ModelAPIError) -> int | None:
    """The library leaves a redirect's status on the SDK's error."""
    status: int = getattr(error, "status_code", 0) or getattr(error.__cause__, "status_code", 0)
    return status if status >= 300 else None


def _message(body: object) -> object:
    """Each provider nests it in a way of its own."""
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return body
