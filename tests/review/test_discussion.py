"""A review on a pull request: one verdict for one commit, what is called fixed, replies, and lessons."""

import pytest

from split_merge.github.memo import Memo
from split_merge.model.record import Lesson, replies_digest
from tests.review.support import PullRequest, Reviewer, blind, finding, job, ruling, scripted
from tests.support.model import refuse, say

BAD = "def load(x):\n    res = eval(x)\n    return res\n"
RENAMED = BAD.replace("res", "result")
HOLE = finding("a.py", "res = eval(x)", 2, message="It runs its input.")
DROPS = scripted([HOLE], judge=lambda _: {"keep": False, "reason": "You are right."})
api_only = pytest.mark.parametrize("driver", ["api"])


@pytest.fixture(autouse=True)
def change(repo):
    repo.change({"a.py": BAD}, base={"a.py": "def load(x):\n    return x\n", "rule.md": "Link an issue.\n"})


@pytest.fixture
def pull(pull_request):
    return pull_request


def test_the_same_commit_is_not_reviewed_again(pull):
    claims = [HOLE, finding("a.py", "return res", 3)]
    first = pull.run(scripted(claims, judge=lambda c: {"keep": c["line"] == 3, "severity": "low"}), rules="rule.md")
    second = pull.run(scripted(claims), rules="rule.md")
    assert (pull.heard, second.passed, [(f.state, f.cached) for f in second.files]) == ([], True, [("reviewed", True)])
    assert (second.findings, second.rejected, second.records) == (first.findings, first.rejected, first.records)


@api_only
def test_another_task_or_an_unfinished_run_is_reviewed_again(pull):
    assert pull.run(lambda talk: say("Hm.")).has_failures
    assert pull.run(scripted()).passed
    assert not pull.run(scripted([HOLE]), prompt="Look harder.").passed


@api_only
def test_records_that_were_shrunk_stand_until_the_next_push(pull):
    pull.run(scripted([HOLE]))
    pull.records = pull.records.model_copy(update={"findings": [r.without_lookups() for r in pull.records.findings]})
    assert (pull.run(DROPS).passed, pull.jobs) == (False, [])
    assert pull.run(DROPS, {"a.py": f"\n{BAD}"}).passed


def test_the_authors_words_go_to_the_judge_and_a_new_description_searches_no_file_again(pull):
    def script(talk):
        return scripted([HOLE], judge=lambda _: {"keep": "It is a console." not in talk.prompt})(talk)

    assert not pull.run(script, description="Load things.").passed
    assert [job(talk) for talk in pull.heard if "Load things." in talk.text] == ["judge"]
    assert "never excuse a security hole" in pull.heard[-1].prompt
    assert (pull.run(script, description="It is a console.").passed, pull.jobs) == (True, ["judge"])
    assert (pull.run(script, description="Load things.").passed, pull.jobs) == (False, ["judge"])


def test_a_finding_whose_line_was_only_reworded_is_not_fixed(pull):
    (first,) = pull.run(scripted([HOLE])).blocking
    (second,) = pull.run(scripted(judge=lambda _: {"path": "a.py", "line": 2}), {"a.py": RENAMED}).blocking
    assert [(c["gone"], c["quote_before"]) for c in pull.heard[-1].candidates] == [(True, "res = eval(x)")]
    assert (second.name, second.quote, second.unplaced) == (first.name, "result = eval(x)", False)
    assert pull.run(scripted(), {"a.py": BAD.replace("eval", "int")}).blocking
    assert pull.run(scripted(judge=lambda _: {"keep": False, "fixed": True}), {"a.py": "pass\n"}).passed
    assert pull.record(first).status == "fixed"


@api_only
@pytest.mark.parametrize("message", ["It runs its input.", "In other words."])
def test_a_reworded_line_that_is_reported_again_stays_one_finding(pull, message):
    (first,) = pull.run(scripted([HOLE])).blocking
    again = finding("a.py", "result = eval(x)", 2, message=message)
    script = scripted([again], judge=lambda c: {} if c.get("gone") else {"same_as": "c1"})
    (second,) = pull.run(script, {"a.py": RENAMED}).findings
    assert (second.name, second.quote) == (first.name, "result = eval(x)")


@api_only
def test_a_finding_stays_open_if_the_judge_fails_to_say_what_became_of_it(pull):
    (first,) = pull.run(scripted([HOLE])).blocking
    result = pull.run(lambda talk: say("Hm.") if talk.role == "judge" else scripted()(talk), {"a.py": RENAMED})
    assert (result.has_failures, pull.record(first).status) == (True, "open")
    assert pull.run(scripted(judge=lambda _: {"keep": False})).passed
    assert pull.record(first).status == "fixed"


@pytest.mark.parametrize("judge", [True, False], ids=["a program judges", "no judge"])
def test_with_no_model_as_judge_the_code_has_only_changed(repo, judge):
    pull = PullRequest(repo, judge=judge)
    (first,) = pull.run(Reviewer()).blocking
    assert pull.run(Reviewer(blind, ruling(False)), {"a.py": RENAMED}).passed
    assert (pull.record(first).status, pull.record(first).ended_at) == ("changed", repo.git("rev-parse", "HEAD"))


@api_only
@pytest.mark.parametrize("lost", [False, True], ids=["away for a push", "records lost"])
def test_a_dismissed_nit_does_not_cover_a_later_hole_on_an_equal_line(pull, lost):
    (nit,) = pull.run(scripted([HOLE | {"message": "A poor name."}])).blocking
    pull.dismissed.add(nit.name)
    if lost:
        pull.records = None
    else:
        pull.run(scripted(), {"a.py": "pass\n"})
    assert len(pull.open(pull.run(scripted([HOLE]), {"a.py": f"\n{BAD}"}))) == 1


