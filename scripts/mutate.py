"""Show that the tests bite: disable each verification in turn, in a copy of the project, and see a test fail.

uv run python -m scripts.mutate [WORD]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.mutations import MUTATIONS, Mutation

PROJECT = Path(__file__).parents[1]


def main() -> None:
    survivors = []
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory) / "project"
        shutil.copytree(PROJECT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        subprocess.run(["uv", "sync", "--frozen", "--quiet"], cwd=copy, check=True)
        for mutation in (one for one in MUTATIONS if "".join(sys.argv[1:]) in one.name):
            failure = _first_failure(mutation, copy)
            print(f"{mutation.name:<24}{failure or 'SURVIVED'}", flush=True)
            survivors += [] if failure else [mutation.name]
    sys.exit(f"No test noticed: {', '.join(survivors)}" if survivors else 0)


def _first_failure(mutation: Mutation, copy: Path) -> str | None:
    path = copy / "src/split_merge" / mutation.file
    source = path.read_text()
    if source.count(mutation.code) != 1:
        sys.exit(f"{mutation.name}: {mutation.file} no longer holds {mutation.code!r} exactly once.")
    _write(path, source.replace(mutation.code, mutation.broken))
    file, _, test = mutation.tests.partition("::")
    pytest = [copy / ".venv/bin/python", "-m", "pytest", "-x", "-n0", "--tb=no", f"tests/{file}", "-k", test]
    output = subprocess.run(pytest, cwd=copy, capture_output=True, text=True).stdout
    _write(path, source)
    return next((line.split()[1] for line in output.splitlines() if line.startswith("FAILED ")), None)


def _write(path: Path, source: str) -> None:
    path.write_text(source)
    # Python takes bytecode for current if size and second agree.
    shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)


if __name__ == "__main__":
    main()
