"""What `prepare` tells the steps of `action.yml`, and the inputs that it refuses."""

import pytest

from tests.support import github_events

CLAUDE = {"driver": "claude", "command": None}


@pytest.mark.parametrize(
    ("inputs", "extra", "switches", "download", "upload"),
    [
        ({}, "claude", "restore-cache save-cache", "", "split-merge"),
        ({"driver": "api", "model": "openai:any"}, "api", "restore-cache save-cache", "", "split-merge"),
        ({"cache": "False", "driver": "command", "command": "true", "name": "a"}, "", "", "", "split-merge-a"),
        ({"step": "plan"}, "", "restore-cache", "", ""),
        ({"step": "run", "shard": "2/3"}, "claude", "restore-cache upload-needed", "", "split-merge@shard-2"),
        ({"step": "merge"}, "", "restore-cache save-cache upload-needed", "split-merge@shard-*", "split-merge"),
        ({"step": "publish", "config": ".github/types.yml"}, "", "", "split-merge-types", ""),
        ({"config": "none.yml"}, "", "", "", "split-merge-none"),
    ],
)
def test_each_step_asks_only_for_what_it_needs(job_for, inputs, extra, switches, download, upload):
    outputs = job_for(**CLAUDE).prepare(**inputs).outputs

    assert {name for name, value in outputs.items() if value == "true"} == set(switches.split())
    assert (outputs["extra"], outputs["download"], outputs["upload"]) == (extra, download, upload)


@pytest.mark.parametrize(
    ("keys", "variables", "saves", "warns"),
    [(CLAUDE, {}, "false", True), ({}, {}, "false", False), (CLAUDE, {"ACTIONS_CACHE_MODE": "write"}, "true", False)],
)
def test_a_read_only_cache_is_not_saved_and_the_loss_of_paid_work_is_warned_of(job_for, keys, variables, saves, warns):
    job = job_for(**keys)
    job.on("pull_request_target", github_events.pull_request(job.github, job.number))
    job.env |= variables

    step = job.prepare()

    assert (step.outputs["restore-cache"], step.outputs["save-cache"]) == ("true", saves)
    assert ("::warning::The Actions cache is read-only" in step.log) == warns


def test_a_task_restores_its_own_caches_and_not_those_of_a_longer_name(job_for):
    job = job_for()
    first, second, other = (job.prepare(name=name).outputs for name in ("a", "a", "a-b"))

    assert first["cache-key"] != second["cache-key"]
    assert first["cache-dir"] == second["cache-dir"] != other["cache-dir"]
    assert first["cache-key"].startswith(second["cache-prefix"])
    assert not other["cache-key"].startswith(first["cache-prefix"])


def test_a_fork_never_writes_the_cache_of_the_default_branch(job_for):
    job = job_for(fork=True, forks="run")
    job.on("pull_request_target", github_events.pull_request(job.github, job.number))
    job.env["ACTIONS_CACHE_MODE"] = "write"

    assert job.prepare().outputs["save-cache"] == "false"


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({"fial_on": "edits"}, "'fial-on' is not an input. Did you mean 'fail-on'?"),
        ({"step": "pubish"}, "Did you mean 'publish'?"),
        ({"shard": "1/2"}, "Set `step` to run."),
        ({"step": "run", "shard": "3/2"}, "shard: '3/2' is not I/N"),
        ({"step": "plan", "shards": "0"}, "shards: '0' is not a whole number"),
        ({"step": "publish", "run_id": "$(id)"}, "is not the number of a workflow run"),
        ({"all": "yes"}, "all: 'yes' is neither true nor false"),
        ({"workers": "many"}, "workers: should be a valid integer"),
        ({"config": "none.yml"}, "none.yml is not on the base branch"),
        ({"working_directory": "nowhere"}, "nowhere is not a directory"),
    ],
)
def test_a_bad_input_is_named_in_an_annotation_and_the_summary(job_for, inputs, complaint):
    job = job_for()
    step = job.prepare(**inputs)
    step = step if step.status else job.use(**inputs)

    assert step.status == 2
    assert any(line.startswith("::error ") and complaint in line for line in step.log.splitlines())
    assert complaint in step.summary
    assert step.outputs.get("passed") != "true"


def test_the_task_is_read_before_its_drivers_extra_is_installed(job_for):
    job = job_for(driver="api", model="openai:any", command=None)
    absent = "import sys; sys.modules.update(dict.fromkeys(['pydantic_ai', 'genai_prices', 'anthropic', 'openai']))"
    job.launcher = ["-c", f"{absent}; import runpy; runpy.run_module('split_merge.action', run_name='__main__')"]

    assert job.prepare().outputs["extra"] == "api"
