"""`run --hook`, which the pre-commit hook runs."""

import pytest
import yaml

from tests.support.model import Model, answer
from tests.support.repo import PROJECT

(HOOK,) = yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text())
ENTRY = HOOK["entry"].split()[1:]


@pytest.fixture(params=["claude", "api"])
def staged(repo, request):
    task = f"kind: review\nprompt: Find holes.\nconcerns: [eval]\njudge: false\ndriver: {request.param}\n"
    repo.commit({".github/split-merge.yml": task, "a.py": "1\n"})
    repo.write({"a.py": "eval(text)\n"})
    repo.git("add", "a.py")
    return repo


def test_a_contributor_without_a_key_is_told_so_and_can_commit(staged):
    ran = staged.cli(*ENTRY)
    assert (ran.status, ran.stdout) == (0, "")
    assert ran.stderr.startswith("split-merge did not check this commit. There is no model key")
    assert HOOK["verbose"], "pre-commit would hide the notice"
    assert staged.cli("run", "--staged").status == 2


def test_it_prints_findings_and_no_line_for_each_subagent(staged):
    finding = {"path": "a.py", "line": 1, "quote": "eval(text)", "severity": "high", "message": "Parse it."}
    with Model(lambda talk: answer(findings=[finding])) as model:
        ran = staged.cli(*ENTRY, env=model.env)
    assert ran.status == 1 and "a.py:1 high" in ran.stdout and "Parse it." in ran.stdout
    assert not any(attempt["subagent_id"] in ran.stdout + ran.stderr for attempt in ran.result["subagents"])


def test_a_broken_task_still_stops_the_commit(repo):
    repo.commit({".github/split-merge.yml": "kind: revue\n"})
    assert repo.cli(*ENTRY).status == 2


@pytest.mark.parametrize(("fail_on", "is_needed"), [("findings", False), ("reproduced", True)])
def test_it_pays_for_tests_and_fixes_only_if_the_verdict_depends_on_them(repo, fail_on, is_needed):
    keys = f"autofix: true\nverify: pytest\nreproduce: pytest {{files}}\nfail-on: {fail_on}\n"
    repo.commit({".github/split-merge.yml": f"kind: review\nprompt: Find holes.\ndriver: api\n{keys}"})
    task = repo.cli(*ENTRY).result["config"]
    assert (task["autofix"], bool(task["reproduce"])) == (is_needed, is_needed)
