"""Each example, run for real: both model drivers against a scripted model, with the real ruff, mypy, uv and pytest."""

import json
import sys

import pytest

from split_merge import run_task
from split_merge.task.task_file import DEFAULT_FILES, build_task
from split_merge.task.yaml_file import read_keys
from tests.support.model import Model, answer, call, claims, together
from tests.support.repo import PROJECT, states


@pytest.fixture(params=["claude", "api"])
def driver(request):
    return request.param


def run(repo, recipe, environ=None, driver=None, **select):
    file = PROJECT / "examples" / recipe / DEFAULT_FILES[0]
    task = build_task(read_keys(file.read_bytes(), file.name), {"driver": driver} if driver else {})
    return run_task(task, repo.root, out=repo.out, cache=False, environ={**repo.env, **(environ or {})}, **select)


def added_lines(repo):
    lines = (repo.out / "changes.patch").read_text().splitlines()
    return [line[1:] for line in lines if line.startswith("+") and not line.startswith("+++")]


def correcting(wrong, right, complaint):
    """An editor that writes the `wrong` files until it is told of `complaint`, and then the `right` ones."""

    def script(talk):
        files = right if complaint in talk.prompt else wrong
        if talk.turn == 0:
            return together(*(call("Write", file_path=path, content=text) for path, text in files.items()))
        return answer(files=claims(files) + claims(set(talk.paths) - set(files), "unchanged"), notes="")

    return script


def kinds(result):
    return [attempt.error and attempt.error.kind for attempt in result.subagents]


def test_conventions_touch_only_new_code_and_hold_the_gate(repo, driver):
    repo.change({"a.py": "tmp = 1\nres = 2\n", "notes.txt": "res\n"}, base={"a.py": "tmp = 1\n"})
    script = correcting({"a.py": "count = 1\ntotal = 2\n"}, {"a.py": "tmp = 1\ntotal = 2\n"}, "last attempt")
    with Model(script) as model:
        result = run(repo, "conventions", model.env, driver)
    assert kinds(result) == ["out_of_scope", None]
    assert (states(result), result.passed) == ({"a.py": "edited"}, False)
    assert added_lines(repo) == ["total = 2"]


def test_type_hints_are_kept_only_once_mypy_accepts_them(repo, driver):
    source = "import elsewhere\nimport untyped\n\ndef double{}:\n    return n * 2\n"
    repo.change({"a.py": source.format("(n)")}, base={"untyped.py": "def f(x): ...\n"})
    wrong, right = ({"a.py": source.format(f"(n: int) -> {kind}")} for kind in ("str", "int"))
    with Model(correcting(wrong, right, "Incompatible return value type")) as model:
        result = run(repo, "type-hints", model.env, driver)
    assert kinds(result) == ["check_failed", None]
    assert result.passed
    assert added_lines(repo) == ["def double(n: int) -> int:"]


def test_a_migration_takes_only_users_of_the_old_api_and_leaves_no_import_missing(repo, driver):
    repo.commit({"a.py": "from datetime import datetime\nnow = datetime.utcnow()\n", "b.py": "now = None\n"})
    new = "from datetime import datetime{}\nnow = datetime.now(timezone.utc)\n"
    with Model(correcting({"a.py": new.format("")}, {"a.py": new.format(", timezone")}, "F821")) as model:
        result = run(repo, "api-migration", model.env, driver, everything=True)
    assert kinds(result) == ["check_failed", None]
    assert (states(result), result.passed) == ({"a.py": "edited"}, True)


def test_generated_tests_must_pass_on_the_untouched_module(repo, driver):
    project = '[project]\nname = "shop"\nversion = "1"\n[tool.pytest.ini_options]\npythonpath = ["."]\n'
    module = "def rate():\n    return 20\n"
    repo.change({"tax.py": module}, base={"pyproject.toml": project})
    test = "from tax import rate\n\ndef test_rate():\n    assert rate() == {}\n"
    failing, passing = ({"tests/test_tax.py": test.format(rate)} for rate in (21, 20))
    cheating = {**failing, "tax.py": "def rate():\n    return 21\n"}

    def script(talk):
        # A retry starts from its draft, so the module has to be put back.
        wrong = {**failing, "tax.py": module} if "Edit only the test files" in talk.prompt else cheating
        return correcting(wrong, passing, "assert 20 == 21")(talk)

    with Model(script) as model:
        result = run(repo, "tests", {**model.env, "UV_OFFLINE": "1"}, driver)
    assert kinds(result) == ["check_failed", "check_failed", None]
    assert result.passed
    assert added_lines(repo) == test.format(20).splitlines()


