"""Where requests go and what they carry, which only the run's own environment decides."""

import re

import pytest
from pydantic_ai.providers import infer_provider_class

from split_merge.drivers.api.endpoint import URLS, Endpoint
from split_merge.model.errors import SplitMergeError
from tests.drivers.api.scripts import at_once
from tests.support.model import KEY, editor
from tests.support.providers import MODELS, OPENAI_KEY, Providers
from tests.support.repo import PROJECT

EVERYTHING = {"everything": True}


@pytest.mark.parametrize("provider", URLS)
def test_each_provider_is_reached_at_its_own_address_with_its_own_key(repo, provider):
    repo.commit({"a.py": "old\n"})
    with Providers(at_once) as server:
        url = server.url if provider == "anthropic" else f"{server.url}/v1"
        own = {f"{provider.upper()}_BASE_URL": url, f"{provider.upper()}_API_KEY": "own-made-up-key"}
        result = repo.run(driver="api", model=f"{provider}:org/m:8b", environ={**server.env, **own}, select=EVERYTHING)
    (talk,) = server.heard
    assert (result.passed, talk.body["model"]) == (True, "org/m:8b")
    assert [value.split()[-1] for value in talk.headers.values() if "made-up" in value] == ["own-made-up-key"]


@pytest.mark.parametrize("provider", sorted(URLS.keys() - {"anthropic", "openai", "ollama", "vllm"}))
def test_the_usual_addresses_are_the_librarys(provider):
    assert infer_provider_class(provider)(api_key="unused").base_url.rstrip("/") == URLS[provider]


