"""`setup`, `check` and `verify`."""

import json
import shutil
import sys
from collections import Counter

import pytest

from tests.support.agents import honest, numbered_files, write_and_report, writing
from tests.support.repo import states
from tests.support.runs import sh, sharded


def rejecting(word):
    return ["sh", "-c", f"! grep -r {word} --include=*.py ."]


def test_the_output_of_check_is_the_feedback_for_the_retry(repo):
    repo.change({"a.py": "a\n"})

    async def driver(assignment):
        return write_and_report(
            assignment, {"a.py": b"good\n" if "a.py:bad" in (assignment.feedback or "") else b"bad\n"}
        )

    result = repo.run(driver, check=["sh", "-c", '! grep -H bad "$@"', "-", "{files}"])

    assert [attempt.error and attempt.error.kind for attempt in result.subagents] == ["check_failed", None]
    assert result.passed


def test_a_file_left_unchanged_must_pass_the_check_too(repo):
    repo.change({"a.py": "bad\n"})
    assert states(repo.run(writing({}), check=rejecting("bad"), retries=0)) == {"a.py": "check_failed"}


def test_a_check_that_passes_by_fixing_the_file_has_not_passed_the_edit(repo):
    repo.change({"a.py": "a\n"})
    result = repo.run(honest, check=["sh", "-c", "echo fixed > a.py"], retries=0)
    assert "changed the files that it was to test" in result.files[0].message


@pytest.mark.parametrize("key", ["fix", "check", "no-new-errors", "find", "verify"])
def test_a_failed_file_names_the_check_that_failed_once(repo, key):
    repo.change({"a.py": "old\n"})
    command = "grep -Hn -e old -e bad {files}" if key == "find" else rejecting("bad")

    result = repo.run(writing({"a.py": b"bad\n"}), retries=0, **{key.replace("-", "_"): command})

    assert result.files[0].message.startswith(f"`{key}`")
    assert result.files[0].message.count(f"`{key}`") == 1


def test_a_check_that_hangs_fails(repo):
    repo.change({"a.py": "a\n"})
    assert "ran for more than 0.5 s" in repo.run(honest, check="sleep 60", timeout=0.5, retries=0).files[0].message


def test_verify_keeps_only_a_set_that_passed_together(repo):
    repo.change(numbered_files(8, directories=1))
    contents = {**dict.fromkeys(numbered_files(8, 1), b"fine\n"), "d0/f01.py": b"left\n", "d0/f06.py": b"right\n"}

    result = repo.run(writing(contents), verify=["sh", "-c", "! (grep -rq left d0 && grep -rq right d0 && echo clash)"])

    assert {path for path, state in states(result).items() if state != "edited"} == {"d0/f06.py"}
    assert (result.files[6].reason, result.files[6].message) == (
        "verify_failed",
        "`verify`: sh exited with status 1:\nclash",
    )
    assert result.failed_subagents == (result.files[6].subagent_id,)
    assert b"right" not in (repo.out / "changes.patch").read_bytes()


def test_a_tree_that_fails_without_edits_is_not_blamed_on_them(repo):
    repo.change({"a.py": "a\n"})
    result = repo.run(honest, verify="false")
    assert (result.error.kind, states(result), result.edited) == ("baseline_failed", {"a.py": "baseline_failed"}, [])


def test_edits_may_mend_a_tree_that_fails_without_them(repo):
    repo.change({"a.py": "bad\n"})
    assert repo.run(writing({"a.py": b"good\n"}), verify=rejecting("bad")).passed


def test_the_search_for_edits_that_verify_accepts_ends_when_it_keeps_finding_none(repo):
    repo.change(numbered_files(200))
    count = repo.beside / "count"

    result = repo.run(honest, verify=["sh", "-c", f"echo >> {count}; ! grep -rq done d?"], workers=1, retries=0)

    assert len(count.read_text()) < 45
    assert Counter(states(result).values()) == {"verify_failed": 200}


def test_no_check_gets_a_model_key_or_a_token_even_when_the_task_passes_one_on(repo):
    repo.change({"a.py": "a\n"})
    environ = {
        "OPENAI_API_KEY": "made-up-one",
        "ANTHROPIC_API_KEY": "made-up-two",
        "GITHUB_TOKEN": "made-up-3",
        "MODE": "x",
    }
    dump = ["sh", "-c", f"env >> {repo.beside}/seen"]
    repo.run(
        honest,
        setup=dump,
        check=dump,
        verify=dump,
        env=["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MODE"],
        environ=environ,
    )
    seen = (repo.beside / "seen").read_text()
    assert (seen.count("MODE=x"), seen.count("made-up")) == (6, 0)


def test_setup_runs_once_a_workspace_and_for_the_final_pass_and_what_it_installs_is_nobodys_edit(repo):
    repo.change(numbered_files(4))
    setup = ["sh", "-c", f"echo >> {repo.beside}/count; mkdir deps; touch deps/x"]
    check = ["sh", "-c", "test -e deps/x && test ! -e litter && touch litter"]
    result = repo.run(honest, setup=setup, check=check, workers=1, bucket_files=1)
    assert result.passed
    assert len((repo.beside / "count").read_text()) == 2


