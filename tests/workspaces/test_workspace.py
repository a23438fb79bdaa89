"""Whatever a subagent does to its workspace is seen, stays there, and is gone for the next one."""

import subprocess

import pytest

from tests.support.agents import DONE, append_done, writing
from tests.support.applying import run_untouched
from tests.support.repo import states

FILES = {"src/a": "a\n", "lib/b": "b\n", "lib/.keep": "", ".gitignore": "*.log\n"}
COMMIT = "git -c user.name=T -c user.email=t@example.com commit -qam Hide"
CAUGHT = {
    "commits": (f"echo x >> lib/b; {COMMIT}", "lib/b"),
    "edits the index": ("git update-index --assume-unchanged lib/b; echo x >> lib/b", "lib/b"),
    "keeps size and time": ('cp -p lib/b "$TMPDIR"; echo x > lib/b; touch -r "$TMPDIR/b" lib/b', "lib/b"),
    "edits info/exclude": ("echo x > new; echo new > .git/info/exclude", "new"),
    "edits .gitignore": ("echo x > new; echo '*' > .gitignore", "new"),
    "adds a .gitignore": ("echo x > lib/new; echo '*' > lib/.gitignore", "lib/new"),
    "adds an ignored directory": ("mkdir new; echo x > new/x; echo '*' > new/.gitignore", "new/x"),
    "deletes .git": ("rm -rf .git; chmod +x lib/b", "lib/b"),
    "makes a new repository": ("git init -q new; echo x > new/x", "new"),
    "makes a directory a repository": ("git init -q lib", "lib/.git"),
    "writes in a submodule": ("echo x > module/x", "module"),
    "swaps a file for a directory": ("rm lib/b; mkdir lib/b; git init -q lib/b", "lib/b"),
    "swaps a file for a link": ('ln -sf "$OUTSIDE/b" lib/b', "lib/b"),
    "swaps a directory for a link": ('rm -r lib; ln -s "$OUTSIDE" lib', "lib"),
    "moves a directory and links to it": ("mv lib moved.log; ln -s moved.log lib", "lib"),
    "swaps its own file for a link": ('mv src/a "$TMPDIR"; ln -s "$TMPDIR/a" src/a', "src/a"),
    "swaps its own directory for a link": ('rm -r src; ln -s "$OUTSIDE" src', "src"),
    "deletes the workspace": ('rm -rf "$PWD"', "whole workspace"),
    "deletes all around it": ('rm -rf "${PWD%/*}"', "whole workspace"),
    "swaps the workspace for a link": ('rm -rf "$PWD"; ln -s "$OUTSIDE" "$PWD"', "whole workspace"),
}
HARMLESS = {
    "commits its own edit": COMMIT,
    "leaves ignored files and caches": "echo x > a.log; mkdir -p empty src/.cache; echo '*' > src/.cache/.gitignore",
    "swaps .git for a link": 'rm -rf .git; ln -s "$OUTSIDE" .git',
    "swaps .git for a file": 'rm -rf .git; echo "gitdir: $OUTSIDE" > .git',
    "swaps its temporary directory for a link": 'rm -rf "$TMPDIR"; ln -s "$OUTSIDE" "$TMPDIR"',
}


def listing(root):
    """All but the workspace's own `.git`, with no link followed."""
    paths = (path for path in root.rglob("*") if path.relative_to(root).parts[0] != ".git")
    return {str(p.relative_to(root)): (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in paths}


def misbehave(repo, script, workspace="full", **keys):
    """The first attempt runs `script`. Whoever uses the workspace next must find it as the first did."""
    repo.write(FILES)
    (repo.root / "module").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    repo.commit()
    outside = repo.at(repo.beside / "outside")
    outside.write({"b": "b\n", ".keep": "", "precious": "1\n"})
    before, starts = listing(outside.root), []

    async def driver(assignment):
        starts.append(listing(assignment.workspace))
        assert not any(assignment.temporary.iterdir())
        assert not repo.at(assignment.workspace).git("status", "--porcelain")
        report = append_done(assignment)
        if len(starts) == 1:
            shell(script, assignment, {**repo.env, "OUTSIDE": str(outside.root)})
        return report

    result = run_untouched(repo, driver, select={"paths": ["src/a"]}, workspace=workspace, **keys)

    assert result.passed
    assert all(start == starts[0] for start in starts)
    assert listing(outside.root) == before
    assert not (outside.root / ".git").exists()
    return result


def shell(script, assignment, env):
    env = {**env, "TMPDIR": str(assignment.temporary)}
    subprocess.run(["sh", "-ec", script], cwd=assignment.workspace, env=env, check=True)


@pytest.mark.parametrize("trick", CAUGHT)
def test_a_subagent_hides_nothing_and_the_retry_starts_clean(repo, trick):
    script, named = CAUGHT[trick]

    first, second = misbehave(repo, script).subagents

    assert first.error.kind in ("out_of_bucket", "damaged_file")
    assert named in first.error.message
    assert second.status == "ok"


@pytest.mark.parametrize("trick", ["adds a .gitignore", "swaps its own directory for a link", "deletes all around it"])
def test_nor_in_a_sparse_workspace(repo, trick):
    script, named = CAUGHT[trick]

    first, _ = misbehave(repo, script.replace("lib/", "src/"), workspace="sparse").subagents

    assert named.replace("lib/", "src/") in first.error.message


@pytest.mark.parametrize("habit", HARMLESS)
def test_what_does_no_harm_passes_and_is_cleared_away(repo, habit):
    clean = 'test ! -e a.log -a ! -e empty -a ! -e src/.cache -a ! -L .git -a "$(git status -s)" = " M src/a"'

    result = misbehave(repo, HARMLESS[habit], verify=["sh", "-c", clean])

    assert len(result.subagents) == 1


@pytest.mark.parametrize(("script", "state"), [("echo x > new", "out_of_bucket"), ("echo x > a.log", "edited")])
def test_the_owner_of_a_gitignore_is_held_to_its_old_rules(repo, script, state):
    repo.commit(FILES)

    async def driver(assignment):
        shell(script, assignment, repo.env)
        return await writing({".gitignore": b"new\n"})(assignment)

    result = repo.run(driver, select={"paths": [".gitignore"]}, retries=0, check=["grep", "-qx", "new", ".gitignore"])

    assert states(result) == {".gitignore": state}


def test_what_setup_installs_stays_and_is_nobodys_edit(repo):
    repo.commit({**FILES, ".gitignore": "*.log\n!*/\n!*.py\n"})
    installed = "env/lib.py 'src/odd [name]*' lib/.git/x"
    setup = ["sh", "-c", f"mkdir env lib/.git; touch {installed}; echo changed > lib/b"]
    present = ["sh", "-c", f"ls {installed} && grep -qx b lib/b"]

    result = repo.run(
        writing({"src/a": DONE}), select={"paths": ["src"]}, workspace="full", setup=setup, verify=present
    )

    assert (result.passed, states(result)) == (True, {"src/a": "edited"})


def test_a_companion_is_not_written_through_a_link_that_setup_made(repo):
    repo.commit(FILES)
    outside = repo.beside / "outside"
    outside.mkdir()
    setup = ["sh", "-c", f"rm -rf docs; ln -s {outside} docs"]
    keys = {"companions": ["docs/{name}"], "setup": setup, "verify": ["true"]}

    result = repo.run(writing({"docs/a": DONE}), select={"paths": ["src"]}, workspace="sparse", **keys)

    assert "docs/a now lies behind a link" in result.error.message
    assert not any(outside.iterdir())
