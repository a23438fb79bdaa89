"""`model: [A, B]`: who gets which model, with which key, and what the changelog says of each."""

import pytest
import yaml

from split_merge import Task
from split_merge.recipes import RECIPES
from split_merge.task.agent import built_in_agent
from tests.support.model import KEY, answer, call, claims, together
from tests.support.providers import OPENAI_KEY, Providers

HAIKU, SONNET, OPUS = "claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"
FILES = {"easy.py": "old\n", "hard.py": "old\n", "hardest.py": "old\n"}
CHECK = ["sh", "-c", '! grep -Hn wrong "$@"', "-", "{files}"]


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


def editor(talk):
    """Any model gets the easy file right, Sonnet also the hard one, and only Opus the hardest."""
    model = talk.body["model"]
    able = {"easy.py": True, "hard.py": model in (SONNET, OPUS), "hardest.py": model == OPUS}
    writes = (call("Write", file_path=p, content=f"{'right' if able[p] else 'wrong'} {model}\n") for p in talk.paths)
    return together(*writes, answer(files=claims(talk.paths)))


def run_edit(repo, script, *, cached=False, **keys):
    """Give the result, and the models that each file was handed to, in order."""
    with Providers(script) as server:
        result = repo.run(environ=server.env, select={"everything": True}, cached=cached, **keys)
    asked = [talk for talk in server.heard if not talk.turn and "Your files" in talk.prompt]
    return result, {path: [talk.body["model"] for talk in asked if path in talk.paths] for path in FILES}


@pytest.mark.parametrize(
    ("driver", "first", "gate"),
    [("claude", HAIKU, {"check": CHECK}), ("api", "openai:gpt-4.1", {"verify": "sh -c '! grep -Hn wrong *.py'"})],
)
def test_only_what_a_model_got_wrong_goes_to_the_next_and_the_changelog_says_so(repo, driver, first, gate):
    repo.commit(FILES)
    result, asked = run_edit(repo, editor, driver=driver, model=[first, "sonnet", "opus"], **gate)

    models = [first.removeprefix("openai:"), SONNET, OPUS]
    assert result.passed and asked == {"easy.py": models[:1], "hard.py": models[:2], "hardest.py": models}
    for model in models:
        cost = sum(attempt.cost_usd for attempt in result.subagents if attempt.model == model)
        assert f"`{model}` finished 1 file for ${cost:.4f}." in (repo.out / "changelog.md").read_text()


def test_adding_a_stronger_model_pays_only_for_the_repairs_and_only_once(repo):
    repo.commit(FILES)
    keys = {"driver": "api", "check": CHECK, "cached": True}
    assert not run_edit(repo, editor, model="haiku", retries=0, **keys)[0].passed

    result, asked = run_edit(repo, editor, model=["haiku", "opus"], **keys)
    assert result.passed and asked == {"easy.py": [], "hard.py": [OPUS], "hardest.py": [OPUS]}
    assert run_edit(repo, editor, model=["haiku", "opus"], **keys)[0].subagents == ()


def test_a_file_that_the_first_model_gives_up_on_goes_to_the_next(repo):
    def modest(talk):
        return answer(files=claims(talk.paths, "unfinished")) if talk.body["model"] == HAIKU else editor(talk)

    repo.commit({"hard.py": "old\n"})
    result, asked = run_edit(repo, modest, driver="api", model=["haiku", "sonnet"])
    assert result.passed and asked["hard.py"] == [HAIKU, SONNET]


def slipping(talk):
    """Haiku gets each file called 0.py wrong."""
    wrong = [path for path in talk.paths if path.endswith("0.py") and talk.body["model"] == HAIKU]
    writes = (call("Write", file_path=path, content="wrong\n" if path in wrong else "right\n") for path in talk.paths)
    return together(*writes, answer(files=claims(talk.paths)))


SIX_FOLDERS = {f"{folder}/{name}": "old\n" for folder in "abcdef" for name in ("0.py", "1.py", "2.py", "3.py")}


def test_only_the_files_that_failed_go_to_the_stronger_model(repo):
    repo.commit(SIX_FOLDERS)
    result, _ = run_edit(repo, slipping, driver="api", model=["haiku", "sonnet"], check=CHECK, workers=2)
    repaired = sorted(path for one in result.subagents if one.model == SONNET for path in one.paths)
    assert result.passed and repaired == [f"{folder}/0.py" for folder in "abcdef"]


def test_a_repair_that_still_waits_when_the_money_ends_fails_the_run(repo):
    def dear(talk):
        return {**slipping(talk), "usage": {"output_tokens": 1_000_000}}

    repo.commit(SIX_FOLDERS)
    result, _ = run_edit(repo, dear, driver="api", model=["haiku", "sonnet"], check=CHECK, workers=1, budget=0.9)
    assert not result.passed and len(result.files) == len(SIX_FOLDERS)
    repaired = {path for one in result.subagents if one.model == SONNET for path in one.paths}
    assert {file.reason for file in result.files if file.path.endswith("0.py") and file.path not in repaired} == {
        "budget"
    }


def test_a_joint_repair_uses_the_last(repo):
    def script(talk):
        if talk.body["model"] != OPUS:
            return answer(files=claims(talk.paths, "unchanged"))
        return together(call("Write", file_path="hard.py", content="right\n"), answer(files=claims(["hard.py"])))

    repo.commit(FILES)
    result, _ = run_edit(repo, script, driver="api", model=["haiku", "sonnet", "opus"], verify="grep -q right hard.py")
    assert result.passed and [attempt.model for attempt in result.subagents] == [HAIKU, OPUS]
    assert f"`{OPUS}` finished 1 file" in (repo.out / "changelog.md").read_text()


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
        flags = ("--kind", "review", "--prompt", "Look.", "--driver", driver, "--model", f"{first},haiku")
        ran = repo.cli("run", *flags, env=server.env)

    searcher = "gpt-4.1" if driver == "api" else OPUS
    assert {(talk.role == "judge", talk.body["model"]) for talk in server.heard} == {(False, searcher), (True, HAIKU)}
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


def test_of_a_repeated_flag_the_last_counts(repo):
    repo.change({"a.py": "eval(x)\n"})
    with Providers(reviewer) as server:
        repo.cli("run", "--kind", "review", "--prompt", "Look.", "--model", "opus", "--model", "haiku", env=server.env)
    assert {talk.body["model"] for talk in server.heard} == {HAIKU}
