"""Measure the planner beside two simpler ones.

    uv run python -m benchmarks.planner [SOURCE ...]

A source is a git repository, whose first-parent changes of 20 or more text files are planned, or a JSONL file with one
change a line: {"files": {"path": bytes, ...}}. With no source, the changes are synthetic.
"""

import argparse
import heapq
import json
import math
import random
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from posixpath import dirname

from split_merge.model.files import FILE_OVERHEAD
from split_merge.plan.split import split_plan

Weights = Mapping[str, float]
Plan = list[list[str]]

MIN_FILES = 20
MAX_FILES = 40


def by_directory(weights: Weights, workers: int) -> Plan:
    """Baseline: keep each directory whole, and balance the number of files."""
    directories = defaultdict(list)
    for path in sorted(weights):
        directories[dirname(path)].append(path)
    return _spread(directories.values(), len, workers)


def by_file(weights: Weights, workers: int) -> Plan:
    """Baseline: balance weight, and ignore directories."""
    return _spread(([path] for path in sorted(weights)), lambda paths: weights[paths[0]], workers)


def by_split_plan(weights: Weights, workers: int, max_files: int | None = None) -> Plan:
    return [list(bucket.paths) for bucket in split_plan(weights, workers, weights, max_files=max_files)]


def _spread(lots: Iterable[list[str]], size: Callable[[list[str]], float], workers: int) -> Plan:
    plan: Plan = [[] for _ in range(workers)]
    loads = [(0.0, worker) for worker in range(workers)]
    for lot in sorted(lots, key=size, reverse=True):
        load, worker = loads[0]
        plan[worker] += lot
        heapq.heapreplace(loads, (load + size(lot), worker))
    return [sorted(paths) for paths in plan if paths]


PLANNERS: dict[str, Callable[[Weights, int], Plan]] = {
    "whole directories, by file count": by_directory,
    "single files, by weight": by_file,
    "`split_plan`": by_split_plan,
    f"`split_plan`, `max_files={MAX_FILES}`": lambda weights, workers: by_split_plan(weights, workers, MAX_FILES),
}


def over_bound(plan: Plan, weights: Weights, workers: int) -> float:
    """The busiest worker's load over the lower bound, when buckets start heaviest first."""
    loads = [0.0] * workers
    for weight in sorted((sum(weights[path] for path in paths) for paths in plan), reverse=True):
        heapq.heapreplace(loads, loads[0] + weight)
    return max(loads) / max(*weights.values(), sum(weights.values()) / workers)


def extra_pieces(plan: Plan) -> int:
    directories = [set(map(dirname, paths)) for paths in plan]
    return sum(map(len, directories)) - len(set().union(*directories))


def read_changes(source: Path) -> list[Weights]:
    if source.is_dir():
        changes = list(_history(source))
    else:
        changes = [json.loads(line)["files"] for line in source.read_bytes().splitlines() if line.strip()]
    return [{path: size + FILE_OVERHEAD for path, size in change.items()} for change in changes if change]


