"""Exchanging a GitHub job's OIDC token for a short-lived Anthropic token, so that no API key need be stored.

The run's own process does this for all subagents: each OIDC token works once, and no child may be able to ask for one.
"""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2

from split_merge.drivers.api.endpoint import LOOPBACK
from split_merge.drivers.base import MissingKey
from split_merge.drivers.http import transport_to
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.process.environment import FEDERATION, FEDERATION_RULE
from split_merge.process.secrets import Secrets

OAUTH_BETA = "oauth-2025-04-20"
RETRY_PAUSES = (1, 4)
_ANTHROPIC = "https://api.anthropic.com"
_GITHUB_URL = "ACTIONS_ID_TOKEN_REQUEST_URL"
_GITHUB_TOKEN = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
# Claude Code drops a token this long before it expires, even with no new token, so it is told of a later expiry.
_CLAUDE_CODE_MARGIN_SECONDS = 30
_RETRY_RENEWAL_SECONDS = 20


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    renew_at: float
    expires_at: float


class _Refused(RunnerError):
    """A request for a token failed in a way that a retry would not fix."""


class Federation:
    """Obtains and renews the one token that all of a run's subagents share."""

    def __init__(self, variables: Mapping[str, str], secrets: Secrets) -> None:
        """Raises `MissingKey` if GitHub gives this job no OIDC token, and `SplitMergeError` for a wrong setting."""
        self._variables = variables
        self._secrets = secrets
        self._ids = {name: variables[name].strip() for name in FEDERATION if variables.get(name, "").strip()}
        self._url = variables.get("ANTHROPIC_BASE_URL", "").strip().rstrip("/") or _ANTHROPIC
        self._token: Token | None = None
        self._lock = anyio.Lock()
        if "ANTHROPIC_ORGANIZATION_ID" not in self._ids:
            raise SplitMergeError("ANTHROPIC_FEDERATION_RULE_ID is set, so set ANTHROPIC_ORGANIZATION_ID too.")
        if urlsplit(self._url).scheme != "https" and urlsplit(self._url).hostname not in LOOPBACK:
            raise SplitMergeError("Federation sends the job's identity to ANTHROPIC_BASE_URL, which must use https.")
        if not (variables.get(_GITHUB_URL) and variables.get(_GITHUB_TOKEN)):
            raise MissingKey(
                "ANTHROPIC_FEDERATION_RULE_ID is set, but GitHub gives this job no OIDC token. Add `id-token: write` "
                "to its `permissions`. Outside a workflow, set ANTHROPIC_API_KEY."
            )

    async def token(self, refused: Token | None = None) -> Token:
        """Return the current token, renewing it once half its life is over, or if it is the `refused` one.

        If a renewal fails, the current token is used until it expires.
        """
        async with self._lock:
            current = self._token
            if current and refused and current.value == refused.value:
                current = None
            if current and time.time() < current.renew_at:
                return current
            try:
                self._token = await self._exchange_with_retries()
            except RunnerError:
                if not current or time.time() >= current.expires_at:
                    raise
                retry_at = min(time.time() + _RETRY_RENEWAL_SECONDS, current.expires_at)
                self._token = replace(current, renew_at=retry_at)
            return self._token

    @contextlib.asynccontextmanager
    async def profile(self, directory: Path) -> AsyncIterator[dict[str, str]]:
        """Keep a current token in a Claude Code profile. Yields the variables that point Claude Code to the profile."""
        _write_private(directory / "configs/run.json", {"authentication": {"type": "user_oauth"}})
        first_token = await self._write_credentials(directory)
        renewing = asyncio.create_task(self._keep_credentials_current(directory, first_token))
        try:
            yield {"ANTHROPIC_CONFIG_DIR": str(directory), "ANTHROPIC_PROFILE": "run"}
        except RunnerError as error:
            if "profile login expired" not in error.message:
                raise
            # Claude Code also says "expired" when the provider refuses a valid token. If the token is still the first,
            # that is what happened. If the token did expire and cannot be renewed, `token` raises the reason.
            current_token = await self.token()
            if current_token.value != first_token.value:
                raise
            raise RunnerError("auth", f"The provider refused the federated token. Check {FEDERATION_RULE}.") from None
        finally:
            renewing.cancel()

    async def _write_credentials(self, directory: Path) -> Token:
        token = await self.token()
        credentials = {
            "type": "oauth_token",
            "access_token": token.value,
            "expires_at": math.ceil(token.expires_at) + _CLAUDE_CODE_MARGIN_SECONDS,
        }
        _write_private(directory / "credentials/run.json", credentials)
        return token

    async def _keep_credentials_current(self, directory: Path, token: Token) -> None:
        while True:
            await anyio.sleep(token.renew_at - time.time())
            token = await self._write_credentials(directory)

    async def _exchange_with_retries(self) -> Token:
        for pause in RETRY_PAUSES:
            try:
                return await self._exchange()
            except _Refused:
                raise
            except RunnerError:
                await anyio.sleep(pause)
        return await self._exchange()

    async def _exchange(self) -> Token:
        return await self._request_anthropic_token(await self._request_oidc_token())

    async def _request_oidc_token(self) -> str:
        url = httpx2.URL(self._variables[_GITHUB_URL]).copy_merge_params({"audience": _ANTHROPIC})
        request = httpx2.Request("GET", url, headers={"authorization": f"Bearer {self._variables[_GITHUB_TOKEN]}"})
        failure = "GitHub gave no OIDC token"
        response = await self._send(request, failure, advice="The job needs `id-token: write`.")
        with _refuse_if_malformed(request, failure):
            return self._read_secret(response, "value")

    async def _request_anthropic_token(self, oidc_token: str) -> Token:
        ids = {name.removeprefix("ANTHROPIC_").lower(): value for name, value in self._ids.items()}
        request = httpx2.Request(
            "POST",
            f"{self._url}/v1/oauth/token",
            json={"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": oidc_token, **ids},
            headers={"anthropic-beta": f"{OAUTH_BETA},oidc-federation-2026-04-01"},
        )
        failure = "Anthropic gave no token for the job's identity"
        advice = (
            "Check that the federation rule matches this workflow, and set ANTHROPIC_WORKSPACE_ID if it has several "
            "workspaces. The Workload identity page of the Claude Console shows each attempt."
        )
        requested_at = time.time()
        response = await self._send(request, failure, advice)
        with _refuse_if_malformed(request, failure):
            value = self._read_secret(response, "access_token")
            lifetime = float(response.json()["expires_in"])
        return Token(value, renew_at=requested_at + max(lifetime / 2, 1), expires_at=requested_at + lifetime)

    async def _send(self, request: httpx2.Request, failure: str, advice: str) -> httpx2.Response:
        """Send a request, and raise unless it succeeds. `failure` opens the error's message, and `advice` ends it."""
        try:
            transport = transport_to(str(request.url), self._variables)
            async with httpx2.AsyncClient(transport=transport, trust_env=False) as http:
                request.extensions["timeout"] = httpx2.Timeout(30).as_dict()
                response = await http.send(request)
        except httpx2.HTTPError as error:
            raise RunnerError("system", f"{failure}: cannot reach {request.url.host} ({error!r}).") from None
        if response.is_success:
            return response
        body = " ".join(self._secrets.redact(response.text).split())[:300]
        message = f"{failure} (HTTP {response.status_code}): {body}"
        if response.is_server_error or response.status_code in (408, 429):
            raise RunnerError("system", message)
        raise _Refused("auth", f"{message} {advice}")

    def _read_secret(self, response: httpx2.Response, name: str) -> str:
        """Read a field of a JSON response, and have its value redacted from all output."""
        secret: str = response.json()[name].strip()
        self._secrets.add(secret)
        return secret


@contextlib.contextmanager
def _refuse_if_malformed(request: httpx2.Request, failure: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _Refused("system", f"{failure}: the response of {request.url.host} is not a token's.") from None


def _write_private(path: Path, content: Mapping[str, Any]) -> None:
    """Write a file that only we can read. The file is replaced whole, since subagents read it at any moment."""
    path.parent.mkdir(0o700, exist_ok=True)
    temporary = path.with_suffix(".new")
    temporary.touch(0o600)
    temporary.write_text(json.dumps(content))
    temporary.replace(path)
