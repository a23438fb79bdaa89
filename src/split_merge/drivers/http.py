"""Making HTTP connections with the proxy and the certificates that the run's environment names.

The HTTP library would take both from `os.environ`, but a library caller may give the run another environment.
"""

import ssl
from collections.abc import Mapping
from functools import cache
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2

from split_merge.drivers.api.endpoint import LOOPBACK
from split_merge.model.errors import RunnerError


def transport_to(url: str, variables: Mapping[str, str]) -> httpx2.AsyncHTTPTransport:
    """Make the transport for requests to `url`. Raises `RunnerError` if a proxy or certificate setting is unusable."""
    try:
        verify = _load_certificates(variables.get("SSL_CERT_FILE") or None, variables.get("SSL_CERT_DIR") or None)
        return httpx2.AsyncHTTPTransport(proxy=proxy_for(url, variables), verify=verify, trust_env=False)
    except OSError as error:
        raise RunnerError("system", f"SSL_CERT_FILE names no file of certificates: {error}") from None
    except (ValueError, ImportError, httpx2.InvalidURL):
        raise RunnerError(
            "system", "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not the address of an HTTP proxy."
        ) from None


def proxy_for(url: str, variables: Mapping[str, str]) -> str | None:
    """Return the address of the proxy to use for `url`, or None to connect directly."""
    settings = {
        name: variables.get(f"{name}_proxy") or variables.get(f"{name.upper()}_PROXY", "")
        for name in ("http", "https", "all", "no")
    }
    parts = urlsplit(url)
    proxy = settings[parts.scheme] or settings["all"]
    host_and_port = parts.netloc.rpartition("@")[2]
    if not proxy or parts.hostname in LOOPBACK or proxy_bypass_environment(host_and_port, settings):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _load_certificates(file: str | None, directory: str | None) -> ssl.SSLContext:
    """Load certificates once. Loading is slow, and each attempt has a client of its own."""
    if file or directory:
        return ssl.create_default_context(cafile=file, capath=directory)
    return httpx2.create_ssl_context(trust_env=False)
