"""Stand-ins for subagents: the envelope program, and drivers that run in the test's own process."""

import hashlib
import json
import sys
from pathlib import Path

DONE = b"# done\n"
APPEND = ["sh", "-c", 'for file; do echo "# done" >> "$file"; done', "-", "{files}"]
"""A codemod for the `command` driver."""


class Envelope:
    """`envelope_agent.py`: the keys that make a task use it, and the calls that it got."""

    def __init__(self, directory):
        self._log = directory / "calls.jsonl"
        program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("envelope_agent.py")), str(self._log)]
        self.keys = {"driver": "envelope", "command": program, "sandbox": False}

    @property
    def calls(self):
        lines = self._log.read_text().splitlines(keepends=True) if self._log.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def forget(self):
        self._log.unlink(missing_ok=True)


def write_and_report(assignment, contents, **fields):
    """Write `contents` (bytes by path, None to delete) in the workspace, and report exactly that."""
    edits = []
    for path, content in contents.items():
        file = assignment.workspace / path
        if content is None:
            file.unlink()
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        digest = None if content is None else hashlib.sha256(content).hexdigest()
        edits.append({"path": path, "line_start": 1, "line_end": 1, "sha256": digest})
    return {"subagent_id": assignment.subagent_id, "status": "ok" if edits else "unchanged", "edits": edits, **fields}


def append_done(assignment, paths=None, **fields):
    chosen = assignment.paths if paths is None else paths
    return write_and_report(assignment, {p: (assignment.workspace / p).read_bytes() + DONE for p in chosen}, **fields)


async def honest(assignment):
    return append_done(assignment)


def writing(contents):
    """A driver that gives those of `contents` that it owns these bytes."""

    async def driver(assignment):
        owned = (*assignment.paths, *assignment.companions)
        return write_and_report(assignment, {path: content for path, content in contents.items() if path in owned})

    return driver


def numbered_files(count, directories=10):
    """Files of equal size, spread evenly over directories."""
    return {f"d{number % directories}/f{number:02}.py": f"value = {number:04}\n" for number in range(count)}
