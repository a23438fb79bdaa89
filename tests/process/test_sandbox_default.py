"""What a task gets that sets no safety option, on machines with and without a sandbox."""

import contextlib
import json
import os
import pty
import signal
import subprocess

import pytest

from split_merge import SplitMergeError, Task, run_task
from split_merge.model import limits
from tests.process.test_sandbox_messages import only_programs
from tests.support.agents import APPEND, honest
from tests.support.model import Model, editor
from tests.support.repo import PROGRAMS, states
from tests.support.runs import ALL, sh

SECRET = "made-up-canary-text"
CODEMOD = {"driver": "command", "command": APPEND}
AGENT = {**CODEMOD, "prompt": "Do it."}


def task_file(repo, **keys):
    """A task with nothing but these keys."""
    path = repo.beside / "task.yml"
    path.write_text(json.dumps(keys, default=str))
    return ["--config", path]


@pytest.fixture
def canary(repo):
    path = repo.beside / "home/canary"
    path.write_text(SECRET)
    return path


@pytest.mark.parametrize("keys", [{"driver": "claude"}, {"driver": "api", "model": "anthropic:claude-sonnet-5-6"}])
def test_a_pull_requests_test_gets_neither_the_key_nor_the_home_and_writes_nowhere(repo, bwrap, canary, keys):
    prying = f"cat /proc/$PPID/environ {canary}; echo overwritten > {canary}; exit 0"
    repo.change({"a.py": "a = 1\n"}, base={"test.sh": prying})

    with (
        Model(editor) as model,
        repo.start(
            "run", *task_file(repo, prompt="Do it.", verify="sh test.sh", **keys), "--out", repo.out, env=model.env
        ) as run,
    ):
        stderr = run.communicate()[1]

    assert run.returncode == 0, stderr
    printed = (repo.out / "runs/verify.log").read_text()
    assert "CI=true" in printed
    assert "ANTHROPIC_API_KEY" not in printed
    assert SECRET not in printed
    assert canary.read_text() == SECRET


def test_the_before_of_a_plan_is_sandboxed(repo, bwrap, canary):
    repo.change({"a.py": "a\n"})

    plan = repo.cli("plan", *task_file(repo, **CODEMOD, before=sh(f"! cat {canary} && echo b > a.py")), "--json")

    assert plan.status == 0, plan.stderr
    assert json.loads(plan.stdout)["before"] == ["a.py"]


def test_a_file_that_the_task_names_can_be_read_and_not_written(repo, bwrap, canary):
    repo.change({"a.py": "a\n"})
    (repo.beside / "home/.npmrc").write_text("registry=mine")
    verify = sh('grep -q canary "$1" && ! touch "$1" && grep -q mine ~/.npmrc', str(canary))
    task = task_file(repo, **CODEMOD, verify=verify, env=["SETTINGS"])

    ran = repo.cli("run", *task, env={"SETTINGS": str(repo.beside / "home/.npmrc")})

    assert ran.status == 0, ran.stderr


@pytest.mark.parametrize("sandbox", ["online", False])
@pytest.mark.parametrize(("verify", "variable"), [("python -Pm shop", "PYTHONPATH"), ("shop.py", "PATH")])
def test_a_variable_that_points_into_the_checkout_leads_to_the_edited_code(repo, bwrap, sandbox, verify, variable):
    repo.write({"lib/shop.py": "#!/usr/bin/env python\nexit(0)\n"})
    (repo.root / "lib/shop.py").chmod(0o755)
    repo.commit()
    keys = {"driver": "command", "command": "sed -i s/0/1/ {files}", "verify": verify, "env": ["PYTHONPATH"]}
    environ = {variable: f"{repo.root}/lib:{repo.env['PATH']}"}

    result = repo.run(select=ALL, sandbox=sandbox, retries=0, environ=environ, **keys)

    assert states(result) == {"lib/shop.py": "verify_failed"}


@pytest.mark.parametrize("command", ["split", "merge"])
def test_a_result_folder_cannot_grant_its_own_commands_anything(repo, bwrap, canary, command):
    repo.change({"a/a.py": "a\n", "b/b.py": "b\n"})
    # The command fails if it gets a canary. There is none yet where the folder is made.
    task = task_file(
        repo,
        **CODEMOD,
        sandbox=False,
        env=["VICTIM"],
        verify=sh('test -z "$VICTIM" && ! cat "$1"', str(canary)),
    )
    canary.unlink()
    shards = [["--shard", "1/2"], ["--shard", "2/2"]] if command == "merge" else [[]]
    folders = [repo.beside / f"folder-{number}" for number in range(len(shards))]
    for folder, shard in zip(folders, shards, strict=True):
        assert repo.cli("run", *task, *shard, "--out", folder).status == 0
    canary.write_text(SECRET)
    flags = ["--by", "directory"] if command == "split" else []

    ran = repo.cli(command, *folders, *flags, "--out", repo.out, env={"VICTIM": SECRET})

    assert ran.status == 0, ran.stdout + ran.stderr
    assert command == "merge" or "2 parts" in ran.stdout


