"""A list under a command's key is one command or several, and never a guess between the two."""

import json
import re

import pytest

from split_merge import SplitMergeError, Task
from split_merge.model.spelling import stored_commands
from split_merge.task.task_file import command_list_warnings
from split_merge.task.yaml_file import read_keys
from tests.support.agents import APPEND
from tests.task.test_task_file import load

KEYS = ["before", "setup", "find", "fix", "check", "no-new-errors", "verify"]


def read(text, key="verify"):
    return [" ".join(command) for command in load(f"prompt: Do it.\n{key}: {text}\n").commands(key)]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(
    "items",
    [
        ["./lint.sh", "./test.sh --all"],
        ["./lint.sh", "./test.sh"],
        ["./lint", "./test"],
        ["./lint.sh", "mytool"],
        ["ci/lint.py", "tools/mine"],
        ["ci/lint.py", "ci/test.py"],
        ["mypy", "pytest"],
        ["mypy", "pytest -q"],
        ["make", "scripts/test"],
        ["./lint.sh", "npm test"],
        ["./lint.sh", "mine", "bin/rspec"],
    ],
    ids=" and ".join,
)
def test_a_list_that_reads_both_ways_is_refused_with_a_working_form_of_each(key, items):
    with pytest.raises(
        SplitMergeError, match=f"hints.yaml:2: {key}: this list could be one command or several"
    ) as error:
        read(json.dumps(items), key)
    several, one = re.findall(r"write (\[\[.*?\]\])", str(error.value))

    assert (read(several, key), read(one, key)) == (items, [" ".join(items)])


@pytest.mark.parametrize(
    "text",
    [
        "[npm, test]",
        "[uv, run, pytest]",
        "[sh, ./test.sh]",
        "[python, scripts/check.py, all]",
        "[./gradlew, test]",
        "[[./test.sh, unit]]",
        "./test.sh unit",
        "[./test.sh, --only, unit]",
        "[node_modules/.bin/eslint, src]",
        "[pytest, tests/unit]",
        "[mypy, .]",
        "[go, test, ./...]",
        "[make, lint, test]",
        "[pytest, -k, a and b]",
        "[sh, -c, ./lint.sh && ./test.sh]",
        "[/opt/My Tools/lint, --all]",
        "./lint.sh ./test.sh",
        "'[ -f built ]'",
        "\n  uv run\n  pytest -q",
        ">\n  pytest -q\n  tests/unit",
    ],
)
def test_one_command_is_one(text):
    assert len(read(text)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "[./lint.sh --all, ./test.sh]",
        "[./lint.sh src, ./test.sh]",
        "[ruff check, pytest]",
        "[[./lint.sh], ./test.sh]",
        "|\n  ./lint.sh\n  ./test.sh",
    ],
)
def test_two_commands_are_two(text):
    assert len(read(text)) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[npm, test, npm run lint]", "one command or several"),
        ("[./lint.sh, --fix, src, ./test.sh --all]", "mixes words and whole lines"),
        ("\n  ./lint.sh\n  ./test.sh", "YAML joins these lines"),
        (">\n  ruff check --fix\n  pytest", "YAML joins these lines"),
    ],
)
def test_a_second_command_never_becomes_arguments(text, said):
    with pytest.raises(SplitMergeError, match=said):
        read(text)


@pytest.mark.parametrize(
    "given", ["[./lint.sh, ./test.sh]", '["./lint.sh"]', "./lint.sh --fix, ./test.sh", "- ./lint.sh\n- ./test.sh"]
)
def test_a_list_in_a_flag_or_an_input_is_refused(given):
    with pytest.raises(SplitMergeError, match=r"verify: .* on a line of its own"):
        load("prompt: Do it.", verify=given)


def test_one_command_that_looks_like_two_survives_being_stored():
    task = Task(prompt="Do it.", verify="./run.sh ./test.sh")

    assert Task.model_validate_json(task.model_dump_json()) == task
    assert Task(prompt="Do it.", verify=stored_commands(["./run.sh", "./test.sh"])) == task


@pytest.mark.parametrize(
    ("key", "first", "status"),
    [("check", "false", 1), ("check", "true", 0), ("check", "mylint", 2), ("before", "false", 2)],
    ids=["it fails", "it ignores its argument", "it is missing", "it fails before the run starts"],
)
def test_a_run_says_that_a_list_of_unknown_programs_is_one_command(repo, key, first, status):
    repo.change({"a.py": "a\n"})
    task = repo.task_file(driver="command", command=APPEND, **{key: [first, "mytest"]})

    ran = repo.cli("run", *task)

    assert ran.status == status
    assert f"{key}: this list is read as the one command `{first} mytest`" in ran.stderr
    assert f"write `{key}: [[{first}], [mytest]]`" in ran.stderr


@pytest.mark.parametrize("text", ["[npm, test]", "[make, lint]", "[mylint, --all]", "mylint all", "[[mylint], [mine]]"])
def test_a_command_that_reads_one_way_gets_no_warning(text):
    assert not list(command_list_warnings(read_keys(f"check: {text}".encode(), "task.yml"), ()))
