"""`find` selects, briefs and checks."""

import shutil

import pytest

from split_merge import SplitMergeError
from tests.support.agents import APPEND, Envelope, honest, write_and_report, writing
from tests.support.repo import states
from tests.support.runs import ALL, handed, landed, sh

PERCENT = 'print("%s" % (1,))\n'
PROJECT = {"a/x.py": f"x = 1\n{PERCENT}{PERCENT}", "a/clean.py": "x = 1\n", "b/y.py": PERCENT, "notes.txt": "%s\n"}
FINDS = {"ruff": "ruff check --isolated --no-cache --select UP031 --output-format concise", "grep": "git grep -n %s"}
KEYS = {"find": FINDS["grep"], "include": "*.py", "select": ALL}


@pytest.fixture
def repo(repo):
    repo.commit(PROJECT)
    return repo


async def fixing(assignment):
    """Mends the lines that it is given, and no others."""
    contents = {}
    for path in assignment.paths:
        lines = (assignment.workspace / path).read_text().splitlines(keepends=True)
        for place in assignment.places[path]:
            lines[int(place.split(":")[1]) - 1] = "print(1)\n"
        contents[path] = "".join(lines).encode()
    return write_and_report(assignment, contents)


@pytest.mark.parametrize("find", FINDS.values(), ids=FINDS)
def test_only_the_selected_files_that_it_names_go_to_a_subagent_with_their_own_lines(repo, find):
    result = repo.run(fixing, **KEYS | {"find": find})

    assert (result.passed, handed(result)) == (True, ["a/x.py", "b/y.py"])
    assert states(result) == {"a/clean.py": "unchanged", "a/x.py": "edited", "b/y.py": "edited"}
    repo.git("apply", repo.out / "changes.patch")
    done = repo.run(pytest.fail, **KEYS | {"find": find, "include": "*"} | ({"exclude": "*.txt"}))
    assert (done.passed, done.edited) == (True, [])


def test_a_file_is_not_done_while_it_is_named(repo):
    result = repo.run(writing({"a/x.py": f"print(1)\n{PERCENT}".encode(), "b/y.py": b"print(1)\n"}), retries=1, **KEYS)

    assert (handed(result), states(result)["a/x.py"]) == (["a/x.py", "a/x.py", "b/y.py"], "check_failed")
    assert "a/x.py:2:" in result.files[1].message


def test_a_moved_file_is_searched_under_its_new_name(repo):
    assert states(repo.run(honest, rename="{dir}/{stem}.pyi", retries=0, **KEYS))["b/y.py"] == "check_failed"


def test_a_file_that_it_names_only_after_the_edits_is_repaired(repo):
    find = sh(
        "grep -q done b/y.py || echo b/y.py:1: old; "
        "! grep -q done b/y.py || grep -q done a/clean.py || echo a/clean.py:1: caller"
    )
    keys = KEYS | {"find": find, "cached": True}

    first, second = repo.run(honest, **keys), repo.run(honest, **keys)

    assert (first.passed, handed(first)) == (True, ["a/clean.py", "b/y.py"])
    assert (second.digest, second.subagents) == (first.digest, ())


def test_files_that_it_does_not_name_are_not_fixed_or_checked(repo):
    keys = {
        "fix": sh('for f; do echo "# tidy" >> $f; done', "{files}"),
        "check": sh('! echo "$@" | grep clean', "{files}"),
    }

    result = repo.run(fixing, **KEYS, **keys)

    assert (result.passed, [file.path for file in result.edited]) == (True, ["a/x.py", "b/y.py"])


@pytest.mark.parametrize(
    "find",
    [
        "ruff check --no-such-flag",
        "git grep -n -E (",
        "grep -rn %s a missing",
        "no-such-program",
        sh("echo error TS5058: The specified path does not exist; exit 1"),
        sh("echo 'tsconfig.json(3,5): error TS5023: Unknown compiler option'; exit 1"),
        sh("echo b/y.py:1: old; echo 'Traceback (most recent call last):' >&2; exit 1"),
        sh("echo b/y.py:1: old; echo 'Diagnostics not shown: 5.'; exit 1"),
        sh("grep -rn %s missing | cat"),
        sh("kill -9 $$"),
        sh("cd a && grep -Hn %s y.py"),
        sh("exit 2"),
    ],
)
def test_a_tool_that_broke_or_left_places_out_is_never_nothing_to_do(repo, find):
    repo.commit({"tsconfig.json": "{}", "a/y.py": PERCENT})

    with pytest.raises(SplitMergeError, match="`find` gave no list"):
        repo.run(pytest.fail, **KEYS | {"find": find})


