"""What a model really saw and did with its tools. Its answer is held against this."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from split_merge.drivers.disk import Work
from split_merge.model.finding import Lookup

ANSWER = "StructuredOutput"
"""The tool with which a model answers."""
LOOKING = ("Read", "Glob", "Grep")
OLD = "/old"
"""Where our tools, and the records of look-ups, have the old versions of files. No path of a repository is absolute."""


class Evidence:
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
        """Why an edit failed that the model has not heard of, by path. Its answer takes that edit for done."""
        self.refused: dict[str, str] = {}
        """Why a file can never be edited."""
        self.cut_off = False
        """The response with the answer ended at the output limit, so more was to follow."""
        self.prompt_lost = False
        """A summary has replaced the conversation, so the model no longer has the files that it was shown."""
        self.lookups: list[Lookup] = []
        self._reads: list[tuple[str, range, int]] = []
        self._unread: dict[str, set[int]] = {}

    def relative(self, path: str) -> str:
        """A path as our own tools name it, given the path as a model wrote it."""
        full = Path(os.path.normpath(self.root / path if self.root else path))
        if self.root and full.is_relative_to(self.root):
            return full.relative_to(self.root).as_posix()
        if self.old_root and full.is_relative_to(self.old_root):
            return Path(OLD, full.relative_to(self.old_root)).as_posix()
        return path if full.is_absolute() else full.as_posix()

    def saw(self, path: str, first_line: int, count: int, total_lines: int) -> None:
        """Record a Read. It counts once `results_seen` says that the model got it."""
        self._reads.append((path, range(first_line, first_line + count), total_lines))

    def looked_up(self, tool: str, arguments: Mapping[str, object], *, failed: bool) -> None:
        """Record a call of Read, Grep or Glob in a form that can be repeated in another run."""
        portable = dict(arguments)
        for name in ("file_path", "path", "pattern" if tool == "Glob" else "glob"):
            value = portable.get(name)
            if isinstance(value, str) and value.startswith(("/", "../")):
                portable[name] = self.relative(value)
        self.lookups.append(Lookup(tool=tool, arguments=json.dumps(portable, sort_keys=True), failed=failed))

    def edit_failed(self, path: str, why: str) -> None:
        self.failed_edits.setdefault(path, why)

    def refuse(self, path: str, why: str) -> None:
        self.refused[path] = why

    def results_seen(self) -> None:
        """Record that the results of all tool calls so far have gone back to the model."""
        for path, lines, total in self._reads:
            self._unread.setdefault(path, set(range(1, total + 1))).difference_update(lines)
        self._reads.clear()
        self.failed_edits.clear()

    def forget(self) -> None:
        """Record that a summary has replaced the conversation."""
        self.prompt_lost = True
        self._reads.clear()
        self._unread.clear()

    def read_in_full(self, path: str) -> bool:
        return self._unread.get(path) == set()
