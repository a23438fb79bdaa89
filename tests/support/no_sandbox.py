"""Skips the tests that need a sandbox, on a machine that cannot make one.

The sandbox is the default, so many tests use it without being about it. On such a machine each test repository gets a
`bwrap` that fails and leaves a mark. A test that then fails is skipped. Under `.ci/run` it still fails.
"""

import contextlib
import functools
import os
import shlex
import shutil
import subprocess

import pytest

REQUIRED = "SPLIT_MERGE_TEST_ALL"
"""Set by `.ci/run`, where a test that cannot run here must fail, not skip."""
marks = []


def unavailable(reason):
    (pytest.fail if os.environ.get(REQUIRED) else pytest.skip)(reason)


@functools.cache
def why_no_sandbox():
    """None if this machine can make a sandbox."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    if subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True).returncode:
        return "this user may not make namespaces"
    return None


def make_failing_bwrap(directory):
    directory.mkdir()
    marks.append(directory / "asked")
    (directory / "bwrap").write_text(f"#!/bin/sh\n: > {shlex.quote(str(marks[-1]))}\nexit 1\n")
    (directory / "bwrap").chmod(0o755)
    return directory


@contextlib.contextmanager
def skip_if_a_sandbox_is_missed():
    try:
        yield
    except Exception:
        if any(mark.exists() for mark in marks):
            unavailable(f"it needs a sandbox, and {why_no_sandbox()}")
        raise