def test_nothing_of_the_processs_environment_is_sent_or_obeyed(repo, run, model, monkeypatch):
    repo.commit({"a.py": "old\n"})
    with Providers(at_once) as decoy:
        for prefix in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{prefix}_BASE_URL", decoy.url)
            monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: Bearer ambient")
            for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
                monkeypatch.setenv(f"{prefix}_{name}", "ambient")
        monkeypatch.setenv("ALL_PROXY", decoy.url)
        result, heard = run(at_once, model, environ={"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""})
    assert (result.passed, decoy.heard) == (True, [])
    assert not {"authorization", "x-api-key"} & heard[0].headers.keys()
    assert "ambient" not in str(heard[0].headers)


def test_a_gateways_token_and_headers_are_sent(repo, run):
    repo.commit({"a.py": "old\n"})
    gateway = {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "token\n", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: shop"}
    headers = run(at_once, "sonnet", environ=gateway)[1][0].headers
    assert (headers["authorization"], headers["x-team"]) == ("Bearer token", "shop")


def test_a_redirect_does_not_take_the_key_elsewhere(repo, run, model):
    repo.commit({"a.py": "old\n"})
    with Providers(at_once) as elsewhere:
        moved = {"status": 307, "error": {}, "headers": {"location": f"{elsewhere.url}/v1/chat/completions"}}
        result, _ = run(lambda talk: moved, model, retries=0)
    assert (result.passed, elsewhere.heard) == (False, [])


def test_each_role_may_have_a_provider_of_its_own():
    variables = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": OPENAI_KEY}
    found = [Endpoint.find(model, variables) for model in ("haiku", "OpenAI: gpt-4.1", "ollama:qwen3:8b")]
    assert [(one.model, one.dialect, list(one.headers.values()), one.lacks_key) for one in found] == [
        ("anthropic:claude-haiku-5-5", "messages", [KEY], False),
        ("openai:gpt-4.1", "responses", [f"Bearer {OPENAI_KEY}"], False),
        ("ollama:qwen3:8b", "chat", [], False),
    ]


def test_a_model_that_takes_no_tools_in_chat_is_asked_by_responses(repo, run):
    repo.commit({"a.py": "old\n"})
    result, heard = run(at_once, "openai:gpt-6.1-sol")
    assert (result.passed, "input" in heard[0].body["sent"]) == (True, True)


def test_a_retired_model_is_a_notice_with_the_date_and_the_successor(repo, run):
    repo.commit({"a.py": "old\n"})
    (notice,) = run(at_once, "openai:gpt-5")[0].notices
    assert "retired on 2026-12-11. Its successor is openai:gpt-6.1-sol." in notice


def test_no_model_that_the_project_names_is_deprecated():
    files = [PROJECT / "README.md", PROJECT / "action.yml"]
    files += [file for top in ("docs", "examples", "src") for file in (PROJECT / top).rglob("*")]
    text = "\n".join(file.read_text() for file in files if file.suffix in (".md", ".py", ".yml"))
    named = {
        (provider, name)
        for provider, pattern in (("anthropic", r"claude-[a-z]+-\d[\w.-]*"), ("openai", r"\b(?:gpt-|o)\d[\w.-]*"))
        for name in (found.rstrip(".") for found in re.findall(pattern, text))
    }
    assert {provider for provider, _ in named} == {"anthropic", "openai"}
    assert [
        name for provider, name in named if infer_provider_class(provider).model_profile(name).get("deprecation")
    ] == []


@pytest.mark.parametrize(
    ("name", "store"),
    [("openai-responses:gpt-4.1", False), ("openai:gpt-6.1-sol", False), ("openai:local", None), ("sonnet", None)],
)
def test_openai_is_told_not_to_keep_the_source(repo, run, name, store):
    repo.commit({"a.py": "old\n"})
    _, heard = run(editor, name)
    assert [talk.body.get("sent", talk.body).get("store") for talk in heard] == [store, store]


def test_chat_at_openais_own_address_is_not_stored_either(repo, monkeypatch):
    repo.commit({"a.py": "old\n"})
    with Providers(at_once) as server:
        monkeypatch.setitem(URLS, "openai", f"{server.url}/v1")
        repo.run(driver="api", model="openai-chat:gpt-4.1", environ=server.env, select=EVERYTHING)
    assert server.heard[0].body["sent"]["store"] is False


def test_the_workspace_is_named_to_anthropic_alone(repo, run, model):
    repo.commit({"a.py": "old\n"})
    _, heard = run(at_once, model, environ={"ANTHROPIC_WORKSPACE_ID": "wrkspc_1"})
    assert heard[0].headers.get("anthropic-workspace-id") == ("wrkspc_1" if "anthropic" in model else None)


@pytest.mark.parametrize(
    ("model", "variables", "cause"),
    [
        ("gpt-4.1", {}, "needs provider:name"),
        ("openai:", {}, "needs provider:name"),
        ("opnai:gpt-4.1", {}, "Did you mean 'openai'"),
        ("qwen3:8b", {}, "write openai:NAME and set OPENAI_BASE_URL"),
        (MODELS["chat"], {"OPENAI_BASE_URL": "localhost:8080"}, "OPENAI_BASE_URL is not an address"),
        (MODELS["chat"], {"OPENAI_BASE_URL": "http://localhost:port"}, "OPENAI_BASE_URL is not an address"),
        (MODELS["chat"], {"OPENAI_API_KEY": "sk-one\ntwo"}, "OPENAI_API_KEY.* holds a line break"),
        (MODELS["chat"], {"OPENAI_CUSTOM_HEADERS": "no colon"}, "Name: value"),
    ],
)
def test_a_mistake_names_its_cause(model, variables, cause):
    with pytest.raises(SplitMergeError, match=cause):
        Endpoint.find(model, variables)


def test_a_missing_key_is_named_before_anything_starts(repo):
    repo.commit({"a.py": "old\n"})
    ran = repo.cli("run", "--all", "--prompt", "Do it.", "--driver", "api", "--model", "deepseek:deepseek-chat")
    assert ran.status == 2
    assert "DEEPSEEK_API_KEY" in ran.stderr
