"""`scope: lines` and `companions`: what a subagent owns."""

import pytest

from split_merge.plan.units import companions_of
from tests.support.agents import append_done, write_and_report, writing
from tests.support.repo import states

OLD, NEW = "one\ntwo\nthree\n", "one\nTWO\nthree\n"


def test_under_scope_lines_only_changed_lines_may_be_altered_but_lines_may_be_inserted_anywhere(repo):
    edits = {
        "alters_changed": ("one\n2\nthree\n", "edited"),
        "removes_changed": ("one\nthree\n", "edited"),
        "inserts": ("zero\none\nTWO\nthree\nfour\n", "edited"),
        "alters_old": ("1\nTWO\nthree\n", "out_of_scope"),
        "indents_old": ("one\nTWO\n three\n", "out_of_scope"),
        "removes_old": ("one\nTWO\n", "out_of_scope"),
        "reorders_old": ("three\nTWO\none\n", "out_of_scope"),
        "deletes_file": (None, "out_of_scope"),
    }
    repo.change({**dict.fromkeys(edits, NEW), "new": "new\n"}, base=dict.fromkeys(edits, OLD))
    contents = {"new": b"all different\n", **{path: text and text.encode() for path, (text, _) in edits.items()}}

    result = repo.run(writing(contents), scope="lines", retries=0, bucket_files=1)

    assert states(result) == {"new": "edited", **{path: state for path, (_, state) in edits.items()}}


def test_subagents_get_the_diff_and_an_applied_patch_is_not_run_again(repo):
    repo.change({"a.py": NEW}, base={"a.py": OLD})
    diffs = []

    async def driver(assignment):
        diffs.append(assignment.diff)
        return append_done(assignment)

    repo.run(driver, scope="lines", cached=True)
    repo.git("apply", repo.out / "changes.patch")

    assert states(repo.run(driver, scope="lines", cached=True)) == {"a.py": "unchanged"}
    assert diffs == ["--- a/a.py\n+++ b/a.py\n@@ -1,3 +1,3 @@\n one\n-two\n+TWO\n three\n"]


def test_a_new_companion_is_owned_checked_merged_and_then_done(repo):
    repo.change({"src/a.py": "a\n", "src/b.py": "b\n"})
    driver = writing({"tests/test_a.py": b"test\n"})
    keys = {
        "companions": "tests/test_{stem}.py",
        "check": ["sh", "-c", f'echo "$@" > {repo.beside}/seen', "-", "{files}"],
    }

    result = repo.run(driver, cached=True, **keys)

    assert [(file.path, file.state, file.companion_of) for file in result.files] == [
        ("src/a.py", "edited", None),
        ("src/b.py", "unchanged", None),
        ("tests/test_a.py", "edited", "src/a.py"),
    ]
    assert (repo.beside / "seen").read_text() == "src/a.py tests/test_a.py src/b.py\n"
    repo.git("apply", repo.out / "changes.patch")
    assert repo.read("tests/test_a.py") == b"test\n"
    again = repo.run(driver, cached=True, **keys)
    assert (again.subagents, again.edited, len(again.files)) == ((), [], 3)


def test_inputs_that_share_a_companion_are_never_split(repo):
    repo.change({"x/util.py": "x\n", "y/util.py": "y\n", "z/other.py": "z\n"})

    async def driver(assignment):
        return write_and_report(assignment, {}, status="failed" if "y/util.py" in assignment.paths else "unchanged")

    result = repo.run(driver, companions="tests/test_{name}", workers=1)

    assert {attempt.paths for attempt in result.subagents[1:]} == {("x/util.py", "y/util.py"), ("z/other.py",)}
    assert states(result) == {"x/util.py": "driver_failed", "y/util.py": "driver_failed", "z/other.py": "unchanged"}


@pytest.mark.parametrize("template", ["link/{name}", "a.py/{name}", "docs", "logo.png", "link"])
def test_a_companion_that_could_not_be_a_text_file_fails_its_input(repo, template):
    (repo.root / "link").symlink_to(repo.beside)
    repo.change({"a.py": "a\n"}, base={"docs/x.md": "x\n", "logo.png": b"\0"})
    result = repo.run(writing({}), companions=template)
    assert (states(result), result.subagents) == ({"a.py": "protected_path"}, ())


def test_files_that_name_each_other_make_one_input():
    assert companions_of(["a.c", "a.h", "lib/b.c"], ["{dir}/{stem}.c", "{dir}/{stem}.h"]) == {
        "a.c": ["a.h"],
        "lib/b.c": ["lib/b.h"],
    }