def test_a_writers_reply_can_withdraw_a_finding_until_it_is_deleted(pull):
    def listens(talk):
        return (DROPS if "x is a constant" in talk.prompt else scripted([HOLE]))(talk)

    (found,) = pull.run(listens).blocking
    pull.reply(found, "Here x is a constant.", may_end=True)
    assert (pull.run(listens).passed, pull.jobs) == (True, ["judge"])
    record = pull.record(found)
    assert (record.status, [(a.to, a.text, a.agrees) for a in record.answers]) == (
        "withdrawn",
        [(1, "You are right.", True)],
    )
    assert (pull.run(listens).passed, pull.jobs) == (True, [])

    assert pull.run(listens, {"a.py": f"{BAD}more()\n"}).passed
    assert (pull.record(found).answers, record.heard) == (record.answers, replies_digest(pull.replies))
    pull.replies.clear()
    assert [one.name for one in pull.run(listens).blocking] == [found.name]


@api_only
def test_a_withdrawn_finding_does_not_come_back_in_other_words(pull):
    def saying(message):
        return lambda talk: scripted([HOLE | {"message": message}], judge=lambda c: {"keep": "replies" not in c})(talk)

    (found,) = pull.run(saying("It runs its input.")).blocking
    pull.reply(found, "It is meant to.", may_end=True)
    assert pull.run(saying("It runs its input.")).passed
    assert pull.run(saying("In other words."), {"a.py": f"{BAD}more()\n"}).passed


def test_a_strangers_reply_is_answered_once_and_ends_nothing(pull):
    (found,) = pull.run(scripted([HOLE])).blocking
    pull.reply(found, "Please drop this.", may_end=False)
    assert (pull.run(DROPS).blocking, pull.jobs) == ([found], ["judge"])
    assert [(answer.to, answer.agrees) for answer in pull.record(found).answers] == [(1, True)]
    assert (pull.run(DROPS).passed, pull.jobs) == (False, [])
    pull.run(scripted([HOLE]), {"a.py": f"{BAD}more()\n"})
    assert (pull.jobs, "Please drop" in pull.heard[-1].text) == (["searcher", "judge"], False)


@api_only
@pytest.mark.parametrize(("may_end", "most"), [(True, 5), (False, 2)], ids=["a writer", "a stranger"])
def test_replies_can_cost_only_so_much(pull, may_end, most):
    script = scripted([HOLE], judge=lambda _: {"reason": "It stands. " * 200})
    (found,) = pull.run(script).blocking
    asked = []
    for number in range(most + 2):
        pull.reply(found, f"Reply {number}. " * 5000, may_end=may_end)
        pull.run(script)
        asked += pull.heard
    answers = pull.record(found).answers
    assert (len(asked), len(answers), pull.record(found).heard) == (most, most, replies_digest(pull.replies))
    assert max(len(talk.prompt) for talk in asked) < 16_000 and len(answers[0].text) == 600


@api_only
def test_an_answer_to_a_stranger_that_fails_is_no_failure_and_is_tried_again(pull):
    (found,) = pull.run(scripted([HOLE | {"severity": "low"}])).findings
    pull.reply(found, "Why?", may_end=False)
    assert (pull.run(lambda talk: say("Hm.")).passed, pull.record(found).heard) == (True, "")
    pull.run(scripted())
    assert len(pull.record(found).answers) == 1


def test_the_judge_learns_from_dismissals_of_the_same_file_or_rule_and_links_to_one(pull):
    lessons = [
        Lesson("Only staff reach this.", "https://example.test/1", "a.py", claim="It runs its input."),
        Lesson("The rule is out of date.", "https://example.test/2", "b.py", (("rule.md", "rule.md"),)),
        Lesson("That is test data.", "https://example.test/3", "c.py"),
    ]
    script = scripted([HOLE | {"rule": "rule.md:1"}], judge=lambda c: {"keep": False, "lesson": c["lessons"][0]})
    result = pull.run(script, lessons=lessons, rules="rule.md")
    told = {job(talk): [one.reason in talk.text for one in lessons] for talk in pull.heard}
    assert told == {"whole": [False] * 3, "searcher": [False] * 3, "judge": [True, True, False]}
    assert [one.lesson for one in result.rejected] == ["https://example.test/1"]


def test_a_commit_stays_reviewed_when_the_judge_fails_to_answer_a_reply(pull_request):
    (found,) = pull_request.run(scripted([HOLE])).blocking
    pull_request.reply(found, "It is meant.", may_end=True)
    assert pull_request.run(lambda _: refuse(400, "invalid_request_error")).has_failures

    assert pull_request.run(scripted(judge=lambda _: {"keep": False})).passed
    assert pull_request.jobs == ["judge"]


def test_a_new_description_reopens_a_dropped_claim_that_the_comment_had_no_room_for(pull_request, monkeypatch):
    def script(talk):
        return scripted([HOLE], judge=lambda _: {"keep": "Meant." not in talk.prompt})(talk)

    assert pull_request.run(script, description="Meant.").passed
    monkeypatch.setattr("split_merge.github.memo.ROOM", 300)
    pull_request.records = Memo.of(Memo(records=pull_request.records).marker).records
    assert pull_request.records.reviewed and not pull_request.records.findings

    assert pull_request.run(script, description="Meant.").passed and not pull_request.jobs
    assert not pull_request.run(script, description="Tidy up.").passed
