from dataclasses import replace

import pytest

from split_merge.model.files import Blob, Change
from tests.support import github_events as events
from tests.support import outcomes

EDIT = {"a.py": b"a = 2\n"}
ODD = {
    "a.py": b"a = 2\r\nno newline",
    "bin/run": b"#!/bin/bash\n",
    "README.md": (b"Read me.\n", "100755"),
    "long.py": None,
    "lib/util.py": None,
    "new/é #1.txt": "é".encode("cp1252"),
    "new/wide.txt": "wide".encode("utf-16"),
    "new/__init__.py": b"",
}


def refused(project, outcome, publisher=None):
    """Publish, see that nothing was pushed, and return the comment."""
    head = project.head
    published = (publisher or project.publisher("commit")).publish(outcome)
    assert project.head == head
    assert "The edits are in the patch" in project.comment and "Not committed" in published.warnings[0]
    return project.comment


def test_one_commit_reproduces_the_verified_tree(project, github):
    outcome, head = project.outcome(ODD), project.head
    published = project.publisher("commit").publish(outcome)
    assert project.tree("feature") == project.verified_tree(outcome)
    assert project.git.git("show", "-s", "--format=%P", "feature") == head
    assert project.head in project.comment and not published.warnings
    (request,) = (request for request in github.writes if request.path == "/git/commits")
    assert request.given.keys() == {"message", "tree", "parents"}


def test_a_branch_name_may_need_quoting(project, github):
    project.git.move("fix/#1+é%20", project.head)
    payload = events.pull_request(github, github.open_pull("fix/#1+é%20"))
    outcome = project.outcome(EDIT)
    project.publisher("commit", "pull_request", payload).publish(outcome)
    assert project.tree("fix/#1+é%20") == project.verified_tree(outcome)


def test_no_edits_make_no_commit(project):
    head = project.head
    assert project.publisher("commit").publish(project.outcome()).delivery == ()
    assert project.head == head


def test_a_run_with_failures_commits_nothing(project):
    assert "without failures" in refused(project, project.outcome(EDIT, outcomes.failed("long.py")))


@pytest.mark.parametrize(
    ("direction", "moment"),
    [
        ("on", "/pulls/1"),
        ("on", "/git/commits$"),
        ("on", "/git/refs/"),
        ("back", "/pulls/1"),
        ("back", "/git/commits$"),
    ],
)
def test_a_branch_that_moved_is_left_alone(project, github, direction, moment):
    publisher, outcome = project.publisher("commit"), project.outcome(EDIT)
    there = project.git.commit("aside", {"b.py": b"b\n"}, parent=project.head) if direction == "on" else project.base
    github.before(".*", moment, lambda: project.git.move("feature", there))
    publisher.publish(outcome)
    assert project.head == there and "has moved" in project.comment


def test_tasks_commit_once_each_until_someone_else_pushes(project):
    def commits(task):
        head = project.head
        project.publisher("commit", task=task).publish(project.outcome({"a.py": head.encode()}))
        return project.head != head

    assert [commits(task) for task in ("tabs", "tabs", "spaces", "tabs", "spaces")] == [True, False, True, False, False]
    project.git.commit("feature", {"b.py": b"b\n"})
    assert commits("tabs")


def test_a_fork_falls_back_to_the_patch(project, github):
    payload = events.pull_request(github, github.open_pull("feature", fork=True))
    assert "fork" in refused(
        project, project.outcome(EDIT), project.publisher("commit", "pull_request_target", payload)
    )


def test_a_protected_branch_falls_back_to_the_patch(project, github):
    github.protected.add("feature")
    assert "Protected branch" in refused(project, project.outcome(EDIT))


def test_the_default_branch_is_never_committed_to(project, github):
    github.default_branch = "feature"
    assert "default branch" in refused(project, project.outcome(EDIT))


def test_a_closed_pull_request_gets_no_commit(project, github):
    github.merge_pull(1)
    assert "closed" in refused(project, project.outcome(EDIT))


