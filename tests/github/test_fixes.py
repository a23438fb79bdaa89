"""A review's proofs and fixes on the pull request."""

import re
import threading
from dataclasses import replace

import pytest

from split_merge.github.memo import Memo
from split_merge.model.events import FindingsSettled
from split_merge.model.finding import Fix, Proof
from tests.github.test_threads import visible
from tests.render.page import fold, page, section, text, texts
from tests.support import github_events as events
from tests.support import outcomes
from tests.support.github_reviews import record, reviewed
from tests.support.github_rules import suggested

NAME, OTHER = "a1" * 8, "b2" * 8
PROOF = Proof(path="tests/test_five.py", test="def test_five():\n    assert five() == 5\n", output="1 failed")
TASK = {"name": "tidy", "autofix": True}


def finding(line=5, *paths, key=NAME, checked_by=("pytest -q",), **fields):
    fix = Fix(paths=paths or ("long.py",), summary="Use the digit.", checked_by=checked_by)
    return outcomes.finding("long.py", line, key=key, fixed=True, fix=fix, **fields)


def with_fixes(project, edits, *entries, **fields):
    """A review whose patch has `edits`: for `long.py` pairs of old and new text, for another file its bytes."""
    files = dict(edits)
    if "long.py" in edits:
        files["long.py"] = project.git.read(project.head, "long.py")
        for old, new in edits["long.py"]:
            files["long.py"] = files["long.py"].replace(old, new)
    review, patch = reviewed(*entries, head=project.head, **{"task": TASK} | fields), project.outcome(files)
    return replace(patch, result=review.result.model_copy(update={"files": patch.result.files}))


def publish(project, full, deliver="suggest", *event):
    publisher = project.publisher(deliver, *event)
    decided, notes = publisher.decide(full)
    publisher.publish(decided, notes)
    return decided


def suggestions(github):
    live = [one for one in github.list_review_comments({}, 1) if one["line"] and suggested(one["body"]) is not None]
    return [(one["path"], one.get("start_line") or one["line"], one["line"]) for one in live]


@pytest.mark.parametrize(
    ("edit", "lines"),
    [
        ((b"five\n", b"5\n"), (5, 5)),
        ((b"line 3\n", b"guard()\nline 3\n"), (2, 5)),
        ((b"five\nline 6\nline 7\n", b"5\nline 6\n7\n"), (5, 7)),
    ],
)
def test_a_fix_is_one_click_in_the_findings_own_thread_and_the_gate_stays_red(project, github, edit, lines):
    full = with_fixes(project, {"long.py": [edit]}, finding())
    assert not publish(project, full).passed

    own = github.threads[0]
    assert "It is wrong." in own["body"] and "passes `pytest -q`" in own["body"] and suggested(own["body"])
    assert suggestions(github) == [("long.py", *lines)]
    assert "1 finding to resolve, 1 fix ready" in project.comment and "go together" not in own["body"]
    github.accept_suggestions(1)
    assert project.tree("feature") == project.verified_tree(full)


def test_a_fix_with_several_places_says_that_they_go_together_and_is_posted_once(project, github):
    edits = {"long.py": [(b"five", b"5"), (b"thirty", b"30")], "a.py": b"a = 5\n"}
    full = with_fixes(project, edits, finding(5, "long.py", "a.py"))
    for _ in range(2):
        publish(project, full)

    assert len(github.threads) == 3 and all("These 3 suggestions go together" in one["body"] for one in github.threads)
    assert len(list(section(page(visible(project.comment)), "Findings").iter("li"))) == 1
    github.accept_suggestions(1)
    assert project.tree("feature") == project.verified_tree(full)


@pytest.mark.parametrize("lines", [(5, 30), (5, 6), (5, 5)])
def test_fixes_in_one_file_never_overlap_and_add_up_to_what_was_checked(project, github, lines):
    edits = {"long.py": [(b"five", b"5"), (b"line 7\n", b"7\n"), (b"thirty", b"30")]}
    full = with_fixes(project, edits, finding(lines[0]), finding(lines[1], key=OTHER))
    publish(project, full)
    github.accept_suggestions(1)
    assert project.tree("feature") == project.verified_tree(full)


@pytest.mark.parametrize(("edit", "threads"), [((b"five", b"5"), 1), ((b"line 7\n", b"7\n"), 2)])
def test_a_thread_that_exists_takes_the_fix_if_it_lies_on_its_lines(project, github, edit, threads):
    publish(project, project.placed(reviewed(outcomes.finding("long.py", 5, key=NAME), head=project.head)))
    full = with_fixes(project, {"long.py": [edit]}, finding())
    publish(project, full)

    assert len(github.threads) == threads
    assert ("It is suggested at `long.py:7`" in github.threads[0]["body"]) == (threads == 2)
    github.accept_suggestions(1)
    assert project.tree("feature") == project.verified_tree(full)


@pytest.mark.parametrize("end", ["dismissed", "dismissed beside", "no fix", "withdrawn"])
def test_a_fix_that_is_no_longer_offered_cannot_be_clicked(project, github, end):
    full = with_fixes(project, {"long.py": [(b"five", b"5"), (b"thirty", b"30")]}, finding())
    publish(project, full)
    assert len(suggestions(github)) == 2

    plain = outcomes.finding("long.py", 5, key=NAME)
    if end.startswith("dismissed"):
        github.reply(github.threads[end == "dismissed beside"], "/split-merge dismiss It is meant.")
        assert publish(project, full).passed
    else:
        status = "open" if end == "no fix" else end
        publish(project, project.placed(reviewed(record(plain, status), head=project.head)))

    assert suggestions(github) == [] and "It is wrong." in github.threads[0]["body"]


