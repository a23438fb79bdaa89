"""What holds for any mix of faults, checks and pushes."""

import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from split_merge import Result, RunnerError
from tests.support.agents import write_and_report
from tests.support.processes import eventually
from tests.support.repo import Repo, states

BEHAVIOURS = ["honest"] * 6 + ["slips", "hopeless", "lazy", "empties", "gives_up", "crashes", "wordy"]
STEPS = {
    "names": ["sh", "-c", '! grep -Hnf banned "$@"', "-", "{files}"],
    "silent": ["sh", "-c", '! grep -qf banned "$@"', "-", "{files}"],
}
VERIFIES = [["sh", "-c", f"! grep {flag} -f banned src"] for flag in ("-rn", "-rq")]


async def model(assignment):
    """Behaves as each file's first word says, and mends what it is told of unless it is hopeless."""
    contents, left = {}, []
    for path in assignment.paths:
        behaviour, number, *_ = (assignment.workspace / path).read_text().split()
        told = path in assignment.draft or path in (assignment.feedback or "")
        if behaviour == "crashes":
            raise RunnerError("driver_failed", "No.")
        if behaviour == "gives_up":
            left.append(path)
        elif behaviour != "lazy":
            word = {"slips": "good" if told else "BAD", "hopeless": "BAD", "wordy": "good" if told else "WORDY"}
            contents[path] = b"" if behaviour == "empties" else f"{word.get(behaviour, 'good')} {number}\n".encode()
    unchanged = [path for path in assignment.paths if path not in contents and path not in left]
    return write_and_report(assignment, contents, unchanged=unchanged, **({"status": "partial"} if left else {}))


@pytest.mark.parametrize("seed", range(12))
def test_a_cached_run_and_a_fresh_one_reach_the_same_verdict(seed):
    dice = random.Random(seed)
    # Half of the seeds have only faults that can be mended, so that both verdicts occur.
    behaviours = BEHAVIOURS if seed % 2 else ["honest", "slips", "wordy", "lazy"]

    def files(count):
        return {f"src/f{n}.py": f"{dice.choice(behaviours)} {dice.random()}\n" for n in dice.sample(range(6), count)}

    with tempfile.TemporaryDirectory() as directory:
        repo = Repo.create(Path(directory).resolve())
        repo.change(files(5), base={"banned": "BAD\n"})
        for _ in range(3):
            keys = {
                dice.choice(["check", "check", "fix"]): dice.choice([None, *STEPS.values()]),
                "verify": dice.choice([None, *VERIFIES]),
                "bucket_files": dice.choice([2, 40]),
                "include": "src",
            }
            cached, fresh = (repo.run(model, cached=cached, **keys) for cached in (True, False))

            assert cached.passed == fresh.passed
            assert [f.path for f in cached.in_state("failed")] == [f.path for f in fresh.in_state("failed")]
            repo.commit({**files(2), "banned": dice.choice(["BAD\n", "BAD\nWORDY\n", "nothing\n"])})


@pytest.mark.parametrize("seed", range(30))
def test_a_run_with_anything_undone_names_a_failed_subagent_and_a_green_one_never_does(repo, seed):
    dice = random.Random(seed)
    files = {f"src/f{number}.py": f"{dice.choice(BEHAVIOURS)} 1\n" for number in range(3)}
    extras = [{}, {}, {"src/big.py": "honest " + "x" * 3000}, {"src/logo.png": b"\0"}]
    repo.change({**files, **dice.choice(extras)}, base={"banned": "BAD\n"})
    choices = [
        {},
        {"budget": 0},
        {"require": "*.png"},
        {"verify": "false"},
        {"verify": VERIFIES[0]},
        {"check": STEPS["silent"]},
        {"setup": "false"},
        {"verify": ["sh", "-c", f"echo x > {repo.root}/stray"]},
    ]

    result = repo.run(model, bucket_bytes=2900, retries=dice.choice([0, 1]), **dice.choice(choices))

    assert bool(result.failed_subagents) == (not result.passed)
    assert {file.subagent_id for file in result.in_state("failed")} <= set(result.failed_subagents)


def test_ctrl_c_in_the_library_still_writes_the_result(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})
    script = f'test "$1" = b.py && touch {repo.beside}/waiting && sleep 60; echo x >> "$1"'
    keys = {"driver": "command", "command": ["sh", "-c", script, "-", "{files}"], "bucket_files": 1, "workers": 1}
    keys["sandbox"] = False
    # A background job starts with the signal ignored.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    program += f"import split_merge as s; s.run_task(s.Task(**{keys!r}), out={str(repo.out)!r})"

    with subprocess.Popen([sys.executable, "-c", program], cwd=repo.root, env=repo.env, stderr=subprocess.PIPE) as run:
        eventually((repo.beside / "waiting").exists)
        run.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in run.communicate()[1]

    assert states(Result.model_validate_json((repo.out / "result.json").read_text())) == {
        "a.py": "edited",
        "b.py": "cancelled",
    }
