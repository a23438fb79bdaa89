"""Measure the modelled bill of an edit by the size of its buckets. The default of `bucket-files` follows from this.

    uv run python -m benchmarks.bucket_sizes

One scripted model makes all its edits in one response, as the editor is told to. The other takes a turn for each file.
"""

import tempfile
from pathlib import Path

from benchmarks import billed

FILES = 40
SIZES = (1, 2, 4, 8, 20, 40)


def main() -> None:
    print(f"Cents for a file of 8 kB, and in brackets the bytes sent for a byte of it, over {FILES} files.\n")
    print(f"| Files in a bucket | {' | '.join(map(str, SIZES))} |\n|---|{'--:|' * len(SIZES)}")
    with tempfile.TemporaryDirectory() as directory:
        repo = billed.modules(Path(directory).resolve(), FILES)
        source = sum(len(repo.read(path)) for path in repo.git("ls-files").split())
        for driver in ("api", "claude"):
            for habit, turn_a_file in (("one response", False), ("a turn for each file", True)):
                script = billed.editor(set(), turn_a_file=turn_a_file)
                keys = {"prompt": "Rename the values.", "driver": driver, "workers": 1}
                bills = (billed.billed_run(repo, script, bucket_files=size, **keys) for size in SIZES)
                cells = (f"{100 * bill.dollars / FILES:.2f} ({bill.sent / source:.1f})" for bill in bills)
                print(f"| `{driver}`, {habit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
