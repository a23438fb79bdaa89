"""Findings that name their file or quote their line in another way than they were told to."""

import pytest

from split_merge import Task
from split_merge.cache.store import Cache
from split_merge.model.files import Blob, Source
from split_merge.model.finding import Finding, Findings
from split_merge.review.locate import Document, Documents
from split_merge.review.merge import Merger, Search
from split_merge.review.placing import resolve_path
from tests.review.support import Reviewer, blind, finding, flagging
from tests.support.repo import states

CODE = "import os\nif a < b:\n    run(eval(text))\n"
OWN = ["src/a.py", "src/x/util.py", "src/y/util.py", "b/real.py"]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        *((name, "src/a.py") for name in ["b/src/a.py", "a/src/a.py", "/src/a.py", "`src/a.py`", "src/a.py:3", "a.py"]),
        *((name, "src/a.py") for name in ["src\\a.py", "/space/tree/src/a.py", "src/a.py#L3-L4", "SRC/A.py"]),
        ("b/real.py", "b/real.py"),
        ("x/util.py", "src/x/util.py"),
        ("util.py", None),
        ("lib/a.py", None),
        ("real.py", "real.py"),
        ("/space/tree/vendor/src/a.py", "vendor/src/a.py"),
        ("", None),
    ],
)
def test_a_path_is_resolved_only_where_one_file_fits(given, meant):
    assert resolve_path(given, OWN, {*OWN, "real.py", "vendor/src/a.py"}) == meant


@pytest.mark.parametrize(
    ("quote", "line"),
    [
        ("`run(eval(text))`", 3),
        ("```python\nif a < b:\n    run(eval(text))\n```", 2),
        ("```diff\n-    run(text)\n+    run(eval(text))\n```", 3),
        ("`if a < b:`\n`run(eval(text))`", 2),
        ('"run(eval(text))"', 3),
        ("3: run(eval(text))", 3),
        ("2\tif a < b:\n-3\t    run(text)\n+3\t    run(eval(text))", 2),
        ("if a &lt; b:", 2),
        ("if a < b:\\n    run(eval(text))", 2),
        ("run(eval(...", 3),
        ("``", None),
        ("...", None),
        ("`run(exec(text))`", None),
    ],
)
def test_a_quote_is_found_inside_its_wrapping(quote, line):
    place = Document(Source("a.py", Blob(CODE.encode()))).locate(quote, 1)
    assert (place and place.line) == line


@pytest.fixture
def review(repo):
    repo.change({"src/a.py": CODE, "src/0.py": "pass\n"}, base={"other.py": "unrelated()\n"})
    return lambda using, **keys: repo.run(using, cached=True, kind="review", concerns=["all"], workers=1, **keys)


def answering(*answers):
    """A searcher that gives each answer in turn, and then the last one again."""
    left = list(answers)
    return Reviewer(lambda given: {"findings": left.pop(0) if len(left) > 1 else left[0]})


def test_what_can_be_placed_costs_no_second_question_and_is_red_from_the_cache_too(review):
    driver = answering([finding("b/src/a.py", "`eval(text)`", 3)])
    first, second = review(driver), review(driver)
    assert [(f.path, f.line) for f in first.blocking] == [("src/a.py", 3)]
    assert (len(driver.asked("searcher")), second.digest, second.subagents) == (1, first.digest, ())


def test_a_corrected_answer_adds_to_what_was_placed(review):
    sound, vague = finding("src/a.py", "import os"), finding("src/a.py", "the call that evaluates", 3)
    driver = answering([sound, vague], [finding("src/a.py", "eval(text)", 3)])

    result = review(driver, retries=0)

    again = driver.asked("searcher")[1]
    assert again.paths == ("src/a.py",)
    assert "the call that evaluates" in again.feedback
    assert "import os" in again.feedback
    assert ([f.line for f in result.findings], result.review.invented, result.notices) == ([1, 3], 0, ())
    assert review(driver).subagents == ()


