"""What the user is told: that there is no sandbox, what it refused, and when one is needed."""

import subprocess
import sys

import pytest

from split_merge import Task
from split_merge.model.trigger import Trigger
from split_merge.process.environment import Environment
from split_merge.run.startup import exposure_warning
from tests.support.act import program
from tests.support.repo import USUAL_KEYS


def only_programs(repo, **scripts):
    """A PATH with git, sh and these."""
    directory = repo.beside / "bin"
    directory.mkdir()
    for name in ("git", "sh"):
        (directory / name).symlink_to(program(name))
    for name, text in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (directory / name).chmod(0o755)
    repo.env["PATH"] = f"{repo.root}/tools:{directory}"


@pytest.mark.parametrize(
    ("scripts", "cure"),
    [({}, "apt-get install bubblewrap"), ({"bwrap": "echo 'bwrap: no uid map' >&2; exit 1"}, "no uid map). It needs")],
)
def test_with_no_working_sandbox_nothing_runs_and_the_cure_is_named(repo, scripts, cure):
    marker = repo.beside / "ran"
    repo.write({"tools/bwrap": f"#!/bin/sh\n: > {marker}\n"})
    (repo.root / "tools/bwrap").chmod(0o755)
    repo.change({"a.txt": "a\n"})
    only_programs(repo, **scripts)
    task = repo.task_file(sandbox=True, driver="command", command=["sh", "-c", f": > {marker}"])

    ran, doctor, plan = (repo.cli(command, *task) for command in ("run", "doctor", "plan"))

    assert ran.status == 2
    assert cure in ran.stderr
    assert doctor.status != 0
    assert cure in " ".join(doctor.stdout.split())
    assert plan.status == 0
    assert not marker.exists()


def test_a_sandbox_that_breaks_during_the_run_stops_it(repo):
    repo.change({"a.txt": "a\n"})
    only_programs(repo, bwrap="case $* in *--chdir*) echo 'bwrap: No space left on device' >&2; exit 1;; esac")

    task = repo.task_file(sandbox=True, driver="command", command=["sh", "-c", "linter"])
    ran = repo.cli("run", *task)

    assert ran.status == 2
    assert "No space left on device" in ran.result["error"]["message"]


@pytest.mark.parametrize(
    "script", ["echo 'bwrap: No permissions' >&2; exit 1", "chmod 0 .; echo 'bwrap: ' >&2; exit 1"]
)
def test_a_command_that_fails_in_bubblewraps_words_has_only_failed(repo, bwrap, script):
    repo.change({"a.txt": "a\n"})

    ran = repo.cli("run", *repo.task_file(sandbox="online", driver="command", command=["sh", "-c", script]))

    assert (ran.status, ran.states) == (1, {"a.txt": "driver_failed"})


@pytest.mark.parametrize(
    ("script", "hint"),
    [
        ("touch {home}/bin/canary", "may write only to its workspace"),
        ("cat {home}/notes.txt", "the sandbox does not show {home}/notes.txt:"),
        ("uv pip install --target $TMPDIR six", "gives it no network"),
        ("cat $PWD/missing.txt /usr/missing.txt", None),
    ],
)
def test_a_denial_is_explained(repo, bwrap, script, hint):
    home = repo.beside / "home"
    (home / "bin").mkdir()
    repo.env["PATH"] += f":{home}/bin"
    repo.change({"a.txt": "a\n"})

    result = repo.run(sandbox=True, driver="command", command=["sh", "-c", script.format(home=home)], retries=0)

    (file,) = result.files
    assert (
        hint.format(home=home) in file.message if hint else "sandbox" not in file.message.replace(str(repo.beside), "")
    )


FORK = {"head": "0" * 40, "fork": True}


@pytest.mark.parametrize(
    ("keys", "trigger", "variables", "warned"),
    [
        ({"check": "pytest"}, Trigger("pull_request_target", **FORK), {}, True),
        ({"check": "pytest"}, Trigger("pull_request", **FORK), {"ANTHROPIC_API_KEY": "made-up"}, True),
        ({"check": "pytest"}, Trigger("pull_request", **FORK), {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": "made-up"}, True),
        ({"check": "pytest"}, Trigger("pull_request", **FORK), {"ANTHROPIC_API_KEY": ""}, False),
        ({"check": "pytest", "sandbox": True}, Trigger("pull_request_target", **FORK), {}, False),
        ({"check": "pytest", "sandbox": "online"}, Trigger("pull_request_target", **FORK), {}, False),
        ({}, Trigger("pull_request_target", **FORK), {}, False),
        ({"check": "pytest"}, Trigger("pull_request_target", "0" * 40), {}, False),
    ],
)
def test_a_forks_code_beside_a_secret_is_warned_of(keys, trigger, variables, warned):
    assert bool(exposure_warning(Task(**{**USUAL_KEYS, **keys}), trigger, Environment(variables))) == warned


def test_windows_is_refused_before_any_module_that_it_lacks_is_imported():
    code = (
        "import click, sys; sys.platform = 'win32'; sys.modules.update(fcntl=None, pwd=None, termios=None)\n"
        "from split_merge.cli.main import main; main()"
    )

    done = subprocess.run([sys.executable, "-c", code, "run"], capture_output=True, text=True, env={})

    assert done.returncode == 2
    assert done.stderr == "error: split-merge does not run on Windows: use Linux, macOS or WSL.\n"
