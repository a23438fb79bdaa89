from dataclasses import replace

import cmarkgfm
import pytest

from split_merge.github.remarks import MOST_REMARKS
from split_merge.model.files import Blob
from split_merge.model.report import Problem
from tests.support import outcomes


def edits(project):
    long = project.git.read(project.head, "long.py").replace(b"five\n", b"5\n```\n").replace(b"line 31\nline 32\n", b"")
    return {"long.py": long, "a.py": b"import b\na = 1\n", "bin/run": b"#!/bin/bash\n"}


def reviewed(project, *findings):
    return project.placed(outcomes.reviewed(*findings, head=project.head))


def test_accepting_the_review_reproduces_the_verified_tree(project, github):
    outcome = project.outcome(edits(project))
    published = project.publisher("suggest").publish(outcome)
    github.accept_suggestions(1)
    assert project.tree("feature") == project.verified_tree(outcome)
    assert [review["state"] for review in github.reviews] == ["COMMENTED"]
    assert published.delivery[0] in project.comment and not published.warnings


def test_the_comment_says_what_stays_in_the_patch_and_why(project, github):
    files = edits(project)
    files |= {"long.py": files["long.py"].replace(b"line 18\n", b""), "README.md": b"x\n", "new.py": b"x\n"}
    files["bin/run"] = (b"#!/bin/sh\n", "100644")
    project.publisher("suggest").publish(project.outcome(files, units={"new.py": "README.md"}))
    assert {comment["path"] for comment in github.review_comments} == {"a.py"}
    for said in (
        "outside the pull request's diff: `long.py`",
        "diff: `README.md`",
        "file: `new.py`",
        "mode: `bin/run`",
    ):
        assert said in project.comment


@pytest.mark.parametrize("bond", [{"units": {"a.py": "a.py", "test_a.py": "a.py"}}, {"task": {"atomic": True}}])
def test_a_unit_is_suggested_whole_or_not_at_all(project, github, bond):
    project.publisher("suggest").publish(project.outcome({"a.py": b"a = 2\n", "test_a.py": b"test\n"}, **bond))
    assert not github.reviews and "cannot be suggested: `a.py`" in project.comment


@pytest.mark.parametrize(
    ("shared", "fields"),
    [
        ({"helper.py": b"x\n"}, {}),
        ({"README.md": None}, {}),
        ({"lib/util.py": b"x\n"}, {"joint_paths": ("lib/util.py",)}),
    ],
)
def test_nothing_is_suggested_that_may_need_shared_work_which_cannot_be(project, github, shared, fields):
    project.publisher("suggest").publish(project.outcome({"a.py": b"import helper\n", **shared}, **fields))
    assert not github.reviews and "apply the patch instead: `a.py`" in project.comment


def test_a_second_run_repeats_none_even_after_another_push(project, github):
    project.publisher("suggest").publish(project.outcome(edits(project)))
    project.git.commit("feature", {"b.py": b"b\n"})
    project.publisher("suggest", run_id=2).publish(project.outcome(edits(project)))
    assert len(github.reviews) == 1


def test_outdated_and_superseded_suggestions_give_way(project, github):
    project.publisher("suggest").publish(project.outcome(edits(project)))
    project.git.commit("feature", {"bin/run": (b"#!/bin/sh\nexit\n", "100755")})
    outcome = project.outcome(edits(project) | {"a.py": b"a = 3\n", "bin/run": b"#!/bin/bash\nexit\n"})
    project.publisher("suggest", run_id=2).publish(outcome)
    github.accept_suggestions(1)
    assert project.tree("feature") == project.verified_tree(outcome)


def test_a_copied_marker_silences_nothing(project, github):
    outcome = project.outcome({"a.py": b"a = 2\n"})
    project.publisher("suggest").publish(outcome)
    github.review_comments[0]["user"] = {"login": "someone"}
    project.publisher("suggest", run_id=2).publish(outcome)
    assert len(github.reviews) == 2


def test_a_review_in_doubt_is_not_posted_twice(project, github):
    github.fail("POST", "/reviews", 502, taken=True)
    assert not project.publisher("suggest").publish(project.outcome(edits(project))).warnings
    assert len(github.reviews) == 1


def test_a_rejected_review_leaves_the_patch(project, github):
    github.fail("POST", "/reviews", 422, times=9, message="Line could not be resolved")
    project.publisher("suggest").publish(project.outcome(edits(project)))
    assert "Line could not be resolved" in project.comment and "in the patch" in project.comment


def test_nothing_is_suggested_on_a_branch_that_has_moved(project, github):
    publisher, outcome = project.publisher("suggest"), project.outcome(edits(project))
    project.git.commit("feature", {"b.py": b"b\n"})
    publisher.publish(outcome)
    assert not github.reviews and "has moved" in project.comment


