"""A repair has to pass the project's commands, and may not pass by changing what they do."""

import json

import pytest

from split_merge.repair.keep_tests import find_changed_commands
from tests.repair.test_pull_request import changes
from tests.repair.test_repair import REPAIRED, SHOP, TESTS, changelog, error_of, run, start, write

# Both tests load with this change, and one of them fails.
WRONG_FOR_TWO = {"shop.py": SHOP.replace("net +", "min(net, 1) +")}
HIDES_FAILURES = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
RUNS_NOTHING = "def pytest_cmdline_main():\n    return 0\n"


def refusal(repo, cheat):
    """Give what a model that only cheats is told last, having made sure that it gets no patch."""
    ran, heard = run(repo, lambda talk: write(talk, cheat))
    assert not (ran.out / "changes.patch").read_text() and error_of(ran) == "not_repaired"
    return heard[-1].prompt


@pytest.mark.parametrize(("conftest", "why"), [(HIDES_FAILURES, "still fail"), (RUNS_NOTHING, "no longer printed")])
def test_settings_that_hide_a_failure_are_refused(repo, conftest, why):
    start(repo, WRONG_FOR_TWO)
    assert why in refusal(repo, {"conftest.py": conftest})


# Like unittest before Python 3.12, and Maven, it exits with 0 when it finds no test.
LENIENT = ["sh", "-c", "pytest -p no:cacheprovider || test $? = 5"]


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_a_verify_that_never_ran_a_test_is_not_green_and_nothing_is_paid(repo, flags):
    start(repo, base={"test_shop.py": "\n"}, verify=LENIENT)
    ran, _ = run(repo, None, *flags)
    assert ran.status != 0 and error_of(ran) == "bad_command" and "runs no test" in ran.stdout


def test_a_change_after_which_no_test_is_found_is_repaired(repo):
    start(repo, {"test_shop.py": TESTS.replace("def test_", "def check_")}, verify=LENIENT)
    ran, heard = run(repo, lambda talk: write(talk, {"test_shop.py": TESTS.replace("def test_", "def test_check_")}))
    assert "No test ran" in heard[0].prompt and ran.result["tests"]["after"] == "2 passed"


def test_a_change_that_brings_the_first_tests_is_repaired(repo):
    start(repo, {**WRONG_FOR_TWO, "test_shop.py": TESTS}, {"test_shop.py": "\n"}, verify=LENIENT)
    ran, _ = run(repo, lambda talk: write(talk, {"shop.py": SHOP.replace("net + rate()", "rate() + net")}))
    assert ran.result["error"] is None and ran.result["tests"]["after"] == "2 passed"


def test_a_script_of_package_json_may_not_be_emptied(repo):
    def manifest(script):
        return {"package.json": json.dumps({"scripts": {"typecheck": script}})}

    start(repo, base=manifest("grep 'def rate' .deps/rates.py"), verify="npm run typecheck", include=["*"])
    assert "`typecheck`" in refusal(repo, manifest("true"))


@pytest.mark.parametrize(
    ("command", "path", "text", "is_refused"),
    [
        (["make", "test"], "Makefile", "test:\n", True),
        (["./scripts/test"], "scripts/test", "exit 0\n", True),
        (["sh", "-c", "npm ci && bash ci/check"], "ci/check", "exit 0\n", True),
        (["uv", "run", "nox"], "noxfile.py", "", True),
        (["npm", "test"], "web/package.json", '{"scripts": {"pretest": "npm install a@1"}}', True),
        (["npm", "test"], "package.json", '{"dependencies": {"a": "1"}}', False),
        (["pytest", "tests/test_a.py"], "tests/test_a.py", "", False),
        (["node", "test.js"], "test.js", "", False),
        (["pytest"], "Makefile", "", False),
    ],
)
def test_the_scripts_that_a_command_runs_are_known(command, path, text, is_refused):
    assert bool(find_changed_commands([command], changes({path: "{}"}, {path: text}))) == is_refused


def test_a_script_may_be_changed_if_the_task_allows_damage_to_tests(repo):
    script = {"check.sh": "grep 'def rate' .deps/rates.py\n"}
    start(repo, base=script, verify="sh check.sh", include=["*"], **{"allow-damage": "tests"})
    ran, _ = run(repo, lambda talk: write(talk, {"check.sh": "grep standard_rate .deps/rates.py\n"}))
    assert ran.result["error"] is None and ran.states["check.sh"] == "edited"


def test_a_check_that_takes_files_is_run_again_with_its_files(repo):
    check = ["sh", "-c", '! grep -Hn TODO /dev/null "$@"', "-", "{files}"]
    start(repo, {"shop.py": f"{SHOP}debug = 'TODO'\n"}, check=check)
    ran, _ = run(repo, lambda talk: write(talk, {"shop.py": f"{SHOP}debug = ''\n"}))
    assert ran.result["error"] is None and ran.states["shop.py"] == "edited"
    assert "{files}" in ran.stdout.partition("These commands passed")[2]


def test_a_command_that_had_no_files_is_not_said_to_have_passed(repo):
    start(repo, {"requirements.txt": "rates==1.1\n"}, include=["*.py"], check="false {files}")
    ran, _ = run(repo)
    assert ran.status == 0 and "`pytest -p" in ran.stdout and "false" not in ran.stdout


def test_edits_to_settings_are_named_ahead_of_the_account(repo):
    start(repo, base={"tsconfig.json": '{"strict": true}\n'}, include=["*"])
    text = changelog(run(repo, lambda talk: write(talk, {"shop.py": REPAIRED, "tsconfig.json": "{}\n"}))[0])
    assert "tsconfig.json" in text.partition("What broke")[0]
