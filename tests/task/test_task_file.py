"""Task files as people save them."""

import codecs
import json

import jsonschema
import pytest
import yaml

from split_merge import SplitMergeError, Task
from split_merge.task.schema import task_schema
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import read_keys

CLEAN = 'kind: edit\nprompt: |\n  Add types.\n  Très bien.\ninclude: ["*.py"]\nmax-turns: 5\nbudget: 5\ntimeout: 120\n'


def load(content, **overrides):
    return build_task(read_keys(content if isinstance(content, bytes) else content.encode(), "hints.yaml"), overrides)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("max-turns", "max_turns"),
        CLEAN.replace("max-turns", "maxTurns"),
        CLEAN.replace("kind: edit", "Kind: Edit"),
        CLEAN.replace('["*.py"]', '"*.py"'),
        CLEAN.replace("budget: 5", "budget: $5"),
        CLEAN.replace("budget: 5", "budget: 5.00 USD"),
        CLEAN.replace("120", "2m"),
        CLEAN + "model:\ncheck: ''\nexclude: []\n",
        f"---\n# A comment\n{CLEAN}...\n",
    ],
)
def test_it_reads_like_the_clean_file(saved):
    assert load(saved) == load(CLEAN)
    assert (load(saved).name, load(saved).include, load(saved).budget) == ("hints", ("*.py",), 5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("wokers: 3", r"hints.yaml:2: 'wokers' is not a key of a task. Did you mean 'workers'\?"),
        ("prompt: again", "hints.yaml:2: prompt is given twice"),
        ("max-turns: 1\nmax_turns: 2", "hints.yaml:3: max_turns is given twice"),
        ("workers: many", "hints.yaml:2: workers: should be a valid integer.*'many'"),
        ("workers: 0", "hints.yaml:2: workers: should be greater than or equal to 1"),
        ("kind: refactor", "hints.yaml:2: kind: should be 'edit', 'review' or 'repair'"),
        ("budget: 1,5", "hints.yaml:2: budget"),
        ("budget: nan", "hints.yaml:2: budget"),
        ("include: *.py", "hints.yaml:2: .*in quotes"),
        ("rules: [auto, !vendor/]", "hints.yaml:.*starts with ! in quotes"),
        ("include:\n  - !old.py", "hints.yaml:3: .*in quotes"),
        ("include: '*.{js,ts}'", "hints.yaml:2: include: gitignore patterns have no braces"),
        ("include: '*.js *.ts'", "several patterns"),
        ("include: 'src\\lib'", "part directories with /"),
        ("exclude:\n\t- a", "hints.yaml:3: .*not tabs"),
        ("check: [mypy, {files}]", "hints.yaml:2: check: .*in quotes"),
        ("check: mypy . && pytest", "hints.yaml:2: check: no shell runs"),
        ("check: mypy 'unclosed", "hints.yaml:2: check: No closing quotation"),
        ("check: mypy --files={files}", "a word of its own"),
        ("contains: '('", "hints.yaml:2: contains: not a regular expression"),
        ("companions: 'tests/{base}.py'", r"hints.yaml:2: companions: \{base\} is not one of"),
        ("companions: '../{name}'", "not a normalised path"),
        ("env: [GITHUB_TOKEN]", "no child may see it"),
        ("env: [A=b]", "names of variables only"),
        ("driver: command", "driver command needs a command"),
        ("command: ruff", "set driver to command"),
        ("kind: review\nverify: pytest", "a review edits nothing; remove verify"),
        ("agents: {critic: a.md}", "hints.yaml:2: agents"),
        ("kind:\N{NO-BREAK SPACE}edit\nworkers: 3", "no-break spaces"),
        ("```", "hints.yaml:2: .*Markdown fence"),
        ("verify: mypy {files}", "verify runs on the whole tree, so it has no {files}"),
        ("setup: make\ncheck: make\nworkspace: sparse", "check would run without it"),
        ("name: a/b", "hints.yaml:2: name"),
        ("---\nprompt: second", "hints.yaml:2: .*another document"),
    ],
)
def test_a_mistake_is_named_with_its_line(line, message):
    with pytest.raises(SplitMergeError, match=message):
        load(f"prompt: Do it.\n{line}\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there is no prompt"),
        ("Just do it.", "hints.yaml:1: expected lines of the form"),
        ("prompt: Très bien".encode("cp1252"), "hints.yaml:1: .*UTF-8"),
        ("prompt: " + "x" * 300_000, "over 256,000 bytes"),
        ("prompt: " + "[" * 100_000, "nested more than 20 deep"),
        ("prompt: &a [*a]", "nested more than 20 deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(15)), "20,000 values"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_task_or_is_past_a_limit_is_refused(content, message):
    with pytest.raises(SplitMergeError, match=message):
        load(content)


def test_words_that_yaml_would_convert_stay_words():
    task = load("prompt: no\nname: 1.10\ncheck: true\nverify: [sleep, 010]\njudge: no\n")
    assert (task.prompt, task.name, task.check, task.verify, task.judge) == (
        "no",
        "1.10",
        ("true",),
        ("sleep", "010"),
        False,
    )


def test_flags_override_the_file_and_may_hold_several_values():
    task = load(CLEAN, include="*.js, *.ts\n./lib", agents="editor=a.md")
    assert (task.include, task.agents, task.max_turns) == (("*.js", "*.ts", "/lib"), {"editor": "a.md"}, 5)


def test_defaults_follow_the_kind_and_the_driver():
    review, checked = Task(prompt="x", kind="review"), Task(prompt="x", check="mypy")
    assert (review.scope, review.fail_on, review.workspace) == ("lines", ("findings",), "sparse")
    assert (checked.scope, checked.fail_on, checked.workspace) == ("files", ("failure",), "full")


def test_the_schema_takes_what_the_product_takes_and_no_unknown_key():
    validator = jsonschema.Draft202012Validator(json.loads(task_schema()))
    assert validator.is_valid(yaml.safe_load(CLEAN + "exclude: vendor/\ncheck: mypy {files}\nfail-on: edits\n"))
    assert not validator.is_valid({"wokers": 3})
    assert not validator.is_valid({"fail-on": "typos"})
