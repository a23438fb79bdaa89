"""A command gives the same answer in a workspace as in the checkout."""

import pytest

from tests.git.test_odd_repositories import clone
from tests.support.agents import APPEND, DONE, append_done, honest, write_and_report, writing
from tests.support.applying import apply, run_untouched
from tests.support.repo import states
from tests.support.runs import ALL

PYTHON = {"select": ALL, "include": ["*.py"], "retries": 0}
CRLF_RUFF = {"ruff.toml": '[format]\nline-ending = "cr-lf"\n'}
FORMAT = ["ruff", "format", "--no-cache"]
WAYS_TO_CRLF = {
    "attribute": ({".gitattributes": "*.py text eol=crlf\n"}, {}),
    "info/attributes": ({".git/info/attributes": "*.py eol=crlf\n"}, {}),
    "autocrlf": ({}, {"core.autocrlf": "true"}),
    "core.eol": ({".gitattributes": "* text=auto\n"}, {"core.eol": "crlf"}),
}


def shell(script):
    return ["sh", "-ec", script]


def crlf_checkout(repo, way="attribute"):
    files, settings = WAYS_TO_CRLF[way]
    for key, value in settings.items():
        repo.git("config", key, value)
    repo.commit({**files, **CRLF_RUFF, "neat.py": "a = 1\r\n", "untidy.py": "b=2\r\n"})


@pytest.mark.parametrize("workspace", ["full", "sparse"])
@pytest.mark.parametrize("way", WAYS_TO_CRLF)
def test_a_crlf_formatter_as_the_codemod(repo, way, workspace):
    crlf_checkout(repo, way)
    keys = {"driver": "command", "command": [*FORMAT, "{files}"], "check": [*FORMAT, "--check", "{files}"]}

    result = run_untouched(repo, None, **PYTHON, **keys, workspace=workspace, verify=[*FORMAT, "--check"])
    apply(repo)

    assert (result.passed, states(result)) == (True, {"neat.py": "unchanged", "untidy.py": "edited"})
    assert repo.read("untidy.py") == b"b = 2\r\n"
    assert b"\r" not in (repo.out / "changes.patch").read_bytes()


def test_a_crlf_formatter_as_fix_and_check_of_a_subagent_that_sees_what_git_stores(repo):
    crlf_checkout(repo)
    seen = []

    async def driver(assignment):
        seen.append((assignment.workspace / "neat.py").read_bytes())
        return write_and_report(assignment, {"neat.py": b"a=3\n", "test_neat.py": b"c=4\n"})

    steps = {"fix": [*FORMAT, "{files}"], "check": [*FORMAT, "--check", "{files}"]}
    steps["verify"] = [*FORMAT, "--check", "neat.py", "test_neat.py"]
    for _ in range(2):
        result = repo.run(driver, select={"paths": ["neat.py"]}, companions=["test_{name}"], cached=True, **steps)
        assert result.passed
    apply(repo)

    assert seen == [b"a = 1\n"]
    assert (repo.read("neat.py"), repo.read("test_neat.py")) == (b"a = 3\r\n", b"c = 4\r\n")
    assert b"\r" not in (repo.out / "changes.patch").read_bytes()


@pytest.mark.parametrize("workspace", ["full", "sparse"])
def test_git_sees_only_the_edit_among_converted_files(repo, workspace):
    crlf_checkout(repo)
    check = shell('test "$(git status -s)" = " M neat.py"; git diff --check main; git diff --numstat | grep "^1.0"')

    assert repo.run(honest, select={"paths": ["neat.py"]}, check=check, workspace=workspace, retries=0).passed


def test_commands_get_the_checkouts_encoding(repo):
    repo.commit({".gitattributes": "*.py working-tree-encoding=UTF-16LE-BOM eol=crlf\n"})
    repo.commit({"a.py": "\N{BYTE ORDER MARK}é\r\n".encode("utf-16-le")})
    expected = repo.beside / "expected"
    expected.write_bytes("\N{BYTE ORDER MARK}é\r\n# done\r\n".encode("utf-16-le"))

    assert repo.run(honest, **PYTHON, check=["cmp", "a.py", str(expected)]).passed
    apply(repo)

    assert repo.read("a.py") == expected.read_bytes()


