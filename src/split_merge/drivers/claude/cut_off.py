"""Making the edits that Claude Code left undone.

When a response crosses the allowance, Claude Code exits at once, with most of that response's edits not made. They
have been paid for, and asking again would pay for them twice.
"""

import contextlib
import glob
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from split_merge.drivers.base import Assignment
from split_merge.drivers.claude.calls import Call, Calls
from split_merge.drivers.text import ToolError, replace_text


def finish_edits(calls: Calls, assignment: Assignment, tools: Collection[str]) -> None:
    """Make the edits of the last response that have no result. One that cannot be made for sure counts as failed."""
    before = {source.path: source.content if source.blob else None for u in assignment.units for source in u.sources}
    before |= assignment.draft
    for path in dict.fromkeys(call.path for call in calls.latest if call.writes and call.succeeded is None):
        edits = [call for call in calls.all if call.path == path and call.writes and call.succeeded is not False]
        if path in before:
            _remove_leftovers(assignment.workspace / path)
        allowed = path in before and all(edit.in_workspace and edit.tool in tools for edit in edits)
        if not (allowed and _finish(assignment.workspace, path, before[path], edits)):
            calls.evidence.edit_failed(path, "Claude Code stopped before it had made it.")


def _remove_leftovers(file: Path) -> None:
    """Claude Code writes a file under another name first, and may have exited before renaming it."""
    for leftover in file.parent.glob(f"{glob.escape(file.name)}.tmp.[0-9]*.{'[0-9a-f]' * 12}"):
        leftover.unlink()


def _finish(workspace: Path, path: str, before: bytes | None, edits: Sequence[Call]) -> bool:
    # Every name that Claude Code protects starts with a dot, and it must not be got round.
    if "/." in f"/{path}" or path.endswith(".ipynb"):
        return False
    file = workspace / path
    with contextlib.suppress(ToolError, OSError, ValueError, KeyError, TypeError, AttributeError):
        states = [before, *_states(before, edits)]
        if (file.read_bytes() if file.exists() else None) in states:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(states[-1] or b"")
            return True
    return False


def _states(before: bytes | None, edits: Sequence[Call]) -> Iterator[bytes]:
    """The file after each edit. Raises `ToolError` at one that does not apply exactly."""
    content = before or b""
    for edit in edits:
        given = edit.arguments
        if edit.tool == "Write":
            content = given["content"].encode()
        else:
            everywhere = given.get("replace_all") is True
            content = replace_text(content, given["old_string"], given["new_string"], everywhere=everywhere)
        yield content