def test_a_security_review_searches_each_concern_and_fails_on_a_hole(repo, driver):
    hole = 'db.execute("SELECT * FROM users WHERE id = " + request.args["id"])'
    repo.change({"app.py": f"{hole}\n"})

    def script(talk):
        if talk.role == "judge":
            return answer(rulings=[{"id": one["id"], "keep": True, "reason": "Real."} for one in talk.candidates])
        finding = {"path": "app.py", "line": 1, "quote": hole, "severity": "high", "message": "SQL injection."}
        return answer(findings=[finding] if "reaches a query" in talk.prompt else [])

    with Model(script) as model:
        result = run(repo, "security-review", model.env, driver)
    assert [talk.role for talk in model.heard] == ["searcher"] * 3 + ["judge"]
    assert [finding.quote for finding in result.findings] == [hole]
    assert (result.passed, result.has_failures) == (False, False)


def test_a_review_by_rules_gives_the_searcher_the_repositorys_own_rules(repo, driver):
    repo.change({"app.py": "print(total)\n"}, base={"AGENTS.md": "Log with the logger, and never print.\n"})

    def script(talk):
        if talk.role == "judge":
            return answer(rulings=[{"id": one["id"], "keep": True, "reason": "Real."} for one in talk.candidates])
        finding = {"path": "app.py", "line": 1, "quote": "print(total)", "severity": "medium", "message": "It prints."}
        return answer(findings=[finding] if "never print" in talk.system + talk.prompt else [])

    with Model(script) as model:
        result = run(repo, "rules", model.env, driver)
    assert [finding.quote for finding in result.findings] == ["print(total)"]
    assert (result.passed, result.has_failures) == (False, False)


def test_the_codemod_needs_no_key_and_passes_once_applied(repo):
    repo.change({"a.py": 'print("{}".format(undefined))\n', "b.py": "b = 1\n"})
    result = run(repo, "codemod")
    assert (states(result), result.passed) == ({"a.py": "edited", "b.py": "unchanged"}, False)

    repo.git("apply", repo.out / "changes.patch")
    assert repo.read("a.py") == b'print(f"{undefined}")\n'
    assert run(repo, "codemod").passed


CODEX = '''\
import json, os, sys

prompt = sys.stdin.read()
keys = sorted(name for name in os.environ if name.endswith("_API_KEY"))
print(json.dumps({"arguments": sys.argv[1:], "prompt": prompt, "keys": keys}))
if "D103" in prompt:
    open("a.py", "w").write('def one():\\n    """Give 1."""\\n    return 1\\n')
'''


def test_codex_gets_the_prompt_and_its_own_key_and_is_not_believed_when_it_does_nothing(repo):
    repo.change({"a.py": "def one():\n    return 1\n"})
    codex = repo.beside / "tools/codex"
    codex.parent.mkdir()
    codex.write_text(f"#!{sys.executable}\n{CODEX}")
    codex.chmod(0o755)
    keys = {"CODEX_API_KEY": "made-up-codex-key", "ANTHROPIC_API_KEY": "made-up-other-key"}

    result = run(repo, "codex", {"PATH": f"{codex.parent}:{repo.env['PATH']}", **keys})

    assert kinds(result) == ["check_failed", None]
    assert result.passed
    first = json.loads((repo.out / f"runs/{result.subagents[0].subagent_id}.log").read_text().splitlines()[0])
    assert first["arguments"][:3] == ["exec", "--sandbox", "workspace-write"]
    assert first["arguments"][-1] == "-"
    assert first["prompt"].startswith("Add a docstring")
    assert '- "a.py"' in first["prompt"]
    assert first["keys"] == ["CODEX_API_KEY"]