def test_a_missing_permission_is_named(project, github):
    github.fail("POST", "/git/", 403, message="Resource not accessible by integration")
    assert "contents: write" in refused(project, project.outcome(EDIT))


@pytest.mark.parametrize(
    ("path", "reason"), [(".github/workflows/ci.yml", "workflow files"), ("caf\udce9.py", "UTF-8")]
)
def test_paths_that_github_will_not_take_fall_back_to_the_patch(project, path, reason):
    assert reason in refused(project, project.outcome(EDIT | {path: b"x\n"}))


@pytest.mark.parametrize(
    ("path", "before"),
    [
        ("a.py", Blob(b"something harmless\n")),
        ("a.py", None),
        ("bin/run", Blob(b"#!/bin/sh\n", "100644")),
        ("absent.py", Blob(b"x\n")),
        ("lib", None),
        ("a.py/inside.py", None),
    ],
)
def test_a_result_that_lies_about_the_head_is_refused(project, github, path, before):
    outcome = outcomes.outcome(Change.between(path, before, Blob(b"new\n")), head=project.head)
    assert "not made to the files that the head commit has" in refused(project, outcome)
    assert len(github.writes) == 1


def test_a_change_that_the_changelog_does_not_list_stays_out(project):
    listed = project.outcome(EDIT)
    project.publisher("commit").publish(replace(listed, changes=project.outcome(EDIT | {"evil.py": b"x\n"}).changes))
    assert project.tree("feature") == project.verified_tree(listed)


def test_bytes_that_github_altered_are_not_committed(project, github):
    github.before("POST", "/git/trees", lambda: github.requests[-1].given["tree"][0].update(content="a = 2\r\n"))
    assert "did not store" in refused(project, project.outcome(EDIT))


def test_a_push_in_doubt_is_found_to_have_landed(project, github):
    github.fail("PATCH", "/git/refs/", 502, taken=True)
    assert "Committed" in project.publisher("commit").publish(project.outcome(EDIT)).delivery[0]
    assert project.git.git("rev-list", "--count", "main..feature") == "2"


def test_listings_that_are_cut_short_and_trees_that_take_too_long(project, github):
    github.listing_limit, github.tree_limit = 3, 30
    outcome = project.outcome(ODD | {f"deep/er/{number}.py": b"x\n" for number in range(60)})
    project.publisher("commit").publish(outcome)
    assert project.tree("feature") == project.verified_tree(outcome)


def test_only_on_dependabots_branch_does_the_commit_let_it_go_on_rebasing(project, github):
    project.publisher("commit").publish(project.outcome(EDIT))
    assert "dependabot" not in project.git.git("show", "-s", "--format=%B", "feature")
    github.pulls[0]["user"] = {"login": "dependabot[bot]"}
    project.publisher("commit", task="other").publish(project.outcome({"a.py": b"a = 3\n"}))
    assert "\n[dependabot skip]\n" in project.git.git("show", "-s", "--format=%B", "feature")


@pytest.mark.parametrize("bot", ["dependabot[bot]", "renovate[bot]"])
def test_a_bot_that_keeps_dropping_our_commit_is_not_answered_for_ever(project, github, bot):
    github.pulls[0]["user"] = {"login": bot}
    bots_own = project.head

    def commits_after_force_push(head, **options):
        previous = project.head
        project.git.move("feature", head)
        payload = events.pull_request(github, 1) | {"before": previous}
        project.publisher("commit", "pull_request", payload, **options).publish(project.outcome(EDIT))
        return project.head != head

    assert [commits_after_force_push(bots_own) for _ in range(3)] == [True] * 3
    third = project.head
    assert not commits_after_force_push(bots_own) and "could loop" in project.comment

    project.git.move("feature", third)
    rebased = project.git.commit("aside", {"new.py": b"new\n"}, parent=bots_own)
    assert commits_after_force_push(rebased)
    project.git.move("feature", third)
    assert commits_after_force_push(bots_own, GITHUB_RUN_ATTEMPT="2")
