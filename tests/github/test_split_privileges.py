"""Decisions and runs that cannot start, through the action's own steps."""

import json
import re
import sys
from pathlib import Path

import pytest

from split_merge.model.values import fingerprint
from split_merge.run import commands
from split_merge.run.options import Options
from tests.support.act_checkout import check_out_test_merge
from tests.support.act_job import Job
from tests.support.github_server import TOKEN, GitHubServer

FINDING = {"path": "a.py", "line": 1, "quote": "eval(x)", "severity": "high", "message": "Not so."}
SEARCHER = [sys.executable, "-c", f"print({json.dumps({'findings': [FINDING]})!r})"]
REVIEW = {"kind": "review", "prompt": "Look.", "concerns": ["All"], "judge": False, "driver": "envelope"}
BROKEN = 'name: tidy\nprompt: Fix: this\noverride-label: "urgent"\n'


@pytest.fixture
def job_with(repo):
    """Makes the job of a pull request whose base has the given task."""
    servers = []

    def make(task):
        text = task if isinstance(task, str) else json.dumps(task)
        repo.change({"a.py": "eval(x)\n"}, base={".github/split-merge.yml": text})
        bare, checkout = check_out_test_merge(repo)
        servers.append(github := GitHubServer(bare).__enter__())
        github.roles["lead"] = "admin"
        return Job(checkout, github, github.open_pull("feature"))

    yield make
    for server in servers:
        server.__exit__()


def said(job):
    (body,) = (comment["body"] for comment in job.github.comments if comment["user"]["login"] == job.github.login)
    return body


def test_both_jobs_honour_a_dismissal_and_publish_does_not_take_the_others_word(job_with):
    job = job_with(REVIEW | {"command": SEARCHER, "waivers": "reviewers"})
    assert job.use(step="run").status == job.use(step="publish").status == 1
    (name,) = re.findall(r"/split-merge dismiss (\w+)", said(job))
    job.github.add_comment(1, f"/split-merge dismiss {name} Mine is fine.", "someone")
    dismissal = job.github.add_comment(1, f"/split-merge dismiss {name} It is a constant.", "lead")

    ran, published = job.use(step="run"), job.use(step="publish")
    assert [(step.status, step.outputs["passed"]) for step in (ran, published)] == [(0, "true")] * 2
    assert not json.loads(Path(ran.outputs["result-dir"], "findings.sarif").read_text())["runs"][0]["results"]

    job.github.comments.remove(dismissal)
    assert job.use(step="publish").status == 1


def test_the_label_comes_from_the_base_or_the_step_and_never_from_the_result(job_with):
    job = job_with(REVIEW | {"command": SEARCHER, "override-label": "urgent"})
    job.github.label(1, "bug", "lead")
    file = Path(job.use(step="run").outputs["result-dir"], "result.json")
    forged = json.loads(file.read_text()) | {"override": {"label": "bug", "by": "lead"}}
    forged["config"]["override-label"] = "bug"
    del forged["checksum"]
    file.write_text(json.dumps(forged | {"checksum": fingerprint(forged)}))
    job.drop_checkout()
    assert job.use(step="publish").status == 1

    job.github.label(1, "urgent", "lead")
    step = job.use(step="publish")
    assert (step.status, step.outputs["passed"]) == (0, "true") and "Overridden" in said(job)

    job.github.may_read_contents = False
    step = job.use(step="publish")
    assert step.status == 1 and "contents: read" in step.log
    assert job.use(step="publish", override_label="urgent").status == 0


def test_a_base_task_that_does_not_load_is_told_and_can_be_overridden(job_with):
    job = job_with(BROKEN)
    assert job.use().status == 2
    assert "task=tidy" in said(job) and "split-merge.yml:2" in said(job) and "label `urgent`" in said(job)

    job.github.label(1, "urgent", "lead")
    step = job.use()
    assert (step.status, step.outputs["passed"]) == (0, "true")
    assert "Overridden" in said(job) and "split-merge.yml:2" in said(job)


def test_a_job_that_cannot_start_hands_its_cause_to_the_one_that_publishes(job_with):
    job = job_with(BROKEN)
    failed = job.use(step="run")
    assert failed.status == 2 and not job.github.writes
    job.artifacts[failed.outputs["upload"]] = failed.outputs["failure-dir"]

    step = job.use(step="publish", name="tidy")
    assert (step.status, step.outputs["result-dir"]) == (2, "") and "split-merge.yml:2" in said(job)

    job.artifacts.clear()
    job.github.label(1, "urgent", "lead")
    assert job.use(step="publish", name="tidy").status == 0
    assert "There is no artifact" in said(job)


def test_a_missing_key_can_be_overridden(job_with):
    job = job_with({"prompt": "Do it.", "override-label": "urgent"})
    assert job.use().status == 2
    job.github.label(1, "urgent", "lead")
    assert job.use().status == 0
    assert "Overridden: the run could not start" in said(job) and "ANTHROPIC_API_KEY" in said(job)


def test_an_overridden_run_does_not_wait_for_a_model_that_hangs(job_with, monkeypatch):
    job = job_with(REVIEW | {"command": ["sleep", "600"], "override-label": "urgent"})
    job.github.label(1, "urgent", "lead")
    monkeypatch.setattr(commands, "OVERRIDDEN_SECONDS", 3)
    options = Options(job.env | {"GITHUB_TOKEN": TOKEN}, job.workspace, cache=False, out=job.checkout.out)

    full, _ = commands.perform_run(options, publish=True)

    assert full.exit_status == 0 and "Overridden: 0 of 1 file finished" in said(job)
