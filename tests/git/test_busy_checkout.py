"""What a user ordinarily does beside a run does not turn it red."""

import os
import shlex
import subprocess

import pytest

from split_merge.model.errors import SplitMergeError
from tests.support.agents import APPEND, append_done, honest
from tests.support.repo import Ran, states
from tests.support.runs import ALL


@pytest.mark.parametrize("place", ["../other", "trees/other"])
@pytest.mark.parametrize("made", ["before", "during"])
def test_work_in_another_work_tree(repo, place, made):
    repo.commit({"a": "1\n"})
    repo.git("remote", "add", "origin", "../nowhere")
    if made == "before":
        repo.git("worktree", "add", "-q", place)

    async def driver(assignment):
        if made == "during":
            repo.git("worktree", "add", "-q", place)
        other = repo.at(repo.root / place)
        other.commit({"b": "2\n"})
        other.git("tag", "v1")
        other.git("switch", "-qc", "next", "--track", "main")
        return append_done(assignment)

    result = repo.run(driver, select=ALL, check=["true"])

    assert (result.passed, states(result)) == (True, {"a": "edited"})


def test_a_commit_in_this_work_tree_is_still_noticed_beside_another(repo):
    repo.commit({"a": "1\n"})
    repo.git("worktree", "add", "-q", "../other")

    async def driver(assignment):
        repo.commit()
        return append_done(assignment)

    assert repo.run(driver, select=ALL, check=["true"]).error.kind == "checkout_modified"


@pytest.mark.parametrize("pipe", ["| tee run.log", "2>&1 | tee run.log", "2>&1 | cat | tee -a run.log", "2> run.log"])
def test_a_log_of_the_run_is_neither_selected_nor_a_write_to_the_checkout(repo, pipe):
    repo.commit({"a": "1\n"})
    repo.write({"new": "2\n", "run.log": "An earlier run.\n"})
    task = repo.task_file(driver="command", command=APPEND)
    run = shlex.join(map(str, ["split-merge", "run", "--all", "--out", repo.out, *task]))

    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", f"{run} {pipe}"], cwd=repo.root, env=repo.env, capture_output=True, text=True
    )

    assert done.returncode == 0, done
    assert Ran(0, "", "", repo.out).states == {"a": "edited", "new": "edited"}


@pytest.fixture
def foreign(repo):
    """A checkout that another user owns, as a container job finds it."""
    if os.geteuid():
        pytest.skip("only root can give a checkout away")
    repo.commit({"sub/a": "1\n"})
    repo.call("chown", "-R", "12345", ".")
    if subprocess.run(["git", "status"], cwd=repo.root, env=repo.env, capture_output=True).returncode == 0:
        pytest.skip("this git does not look at the owner")
    return repo


@pytest.mark.parametrize("directory", [".", "sub"])
def test_a_job_trusts_its_own_checkout_whoever_owns_it(foreign, directory):
    job = {"CI": "true", "GITHUB_WORKSPACE": str(foreign.root)}
    foreign.write({"sub/b": "2\n"})

    result = foreign.at(foreign.root / directory).run(honest, select=ALL, environ=job, verify=["git", "log"])

    assert (result.passed, states(result)) == (True, {"sub/a": "edited", "sub/b": "edited"})


def test_no_repository_above_the_job_is_trusted_and_none_outside_a_job(foreign):
    below = foreign.at(foreign.root / "sub")
    for where, environ in [(foreign, {}), (below, {"CI": "true", "GITHUB_WORKSPACE": str(below.root)})]:
        with pytest.raises(SplitMergeError, match=r"safe\.directory"):
            where.run(honest, select=ALL, environ=environ)
