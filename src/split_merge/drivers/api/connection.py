"""The library's model for an endpoint, over an HTTP client that knows only the run's environment."""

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

from split_merge.drivers.api.endpoint import Endpoint, url_variable
from split_merge.drivers.api.near_misses import ending_of, mend_completion
from split_merge.drivers.federation import OAUTH_BETA, Federation
from split_merge.drivers.http import proxy_for, transport_to
from split_merge.model import limits
from split_merge.model.errors import RunnerError

_CONNECT_SECONDS = 20
_NO_TOOLS_IN_CHAT = "openai_chat_function_tools_require_reasoning_off"
_PROTOCOL_HEADERS = (
    *("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"),
    *("anthropic-version", "anthropic-beta"),
)


def http_client(endpoint: Endpoint, variables: Mapping[str, str], federation: Federation | None) -> httpx2.AsyncClient:
    """Make a client that follows no redirect. The task's `timeout` limits all but connecting."""
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    return httpx2.AsyncClient(transport=_Transport(endpoint, variables, federation), trust_env=False, timeout=timeout)


class _Transport(httpx2.AsyncBaseTransport):
    """Sends the endpoint's own headers and no others, and hands the library a bounded response in the usual shape.

    The providers' SDKs add keys and headers from `os.environ`, which a library caller's `environ=` is to replace.
    """

    def __init__(self, endpoint: Endpoint, variables: Mapping[str, str], federation: Federation | None) -> None:
        self._endpoint = endpoint
        self._variables = variables
        self._federation = federation
        self._inner = transport_to(endpoint.url, variables)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        kept = {name: value for name, value in request.headers.items() if name in _PROTOCOL_HEADERS}
        request.headers = httpx2.Headers({**kept, **self._endpoint.headers})
        sent = await (self._send_federated(request, self._federation) if self._federation else self._send(request))
        headers = {
            name: value for name, value in sent.headers.items() if name not in ("content-encoding", "content-length")
        }
        response = httpx2.Response(sent.status_code, headers=headers, stream=_Bounded(sent), request=request)
        if response.is_success and request.url.path.endswith("/chat/completions"):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                return _completion(json.loads(await response.aread()))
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
        request.headers["authorization"] = f"Bearer {(await federation.token(refused=token)).value}"
        return await self._send(request)

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await self._inner.handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            cure = f"Start the server, or correct {url_variable(self._endpoint.model)}"
            if "CERTIFICATE" in str(error).upper():
                cure = "Name the certificates to trust in SSL_CERT_FILE"
            elif proxy_for(self._endpoint.url, self._variables):
                cure = f"Check the proxy in {request.url.scheme.upper()}_PROXY, or list the server in NO_PROXY"
            why = f"Cannot reach {self._endpoint.server} ({str(error) or type(error).__name__}). {cure}."
            # The library retries by the error's class, and the client finds these words among its causes.
            raise error from RunnerError("system", why)


class _Bounded(httpx2.AsyncByteStream):
    """A response's body, which is counted after it has been decompressed."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        room = limits.RESPONSE_BYTES
        async for chunk in self._response.aiter_bytes():
            room -= len(chunk)
            if room < 0:
                raise RunnerError("driver_failed", f"The response is longer than {limits.RESPONSE_BYTES:,} bytes.")
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


def _completion(body: dict[str, Any]) -> httpx2.Response:
    """Give a chat completion the usual shape, and the status that it should have had.

    Gateways send an error with status 200, in place of the choices or inside a choice.
    """
    places = [body, *(body.get("choices") or ())]
    error = next((place["error"] for place in places if place.get("error")), None)
    if not error and ending_of(body) != "error":
        return httpx2.Response(
            200, content=json.dumps(mend_completion(body)), headers={"content-type": "application/json"}
        )
    error = error or "The response broke off."
    code = str(error.get("code")) if isinstance(error, dict) else ""
    is_status = code.isdecimal() and 400 <= int(code) < 600
    return httpx2.Response(int(code) if is_status else 502, json={"error": error})


def library_model(endpoint: Endpoint, http: httpx2.AsyncClient, warn: Callable[[str], None]) -> Model:
    """Make the library's model. A deprecated model is reported to `warn`, in place of a Python warning."""
    provider_class: Any = infer_provider_class(endpoint.provider)
    kind = f"openai-{endpoint.dialect}" if endpoint.provider == "openai" else endpoint.provider
    # Through a gateway too, these models take tools only by the Responses protocol.
    if kind == "openai-chat" and provider_class.model_profile(endpoint.name).get(_NO_TOOLS_IN_CHAT):
        kind = "openai-responses"
    # The client sets the real key. Given none at all, an SDK would look for one in the user's home.
    provider = provider_class(api_key="unused", base_url=endpoint.url, http_client=http)
    model = infer_model(f"{kind}:{endpoint.name}", lambda _: provider)
    if deprecation := model.profile.get("deprecation"):
        warnings.simplefilter("ignore", DeprecatedModelWarning)
        warn(_retirement(endpoint, deprecation))
    return model


def _retirement(endpoint: Endpoint, notice: ModelDeprecation) -> str:
    day = notice.retirement_date
    when = f", and {'was' if day <= date.today() else 'will be'} retired on {day}" if day else ""
    successor = f" Its successor is {endpoint.provider}:{notice.replacement}." if notice.replacement else ""
    return f"{endpoint.model} is deprecated by its provider{when}.{successor} See {notice.source_url}"
