"""A repair has to pass the project's commands, and may not pass by changing what they do."""

import json

import pytest

from tests.repair.test_repair import REPAIRED, SHOP, changelog, error_of, run, start, write

# Both tests load with this change, and one of them fails.
WRONG_FOR_TWO = {"shop.py": SHOP.replace("net +", "min(net, 1) +")}
HIDES_FAILURES = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
RUNS_NOTHING = "def pytest_cmdline_main():\n    return 0\n"


def refusal(repo, cheat):
    ran, _ = run(repo, lambda talk: write(talk, cheat))
    assert not (ran.out / "changes.patch").read_text() and error_of(ran) == "not_repaired"
    return ran.result["error"]["message"]


@pytest.mark.parametrize(("conftest", "why"), [(HIDES_FAILURES, "still fail"), (RUNS_NOTHING, "no longer printed")])
def test_settings_that_hide_a_failure_are_refused(repo, conftest, why):
    start(repo, WRONG_FOR_TWO)
    assert why in refusal(repo, {"conftest.py": conftest})


def test_a_script_of_package_json_may_not_be_emptied(repo):
    def manifest(script):
        return {"package.json": json.dumps({"scripts": {"typecheck": script}})}

    start(repo, base=manifest("grep 'def rate' .deps/rates.py"), verify="npm run typecheck", include=["*"])
    assert "`typecheck`" in refusal(repo, manifest("true"))


def test_a_check_that_takes_files_is_run_again_with_its_files(repo):
    check = ["sh", "-c", '! grep -Hn TODO /dev/null "$@"', "-", "{files}"]
    start(repo, {"shop.py": f"{SHOP}debug = 'TODO'\n"}, check=check)
    ran, _ = run(repo, lambda talk: write(talk, {"shop.py": f"{SHOP}debug = ''\n"}))
    assert ran.result["error"] is None and ran.states["shop.py"] == "edited"


def test_a_command_that_had_no_files_is_not_said_to_have_passed(repo):
    start(repo, {"requirements.txt": "rates==1.1\n"}, include=["*.py"], check="false {files}")
    ran, _ = run(repo)
    assert ran.status == 0 and "`pytest -p" in ran.stdout and "false" not in ran.stdout


def test_edits_to_settings_are_named_ahead_of_the_account(repo):
    start(repo, base={"tsconfig.json": '{"strict": true}\n'}, include=["*"])
    text = changelog(run(repo, lambda talk: write(talk, {"shop.py": REPAIRED, "tsconfig.json": "{}\n"}))[0])
    assert "tsconfig.json" in text.partition("What broke")[0]
