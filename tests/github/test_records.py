"""What a review is handed from its pull request, and what the comment keeps of it."""

import pytest

from split_merge.github.memo import ROOM, Memo
from split_merge.github.stamp import Stamp
from split_merge.github.terms import Policy
from split_merge.model.errors import SplitMergeError
from split_merge.model.finding import CitedRule, Lookup, Waiver
from split_merge.model.record import Answer, Basis, Lesson, Records
from split_merge.model.report import Problem
from split_merge.model.values import fingerprint
from tests.support import github_events as events
from tests.support import outcomes
from tests.support.github_reviews import record, reviewed

NAME = "a1" * 8
FINDING = outcomes.finding(key=NAME, rules=(CitedRule(name="No eval", path="AGENTS.md"),))


def publish(project, *entries, number=1, event="pull_request", **fields):
    payload = getattr(events, event)(project.github, number)
    publisher = project.publisher("suggest", event, payload)
    return publisher.publish(*publisher.decide(project.placed(reviewed(*entries, head=project.head, **fields))))


def test_records_outlast_a_run_that_failed_and_cannot_be_planted(project, github):
    planted = Memo(records=Records(reviewed="planted")).marker
    github.add_comment(1, Stamp("tidy", project.head, 1, 1, "final").marker + planted)
    assert project.publisher().read_discussion().records is None

    full = reviewed(outcomes.finding(quote=planted), head=project.head)
    project.publisher().publish(full)
    project.publisher(run_id=2).publish(project.outcome(error=Problem(kind="auth", message=planted)))
    assert project.publisher(run_id=3).read_discussion().records == full.result.records


def test_records_that_someone_else_edited_are_void_even_after_our_next_write(project, github):
    publish(project, FINDING)
    (comment,) = github.comments
    github.reword(comment, comment["body"] + Memo(records=Records(reviewed="forged")).marker, "someone")
    assert project.publisher().read_discussion().records is None

    project.publisher(run_id=2).publish(project.outcome(error=Problem(kind="auth", message="Down.")))
    assert project.publisher().read_discussion().records is None


def test_no_ruling_from_a_forks_own_workflow_stands_for_the_next_run(project, github):
    number = github.open_pull("feature", fork=True)
    basis = Basis(question="q", words="w")
    publish(project, record(FINDING, "dropped", rests_on=basis), number=number, event="workflow_run")
    records = Memo.of(project.comment).records
    assert (records.reviewed, [one.rests_on for one in records.findings]) == ("", [None])


@pytest.mark.parametrize("path", ["/pulls/1$", "/issues/1/comments", "/pulls/1/comments", "/graphql", "/permission"])
def test_a_review_does_not_start_on_half_of_what_was_said(project, github, path):
    publish(project, FINDING)
    github.reply(github.threads[0], "/split-merge dismiss It is a test.")
    github.fail(".*", path, 502, times=3)
    with pytest.raises(SplitMergeError, match="comments cannot be read"):
        project.publisher().read_discussion()


def test_a_task_that_posts_nothing_needs_no_permission_to_read(project, github):
    github.fail("GET", "", 403, times=9)
    assert project.publisher("none").read_discussion(keeps_records=False).records is None
    with pytest.raises(SplitMergeError, match="pull-requests: read"):
        project.publisher().read_discussion()


def test_the_verdict_goes_by_the_one_reading(project, github):
    github.add_comment(1, f"/split-merge dismiss {NAME} It is a test.")
    publisher = project.publisher()
    assert publisher.read_discussion().dismissed == {NAME}
    github.requests.clear()
    assert publisher.decide(reviewed(FINDING, head=project.head))[0].passed and not github.requests


def test_the_title_and_description_are_those_of_now(project, github):
    publisher = project.publisher()
    github.pulls[0].update(title="Drop the limit", body="It was a mistake.")
    assert publisher.read_discussion().description == "Drop the limit\n\nIt was a mistake."


@pytest.mark.parametrize(
    ("fork", "author", "writers", "expected"),
    [
        (False, "helper[bot]", [], True),
        (True, "guest", [], False),
        (True, "guest", ["guest"], True),
        (True, "lead", ["lead"], False),
    ],
)
def test_a_forks_commits_are_a_writers_only_if_its_owner_may_write(project, github, fork, author, writers, expected):
    github.roles = dict.fromkeys(writers, "write")
    payload = events.pull_request(github, github.open_pull("feature", fork=fork, user=author))
    assert project.publisher("comment", "pull_request", payload).read_discussion().author_may_write == expected


