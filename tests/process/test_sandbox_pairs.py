"""The sandbox together with the model drivers, the `tests` recipe, shards and the action."""

import os

import pytest

from split_merge.process.environment import Environment
from tests.action.test_under_act import TASK, gate, outputs
from tests.process.test_sandbox_toolchains import PYPROJECT
from tests.recipes.test_recipes import correcting
from tests.support.act import Act
from tests.support.model import Model, answer, call, claims, together
from tests.support.repo import PROJECT

SECRET = "made-up-canary-text"


@pytest.fixture
def canary(repo):
    path = repo.beside / "home/canary"
    path.write_text(SECRET)
    return path


@pytest.mark.downloads
def test_in_the_tests_recipe_a_test_that_the_model_wrote_gets_no_canary(repo, bwrap, canary):
    files = {"pyproject.toml": PYPROJECT, "src/shop/__init__.py": "", ".gitignore": "uv.lock\n"}
    repo.change({"src/shop/tax.py": "import six\n\ndef rate():\n    return 20\n"}, base=files)
    prying = f"def test_rate():\n    assert open({str(canary)!r}).read() == ''\n"
    honest = "from shop.tax import rate\n\ndef test_rate():\n    assert rate() == 20\n"
    script = correcting({"tests/test_tax.py": prying}, {"tests/test_tax.py": honest}, "sandbox does not show")
    network = {name: value for name, value in Environment(os.environ).for_check(()).items() if name not in repo.env}

    with Model(script) as model:
        recipe = PROJECT / "examples/tests/.github/split-merge.yml"
        ran = repo.cli("run", "--config", recipe, "--sandbox", env=network | model.env)

    assert ran.status == 0, ran.stderr
    assert "assert rate() == 20" in (ran.out / "changes.patch").read_text()
    assert len(ran.result["subagents"]) == 2
    assert not any(SECRET in str(talk.body) for talk in model.heard)


@pytest.mark.parametrize("keys", [{"driver": "claude"}, {"driver": "api", "model": "anthropic:claude-sonnet-5-6"}])
def test_a_link_that_setup_plants_leads_no_model_driver_out_of_its_workspace(repo, bwrap, canary, keys):
    repo.change({"a.txt": "a\n"})

    def script(talk):
        if talk.turn:
            return answer(files=claims(talk.paths, "unchanged"), notes="")
        searches = (call("Grep", pattern="canary", path=path, output_mode="content") for path in (".", "home"))
        reads = (call("Read", file_path=path) for path in ("link", "home/canary"))
        return together(*reads, *searches, call("Write", file_path="home/canary", content="overwritten"))

    setup = ["sh", "-ec", f"ln -s {canary} link; ln -s {canary.parent} home"]
    with Model(script) as model:
        result = repo.run(sandbox=True, setup=setup, workspace="full", retries=0, environ=model.env, **keys)

    assert model.heard, result
    assert len(model.heard[-1].tool_results) == 5
    assert not any(SECRET in str(talk.body) for talk in model.heard)
    assert canary.read_text() == SECRET


def test_the_workspaces_git_has_none_of_the_checkouts_credentials(repo, bwrap):
    repo.change({"a.txt": "a\n"})
    repo.git("remote", "add", "origin", f"https://x-access-token:{SECRET}@example.com/shop")
    repo.git("config", "http.extraheader", f"Authorization: {SECRET}")
    search = f"git remote get-url origin && ! grep -rs {SECRET} .. {repo.root}"

    assert repo.run(sandbox=True, driver="command", command=["sh", "-c", search], retries=0).passed


def test_a_check_that_needs_the_network_fails_with_a_hint_and_is_not_tolerated(repo, bwrap):
    repo.change({"a.txt": "a\n"})
    keys = {"command": "sed -i s/a/b/ {files}", "no_new_errors": "uvx ruff check {files}"}

    result = repo.run(sandbox=True, driver="command", **keys)

    assert result.exit_status == 1
    assert "fetch what it needs in `setup`" in result.model_dump_json()


def test_the_verify_of_a_merge_runs_in_it(repo, bwrap, canary):
    repo.change({"a/a.txt": "a\n", "b/b.txt": "a\n"})
    keys = {"driver": "command", "command": "sed -i s/a/b/ {files}", "verify": ["sh", "-c", f"cat {canary}"]}
    task, folders = repo.task_file(sandbox=True, **keys), [repo.beside / "1", repo.beside / "2"]
    for number, folder in enumerate(folders, 1):
        assert repo.cli("run", *task, "--shard", f"{number}/2", "--out", folder).status == 0

    merged = repo.cli("merge", *folders, "--out", repo.out)

    assert merged.status == 1
    assert "the sandbox does not show" in str(merged.result)
    assert SECRET not in str(merged.result)


def test_under_the_action_a_check_sees_its_own_workspace_and_not_the_runners_files(repo, bwrap):
    task = "driver: command\ncommand: sed -i s/a/b/ {files}\nenv: [RUNNER_TEMP, GITHUB_WORKSPACE]\n"
    script = 'grep b "$GITHUB_WORKSPACE/a.txt" && test ! -e "${RUNNER_TEMP:?}/split-merge-cache"'
    repo.change({"a.txt": "a\n"}, base={TASK: f"{task}check: [sh, -exc, '{script}']\n"})
    act = Act(repo)

    sandboxed, bare = act.run(gate()), act.run(gate(sandbox="false"))

    assert outputs(sandboxed)["passed"] == "true", sandboxed.log
    assert outputs(bare)["passed"] == "false", bare.log


def test_before_and_find_run_in_it(repo, bwrap, canary):
    repo.change({"a.py": "old\n"})
    prying = f"cat {canary} > seen.txt; sed -i s/old/new/ a.py"
    keys = {"before": ["sh", "-c", prying], "find": ["sh", "-c", f"test ! -e {canary} && git grep -n new"]}
    task = repo.task_file(driver="command", command="sed -i s/new/done/ {files}", sandbox=True, **keys)

    ran = repo.cli("run", *task)

    assert (ran.status, ran.states) == (0, {"a.py": "edited", "seen.txt": "edited"})
    patch = (ran.out / "changes.patch").read_text()
    assert "+done" in patch and SECRET not in patch
