"""Measure the harness, each figure beside its baseline. All agents are simulated.

uv run python -m benchmarks.harness [NAME ...] [--picture FILE]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks import overhead, parallel
from benchmarks.bench import HEADER, REPEATS, machine

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        parallel.fifty_files,
        parallel.real_change,
        overhead.large_repository,
        overhead.cached,
        overhead.growth,
        overhead.many_rules,
        overhead.start_up,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--picture", type=Path, help="where real_change is to save the workers' timelines, as SVG")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark called {min(unknown)}")
    print(f"Medians of {REPEATS} on {machine()}.\n\n{HEADER}")
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as directory:
            scratch = Path(directory).resolve()
            for row in BENCHMARKS[name](scratch):
                print(row, flush=True)
            if arguments.picture and (scratch / "timelines.svg").exists():
                shutil.copy(scratch / "timelines.svg", arguments.picture)


if __name__ == "__main__":
    main()
