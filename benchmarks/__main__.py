"""Run every benchmark: `uv run python -m benchmarks`. Each can also be run alone, with options of its own."""

import subprocess
import sys

for name in (
    "planner",
    "harness",
    "replay",
    "repair",
    "bill",
    "findings",
    "model_list",
    "api",
    "sandbox",
    "bucket_sizes",
    "migration",
    "bootstrap",
):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
