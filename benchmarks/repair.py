"""What a model's mistakes cost: how often each file is handed to a subagent, and how much paid work is kept.

uv run python -m benchmarks.repair [NAME ...] [--baseline PROGRAM]

PROGRAM is another release's `split-merge`, to be measured on the same input. The models are scripted.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.bench import module, pull_request
from benchmarks.sloppy_agent import slips
from tests.support.model import Model, answer, call, claims, together
from tests.support.repo import PROGRAMS, Repo

# The agent counts its calls in a file outside its workspace. These benchmarks time nothing.
UNBOXED = {"sandbox": False}
AGENT = [sys.executable, "-IS", str(Path(__file__).with_name("sloppy_agent.py"))]
Measure = Callable[[Path, Path], tuple[str, str]]
"""From a scratch directory and a `split-merge` to a figure and its limit."""


def run(program: Path, repo: Repo, env: dict[str, str] | None = None, **keys: object) -> dict[str, Any]:
    argv = [program, "run", "--out", repo.out, "--cache-dir", repo.cache, *repo.task_file(**keys, **UNBOXED)]
    done = subprocess.run(argv, cwd=repo.root, env={**repo.env, **(env or {})}, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    return json.loads((repo.out / "result.json").read_text())


def files(count: int, size: int) -> dict[str, bytes]:
    return {path: module(path, size) for path in (f"d{number // 10}/f{number}.py" for number in range(count))}


def handoffs(result: dict[str, Any]) -> Counter[str]:
    return Counter(path for attempt in result["subagents"] for path in attempt["paths"])


def edited(result: dict[str, Any]) -> set[str]:
    return {file["path"] for file in result["files"] if file["state"] == "edited"}


def with_check(script: str) -> Measure:
    def measure(scratch: Path, program: Path) -> tuple[str, str]:
        paths = files(120, 2000)
        repo = pull_request(scratch, "repo", {}, paths)
        command = [*AGENT, str(repo.beside / "home"), "random"]
        result = run(program, repo, driver="envelope", command=command, check=["sh", "-c", script, "-", "{files}"])
        # Even with perfect blame, a file is handed over until the model gets it right.
        least = sum(next(n for n in range(1, 99) if not slips(path, n)) for path in paths)
        verdict = "green" if result["passed"] else f"red, {len(edited(result))} done"
        return f"{handoffs(result).total() / len(paths):.2f}, {verdict}", f"{least / len(paths):.2f}"

    return measure


def with_verify(script: str) -> Measure:
    def measure(scratch: Path, program: Path) -> tuple[str, str]:
        paths = files(110, 2000)
        repo, bad = pull_request(scratch, "repo", {}, paths), list(paths)[4::9]
        command = [*AGENT, str(repo.beside / "home"), "always", *bad]
        result = run(program, repo, driver="envelope", command=command, verify=["sh", "-c", script])
        return str(len(paths.keys() - bad - edited(result))), "0"

    return measure


def coupled(scratch: Path, program: Path) -> tuple[str, str]:
    callers = {f"use{number}.py": b"from lib import old_name\n" for number in range(6)}
    repo = pull_request(scratch, "repo", {}, {"lib.py": b"def old_name(): ...\n", **callers})
    command = [*AGENT, str(repo.beside / "home"), "once", "use3.py"]
    verify = [sys.executable, "-c", "import " + ", ".join(name.removesuffix(".py") for name in callers)]
    result = run(program, repo, driver="envelope", command=command, verify=verify)
    redone = sum(count > 1 for count in handoffs(result).values())
    return f"{len(edited(result))} done, {redone} redone", "7 done, 1 redone"


def over_budget(scratch: Path, program: Path) -> tuple[str, str]:
    """Claude Code edits a file a turn, and each bucket is billed four times what `plan` forecasts for its files."""
    paths = files(400, 8000)
    repo = pull_request(scratch, "repo", {}, paths)
    plan = [program, "plan", "--json", *repo.task_file(budget=10)]
    forecast = json.loads(subprocess.run(plan, cwd=repo.root, env=repo.env, capture_output=True).stdout)["cost_usd"]
    dollars_a_file = 4 * forecast / len(paths)

    def script(talk: Any) -> dict[str, Any]:
        due = [path for path in talk.paths if "# done" not in talk.content(path)]
        if talk.turn >= len(due):
            return answer(files=claims(talk.paths), notes="")
        write = call("Write", file_path=due[talk.turn], content=talk.content(due[talk.turn]) + "# done\n")
        # Sonnet's output costs $10 a million tokens.
        return {**together(write), "usage": {"input_tokens": 0, "output_tokens": round(dollars_a_file * 100_000)}}

    with Model(script) as model:
        first, second = (run(program, repo, model.env, budget=10) for _ in range(2))
    kept = len(edited(first))
    share = kept * dollars_a_file / first["cost_usd"]
    return f"{share:.0%} of ${first['cost_usd']:.2f}; {kept} files, and {len(edited(second))} after a rerun", "100%"


CASES: dict[str, tuple[str, Measure]] = {
    "naming": ("Handoffs a file: 120 files, a `check` that names the file", with_check('! grep -Hn BAD "$@"')),
    "silent": ("The same with a `check` that prints nothing", with_check('! grep -q BAD "$@"')),
    "budget": ("Money in finished files: 400 files at four times the forecast, `budget: 10`", over_budget),
    "verify": ("Good edits lost: 12 bad among 110, `verify` alone", with_verify("! grep -rn BAD d*")),
    "silent-verify": ("The same with a `verify` that prints nothing", with_verify("! grep -rq BAD d*")),
    "coupled": ("A function and its six callers renamed, one typo", coupled),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--baseline", type=Path, metavar="PROGRAM")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - CASES.keys():
        parser.error(f"there is no case called {min(unknown)}")
    print("| Case | Measured | Limit | Baseline |\n|---|---|---|---|")
    for title, measure in (CASES[name] for name in arguments.names or CASES):
        figures = []
        for program in filter(None, [PROGRAMS / "split-merge", arguments.baseline]):
            with tempfile.TemporaryDirectory() as directory:
                figures.append(measure(Path(directory).resolve(), program.absolute()))
        print(f"| {title} | {' | '.join(figures[0])} | {figures[1][0] if arguments.baseline else ''} |", flush=True)


if __name__ == "__main__":
    main()