def test_a_file_that_is_stored_with_crlf_keeps_it_among_converted_ones(repo):
    repo.commit({"old.py": "a\r\n"})
    repo.git("config", "core.autocrlf", "true")
    repo.commit({"new.py": "b\r\n"})

    result = repo.run(None, **PYTHON, driver="command", command=["sed", "-i", "s/a/c/", "{files}"])

    assert states(result) == {"old.py": "edited", "new.py": "unchanged"}
    assert b"-a\r\n+c\r\n" in (repo.out / "changes.patch").read_bytes()


@pytest.mark.parametrize("uncommitted", [{}, {"a": "3\n"}], ids=["clean", "dirty"])
def test_refs_and_harmless_settings_answer_as_in_the_checkout(repo, uncommitted):
    repo.commit({"a": "1\n"})
    repo.git("tag", "-am", "Release", "v1.0")
    checkout = clone(repo)
    checkout.git("switch", "-qc", "topic/é", "--track", "origin/main")
    checkout.commit({"a": "2\n"})
    checkout.git("config", "user.name", 'A "quoted" name')
    checkout.write(uncommitted)
    questions = (
        "git describe --tags; git rev-parse HEAD main origin/HEAD @{upstream}; git branch --show-current; "
        "git log --oneline main..; git merge-base origin/main HEAD; git remote get-url origin; git config user.name"
    )
    (repo.beside / "answers").write_text(checkout.call(*shell(questions)) + "\n")

    result = run_untouched(checkout, verify=shell(f"({questions}) | diff - {repo.beside / 'answers'}"), retries=0)

    assert result.passed, result.error


@pytest.mark.parametrize("workspace", ["full", "sparse"])
@pytest.mark.parametrize(("content", "state"), [(b"3\n", "edited"), (b"3 \n", "check_failed")])
def test_a_check_can_compare_with_another_branch(repo, workspace, content, state):
    repo.change({"a": "2\n"}, {"a": "1\n", "b": "1\n"})
    repo.git("tag", "v1", "main")
    check = shell("git describe --tags; git diff --check main")

    assert states(repo.run(writing({"a": content}), check=check, workspace=workspace, retries=0)) == {"a": state}


def test_what_setup_fetches_stays_and_what_an_attempt_does_to_git_does_not(repo):
    repo.commit({"a": "1\n"})
    repo.git("submodule", "add", "-q", repo.root.as_uri(), "module")
    repo.commit()
    checkout = clone(repo, "--depth=1")
    repo.git("tag", "v1", "HEAD^")
    setup = shell("git fetch -q --unshallow --tags; git -c protocol.file.allow=always submodule -q update --init")
    check = shell('git describe --tags; git -C module log; test "$(git status -s)" = " M a"; git tag once')

    result = checkout.run(honest, select={"paths": ["a"]}, setup=setup, check=check, verify=check, retries=0)

    assert result.passed, (result.error, result.files)


def test_a_workspace_has_no_credentials_and_changes_no_ref_elsewhere(repo):
    repo.commit({"a": "1\n"})
    checkout = clone(repo)
    checkout.git("remote", "add", "hub", "https://user:made-up-token@example.invalid/a.git")
    checkout.git("config", "http.extraheader", "Authorization: made-up-token")
    checkout.git("config", "branch.main.remote", "https://made-up-token@example.invalid/a.git")
    script = "git tag mine; if git push origin mine || grep -r made-up .git; then exit 1; fi"
    before = repo.fingerprint()

    assert run_untouched(checkout, select=ALL, check=shell(script), verify=shell(script), retries=0).passed
    assert repo.fingerprint() == before


@pytest.mark.parametrize("rules", [".git/info/exclude", "../home/.config/git/ignore", "../home/configured"])
def test_what_only_the_users_own_rules_ignore_is_nobodys_edit(repo, rules):
    repo.commit({"a": "1\n"})
    repo.write({rules: "*.log"})
    if rules.endswith("configured"):
        repo.git("config", "--global", "core.excludesFile", "~/configured")
    command = ["sh", "-c", 'touch tool.log; echo 2 >> "$@"', "-", "{files}"]

    result = repo.run(None, select=ALL, driver="command", command=command, check=["git", "check-ignore", "tool.log"])

    assert states(result) == {"a": "edited"}


