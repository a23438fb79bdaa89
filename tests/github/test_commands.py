"""Jobs that a comment starts."""

from dataclasses import replace

import pytest

from split_merge.github.client import GitHubClient
from split_merge.github.event import read_trigger
from split_merge.github.last_run import last_run, rerun_reviews
from split_merge.model.errors import SplitMergeError
from split_merge.model.finding import Waiver
from tests.support import github_events as events
from tests.support import outcomes


def red_review(project, run_id, task="tidy", key=None, **variables):
    full = outcomes.reviewed(outcomes.finding(key=key), head=project.head)
    project.publisher(task=task, run_id=run_id, **variables).publish(full)
    project.github.finish_run(run_id, project.head, "failure")


def command(project, act, user="someone", *arguments, body="", action="created"):
    """Act on a reply in a thread."""
    payload = events.review_comment(project.github, 1, {"user": {"login": user}, "body": body}) | {"action": action}
    job = project.job("pull_request_review_comment", payload, run_id=99)
    with GitHubClient(job, project.pace) as client:
        answer = act(client, read_trigger(job), *arguments)
        return answer if isinstance(answer, int) else list(answer)


def test_only_a_writers_comment_starts_a_run(project, github):
    assert read_trigger(project.job("issue_comment", events.issue_comment(github, 1))).head == project.head
    with pytest.raises(SplitMergeError, match="visitor has no write access"):
        read_trigger(project.job("issue_comment", events.issue_comment(github, 1, "Nice work!", "visitor")))


@pytest.mark.parametrize(
    ("event", "key"), [("pull_request_review", "review"), ("pull_request_review_comment", "comment")]
)
def test_a_passer_bys_review_produces_no_commit(project, github, event, key):
    head, payload = project.head, events.pull_request(github, 1) | {key: {"user": {"login": "visitor"}}}
    project.publisher("commit", event, payload).publish(project.outcome({"a.py": b"a = 2\n"}))
    assert project.head == head and "without write access" in project.comment


def test_each_review_with_findings_at_the_head_is_run_again_and_nothing_else(project, github):
    red_review(project, 1, "stale")
    project.git.commit("feature", {"b.py": b"b\n"})
    red_review(project, 2, "style")
    red_review(project, 3, "advisory")
    github.finish_run(3, project.head, "success")
    project.publisher(task="edits", run_id=4).publish(project.outcome({}, outcomes.failed("a.py")))
    github.finish_run(4, project.head, "failure")

    command(project, rerun_reviews, "visitor")
    assert github.reruns == []
    command(project, rerun_reviews)
    assert github.reruns == [2, 3]


def test_a_dismissal_by_name_runs_only_the_task_that_has_the_finding(project, github):
    red_review(project, 1, "style", key="a" * 16)
    red_review(project, 2, "security", key="b" * 16)
    command(project, rerun_reviews, body=f"/split-merge dismiss {'b' * 16} It is a test.")
    assert github.reruns == [2]


@pytest.mark.parametrize(("action", "again"), [("created", []), ("edited", [1]), ("deleted", [1])])
def test_taking_a_dismissal_back_runs_the_green_review_again(project, github, action, again):
    dismissed = outcomes.finding().waive(Waiver(how="comment", by="someone", reason="It is a test."))
    project.publisher(task="style", run_id=1).publish(outcomes.reviewed(dismissed, head=project.head))
    project.publisher(task="clean", run_id=2).publish(outcomes.reviewed(head=project.head))
    github.finish_run(1, project.head, "success")
    github.finish_run(2, project.head, "success")
    command(project, rerun_reviews, action=action)
    assert github.reruns == again


def test_taking_a_dismissal_back_runs_the_jobs_that_passed_too(project, github):
    red_review(project, 1)
    github.before("POST", "/rerun-failed-jobs", github.runs.clear)
    assert command(project, rerun_reviews, action="deleted") == ["Started run 1 again."]


def test_the_loser_of_two_dismissals_at_once_is_content(project, github):
    red_review(project, 1)
    github.before("POST", "/rerun", lambda: github.rerun({}, 1, True))
    assert command(project, rerun_reviews) == ["Run 1 has just been started again, and reads this dismissal too."]
    assert github.reruns == [1]


def test_after_a_push_the_old_commit_is_not_run_again(project, github):
    red_review(project, 1)
    github.before("GET", "/actions/runs/1", lambda: project.git.commit("feature", {"b.py": b"b\n"}))
    command(project, rerun_reviews)
    assert github.reruns == []


def test_with_a_publishing_workflow_it_is_the_checks_own_run_that_is_run_again(project, github):
    red_review(project, 8, SPLIT_MERGE_RUN_ID="7")
    github.finish_run(7, project.head, "failure")
    command(project, rerun_reviews)
    assert github.reruns == [7]


def test_a_run_that_is_ending_is_waited_for(project, github):
    red_review(project, 1)
    github.runs[1]["status"] = "in_progress"
    project.pace = replace(project.pace, sleep=lambda _: github.finish_run(1, project.head, "failure"))
    command(project, rerun_reviews)
    assert github.reruns == [1]


def test_a_refused_rerun_names_the_permission(project, github):
    red_review(project, 1)
    github.read_only = True
    with pytest.raises(SplitMergeError, match="actions: write"):
        command(project, rerun_reviews)


def test_the_last_run_is_that_of_the_head(project):
    red_review(project, 5)
    assert command(project, last_run, "someone", "tidy") == 5
    project.git.commit("feature", {"b.py": b"b\n"})
    with pytest.raises(SplitMergeError, match="no finished run"):
        command(project, last_run, "someone", "tidy")