def test_an_edit_that_breaks_the_tool_goes_back(repo):
    find = sh("! grep -q BAD b/y.py || exit 2; git grep -n %s b")

    async def driver(assignment):
        return write_and_report(assignment, {"b/y.py": b"good\n" if assignment.feedback else b"BAD\n"})

    result = repo.run(driver, **KEYS | {"find": find})

    assert (result.passed, len(result.subagents)) == (True, 2)


def test_the_ratchet_keeps_new_uses_out_while_old_ones_remain(repo):
    keys = {"find": FINDS["ruff"], "scope": "lines", "fail_on": "edits"}
    repo.change({"a/x.py": f"import os\n{PROJECT['a/x.py']}"})
    assert repo.run(pytest.fail, **keys).passed

    repo.commit({"a/x.py": f"import os\n{PROJECT['a/x.py']}y = 2\n{PERCENT}"})
    result = repo.run(fixing, **keys)

    assert (result.passed, result.has_failures) == (False, False)
    assert landed(repo, "a/x.py") == f"import os\n{PROJECT['a/x.py']}y = 2\nprint(1)\n"


def test_a_use_that_an_edit_adds_counts_under_scope_lines(repo):
    repo.change({"b/y.py": f"{PERCENT}y = 2\n{PERCENT}"})
    driver = writing({"b/y.py": f'z = "%s"\n{PERCENT}y = 2\nprint(1)\n'.encode()})

    assert states(repo.run(driver, find=FINDS["grep"], scope="lines", retries=0)) == {"b/y.py": "check_failed"}


def test_limit_takes_files_that_are_named(repo):
    assert handed(repo.run(fixing, limit=1, **KEYS)) == ["a/x.py"]


def test_plan_is_the_progress_report(repo):
    task = repo.task_file(driver="command", command=APPEND, find=FINDS["ruff"], split_by="directory", limit=1)

    lines = repo.cli("plan", "--all", *task).stdout.splitlines()

    assert lines[:3] == ["`find` names 3 places in 2 files.", "  a: 2 places in 1 file", "  b: 1 place in 1 file"]


def test_programs_are_given_their_places(repo):
    agent = Envelope(repo.beside)
    repo.run(**agent.keys, **KEYS | {"include": "b"}, retries=0)
    repo.run(driver="command", command=sh(f"cat > {repo.beside}/told"), **KEYS | {"include": "b"}, retries=0)

    assert agent.calls[0]["places"] == {"b/y.py": [f"b/y.py:1:{PERCENT.strip()}"]}
    assert "b/y.py:1:print" in (repo.beside / "told").read_text()


@pytest.mark.parametrize(
    ("added", "find", "again"),
    [("z = 1\n", True, False), (PERCENT, True, True), ("z = 1\n", False, True)],
    ids=["merges and passes", "merges but is named", "without find"],
)
def test_resume_carries_an_edit_onto_a_file_that_has_changed(repo, added, find, again):
    middle = "".join(f"v{number} = 0\n" for number in range(5))
    repo.commit({"b/y.py": PERCENT + middle})
    repo.run(fixing, **KEYS | {"include": "b"})
    select = ALL | {"resume": shutil.copytree(repo.out, repo.beside / "first")}
    repo.commit({"b/y.py": PERCENT + middle + added})

    result = repo.run(fixing if find else honest, include="b", select=select, find=FINDS["grep"] if find else None)

    assert (result.passed, bool(result.subagents)) == (True, again)
    assert again or landed(repo, "b/y.py") == f"print(1)\n{middle}{added}"


def test_a_syntax_error_that_hides_a_place_counts_even_on_a_line_outside_the_change(repo):
    repo.change({"c.py": f"x = 1\n{PERCENT}y = 2\n"}, base={"c.py": "x = 1\ny = 2\n"})

    assert not repo.run(writing({"c.py": b'x = 1\nif "%s" % (1,):\ny = 2\n'}), find=FINDS["ruff"], scope="lines").passed


def test_a_match_that_grep_calls_binary_is_a_place(repo):
    repo.commit({"c.py": b'print("\xe9 %s" % 1)\n'})
    keys = {"find": "grep -Hn %s c.py", "environ": {"LANG": "C.UTF-8", "LC_ALL": "C.UTF-8"}, "retries": 0}

    assert states(repo.run(honest, **KEYS | keys))["c.py"] == "check_failed"


@pytest.mark.parametrize("flags", ["-n", "-e"])
def test_a_match_without_a_file_s_name_is_not_nothing_to_do(repo, flags):
    with pytest.raises(SplitMergeError, match="`-H`"):
        repo.run(honest, **KEYS | {"find": f"grep {flags} %s {{files}}", "include": "b"})