@pytest.mark.parametrize("fork", [False, True])
def test_a_fix_that_github_cannot_suggest_is_not_suggested_in_part(project, github, fork):
    github.pulls[0]["fork"] = fork
    publish(project, with_fixes(project, {"long.py": [(b"five", b"5"), (b"line 18\n", b"18\n")]}, finding()))
    (thread,) = github.threads
    assert not suggestions(github) and "outside the pull request's diff: `long.py`" in thread["body"]
    assert ["`/split-merge fix tidy`" in body for body in (thread["body"], project.comment)] == [not fork] * 2


def proved(project):
    edits = {"long.py": [(b"five", b"5")], PROOF.path: PROOF.test.encode()}
    return with_fixes(project, edits, finding(reproduced=True, proof=PROOF))


@pytest.mark.parametrize("deliver", ["comment", "suggest"])
def test_a_reproduced_finding_is_marked_and_its_test_and_output_are_folded_away(project, github, deliver):
    publish(project, proved(project), deliver)
    for body in (project.comment, *(thread["body"] for thread in github.threads)):
        shown = page(visible(body))
        assert "Reproduced" in texts(shown, "strong")
        assert texts(fold(shown, "reproduces"), "pre") == [PROOF.test.strip(), "1 failed"]


@pytest.mark.parametrize("event", ["pull_request", "issue_comment"])
def test_a_commit_has_the_fixes_with_their_tests_and_the_gate_stays_red(project, github, event):
    full = proved(project)
    publish(project, full)
    payload = events.issue_comment(github, 1, "/split-merge fix") if event == "issue_comment" else None

    assert not publish(project, full, "commit", event, payload).passed

    assert project.tree("feature") == project.verified_tree(full) and project.git.read("feature", PROOF.path)
    assert "1 fix committed" in project.comment and "/split-merge fix" not in project.comment
    assert github.threads[0]["html_url"] in project.comment


def test_the_fix_for_a_finding_that_was_dismissed_meanwhile_is_not_committed(project, github):
    head = project.head
    github.add_comment(1, f"/split-merge dismiss {NAME} It is meant.")
    publish(project, proved(project), "commit")
    assert project.head == head and "must first run again" in github.comments[-1]["body"]


@pytest.mark.parametrize("deliver", ["comment", "suggest"])
def test_it_says_when_only_the_judge_checked_a_fix_and_when_a_person_must_decide(project, github, deliver):
    undecided = outcomes.finding("long.py", 30, fixed=False, needs_decision=True, not_fixed="Either unit would do.")
    publish(project, with_fixes(project, {"long.py": [(b"five", b"5")]}, finding(checked_by=()), undecided), deliver)
    assert "checked only by the judge" in project.comment and "Needs a design decision" in project.comment
    details = "".join(thread["body"] for thread in github.threads) or project.comment
    assert "no command was run" in details and "Either unit would do." in details


def test_under_fail_on_reproduced_an_unproved_finding_is_advisory(project, github):
    unproved = outcomes.finding("long.py", 30, reproduced=False, not_reproduced="It needs a database.")
    task = {"reproduce": "pytest {files}", "fail_on": ["failure", "reproduced"]}
    shown = outcomes.finding("long.py", 5, reproduced=True, proof=PROOF)
    publish(project, project.placed(reviewed(shown, unproved, head=project.head, task=task)))

    main = page(visible(project.comment))
    assert [texts(section(main, title), "a") for title in ("Findings", "Advisory findings")] == [
        ["long.py:5"],
        ["long.py:30"],
    ]
    assert "no test has reproduced it" in github.threads[1]["body"] and "a database" in github.threads[1]["body"]


def test_one_block_gives_a_coding_agent_every_open_finding(project):
    findings = [
        outcomes.finding("a.py", 1, "A nit.", severity="low"),
        outcomes.finding("long.py", 5, "Runs\n```\ntext.", also=(outcomes.finding("long.py", 30),)),
        outcomes.finding("long.py", 6, "Waived.", waived=True),
    ]
    publish(project, project.placed(reviewed(*findings, head=project.head)))
    (block,) = texts(fold(page(visible(project.comment)), "coding agent"), "pre")
    assert re.findall(r"(?m)^\d.*", block) == ["1. long.py:5 (high, blocks the merge)", "2. a.py:1 (low, optional)"]
    assert "Runs ``` text." in block and "Also at: long.py:30" in block


@pytest.mark.parametrize("autofix", [True, False])
def test_the_review_is_published_before_its_tests_and_fixes_and_is_billed_once(project, github, autofix):
    task = {"name": "tidy", "reproduce": "pytest {files}", "autofix": autofix, "fail_on": ["failure", "reproduced"]}
    paid = {"task": task, "subagents": (outcomes.attempt("judge-0", cost_usd=0.25),)}
    early = project.placed(reviewed(outcomes.finding("long.py", 5, key=NAME), head=project.head, **paid))
    publisher = project.publisher("suggest")
    with publisher.live() as take:
        take(FindingsSettled(early))
        for thread in threading.enumerate():
            if thread.name == "early comment":
                thread.join()
        heading = text(page(visible(project.comment))[0])
        assert (heading, "It is wrong." in project.comment) == ("⏳ tidy · Reviewed: 1 finding", True)
        assert len(github.threads) == (not autofix)

    fixed = finding(reproduced=True, proof=PROOF)
    publisher.publish(with_fixes(project, {"long.py": [(b"line 7\n", b"7\n")]}, fixed, wall_seconds=9, **paid))

    assert "Failed" in project.comment and "Reproduced" in github.threads[0]["body"]
    assert Memo.of(project.comment).spent_usd == 0.25
