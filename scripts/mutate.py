"""Show that the tests bite: disable each guard in turn, in a copy of the project, and see a test fail.

    uv run python -m scripts.mutate SOURCE[:LINE]... [-- PYTEST ARGUMENTS]

A guard is an `if` whose body raises, leaves early or makes a `Problem`. Guards are found in the syntax tree of the
given files and folders, so there is no list to keep up. Name the tests that should notice, or all are run for each
guard. One that survives lacks a test, or only saves time.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

PROJECT = Path(__file__).parents[1]
_SECONDS = 1800


def mutants(source: str) -> Iterator[tuple[int, str, str]]:
    """Each guard's line and condition, and the source in which that guard never fires."""
    tree = ast.parse(source)
    guards = [node for node in ast.walk(tree) if isinstance(node, ast.If) and any(map(_objects, node.body))]
    for guard in sorted(guards, key=lambda guard: guard.lineno):
        condition = guard.test
        # The condition still runs, since it may bind a name that is used further down.
        guard.test = ast.BoolOp(ast.And(), [condition, ast.Constant(False)])
        yield guard.lineno, ast.unparse(condition), ast.unparse(tree)
        guard.test = condition


def _objects(statement: ast.stmt) -> bool:
    """Whether this very statement, and not one nested in it, raises, leaves or makes a `Problem`."""
    if isinstance(statement, ast.Raise | ast.Return | ast.Continue):
        return True
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return not hasattr(statement, "body") and any(ast.unparse(call.func) == "Problem" for call in calls)


def survivors(project: Path, places: Sequence[str], tests: Sequence[str]) -> list[str]:
    """The guards whose loss no test noticed. This rewrites the project's files, and puts them back."""
    if failure := _first_failure(project, tests):
        sys.exit(f"The tests fail with every guard in place: {failure}")
    found, tried = [], 0
    for name, _, only in (place.partition(":") for place in places):
        for path in sorted((project / name).rglob("*.py")) or [project / name]:
            source = path.read_text()
            for line, condition, mutant in mutants(source):
                if only in ("", str(line)):
                    path.write_text(mutant)
                    failure, place = _first_failure(project, tests), f"{path.relative_to(project)}:{line}"
                    path.write_text(source)
                    print(f"{place}: if {condition}\n    {failure or 'SURVIVED'}", flush=True)
                    found += [] if failure else [place]
                    tried += 1
    if not tried:
        sys.exit(f"There is no guard in {', '.join(places)}.")
    return found


def _first_failure(project: Path, tests: Sequence[str]) -> str | None:
    # Python takes bytecode for current if size and second agree, so none is written.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    python = project / ".venv/bin/python"
    try:
        ran = subprocess.run(
            [python, "-m", "pytest", "-x", "--tb=no", "-rfE", *tests],
            cwd=project,
            env=env,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return "The tests hang."
    failures = (line.split()[1] for line in ran.stdout.splitlines() if line.startswith(("FAILED ", "ERROR ")))
    return next(failures, ran.stderr or ran.stdout) if ran.returncode else None


def main() -> None:
    arguments = sys.argv[1:]
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    if not (places := arguments[:cut]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory) / "project"
        shutil.copytree(
            PROJECT, copy, ignore=shutil.ignore_patterns(".venv", ".tools", ".git", "__pycache__", ".*_cache")
        )
        subprocess.run(["uv", "sync", "--frozen", "--quiet"], cwd=copy, check=True)
        missed = survivors(copy, [os.path.relpath(place, PROJECT) for place in places], arguments[cut + 1 :])
    sys.exit(f"No test noticed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
