"""Children that misbehave, signals, a full disk and too much input: no false green, no lost work, nothing left over."""

import errno
import json
import os
import resource
import signal
import subprocess
import sys
import time

import pytest

from split_merge import SplitMergeError
from split_merge.model import limits
from split_merge.process.child import excerpt
from split_merge.workspaces.workspace import Workspace
from tests.support.agents import APPEND, Envelope, honest, numbered_files
from tests.support.processes import eventually, is_gone
from tests.support.repo import PROGRAMS, PROJECT, states


def shell(repo, script, **keys):
    repo.change({"a.py": "a\n"})
    return repo.run(**{"driver": "command", "command": ["sh", "-c", script], "retries": 0, **keys})


def tidy(repo):
    return not any((repo.beside / "tmp").iterdir())


def capped(repo, *arguments, limit=resource.RLIMIT_DATA, most=600_000_000):
    argv = [PROGRAMS / "split-merge", "run", "--out", repo.out, *arguments]
    done = subprocess.run(
        argv,
        cwd=repo.root,
        env=repo.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(limit, (most, most)),
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_child_that_ignores_signals_is_killed_with_its_descendants(repo):
    pids = repo.beside / "pids"
    result = shell(repo, f"trap '' INT TERM; sleep 600 & echo $$ $! > {pids}; wait", timeout=1)
    assert states(result) == {"a.py": "timeout"}
    assert eventually(lambda: all(map(is_gone, pids.read_text().split())))


def test_a_grandchild_that_holds_the_output_neither_stalls_the_run_nor_survives_it(repo):
    result = shell(repo, f"sleep 600 & echo $! > {repo.beside}/pid; echo b > a.py")
    assert states(result) == {"a.py": "edited"}
    assert eventually(lambda: is_gone((repo.beside / "pid").read_text()))


def test_a_daemon_that_leaves_the_group_does_not_stall_the_run(repo):
    daemon = "subprocess.Popen(['sleep', '600'], start_new_session=True)"
    start = f"import subprocess; open('{repo.beside}/pid', 'w').write(str({daemon}.pid))"
    result = shell(repo, "", command=[sys.executable, "-c", start])
    os.kill(int((repo.beside / "pid").read_text()), signal.SIGKILL)
    assert result.passed


def test_a_failure_is_summed_up_by_its_error_and_not_by_the_help_text_after_it():
    printed = (PROJECT / "tests/edit/printed/npm-ci.txt").read_bytes()
    assert "Missing: ms@2.1.3 from lock file" in excerpt(printed, most=600)


def test_a_child_that_never_reads_a_long_prompt_is_no_fault(repo):
    assert shell(repo, "true", prompt="x" * 1_000_000).passed


@pytest.mark.parametrize(("driver", "kind"), [("command", "driver_failed"), ("envelope", "invalid_report")])
def test_a_child_that_prints_a_gigabyte_is_stopped_under_a_memory_cap(repo, driver, kind):
    repo.change({"a.py": "a\n"})
    task = repo.task_file(driver=driver, command="head -c 1000000000 /dev/zero", retries=0)
    done = capped(repo, *task, "--json")
    assert json.loads(done.stdout)["files"][0]["reason"] == kind
    assert sum(path.stat().st_size for path in repo.out.rglob("*")) < 200_000


@pytest.mark.parametrize("key", ["command", "no-new-errors", "verify"])
def test_a_run_that_is_ended_during_a_flood_of_output_is_cancelled_and_leaves_nothing_behind(repo, key):
    repo.change({"a.py": "a\n"})
    pid = repo.beside / "pid"
    # The flood ignores signals, and lasts for ever without reaching the limit on output soon.
    flood = f"trap '' INT TERM; yes a.py:1: x | head -c 20000000; echo $$ > {pid}; while :; do echo a.py:1: x; done"
    task = repo.task_file(**{"driver": "command", "command": APPEND, key: ["sh", "-c", flood]})

    with repo.start("run", *task, "--out", repo.out) as process:
        eventually(lambda: pid.exists() and pid.read_text())
        process.terminate()
        stderr = process.communicate()[1]

    assert "Traceback" not in stderr
    result = json.loads((repo.out / "result.json").read_text())
    assert (process.returncode, result["passed"], result["error"]["kind"]) == (130, False, "cancelled")
    assert eventually(lambda: tidy(repo) and is_gone(pid.read_text()))


def test_a_file_past_the_size_limit_fails_unread_and_a_large_binary_is_only_skipped(repo):
    repo.change({"dump.sql": b"x" * (limits.FILE_BYTES + 1), "video.mp4": b"\0" * (limits.FILE_BYTES + 1)})
    assert states(repo.run(driver="command", command=APPEND)) == {"dump.sql": "too_large", "video.mp4": "binary"}


def test_a_file_that_an_edit_blows_up_fails(repo):
    assert states(shell(repo, f"head -c {limits.FILE_BYTES + 1} /dev/zero > a.py")) == {"a.py": "too_large"}


@pytest.mark.parametrize("limit", ["SELECTED_FILES", "SELECTED_BYTES"])
def test_a_selection_past_a_limit_is_refused(repo, monkeypatch, limit):
    repo.change(numbered_files(4))
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(SplitMergeError, match="Narrow `include`"):
        repo.run(honest)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_ended_keeps_its_finished_work_and_leaves_nothing_behind(repo, number):
    repo.change({"a.py": "a\n", "b.py": "b\n", "slow.py": "BEHAVE hang\n"})
    before, agent = repo.fingerprint(), Envelope(repo.beside)
    task = [*repo.task_file(**agent.keys, bucket_files=1), "--cache-dir", repo.cache]

    with repo.start("run", *task, "--out", repo.out) as process:
        eventually(lambda: len(agent.calls) == 3 and len(list(repo.cache.glob("v1/" + "?" * 64))) == 2)
        process.send_signal(number)
        stderr = process.communicate()[1]

    assert "Traceback" not in stderr
    assert eventually(lambda: tidy(repo) and all(is_gone(call["pid"]) for call in agent.calls))
    assert repo.fingerprint() == before
    assert json.loads(repo.cli("plan", *task, "--json").stdout)["cached"] == ["a.py", "b.py"]
    if number == signal.SIGKILL:
        assert not (repo.out / "result.json").exists()
    else:
        result = json.loads((repo.out / "result.json").read_text())
        assert (process.returncode, result["passed"], result["error"]["kind"]) == (130, False, "cancelled")
        assert [file["reason"] or file["state"] for file in result["files"]] == ["edited", "edited", "cancelled"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_at_any_moment_gives_no_false_green_and_leaves_nothing_behind(repo, number):
    repo.change(numbered_files(12))
    repo.write({"uncommitted.py": "x\n"})
    before = repo.fingerprint()
    task = [*repo.task_file(driver="command", command=APPEND, check="true", verify="true"), "--no-cache"]
    for delay in (0, 0.02, 0.05, 0.1, 0.2):
        out = repo.beside / f"out-{delay}"
        with repo.start("run", *task, "--out", out) as process:
            eventually(lambda: not tidy(repo) or process.poll() is not None)
            time.sleep(delay)
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
        assert eventually(lambda: tidy(repo))
        assert repo.fingerprint() == before
        if (out / "result.json").exists() or process.returncode == 0:
            result = json.loads((out / "result.json").read_text())
            assert len(result["files"]) == 13
            assert result["passed"] == (result["error"] is None)
            assert not result["passed"] or {file["state"] for file in result["files"]} == {"edited"}


def test_a_disk_that_fills_up_ends_the_run_red_and_keeps_what_was_finished(repo, monkeypatch):
    repo.change(numbered_files(3))
    reset, room = Workspace.reset, iter([True])

    async def filling(workspace, *arguments):
        if not next(room, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        await reset(workspace, *arguments)

    monkeypatch.setattr(Workspace, "reset", filling)
    result = repo.run(honest, workers=1, bucket_files=1)

    assert sorted(states(result).values()) == ["edited", "system", "system"]
    assert (result.exit_status, "No space left" in result.error.message) == (2, True)


def test_a_result_that_cannot_be_written_is_an_error_and_no_earlier_verdict_stays(repo):
    repo.change(numbered_files(60))
    task = [
        *repo.task_file(driver="command", command=APPEND, workspace="sparse", reuse=True),
        "--cache-dir",
        repo.cache,
    ]
    assert repo.cli("run", *task).status == 0

    done = capped(repo, *task, limit=resource.RLIMIT_FSIZE, most=20_000)

    assert done.returncode == 2
    assert not (repo.out / "result.json").exists()
    assert repo.cli("run", *task).result["subagents"] == []


@pytest.mark.parametrize(
    "write", ["echo x >> a.py", "touch new.txt", "git branch sneaky", "git config core.pager evil"]
)
def test_a_command_that_writes_into_the_checkout_turns_the_gate_red(repo, write):
    result = shell(repo, f"cd {repo.root} && {write}")
    assert (result.passed, result.error.kind) == (False, "checkout_modified")