def test_a_failing_setup_ends_the_run(repo):
    repo.change(numbered_files(4))
    result = repo.run(honest, setup="false", check="true", workers=1, bucket_files=1)
    assert (result.error.kind, result.exit_status, len(result.subagents)) == ("setup_failed", 2, 1)


# A build backend of a few lines, so that a real installer can make an editable install without a network.
BACKEND = """
import os, zipfile
def build_editable(directory, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(os.path.join(directory, "shop-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("shop.pth", os.path.abspath("src"))
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n")
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return "shop-1-py3-none-any.whl"
"""
PYPROJECT = """
project = {name = "shop", version = "1", requires-python = ">=3.11"}
build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
"""


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_checks_import_the_edited_code_of_an_editable_python_project(repo):
    project = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, ".gitignore": ".venv\nuv.lock\n__pycache__\n"}
    repo.change({"src/shop.py": "PRICE = 1\n"}, base=project)
    setup = ["uv", "sync", "--offline", "--quiet", "--python", sys.executable]
    repo.call(*setup)
    activated = {"PATH": f"{repo.root}/.venv/bin:{repo.env['PATH']}"}
    test = ["python", "-c", "import shop; assert shop.PRICE < 5"]

    def run(price, **keys):
        return repo.run(writing({"src/shop.py": b"PRICE = %d\n" % price}), environ=activated, retries=0, **keys)

    assert run(2, setup=setup, check=test, verify=test).passed
    assert states(run(9, setup=setup, check=test)) == {"src/shop.py": "check_failed"}
    assert states(run(9, setup=setup, verify=test)) == {"src/shop.py": "verify_failed"}
    assert states(run(9, check=test)) == {"src/shop.py": "check_failed"}
    assert run(2, check=test).passed


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_checks_load_the_edited_code_of_an_npm_workspace(repo):
    project = {
        "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
        "packages/lib/package.json": json.dumps({"name": "lib", "version": "1.0.0"}),
        "packages/app/package.json": json.dumps({"name": "app", "version": "1.0.0", "dependencies": {"lib": "1.0.0"}}),
        "packages/app/test.js": "process.exit(require('lib').price < 5 ? 0 : 1)\n",
        ".gitignore": "node_modules\npackage-lock.json\n",
    }
    repo.change({"packages/lib/index.js": "exports.price = 1\n"}, base=project)
    setup = ["npm", "install", "--offline", "--no-audit", "--no-fund", "--no-update-notifier"]
    repo.call(*setup)
    test = "node packages/app/test.js"

    async def driver(assignment):
        return write_and_report(
            assignment, {assignment.paths[0]: b"exports.price = %d\n" % (2 if assignment.feedback else 9)}
        )

    checked = repo.run(driver, setup=setup, check=test, verify=test)
    assert [attempt.status for attempt in checked.subagents] == ["failed", "ok"]
    assert checked.passed
    assert states(repo.run(driver, setup=setup, verify=test, retries=0)) == {"packages/lib/index.js": "verify_failed"}


def test_verify_does_not_see_what_a_subagent_slipped_into_the_installation(repo):
    repo.change({"a.py": "a\n"})
    command = ["sh", "-c", "echo needs >> a.py; touch deps/helper"]
    verify = ["sh", "-c", "! grep needs a.py || test -e deps/helper"]
    result = repo.run(driver="command", command=command, setup=["sh", "-c", "mkdir deps; touch deps/x"], verify=verify)
    assert states(result) == {"a.py": "verify_failed"}


def test_one_flaky_failure_of_verify_costs_no_edit(repo):
    repo.change(numbered_files(2))
    once = repo.beside / "failed"
    assert repo.run(honest, verify=["sh", "-c", f"test -e {once} || ! touch {once}"]).passed


def test_edits_that_verify_never_saw_are_not_passed_off_as_tested(repo):
    repo.change(numbered_files(2))

    async def driver(assignment):
        return await honest(assignment) if assignment.subagent_id == "worker-0" else {"error": {"kind": "auth"}}

    result = repo.run(driver, verify="true", workers=1, bucket_files=1)

    assert "before `verify` had passed" in result.notices[0]
    assert "`verify` has not passed them" in repo.cli("apply", repo.out, "--partial").stdout


@pytest.mark.parametrize("key", ["fix", "check", "no-new-errors", "find"])
def test_a_file_that_a_shard_withdrew_names_the_check_in_the_merged_result_too(repo, key):
    repo.change({"a.py": "old\n"})
    command = "grep -Hn -e old -e bad {files}" if key == "find" else rejecting("bad")
    driver, keys = writing({"a.py": b"bad\n"}), {"retries": 0, key.replace("-", "_"): command}

    whole, merged = repo.run(driver, **keys), sharded(repo, driver, **keys)

    assert merged.files[0].message.startswith(f"`{key}`")
    assert merged.files[0].message == whole.files[0].message


def test_the_log_says_that_a_check_failed_before_a_repair_starts(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})
    clash = sh("! (grep -q done a.py && grep -q done b.py)")
    task = repo.task_file(driver="command", command=sh('for f; do echo done >> "$f"; done', "{files}"), verify=clash)

    log = repo.cli("run", *task, "--no-cache").stderr

    assert log.index("`verify` fails. Repairing 1 file.") < log.index("repair-0")
    assert "Running verify with the edits of only 1 file." in log
    assert "Running verify with all the edits again." in log and "only 2 files" not in log
