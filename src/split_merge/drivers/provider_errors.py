"""Interpreting a provider's errors, and noticing when a model other than the requested one answers."""

import re
from dataclasses import dataclass

from split_merge.drivers.meter import Meter
from split_merge.drivers.rejections import RejectedRequest
from split_merge.model.errors import ErrorKind, RunnerError

# A provider that asks for a longer wait has put the account under an hourly, daily or monthly cap.
MAX_RETRY_AFTER_SECONDS = 300

_ACCOUNT_BLOCKED = (
    r"(?<!not your )(spend|spending|usage)[ _](limit|cap)|out of (extra usage|credits)|insufficient_quota"
    r"|billing_(hard_limit|not_active|error)|(organi[sz]ation|account) (has been|is) (disabled|deactivated|suspended)"
    r"|org_disabled|hit your [\w -]*limit|(monthly|weekly|daily|5-hour) (\w+ )?(limit|quota)|free-models-per-day"
)
# Each row is a pattern, the kind of error, and what to tell the user. The first row that matches wins.
# The pattern is searched for in `STATUS CODES MESSAGE`, since providers use the same few statuses for an empty account,
# a bad request and a brief rate limit. Names in CamelCase are pydantic-ai's exception classes.
_MEANINGS: tuple[tuple[str, ErrorKind, str], ...] = (
    (
        r"ContextWindowExceeded|context_length_exceeded|exceeds? the (available )?context|exceed_context_size"
        r"|prompt is too long|range of input length|exceeded model token limit|maximum number of tokens allowed",
        "too_large",
        "It does not fit the model's context.",
    ),
    # OpenAI sends this 429 when one request alone is over the account's tokens a minute, so no wait would help.
    (r"^413|^429.*request too large", "too_large", "The provider takes no request of this size."),
    (
        r"content_filter|policy_violation|(cyber|bio)_policy|invalid_prompt|data_inspection_failed",
        "refused",
        "The provider's content filter refused the request.",
    ),
    # OpenRouter and Alibaba word these rate limits as if the account had no credit, so they come before `account`.
    (r"^402.*in.flight|^429.*#token-limit", "rate_limited", "The provider is busy."),
    (r"^40[04].*anthropic-workspace-id", "auth", "Set ANTHROPIC_WORKSPACE_ID to the workspace that the key is to use."),
    (r"^401|^(?!403).*ModelAuthenticationError", "auth", "The provider refused the key. Check {key}."),
    (r"^400.*credit balance", "auth", "The key's account has no credit."),
    (
        r"does not support tools|support tool use|requires --(jinja|enable-auto-tool-choice)",
        "unknown_model",
        "The model must be able to call tools.",
    ),
    (
        r"^404|ModelNotFoundError|^40[03].*(model_not_found|(invalid|unknown) model|model identifier is invalid)",
        "unknown_model",
        "The provider has no such model: check `model` and {url}.",
    ),
    (
        rf"^402|ModelQuotaExceededError|^(?!5).*({_ACCOUNT_BLOCKED})"
        r"|^403.*(subscription|your plan|organi[sz]ation|org_not_allowed|country|region)",
        "account",
        "The provider refuses this account, whatever is sent.",
    ),
    (r"^403", "auth", "The provider does not let this key make the request."),
    (
        r"^(429|503|529)|overloaded_error|Model(RateLimit|Overloaded|Unavailable)Error",
        "rate_limited",
        "The provider is busy.",
    ),
    (r"^407", "system", "The proxy wants a login. Give it in the proxy's address, as http://USER:PASSWORD@HOST."),
    (r"^(3\d\d|405)", "system", "No model is served at this address. Correct {url}."),
)


@dataclass(frozen=True)
class ProviderError:
    """An error as a provider sent it, to the `claude` or the `api` driver."""

    status: int | None
    message: str
    codes: str = ""
    """The provider's names for the error, such as `insufficient_quota`."""
    retry_after: float = 0

    def __str__(self) -> str:
        return f"It says (HTTP {self.status}): {self.message}" if self.status else self.message

    def explain(self, key: str = "the key", url: str = "the base URL") -> RunnerError | None:
        """Classify the error, or return None if it is unknown. `key` and `url` name settings for the user to check."""
        description = " ".join(f"{self.status} {self.codes} {self.message}".split())
        for pattern, kind, meaning in _MEANINGS:
            if not re.search(pattern, description, re.IGNORECASE):
                continue
            if kind == "rate_limited" and self.retry_after > MAX_RETRY_AFTER_SECONDS:
                minutes = round(self.retry_after / 60)
                capped = f"The provider takes no more from this account for {minutes} minutes."
                return RunnerError("account", f"{capped} {self}")
            return RunnerError(kind, f"{meaning.format(key=key, url=url)} {self}")
        if self.status in (400, 422):
            return RejectedRequest("driver_failed", f"The provider rejected the request. {self}")
        return None


def record_answering_model(meter: Meter, asked: str, answered: str) -> None:
    """Record the model that answered, and warn if it is not the model that was asked for."""
    if answered != meter.model and not is_same_model(asked, answered):
        meter.warn(f"The task asks for {asked}, but {answered} answered.")
    meter.model = answered


def is_same_model(asked: str, answered: str) -> bool:
    """Whether `answered` is the model that was asked for, perhaps with its date, or without a provider's prefix."""
    return _bare_model_name(asked) == _bare_model_name(answered)


def _bare_model_name(model: str) -> str:
    # First strip a prefix such as `us.anthropic.` or `openai/`, and a variant such as `[1m]`.
    name = re.sub(r"^.*(?=claude-)|^.*/|\[\w+\]$", "", model.lower())
    # Then strip a date or `latest`, and a revision such as `-v1:0`.
    return re.sub(r"([-@](\d{8}|\d{4}-\d\d-\d\d)|[-:]latest)?(-v\d+(:\d+)?)?$", "", name, count=1)
