"""The log of what a model really read and edited with its tools. `answers.py` checks the model's answer against it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from split_merge.drivers.written_files import Work
from split_merge.model.finding import Lookup

ANSWER_TOOL = "StructuredOutput"
"""The name of the tool that a model calls to give its final answer."""
LOOKUP_TOOLS = ("Read", "Glob", "Grep")
"""The tools that only read. A call of one is a look-up."""
OLD_DIRECTORY = "/old"
"""The virtual directory of the files as they were before the change. It is absolute, so no tracked path can clash."""


class _Read(NamedTuple):
    path: str
    lines: range
    total_lines: int


class ToolLog:
    """Logs the tool calls of one attempt. Both the `claude` and the `api` driver fill it in."""

    def __init__(self) -> None:
        self.root: Path | None = None
        """Where the repository is on disk, if the model's tools read it there."""
        self.old_root: Path | None = None
        """Where the old versions of files are on disk."""
        self.work = Work()
        """The files as a writing job left them, even if it was stopped."""
        self.edited: set[str] = set()
        """The files on which Claude Code's Edit or Write succeeded."""
        self.failed_edits: dict[str, str] = {}
        """By path, each failed edit's error that the model has not seen. The model may think that the edit was made."""
        self.uneditable: dict[str, str] = {}
        """The reason, by path, why no edit of a file can ever succeed."""
        self.cut_off = False
        """The response with the answer ended at the output limit, so more was to follow."""
        self.prompt_lost = False
        """A summary has replaced the conversation, so the model no longer has the files that it was shown."""
        self.lookups: list[Lookup] = []
        self._undelivered_reads: list[_Read] = []
        self._unread_lines: dict[str, set[int]] = {}

    def relative(self, path: str) -> str:
        """Convert a path as a model wrote it to our own tools' form: from the root, or under `/old`."""
        full_path = Path(os.path.normpath(self.root / path if self.root else path))
        if self.root and full_path.is_relative_to(self.root):
            return full_path.relative_to(self.root).as_posix()
        if self.old_root and full_path.is_relative_to(self.old_root):
            return Path(OLD_DIRECTORY, full_path.relative_to(self.old_root)).as_posix()
        return path if full_path.is_absolute() else full_path.as_posix()

    def record_read(self, path: str, first_line: int, count: int, total_lines: int) -> None:
        """Record a Read of `count` lines. They count as read only once the result has gone back to the model."""
        self._undelivered_reads.append(_Read(path, range(first_line, first_line + count), total_lines))

    def record_lookup(self, tool: str, arguments: Mapping[str, object], *, failed: bool) -> None:
        """Record a call of Read, Grep or Glob in a form that can be repeated in another run."""
        portable = dict(arguments)
        glob_argument = "pattern" if tool == "Glob" else "glob"
        for name in ("file_path", "path", glob_argument):
            value = portable.get(name)
            if isinstance(value, str) and value.startswith(("/", "../")):
                portable[name] = self.relative(value)
        self.lookups.append(Lookup(tool=tool, arguments=json.dumps(portable, sort_keys=True), failed=failed))

    def record_failed_edit(self, path: str, why: str) -> None:
        """Record a failed edit. The model may still correct it, once it has seen the error."""
        self.failed_edits.setdefault(path, why)

    def record_uneditable(self, path: str, why: str) -> None:
        """Record that no edit of this file can succeed."""
        self.uneditable[path] = why

    def record_results_delivered(self) -> None:
        """Record that the results of all tool calls so far have gone back to the model."""
        for read in self._undelivered_reads:
            if read.path not in self._unread_lines:
                self._unread_lines[read.path] = set(range(1, read.total_lines + 1))
            self._unread_lines[read.path].difference_update(read.lines)
        self._undelivered_reads.clear()
        self.failed_edits.clear()

    def record_summary(self) -> None:
        """Record that a summary has replaced the conversation."""
        self.prompt_lost = True
        self._undelivered_reads.clear()
        self._unread_lines.clear()

    def read_in_full(self, path: str) -> bool:
        """Whether the model has been sent every line of a file by Read."""
        return self._unread_lines.get(path) == set()
