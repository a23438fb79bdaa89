"""What a provider may do besides answering: refuse the account, or answer with another model."""

import re

from split_merge.drivers.base import Meter
from split_merge.model.errors import RunnerError

# Providers send these with 400 or 429, like a bad request or a passing rate limit. Only the words differ.
_ACCOUNT = re.compile(
    r"(?<!not your )(spend|spending|usage)[ _](limit|cap)|out of (extra usage|credits)|insufficient_quota"
    r"|billing_(hard_limit|not_active|error)|(organi[sz]ation|account) (has been|is) (disabled|deactivated|suspended)"
    r"|org_disabled|hit your [\w -]*limit|(monthly|weekly|daily|5-hour) (\w+ )?(limit|quota)",
    re.IGNORECASE,
)
_PLAN = re.compile(r"subscription|your plan|organi[sz]ation|org_not_allowed|country|region", re.IGNORECASE)
_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model identifier is invalid", re.IGNORECASE)


def account_fault(status: int | None, message: str, code: str = "") -> RunnerError | None:
    """The error that ends the run, if a provider's refusal is one. `code` is any name that it gave the error."""
    said, words = f"It says (HTTP {status}): {message}", f"{code} {message}"
    if status == 401:
        return RunnerError("auth", f"The provider refused the key. {said}")
    if status == 400 and "credit balance" in message.lower():
        return RunnerError("auth", f"The key's account has no credit. {said}")
    if status == 404 or (status in (400, 403) and _MODEL.search(words)):
        return RunnerError("unknown_model", f"The provider has no such model: check `model` and the base URL. {said}")
    if (
        status == 402
        or (status in (400, 403, 429) and _ACCOUNT.search(words))
        or (status == 403 and _PLAN.search(words))
    ):
        return RunnerError("account", f"The provider refuses this account, whatever is sent. {said}")
    if status == 403:
        return RunnerError("auth", f"The provider does not let this key make the request. {said}")
    return None


def note_model(meter: Meter, asked: str, answered: str) -> None:
    """Record the model that answered, and say so if it is not the one that was asked for."""
    if answered != meter.model and not is_same_model(asked, answered):
        meter.warn(f"The task asks for {asked}, but {answered} answered.")
    meter.model = answered


def is_same_model(asked: str, answered: str) -> bool:
    """Whether `answered` is the model that was asked for, perhaps with its date, or without a provider's prefix."""

    def bare(model: str) -> str:
        name = re.sub(r"^.*(?=claude-)|^.*/|\[\w+\]$", "", model.lower())
        return re.sub(r"([-@](\d{8}|\d{4}-\d\d-\d\d)|[-:]latest)?(-v\d+(:\d+)?)?$", "", name, count=1)

    return bare(asked) == bare(answered)
