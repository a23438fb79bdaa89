"""The life of a review thread."""

import re

import pytest

from split_merge.model.finding import CitedRule
from split_merge.model.record import Records
from split_merge.model.report import Problem
from tests.render.page import page, section, text, texts
from tests.support import outcomes
from tests.support.github_reviews import record, reviewed

NAME = "a1" * 8


def review(project, *findings, **fields):
    return project.publisher("suggest").publish(project.placed(reviewed(*findings, head=project.head, **fields)))


def finding(**fields):
    return outcomes.finding("a.py", 1, key=NAME, **fields)


@pytest.mark.parametrize("may_resolve", [True, False])
def test_a_fixed_findings_thread_names_the_commit_once_and_is_resolved_if_the_token_may(project, github, may_resolve):
    github.may_resolve = may_resolve
    review(project, finding())
    fix = project.git.commit("feature", {"a.py": b"a = 2\n"})
    fixed = record(finding(), "fixed", ended_at=fix)
    assert not review(project, fixed).warnings
    project.git.commit("feature", {"b.py": b"b\n"})
    review(project, fixed)

    (thread,) = github.threads
    assert f"**Fixed** in [`{fix[:7]}`]" in thread["body"] and "It is wrong." in thread["body"]
    assert "dismiss" not in thread["body"]
    assert ("resolved" in thread) == may_resolve


def test_a_push_that_empties_the_selection_closes_the_thread_too(project, github):
    review(project, finding())
    head = project.git.commit("feature", {"a.py": None})
    records = Records(findings=(record(finding(), "changed", ended_at=head),))
    project.publisher("suggest").publish(project.outcome(task={"kind": "review"}, records=records))
    assert "The code changed" in github.threads[0]["body"] and "no files match" in project.comment


@pytest.mark.parametrize(
    ("status", "said"),
    [("changed", "**The code changed** in"), ("dropped", "**Dropped** in"), ("withdrawn", "**Withdrawn** after")],
)
def test_a_finding_that_no_judge_called_fixed_is_not_called_fixed(project, github, status, said):
    review(project, finding())
    head = project.git.commit("feature", {"a.py": b"b = 1\n"})
    review(project, record(finding(reason="Line 2 checks it."), status, ended_at=head))
    for body in (github.threads[0]["body"], project.comment):
        assert said in body and "Fixed" not in body
        assert ("Line 2 checks it." in body.partition(said)[2].split("\n")[0]) == (status != "changed")


def test_a_thread_whose_record_is_lost_is_closed_and_one_that_was_not_looked_at_is_left(project, github):
    review(project, finding(), outcomes.finding("long.py", 5, key="b2" * 8))
    records = Records(findings=(record(finding()),))
    project.publisher("suggest").publish(project.outcome(task={"kind": "review"}, records=records))
    assert ["No longer followed" in thread["body"] for thread in github.threads] == [False, True]


def test_the_comment_has_one_line_for_each_thread_and_a_low_finding_gets_none(project, github):
    low = outcomes.finding("long.py", 5, "A nit.", severity="low")
    review(project, finding(reason="It is so."), low, task={"min_severity": "low"})

    (thread,) = github.threads
    found = section(page(visible(project.comment)), "Findings")
    (line,) = found.iter("li")
    assert (text(line), line.find("a").get("href")) == ("🔴 High · a.py:1 · It is wrong.", thread["html_url"])
    assert f"/split-merge dismiss {low.name} REASON" in texts(found, "code")
    assert not texts(found, "blockquote") and "Not inline" not in project.comment


def visible(comment):
    return re.sub(r"<!--.*?-->", "", comment)


@pytest.mark.parametrize(
    ("files", "fields"),
    [
        ([outcomes.failed("a.py", "timeout")], {}),
        ([outcomes.skipped("a.py", "limit")], {}),
        ([], {"error": Problem(kind="not_started", message="No key.")}),
        ([], {"unchecked": "A fork has no key."}),
    ],
)
def test_a_run_that_did_not_look_closes_nothing(project, github, files, fields):
    review(project, finding())
    before = github.threads[0]["body"]
    project.git.commit("feature", {"a.py": b"a = 1\nb = 2\n"})
    project.publisher("suggest").publish(project.outcome({}, *files, task={"kind": "review"}, **fields))
    assert github.threads[0]["body"] == before and "resolved" not in github.threads[0]


def test_a_finding_that_comes_back_gets_a_new_thread(project, github):
    review(project, finding())
    review(project)
    review(project, finding())
    assert ["resolved" in thread for thread in github.threads] == [True, False]


def test_a_thread_links_its_rule_and_says_whether_it_blocks_now(project, github):
    rules = (CitedRule(name="No eval", path="AGENTS.md", line=3, commit=project.base),)
    review(project, finding(severity="medium", rules=rules), task={"min_severity": "high"})
    (thread,) = github.threads
    assert "advisory" in thread["body"] and f"/blob/{project.base}/AGENTS.md?plain=1#L3" in thread["body"]
    review(project, finding(severity="high"))
    assert "blocks" in thread["body"] and len(github.threads) == 1


def test_a_failed_file_keeps_its_suggestions(project, github):
    project.publisher("suggest").publish(project.outcome({"a.py": b"a = 2\n"}))
    project.publisher("suggest", run_id=2).publish(project.outcome({}, outcomes.failed("a.py", "rate_limited")))
    assert "```suggestion" in github.threads[0]["body"]


def test_a_request_holds_at_most_30_comments_and_one_file_cannot_lose_the_others(project, github):
    project.git.commit("feature", {"a.py": b"x = 1\n" * 45})
    github.huge_diffs = {"long.py"}
    published = review(project, outcomes.finding("long.py", 5), *(outcomes.finding("a.py", n) for n in range(1, 46)))
    assert max(len(request.given.get("comments", ())) for request in github.requests) == 30
    assert len(github.threads) == 45
    assert "too large): `long.py:5`" in project.comment and "too large" in published.warnings[0]


def test_a_refused_file_takes_its_unit_out_of_the_suggestions_and_no_more(project, github):
    github.huge_diffs = {"bin/run"}
    long = project.git.read(project.head, "long.py").replace(b"five\n", b"5\n")
    edits = {"a.py": b"a = 2\n", "bin/run": b"#!/bin/bash\n", "long.py": long}
    project.publisher("suggest").publish(project.outcome(edits, units={"a.py": "a.py", "bin/run": "a.py"}))
    assert [thread["path"] for thread in github.threads] == ["long.py"]


def test_a_findings_line_shows_the_start_of_a_message_that_has_no_spaces(project):
    review(project, outcomes.finding("a.py", 1, "入力が検証されていません。" * 10))
    (line,) = (line for line in project.comment.splitlines() if "#discussion_r" in line)
    assert "入力が検証されていません。" in line and line.endswith(" ...")


def test_a_dismissal_closes_the_thread_of_a_finding_whose_file_was_not_looked_at(project, github):
    review(project, finding())
    github.reply(github.threads[0], "/split-merge dismiss It is an image now.")
    full = project.outcome(task={"kind": "review"}, records=Records(findings=(record(finding()),)))
    publisher = project.publisher("suggest")
    publisher.publish(*publisher.decide(full))
    assert "**Dismissed** by `someone`" in github.threads[0]["body"]
