"""Making the HTTP client and pydantic-ai's model object for an endpoint. Neither takes anything from `os.environ`."""

import contextlib
import json
import warnings
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import date
from typing import Any

import httpx2
from pydantic_ai.exceptions import DeprecatedModelWarning
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles import ModelDeprecation
from pydantic_ai.providers import infer_provider_class

from split_merge.drivers.api.completions import normalise_completion
from split_merge.drivers.api.endpoint import Endpoint, url_variable
from split_merge.drivers.federation import OAUTH_BETA, Federation
from split_merge.drivers.http import proxy_for, transport_to
from split_merge.model import limits
from split_merge.model.errors import RunnerError

_CONNECT_SECONDS = 20
# The flag, in pydantic-ai's profile of a model, for models that take tools only through the Responses protocol.
_NO_TOOLS_IN_CHAT = "openai_chat_function_tools_require_reasoning_off"
_PROTOCOL_HEADERS = (
    "accept",
    "accept-encoding",
    "anthropic-beta",
    "anthropic-version",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
)


def http_client(endpoint: Endpoint, variables: Mapping[str, str], federation: Federation | None) -> httpx2.AsyncClient:
    """Make a client that follows no redirect. Only connecting has a timeout; the task's `timeout` covers the rest."""
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    return httpx2.AsyncClient(transport=_Transport(endpoint, variables, federation), trust_env=False, timeout=timeout)


class _Transport(httpx2.AsyncBaseTransport):
    """Controls the headers of each request, limits the size of each response, and normalises chat completions.

    The providers' SDKs add keys and headers from `os.environ`. A library caller's `environ=` must replace those, so
    only the protocol's headers and the endpoint's own are sent.
    """

    def __init__(self, endpoint: Endpoint, variables: Mapping[str, str], federation: Federation | None) -> None:
        self._endpoint = endpoint
        self._variables = variables
        self._federation = federation
        self._inner = transport_to(endpoint.url, variables)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        protocol_headers = {name: value for name, value in request.headers.items() if name in _PROTOCOL_HEADERS}
        request.headers = httpx2.Headers({**protocol_headers, **self._endpoint.headers})
        if self._federation:
            response = await self._send_federated(request, self._federation)
        else:
            response = await self._send(request)
        response = _limit_size(response, request)
        if response.is_success and request.url.path.endswith("/chat/completions"):
            # A body that is no chat completion at all is passed on unchanged, for pydantic-ai to report.
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                return normalise_completion(json.loads(await response.aread()))
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def _send_federated(self, request: httpx2.Request, federation: Federation) -> httpx2.Response:
        """Send a request with the federated token. A token that is refused before its time is replaced once."""
        # The token names its own workspace.
        request.headers.pop("anthropic-workspace-id", None)
        request.headers["anthropic-beta"] = ",".join(filter(None, [request.headers.get("anthropic-beta"), OAUTH_BETA]))
        token = await federation.token()
        request.headers["authorization"] = f"Bearer {token.value}"
        response = await self._send(request)
        if response.status_code != 401:
            return response
        await response.aclose()
        token = await federation.token(refused=token)
        request.headers["authorization"] = f"Bearer {token.value}"
        return await self._send(request)

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await self._inner.handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            reason = str(error) or type(error).__name__
            message = f"Cannot reach {self._endpoint.server} ({reason}). {self._advise(request, error)}."
            # Raise the original error, whose class gets the request retried. Our message is attached as its cause,
            # where `client.py` looks for it.
            raise error from RunnerError("system", message)

    def _advise(self, request: httpx2.Request, error: Exception) -> str:
        """Say what to do about a failure to connect."""
        if "CERTIFICATE" in str(error).upper():
            return "Name the certificates to trust in SSL_CERT_FILE"
        if proxy_for(self._endpoint.url, self._variables):
            return f"Check the proxy in {request.url.scheme.upper()}_PROXY, or list the server in NO_PROXY"
        return f"Start the server, or correct {url_variable(self._endpoint.model)}"


def _limit_size(response: httpx2.Response, request: httpx2.Request) -> httpx2.Response:
    # The new body is already decompressed, so these two headers would no longer be true.
    outdated = ("content-encoding", "content-length")
    headers = {name: value for name, value in response.headers.items() if name not in outdated}
    return httpx2.Response(response.status_code, headers=headers, stream=_LimitedBody(response), request=request)


class _LimitedBody(httpx2.AsyncByteStream):
    """A response's decompressed body. Reading it raises once it passes the size limit."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        bytes_left = limits.RESPONSE_BYTES
        async for chunk in self._response.aiter_bytes():
            bytes_left -= len(chunk)
            if bytes_left < 0:
                raise RunnerError("driver_failed", f"The response is longer than {limits.RESPONSE_BYTES:,} bytes.")
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


def make_model(endpoint: Endpoint, http: httpx2.AsyncClient, warn: Callable[[str], None]) -> Model:
    """Make pydantic-ai's model. A deprecated model is reported to `warn`, in place of a Python warning."""
    provider_class: Any = infer_provider_class(endpoint.provider)
    kind = f"openai-{endpoint.dialect}" if endpoint.provider == "openai" else endpoint.provider
    if kind == "openai-chat" and provider_class.model_profile(endpoint.name).get(_NO_TOOLS_IN_CHAT):
        kind = "openai-responses"
    # `_Transport` sets the real key. Given no key at all, an SDK would look for one in the user's home.
    provider = provider_class(api_key="unused", base_url=endpoint.url, http_client=http)
    model = infer_model(f"{kind}:{endpoint.name}", lambda _: provider)
    if deprecation := model.profile.get("deprecation"):
        warnings.simplefilter("ignore", DeprecatedModelWarning)
        warn(_deprecation_warning(endpoint, deprecation))
    return model


def _deprecation_warning(endpoint: Endpoint, notice: ModelDeprecation) -> str:
    retirement = ""
    if notice.retirement_date:
        verb = "was" if notice.retirement_date <= date.today() else "will be"
        retirement = f", and {verb} retired on {notice.retirement_date}"
    successor = f" Its successor is {endpoint.provider}:{notice.replacement}." if notice.replacement else ""
    return f"{endpoint.model} is deprecated by its provider{retirement}.{successor} See {notice.source_url}"
