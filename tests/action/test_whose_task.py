"""Which task a job follows when the base's cannot run, and whom it blames when one does not load."""

import json

import pytest

from tests.support.agents import APPEND
from tests.support.model import Model, editor, refuse

TASK = ".github/split-merge.yml"
SOUND = {"prompt": "Do it.", "driver": "command", "command": APPEND, "include": "*.py"}
MEND = {TASK: json.dumps(SOUND), "a.py": "a\n"}
OWN = "this pull request changes it, so its own was used"


def comment(job):
    (only,) = job.github.comments
    return only["body"]


def test_a_pull_request_that_mends_a_missing_program_gets_through_also_in_shards(job_for):
    job = job_for(MEND, check="no-such-linter")

    assert job.use(step="run", shard="1/1").status == 0
    assert job.use(step="merge").status == 0
    assert job.use(step="publish").status == 0
    assert OWN in comment(job) and "no-such-linter was not found" in comment(job)


def test_a_pull_request_that_mends_a_refused_model_gets_through(job_for):
    keys = {"driver": "api", "command": None, "include": "*.py"}
    job = job_for({**MEND, TASK: json.dumps(SOUND | keys | {"model": "anthropic:new"})}, **keys, model="anthropic:old")
    asked = []

    def provider(talk):
        asked.append(talk.body["model"])
        return refuse(404, "not_found_error", "model: old") if asked[-1] == "old" else editor(talk)

    with Model(provider) as model:
        job.env |= model.env
        step = job.use()

    assert (step.status, asked[0], asked[-1]) == (0, "old", "new"), step.log
    assert OWN in comment(job)


@pytest.mark.parametrize(
    "keys", [{"setup": "false", "check": "true"}, {"before": "false"}, {"before": "touch b.py", "check": "no-linter"}]
)
def test_a_failing_setup_or_before_is_mended_by_a_change_to_the_task_alone(job_for, keys):
    step = job_for({TASK: json.dumps(SOUND)}, **keys).use()
    assert step.status == 0 and OWN in step.log


def test_a_pull_request_cannot_drop_a_check_whose_program_comes_with_before(repo, job_for):
    repo.commit({"lint.in": "#!/bin/sh\nexit 1\n"})
    job = job_for(MEND, before="install -m 755 lint.in lint", check="./lint")
    assert job.use().status == 1 and OWN not in comment(job)


@pytest.mark.parametrize(
    ("files", "keys"),
    [
        (MEND, {"check": "no-such-linter", "fork": True}),
        ({"a.py": "a\n"}, {"check": "no-such-linter"}),
        ({**MEND, "check.sh": None}, {"check": "./check.sh"}),
        ({**MEND, "check.sh": "exit 1\n"}, {"setup": "sh check.sh", "check": "true"}),
        ({**MEND, "check.sh": "exit 1\n"}, {"before": "sh check.sh"}),
    ],
    ids=["a fork", "no mending", "it removes the program", "it breaks setup", "it breaks before"],
)
def test_otherwise_the_base_task_holds(repo, job_for, files, keys):
    repo.commit({"check.sh": "exit 0\n"})
    job = job_for(files, **keys)
    assert job.use().status == 2 and OWN not in comment(job)


@pytest.mark.parametrize(("given", "cause"), [({"fail_on": "edits"}, "fail-on"), ({"workers": "many"}, "workers")])
def test_a_bad_input_is_blamed_on_the_workflow(job_for, given, cause):
    job = job_for(kind="review", driver="claude", command=None)
    assert job.use(**given, budget=1).status == 2
    assert f"The workflow or a flag sets `{cause}`, over {TASK}" in comment(job).replace("\\", "")
    assert "on the base branch" not in comment(job)


def test_a_task_outside_the_workspace_says_who_may_overrule_and_one_inside_is_the_bases(repo, job_for):
    lenient = json.dumps({**SOUND, "override-label": "urgent", "fail-on": "edits"})
    job = job_for({TASK: lenient, "a.py": "a\n"}, **{"fail-on": "edits"})
    job.github.label(job.number, "urgent")
    job.use(step="run")
    shared = repo.beside / "split-merge.yml"
    shared.write_text(lenient)

    assert job.use(step="publish", config=job.workspace / TASK).status == 1
    assert job.use(step="publish", config=shared).status == 0
