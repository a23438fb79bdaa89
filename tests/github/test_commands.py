"""Jobs that a comment starts."""

from dataclasses import replace

import pytest

from split_merge.github.client import GitHubClient
from split_merge.github.event import read_trigger
from split_merge.github.last_run import last_run, rerun_reviews
from split_merge.model.errors import SplitMergeError
from split_merge.model.record import replies_digest
from tests.support import github_events as events
from tests.support import outcomes
from tests.support.github_reviews import record, reviewed

NAME = "a1" * 8


def review(project, run_id, task="tidy", *entries, **variables):
    """Publish a review, which by default has one finding."""
    full = reviewed(*entries or [outcomes.finding(key=NAME)], head=project.head)
    publisher = project.publisher("suggest", task=task, run_id=run_id, **variables)
    full, notes = publisher.decide(project.placed(full))
    publisher.publish(full, notes)
    project.github.finish_run(run_id, project.head, "success" if full.passed else "failure")


def red_review(project, run_id, task="tidy", **variables):
    """Publish a review, whose finding someone then dismisses."""
    project.github.comments[:] = [one for one in project.github.comments if one["user"]["login"] != "someone"]
    review(project, run_id, task, **variables)
    return project.github.add_comment(1, f"/split-merge dismiss {NAME} It is a test.")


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


def test_each_review_with_the_dismissed_finding_at_the_head_is_run_again_and_nothing_else(project, github):
    red_review(project, 1, "stale")
    github.runs[1]["workflow_id"] = 2
    project.git.commit("feature", {"b.py": b"b\n"})
    red_review(project, 2, "style")
    red_review(project, 3, "advisory")
    github.finish_run(3, project.head, "success")
    review(project, 5, "other", outcomes.finding(key="b" * 16))
    project.publisher(task="edits", run_id=4).publish(project.outcome({}, outcomes.failed("a.py")))
    github.finish_run(4, project.head, "failure")

    command(project, rerun_reviews)
    assert github.reruns == [2, 3]


@pytest.mark.parametrize(
    ("user", "words", "again"),
    [
        ("lead", "It is checked above.", [1]),
        ("someone", "It is checked above.", [1]),
        ("lead", "/split-merge dismiss", [1]),
        ("visitor", "It is checked above.", []),
        ("visitor", "/split-merge dismiss Mine.", []),
        ("helper[bot]", "I agree.", []),
        ("lead", "<!-- split-merge answer=1 -->\n\nThe finding stands.", []),
    ],
)
def test_a_reply_by_the_author_or_a_writer_runs_the_review_again(project, github, user, words, again):
    github.roles = {"lead": "admin", "helper[bot]": "write"}
    review(project, 1)
    github.reply(github.threads[0], words, user)
    command(project, rerun_reviews, user)
    assert github.reruns == again


def test_a_reply_that_the_review_has_heard_starts_nothing_until_it_is_deleted(project, github):
    review(project, 1)
    reply = github.reply(github.threads[0], "It is checked above.")
    heard = replies_digest(project.publisher().read_discussion().replies)
    review(project, 1, "tidy", record(outcomes.finding(key=NAME), "withdrawn", heard=heard))
    command(project, rerun_reviews)
    assert github.reruns == []

    github.review_comments.remove(reply)
    command(project, rerun_reviews, action="deleted")
    assert github.reruns == [1]


def test_thanks_in_the_thread_of_a_fixed_finding_start_nothing(project, github):
    review(project, 1)
    review(project, 1, "tidy", record(outcomes.finding(key=NAME), "fixed"))
    github.reply(github.threads[0], "Thanks!")
    command(project, rerun_reviews)
    assert github.reruns == []


def test_taking_a_dismissal_back_runs_the_green_review_again_even_if_another_job_failed(project, github):
    dismissal = red_review(project, 1)
    review(project, 1)
    github.finish_run(1, project.head, "failure")
    command(project, rerun_reviews)
    assert github.reruns == []

    github.comments.remove(dismissal)
    command(project, rerun_reviews, action="deleted")
    assert [request.path for request in github.writes if "/actions/" in request.path] == ["/actions/runs/1/rerun"]


def test_the_loser_of_two_dismissals_at_once_is_content(project, github):
    red_review(project, 1)
    github.before("POST", "/rerun", lambda: github.rerun({}, 1, True))
    assert command(project, rerun_reviews) == ["Run 1 has just been started again, and reads this comment too."]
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


def test_a_dismissal_is_not_lost_on_the_run_of_a_new_push_that_has_already_read_the_comments(project, github):
    review(project, 1)
    project.git.commit("feature", {"b.py": b"b\n"})
    github.finish_run(2, project.head, None)
    github.runs[2]["status"] = "in_progress"
    publisher = project.publisher(run_id=2)
    publisher.read_discussion()
    github.add_comment(1, f"/split-merge dismiss {NAME} It is a test.")

    def finish(_):
        publisher.publish(*publisher.decide(reviewed(outcomes.finding(key=NAME), head=project.head)))
        github.finish_run(2, project.head, "failure")

    project.pace = replace(project.pace, sleep=finish)
    command(project, rerun_reviews)
    assert github.reruns == [2]


def test_a_dismissal_is_taken_back_even_if_the_heads_run_could_not_write_its_comment(project, github):
    dismissal = red_review(project, 1)
    review(project, 1)
    github.finish_run(2, project.git.commit("feature", {"b.py": b"b\n"}), "success")
    github.comments.remove(dismissal)
    command(project, rerun_reviews, action="deleted")
    assert github.reruns == [2]


def test_a_run_that_never_ends_is_not_waited_for_in_silence(project, github):
    red_review(project, 1)
    github.runs[1]["status"] = "in_progress"
    with pytest.raises(SplitMergeError, match="Re-run it when it has ended"):
        command(project, rerun_reviews)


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
