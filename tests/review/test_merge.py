"""The merge of findings, and the scope: both pure."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from split_merge import RunnerError, Task
from split_merge.model.files import Blob, Source
from split_merge.model.finding import Finding, Scoping, findings_digest
from split_merge.review.locate import Documents
from split_merge.review.merge import Merger, Search
from split_merge.review.scope import WHOLE_BRIEF, settle_scope

TASK = Task(prompt="Review.", kind="review", name="security")
OLD = "def read(user):\n    check(user)\n    return data\n\ndef erase(user):\n    check(user)\n    data.clear()\n"
NEW = "def read(user):\n    check(user)\n    return eval(data)\n\ndef erase(user):\n    data.clear()\n"


def source(path="a.py", old=OLD, new=NEW):
    diff = difflib.unified_diff(old.splitlines(keepends=True), (new or "").splitlines(keepends=True))
    return Source(path, new and Blob(new.encode()), Blob(old.encode()), "".join(list(diff)[2:]))


def finding(quote, line, message="Bad.", severity="high", path="a.py"):
    return Finding(path=path, line=line, quote=quote, severity=severity, message=message)


def merged(*findings, sources=None):
    sources = {one.path: one for one in sources or [source()]}
    searches = [Search(f"concern {number}", "a.py", (one,)) for number, one in enumerate(findings)]
    return Merger(Documents(sources), TASK).merge(searches)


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
    (candidate,) = merged(finding(quote, line)).candidates
    assert (candidate.line, candidate.removed, candidate.in_scope) == place


@pytest.mark.parametrize("claim", [finding("exec(data)", 3), finding(" \n", 3), finding("eval", 3, path="b.py")])
def test_a_finding_that_is_nowhere_in_its_searchers_files_is_invented(claim):
    result = merged(claim, sources=[source(), source("b.py")])
    assert (result.candidates, result.funnel(0).invented) == ((), 1)


def test_findings_at_one_place_keep_every_message_and_the_highest_severity():
    result = merged(
        finding("eval", 3, "Slow.", "low"), finding("eval(data)", 2, "Unsafe."), finding("eval", 3, "Slow.", "medium")
    )
    (candidate,) = result.candidates
    assert (candidate.severity, candidate.messages, len(candidate.concerns)) == ("high", ("Unsafe.", "Slow."), 3)
    assert result.funnel(1).model_dump() == {"raw": 3, "invented": 0, "duplicates": 2, "candidates": 1, "kept": 1}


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
    assert merged(finding("eval(x)", 1), sources=[source(new=text)]).candidates[0].waived == waived


@pytest.mark.parametrize(("named", "waived"), [("a.py", True), ("a.pyi", False)])
def test_a_finding_in_a_deleted_file_is_waived_from_another_file(named, waived):
    sources = [source(new=None), source("b.py", new=f"# split-merge: ignore[security] {named}\n")]
    (candidate,) = merged(finding("data.clear()", 7), sources=sources).candidates
    assert (candidate.line, candidate.head_line, candidate.waived) == (7, None, waived)


CLAIMS = st.builds(
    finding,
    st.sampled_from(["eval", "check(user)", "user", "nowhere", "data"]),
    st.integers(0, 9),
    st.sampled_from("ABCD"),
    st.sampled_from(["low", "medium", "high"]),
)


@given(st.lists(CLAIMS, max_size=12), st.randoms())
def test_order_and_repeats_change_nothing_and_no_real_message_is_lost(claims, random):
    once, twice = merged(*claims), merged(*random.sample(claims * 2, 2 * len(claims)))
    assert findings_digest(once.candidates) == findings_digest(twice.candidates)
    assert [(c.id, c.line, c.messages) for c in once.candidates] == [
        (c.id, c.line, c.messages) for c in twice.candidates
    ]
    assert {m for c in once.candidates for m in c.messages} == {c.message for c in claims if c.quote != "nowhere"}


def scope(branches, most=3, may_leave_out=False):
    answer = Scoping(branches=[{"concern": concern, "paths": list(paths)} for concern, paths in branches])
    settled = settle_scope(answer, list("abcd"), most, may_leave_out=may_leave_out)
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
    assert not merged(finding("check(user)", 1, path="./a.py"), sources=sources).candidates[0].waived
