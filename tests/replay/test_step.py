"""`step: replay`, on a pull request that changes the rules."""

import contextlib
import json
from pathlib import Path

import pytest

from tests.support import github_events
from tests.support.act import Act
from tests.support.act_checkout import check_out_test_merge
from tests.support.act_job import Job
from tests.support.github_server import GitHubServer
from tests.support.model import answer
from tests.support.repo import PROJECT

EVAL, PRINT = "## No eval\n\nNever write eval.\n", "## No print\n\nNever write print.\n"


@pytest.fixture
def job_for(project, repo):
    """Makes the job of a pull request that adds the rule against `print`, after three changes."""
    with contextlib.ExitStack() as stack:

        def make(base, *, fork=False, shallow=False, **keys):
            for name, text in (("both", "eval(print)"), ("new", "print(new)"), ("clean", "pass")):
                repo.commit({f"{name}.py": f"{text}\n"}, f"Add {name}")
            repo.change(project.files(EVAL + PRINT, **keys), base=base)
            bare, checkout = check_out_test_merge(repo)
            if not shallow:
                checkout.git("fetch", "-q", "--unshallow", "origin", "refs/pull/1/merge")
            github = stack.enter_context(GitHubServer(bare))
            return Job(checkout, github, github.open_pull("feature", fork=fork))

        yield make


def newly_blocked(step):
    return step.summary.partition("### Blocked now, and not with the base's rules: ")[2].partition("###")[0]


def test_the_summary_shows_what_only_the_new_rules_block(job_for, project):
    job = job_for(project.files(EVAL))

    step = job.use(step="replay")

    assert (step.status, step.outputs["passed"]) == (0, "true")
    assert "would have blocked 2 of 4 changes" in step.summary
    assert newly_blocked(step).startswith("1\n")
    assert ("print(new)" in newly_blocked(step), "both" in newly_blocked(step)) == (True, False)
    assert float(step.outputs["cost-usd"]) == pytest.approx(len(project.calls) / 100)
    assert len(json.loads(Path(job.artifacts["split-merge-split-merge@replay"], "replay.json").read_text())) == 4
    assert not job.github.writes


def against_print(talk):
    if talk.role == "judge":
        return answer(rulings=[{"id": one["id"], "keep": True, "reason": "So."} for one in talk.candidates])
    found = {"path": "new.py", "line": 1, "quote": "print(new)", "severity": "high", "message": "It prints."}
    return answer(findings=[found] * ("Never write print" in talk.text))


def test_the_example_workflow_under_act_with_claude(repo):
    repo.commit({".github/split-merge.yml": "kind: review\nrules: auto\n", "AGENTS.md": EVAL})
    repo.change({"AGENTS.md": EVAL + PRINT}, base={"new.py": "print(new)\n"})
    act = Act(repo)
    act.checkout.git("fetch", "-q", "--unshallow", "origin", "refs/pull/1/merge")

    run = act.run((PROJECT / "examples/workflows/replay.yml").read_text(), model=against_print)

    assert (run.status, run.comments) == (0, []), run.log
    assert "not with the base's rules: 1\n" in run.commands("summary")[0]["content"]
    assert len(list(act.artifacts.glob("*@replay/*/*/result.json"))) == 2


def test_where_the_base_has_no_task_every_block_is_new(job_for):
    assert newly_blocked(job_for({}).use(step="replay")).startswith("2\n")


def test_base_says_where_the_history_starts(job_for, project):
    assert "blocked 1 of 3 changes" in job_for(project.files(EVAL)).use(step="replay", base="HEAD~4").summary


def test_a_comparison_that_failed_is_said_and_is_red(job_for, project):
    step = job_for(project.files(EVAL, command="false")).use(step="replay")
    assert (step.status, "Not compared with the base: 2 changes" in step.summary) == (1, True)


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target"])
def test_a_forks_task_is_never_run(job_for, project, event):
    job = job_for(project.files(EVAL, forks="run"), fork=True, forks="run")
    job.on(event, github_events.pull_request(job.github, 1))

    step = job.prepare(step="replay", anthropic_api_key="made-up-model-key")
    ran = job.checkout.cli("replay", env=job.env)

    assert (step.status, ran.status, project.calls) == (2, 2, [])
    assert "never runs for a fork" in step.summary
    assert "never runs for a fork" in ran.stderr


def test_a_checkout_without_the_history_or_without_the_rules_is_an_error(job_for, project):
    job = job_for(project.files(EVAL), shallow=True)
    step = job.use(step="replay")
    assert (step.status, "fetch-depth: 0" in step.summary) == (2, True)

    job.checkout.git("fetch", "-q", "--unshallow", "origin", "refs/pull/1/merge")
    job.checkout.git("switch", "-q", "--detach", "HEAD~1")
    step = job.use(step="replay")
    assert (step.status, "lacks this pull request" in step.summary, job.github.writes) == (2, True, [])
