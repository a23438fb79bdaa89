"""Every command, task, workflow, program and link in the docs is run or linted."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from typing import get_args

import click
import pytest
import yaml

from split_merge.cli import options
from split_merge.cli.main import cli
from split_merge.model.errors import ErrorKind
from split_merge.model.finding import Candidate
from split_merge.model.result import Attempt, FileResult, Result, SkipReason
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import read_keys
from tests.support.act import program
from tests.support.repo import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())]


COMMANDS = [line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines() if line.strip()]
WORKFLOWS = [block for block in blocks("yaml") if "jobs:" in block]


def parse(arguments):
    """Have the real parser and the task model read a command line, without running it."""
    command = cli.get_command(click.Context(cli), arguments[0])
    overrides = options.read_options({}, command.make_context(arguments[0], arguments[1:]).params).keys
    return build_task(None, {"prompt": "From the file.", **overrides})


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_is_one_that_exists(line):
    words = shlex.split(line, comments=True)
    match words[2:] if words[:2] == ["uv", "run"] else words:
        case ["split-merge", *arguments] | ["claude", "mcp", "add", _, "--", "split-merge", *arguments]:
            assert parse(arguments)
        case ["python", "-m", module, *_]:
            assert find_spec(module)
        case ["bash", path] | ["python", path, *_] | ["pytest", path]:
            assert (PROJECT / path).exists()
        case ["uv", "tool", "install", "mypy"]:
            assert find_spec("mypy")
        case ["uv", "tool", "install", requirement]:
            project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
            name, extras = re.match(r"(.+)\[(.+)\] @ git\+https://", requirement).groups()
            assert name == project["name"]
            assert project["optional-dependencies"].keys() >= set(extras.split(","))
        case other:
            assert other == ["pytest"]


def test_the_readmes_first_command_does_the_main_job_with_no_key(repo):
    shutil.copytree(PROJECT / "examples/quickstart", repo.root / "examples/quickstart")
    repo.commit()

    ran = repo.cli(*shlex.split(COMMANDS[0].removeprefix("uv run split-merge")))

    assert ran.status == 0
    assert "edits to 3 files are proposed" in ran.stdout
    assert "+    def dearest(self) -> str | None:" in ran.stdout


@pytest.mark.parametrize("block", [block for block in blocks("yaml") if block not in WORKFLOWS])
def test_a_task_loads(block):
    assert build_task(read_keys(block, "task.yml"), {}).prompt


@pytest.mark.parametrize("block", WORKFLOWS)
def test_a_workflow_passes_actionlint_and_gives_only_real_inputs(block):
    inputs = yaml.safe_load((PROJECT / "action.yml").read_text())["inputs"]
    steps = [step for job in yaml.safe_load(block)["jobs"].values() for step in job["steps"]]
    (ours,) = (step for step in steps if step["uses"] == "org/split-merge-action@v1")
    assert ours["with"].keys() <= inputs.keys()
    linted = subprocess.run([program("actionlint"), "-"], input=block, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.parametrize("block", blocks("python"), ids=lambda block: block.split("\n")[0])
def test_a_program_runs(repo, block):
    repo.commit({"a.py": "x=1\n"})
    assert "Traceback" not in repo.call(sys.executable, "-c", block)


def test_the_examples_of_the_protocol_are_json():
    assert all("subagent_id" in json.loads(block) for block in blocks("json"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("running.md", get_args(ErrorKind)),
        ("results.md", get_args(SkipReason)),
        ("results.md", [*Result.model_fields, *Result.model_computed_fields]),
        ("results.md", [*FileResult.model_fields, *Attempt.model_fields, *Candidate.model_fields]),
    ],
)
def test_every_error_kind_and_field_is_documented(page, names):
    text = (PROJECT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []
