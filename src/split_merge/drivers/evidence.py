"""What a model really saw and did with its tools. Its answer is held against this."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from split_merge.model.finding import Lookup

ANSWER = "StructuredOutput"
"""The tool with which a model answers."""
LOOKING = ("Read", "Glob", "Grep")


class Evidence:
    def __init__(self, roots: Iterable[Path] = ()) -> None:
        """`roots` are the workspace, first, and any other place where the same files can be read."""
        self.failed_edits: dict[str, str] = {}
        """Why an edit failed that the model has not heard of, by path. Its answer takes that edit for done."""
        self.misplaced: dict[str, str] = {}
        """What to tell the next attempt of a file that this one tried to edit in the wrong place."""
        self.refused: dict[str, str] = {}
        """Why a file can never be edited."""
        self.cut_off = False
        """The response with the answer ended at the output limit, so more was to follow."""
        self.prompt_lost = False
        self.lookups: list[Lookup] = []
        self._roots = list(roots)
        self._reads: list[tuple[str, range, int]] = []
        self._unread: dict[str, set[int]] = {}

    def relative(self, path: str) -> str:
        """A path as a model wrote it, made relative to the repository if it lies there."""
        full = Path(os.path.normpath(Path(*self._roots[:1], path)))
        inside = (full.relative_to(root) for root in self._roots if full.is_relative_to(root))
        return next(inside, Path(path) if full.is_absolute() else full).as_posix()

    def saw(self, path: str, first_line: int, count: int, total_lines: int) -> None:
        """Record a Read. It counts once `results_seen` says that the model got it."""
        self._reads.append((path, range(first_line, first_line + count), total_lines))

    def looked_up(self, tool: str, arguments: Mapping[str, object], *, failed: bool) -> None:
        """Record a call of Read, Grep or Glob in a form that can be made again in another workspace."""
        paths = ("file_path", "path", "pattern" if tool == "Glob" else "glob")
        portable = {k: self.relative(str(v)) if k in paths and str(v)[:1] == "/" else v for k, v in arguments.items()}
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
        """Record that a summary has replaced the conversation, so the model no longer has the files before it."""
        self.prompt_lost = True
        self._reads.clear()
        self._unread.clear()

    def read_in_full(self, path: str) -> bool:
        return self._unread.get(path) == set()