def _history(repository: Path) -> Iterator[dict[str, int]]:
    def git(*arguments: str, stdin: str = "") -> str:
        command = ["git", "-C", str(repository), *arguments]
        return subprocess.check_output(command, input=stdin, encoding="utf-8", errors="surrogateescape")

    diff = ["--first-parent", "--diff-merges=first-parent", "--no-renames", "--diff-filter=AM", "--no-abbrev", "-z"]
    # Counting lines is the slow part, and only it tells text from binary, so it is kept for the large changes.
    for entry in git("log", "--format=%x01%H", "--raw", *diff).split("\x01")[1:]:
        commit, *fields = entry.split("\0")
        entries = zip(map(str.split, fields[::2]), fields[1::2], strict=False)
        blobs = {path: blob for (_, mode, _, blob, _), path in entries if mode.startswith("100")}
        if len(blobs) < MIN_FILES:
            continue
        counts = git("show", "--format=", "--numstat", *diff, commit).split("\0")
        binary = {line.removeprefix("-\t-\t") for line in counts if line.startswith("-\t-\t")}
        text = {path: blob for path, blob in blobs.items() if path not in binary}
        if len(text) >= MIN_FILES:
            sizes = git("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(text.values())).split()
            yield dict(zip(text, map(int, sizes), strict=True))


def synthetic_changes() -> list[Weights]:
    """Like real changes, these are mostly small and crowd into a few directories."""
    rng = random.Random(0)

    def path(number: int) -> str:
        directory = int(rng.paretovariate(0.7))
        return f"package{directory % 3}/directory{directory}/{number}.py"

    sizes = [min(int(MIN_FILES * rng.paretovariate(1.8)), 1000) for _ in range(300)]
    return [{path(number): _random_weight(rng) for number in range(size)} for size in sizes]


def _random_weight(rng: random.Random) -> int:
    return int(rng.lognormvariate(8.3, 1.1)) + FILE_OVERHEAD


def print_quality(sources: Mapping[str, list[Weights]], workers: int) -> None:
    print(f"The busiest of {workers} workers over the lower bound, and directory pieces beyond one a directory.\n")
    print("| source | changes | planner | median | 95th percentile | extra pieces, mean |")
    print("|---|--:|---|--:|--:|--:|")
    for source, changes in sources.items():
        for name, planner in PLANNERS.items():
            plans = [planner(weights, workers) for weights in changes]
            ratios = sorted(over_bound(plan, weights, workers) for plan, weights in zip(plans, changes, strict=True))
            median, p95 = statistics.median(ratios), ratios[math.ceil(0.95 * len(ratios)) - 1]
            pieces = statistics.mean(map(extra_pieces, plans))
            print(f"| {source} | {len(changes)} | {name} | {median:.4f} | {p95:.4f} | {pieces:.3f} |")


def print_scaling(workers: int) -> None:
    layouts: dict[str, Callable[[int], str]] = {
        "25 files a directory": lambda number: f"package{number // 500}/directory{number // 25}/{number}.py",
        "one directory": lambda number: f"directory/{number}.py",
        "one file a directory": lambda number: f"package{number // 500}/directory{number}/file.py",
    }
    print("\nProcessor seconds for `split_plan` on synthetic files, best of three.\n")
    print("| layout | `max_files` | 1,000 files | 10,000 files | 100,000 files |")
    print("|---|--:|--:|--:|--:|")
    rng = random.Random(0)
    for name, path in layouts.items():
        changes = [{path(number): _random_weight(rng) for number in range(size)} for size in (1000, 10_000, 100_000)]
        for max_files in (None, MAX_FILES):
            seconds = [min(_seconds(weights, workers, max_files) for _ in range(3)) for weights in changes]
            print(f"| {name} | {max_files or 'none'} |", *(f"{value:.3f} |" for value in seconds))


def _seconds(weights: Weights, workers: int, max_files: int | None) -> float:
    start = time.process_time()
    split_plan(weights, workers, weights, max_files=max_files)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", metavar="SOURCE", nargs="*", type=Path)
    parser.add_argument("--workers", type=int, default=10)
    arguments = parser.parse_args()

    sources = {}
    for source in arguments.sources:
        try:
            sources[str(source)] = read_changes(source)
        except (OSError, ValueError, KeyError, subprocess.CalledProcessError) as error:
            parser.error(f"cannot read {source} as a git repository or a JSONL file of changes: {error}")
        if not sources[str(source)]:
            parser.error(f"{source} has no change of {MIN_FILES} or more text files")
    if not sources:
        print("No source was given, so these changes are synthetic (seeded). Name a git repository for real ones.\n")
        sources["synthetic"] = synthetic_changes()
    print_quality(sources, arguments.workers)
    print_scaling(arguments.workers)


if __name__ == "__main__":
    main()
