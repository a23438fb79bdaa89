"""What the tools show and change: tracked content from git, and the subagent's own files."""

import json

import pytest

from split_merge.drivers.tools import search
from split_merge.drivers.tools.toolbox import RESULT_CHARACTERS, TURN_CHARACTERS
from tests.drivers.api.scripts import added_lines, edit, in_turn, results, unchanged
from tests.support.model import answer, call, claims, together
from tests.support.repo import states


@pytest.fixture
def ask(run):
    """The results of some calls by the editor of own.py."""

    def ask(*calls, last=unchanged, **keys):
        result, heard = run(in_turn(together(*calls), last), "sonnet", include="/own.py", **keys)
        assert result.passed
        return results(heard[1])

    return ask


def read(path, **more):
    return call("Read", file_path=str(path), **more)


def grep(pattern, **more):
    return call("Grep", pattern=pattern, **more)


def test_nothing_but_tracked_content_can_be_read(repo, ask):
    (outside := repo.beside / "outside.txt").write_text("canary\n")
    (repo.root / "link").symlink_to(outside)
    (repo.root / "folder").symlink_to(repo.beside)
    repo.commit({"own.py": "old\n", ".gitignore": ".env\n", ".env": "canary\n"})
    paths = [outside, "../outside.txt", "link", "folder/outside.txt", ".env", repo.root / ".env", ".git/HEAD", "a\0b"]
    found = ask(*map(read, paths), grep("canary"), grep("canary", path=".."), call("Glob", pattern="**/*"))
    assert not any("canary" in text or "\t" in text for text in found)
    assert found[-3:] == ["No matches.", ".. is outside the repository. Give a path relative to its root.", found[-1]]
    assert found[-1].split("\n") == [".gitignore", "own.py"]


@pytest.mark.parametrize("workspace", ["sparse", "full"])
def test_nothing_but_its_own_files_can_be_written(repo, ask, workspace):
    repo.commit({"own.py": "old\n", "other.py": "old\n"})
    paths = ["other.py", "OWN.py", "new.py", "own.py/x", "../own.py", ".git/config", str(repo.root / "own.py")]
    before = repo.fingerprint()
    found = ask(*(call("Write", file_path=path, content="x\n") for path in paths), workspace=workspace)
    assert all("not one of your files" in text or "outside the repository" in text for text in found)
    assert repo.fingerprint() == before


def test_it_sees_its_own_edits_and_the_companions_that_it_made(repo, ask):
    repo.commit({"own.py": "old\n", "other.py": "old\n"})
    calls = [edit("./own.py"), call("Write", file_path="tests/own.py", content="new\n")]
    calls += [read("own.py"), grep("old"), grep("new"), call("Glob", pattern="tests/*")]
    found = ask(*calls, companions="tests/{name}", last=lambda talk: answer(files=claims(talk.paths)))
    assert found[2:] == ["1\tnew", "other.py", "own.py\ntests/own.py", "tests/own.py"]


def test_read_gives_numbered_lines_and_says_where_to_go_on(repo, ask):
    repo.commit({"own.py": "", "a.txt": "one\r\ntwo\r\nthree", "wide.txt": "é\n".encode("utf-16"), "d/b.bin": b"\0"})
    calls = [read("a.txt"), read("a.txt", offset=2, limit=1), read("a.txt", offset=9), read("wide.txt", limit=None)]
    assert ask(*calls, read("d"), read("d/b.bin"), read("gone"), read("a.txt", offset=-1))[:-1] == [
        "1\tone\n2\ttwo\n3\tthree",
        "2\ttwo\n(Of 3 lines. Go on at offset 3.)",
        "a.txt has 3 lines.",
        "1\té",
        "d is a directory. List it with Glob.",
        "d/b.bin is not text.",
        "There is no tracked file or directory gone.",
    ]


SOURCES = {"own.py": "", "src/a.py": "one\nTwo\nthree\ntwo\n", "src/deep/b.ts": "two\r\n", "c.md": "two\n"}


