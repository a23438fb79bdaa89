"""Check a replay's counts on a real Python history, where ruff says what is true and the reviewer's slips are planted.

    uv run python -m benchmarks.replay_truth [REPOSITORY] [--last N]

The rule is ruff's S101, "no assert". The reviewer, which is this file with `--review`, knows nothing of ruff. It misses
every assert on a line whose number divides by three, and wrongly reports every new `import`.
"""

import argparse
import ast
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path


def added_lines(diff: str) -> dict[str, dict[int, str]]:
    added: dict[str, dict[int, str]] = {}
    lines, number = {}, 0
    for text in diff.split("\n"):
        if text.startswith("+++ b/"):
            lines = added.setdefault(text[6:].rstrip("\t"), {})
        elif hunk := re.match(r"@@ \S+ \+(\d+)", text):
            number = int(hunk[1])
        elif text.startswith(("+", " ")) and not text.startswith("+++ /dev/null"):
            lines |= {number: text[1:]} if text[0] == "+" else {}
            number += 1
    return added


def review(envelope: dict) -> dict:
    if envelope["role"] == "judge":
        return {"rulings": [{"id": one["id"], "keep": True, "reason": "So."} for one in envelope["candidates"]]}
    findings = []
    for path, lines in added_lines(envelope["diff"]).items():
        asserts = {node.lineno for node in ast.walk(ast.parse(Path(path).read_bytes())) if isinstance(node, ast.Assert)}
        findings += [
            {"path": path, "line": number, "quote": text, "severity": "high", "message": "An assert."}
            for number, text in lines.items()
            if (number in asserts and number % 3) or text.startswith("import ")
        ]
    return {"findings": findings}


def label(repository: Path, commit: str, counts: Counter[str]) -> dict:
    """Make a commit's case from what ruff says, and add to `counts` what the reviewer should score on it."""

    def output(*argv: str, stdin: str = "") -> str:
        return subprocess.run(argv, cwd=repository, input=stdin, capture_output=True, text=True, check=True).stdout

    expect, alarms = [], 0
    for path, lines in added_lines(output("git", "diff", f"{commit}~1", commit, "--", "*.py")).items():
        ruff = ("ruff", "check", "--isolated", "--ignore-noqa", "--exit-zero", "--select=S101", "--output-format=json")
        errors = json.loads(output(sys.executable, "-Pm", *ruff, "-", stdin=output("git", "show", f"{commit}:{path}")))
        expect += [{"path": path, "line": row} for error in errors if (row := error["location"]["row"]) in lines]
        alarms += sum(text.startswith("import ") for text in lines.values())
    found = sum(one["line"] % 3 > 0 for one in expect)
    counts.update(expected=len(expect), found=found, blocked=found, unexpected=alarms)
    counts.update(clean=int(not expect), clean_blocked=int(bool(alarms and not expect)))
    return {"base": f"{commit}~1", "head": commit, "expect": expect}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", type=Path, nargs="?", default=Path())
    parser.add_argument("--last", type=int, default=50)
    parser.add_argument("--review", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.review:
        return print(json.dumps(review(json.load(sys.stdin))))

    listing = ["git", "rev-list", "--first-parent", "--min-parents=1", f"--max-count={arguments.last}", "HEAD"]
    planted: Counter[str] = Counter()
    commits = subprocess.check_output(listing, cwd=arguments.repository, text=True).split()
    task = {"kind": "review", "prompt": "No assert.", "concerns": ["asserts"], "include": "*.py", "driver": "envelope"}
    with tempfile.TemporaryDirectory() as directory:
        cases, config = Path(directory, "cases.jsonl"), Path(directory, "task.yml")
        cases.write_text("\n".join(json.dumps(label(arguments.repository, commit, planted)) for commit in commits))
        config.write_text(json.dumps({**task, "command": [sys.executable, "-IS", __file__, "--review"]}))
        flags = ["--cases", cases, "--config", config, "--out", directory, "--no-cache", "--json"]
        argv = [sys.executable, "-Pm", "split_merge", "replay", *flags]
        ran = subprocess.run(argv, cwd=arguments.repository, capture_output=True, text=True)
    counted = json.loads(ran.stdout)["score"] if ran.stdout else ran.stderr
    print(f"Planted: {dict(planted)}\nCounted: {counted}")
    sys.exit(counted != planted)


if __name__ == "__main__":
    main()
