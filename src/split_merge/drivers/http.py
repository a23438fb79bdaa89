"""Reaching a server through the proxy, and with the certificates, that the run's own environment names."""

import ssl
from collections.abc import Mapping
from functools import cache
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2

from split_merge.drivers.api.endpoint import LOOPBACK
from split_merge.model.errors import RunnerError


def transport_to(url: str, variables: Mapping[str, str]) -> httpx2.AsyncHTTPTransport:
    try:
        verify = _certificates(variables.get("SSL_CERT_FILE") or None, variables.get("SSL_CERT_DIR") or None)
        return httpx2.AsyncHTTPTransport(proxy=proxy_for(url, variables), verify=verify, trust_env=False)
    except OSError as error:
        raise RunnerError("system", f"SSL_CERT_FILE names no file of certificates: {error}") from None
    except (ValueError, ImportError, httpx2.InvalidURL):
        raise RunnerError(
            "system", "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not the address of an HTTP proxy."
        ) from None


def proxy_for(url: str, variables: Mapping[str, str]) -> str | None:
    named = {
        name: variables.get(f"{name}_proxy") or variables.get(f"{name.upper()}_PROXY", "")
        for name in ("http", "https", "all", "no")
    }
    parts = urlsplit(url)
    proxy = named[parts.scheme] or named["all"]
    local = parts.hostname in LOOPBACK
    if not proxy or local or proxy_bypass_environment(parts.netloc.rpartition("@")[2], named):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _certificates(file: str | None, directory: str | None) -> ssl.SSLContext:
    """Load certificates once. Loading is slow, and each attempt has a client of its own."""
    if file or directory:
        return ssl.create_default_context(cafile=file, capath=directory)
    return httpx2.create_ssl_context(trust_env=False)