def test_glob_takes_the_patterns_that_models_write(repo, ask):
    repo.commit(SOURCES)
    wanted = {
        ("**/*.py", "."): "own.py\nsrc/a.py",
        ("*.{ts,md}", "."): "c.md\nsrc/deep/b.ts",
        ("./src/*.py", "."): "src/a.py",
        ("deep/*", "src/"): "src/deep/b.ts",
        ("*.rs", "."): "No file matches.",
        ("{a,b}" * 20, "."): "{a,b}" * 20 + " is not a pattern of paths: its braces expand to more than 64 patterns.",
    }
    assert ask(*(call("Glob", pattern=pattern, path=path) for pattern, path in wanted)) == list(wanted.values())


def test_grep_takes_claude_codes_arguments(repo, ask):
    repo.commit(SOURCES)
    content = {"output_mode": "content", "path": "src/a.py"}
    wanted = [
        (grep("^two$"), "c.md\nsrc/a.py\nsrc/deep/b.ts"),
        (grep("two", glob="!*.py", path="src"), "src/deep/b.ts"),
        (grep("two", output_mode="count", glob="*.py", **{"-i": True}), "src/a.py:2"),
        (grep("T", **content, **{"-C": 1, "-n": True}), "src/a.py-1-one\nsrc/a.py:2:Two\nsrc/a.py-3-three"),
        (grep("w", **content, **{"-A": 2}), "src/a.py:2:Two\nsrc/a.py-3-three\nsrc/a.py:4:two"),
        (grep(r"one\s+Two", **content), "No matches."),
        (grep(r"one\s+Two", **content, multiline=True), "src/a.py:1:one\nsrc/a.py:2:Two"),
        (grep("two", head_limit=1, offset=1), "src/a.py\n(There are more. Narrow the search.)"),
    ]
    assert ask(*(one for one, _ in wanted)) == [text for _, text in wanted]


def test_a_bad_or_slow_pattern_is_a_result_and_not_a_hang(repo, ask, monkeypatch):
    monkeypatch.setattr(search, "TIME_LIMIT_SECONDS", 0.2)
    repo.commit({"own.py": "", "a.txt": "a" * 200 + "!\n"})
    found = ask(grep("("), grep("(a|aa)+$"), grep("(a{9999}){9999}"), grep("(" * 5000), call("Grep"))
    causes = ["not a regular expression", "took over", "too large", "not a regular expression", "pattern"]
    assert [cause in text for cause, text in zip(causes, found, strict=True)] == [True] * 5


def test_results_have_size_limits(repo, ask):
    files = {f"many/{number}.txt": "word " * 200 + "\n" for number in range(300)}
    repo.commit({"own.py": "", "long.txt": ("word " * 20 + "\n") * 3000, "wide.txt": "x" * 10**6, **files})
    calls = [read("long.txt"), read("wide.txt"), grep("word", output_mode="content", path="many", head_limit=0)]
    found = ask(call("Glob", pattern="*"), *calls, *[read("long.txt") for _ in range(20)])
    assert max(map(len, found)) < RESULT_CHARACTERS + 100
    assert sum(map(len, found)) < TURN_CHARACTERS + RESULT_CHARACTERS + 3000
    assert ["more" in found[0], "Go on" in found[1], "Cut" in found[2], "Cut" in found[3]] == [True] * 4


def test_the_tools_add_little_to_each_request(repo, run):
    repo.commit({"a.py": "old\n"})
    _, heard = run(unchanged, "sonnet")
    assert len(json.dumps(heard[0].body["tools"], separators=(",", ":"))) < 2200


def test_an_edit_keeps_the_mode_the_mark_and_the_line_endings(repo, run):
    repo.write({"a.sh": b"\xef\xbb\xbfold\r\nlast\r\n"})
    (repo.root / "a.sh").chmod(0o755)
    repo.commit()
    result, _ = run(in_turn(together(edit("a.sh", "old\nlast", "new\nmore\nlast"), answer(files=claims(["a.sh"])))))
    assert states(result) == {"a.sh": "edited"}
    assert added_lines(repo) == ["\ufeffnew", "more"]
    assert b"+more\r\n" in (repo.out / "changes.patch").read_bytes()


def test_a_glob_that_is_no_pattern_goes_back_to_the_model(repo, ask):
    repo.commit({"own.py": "old\n"})
    assert "is not a pattern" in ask(call("Glob", pattern="[z-a]"))[0]
