"""The one set of options that the CLI, the action, the MCP server and `run_task` fill in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from split_merge.drivers.base import Driver
from split_merge.git.repo import Selector
from split_merge.model.errors import SplitMergeError
from split_merge.model.finding import Memory
from split_merge.model.shard import Shard
from split_merge.model.task import Task
from split_merge.run.invocation import Invocation
from split_merge.task.load import TaskSource


@dataclass(frozen=True)
class Options(Invocation):
    """What to run, on which files, and where its work goes. Relative paths start at `directory`."""

    task: Task | None = None
    """A whole task, in place of `config` and `keys`."""
    config: Path | None = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Task keys that override the file's, as a user spelled them."""
    paths: Sequence[Path] = ()
    base: str | None = None
    everything: bool = False
    staged: bool = field(default=False, kw_only=True)
    cache: bool = True
    cache_dir: Path | None = None
    out: Path | None = None
    resume: Path | None = None
    shard: Shard | None = None
    memory: Memory | None = None
    """What the last review of this change found."""
    driver: Driver | None = None
    """A library user's own, in place of the one that the task names."""

    @property
    def source(self) -> TaskSource:
        return TaskSource(self.task, self.config and self.directory / self.config, self.keys)

    @property
    def selector(self) -> Selector:
        return Selector([self.directory / path for path in self.paths], self.base, self.everything, self.staged)

    @property
    def cache_folder(self) -> Path | None:
        if self.cache_dir and not self.cache:
            raise SplitMergeError("--cache-dir and --no-cache contradict each other. Give one.")
        return self.directory / (self.cache_dir or user_cache_path("split-merge")) if self.cache else None

    @property
    def folder(self) -> Path | None:
        return self.out and self.directory / self.out
