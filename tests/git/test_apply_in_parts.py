"""`split-merge apply DIR PATH...` and `--skip-stale` write whole units only."""

import pytest

from split_merge.model.errors import SplitMergeError
from tests.git.test_filters import CODE, RUN, strip_outputs
from tests.support.agents import DONE, honest, writing
from tests.support.applying import apply
from tests.support.runs import ALL

SOURCES = ["api/a.py", "api/b.py", "api2/c.py", "web/d.py"]
TESTS = ["tests/test_a.py", "tests/test_b.py", "tests/test_c.py", "tests/test_d.py"]


@pytest.fixture
def ran(repo):
    """Each source gets a new test. All but `web/d.py` are edited too, and `web/e.py` needs nothing."""
    repo.commit(dict.fromkeys([*SOURCES, "web/e.py"], "1\n"))
    edits = dict.fromkeys([*SOURCES[:3], *TESTS], DONE)
    assert repo.run(writing(edits), select=ALL, companions=["tests/test_{name}"], verify=["true"], workers=1).passed
    return repo


def applied(repo):
    return [path for path in (*SOURCES, *TESTS) if (repo.root / path).exists() and repo.read(path) == DONE]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["api"], ["api/a.py", "api/b.py", "tests/test_a.py", "tests/test_b.py"]),
        (["tests/test_c.py"], ["api2/c.py", "tests/test_c.py"]),
        (["./web/", "api/../api/a.py"], ["api/a.py", "tests/test_a.py", "tests/test_d.py"]),
    ],
)
def test_a_path_brings_its_whole_units_and_the_rest_can_follow(ran, paths, expected):
    said = apply(ran, paths=paths)

    assert applied(ran) == expected
    assert "These belong with the files that you named" in said
    assert "`verify` has not passed them" in said
    assert apply(ran) == f"Applied the edits to {7 - len(expected)} files."


def test_paths_start_from_the_current_directory_and_other_stale_files_do_not_matter(ran):
    ran.write({"api/a.py": "mine\n"})

    done = ran.at(ran.root / "api2").cli("apply", ran.out, ".")

    assert (done.status, applied(ran)) == (0, ["api2/c.py", "tests/test_c.py"])


@pytest.mark.parametrize("path", ["ap", "..", "api/z.py"])
def test_a_path_that_the_run_does_not_have_stops_it_all(ran, path):
    with pytest.raises(SplitMergeError, match="the run has no file in"):
        apply(ran, paths=["api", path])

    assert applied(ran) == []
    assert apply(ran, paths=["web/e.py"]) == "The run has no edits there."


def test_stale_files_are_skipped_with_their_units_and_named(ran):
    ran.write({"api/a.py": "mine\n", "tests/test_b.py": "mine\n"})
    refused = ran.cli("apply", ran.out)
    assert (refused.status, "--skip-stale" in refused.stderr, applied(ran)) == (2, True, [])

    done = ran.cli("apply", ran.out, "--skip-stale")

    assert (done.status, applied(ran)) == (0, ["api2/c.py", "tests/test_c.py", "tests/test_d.py"])
    assert "Skipped 2 stale files: api/a.py, tests/test_b.py." in done.stdout
    assert "belong with those: api/b.py, tests/test_a.py." in done.stdout
    assert ran.read("api/a.py") == ran.read("tests/test_b.py") == b"mine\n"


def test_an_atomic_run_is_one_unit(repo):
    repo.commit({"a": "1\n", "b": "2\n"})
    repo.run(honest, select=ALL, atomic=True)
    repo.write({"b": "mine\n"})

    assert apply(repo, paths=["a"], skip_stale=True).startswith("Nothing was written. Skipped 1 stale file: b.")
    assert repo.read("a") == b"1\n"


def test_links_and_unseen_content_count_as_stale(repo):
    strip_outputs(repo)
    repo.commit(dict.fromkeys(["a.nb", "b.nb", "c.nb"], CODE))
    repo.run(honest, select=ALL, include=["*.nb"])
    repo.write({"a.nb": RUN, "b.nb": None})
    (repo.root / "b.nb").symlink_to("a.nb")

    assert apply(repo, skip_stale=True) == "Applied the edits to 1 file. Skipped 2 stale files: a.nb, b.nb."
    assert (repo.read("a.nb"), repo.read("c.nb")) == (RUN, CODE + DONE)


def test_a_rename_is_never_cut(repo):
    repo.commit({"a.js": "1\n", "b.js": "2\n", "c.js": "3\n", "d.js": "4\n"})
    assert repo.run(honest, select=ALL, rename="ts/{stem}.ts").passed
    repo.write({"a.js": "mine\n", "ts/b.ts": "mine\n"})

    def files():
        return sorted(str(path.relative_to(repo.root)) for path in repo.root.rglob("*.[jt]s"))

    apply(repo, paths=["c.js"])
    assert files() == ["a.js", "b.js", "d.js", "ts/b.ts", "ts/c.ts"]
    apply(repo, paths=["ts"], skip_stale=True)
    assert files() == ["a.js", "b.js", "ts/b.ts", "ts/c.ts", "ts/d.ts"]
