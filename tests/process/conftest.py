"""Runs of the real command with `sandbox: true`, as root and as an ordinary user."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.act import program
from tests.support.no_sandbox import unavailable, why_no_sandbox
from tests.support.repo import PROGRAMS, PROJECT, Ran

NOBODY = 65534


@pytest.fixture
def bwrap(repo):
    if reason := why_no_sandbox():
        unavailable(reason)
    path = program("bwrap")
    repo.env["PATH"] += f":{Path(path).parent}"
    return path


@pytest.fixture(params=["root", "ordinary user"])
def run_as(request, repo, bwrap):
    """Like `repo.cli("run", ...)`, for each kind of user."""
    if request.param == "root" and os.geteuid():
        pytest.skip("the tests do not run as root")

    def run(*arguments, env=None):
        argv = [PROGRAMS / "split-merge", "run", "--out", repo.out, *arguments]
        if request.param != "root" and not os.geteuid():
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", repo.beside], check=True)
            argv = [*_as_nobody(bwrap, repo.beside), *argv]
        done = subprocess.run(argv, cwd=repo.root, env=repo.env | (env or {}), capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return Ran(done.returncode, done.stdout, done.stderr, repo.out)

    return run


def _as_nobody(bwrap, directory):
    """Python and the test's files may lie in root's own directories. A mount namespace gives a way to just those."""
    needed = sorted({directory, PROJECT, Path(sys.prefix), Path(sys.base_prefix), Path(bwrap).parents[1]})
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH}
    argv = [bwrap, "--dev-bind", "/", "/"]
    for parent in sorted(closed):
        argv += ["--tmpfs", parent]
    for path in needed:
        if closed.intersection(path.parents):
            argv += [*(word for parent in reversed(path.parents) for word in ("--dir", parent)), "--bind", path, path]
    return [*argv, program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
