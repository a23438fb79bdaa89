"""A run that is spread over several jobs."""

import json

import pytest

from tests.support import github_events


def published(job, **inputs):
    job.drop_checkout()
    step = job.use(step="publish", **inputs)
    (comment,) = job.github.comments
    return step, comment["body"]


def test_run_writes_nothing_and_publish_needs_no_checkout(job_for):
    job = job_for(name="types", deliver="commit")

    ran = job.use(step="run")
    assert "Passed" in ran.summary
    assert not job.github.requests

    step, _ = published(job, name="types")
    assert "only this step's own `deliver` input can grant" in step.log
    assert job.github.git.read("feature", "a/a.py") == b"a\n"

    step, comment = published(job, name="types", deliver="commit")
    assert (step.status, step.outputs["digest"]) == (0, ran.outputs["digest"])
    assert "Passed: 2 files needed edits, which are now committed" in comment
    assert "Apply the edits" not in comment
    assert job.github.git.read("feature", "a/a.py") == b"a\n# done\n"


def test_on_workflow_run_a_forks_result_is_only_commented_and_points_to_its_own_run(job_for):
    job = job_for(fork=True, deliver="suggest")
    job.use(step="run")
    job.on("workflow_run", github_events.workflow_run(job.github, job.number))

    step, comment = published(job, run_id=77)

    assert step.status == 0
    assert "gh run download 77 " in comment
    assert not job.github.reviews


def test_publish_is_red_without_a_result_of_its_own(job_for):
    job = job_for()
    job.use(step="run")
    job.use(step="publish")
    job.artifacts.clear()

    step = job.use(step="publish")

    assert (step.status, step.outputs) == (2, {})
    assert "There is no artifact split-merge." in step.summary


@pytest.mark.parametrize(("inputs", "shards"), [({}, ["1/2", "2/2"]), ({"include": "*.rs"}, ["1/1"])])
def test_the_matrix_has_no_idle_shard_and_is_never_empty(job_for, inputs, shards):
    step = job_for().use(step="plan", shards=3, **inputs)

    assert json.loads(step.outputs["matrix"]) == {"shard": shards}


@pytest.mark.parametrize(("finished", "complaint"), [(["1/2"], "Shard 2/2 is missing"), ([], "Every shard is missing")])
def test_a_shard_that_wrote_nothing_ends_in_a_red_comment_that_names_it(job_for, finished, complaint):
    job = job_for()
    for shard in finished:
        job.use(step="run", shard=shard)

    merged = job.use(step="merge")
    step, comment = published(job)

    assert (merged.status, step.status, step.outputs["passed"]) == (1, 1, "false")
    assert complaint in merged.summary
    assert complaint in comment


def test_a_fork_without_a_key_is_planned_and_then_skipped_as_its_task_says(job_for):
    job = job_for({"a.py": "a\n"}, fork=True, forks="skip", driver="claude", command=None)

    (shard,) = json.loads(job.use(step="plan", shards=3).outputs["matrix"])["shard"]
    job.use(step="run", shard=shard)
    merged = job.use(step="merge")

    assert merged.status == 0
    assert "nothing was checked" in merged.summary


def test_fix_commits_the_task_that_it_names_and_no_other(job_for):
    job = job_for()
    job.use()
    job.use(name="only-b", include="b/")

    def fix(words, **inputs):
        job.on("issue_comment", github_events.issue_comment(job.github, 1, f"/split-merge fix {words}"))
        return {"step": "publish", "run_id": "last", "deliver": "commit", **inputs}

    assert "These have one: only-b, split-merge." in job.prepare(**fix("only-c")).log
    assert "publishes only split-merge" in job.use(**fix("only-b", name="split-merge")).log
    assert job.github.git.read("feature", "b/b.py") == b"b\n"
    assert job.use(**fix("`only-b`\r\nThanks.")).status == 0
    assert [job.github.git.read("feature", path) for path in ("a/a.py", "b/b.py")] == [b"a\n", b"b\n# done\n"]
