"""Placing and joining what the searchers say, and the scope."""

import difflib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from split_merge import RunnerError
from split_merge.model.files import Blob, Source
from split_merge.model.finding import Scoping, findings_digest
from split_merge.review.locate import Document, Documents
from split_merge.review.scope import WHOLE_BRIEF, scope_from_answer
from split_merge.review.waivers import Waivers
from tests.review.support import Reviewer

OLD = "def read(user):\n    check(user)\n    return data\n\ndef erase(user):\n    check(user)\n    data.clear()\n"
NEW = "def read(user):\n    check(user)\n    return eval(data)\n\ndef erase(user):\n    data.clear()\n"


def source(path="a.py", old=OLD, new=NEW):
    diff = difflib.unified_diff(old.splitlines(keepends=True), (new or "").splitlines(keepends=True))
    return Source(path, new and Blob(new.encode()), Blob(old.encode()), "".join(list(diff)[2:]))


def finding(quote, line, message="Bad.", severity="high"):
    return {"path": "a.py", "line": line, "quote": quote, "severity": severity, "message": message}


def mark_for(quote, line, *sources):
    documents = Documents({one.path: one for one in sources})
    return Waivers("security", documents).covering("a.py", documents["a.py"].locate(quote, line))


@pytest.fixture
def merged(repo):
    """Review a change with one searcher for each of the given findings."""
    repo.change({"a.py": NEW}, base={"a.py": OLD})

    def merged(*findings):
        searchers = Reviewer(lambda given: {"findings": [findings[int(given.concern)]]})
        concerns = [str(number) for number in range(len(findings))]
        return repo.run(searchers, kind="review", concerns=concerns, judge=False)

    return merged


@pytest.mark.parametrize(
    ("quote", "line", "place"),
    [
        ("eval(data)", 3, (3, False, True)),
        ("eval(data)", 900, (3, False, True)),
        ("eval(data)", -1, (3, False, True)),
        ("check( user )\r\n\treturn eval(data)", 2, (2, False, True)),
        ("+    return eval(data)", 3, (3, False, True)),
        ("3\t    return eval(data)", 3, (3, False, True)),
        ("-    return data\n+    return eval(data)", 3, (3, False, True)),
        ("def erase(user):\n    data.clear()", 5, (5, False, True)),
        ("return", 3, (3, False, True)),
        ("check(user)", 2, (2, False, True)),
        ("check(user)", 1, (6, True, True)),
        ("check(user)", 6, (6, True, True)),
        ("def erase(user):\n    check(user)", 5, (6, True, True)),
        ("data.clear()", 6, (6, False, True)),
        ("def read(...):\n    ...\n    return eval(data)", 1, (1, False, True)),
    ],
)
def test_a_quote_moves_its_finding_to_the_nearest_real_place(quote, line, place):
    found = Document(source()).locate(quote, line)
    assert (found.line, found.removed, found.near) == place


def test_findings_at_one_place_keep_every_message_and_the_highest_severity(merged):
    result = merged(
        finding("eval", 3, "Slow.", "low"), finding("eval(data)", 2, "Unsafe."), finding("eval", 3, "Slow.", "medium")
    )
    (candidate,) = result.findings
    assert (candidate.severity, candidate.messages, len(candidate.concerns)) == ("high", ("Unsafe.", "Slow."), 3)
    assert result.review.model_dump() == {"raw": 3, "invented": 0, "duplicates": 2, "candidates": 1, "kept": 1}


@pytest.mark.parametrize(
    ("text", "waived"),
    [
        ("eval(x)  # split-merge: ignore[security]\n", True),
        ("// split-merge: ignore[security] it is a constant\neval(x)\n", True),
        ("# split-merge: ignore[security]\n\neval(x)\n", False),
        ("ok()  # split-merge: ignore[security]\neval(x)\n", False),
        ("eval(x)\n# split-merge: ignore[security]\n", False),
        ("eval(x)  # split-merge: ignore[style]\n", False),
    ],
)
def test_a_waiver_names_its_task_on_or_above_the_line(text, waived):
    assert bool(mark_for("eval(x)", 1, source(new=text))) == waived


@pytest.mark.parametrize(("named", "waived"), [("a.py", True), ("a.pyi", False)])
def test_a_finding_in_a_deleted_file_is_waived_from_another_file(named, waived):
    sources = [source(new=None), source("b.py", new=f"# split-merge: ignore[security] {named}\n")]
    assert bool(mark_for("data.clear()", 7, *sources)) == waived


CLAIMS = st.builds(
    finding,
    st.sampled_from(["eval", "check(user)", "user", "nowhere", "data"]),
    st.integers(0, 9),
    st.sampled_from("ABCD"),
    st.sampled_from(["low", "medium", "high"]),
)


@settings(max_examples=15, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CLAIMS, min_size=1, max_size=6), st.randoms())
def test_order_and_repeats_change_nothing_and_no_message_is_lost(merged, claims, random):
    once, twice = merged(*claims).findings, merged(*random.sample(claims * 2, 2 * len(claims))).findings
    assert findings_digest(once) == findings_digest(twice)
    assert [(c.id, c.name, c.line, c.messages) for c in once] == [(c.id, c.name, c.line, c.messages) for c in twice]
    assert {message for one in once for message in one.messages} == {claim["message"] for claim in claims}


def scope(branches, most=3, may_leave_out=False):
    answer = Scoping(branches=[{"concern": concern, "paths": list(paths)} for concern, paths in branches])
    settled = scope_from_answer(answer, list("abcd"), most, may_leave_out=may_leave_out)
    return {b.concern: "".join(b.paths) for b in settled.branches}, "".join(settled.out_of_scope), settled.dropped_paths


def test_the_scoper_cannot_wave_a_changed_file_through_or_add_one():
    assert scope([("SQL  injection", "abx"), ("ghosts", "y")]) == ({"SQL injection": "ab", WHOLE_BRIEF: "cd"}, "", 2)
    assert scope([]) == ({WHOLE_BRIEF: "abcd"}, "", 0)


def test_the_files_of_a_branch_too_many_get_the_whole_brief():
    assert scope([("one", "ab"), ("one", "c"), ("two", "cd")], most=1) == ({"one": "abc", WHOLE_BRIEF: "cd"}, "", 0)


def test_of_a_whole_repository_files_may_be_left_out_but_not_all():
    assert scope([("one", "a")], may_leave_out=True) == ({"one": "a"}, "bcd", 0)
    with pytest.raises(RunnerError, match="none of the offered files"):
        scope([("one", "x")], may_leave_out=True)


def test_a_waiver_that_was_there_for_other_code_does_not_cover_a_removal():
    waived = "ok()  # split-merge: ignore[security]\n"
    sources = [source(old=f"check(user)\n{waived}", new=waived)]
    assert not mark_for("check(user)", 1, *sources)
