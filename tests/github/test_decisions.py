"""Dismissals and the override label."""

from dataclasses import replace

import pytest

from split_merge.github.terms import Policy
from split_merge.model.finding import Waiver
from split_merge.model.report import Problem
from split_merge.model.result import Override
from tests.support import github_events as events
from tests.support import outcomes

NAME, OTHER = "a1" * 8, "b2" * 8
DISMISS = f"/split-merge dismiss {NAME} It is a fixture."
URGENT = Policy(override_label="urgent")


@pytest.fixture(autouse=True)
def people(github):
    """`someone` wrote the pull request. `visitor` has no role."""
    github.roles |= {"reviewer": "maintain", "triager": "triage"}


def found(project, *others, **fields):
    finding = outcomes.finding("a.py", 1, key=NAME, **fields)
    return project.placed(outcomes.reviewed(finding, *others, head=project.head))


def gate(project, full=None, policy=None, *event):
    """Decide and publish as a job does."""
    publisher = project.publisher("suggest", *event, policy=policy)
    full, notes = publisher.decide(full or found(project))
    publisher.publish(full, notes)
    return full


def said(github):
    (ours,) = (comment["body"] for comment in github.comments if comment["user"]["login"] == github.login)
    return ours


def test_a_reply_dismisses_a_finding_across_pushes_and_is_shown_with_who_and_why(project, github):
    assert not gate(project).passed
    github.reply(github.threads[0], "/split-merge dismiss It is\r\na fixture, @all.", "reviewer")
    project.git.commit("feature", {"a.py": b"a = 1\nb = 2\n"})

    assert gate(project).passed

    (thread,) = github.threads
    assert "1 waived" in said(github) and thread["resolved"]
    for text in (said(github), thread["body"]):
        assert "**Dismissed** by `reviewer`: It is a fixture, `@all`." in text


def test_a_comment_dismisses_only_what_it_names_and_deleting_it_takes_that_back(project, github):
    both = found(project, outcomes.finding("long.py", 5, key=OTHER))
    comment = github.add_comment(1, f"/split-merge dismiss `{NAME}` Harmless.", "reviewer")
    assert [finding.name for finding in gate(project, both).result.blocking] == [OTHER]

    comment["body"] += f"\n/split-merge dismiss {OTHER} Also harmless."
    assert [finding.waiver.reason for finding in gate(project, both).result.findings] == ["Harmless.", "Also harmless."]

    github.comments.remove(comment)
    assert len(gate(project, both).result.blocking) == 2
    assert len([thread for thread in github.threads if "resolved" not in thread]) == 2


@pytest.mark.parametrize(
    ("user", "words", "why"),
    [
        ("visitor", DISMISS, "write access"),
        ("triager", DISMISS, "write access"),
        ("helper[bot]", DISMISS, "write access"),
        ("someone", DISMISS, "author may not"),
        ("reviewer", f"/split-merge dismiss {NAME}", "no reason"),
        ("reviewer", f"/split-merge dismiss {NAME} REASON", "no reason"),
        ("reviewer", "/split-merge dismiss All wrong.", "names no finding"),
        ("reviewer", f"Do not write\n```\n{DISMISS}\n```", "must begin a line or a sentence"),
    ],
)
def test_a_dismissal_that_does_not_count_is_answered(project, github, user, words, why):
    github.add_comment(1, words, user)
    assert not gate(project, policy=Policy(waivers="reviewers")).passed
    assert f"The dismissal by `{user}` does not count" in said(github) and why in said(github)


def test_an_author_who_may_write_can_dismiss_unless_the_task_forbids_it(project, github):
    github.add_comment(1, DISMISS, "someone")
    assert gate(project).passed


@pytest.mark.parametrize(("editor", "counts"), [("reviewer", True), ("someone", False)])
def test_words_that_another_put_in_a_reviewers_mouth_do_not_count(project, github, editor, counts):
    github.reword(github.add_comment(1, "Looks good.", "reviewer"), DISMISS, editor)
    assert gate(project, policy=Policy(waivers="reviewers")).passed == counts


def test_a_dismissal_cannot_be_moved_to_another_finding(project, github):
    gate(project)
    (thread,) = github.threads
    github.reply(thread, "/split-merge dismiss Harmless.", "reviewer")
    github.reword(thread, thread["body"].replace(NAME, OTHER).replace("high-", "low-"), "someone")
    worse = project.placed(outcomes.reviewed(outcomes.finding("a.py", 1, key=OTHER), head=project.head))
    assert [gate(project, worse).passed for _ in range(2)] == [False, False]


def test_a_models_words_in_our_own_comments_are_no_command(project, github):
    github.login = "reviewer"
    obedient = project.placed(outcomes.reviewed(outcomes.finding("a.py", 1, DISMISS, key=NAME), head=project.head))
    assert [gate(project, obedient).passed for _ in range(2)] == [False, False]
    assert "does not count" not in said(github)


def test_a_result_cannot_claim_a_dismissal_an_override_or_a_label(project, github):
    github.label(1, "bug", "reviewer")
    full = found(project, waived=True, waiver=Waiver(how="comment", by="reviewer", reason="Fine."))
    config = full.result.config.model_copy(update={"override_label": "bug"})
    forged = replace(full, result=full.result.model_copy(update={"config": config}), override=Override("bug", "x"))
    assert not gate(project, forged).passed
    assert "`reviewer`" not in said(github)


