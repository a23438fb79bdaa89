"""Odd clones, names, content and settings, each taken from a run to the bytes in the checkout."""

import os
import shutil

import pytest

from split_merge.model.errors import SplitMergeError
from tests.support.agents import APPEND, DONE, honest, writing
from tests.support.applying import apply, assert_lands, run_untouched
from tests.support.repo import states
from tests.support.runs import ALL

CODEMOD = {"using": None, "driver": "command", "command": APPEND}
NAMES = [
    *("naïve/日本語.py", "new\nline.py", "cr\r.py", "tab\t.py", " space .py", "quo\"te'.py", "back\\slash.py"),
    *("-dash.py", "@at.py", "[id]/a,b.py", "*.py", ":(glob)x.py", "$(x);.py", "a b/diff --git a.py", "#!.py"),
]


def clone(repo, *options):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", "--template=", *options, repo.root.as_uri(), "../clone")
    return repo.at(repo.beside / "clone")


def needs_names(repo, *names):
    """macOS by default refuses names that are not UTF-8, and takes two cases for one."""
    probe = repo.beside / "probe"
    probe.mkdir()
    try:
        for name in names:
            (probe / name).touch(exist_ok=False)
    except OSError:
        pytest.skip("this file system cannot hold these names")


@pytest.mark.parametrize("workspace", ["full", "sparse"])
def test_odd_names(repo, workspace):
    repo.change(dict.fromkeys(NAMES, "old\n"))
    repo.write(dict.fromkeys(NAMES, "new\n"))

    result = run_untouched(repo, **CODEMOD, include=["*.py"], workspace=workspace, scope="lines")

    assert states(result) == dict.fromkeys(NAMES, "edited")
    assert_lands(repo, dict.fromkeys(NAMES, b"new\n" + DONE))


@pytest.mark.parametrize("names", [[os.fsdecode(b"caf\xe9.py")], ["README", "readme"]], ids=["not UTF-8", "case"])
def test_names_that_only_some_file_systems_hold(repo, names):
    needs_names(repo, *names)
    repo.change({name: f"{number}\n" for number, name in enumerate(names)})

    run_untouched(repo, **CODEMOD)

    assert_lands(repo, {name: b"%d\n" % number + DONE for number, name in enumerate(names)})


def test_a_checkout_and_a_temporary_directory_with_odd_names(repo, monkeypatch):
    repo.change({"a": "1\n"})
    moved = repo.at(repo.root.rename(repo.beside / 'my: "répo" [1]'))
    (repo.beside / 't: "é"').mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(repo.beside / 't: "é"'))
    moved.write({"a": "2\n"})

    run_untouched(moved)

    assert_lands(moved, {"a": b"2\n" + DONE})


def test_content_is_kept_to_the_byte(repo):
    pairs = {
        "empty": (b"", b"filled\n"),
        "script": (b"#!/bin/sh\n", b"#!/bin/sh\ntrue\n"),
        "crlf": (b"a\r\nb\r\n", b"a\r\nc\r\n"),
        "unended": (b"a\nb", b"a\nc"),
        "bom": (b"\xef\xbb\xbfa\n", b"\xef\xbb\xbfb\n"),
        "cp1252": (b"caf\xe9\n", b"caf\xe9 \x80\n"),
        "utf16": ("é\r\n".encode("utf-16"), "é\r\nü\r\n".encode("utf-16")),
    }
    repo.write({path: old for path, (old, _) in pairs.items()})
    (repo.root / "script").chmod(0o755)
    repo.commit()
    new = {path: content for path, (_, content) in pairs.items()}

    assert run_untouched(repo, writing(new), select=ALL).passed
    assert_lands(repo, new)
    assert os.access(repo.root / "script", os.X_OK)


@pytest.mark.parametrize(
    ("setting", "attributes", "encode"),
    [
        ("true", "", lambda text: text.replace("\n", "\r\n").encode()),
        ("false", "*.txt text eol=crlf", lambda text: text.replace("\n", "\r\n").encode()),
        ("false", "*.txt text working-tree-encoding=UTF-16LE", lambda text: text.encode("utf-16-le")),
    ],
    ids=["autocrlf", "eol", "working-tree-encoding"],
)
def test_subagents_see_what_git_stores_and_the_checkout_gets_its_own_form(repo, setting, attributes, encode):
    repo.git("config", "core.autocrlf", setting)
    repo.change({"committed.txt": encode("é\n")}, {".gitattributes": attributes})
    repo.write({"new.txt": encode("é\n")})

    assert run_untouched(repo).passed
    assert_lands(repo, dict.fromkeys(["committed.txt", "new.txt"], encode("é\n# done\n")))
    assert apply(repo) == "The edits were already applied."


