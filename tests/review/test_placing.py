"""Findings that name their file or quote their line in another way than they were told to."""

import pytest

from split_merge.model.files import Blob, Source
from split_merge.review.locate import Document, Documents
from split_merge.review.spellings import resolve_path
from split_merge.review.waivers import Waivers
from tests.review.support import Reviewer, finding, ruling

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


def answering(*findings, keep=True):
    return Reviewer(lambda given: {"findings": findings}, ruling(keep))


def test_what_can_be_placed_is_red_from_the_cache_too(review):
    driver = answering(finding("b/src/a.py", "`eval(text)`", 3))
    first, second = review(driver), review(driver)
    assert [(f.path, f.line) for f in first.blocking] == [("src/a.py", 3)]
    assert (len(driver.asked("searcher")), second.digest, second.subagents) == (1, first.digest, ())


@pytest.mark.parametrize(
    ("claim", "place"),
    [
        (finding("src/a.py", "run(eval(txt))", 3), ("src/a.py", 3, True)),
        (finding("src/0.py", "eval(text)"), ("src/0.py", 1, True)),
        (finding("the handler", "eval(text)"), ("src/a.py", 3, False)),
        (finding("the handler", "nothing like it"), ("", 1, True)),
        (finding("other.py", "unrelated()"), ("other.py", 1, False)),
    ],
    ids=["misquoted", "wrong file", "no such file", "nowhere", "another file"],
)
def test_a_finding_that_misses_its_place_counts_unless_a_judge_drops_it(review, claim, place):
    for keys in ({"name": "judged"}, {"name": "unjudged", "judge": False}):
        assert [(f.path, f.line, f.unplaced) for f in review(answering(claim), **keys).blocking] == [place]
    assert review(answering(claim, keep=False), reuse=False).passed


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
    documents = Documents(sources)
    waivers = Waivers("split-merge", documents)

    marks = [waivers.covering(name, documents[name].locate("guard()", 1)) for name in names]

    assert [mark and mark.reason for mark in marks] == [None] + ["is unused"] * 199
    assert Counted.reads < 10
