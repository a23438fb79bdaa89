"""`run --staged`, by hand and as git's pre-commit hook."""

import shlex
import subprocess

import pytest

from tests.support.model import Model, answer

FINDS_BAD = {"driver": "command", "command": ["sed", "-i", "s/bad/good/", "{files}"], "fail-on": "edits"}


@pytest.fixture
def staged(repo):
    return lambda *flags, **options: repo.cli("run", "--staged", *repo.task_file(**FINDS_BAD), *flags, **options)


def test_only_what_is_staged_is_judged_as_it_is_staged(repo, staged):
    repo.change({"committed.py": "bad\n"}, {"a.py": "1\n", "b.py": "1\n", "c.py": "1\n"})
    repo.write({"a.py": "good\n", "b.py": "bad\n"})
    repo.git("add", ".")
    repo.write({"a.py": "bad\n", "b.py": None, "c.py": "bad\n", "new.py": "bad\n", "announced.py": "bad\n"})
    repo.git("add", "--intent-to-add", "announced.py")
    before = repo.fingerprint()

    ran = staged()

    assert (ran.status, ran.states) == (1, {"a.py": "unchanged", "b.py": "edited"})
    assert repo.fingerprint() == before
    assert staged("a.py").states == {"a.py": "unchanged"}
    assert staged("--base", "main").states.keys() == {"a.py", "b.py", "committed.py"}


def test_before_and_find_see_the_staged_content(repo, staged):
    repo.commit({"a.py": "1\n", "b.py": "1\n", "old.py": "bad\n"})
    repo.write({"a.py": "worse\n", "b.py": "2\n"})
    repo.git("add", ".")
    repo.write({"a.py": "3\n", "b.py": "bad\n"})
    ran = staged("--before", "sed -i s/worse/bad/ a.py", "--find", "git grep -n bad")
    assert [path for path, state in ran.states.items() if state == "edited"] == ["a.py"]
    assert "+good" in (repo.out / "changes.patch").read_text()


@pytest.mark.parametrize("files", [{}, {"notes.txt": "bad\n"}])
def test_an_empty_selection_passes_without_a_key(repo, files):
    repo.commit({"a.py": "1\n"})
    repo.write(files)
    repo.git("add", ".")
    for kind in ("edit", "review"):
        ran = repo.cli("run", "--staged", *repo.task_file(kind=kind, include="*.py"))
        assert (ran.status, ran.states) == (0, {})


def test_the_first_commit_is_judged(repo, staged):
    assert staged().status == 0
    repo.write({"a.py": "bad\n", "b.py": "bad\n"})
    repo.git("add", "a.py")
    assert staged().states == {"a.py": "edited"}


def test_a_merge_is_judged_on_what_it_does_not_take_over(repo, staged):
    repo.change({"a.py": "theirs\n", "theirs.py": "bad\n"}, {"a.py": "1\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"a.py": "ours\n"})
    with pytest.raises(AssertionError):
        repo.git("merge", "feature")
    assert "unresolved conflicts" in staged().stderr
    repo.write({"a.py": "both\n"})
    repo.git("add", "a.py")
    assert staged().states == {"a.py": "unchanged"}


@pytest.mark.parametrize("moved", [None, "main", "feature"])
@pytest.mark.parametrize(("own", "passes"), [("", True), ("bad of the merge\n", False)])
def test_a_merge_answers_only_for_its_own_lines_in_a_file_that_both_sides_changed(repo, own, passes, moved):
    middle = "".join(f"line {number}\n" for number in range(20))
    ours, theirs = ("b.py" if moved == side else "a.py" for side in ("main", "feature"))
    repo.change({"a.py": None, theirs: f"{middle}bad of theirs\n"}, {"a.py": middle})
    repo.git("switch", "-q", "main")
    repo.commit({"a.py": None, ours: f"bad of ours\n{middle}"})
    repo.git("merge", "--no-commit", "feature")
    path = "b.py" if moved else "a.py"
    repo.write({path: repo.read(path).decode().replace("line 9\n", f"line 9\nfine\n{own}")})
    repo.git("add", path)
    task = repo.task_file(driver="command", command="true", find="git grep -n bad", scope="lines", retries=0)

    ran = repo.cli("run", "--staged", *task)

    assert (ran.status == 0, list(ran.states)) == (passes, [path])
    assert "bad of theirs" not in ran.stdout
    assert "bad of ours" not in ran.stdout


@pytest.mark.parametrize(("how", "passes"), [([], True), (["--all"], False), (["b.py"], False), (["c.py"], True)])
def test_a_hook_judges_the_index_that_git_is_about_to_commit(repo, how, passes):
    repo.commit(dict.fromkeys(["a.py", "b.py", "c.py"], "1\n"))
    command = shlex.join(["split-merge", "run", "--staged", *map(str, repo.task_file(**FINDS_BAD, check="true"))])
    repo.write({".git/hooks/pre-commit": f"#!/bin/sh\n{command}\n", "a.py": "2\n", "b.py": "bad\n", "c.py": "2\n"})
    (repo.root / ".git/hooks/pre-commit").chmod(0o755)
    repo.git("add", "a.py")
    argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Change", *how]
    done = subprocess.run(argv, cwd=repo.root, env=repo.env, capture_output=True, text=True)
    assert (done.returncode == 0) == passes, done.stderr
    assert ("Changed:\n  b.py" in done.stderr) != passes


def test_a_finding_in_the_terminal_shows_its_rule(repo):
    repo.commit({"AGENTS.md": "# Rules\n\n## No eval\n\nNever call it.\n"})
    repo.write({"a.py": "eval(text)\n"})
    repo.git("add", ".")
    repo.write({"a.py": "fine\n"})
    finding = {"path": "a.py", "line": 1, "quote": "eval(text)", "severity": "high", "message": "Parse it."}

    with Model(lambda talk: answer(findings=[{**finding, "rule": "AGENTS.md:5"}])) as model:
        ran = repo.cli("run", "--staged", "--kind=review", "--rules=auto", "--no-judge", env=model.env)

    assert ran.status == 1
    assert "  a.py:1 high, rule No eval (AGENTS.md:5)\n    Parse it." in ran.stdout


@pytest.mark.parametrize("flag", ["--all", "--publish"])
def test_flags_that_contradict_it_are_refused(repo, staged, flag):
    ran = staged(flag)
    assert ran.status == 2
    assert "--staged" in ran.stderr