@pytest.mark.parametrize("attribute", ["text=auto", "text"])
def test_crlf_that_was_committed_before_the_attribute(repo, attribute):
    repo.write({"a.txt": "a\r\n"})
    os.utime(repo.root / "a.txt", (1, 1))
    repo.commit()
    repo.commit({".gitattributes": f"*.txt {attribute}\n"})

    assert run_untouched(repo, writing({"a.txt": b"b\r\n"}), select={"paths": ["a.txt"]}).passed
    apply(repo)

    assert repo.read("a.txt") == b"b\r\n"


def test_an_edit_of_line_endings_alone_lands_although_git_would_convert_them(repo):
    repo.commit({"a.txt": "a\r\n"})
    repo.git("config", "core.autocrlf", "input")

    assert repo.run(writing({"a.txt": b"a\n"}), select=ALL, allow_damage=["line-endings"]).passed
    assert_lands(repo, {"a.txt": b"a\n"})


def test_the_users_configuration_neither_runs_nor_shapes_anything(repo):
    repo.change({"é.py": "a\n\nb\n"}, {".gitattributes": "*.py diff=mine\n"})
    repo.write({"new.py": "c\n"})
    repo.git("update-index", "--split-index")
    plain = repo.run(honest).digest, (repo.out / "changes.patch").read_bytes()
    hooks, canary = repo.beside / "hooks", repo.beside / "canary"
    hooks.mkdir()
    for name in ("program", "post-checkout", "post-index-change", "reference-transaction", "pre-commit"):
        (hooks / name).write_text(f'#!/bin/sh\necho "$0" >> {canary}\n')
        (hooks / name).chmod(0o755)
    program = hooks / "program"
    (repo.beside / "home/.gitconfig").write_text(
        f"[core]\nhooksPath={hooks}\nfsmonitor={program}\npager={program}\nsplitIndex=true\nuntrackedCache=true\n"
        f"quotePath=false\nabbrev=5\nsafecrlf=true\n[color]\nui=always\nstatus=always\ndiff=always\n"
        f"[diff]\nnoprefix=true\ncontext=0\nsuppressBlankEmpty=true\nexternal={program}\n"
        f'[diff "mine"]\ntextconv={program}\n[commit]\ngpgSign=true\n[gpg]\nprogram={program}\n'
        "[status]\nshowUntrackedFiles=no\nbranch=true\n[user]\nuseConfigOnly=true\n[index]\nversion=4\n"
    )

    assert (run_untouched(repo).digest, (repo.out / "changes.patch").read_bytes()) == plain
    apply(repo)

    assert repo.read("new.py") == b"c\n" + DONE
    assert not canary.exists()


def test_a_run_from_a_git_hook_leaves_the_hooks_index_alone(repo):
    repo.change({"a": "1\n"})
    repo.write({"b": "2\n"})
    shutil.copy(repo.root / ".git/index", repo.root / ".git/index.lock")
    hook = {"GIT_DIR": str(repo.root / ".git"), "GIT_INDEX_FILE": str(repo.root / ".git/index.lock")}
    command = ["sh", "-c", 'echo 3 | tee -a "$@" && git add -A', "-", "{files}"]

    result = run_untouched(repo, None, driver="command", command=command, environ=hook)

    assert states(result) == {"a": "edited", "b": "edited"}


def test_a_shallow_clone_works_as_far_as_its_history_goes(repo):
    repo.change({"a": "1\n"}, {"b": "2\n"})
    shallow = clone(repo, "--depth=1", "--no-single-branch")
    with pytest.raises(SplitMergeError, match=r"this clone is shallow.*git fetch --unshallow"):
        shallow.run(honest, select={"base": "origin/main"})

    assert run_untouched(shallow, select={"paths": ["a"]}, **CODEMOD, check=["git", "log"]).passed
    assert_lands(shallow, {"a": b"1\n" + DONE})


@pytest.mark.parametrize("omitted", ["blob:none", "tree:0"])
def test_a_partial_clone_gets_what_it_lacks_without_keeping_it(repo, omitted):
    repo.change({"a": "new\n"}, {"a": "old\n", "b": "2\n"})
    partial = clone(repo, f"--filter={omitted}")

    assert states(run_untouched(partial, select={"base": "origin/main"}, scope="lines", workspace="full")) == {
        "a": "edited"
    }
    assert_lands(partial, {"a": b"new\n" + DONE})


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout_has_all_its_files_but_takes_edits_only_where_it_looks(repo, index):
    repo.commit({"in/a": "1\n", "out/b": "2\n"})
    sparse = clone(repo, "--filter=blob:none", "--no-checkout")
    # The oldest git that we support neither makes this directory nor takes options for `set`.
    (sparse.root / ".git/info").mkdir(exist_ok=True)
    sparse.git("sparse-checkout", "init", "--cone", index)
    sparse.git("sparse-checkout", "set", "in")
    sparse.git("checkout", "-q", "main")
    sparse.write({"in/a": "3\n"})

    assert states(run_untouched(sparse, select=ALL)) == {"in/a": "edited", "out/b": "edited"}
    with pytest.raises(SplitMergeError, match=r"outside the sparse checkout: out/b.*git sparse-checkout add"):
        apply(sparse)
    sparse.git("sparse-checkout", "add", "out")
    assert_lands(sparse, {"in/a": b"3\n" + DONE, "out/b": b"2\n" + DONE})


