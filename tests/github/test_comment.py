import socket
import threading
from dataclasses import replace

import pytest

from split_merge.github.memo import Memo
from split_merge.github.stamp import Stamp
from split_merge.model.record import Records
from split_merge.render.overview import verdict
from tests.support import github_events as events
from tests.support import outcomes
from tests.support.github_api import BOT

SECONDARY = "You have exceeded a secondary rate limit."


def noting(project, note):
    return project.outcome({"a.py": b"a = 2\n"}, notices=(note,))


def test_one_comment_is_updated_in_place(project):
    project.publisher().publish(noting(project, "first"))
    published = project.publisher(run_id=2).publish(noting(project, "second"))
    assert "second" in project.comment and "first" not in project.comment
    assert published.warnings == ()


def test_each_task_has_its_own(project, github):
    for task in ("tidy", "tidy-more", "tidy"):
        project.publisher(task=task).publish(project.clean())
    assert [Stamp.of(comment["body"]).task for comment in github.comments] == ["tidy", "tidy-more"]


@pytest.mark.parametrize("login", [BOT, "our-app[bot]", "maintainer"])
def test_it_is_found_on_any_page_by_marker_and_author(project, github, login):
    github.login = login
    marker = Stamp("tidy", project.head, 1, 1, "final").marker
    decoys = [github.add_comment(1, marker + "forged"), github.add_comment(1, f"Quoted: {marker}", login)]
    for _ in range(210):
        github.add_comment(1, "Chatter")
    ours = github.add_comment(1, marker + "earlier", login)
    project.publisher(run_id=2).publish(noting(project, "later"))
    assert "later" in ours["body"] and len(github.comments) == 213
    assert not any("later" in decoy["body"] for decoy in decoys)


def test_without_graphql_the_author_is_taken_to_be_actions(project, github):
    github.fail("POST", "graphql", 403, times=9)
    for run_id in (1, 2):
        project.publisher(run_id=run_id).publish(noting(project, f"run {run_id}"))
    assert "run 2" in project.comment


def test_a_huge_changelog_keeps_marker_and_verdict(project):
    outcome = project.outcome({f"é{number}.py": "ü\n".encode() * 400 for number in range(600)})
    assert project.publisher().publish(outcome).warnings == ()
    assert Stamp.of(project.comment) and verdict(outcome.result) in project.comment


@pytest.mark.parametrize("status", [502, 0])
@pytest.mark.parametrize("taken", [True, False])
def test_a_post_in_doubt_leaves_one_comment(project, github, status, taken):
    github.fail("POST", "/comments", status, taken=taken)
    assert project.publisher().publish(project.clean()).warnings == ()
    assert len(github.comments) == 1 and len(github.writes) == (1 if taken else 2)


def test_a_post_that_times_out_after_it_was_taken_leaves_one_comment(project, github):
    project.pace = replace(project.pace, timeout=1)
    done = threading.Event()
    github.before("POST", "/comments", lambda: (github.create_comment(github.requests[-1].given, 1), done.wait(10)))
    assert project.publisher().publish(project.clean()).warnings == ()
    assert len(github.comments) == 1
    done.set()


@pytest.mark.parametrize(("slow", "quick"), [(1, 2), (2, 1)])
def test_two_runs_at_once_leave_one_comment_and_it_is_the_later_runs(project, github, slow, quick):
    other = project.publisher(run_id=quick)
    github.before("POST", "/comments", lambda: other.publish(noting(project, f"run {quick}")))
    project.publisher(run_id=slow).publish(noting(project, f"run {slow}"))
    assert "run 2" in project.comment


def test_a_comment_deleted_meanwhile_is_written_anew(project, github):
    project.publisher().publish(project.clean())
    github.before("PATCH", "/comments", github.comments.clear)
    project.publisher(run_id=2).publish(noting(project, "again"))
    assert "again" in project.comment


