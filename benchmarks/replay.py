"""What a replay itself costs: 50 changes of a repository of 4,000 files, with reviewers that take no time.

uv run python -m benchmarks.replay
"""

import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.bench import HEADER, Row, machine, module, pull_request, timed
from tests.support.model import Model, answer
from tests.support.repo import Repo

CHANGES, FILES, TARGET, BY_HAND = 50, 4000, 30, 3
SILENT = [sys.executable, "-IS", "-c", "import sys; sys.stdin.read(); print('{\"findings\": []}')"]


def history(scratch: Path) -> Repo:
    paths = [f"package{n // 500}/part{n // 25 % 20}/file{n}.py" for n in range(FILES)]
    repo = pull_request(scratch, "history", {path: module(path, 4000) for path in paths}, {})
    for number in range(CHANGES):
        repo.commit({path: module(path, 4200) for path in paths[number * 3 : number * 3 + 3]})
    return repo


def measure(action: Callable[[], object]) -> tuple[float, str]:
    def processor() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, seconds = processor(), timed(action)
    return seconds, f"{seconds:.1f} s, processor {processor() - before:.1f} s"


def compare(repo: Repo, name: str, env: dict[str, str], **keys: object) -> Row:
    flags = [*repo.task_file(kind="review", concerns=["bugs"], **keys), "--no-cache"]
    commits = repo.git("rev-list", f"--max-count={BY_HAND}", "feature").split()

    def succeed(*arguments: object) -> None:
        if (ran := repo.cli(*arguments, *flags, env=env)).status:
            raise SystemExit(f"It did not pass:\n{ran.stdout}{ran.stderr}")

    def one_by_one() -> None:
        for commit in commits:
            repo.git("switch", "-q", "--detach", commit)
            succeed("run", "--base", "HEAD~1")

    seconds, measured = measure(lambda: succeed("replay", "feature", "--last", CHANGES))
    baseline = f"{BY_HAND} changes by `git switch` and `run`: {measure(one_by_one)[1]}"
    return Row(
        f"{CHANGES} changes of {FILES:,} files, {name}", measured, baseline, f"under {TARGET} s", seconds < TARGET
    )


def main() -> None:
    print(f"One run each, on {machine()}.\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as directory, Model(lambda _: answer(findings=[])) as model:
        repo = history(Path(directory).resolve())
        print(compare(repo, "`api`", model.env, driver="api"), flush=True)
        print(compare(repo, "`envelope` with the whole tree", {}, driver="envelope", command=SILENT, workspace="full"))


if __name__ == "__main__":
    main()
