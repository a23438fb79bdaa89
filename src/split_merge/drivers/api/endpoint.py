"""Working out which server and key to use for a model that is named `provider:name`, from the run's environment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self
from urllib.parse import urlsplit

from split_merge.model.errors import SplitMergeError
from split_merge.model.spelling import did_you_mean
from split_merge.process.environment import FEDERATION_RULE

Dialect = Literal["messages", "responses", "chat"]
"""The protocol: Anthropic's Messages, OpenAI's Responses, or OpenAI's Chat Completions, which most servers speak."""
LOOPBACK = ("localhost", "127.0.0.1", "::1")

# The providers that pydantic-ai supports with no further package. Without these addresses, pydantic-ai would look for
# them in the process's environment.
URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "deepseek": "https://api.deepseek.com",
    "alibaba": "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "fireworks": "https://api.fireworks.ai/inference/v1",
    "moonshotai": "https://api.moonshot.ai/v1",
    "together": "https://api.together.xyz/v1",
    "zai": "https://api.z.ai/api/paas/v4",
}
_SELF_HOSTED = ("ollama", "vllm")
_OPENAI_DIALECTS: dict[str, Dialect] = {"openai-chat": "chat", "openai-responses": "responses"}
# The aliases mean what they mean to Claude Code, so that one agent file serves both drivers.
_ALIASES = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}
_HEADER_OF_VARIABLE = {
    "OPENAI_ORG_ID": "openai-organization",
    "OPENAI_PROJECT_ID": "openai-project",
    "ANTHROPIC_WORKSPACE_ID": "anthropic-workspace-id",
}


@dataclass(frozen=True)
class Endpoint:
    """One model at one server."""

    provider: str
    name: str
    dialect: Dialect
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """The key, and whatever else the environment adds to each request."""
    lacks_key: bool
    """The server is known to need a key, and none is set."""
    federated: bool
    """A token from `federation.py` is used in place of a key."""

    @classmethod
    def find(cls, model: str, variables: Mapping[str, str]) -> Self:
        """Find a model's server. Raises `SplitMergeError` if the name or a variable of its provider is malformed."""
        prefix, name = parse_model(model)
        provider = _provider(prefix)
        settings = {key: value.strip() for key, value in variables.items() if key.startswith(f"{provider.upper()}_")}
        url = settings.get(url_variable(model), "").rstrip("/") or URLS[provider]
        _check_url(url, url_variable(model))
        if provider == "ollama" and not urlsplit(url).path:
            url += "/v1"
        is_usual_server = url == URLS[provider]
        headers = _make_headers(provider, settings)
        lacks_key = not _has_key(headers) and is_usual_server and provider not in _SELF_HOSTED
        federated = bool(settings.get(FEDERATION_RULE)) and not _has_key(headers)
        dialect = _choose_dialect(prefix, is_usual_server=is_usual_server)
        return cls(provider, name, dialect, url, headers, lacks_key, federated)

    @property
    def model(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def credentials(self) -> str:
        """A description of the credentials, for `doctor`."""
        if self.federated:
            return f"the job's identity, by federation, for {self.model}"
        if _has_key(self.headers):
            return f"a key is set for {self.model}"
        return f"no key is needed for {self.model}"

    @property
    def is_local(self) -> bool:
        """Whether the model runs on the user's own server, and so costs nothing.

        A loopback address alone does not say so, since a gateway to a paid model may listen there.
        """
        if self.provider in _SELF_HOSTED:
            return True
        names_own_model = self.name == "local" or self.name.endswith(".gguf")
        return names_own_model and urlsplit(self.url).hostname in LOOPBACK

    @property
    def address(self) -> str:
        """The address without a login, which may change while the server stays the same."""
        return self.server + urlsplit(self.url).path

    @property
    def server(self) -> str:
        """The address without a login or a path, either of which may be secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def key_variable(model: str) -> str:
    """Name the variable that holds the key for a model's provider."""
    return f"{_variable_prefix(model)}_API_KEY"


def url_variable(model: str) -> str:
    """Name the variable that overrides the address of a model's provider."""
    return f"{_variable_prefix(model)}_BASE_URL"


def _variable_prefix(model: str) -> str:
    prefix, _ = parse_model(model)
    return _provider(prefix).upper()


def _choose_dialect(prefix: str, *, is_usual_server: bool) -> Dialect:
    if prefix == "anthropic":
        return "messages"
    # OpenAI's newer models take tools only through Responses, which most compatible servers lack.
    if prefix == "openai" and is_usual_server:
        return "responses"
    return _OPENAI_DIALECTS.get(prefix, "chat")


def _has_key(headers: Mapping[str, str]) -> bool:
    return "authorization" in headers or "x-api-key" in headers


def _provider(prefix: str) -> str:
    return "openai" if prefix in _OPENAI_DIALECTS else prefix


def parse_model(model: str) -> tuple[str, str]:
    """Split `provider:name`, and raise `SplitMergeError` if it is not valid. A bare Claude model is Anthropic's."""
    prefix, colon, name = (part.strip() for part in model.partition(":"))
    if not colon and (prefix in _ALIASES or prefix.startswith("claude-")):
        prefix, name = "anthropic", prefix
    if not name:
        raise SplitMergeError(
            f"model: the api driver needs provider:name, not {model!r}. Examples are anthropic:claude-sonnet-5-6, "
            "openai:gpt-6.1-sol and ollama:qwen3-coder."
        )
    prefix = prefix.lower()
    if _provider(prefix) not in URLS:
        raise SplitMergeError(
            f"model: {prefix!r} is not a provider. {did_you_mean(prefix, URLS)} For any other server that speaks "
            "OpenAI's protocol, write openai:NAME and set OPENAI_BASE_URL."
        )
    if prefix == "anthropic":
        name = _ALIASES.get(name, name)
    return prefix, name


def _check_url(url: str, variable: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        valid = False
    if not valid:
        raise SplitMergeError(f"{variable} is not an address. Write it like http://localhost:8080/v1.")


def _make_headers(provider: str, settings: Mapping[str, str]) -> dict[str, str]:
    """Make the headers of every request. `settings` are the variables that start with the provider's name."""
    prefix = provider.upper()
    headers = {header: settings[variable] for variable, header in _HEADER_OF_VARIABLE.items() if settings.get(variable)}
    key = settings.get(f"{prefix}_API_KEY")
    token = settings.get("ANTHROPIC_AUTH_TOKEN")
    if key and provider == "anthropic":
        headers["x-api-key"] = key
    elif key or token:
        headers["authorization"] = f"Bearer {key or token}"
    headers |= _parse_custom_headers(f"{prefix}_CUSTOM_HEADERS", settings)
    # The HTTP library would refuse these too, but with the secret in its message.
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise SplitMergeError(
            f"{prefix}_API_KEY, or another {prefix}_ variable, holds a line break or a character that is not ASCII. "
            "Copy it again."
        )
    return headers


def _parse_custom_headers(variable: str, settings: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for line in settings.get(variable, "").splitlines():
        if not line.strip():
            continue
        name, colon, value = line.partition(":")
        if not colon or not re.fullmatch(r"[\w-]+", name.strip(), re.ASCII):
            raise SplitMergeError(f"Each line of {variable} should be `Name: value`.")
        headers[name.strip().lower()] = value.strip()
    return headers
