import subprocess
import sys

import pytest

from split_merge.github.event import read_trigger
from split_merge.github.job import Job
from split_merge.model.errors import SplitMergeError
from split_merge.model.trigger import Trigger
from tests.support import github_events as events
from tests.support.github_server import TOKEN

EVENT = {"GITHUB_EVENT_NAME": "push", "GITHUB_EVENT_PATH": "event.json"}


def test_there_is_no_job_without_an_event():
    assert Job.from_environ({"GITHUB_TOKEN": TOKEN, "GITHUB_EVENT_NAME": "push", "GITHUB_EVENT_PATH": ""}) is None


def test_a_job_knows_its_addresses_and_hides_its_token():
    job = Job.from_environ(
        EVENT | {"GITHUB_REPOSITORY": "o/r", "GITHUB_RUN_ID": "7", "GITHUB_TOKEN": "", "GH_TOKEN": TOKEN}
    )
    assert (job.token, job.run_url) == (TOKEN, "https://github.com/o/r/actions/runs/7")
    assert TOKEN not in repr(job)


def test_reading_events_does_not_load_pygithub():
    program = "import sys, split_merge.github.event; sys.exit('github' in sys.modules)"
    subprocess.run([sys.executable, "-I", "-c", program], check=True)


@pytest.mark.parametrize(
    ("event", "payload", "requests"),
    [
        ("pull_request", events.pull_request, 0),
        ("pull_request_target", events.pull_request, 0),
        ("pull_request_review", events.pull_request, 0),
        ("pull_request_review_comment", events.pull_request, 0),
        ("workflow_run", events.workflow_run, 0),
    ],
)
def test_events_about_a_pull_request_give_its_head(project, github, event, payload, requests):
    trigger = read_trigger(project.job(event, payload(github, 1)))
    assert trigger == Trigger(event, project.head, project.base, 1, "feature", "main", base_branch="main")
    assert len(github.requests) == requests


@pytest.mark.parametrize(
    ("event", "payload"),
    [
        ("pull_request", events.pull_request),
        ("workflow_run", events.workflow_run),
        ("issue_comment", events.issue_comment),
    ],
)
def test_a_fork_is_known_as_one(project, github, event, payload):
    number = github.open_pull("feature", fork=True)
    trigger = read_trigger(project.job(event, payload(github, number)))
    assert (trigger.fork, trigger.pull_request) == (True, number)


def test_a_deleted_fork_is_still_a_fork(project, github):
    payload = events.pull_request(github, 1)
    payload["pull_request"]["head"]["repo"] = None
    assert read_trigger(project.job("pull_request", payload)).fork


def test_dependabot_is_known_as_author_or_actor(project, github):
    payload = events.pull_request(github, github.open_pull("feature", user="dependabot[bot]"))
    assert read_trigger(project.job("pull_request", payload)).dependabot
    assert read_trigger(project.job(GITHUB_ACTOR="dependabot[bot]")).dependabot


@pytest.mark.parametrize("fork", [True, False])
def test_a_run_whose_pull_request_has_moved_on_has_none(project, github, fork):
    payload, old = events.workflow_run(github, github.open_pull("feature", fork=fork)), project.head
    payload["workflow_run"]["pull_requests"] = []
    project.git.commit("feature", {"a.py": b"later\n"})
    trigger = read_trigger(project.job("workflow_run", payload))
    assert trigger == Trigger("workflow_run", old, "refs/heads/main", default_branch="main", fork=fork)


def test_a_run_ignores_pull_requests_of_other_repositories(project, github):
    payload = events.workflow_run(github, 1)
    payload["workflow_run"]["event"] = "push"
    payload["workflow_run"]["pull_requests"][0]["base"]["repo"] = {"id": 99}
    trigger = read_trigger(project.job("workflow_run", payload))
    assert (trigger.pull_request, trigger.base, trigger.branch) == (None, None, "feature")


def test_a_merge_group_is_a_proposed_change(project, github):
    trigger = read_trigger(project.job("merge_group", events.merge_group(github, project.base, project.head)))
    assert (trigger.head, trigger.base, trigger.pull_request, trigger.proposed) == (
        project.head,
        project.base,
        None,
        True,
    )


def test_a_push_is_a_change_to_what_was_there_or_to_the_default_branch(project, github):
    assert read_trigger(project.job("push", events.push(github, "feature", project.base))) == Trigger(
        "push", project.head, project.base, None, "feature", "main"
    )
    assert read_trigger(project.job("push", events.push(github, "feature"))).base == "refs/heads/main"


def test_a_tag_gives_its_commit_and_no_branch(project, github):
    trigger = read_trigger(
        project.job("push", events.push(github, "feature") | {"ref": "refs/tags/v1", "after": "a" * 40})
    )
    assert (trigger.head, trigger.branch) == (project.head, None)


def test_a_deleted_branch_is_an_error(project, github):
    with pytest.raises(SplitMergeError, match="deleted refs/heads/gone"):
        read_trigger(project.job("push", events.push(github, "gone", project.base)))


@pytest.mark.parametrize(
    ("event", "payload"),
    [
        ("workflow_dispatch", None),
        ("release", None),
        ("schedule", {"schedule": "0 0 * * *"}),
        ("issue_comment", {"issue": {"number": 9}, "repository": {"default_branch": "main"}}),
    ],
)
def test_other_events_describe_no_change(project, event, payload):
    assert read_trigger(project.job(event, payload)) == Trigger(event, project.base, None, None, "main", "main")


@pytest.mark.parametrize(("field", "value"), [("sha", "--upload-pack=x"), ("sha", "a" * 40 + "\n"), ("ref", "a:b")])
def test_ids_and_names_are_validated(project, github, field, value):
    payload = events.pull_request(github, 1)
    payload["pull_request"]["head"][field] = value
    with pytest.raises(SplitMergeError, match=f"pull_request.head.{field}"):
        read_trigger(project.job("pull_request", payload))


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"{}", b"\xff", None])
def test_a_broken_payload_names_cause_and_cure(project, content):
    job = project.job()
    job.event_path.unlink() if content is None else job.event_path.write_bytes(content)
    with pytest.raises(SplitMergeError, match=r"event-1\.json.*unset GITHUB_EVENT_NAME"):
        read_trigger(job)


def test_a_bad_sha_is_named(project):
    with pytest.raises(SplitMergeError, match="GITHUB_SHA"):
        read_trigger(project.job("schedule", GITHUB_SHA="main"))


@pytest.mark.parametrize(("token", "cure"), [("", "pull-requests: read"), ("wrong", "expired")])
def test_a_failed_look_up_names_the_cure(project, github, token, cure):
    with pytest.raises(SplitMergeError, match=cure):
        read_trigger(project.job("issue_comment", events.issue_comment(github, 1), GITHUB_TOKEN=token))
