"""Through the real Claude Code: faults of the account, waiting, and the model that really answers."""

import pytest

from split_merge.drivers.provider_errors import ProviderError, is_same_model
from split_merge.model.errors import FATAL
from tests.drivers.claude.test_driver import run
from tests.support.agents import numbered_files
from tests.support.model import Model, answer, claims, refuse, say

UNCHANGED = answer(files=claims(["a.py"], "unchanged"))
FIVE_HOURS = {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-representative-claim": "five_hour",
    "retry-after": 9000,
}
MONTHLY = "This request would exceed your account's monthly spend limit."


@pytest.mark.parametrize(
    ("refusal", "kind", "cause"),
    [
        (refuse(400, "invalid_request_error", "You have reached your specified API usage limits."), "account", "usage"),
        (refuse(400, "invalid_request_error", "This organization has been disabled."), "account", "disabled"),
        (
            refuse(403, "permission_error", "OAuth authentication is currently not allowed for this organization."),
            "account",
            "subscription",
        ),
        (refuse(403, "permission_error", "Request not allowed."), "auth", "not allowed"),
        (refuse(402, "billing_error", "Payment is due."), "account", "Payment"),
        (refuse(429, "rate_limit_error", "Rate limited", FIVE_HOURS), "account", "5-hour"),
        (refuse(429, "rate_limit_error", MONTHLY, {"retry-after": 9000}), "account", "monthly"),
        (refuse(404, "not_found_error", "model: claude-sonnet-5-6"), "unknown_model", "claude-sonnet-5-6"),
    ],
    ids=["spend limit", "disabled", "subscription", "forbidden", "payment", "five hours", "month", "model"],
)
def test_a_fault_of_the_account_stops_the_run_at_once_with_its_cause(repo, refusal, kind, cause):
    repo.change(numbered_files(16))
    with Model(lambda talk: refusal) as model:
        result = repo.run(workers=1, environ={"ANTHROPIC_BASE_URL": model.url, "CLAUDE_CODE_OAUTH_TOKEN": "made-up"})
    assert (result.error.kind, result.exit_status, len(result.subagents)) == (kind, 2, 1)
    assert cause in result.error.message


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "This request would exceed your organization's rate limit of 50,000 input tokens per minute."),
        (429, "Server is temporarily limiting requests (not your usage limit)"),
        (429, "Rate limit reached on tokens per min (TPM): Limit 30000. Add a payment method to your account."),
        (400, "prompt is too long: 250000 tokens > 200000 maximum"),
        (529, "Overloaded"),
        (None, "Connection refused"),
    ],
)
def test_a_passing_fault_is_not_taken_for_the_accounts(status, message):
    fault = ProviderError(status, message).explain()
    assert not fault or fault.kind not in FATAL


def test_waiting_out_retry_after_is_no_timeout(repo):
    repo.change({"a.py": "a\n"})
    replies = iter([refuse(429, "rate_limit_error", headers={"retry-after": 11}), UNCHANGED])
    result, _ = run(repo, lambda talk: next(replies), timeout=10)
    assert (result.passed, len(result.subagents)) == (True, 1)


def test_the_model_behind_an_alias_is_recorded_and_not_remarked_on(repo):
    repo.change({"a.py": "a\n"})
    result, _ = run(repo, lambda talk: UNCHANGED, model="sonnet")
    assert (result.subagents[0].model, result.notices) == ("claude-sonnet-5-6", ())


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        ("sonnet", refuse(404, "not_found_error")),
        ("claude-sonnet-5-6", {**say("No"), "stop_reason": "refusal", "stop_details": {"category": "cyber"}}),
        ("claude-sonnet-5-6", {**UNCHANGED, "model": "another"}),
    ],
    ids=["alias", "refusal", "gateway"],
)
def test_when_another_model_answers_the_run_says_so(repo, asked, reply):
    repo.change({"a.py": "a\n"})
    result, _ = run(repo, lambda talk: reply if talk.body["model"] == "claude-sonnet-5-6" else UNCHANGED, model=asked)
    answered = result.subagents[0].model
    assert result.passed
    assert answered != "claude-sonnet-5-6"
    assert result.notices == (f"The task asks for claude-sonnet-5-6, but {answered} answered.",)


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", True),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5-20251001", True),
        ("claude-sonnet-5-6[1m]", "claude-sonnet-5-6", True),
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4o", "gpt-4o-mini", False),
        ("claude-sonnet-5", "claude-sonnet-5-6", False),
    ],
)
def test_a_date_or_a_providers_prefix_makes_no_other_model(asked, answered, same):
    assert is_same_model(asked, answered) == same


def test_a_key_of_several_workspaces_is_told_its_cure_and_works_with_it(repo):
    repo.change({"a.py": "a\n"})

    def script(talk):
        named = (talk.headers.get("anthropic-workspace-id"), talk.headers.get("x-team")) == ("wrkspc_1", "shop")
        return UNCHANGED if named else refuse(400, "invalid_request_error", "anthropic-workspace-id is required")

    with Model(script) as model:
        environ = {**model.env, "ANTHROPIC_CUSTOM_HEADERS": "X-Team: shop"}
        assert "Set ANTHROPIC_WORKSPACE_ID" in repo.run(environ=environ).error.message
        assert repo.run(environ={**environ, "ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}).passed


def test_the_same_rejection_of_unrelated_files_stops_the_run(repo):
    repo.change(numbered_files(20))
    result, _ = run(repo, lambda talk: refuse(400, "invalid_request_error", "Unknown field."), workers=3, retries=2)
    assert (result.error.kind, "Unknown field" in result.error.message) == ("bad_request", True)
    assert len(result.subagents) < 10


def test_a_gateways_throttle_is_not_an_empty_account(repo):
    repo.change({"a.py": "a\n"})
    replies = iter([refuse(402, "billing_error", "Retry after in-flight requests settle, or add credits."), UNCHANGED])
    assert run(repo, lambda talk: next(replies))[0].passed
