"""The library's model for an endpoint, over an HTTP client that knows only the run's environment."""

import ssl
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2
from pydantic_ai.exceptions import DeprecatedModelWarning
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from split_merge.drivers.api.endpoint import Endpoint
from split_merge.model.errors import RunnerError

_CONNECT_SECONDS = 20
_NO_TOOLS_IN_CHAT = "openai_chat_function_tools_require_reasoning_off"
_PROTOCOL_HEADERS = (
    *("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"),
    *("anthropic-version", "anthropic-beta"),
)


def http_client(endpoint: Endpoint, variables: Mapping[str, str]) -> httpx2.AsyncClient:
    """A client that sends the endpoint's own headers and no others, and follows no redirect.

    The providers' SDKs add keys and headers from `os.environ`, which a library caller's `environ=` is to replace.
    """

    async def set_headers(request: httpx2.Request) -> None:
        kept = {name: value for name, value in request.headers.items() if name in _PROTOCOL_HEADERS}
        request.headers = httpx2.Headers({**kept, **endpoint.headers})

    try:
        return httpx2.AsyncClient(
            trust_env=False,
            proxy=_proxy(endpoint.url, variables),
            verify=_certificates(variables.get("SSL_CERT_FILE") or None, variables.get("SSL_CERT_DIR") or None),
            # The task's `timeout` limits the rest.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            event_hooks={"request": [set_headers]},
        )
    except OSError as error:
        raise RunnerError("system", f"SSL_CERT_FILE names no file of certificates: {error}") from None
    except (ValueError, ImportError, httpx2.InvalidURL):
        raise RunnerError(
            "system", "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not the address of an HTTP proxy."
        ) from None


def library_model(endpoint: Endpoint, http: httpx2.AsyncClient, warn: Callable[[str], None]) -> Model:
    """A deprecated model is reported to `warn`, in place of the library's Python warning."""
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
        warn(f"{endpoint.model} is deprecated by its provider. See {deprecation.source_url}")
    return model


def _proxy(url: str, variables: Mapping[str, str]) -> str | None:
    named = {
        name: variables.get(f"{name}_proxy") or variables.get(f"{name.upper()}_PROXY", "")
        for name in ("http", "https", "all", "no")
    }
    parts = urlsplit(url)
    proxy = named[parts.scheme] or named["all"]
    local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not proxy or local or proxy_bypass_environment(parts.netloc.rpartition("@")[2], named):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _certificates(file: str | None, directory: str | None) -> ssl.SSLContext:
    """Loading certificates is slow, and each attempt has a client of its own."""
    if file or directory:
        return ssl.create_default_context(cafile=file, capath=directory)
    return httpx2.create_ssl_context(trust_env=False)