def test_a_slow_run_never_overwrites_a_newer_heads_comment(project):
    slow, late = project.publisher(GITHUB_RUN_ATTEMPT="2"), noting(project, "old head")
    project.git.commit("feature", {"b.py": b"b\n"})
    project.publisher(run_id=2).publish(noting(project, "new head"))
    assert "newer run" in slow.publish(late).warnings[0]
    assert "new head" in project.comment


def test_after_a_force_push_back_the_current_head_wins(project):
    first, outcome, rerun = project.head, noting(project, "first head"), project.publisher(GITHUB_RUN_ATTEMPT="2")
    project.git.commit("feature", {"b.py": b"b\n"})
    dropped, late = project.publisher(run_id=2), noting(project, "dropped head")
    dropped.publish(late)
    project.git.move("feature", first)
    rerun.publish(outcome)
    dropped.publish(late)
    assert "first head" in project.comment


@pytest.mark.parametrize(
    ("ours", "theirs", "replaces"),
    [
        (("new", 1, 1, "live"), ("new", 1, 1, "final"), False),
        (("new", 1, 2, "live"), ("new", 1, 1, "final"), True),
        (("new", 1, 1, "cancelled"), ("new", 2, 1, "live"), False),
        (("new", 1, 1, "final"), ("new", 2, 1, "cancelled"), True),
        (("new", 1, 1, "final"), ("new", 2, 1, "final"), False),
        (("new", 1, 2, "final"), ("new", 2, 1, "final"), True),
        (("old", 1, 1, "final"), ("old", 1, 1, "live"), True),
        (("old", 2, 1, "final"), ("older", 1, 1, "final"), True),
        (("older", 1, 1, "final"), ("old", 2, 1, "live"), False),
        (("old", 9, 1, "final"), ("new", 2, 1, "live"), False),
    ],
)
def test_who_may_write_over_whom(ours, theirs, replaces):
    assert Stamp("tidy", *ours).replaces(Stamp("tidy", *theirs), current_head="new") == replaces


def test_without_write_permission_it_says_so(project, github):
    github.read_only = True
    (warning,) = project.publisher().publish(project.clean()).warnings
    assert "verdict stands" in warning and "pull-requests: write" in warning
    assert len(github.writes) == 1 and not project.pauses


def test_a_fork_is_told_what_would_help(project, github):
    github.read_only = True
    payload = events.pull_request(github, github.open_pull("feature", fork=True))
    assert "workflow_run" in project.publisher("comment", "pull_request", payload).publish(project.clean()).warnings[0]


@pytest.mark.parametrize(
    ("status", "message", "headers", "pauses"),
    [
        (429, "", {"Retry-After": "7"}, [7]),
        (429, "", {}, [60]),
        (403, SECONDARY, {}, [60]),
        (403, SECONDARY, {"Retry-After": "3"}, [3]),
    ],
)
def test_a_short_rate_limit_is_sat_out(project, github, status, message, headers, pauses):
    github.fail("POST", "/comments", status, message=message, headers=headers)
    assert project.publisher().publish(project.clean()).warnings == ()
    assert project.pauses == pauses and project.comment


def test_a_long_rate_limit_is_not(project, github):
    github.fail("GET", "", 429, headers={"Retry-After": "900"})
    github.requests_left = 0
    for _ in range(2):
        (warning,) = project.publisher().publish(project.clean()).warnings
        assert "permission" not in warning
    assert not project.pauses and len(github.requests) == 2


@pytest.mark.parametrize("deliver", ["suggest", "commit"])
@pytest.mark.parametrize("status", [0, 401, 403, 404, 422, 429, 502])
def test_no_fault_raises_and_every_wait_is_bounded(project, github, deliver, status):
    github.fail(".*", "", status, times=100)
    published = project.publisher(deliver).publish(project.outcome({"a.py": b"a = 2\n"}))
    assert len(published.warnings) == 2 and "in the patch" in published.delivery[0]
    assert len(github.requests) <= 6 and sum(project.pauses) <= project.pace.patience