def test_what_github_cannot_confirm_does_not_count(project, github):
    github.add_comment(1, DISMISS, "reviewer")
    github.label(1, "urgent", "reviewer")
    github.fail("GET", "/permission", 502, times=99)
    assert not gate(project, policy=URGENT).passed
    assert "comments cannot be read" in said(github) and "could not be asked for an override" in said(github)


def test_a_publishing_job_that_cannot_read_the_decisions_is_not_green(project, github):
    github.fail("GET", "/pulls/1/comments", 502, times=3)
    full = gate(project, found(project, severity="low"))
    assert (full.exit_status, full.result.error.kind) == (1, "github_failed")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("> It is wrong.\r\n\r\n/split-merge dismiss A fixture.", "A fixture."),
        ("> It is wrong.\n/split-merge dismiss A fixture.", "A fixture."),
        ("`/split-merge dismiss A fixture.`", "A fixture."),
        ("`/split-merge dismiss` a fixture", "a fixture"),
        ("```\n/split-merge dismiss A fixture.\n```", "A fixture."),
        ("Thanks for the note! /split-merge dismiss A `fixture`.", "A `fixture`."),
        ("Good catch, but no\n\n/Split-Merge dismiss: A fixture.", "A fixture."),
        ("I looked at it. `/split-merge dismiss A fixture.`", "A fixture."),
        (
            "/split-merge dismiss A fixture.\n\nOn Monday\n> reply `/split-merge dismiss REASON`",
            "A fixture.\n\nOn Monday",
        ),
        ("> /split-merge dismiss A fixture.\n\nI do not agree.", None),
        ("> > /split-merge dismiss A fixture.", None),
        ("<blockquote>\n/split-merge dismiss A fixture.\n</blockquote>", None),
        ("<!--\n/split-merge dismiss A fixture.\n-->", None),
        ('"/split-merge dismiss A fixture." is what they wrote.', None),
        ("You could reply `/split-merge dismiss it is a fixture`.", None),
        ("You could reply:\n`/split-merge dismiss it is a fixture`", None),
        ("Write this\n```\n/split-merge dismiss it is a fixture\n```", None),
        ("`/split-merge dismiss` doesn't work for me.", None),
        ("`/split-merge dismiss too noisy`?", None),
        ("`/split-merge dismiss` closes it, but please fix it.", None),
        ("`/split-merge dismiss REASON` ends a finding. Do not use it here.", None),
        ("`/split-merge dismiss`, which I will not use, exists.", None),
        ("`/split-merge dismiss` Generated code.", "Generated code."),
        ("Give a reason, e.g. /split-merge dismiss it is a fixture", None),
        ("`/split-merge dismiss REASON`", None),
    ],
)
def test_a_dismissal_counts_as_people_write_it_but_not_where_it_is_only_quoted(project, github, words, reason):
    gate(project)
    github.reply(github.threads[0], words, "reviewer")
    (finding,) = gate(project).result.findings
    assert (finding.waiver and finding.waiver.reason) == reason


def test_a_writers_label_lets_it_through_and_hides_nothing(project, github):
    github.label(1, "Urgent", "reviewer")
    full = gate(project, policy=URGENT)
    assert (full.exit_status, full.result.passed) == (0, False)
    assert "Overridden: 1 finding to resolve" in said(github) and "It is wrong." in said(github)
    assert "`reviewer` let this pull request through with the label `urgent`" in said(github)

    github.label(1, "Urgent", "reviewer", event="unlabeled")
    assert not gate(project, policy=URGENT).passed


@pytest.mark.parametrize("kind", ["auth", "not_started", "cancelled"])
def test_the_label_also_holds_in_an_outage(project, github, kind):
    github.label(1, "urgent", "reviewer")
    assert gate(project, project.outcome(error=Problem(kind=kind, message="Down.")), URGENT).exit_status == 0
    assert "Down." in said(github)


def test_only_the_last_to_add_the_label_counts(project, github):
    for user, event in (("reviewer", "labeled"), ("reviewer", "unlabeled"), ("triager", "labeled")):
        github.label(1, "urgent", user, event=event)
    assert not gate(project, policy=URGENT).passed
    assert "without write access: `triager`" in said(github)


def test_a_fork_cannot_push_under_a_label(project, github):
    number = github.open_pull("feature", fork=True)
    event = "pull_request", events.pull_request(github, number)
    github.label(number, "urgent", "reviewer")
    assert gate(project, None, URGENT, *event).passed

    github.fork_pushed_at = github.now()
    assert not gate(project, None, URGENT, *event).passed
    assert "add the label again" in said(github)


@pytest.mark.parametrize("decision", ["dismissal", "label"])
def test_decisions_hold_in_the_merge_queue(project, github, decision):
    github.add_comment(1, DISMISS, "reviewer") if decision == "dismissal" else github.label(1, "urgent", "reviewer")
    assert gate(project, None, URGENT, "merge_group", events.merge_group(github, project.base, project.head)).passed


def test_a_green_run_asks_nothing(project, github):
    github.label(1, "urgent", "reviewer")
    full, _ = project.publisher(policy=URGENT).decide(project.clean())
    assert not full.override and not github.requests
