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
    """Yield each guard's line and condition, with a version of the source in which that guard never fires."""
    tree = ast.parse(source)
    guards = [node for node in ast.walk(tree) if isinstance(node, ast.If) and any(map(_is_refusal, node.body))]
    for guard in sorted(guards, key=lambda guard: guard.lineno):
        condition = guard.test
        # The condition still runs, since it may bind a name that is used further down.
        guard.test = ast.BoolOp(ast.And(), [condition, ast.Constant(False)])
        yield guard.lineno, ast.unparse(condition), ast.unparse(tree)
        guard.test = condition


def _is_refusal(statement: ast.stmt) -> bool:
    """Whether the statement raises, leaves early or makes a `Problem`. Statements nested in it do not count."""
    if isinstance(statement, ast.Raise | ast.Return | ast.Continue):
        return True
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return not hasattr(statement, "body") and any(ast.unparse(call.func) == "Problem" for call in calls)


def survivors(project: Path, places: Sequence[str], tests: Sequence[str]) -> list[str]:
    """Return the guards whose loss no test noticed. This rewrites the project's files, and puts them back."""
    if failure := _first_failure(project, tests):
        sys.exit(f"The tests fail with every guard in place: {failure}")
    unnoticed = []
    tried = 0
    for place in places:
        name, _, wanted_line = place.partition(":")
        for path in sorted((project / name).rglob("*.py")) or [project / name]:
            source = path.read_text()
            for line, condition, mutant in mutants(source):
                if wanted_line not in ("", str(line)):
                    continue
                path.write_text(mutant)
                failure = _first_failure(project, tests)
                path.write_text(source)
                guard = f"{path.relative_to(project)}:{line}"
                print(f"{guard}: if {condition}\n    {failure or 'SURVIVED'}", flush=True)
                if not failure:
                    unnoticed.append(guard)
                tried += 1
    if not tried:
        sys.exit(f"There is no guard in {', '.join(places)}.")
    return unnoticed


def _first_failure(project: Path, tests: Sequence[str]) -> str | None:
    # Write no bytecode: Python would reuse it for another mutant of the same size, written in the same second.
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