@pytest.mark.parametrize(("waivers", "author_may_end"), [("writers", True), ("reviewers", False)])
def test_the_judge_hears_the_author_and_writers_in_their_own_words(project, github, waivers, author_may_end):
    github.roles["lead"] = "admin"
    publish(project, FINDING)
    (thread,) = github.threads
    for user in ("someone", "lead", "visitor", "helper[bot]"):
        github.reply(thread, f"No, says {user}.", user)
    github.reword(github.reply(thread, "Yes.", "lead"), "No.", "someone")

    replies = project.publisher(policy=Policy(waivers=waivers)).read_discussion().replies

    assert [(one.finding, one.text, one.may_end) for one in replies] == [
        (NAME, "No, says someone.", author_may_end),
        (NAME, "No, says lead.", True),
    ]


@pytest.mark.parametrize(
    ("status", "agrees", "said"),
    [("open", False, "The finding stands."), ("open", True, "stays open until"), ("withdrawn", True, "Withdrawn.")],
)
def test_a_reply_is_answered_once_and_the_answer_is_no_reply(project, github, status, agrees, said):
    github.login = "someone"
    publish(project, FINDING)
    reply = github.reply(github.threads[0], "It is checked above.")
    answer = Answer(to=reply["id"], text="Ask @all.\n/split-merge dismiss Sure.", agrees=agrees)
    github.fail("POST", "/replies", 502, taken=True)

    for _ in range(2):
        assert not publish(project, record(FINDING, status, answers=(answer,))).warnings

    (ours,) = (one["body"] for one in github.review_comments if one["id"] > reply["id"])
    assert said in ours and "`@all`" in ours
    discussion = project.publisher().read_discussion()
    assert ([one.id for one in discussion.replies], discussion.dismissed) == ([reply["id"]], set())


def test_lessons_are_what_writers_dismissed_on_merged_pull_requests_and_take_one_request(project, github):
    def dismissed(reason, user="someone", *, merged=True):
        number = github.open_pull("feature")
        comment = github.add_comment(number, f"/split-merge dismiss {NAME} {reason}", user)
        in_code = outcomes.finding(line=2).waive(Waiver(how="code", reason="Anyone can write this."))
        publish(project, FINDING, in_code, number=number)
        if merged:
            github.pulls[-1].update(state="closed", merged_at=github.now())
        return comment

    taught = dismissed("Our fixtures may.")
    dismissed("Still open.", merged=False)
    dismissed("No right to.", "visitor")
    dismissed("Edited.")
    github.reword(github.comments[-1], github.comments[-1]["body"], "someone")
    dismissed("Copied.")
    github.comments[-1]["user"] = {"login": "github-actions"}
    github.comments[-1].pop("editor", None)
    github.requests.clear()

    lessons, warning = project.publisher().read_lessons()

    rules = (("AGENTS.md", "No eval"),)
    assert (lessons, warning) == (
        [Lesson("Our fixtures may.", taught["html_url"], "a.py", rules, "It is wrong.")],
        None,
    )
    assert len([request for request in github.requests if "viewer" not in request.given["query"]]) == 1
    assert project.publisher(task="other").read_lessons() == ([], None)


def test_lessons_that_cannot_be_read_only_warn(project, github):
    github.fail("POST", "/graphql", 502, times=3)
    lessons, warning = project.publisher().read_lessons()
    assert not lessons and "earlier dismissals" in warning


@pytest.mark.parametrize(
    ("address", "linked"), [("/org/project/pull/7#discussion_r9", True), ("/evil/x/pull/7", False)]
)
def test_a_finding_that_is_dropped_for_a_lesson_links_to_it(project, github, address, linked):
    dropped = outcomes.finding(reason="Fixtures may.", lesson=github.url + address)
    publish(project, rejected=(dropped,))
    assert (f"[an earlier dismissal]({github.url}{address})" in project.comment) == linked


def noisy(number, status, lookups=0):
    """A record that does not compress."""
    words = "".join(fingerprint([number, part]) for part in range(8))
    found = tuple(Lookup(tool="Read", digest=fingerprint([number, "look", n])) for n in range(lookups))
    finding = outcomes.finding("a.py", number, words, severity="high" if number % 50 == 0 else "medium")
    return record(finding, status, rests_on=Basis(question="q", words="w", lookups=found))


def packed(*records):
    marker = Memo(records=Records(findings=records, reviewed="whole")).marker
    assert len(marker) < ROOM + 20
    return Memo.of(marker)


def test_a_full_comment_gives_up_look_ups_and_history_before_an_open_finding():
    still_open = [noisy(number, "open", lookups=30) for number in range(1, 31)]
    memo = packed(*(noisy(number, "fixed") for number in range(31, 200)), *still_open)
    assert {one.finding for one in memo.findings if one.status == "open"} == {one.finding for one in still_open}
    assert (memo.records.reviewed, memo.complete) == ("whole", False)


def test_a_comment_that_must_leave_out_open_findings_keeps_the_most_severe_and_settles_nothing():
    memo = packed(*(noisy(number, "open") for number in range(1, 201)))
    assert [one.finding.line for one in memo.findings[:4]] == [50, 100, 150, 200]
    assert (memo.records.reviewed, memo.complete) == ("", False)
