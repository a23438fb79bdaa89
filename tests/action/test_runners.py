"""The action on runners that differ from the usual one."""

import os
import shutil
import subprocess

import anyio
import pytest
import yaml

from split_merge.action.prepare import provide_bubblewrap
from split_merge.process.environment import Environment
from tests.action.test_under_act import TASK, gate, outputs
from tests.support import act as harness
from tests.support.act import Act, program
from tests.support.repo import PROJECT

CODEMOD = "prompt: Do it.\ndriver: command\ncommand: sed -i s/a/b/ {files}\n"


def test_the_jobs_uv_settings_and_a_refused_upload_leave_a_green_job_green(repo, monkeypatch):
    stubs = shutil.copytree(harness.STUBS, repo.beside / "stubs")
    upload = stubs / "upload-artifact/action.yml"
    upload.write_text(upload.read_text().replace("run: |", "run: |\n        echo GHESNotSupportedError; exit 1"))
    monkeypatch.setattr(harness, "STUBS", stubs)
    repo.change({"a.txt": "a\n"}, base={TASK: CODEMOD})
    workflow = yaml.safe_load(gate())
    settings = {"UV_PROJECT": "backend", "UV_WORKING_DIR": "backend", "UV_NO_SOURCES": "1", "UV_LOCKED": "1"}
    workflow["jobs"]["split-merge"]["env"] |= settings
    act = Act(repo)

    alone, before_publish = act.run(yaml.dump(workflow)), act.run(gate(step="run"))

    assert "GHESNotSupportedError" in alone.log
    assert (alone.status, outputs(alone)["passed"]) == (0, "true"), alone.log
    assert (before_publish.status, outputs(before_publish)["passed"]) == (1, "true"), before_publish.log


def test_windows_is_refused_before_anything_is_installed(repo):
    repo.change({"a.txt": "a\n"}, base={TASK: CODEMOD})
    act = Act(repo)
    definition = repo.beside / "act/action/action.yml"
    definition.write_text(definition.read_text().replace("runner.os == 'Windows'", "runner.os == 'Linux'"))

    run = act.run(gate())

    assert run.status == 1
    assert "Failure - Main Refuse Windows" in run.log
    assert "Install split-merge" not in run.log
    # act can lose what a step prints in the instant before it fails, so the words are read from the script itself.
    script = yaml.safe_load(definition.read_text())["runs"]["steps"][0]["run"]
    assert "does not run on Windows" in repo.call("bash", "-c", f"({script}) || true")


def fetch_uv(directory, env):
    script = PROJECT / "src/split_merge/action/fetch-uv.sh"
    return subprocess.run(["bash", script, directory], env=env, capture_output=True, text=True)


@pytest.mark.downloads
def test_the_uv_that_is_fetched_has_its_checksum_and_runs(tmp_path):
    fetched = fetch_uv(tmp_path, Environment(os.environ).for_check(()))

    assert fetched.returncode == 0, fetched.stderr
    assert subprocess.check_output([fetched.stdout.strip(), "--version"], text=True).startswith("uv 0.")


@pytest.mark.parametrize(("curl", "cause"), [("echo other > uv.whl", "SHA-256 is"), ("exit 22", "not be downloaded")])
def test_any_other_download_is_refused(tmp_path, curl, cause):
    (tmp_path / "curl").write_text(f"#!/bin/sh\n{curl}\n")
    (tmp_path / "curl").chmod(0o755)

    fetched = fetch_uv(tmp_path, {"PATH": f"{tmp_path}:/usr/bin:/bin"})

    assert (fetched.returncode, fetched.stdout) == (2, "")
    assert cause in fetched.stderr


INSTALL = "-n apt-get install --yes --no-install-recommends bubblewrap"
ALLOW = "-n sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0 kernel.unprivileged_userns_clone=1"
SUDO = """\
cd "${0%/*}"
echo "$*" >> log
case $* in
  *update) : > updated;;
  *install*) test -e updated && cp package bwrap;;
  *sysctl*) : > allowed;;
esac
"""


@pytest.mark.parametrize(
    ("runner", "present", "changes"),
    [
        ("github-hosted", [], [INSTALL, "-n apt-get update", INSTALL, ALLOW]),
        ("github-hosted", ["updated", "allowed"], [INSTALL]),
        ("github-hosted", ["bwrap"], [ALLOW]),
        ("github-hosted", ["bwrap", "allowed"], []),
        ("self-hosted", [], []),
    ],
)
def test_only_a_hosted_runner_is_changed_only_as_needed_and_the_log_says_how(
    tmp_path, capsys, runner, present, changes
):
    works = 'test -e "${0%/*}/allowed"'
    for name, text in {"sudo": SUDO, "apt-get": "", "package": works, **dict.fromkeys(present, works)}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "cp").symlink_to(program("cp"))
    (tmp_path / "log").touch()

    anyio.run(provide_bubblewrap, Environment({"PATH": str(tmp_path), "RUNNER_ENVIRONMENT": runner}), tmp_path / "repo")

    assert (tmp_path / "log").read_text().splitlines() == changes
    logged = [line.partition(": sudo ")[2] for line in capsys.readouterr().err.splitlines() if ": sudo " in line]
    assert [f"-n {command}" for command in logged] == changes


def test_prepare_provides_bubblewrap_only_for_a_step_and_a_task_that_need_it(job_for, repo):
    job, tools = job_for(), repo.beside / "tools"
    tools.mkdir()
    for name, text in {"sudo": "", "apt-get": "", "bwrap": "exit 1"}.items():
        (tools / name).write_text(f"#!/bin/sh\n{text}\n")
        (tools / name).chmod(0o755)
    job.env |= {"PATH": f"{tools}:{job.env['PATH']}", "RUNNER_ENVIRONMENT": "github-hosted"}

    without = [{"sandbox": False}, {"step": "plan"}, {"driver": "claude", "command": "[]"}]
    needing = [{}, {"step": "merge"}, {"step": "plan", "before": "true"}]

    assert ["sudo" in job.prepare(**inputs).log for inputs in without] == [False] * 3
    assert ["sudo sysctl" in job.prepare(**inputs).log for inputs in needing] == [True] * 3
    step = job.use()
    assert step.status == 2
    assert "bubblewrap cannot make a sandbox here" in job.github.comments[0]["body"]


def test_a_forks_commands_beside_a_key_are_warned_of_in_the_comment(job_for):
    job = job_for(fork=True)

    job.use(sandbox=False, anthropic_api_key="made-up-model-key")

    assert "read the job's secrets" in job.github.comments[0]["body"]
