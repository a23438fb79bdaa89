"""`rename`: code moves each input, and everything downstream shows one rename."""

import pytest

from split_merge import SplitMergeError
from tests.support.agents import APPEND, DONE, append_done, honest, writing
from tests.support.repo import states

FILES = {"a.js": "a = 1\n", "lib/b.js": "b = 1\n"}
TO_TS = {"include": ["*.js"], "rename": "{dir}/{stem}.ts"}


def tree(repo):
    return sorted(str(path.relative_to(repo.root)) for path in repo.root.rglob("*.[jt]s"))


def test_the_driver_and_the_check_see_only_the_new_path(repo):
    repo.commit(FILES)
    check = ["sh", "-c", 'for f; do test -f "${f%.ts}.ts" -a ! -e "${f%.ts}.js" || exit 1; done', "-", "{files}"]
    verify = ["sh", "-c", "test ! -e a.js -a ! -e lib/b.js"]

    ran = repo.cli(
        "run", "--all", *repo.task_file(driver="command", command=APPEND, check=check, verify=verify, **TO_TS)
    )

    assert ran.status == 0, ran.stdout
    assert "edits to 2 files" in ran.stdout and "lib/b.ts  +1 -0, renamed from lib/b.js" in ran.stdout
    assert "renamed from <code>a.js</code>" in (repo.out / "changelog.md").read_text()
    assert b"rename from a.js\nrename to a.ts\n" in (repo.out / "changes.patch").read_bytes()
    repo.git("apply", "--check", repo.out / "changes.patch")
    assert repo.cli("apply", repo.out).status == 0
    assert tree(repo) == ["a.ts", "lib/b.ts"] and repo.read("a.ts") == b"a = 1\n" + DONE


def test_a_file_that_needs_no_edit_still_moves_and_keeps_its_mode(repo):
    repo.write(FILES)
    (repo.root / "a.js").chmod(0o755)
    repo.commit()
    result = repo.run(writing({}), select={"everything": True}, **TO_TS)
    assert result.passed and result.renames == {"a.ts": "a.js", "lib/b.ts": "lib/b.js"}
    assert {file.path: file.mode for file in result.edited}["a.ts"] == "100755"


def test_a_unit_that_fails_stays_where_it_was(repo):
    repo.commit(FILES)
    check = ["sh", "-c", 'case "$*" in *b.ts*) echo lib/b.ts:1: bad; exit 1;; esac', "-", "{files}"]

    result = repo.run(honest, select={"everything": True}, check=check, **TO_TS)

    assert states(result) == {"a.js": "edited", "a.ts": "edited", "lib/b.js": "check_failed"}
    assert result.failed_subagents and repo.cli("apply", repo.out, "--partial").status == 0
    assert tree(repo) == ["a.ts", "lib/b.js"] and repo.read("lib/b.js") == b"b = 1\n"
    repo.git("apply", repo.out / "rejected.patch")
    assert tree(repo) == ["a.ts", "lib/b.ts"]


def test_a_subagent_cannot_bring_the_old_file_back(repo):
    repo.commit({"a.js": "a = 1\n"})

    async def nostalgic(assignment):
        (assignment.workspace / "a.js").write_text("a = 1\n")
        return append_done(assignment)

    assert not repo.run(nostalgic, select={"everything": True}, retries=0, **TO_TS).passed


@pytest.mark.parametrize(
    ("more", "keys", "cause"),
    [
        ({"a.ts": ""}, {}, r"a.js to a.ts \(it exists\)"),
        ({"a.ts/x": ""}, {}, "it is a directory"),
        ({"a.jsx": ""}, {"include": ["*.js", "*.jsx"]}, r"a.jsx to a.ts \(taken by a.js\)"),
        ({}, {"companions": ["{dir}/{stem}.ts"]}, "taken by a companion"),
        ({"ts": ""}, {"rename": "ts/{name}"}, "ts is not a directory"),
        ({"lib/b.ts": ""}, {"limit": 1}, "lib/b.js to lib/b.ts"),
    ],
)
def test_a_taken_target_stops_the_run_before_any_subagent(repo, more, keys, cause):
    repo.commit(FILES | more)
    calls = []

    async def counting(assignment):
        calls.append(assignment)

    with pytest.raises(SplitMergeError, match=cause):
        repo.run(counting, select={"everything": True}, **TO_TS | keys)
    assert not calls


def test_a_file_that_is_already_in_place_is_only_edited(repo):
    repo.commit({"a.js": "a = 1\n", "c.ts": "c = 1\n"})
    result = repo.run(honest, select={"everything": True}, **TO_TS | {"include": ["*.js", "*.ts"]})
    assert result.renames == {"a.ts": "a.js"} and states(result)["c.ts"] == "edited"


def test_with_a_companion(repo):
    repo.commit({"a.js": "a = 1\n"})
    driver = writing({"a.test.ts": b"test\n"})
    result = repo.run(driver, select={"everything": True}, companions=["{dir}/{stem}.test.ts"], **TO_TS)
    assert [file.path for file in result.edited] == ["a.js", "a.test.ts", "a.ts"]
    assert len({file.unit for file in result.files}) == 1


def test_the_cache_keeps_the_rename_and_not_for_another_target(repo):
    repo.commit(FILES)
    first, second = (repo.run(honest, select={"everything": True}, cached=True, **TO_TS) for _ in range(2))
    assert second.digest == first.digest and second.renames == first.renames and not second.subagents
    other = repo.run(honest, select={"everything": True}, cached=True, **TO_TS | {"rename": "{dir}/{stem}.mts"})
    assert other.subagents and set(other.renames) == {"a.mts", "lib/b.mts"}


def test_on_a_pull_request_with_scope_lines(repo):
    repo.change({"a.js": "a = 1\nb = 2\n"}, base={"a.js": "a = 1\n"})
    within = repo.run(writing({"a.ts": b"a = 1\nb = 3\n"}), scope="lines", deliver="suggest", **TO_TS)
    beyond = repo.run(writing({"a.ts": b"a = 0\nb = 2\n"}), scope="lines", retries=0, **TO_TS)
    assert within.renames == {"a.ts": "a.js"} and states(beyond) == {"a.js": "out_of_scope"}


def test_a_target_that_git_ignores_is_taken_too(repo):
    repo.commit({**FILES, ".gitignore": "a.ts\n", "a.ts": "built\n"})

    with pytest.raises(SplitMergeError, match=r"a\.ts \(it exists"):
        repo.run(honest, select={"everything": True}, **TO_TS)