def test_a_refused_connection_is_a_warning(project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        publisher = project.publisher(GITHUB_API_URL=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "no usable answer" in publisher.publish(project.clean()).warnings[0]


def test_nothing_is_sent_where_there_is_nowhere_to_send_it(project, github):
    push = events.push(github, "feature")
    for publisher in (
        project.publisher("none"),
        project.publisher("comment", "push", push),
        project.publisher("suggest", "push", push),
    ):
        assert publisher.publish(project.outcome({"a.py": b"a = 2\n"})).warnings == ()
    assert "No GITHUB_TOKEN" in project.publisher(GITHUB_TOKEN="").publish(outcomes.green()).warnings[0]
    assert not github.requests


@pytest.mark.parametrize("event", ["merge_group", "workflow_run"])
def test_a_failure_in_the_queue_is_told_on_the_pull_request_until_the_queue_passes(project, github, event):
    merged = github.git.commit("queue", {"b.py": b"b\n"}, parent=project.head)
    payload = events.merge_group(github, project.base, merged)
    if event == "workflow_run":
        branch = payload["merge_group"]["head_ref"].removeprefix("refs/heads/")
        payload = events.workflow_run(github, 1)
        payload["workflow_run"] |= {"event": "merge_group", "head_sha": merged, "head_branch": branch}

    def queue(run_id, full):
        assert project.publisher("commit", event, payload, run_id=run_id).publish(full).warnings == ()
        return project.comment

    project.publisher().publish(outcomes.reviewed(head=project.head, records=Records(brief="own")))
    before, edits = project.comment, project.outcome({"a.py": b"a = 2\n"}, branch="queue")
    assert queue(2, edits) == before
    assert "Failed" in queue(3, outcomes.reviewed(outcomes.finding(), head=merged, records=Records(brief="other")))
    assert Memo.of(project.comment).model_dump(exclude={"billed"}) == Memo.of(before).model_dump(exclude={"billed"})
    assert "Passed" in queue(4, edits)
    assert all("/comments" in request.path for request in github.writes)


def test_the_result_does_not_choose_the_target(project, github):
    outcome, head = project.outcome({"a.py": b"a = 2\n"}, task={"name": "other", "deliver": "commit"}), project.head
    project.publisher("comment").publish(outcome)
    assert project.head == head and Stamp.of(project.comment).task == "tidy"


@pytest.mark.parametrize(("method", "path"), [("GET", "/comments"), ("POST", "/comments"), ("POST", "/git/trees")])
def test_an_answer_of_the_wrong_shape_is_a_warning(project, github, method, path):
    github.fail(method, path, 200, times=99)
    assert project.publisher("commit").publish(project.outcome({"new.py": b"x\n"})).warnings


def test_an_interrupt_while_publishing_still_ends_the_comment(project, github, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("split_merge.github.sending.commit_to_pull_request", interrupted)
    with pytest.raises(KeyboardInterrupt):
        project.publisher("commit").publish(project.outcome({"new.py": b"x\n"}))
    assert "Passed" in github.comments[0]["body"]


def test_an_empty_selection_posts_nothing_and_only_updates_a_comment_that_exists(project, github):
    project.publisher().publish(project.outcome())
    assert not github.writes
    project.publisher(run_id=2).publish(project.clean())
    project.publisher(run_id=3).publish(project.outcome())
    assert "no files match" in project.comment


def test_the_cost_adds_up_over_runs_and_a_result_counts_once(project):
    def costing(usd):
        return project.outcome({"a.py": b"a = 2\n"}, subagents=(outcomes.attempt("worker-0", cost_usd=usd),))

    project.publisher(run_id=1).publish(costing(0.25))
    project.publisher(run_id=2).publish(costing(0.5))
    project.publisher(run_id=2, GITHUB_RUN_ATTEMPT="2").publish(costing(0.5))
    assert "$0.75 on this pull request so far" in project.comment


def test_an_expired_token_is_not_answered_with_permissions(project):
    published = project.publisher("commit", GITHUB_TOKEN="expired").publish(project.outcome({"a.py": b"a = 2\n"}))
    assert [("lasts an hour" in warning, "permission" in warning) for warning in published.warnings] == [
        (True, False)
    ] * 2
