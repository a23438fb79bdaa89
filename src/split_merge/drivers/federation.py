"""Trading the job's OIDC token for a short-lived token of Anthropic's, so that no key need be stored.

The run's own process does it for all subagents: each OIDC token works once, and no child may be able to ask for one.
"""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import AsyncIterator, Mapping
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
PAUSES = (1, 4)
_ANTHROPIC = "https://api.anthropic.com"
_GITHUB_URL, _GITHUB_TOKEN = "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
_CLAUDE_CODE_MARGIN = 30


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    renew_at: float
    expires_at: float


class _Refused(RunnerError):
    """Asking again would not help."""


class Federation:
    def __init__(self, variables: Mapping[str, str], secrets: Secrets) -> None:
        """Raises `MissingKey` if GitHub gives this job no OIDC token, and `SplitMergeError` for a mistake."""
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
        """Return a token with half its life left. While no new token can be had, the last serves to its end."""
        async with self._lock:
            held = self._token
            if held and refused and held.value == refused.value:
                held = None
            if held and time.time() < held.renew_at:
                return held
            try:
                self._token = await self._obtain()
            except RunnerError:
                if not held or time.time() >= held.expires_at:
                    raise
                self._token = replace(held, renew_at=min(time.time() + 20, held.expires_at))
            return self._token

    @contextlib.asynccontextmanager
    async def profile(self, directory: Path) -> AsyncIterator[dict[str, str]]:
        """Keep a current token in a profile, which Claude Code reads again as it goes. Yields the variables for it."""

        async def write() -> Token:
            token = await self.token()
            # Claude Code gives a token up this long before its end, even if it has no other.
            stored = {"access_token": token.value, "expires_at": math.ceil(token.expires_at) + _CLAUDE_CODE_MARGIN}
            _write_private(directory / "credentials/run.json", {"type": "oauth_token", **stored})
            return token

        async def renew(token: Token) -> None:
            while True:
                await anyio.sleep(token.renew_at - time.time())
                token = await write()

        _write_private(directory / "configs/run.json", {"authentication": {"type": "user_oauth"}})
        first = await write()
        renewing = asyncio.create_task(renew(first))
        try:
            yield {"ANTHROPIC_CONFIG_DIR": str(directory), "ANTHROPIC_PROFILE": "run"}
        except RunnerError as error:
            # Claude Code says this for a 401 too. If no new token can be had, `token` says why.
            if "profile login expired" in error.message and (await self.token()).value == first.value:
                raise RunnerError(
                    "auth", f"The provider refused the federated token. Check {FEDERATION_RULE}."
                ) from None
            raise
        finally:
            renewing.cancel()

    async def _obtain(self) -> Token:
        for pause in PAUSES:
            try:
                return await self._exchange()
            except _Refused:
                raise
            except RunnerError:
                await anyio.sleep(pause)
        return await self._exchange()

    async def _exchange(self) -> Token:
        url = httpx2.URL(self._variables[_GITHUB_URL]).copy_merge_params({"audience": _ANTHROPIC})
        request = httpx2.Request("GET", url, headers={"authorization": f"Bearer {self._variables[_GITHUB_TOKEN]}"})
        jwt, _ = await self._ask(request, "value", "GitHub gave no OIDC token", "The job needs `id-token: write`.")
        body = {name.removeprefix("ANTHROPIC_").lower(): value for name, value in self._ids.items()}
        request = httpx2.Request(
            "POST",
            f"{self._url}/v1/oauth/token",
            json={"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": jwt, **body},
            headers={"anthropic-beta": f"{OAUTH_BETA},oidc-federation-2026-04-01"},
        )
        cure = (
            "Check that the federation rule matches this workflow, and set ANTHROPIC_WORKSPACE_ID if it has several "
            "workspaces. The Workload identity page of the Claude Console shows each attempt."
        )
        asked = time.time()
        value, seconds = await self._ask(
            request, "access_token", "Anthropic gave no token for the job's identity", cure
        )
        return Token(value, asked + max(seconds / 2, 1), asked + seconds)

    async def _ask(self, request: httpx2.Request, name: str, failure: str, cure: str) -> tuple[str, float]:
        """Send a request, and return the response's secret of that name, with its life in seconds."""
        try:
            transport = transport_to(str(request.url), self._variables)
            async with httpx2.AsyncClient(transport=transport, trust_env=False) as http:
                request.extensions["timeout"] = httpx2.Timeout(30).as_dict()
                response = await http.send(request)
        except httpx2.HTTPError as error:
            raise RunnerError("system", f"{failure}: cannot reach {request.url.host} ({error!r}).") from None
        if not response.is_success:
            words = " ".join(self._secrets.redact(response.text).split())[:300]
            said = f"{failure} (HTTP {response.status_code}): {words}"
            passing = response.is_server_error or response.status_code in (408, 429)
            raise RunnerError("system", said) if passing else _Refused("auth", f"{said} {cure}")
        try:
            body = response.json()
            secret = body[name].strip()
            self._secrets.add(secret)
            return secret, float(body["expires_in"]) if name == "access_token" else 0
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _Refused("system", f"{failure}: the response of {request.url.host} is not a token's.") from None


def _write_private(path: Path, content: Mapping[str, Any]) -> None:
    """Write a file that only we can read. The file is replaced whole, since subagents read it at any moment."""
    path.parent.mkdir(0o700, exist_ok=True)
    new = path.with_suffix(".new")
    new.touch(0o600)
    new.write_text(json.dumps(content))
    new.replace(path)
