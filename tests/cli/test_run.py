"""`run` and `plan` as a user calls them."""

import contextlib
import json
import os
import pty
import subprocess

import pytest

from tests.support.agents import APPEND, DONE, Envelope
from tests.support.repo import PROGRAMS

KEYS = {"driver": "command", "command": APPEND}


@pytest.fixture
def repo(repo):
    repo.change({"a.py": "a\n"})
    return repo


def test_the_default_task_file_runs_and_results_and_progress_are_apart(repo):
    repo.write({".github/split-merge.yml": json.dumps({"prompt": "Do it.", "include": "*.py", **KEYS})})
    before = repo.fingerprint()

    with repo.start("run") as process:
        stdout, stderr = process.communicate()

    (folder,) = (repo.beside / "tmp").iterdir()
    assert process.returncode == 0
    assert stdout.startswith("Passed: edits to 1 file are proposed, not enforced\n")
    assert f"split-merge apply {folder}" in stdout
    assert "worker-0 ok" in stderr
    assert {"result.json", "changes.patch", "changelog.md", "runs"} <= {path.name for path in folder.iterdir()}
    assert repo.fingerprint() == before


def test_apply_writes_the_edits_only_if_nothing_failed(repo):
    task = repo.task_file(**Envelope(repo.beside).keys, retries=0, bucket_files=1)
    repo.write({"b.py": "BEHAVE crash\n"})
    assert (repo.cli("run", *task, "--apply").status, repo.read("a.py")) == (1, b"a\n")
    assert (repo.cli("run", "a.py", *task, "--apply").status, repo.read("a.py")) == (0, b"a\n" + DONE)


def test_a_result_folder_in_the_work_tree_is_not_selected_and_a_foreign_one_is_not_overwritten(repo):
    for _ in range(2):
        ran = repo.cli("run", *repo.task_file(**KEYS), "--out", repo.root / "result")
        assert (ran.status, ran.states) == (0, {"a.py": "edited"})
    repo.write({"notes/changelog.md": "Mine."})
    assert repo.cli("run", *repo.task_file(**KEYS), "--out", repo.root / "notes").status == 2
    assert repo.read("notes/changelog.md") == b"Mine."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "There is no task"),
        (["--config", "nope.yml"], "nope.yml does not exist. Correct the path, or merge the branch"),
        (["--prompt", "x", "--wokers", "3"], "--workers"),
        (["--prompt", "x", "--workers", "many"], "workers: should be a valid integer"),
        (["--prompt", "x"], "Set ANTHROPIC_API_KEY"),
        (["--prompt", "x", "--base", "nope"], "no such branch"),
        (["--prompt", "x", "--base", "main", "--all"], "Give one"),
        (["--prompt", "x", "--include", "*.rs"], "Name a PATH or give --all"),
        (["--prompt", "x", "--driver", "command", "--command", "nope {files}"], "the program nope was not found"),
        (
            ["--prompt", "x", "--driver", "command", "--command", "true", "--verify", "./t.sh"],
            "verify: ./t.sh is not a file",
        ),
        (["--prompt", "x", "--shard", "0/2"], "is not I/N"),
        (["--prompt", "x", "--kind", "review", "--shard", "1/2"], "Reviews are not sharded"),
    ],
)
def test_bad_input_exits_2_with_cause_and_cure_before_anything_starts(repo, arguments, message):
    ran = repo.cli("run", *arguments, env={"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"})
    assert (ran.status, ran.stdout) == (2, "")
    assert message in ran.stderr
    assert not repo.out.exists()


def test_a_subagent_cannot_call_split_merge_again(repo):
    result = repo.run(driver="command", command="split-merge run --all --prompt again", retries=0)
    assert "runs nest at most 1 deep" in result.files[0].message


def test_plan_starts_nothing_and_writes_nothing(repo):
    agent = Envelope(repo.beside)
    ran = repo.cli("plan", *repo.task_file(**agent.keys), "--cache-dir", repo.cache)
    assert ran.stdout.startswith("task: 1 file to run in 1 bucket, 0 cached, 0 skipped\n  worker-0")
    assert (ran.status, agent.calls, repo.cache.exists()) == (0, [], False)


def on_terminal(repo, keys):
    ours, theirs = pty.openpty()
    argv = [PROGRAMS / "split-merge", "run", *repo.task_file(**keys), "--out", repo.out]
    with subprocess.Popen(argv, cwd=repo.root, env={**repo.env, "TERM": "xterm"}, stderr=theirs, stdout=theirs) as run:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return run.returncode, shown.decode()


def test_a_terminal_gets_the_live_view(repo):
    status, shown = on_terminal(repo, KEYS)
    assert status == 0
    assert "\x1b[?25l" in shown
    assert "\x1b[?25h" in shown


def test_a_terminal_is_told_once_why_the_run_stopped_and_a_script_finds_it_on_standard_error(repo):
    keys = {**KEYS, "setup": "false", "check": "true"}
    piped = repo.cli("run", *repo.task_file(**keys))
    why = piped.result["error"]["message"].split("\n")[0]
    assert f"error: {why}" in piped.stderr

    status, shown = on_terminal(repo, keys)
    assert (status, shown.rpartition("Failed: ")[2].count(why)) == (2, 1)


def test_a_result_folder_hides_no_file_and_replaces_nobody_elses(repo):
    repo.commit({"out/b.py": "b\n", "tracked/runs/c.py": "c\n"})
    (repo.root / "link").symlink_to(repo.beside / "home")
    theirs = repo.at(repo.beside / "experiment")
    theirs.write({"result.json": '{"accuracy": 0.9}', "runs/precious": "data"})
    task = repo.task_file(**KEYS, include="*.py")

    assert "out/b.py" in repo.cli("run", *task, "--out", repo.root / "out").states
    assert "which git tracks" in repo.cli("run", *task, "--out", "tracked").stderr
    assert "goes through a link" in repo.cli("run", *task, "--out", "link").stderr
    assert repo.cli("run", *task, "--out", theirs.root).status == 2
    assert theirs.read("runs/precious") == b"data"


def test_a_batch_that_can_never_advance_says_so(repo):
    repo.write({"b.py": "b\n"})
    assert "without, `exclude` them" in repo.run(driver="command", command="true", limit=1).notices[0]


def test_json_holds_no_workflow_command(repo):
    repo.write({"##[error]x.py": "x\n"})
    ran = repo.cli("plan", "--prompt", "Do it.", "--json")
    assert "##[" not in ran.stdout
    assert "##[error]x.py" in json.loads(ran.stdout)["buckets"][0]["paths"]


def test_a_warning_is_printed_once(repo):
    repo.commit({"a.py": "a\n"})
    ran = repo.cli("run", "--all", "--driver=command", "--command=true", "--scope=lines")
    assert (ran.stdout + ran.stderr).count("needs a change to measure by") == 1
