"""Measure the processor time of a review with many like findings in one file, beside the second release.

uv run python -m benchmarks.findings
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import HEADER, Row, pull_request
from tests.support.repo import PROJECT

RELEASED, FEW, MANY = "8038074", 200, 2000
LINE = "value = eval(text)"
REVIEWER = f"""
import json, sys
given = json.load(sys.stdin)
lines = range(1, given.get("diff", "").count({LINE!r}) + 1)
found = [dict(path="a.py", line=line, quote={LINE!r}, severity="low", message="It runs input.") for line in lines]
print(json.dumps(dict(findings=found)))
"""


def seconds(scratch: Path, source: Path, count: int) -> float:
    repo = pull_request(Path(tempfile.mkdtemp(dir=scratch)), "findings", {}, {"a.py": f"{LINE}\n".encode() * count})
    command = [sys.executable, "-IS", "-c", REVIEWER]
    # Each release runs with its own default.
    sandbox = "online" if source == PROJECT / "src" else False
    keys = {"kind": "review", "driver": "envelope", "concerns": ["Bugs."], "judge": False}
    task = repo.task_file(command=command, sandbox=sandbox, **keys)
    argv = [sys.executable, "-m", "split_merge", "run", "--no-cache", "--out", repo.out, *task]
    before = os.times()
    subprocess.run(argv, cwd=repo.root, env={**repo.env, "PYTHONPATH": str(source)}, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory).resolve()
        archive = subprocess.run(["git", "archive", RELEASED, "src"], cwd=PROJECT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
        now, then = ([seconds(scratch, root / "src", count) for count in (FEW, MANY)] for root in (PROJECT, scratch))
    measured, baseline = (f"{few:.1f} s and {many:.1f} s" for few, many in (now, then))
    work, target = f"{FEW} and {MANY:,} like findings", f"under {MANY // FEW} times"
    print(HEADER, Row(work, measured, f"{RELEASED}: {baseline}", target, now[1] < now[0] * MANY / FEW), sep="\n")


if __name__ == "__main__":
    main()
