"""`model: [A, B]`: who gets which model, with which key, and what the changelog says of each."""

import pytest
import yaml

from split_merge import Task
from split_merge.recipes import RECIPES
from split_merge.task.agent import built_in_agent
from tests.support.model import KEY, answer
from tests.support.providers import OPENAI_KEY, Providers

HAIKU, SONNET = "claude-haiku-5-5", "claude-sonnet-5-6"
DRIVERS = ["claude", "api"]


@pytest.mark.parametrize("given", [["a", "b[1m]"], "a,b[1m]", "a\r\nb[1m]\n", "[a, b[1m]]", """["a", 'b[1m]']"""])
def test_a_list_is_read_however_it_is_spelled(given):
    assert Task(prompt="Do.", model=given).model == ("a", "b[1m]")


@pytest.mark.parametrize("given", ["sonnet[1m]", ["sonnet[1m]"]])
def test_one_model_stays_a_string(given):
    assert Task(prompt="Do.", model=given).model == "sonnet[1m]"


def test_a_provider_that_yaml_takes_for_a_key_is_explained(repo):
    repo.commit({".github/split-merge.yml": "prompt: Do.\nmodel: [haiku, openai: gpt-4.1]\n"})
    ran = repo.cli("plan", "--all")
    assert ran.status == 2 and "split-merge.yml:2: model:" in ran.stderr and "colon" in ran.stderr


def test_each_repair_gets_the_next_model_and_the_last_one_stays():
    editor = built_in_agent("editor").with_models("editor", ["a", "b", "c"])
    assert [editor.at(tier).model for tier in (0, 1, 2, 3, -1)] == ["a", "b", "c", "c", "c"]


def reviewer(talk):
    if talk.role == "scoper":
        return answer(branches=[{"concern": "injection", "paths": talk.paths}])
    if talk.role == "searcher":
        return answer(findings=[{"path": "a.py", "line": 1, "quote": "eval(x)", "severity": "high", "message": "No."}])
    return answer(rulings=[{"id": one["id"], "keep": True, "reason": "So."} for one in talk.candidates])


@pytest.mark.parametrize(("driver", "first"), [("claude", "opus"), ("api", "openai:gpt-4.1")])
def test_a_review_searches_with_the_first_and_judges_with_the_last(repo, driver, first):
    repo.change({"a.py": "eval(x)\n"})
    with Providers(reviewer) as server:
        flags = ("--kind", "review", "--prompt", "Look.", "--driver", driver, "--model", first, "--model", "haiku")
        ran = repo.cli("run", *flags, env=server.env)

    searcher = "gpt-4.1" if driver == "api" else "claude-opus-5-6"
    assert {talk.role: talk.body["model"] for talk in server.heard} == {
        "scoper": searcher,
        "searcher": searcher,
        "judge": HAIKU,
    }
    for talk in server.heard:
        sent = str(talk.headers)
        assert (OPENAI_KEY in sent, KEY in sent) == (talk.body["model"] == "gpt-4.1", talk.body["model"] != "gpt-4.1")
    assert ran.status == 1 and len(ran.result["findings"]) == 1
    assert f"{searcher} searched 1 file for $" in ran.stdout and f"{HAIKU} judged for $" in ran.stdout


@pytest.mark.parametrize(
    ("second", "said"), [("deepseek:deepseek-chat", "DEEPSEEK_API_KEY"), ("opnai:gpt-4.1", "Did you mean 'openai'?")]
)
def test_a_second_model_that_could_not_run_stops_the_run_before_the_first_is_paid(repo, second, said):
    repo.commit({"a.py": "x\n"})
    with Providers(reviewer) as server:
        ran = repo.cli("run", "--all", *repo.task_file(driver="api", model=["haiku", second]), env=server.env)
    assert (ran.status, server.heard) == (2, []) and said in ran.stdout + ran.stderr


def test_doctor_wants_a_key_for_each_provider_in_the_workflow(repo):
    repo.commit({"a.py": "x\n"})
    repo.cli("init", "conventions", "--driver", "api")
    repo.write({".github/split-merge.yml": "prompt: Do.\ndriver: api\nmodel: [haiku, sonnet, openai:gpt-4.1]\n"})
    said = repo.cli("doctor").stdout
    assert "secrets.OPENAI_API_KEY" in said and "secrets.ANTHROPIC_API_KEY" not in said


@pytest.mark.parametrize("recipe", [name for name, one in RECIPES.items() if "ANTHROPIC_API_KEY" in one.secrets])
def test_init_gives_the_workflow_a_key_for_each_provider(repo, recipe):
    ran = repo.cli("init", recipe, "--model", "openai:gpt-4.1,sonnet")
    task, workflow = (
        yaml.safe_load(repo.read(".github/split-merge.yml")),
        repo.read(".github/workflows/split-merge.yml"),
    )
    assert (task["driver"], task["model"]) == ("api", ["openai:gpt-4.1", "sonnet"])
    for key in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        assert f"gh secret set {key}" in ran.stdout and f"secrets.{key}" in workflow.decode()
