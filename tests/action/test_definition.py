"""What actionlint and zizmor let pass in `action.yml`, and in the workflows that use it."""

import re
import subprocess

import pytest
import yaml

from split_merge.model.task import KEYS
from split_merge.task.task_file import build_task
from tests.support.act import program
from tests.support.repo import PROJECT

TEXT = (PROJECT / "action.yml").read_text()
ACTION = yaml.safe_load(TEXT)
STEPS = ACTION["runs"]["steps"]
EXAMPLES = sorted((PROJECT / "examples").glob("**/workflows/*.yml"))


def test_every_expression_names_something_that_exists(job_for):
    job = job_for()
    outputs = {
        "uv": {"uv-path"},
        "install": {"home"},
        "prepare": job.prepare().outputs.keys(),
        "work": job.use(step="run").outputs
        | job.use(step="plan").outputs
        | job.use(step="run", workers="many").outputs,
    }

    assert outputs.keys() == {step["id"] for step in STEPS if "id" in step}
    assert set(re.findall(r"steps\.([\w-]+)", TEXT)) == outputs.keys()
    assert set(re.findall(r"steps\.([\w-]+)\.outputs\.([\w-]+)", TEXT)) == {
        (step, name) for step, names in outputs.items() for name in names
    }
    assert set(re.findall(r"\binputs\.([\w-]+)", TEXT)) <= ACTION["inputs"].keys()
    assert not re.search(r"\b(secrets|vars|needs)\.\w", TEXT), "A composite action has no such context."


def test_scripts_pass_shellcheck_and_take_their_values_from_the_environment():
    scripts = "\n".join(f"(\n{step['run']}\n)" for step in STEPS if "run" in step)
    shellcheck = [program("shellcheck"), "--shell=bash", "-", *PROJECT.glob("src/split_merge/action/*.sh")]

    checked = subprocess.run(shellcheck, input=f"set -e\n{scripts}", capture_output=True, text=True)

    assert checked.returncode == 0, checked.stdout
    assert "${{" not in scripts


def test_it_nests_only_githubs_own_actions_which_an_organisations_allow_list_admits():
    assert {step["uses"].partition("/")[0] for step in STEPS if "uses" in step} == {"actions"}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: str(path.relative_to(PROJECT / "examples")))
def test_an_example_uses_real_inputs_and_outputs_and_cannot_be_skipped_into_green(example):
    workflow = yaml.safe_load(example.read_text())
    jobs, events = workflow["jobs"], workflow[True]
    uses = [step for job in jobs.values() for step in job["steps"] if step.get("uses") == "org/split-merge-action@v1"]

    assert uses
    for inputs in (step.get("with", {}) for step in uses):
        assert inputs.keys() <= ACTION["inputs"].keys()
        literal = {key: str(value) for key, value in inputs.items() if key in KEYS and "${{" not in str(value)}
        build_task(None, {"prompt": "Do it."} | literal)
    assert set(re.findall(r"steps\.[\w-]+\.outputs\.([\w-]+)", example.read_text())) <= ACTION["outputs"].keys()
    *_, last = jobs.values()
    condition = last.get("if", "")
    if "needs" in last:
        assert "always()" in condition
    if "pull_request" in events:
        # A draft or a closed pull request may be neither by the time that its event is served.
        lasting = {"github.event.pull_request.merged_at", "github.event.pull_request.user.login"}
        assert set(re.findall(r"github\.[\w.]+", condition)) <= lasting
