"""What each kind of child may see of our environment. Whatever is not listed here stays out."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from split_merge.model import limits
from split_merge.model.errors import SplitMergeError

_DEPTH = "SPLIT_MERGE_DEPTH"
_BASIC = r"PATH|LANG|LC_\w+|TZ"
_NETWORK = (
    r"(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO"
)
_USER = r"HOME|USER|LOGNAME|XDG_(CACHE|CONFIG|DATA)_HOME"
_TOOLCHAINS = (
    r"LD_LIBRARY_PATH|(JAVA|CARGO|RUSTUP|PNPM)_HOME|GO(ROOT|PATH|CACHE|MODCACHE)|(PYENV|DOTNET)_ROOT"
    r"|UV_(CACHE_DIR|OFFLINE|PYTHON_INSTALL_DIR)"
)
_GIT = r"GIT_(CONFIG_\w+|SSL_\w+|SSH\w*|EXEC_PATH|ASKPASS|CEILING_DIRECTORIES)|SSH_AUTH_SOCK"
_CLAUDE = r"ANTHROPIC_\w+|CLAUDE_CODE_(OAUTH_TOKEN|CLIENT_(CERT|KEY\w*)|MAX_OUTPUT_TOKENS)|API_TIMEOUT_MS"
# A cloud's credentials are passed on only when that cloud serves the model.
_PROVIDERS = {
    "BEDROCK": r"AWS_\w+",
    "VERTEX": r"GOOGLE_\w+|GCLOUD_PROJECT|CLOUDSDK_\w+|CLOUD_ML_REGION|VERTEX_REGION_\w+",
    "FOUNDRY": r"AZURE_\w+",
}
_MODEL_KEY = r"(ANTHROPIC|CLAUDE)_\w*(KEY|TOKEN|HEADERS)|\w*_API_KEY|AWS_BEARER_TOKEN_BEDROCK"
CLOUD_SWITCHES = tuple(f"CLAUDE_CODE_USE_{name}" for name in _PROVIDERS)
CLAUDE_KEYS = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")
FEDERATION_RULE = "ANTHROPIC_FEDERATION_RULE_ID"
FEDERATION = (FEDERATION_RULE, "ANTHROPIC_ORGANIZATION_ID", "ANTHROPIC_SERVICE_ACCOUNT_ID", "ANTHROPIC_WORKSPACE_ID")
_GITHUB_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN")


def is_model_key(name: str) -> bool:
    return bool(re.fullmatch(_MODEL_KEY, name))


@dataclass(frozen=True)
class Environment:
    variables: Mapping[str, str] = field(repr=False)

    @property
    def in_github_job(self) -> bool:
        return self.variables.get("GITHUB_ACTIONS") == "true"

    @property
    def in_ci(self) -> bool:
        return self.in_github_job or self.variables.get("CI", "").lower() in ("1", "true")

    @property
    def provider(self) -> str | None:
        """The cloud that is to serve Claude, if any."""
        chosen = (name for name in _PROVIDERS if self.variables.get(f"CLAUDE_CODE_USE_{name}", "") in ("1", "true"))
        return next(chosen, None)

    @property
    def claude_key(self) -> str | None:
        """The name of a variable that holds a key or token for Claude, if any does."""
        return next((name for name in CLAUDE_KEYS if self.variables.get(name, "").strip()), None)

    @property
    def federated(self) -> bool:
        """Whether the job's identity is to stand in for a key of Anthropic's, where there is none."""
        return bool(self.variables.get(FEDERATION_RULE, "").strip())

    def check_depth(self) -> None:
        if self._depth >= limits.DEPTH:
            raise SplitMergeError(
                f"split-merge was called by one of its own subagents, and runs nest at most {limits.DEPTH} deep: each "
                "has a budget of its own. Have the subagent do its files itself."
            )

    def for_git(self) -> dict[str, str]:
        return self._matching(_BASIC, _NETWORK, _USER, _GIT)

    def for_check(self, names: Iterable[str]) -> dict[str, str]:
        """For `setup`, `check` and `verify`, which get no model key even when the task names one."""
        allowed = self._matching(_BASIC, _NETWORK, _USER, _TOOLCHAINS)
        # Python takes a cached module for current if size and second agree, which two edits in a row can.
        return {**allowed, "PYTHONDONTWRITEBYTECODE": "1", **self.named(n for n in names if not is_model_key(n))}

    def for_subagent(self, names: Iterable[str]) -> dict[str, str]:
        return {**self.for_check(()), **self.named(names), _DEPTH: str(self._depth + 1)}

    def for_claude(self, names: Iterable[str], *, as_user: bool) -> dict[str, str]:
        """`as_user` adds what locates the user's own login, or their cloud credentials on disk."""
        patterns = [_BASIC, _NETWORK, _CLAUDE]
        if self.provider:
            patterns += [_PROVIDERS[self.provider], rf"CLAUDE_CODE_(USE_{self.provider}|SKIP_{self.provider}_AUTH)"]
        if as_user:
            patterns += [_USER, "CLAUDE_CONFIG_DIR"]
        return {**self._matching(*patterns), **self.named(names), _DEPTH: str(self._depth + 1)}

    def named(self, names: Iterable[str]) -> dict[str, str]:
        """The variables that a task asks for, unless one is the GitHub token under another name."""
        tokens = {self.variables.get(name) for name in _GITHUB_TOKENS}
        values = {name: self.variables[name] for name in names if self.variables.get(name)}
        for name, value in values.items():
            if any(token and len(token) >= 8 and token in value for token in tokens):
                raise SplitMergeError(f"env: {name} holds the GitHub token, which no child may see. Remove it.")
        return values

    @property
    def _depth(self) -> int:
        depth = self.variables.get(_DEPTH, "")
        return int(depth) if depth.isdecimal() else 0

    def _matching(self, *patterns: str) -> dict[str, str]:
        allowed = re.compile("|".join(patterns))
        chosen = {name: value for name, value in self.variables.items() if value and allowed.fullmatch(name)}
        # A relative entry would find programs among the pull request's files.
        absolute = [entry for entry in chosen.get("PATH", os.defpath).split(os.pathsep) if entry.startswith("/")]
        return {**chosen, "PATH": os.pathsep.join(absolute)}
