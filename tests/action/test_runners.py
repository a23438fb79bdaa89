"""The action on runners that differ from the usual one."""

import shutil

import anyio
import pytest
import yaml

from split_merge.action.prepare import provide_bubblewrap
from split_merge.process.environment import Environment
from tests.action.test_under_act import TASK, gate, outputs
from tests.support import act as harness
from tests.support.act import Act, program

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


INSTALL = "-n apt-get install --yes --no-install-recommends bubblewrap"
ALLOW = "-n sysctl kernel.apparmor_restrict_unprivileged_userns=0"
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

    assert "sudo" not in job.prepare().log + job.prepare(sandbox=True, step="plan").log
    step = job.use(sandbox=True)

    assert "sudo sysctl" in job.prepare(sandbox=True).log
    assert step.status == 2
    assert "bubblewrap cannot make a sandbox here" in job.github.comments[0]["body"]


def test_a_forks_commands_beside_a_key_are_warned_of_in_the_comment(job_for):
    job = job_for(fork=True)

    job.use(anthropic_api_key="made-up-model-key")

    assert "read the job's secrets" in job.github.comments[0]["body"]