def test_a_linked_worktree_has_its_own_head_and_index(repo):
    repo.commit({"a": "1\n"})
    repo.git("worktree", "add", "-q", "../linked")
    linked = repo.at(repo.beside / "linked")
    linked.commit({"b": "2\n"})
    linked.write({"c": "3\n"})
    repo.write({"a": "only in the main work tree\n"})
    before = repo.fingerprint()

    assert states(run_untouched(linked)) == {"b": "edited", "c": "edited"}
    assert_lands(linked, {"b": b"2\n" + DONE, "c": b"3\n" + DONE})
    assert repo.fingerprint() == before


def test_from_a_subdirectory_paths_start_there_and_everything_else_at_the_root(repo):
    repo.change({"sub/a": "1\n", "b": "2\n", "c": "3\n"}, {".github/split-merge.yml": "prompt: Do it.\nexclude: /c"})
    (repo.beside / "shortcut").symlink_to(repo.root / "sub")
    below = repo.at(repo.beside / "shortcut")
    assert states(below.run(honest, select={"paths": ["."]})) == {"sub/a": "edited"}

    ran = below.cli("run", "--driver", "command", "--command", "sh -c 'echo 4 | tee -a $*' - {files}", "--apply")

    assert ran.states == {"sub/a": "edited", "b": "edited"}
    assert (repo.read("sub/a"), repo.read("b")) == (b"1\n4\n", b"2\n4\n")


def test_submodules_and_nested_repositories_are_left_alone(repo):
    repo.commit({"a": "1\n"})
    repo.git("submodule", "add", "-q", repo.root.as_uri(), "module")
    repo.change({"a": "2\n"})
    module = repo.at(repo.root / "module")
    module.commit({"moved": "on\n"})
    module.write({"a": "dirty\n"})
    repo.git("init", "-q", "nested")
    repo.write({"nested/b": "3\n"})

    assert states(run_untouched(repo)) == {"a": "edited", "module": "submodule"}
    assert_lands(repo, {"a": b"2\n" + DONE})
    assert states(run_untouched(module, watching=repo, select={"paths": ["a"]})) == {"a": "edited"}
    assert_lands(module, {"a": b"dirty\n" + DONE})


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_files_are_skipped_and_nothing_is_added_to_its_store(repo):
    repo.git("lfs", "install", "--local")
    repo.change(
        {"a": "1\n", "old.csv": "1,2\n", "changed.csv": "3,4\n"}, {".gitattributes": "*.csv filter=lfs -text\n"}
    )
    repo.write({"changed.csv": "5,6\n", "new.csv": "7,8\n"})

    result = run_untouched(repo)

    assert states(result) == {"a": "edited", **dict.fromkeys(["old.csv", "changed.csv", "new.csv"], "lfs")}
    assert_lands(repo, {"a": b"1\n" + DONE})


@pytest.mark.parametrize("workspace", ["full", "sparse"])
def test_a_sha256_repository(repo, workspace):
    shutil.rmtree(repo.root / ".git")
    repo.git("init", "-q", "-b", "main", "--template=", "--object-format=sha256")
    repo.change({"a": "1\n", "api": "2\n"}, {".gitattributes": "api linguist-generated\n"})
    repo.write({"b": "3\n"})

    result = run_untouched(repo, workspace=workspace, check=["git", "status"])

    assert states(result) == {"a": "edited", "b": "edited", "api": "generated"}
    assert_lands(repo, {"a": b"1\n" + DONE, "b": b"3\n" + DONE})


def test_over_3000_files_whose_paths_fit_no_command_line(repo):
    deep = "/".join(["d" * 230] * 2)
    paths = [f"{deep}/{number:0230}" for number in range(3100)]
    assert len("".join(paths)) > 2**21
    repo.commit()
    repo.write(dict.fromkeys(paths, "1\n"))

    result = repo.run(None, driver="command", command=APPEND, check=["true", "{files}"], atomic=True)
    apply(repo)

    assert states(result) == dict.fromkeys(paths, "edited")
    assert {repo.read(path) for path in paths} == {b"1\n" + DONE}