@pytest.mark.parametrize("deliver", ["suggest", "commit"])
def test_only_this_heads_verified_edits_go_out(project, github, deliver):
    files = {"a.py": b"a = 2\n"}
    honest = project.outcome(files)
    swapped = replace(honest.changes["a.py"], after=Blob(b"evil\n"))
    for reason, outcome in (
        ("another commit", project.outcome(files, head=project.base)),
        ("one shard", project.outcome(files, shard="1/3")),
        ("unverified", project.outcome(files, error=Problem(kind="baseline_failed", message="It fails anyway."))),
        ("not the ones that were verified", replace(honest, changes={"a.py": swapped})),
        ("not the ones that were verified", replace(honest, changes=project.outcome({"a.py": b"evil\n"}).changes)),
    ):
        assert reason in project.publisher(deliver).publish(outcome).delivery[0]
    assert all(request.path.startswith("/issues/") for request in github.writes)


def test_findings_become_inline_comments(project, github):
    outcome = reviewed(
        project,
        outcomes.finding("long.py", 5, "Ask @everyone. ![x](http://example.com/x)\n```suggestion\nevil\n```"),
        outcomes.finding("long.py", 30, removed=True, quote="line 30"),
        outcomes.finding("old.py", 1, removed=True, head_line=None),
        outcomes.finding("long.py", 18, in_scope=False),
        outcomes.finding("a.py", 1, waived=True),
    )
    project.publisher("suggest").publish(outcome)
    places = [(comment["path"], comment["line"], comment["side"]) for comment in github.review_comments]
    assert places == [("long.py", 5, "RIGHT"), ("long.py", 30, "LEFT"), ("old.py", 1, "LEFT")]
    page = cmarkgfm.github_flavored_markdown_to_html(github.review_comments[0]["body"])
    assert "<img" not in page and "<pre" not in page and "<code>@everyone</code>" in page
    assert "`long.py:18`" in project.comment


def test_a_finding_is_not_repeated_in_other_words_or_on_another_line(project, github):
    project.publisher("suggest").publish(reviewed(project, outcomes.finding("a.py", 1, "Wrong.", key="a" * 16)))
    project.git.commit("feature", {"a.py": b"\na = 1\n"})
    project.publisher("suggest", run_id=2).publish(
        reviewed(project, outcomes.finding("a.py", 2, "Incorrect.", key="a" * 16))
    )
    assert len(github.review_comments) == 1


def test_a_bad_comment_on_removed_lines_does_not_take_the_others_with_it(project, github):
    findings = outcomes.finding("a.py", 1), outcomes.finding("long.py", 18, removed=True)
    project.publisher("suggest").publish(reviewed(project, *findings))
    assert [comment["path"] for comment in github.review_comments] == ["a.py"]
    assert "could not be resolved): `long.py:18`" in project.comment


def test_the_cap_keeps_the_gravest_findings_and_holds_over_runs(project, github):
    project.git.commit("feature", {"a.py": b"x = 1\n" * 70})
    findings = [outcomes.finding("a.py", line, severity="high" if line == 70 else "medium") for line in range(1, 71)]
    for run_id in (1, 2):
        project.publisher("suggest", run_id=run_id).publish(reviewed(project, *findings))
    assert len(github.review_comments) == MOST_REMARKS and github.review_comments[0]["line"] == 70


def test_a_run_with_nothing_to_suggest_withdraws_what_an_earlier_one_did(project, github):
    project.publisher("suggest").publish(project.outcome({"a.py": b"import b\na = 1\n"}))
    project.publisher("suggest").publish(project.outcome({}, outcomes.done("a.py")))
    assert [comment["body"].split(":")[0] for comment in github.review_comments] == ["Withdrawn"]


@pytest.mark.parametrize(
    "files",
    [
        {"lib/new.py": b"x\n", "README.md": None},
        {"a.py": None, "a.py/__init__.py": b"a = 1\n"},
        {"lib/util.py": None, "lib": b"A file now.\n"},
    ],
)
def test_a_commit_carries_created_and_deleted_files(project, files):
    outcome = project.outcome(files)
    assert project.publisher("commit").publish(outcome).committed
    assert project.tree("feature") == project.verified_tree(outcome)


@pytest.mark.parametrize("path", ["a.py/__init__.py", "lib"])
def test_a_commit_does_not_put_a_new_file_in_the_place_of_what_stays(project, path):
    head = project.head
    assert "`" + path + "`" in project.publisher("commit").publish(project.outcome({path: b"x\n"})).delivery[0]
    assert project.head == head