@pytest.mark.parametrize("ignored", ["", "tests\n"])
@pytest.mark.parametrize("setup", ["mkdir -p tests/unit", "mkdir -p tests/unit; echo by setup > tests/unit/a"])
def test_a_crashed_attempts_companion_does_not_survive_in_a_directory_that_setup_made(repo, setup, ignored):
    repo.commit({"a": "1\n", ".gitignore": ignored})
    found = []

    async def driver(assignment):
        companion = assignment.workspace / "tests/unit/a"
        found.append((companion.exists(), companion.parent.is_dir(), (assignment.workspace / "tests/kept").exists()))
        if len(found) == 1:
            companion.write_text("half")
            raise RuntimeError("Crash")
        return append_done(assignment)

    keys = {"setup": shell(f"{setup}; touch tests/kept"), "companions": ["tests/unit/{name}"], "workspace": "full"}
    result = repo.run(driver, select={"paths": ["a"]}, workers=1, verify=["test", "-e", "tests/kept"], **keys)

    assert found == [(False, True, True)] * 2
    assert (result.passed, [file.path for file in result.edited]) == (True, ["a"])


def test_a_stray_file_beside_a_companion_in_such_a_directory_is_noticed(repo):
    repo.commit({"a": "1\n"})

    async def driver(assignment):
        (assignment.workspace / "tests/conftest.py").write_text("skip everything")
        return write_and_report(assignment, {"tests/a": DONE})

    keys = {"setup": "mkdir tests", "companions": ["tests/{name}"], "workspace": "full", "retries": 0}

    assert states(repo.run(driver, select=ALL, **keys))["a"] == "out_of_bucket"


SINGLE_QUOTES = '[format]\nquote-style = "single"\n'


@pytest.mark.parametrize(
    ("files", "links", "options"),
    [
        ({"lint/base.toml": SINGLE_QUOTES}, {"ruff.toml": "lint/base.toml"}, []),
        ({"real/base.toml": SINGLE_QUOTES}, {"src/ruff.toml": "../b", "b": "lint/base.toml", "lint": "real"}, []),
        ({"lint/base.toml": SINGLE_QUOTES, "src/ruff.toml": 'extend = "../lint/base.toml"\n'}, {}, []),
        ({"my lint/base.toml": SINGLE_QUOTES}, {}, ["--config=my lint/base.toml"]),
    ],
    ids=["linked", "chain of links", "extended", "in an option"],
)
def test_a_sparse_workspace_has_the_configuration_that_a_tool_would_find(repo, files, links, options):
    repo.write({**files, "src/a.py": 'a = "b"\n', "other/b.py": "1\n"})
    for name, target in links.items():
        (repo.root / name).symlink_to(target)
    repo.commit()
    only_if_sparse = ["sh", "-c", '! ls -d ?ther && exec "$@"', "-"]
    keys = {"driver": "command", "command": [*only_if_sparse, *FORMAT, *options, "{files}"]}

    assert repo.run(None, select={"paths": ["src/a.py"]}, workspace="sparse", **keys).passed
    apply(repo)

    assert repo.read("src/a.py") == b"a = 'b'\n"


@pytest.mark.parametrize("script", ["sh ./tools/check.sh", "cd tools && sh check.sh", "python -m tools.check"])
def test_a_sparse_workspace_has_the_scripts_that_a_shell_runs(repo, script):
    tools = {"tools/check.sh": '. "$(dirname "$0")/lib/words.sh"\n', "tools/lib/words.sh": "true\n"}
    repo.commit({"src/a": "1\n", **tools, "tools/check.py": "from tools.util import a\n", "tools/util.py": "a = 1\n"})
    keys = {"driver": "command", "command": APPEND, "check": shell(script), "workspace": "sparse"}

    assert repo.run(None, select={"paths": ["src"]}, **keys).passed
