"""How fast the `api` driver runs many files, against a scripted model on loopback.

uv run python -m benchmarks.api
"""

import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import HEADER, REPEATS, Row, command, machine, module, pull_request, side_by_side
from tests.support.model import Model, answer, call, claims, together

FILES, WORKERS, SECONDS_A_RESPONSE = 200, 64, 2
TASK = ["--prompt", "Do it.", "--driver", "api", "--no-cache"]


def _path(number: int) -> str:
    return f"package{number // 2500}/part{number // 50 % 50}/file{number}.py"


def many_workers(scratch: Path) -> Iterator[Row]:
    files = {path: module(path, 8000) for path in map(_path, range(FILES))}
    many, one = pull_request(scratch, "many", {}, files), pull_request(scratch, "one", {}, {"a.py": module("a", 8000)})

    def editor(talk):
        edits = (call("Edit", file_path=path, old_string="value_1 =", new_string="first =") for path in talk.paths)
        return together(*edits, answer(files=claims(talk.paths)))

    def slow_editor(talk):
        time.sleep(SECONDS_A_RESPONSE)
        return editor(talk)

    task = [*TASK, "--workers", str(WORKERS)]
    with Model(slow_editor) as slow, Model(editor) as instant:
        megabytes = command(many, task, slow.env).megabytes
        requests = len(slow.heard)
        whole, start_up = side_by_side(
            lambda: command(many, task, slow.env).seconds, lambda: command(one, task, instant.env).seconds
        )
    bound = math.ceil(requests / WORKERS) * SECONDS_A_RESPONSE
    ratio = (whole - start_up) / bound
    yield Row(
        f"{FILES} files of 8 kB edited, {WORKERS} workers, {SECONDS_A_RESPONSE} s a response",
        f"{whole:.2f} s, {ratio:.2f}x without start-up, {megabytes:.0f} MB",
        f"latency of {requests} requests {bound} s; start-up, as one file with no latency, {start_up:.2f} s",
        "at most 1.3x; under 300 MB",
        ratio <= 1.3 and megabytes < 300,
    )


def main() -> None:
    print(f"Medians of {REPEATS} on {machine()}.\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as directory:
        print(*many_workers(Path(directory).resolve()))


if __name__ == "__main__":
    main()
