import threading
import time
from dataclasses import replace

import pytest

from split_merge.github.stamp import Stamp
from split_merge.model.events import AttemptStarted, RunStarted
from split_merge.model.report import Problem
from split_merge.model.task import Task

STARTED = RunStarted(Task(name="tidy", prompt="Tidy."), None, files=3)
CANCELLED = Problem(kind="cancelled", message="Interrupted.")


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def live_threads():
    return [thread for thread in threading.enumerate() if thread.name == "live comment"]


class Hold:
    """Keeps a request on its way until it is released."""

    def __init__(self, github, method):
        self.arrived, self.released = threading.Event(), threading.Event()
        github.before(method, "/comments", lambda: (self.arrived.set(), self.released.wait(10)))


def test_it_appears_fills_in_and_becomes_the_final_comment(project, github):
    publisher = project.publisher()
    with publisher.live() as tell:
        tell(STARTED)
        eventually(lambda: github.comments)
        tell(AttemptStarted("worker-0", ("a.py",)))
        eventually(lambda: "worker-0" in project.comment)
    publisher.publish(project.clean())
    assert Stamp.of(project.comment).stage == "final"


def test_news_waits_for_the_interval_and_leaving_does_not(project, github):
    project.pace = replace(project.pace, live_interval=3600)
    with project.publisher().live() as tell:
        tell(STARTED)
        eventually(lambda: len(github.requests) == 3)
        for number in range(50):
            tell(AttemptStarted(f"worker-{number}", ("a.py",)))
    eventually(lambda: not live_threads())
    assert len(github.writes) == 1


def test_a_write_that_has_not_begun_never_does(project, github):
    publisher, listing = project.publisher(), Hold(github, "GET")
    with publisher.live() as tell:
        tell(STARTED)
        assert listing.arrived.wait(10)
    publisher.publish(project.clean())
    github.comments[0]["user"]["login"] = "hidden"  # So that nothing but being closed holds the live comment back.
    listing.released.set()
    eventually(lambda: not live_threads())
    assert len(github.writes) == 1


@pytest.mark.parametrize(("error", "stage"), [(None, "final"), (CANCELLED, "cancelled")])
def test_a_write_under_way_does_not_land_over_the_last_word(project, github, error, stage):
    publisher, edit = project.publisher(), Hold(github, "PATCH")
    with publisher.live() as tell:
        tell(STARTED)
        eventually(lambda: github.comments)
        tell(AttemptStarted("worker-0", ("a.py",)))
        assert edit.arrived.wait(10)
    # A cancelled run cannot wait for it, so there the late write is let through only once it has been overtaken.
    github.before("PATCH", "/comments", threading.Timer(0.1, edit.released.set).start)
    if not error:
        threading.Timer(0.3, edit.released.set).start()
    publisher.publish(project.outcome(error=error))
    eventually(lambda: not live_threads())
    assert Stamp.of(project.comment).stage == stage


def test_an_older_head_does_not_go_live_over_a_newer_one(project, github):
    slow = project.publisher()
    project.git.commit("feature", {"b.py": b"b\n"})
    project.publisher(run_id=2).publish(project.clean())
    with slow.live() as tell:
        tell(STARTED)
        eventually(lambda: github.requests[-1].path == "/pulls/1" and github.requests[-1].status)
        time.sleep(0.05)
    assert Stamp.of(project.comment).run == 2


@pytest.mark.parametrize("status", [403, 429])
def test_it_gives_up_quietly_when_refused(project, github, status):
    github.fail("POST", "/comments", status)
    with project.publisher().live() as tell:
        tell(STARTED)
        eventually(lambda: not live_threads())
        tell(AttemptStarted("worker-0", ("a.py",)))
    assert len(github.writes) == 1


def test_it_outlives_a_passing_fault(project, github):
    github.fail("POST", "/comments", 502, taken=True)
    with project.publisher().live() as tell:
        tell(STARTED)
        eventually(lambda: github.comments)
        tell(AttemptStarted("worker-0", ("a.py",)))
        eventually(lambda: "worker-0" in project.comment)


def test_it_needs_a_pull_request_a_token_and_a_wish_to_comment(project, github):
    for publisher in (
        project.publisher("none"),
        project.publisher(GITHUB_TOKEN=""),
        project.publisher("commit", "schedule"),
    ):
        with publisher.live() as tell:
            tell(STARTED)
            assert not live_threads()
    assert not github.requests


def test_a_cancelled_run_only_comments(project, github):
    project.publisher("commit").publish(project.outcome({"a.py": b"a = 2\n"}, error=CANCELLED))
    assert [request.path for request in github.writes] == ["/issues/1/comments"]
    assert "cancelled" in project.comment.split("-->")[1].lower()


def test_a_cancelled_run_does_not_wait_for_a_silent_github(project, github):
    project.pace = replace(project.pace, farewell=0.05)
    listing = Hold(github, "GET")
    assert "in time" in project.publisher().publish(project.outcome(error=CANCELLED)).warnings[0]
    listing.released.set()