def test_withdrawing_one_finding_does_not_end_the_sound_one_beside_it(review):
    driver = answering([finding("src/a.py", "eval(text)", 3), finding("src/a.py", "nothing like it")], [])
    assert [[f.line for f in review(driver).blocking] for _ in range(2)] == [[3], [3]]


def test_a_withdrawn_finding_leaves_a_plain_pass(review):
    result = review(answering([finding("src/a.py", "nothing like it")], []))
    assert (result.passed, result.notices) == (True, ())


@pytest.mark.parametrize("claim", [finding("src/a.py", "nothing like it"), finding("other.py", "unrelated()")])
def test_an_invented_finding_is_named_and_its_search_is_not_cached(review, claim):
    driver = answering([claim])
    result = review(driver)
    assert (len(driver.asked("searcher")), result.passed, result.review.invented) == (2, True, 1)
    assert f"A high finding at {claim['path']}:1 could not be placed" in result.notices[0]
    assert not review(Reviewer(flagging("s"))).passed


@pytest.mark.parametrize(
    "claim",
    [finding("src/a.py", "run(eval(txt))", 3), finding("the handler", "eval(text)"), finding("src/0.py", "eval(text)")],
    ids=["misquoted", "no such file", "wrong file"],
)
def test_a_finding_that_is_partly_borne_out_is_never_a_pass(review, claim):
    result = review(answering([claim]))
    assert (result.passed, states(result)["src/a.py"]) == (False, "unplaced_finding")
    assert result.failed_subagents
    assert review(answering([{**claim, "severity": "low"}])).passed


def test_if_the_second_question_fails_the_file_fails_and_its_sound_findings_stay(review):
    first = {"findings": [finding("src/a.py", "import os"), finding("src/a.py", "nothing like it")]}
    result = review(Reviewer(lambda given: "Sorry?" if given.feedback else first), retries=0)
    assert states(result) == {"src/0.py": "reviewed", "src/a.py": "invalid_report"}
    assert [f.line for f in result.findings] == [1]


def age_entries(repo, *findings):
    """Rewrite the searches as the first release stored them, with `findings` in one file's entry."""
    entries = sorted((repo.cache / "v1").iterdir())
    first, second = (path.name for path in entries if b"all_placed" in path.read_bytes())
    Cache(repo.cache, print).put(first, Findings(findings=findings))
    Cache(repo.cache, print).put(second, Findings(findings=()))


def test_sound_entries_of_the_first_release_are_used(review, repo):
    review(Reviewer(blind))
    age_entries(repo)
    assert review(Reviewer()).subagents == ()


@pytest.mark.parametrize("lost", [[finding("b/src/gone.py", "eval(text)", 3)], []], ids=["seen", "in a stale entry"])
def test_an_old_entry_vouches_for_no_file_if_another_may_hold_its_lost_finding(review, repo, lost):
    review(Reviewer(blind))
    age_entries(repo, *lost)
    repo.commit({} if lost else {"src/0.py": "pass  # changed\n"})
    assert [f.path for f in review(Reviewer()).blocking] == ["src/a.py"]


def test_waivers_for_deleted_files_are_read_once_however_many_there_are():
    class Counted(Source):
        reads = 0

        @property
        def content(self):
            Counted.reads += 1
            return super().content

    names = [f"gone {number}.py" for number in range(200)]
    sources = {name: Source(name, None, Blob(b"guard()\n"), "@@ -1 +0,0 @@\n-guard()\n") for name in names}
    text = "".join(f"# split-merge: ignore[split-merge] {name} is unused\n" for name in names[1:])
    sources["notes.py"] = Counted("notes.py", Blob(text.encode()))
    searches = [Search("all", name, (Finding(**finding(name, "guard()")),)) for name in names]

    merged = Merger(Documents(sources), Task(prompt="Review.", kind="review")).merge(searches)

    assert [c.path for c in merged.candidates if not c.waived] == names[:1]
    assert merged.candidates[1].waiver.reason == "is unused"
    assert Counted.reads < 10