@pytest.mark.parametrize(
    ("keys", "variables", "status"),
    [
        ({**CODEMOD, "verify": "sh -c true"}, {}, 0),
        ({**CODEMOD, "sandbox": True}, {}, 2),
        (CODEMOD, {"CI": "true"}, 2),
        (AGENT, {}, 2),
        ({**CODEMOD, "env": ["A_API_KEY"]}, {"A_API_KEY": "made-up-model-key"}, 2),
        ({**AGENT, "sandbox": False}, {"CI": "true"}, 0),
    ],
)
def test_with_no_sandbox_only_a_codemod_on_the_users_own_machine_simply_runs(repo, keys, variables, status):
    repo.change({"a.py": "a\n"})
    only_programs(repo)

    ran = repo.cli("run", *task_file(repo, **keys), env=variables)

    assert ran.status == status, ran.stderr
    assert ("apt-get install bubblewrap" in ran.stderr and "--no-sandbox" in ran.stderr) == bool(status)


@pytest.mark.parametrize(
    ("keys", "status"),
    [({"verify": "sh -c true"}, 2), ({"setup": "sh -c true"}, 2), ({"before": "sh -c true"}, 0), ({}, 0)],
)
def test_with_no_sandbox_no_model_is_paid_for_edits_that_would_be_run(repo, keys, status):
    repo.change({"a.py": "a = 1\n"})
    only_programs(repo)
    task = task_file(repo, prompt="Do it.", driver="api", model="anthropic:claude-sonnet-5-6", **keys)

    with Model(editor) as model:
        ran, plan = repo.cli("run", *task, env=model.env), repo.cli("plan", *task)

    assert (ran.status, bool(model.heard), plan.status) == (status, not status, 0), ran.stderr


def test_with_no_sandbox_the_library_raises(repo):
    repo.change({"a.py": "a\n"})
    only_programs(repo)

    with pytest.raises(SplitMergeError, match="sandbox: false"):
        run_task(Task(prompt="Do it.", verify="sh -c true"), repo.root, driver=honest, environ=repo.env)


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("\n", 2), ("Ctrl-C", 130)])
def test_with_no_sandbox_a_terminal_is_asked_once(repo, answer, status):
    repo.change({"a/a.py": "a\n", "b/b.py": "b\n"})
    only_programs(repo)
    task = task_file(repo, **AGENT, before="sh -c true", verify="sh -c true", **{"bucket-files": 1})
    ours, theirs = pty.openpty()
    argv = [PROGRAMS / "split-merge", "run", *task, "--out", repo.out]

    with subprocess.Popen(argv, cwd=repo.root, env=repo.env, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 1000)
        if answer == "Ctrl-C":
            run.send_signal(signal.SIGINT)
        else:
            os.write(ours, answer.encode())
        with contextlib.suppress(OSError):
            while more := os.read(ours, 1000):
                shown += more
    os.close(ours)

    assert (run.returncode, shown.count(b"[y/N]")) == (status, 1), shown


def test_an_import_that_cannot_be_resolved_is_not_taken_for_a_network_fault(repo, bwrap):
    repo.change({"a.js": "a\n"})
    check = sh("""! grep -q done a.js || { echo 'a.js:1: Could not resolve "./gone"' >&2; exit 1; }""")

    result = repo.run(**CODEMOD, sandbox=True, check=check, retries=0)

    assert (result.exit_status, states(result)) == (1, {"a.js": "check_failed"})
    assert "network" not in result.files[0].message


def test_output_past_the_limit_is_refused_and_only_its_end_is_kept(repo):
    repo.change({"a.py": "a\n"})
    flood = sh(f"! grep -q done a.py || yes 'a.py:1: wrong' | head -c {limits.OUTPUT_BYTES + 1_000_000}")

    result = repo.run(**CODEMOD, no_new_errors=flood, retries=0)

    assert not result.passed
    assert "printed more than 100,000,000 bytes" in result.model_dump_json()
    assert sum(path.stat().st_size for path in repo.out.rglob("*")) < 500_000


def test_in_a_job_workspaces_lie_under_the_runners_temporary_directory(repo, bwrap):
    repo.change({"a.py": "a\n"})
    runner = repo.beside / "runner"
    runner.mkdir()
    task = task_file(repo, **CODEMOD, verify="grep -F /runner/split-merge- /proc/self/mountinfo")

    ran = repo.cli("run", *task, env={"RUNNER_TEMP": str(runner)})

    assert ran.status == 0, ran.stderr
    assert not any(runner.iterdir())
