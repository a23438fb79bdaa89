"""The one set of options that the CLI, the action, the MCP server and `run_task` fill in."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from split_merge.drivers.assignment import Driver
from split_merge.git.command import Git
from split_merge.git.repo import Selector
from split_merge.git.store import Login
from split_merge.github.job import Job
from split_merge.github.runner import in_workflow
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Subscriber
from split_merge.model.record import Discussion
from split_merge.model.shard import Shard
from split_merge.model.task import Task
from split_merge.model.trigger import Trigger
from split_merge.process.environment import Environment
from split_merge.process.policy import Grant
from split_merge.render.progress import log_view, warnings_view
from split_merge.task.load import TaskSource


@dataclass(frozen=True)
class Options:
    """What to run, on which files, and where its work goes. Relative paths start at `directory`."""

    environ: Mapping[str, str] = field(repr=False)
    directory: Path = field(default_factory=Path.cwd)
    follows_event: bool = field(default=True, kw_only=True)
    """Whether a GitHub job's event, if there is one, decides what to work on."""
    task: Task | None = None
    """A whole task, in place of `config` and `keys`."""
    config: Path | None = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Task keys that override the file's, as a user spelled them."""
    paths: Sequence[Path] = ()
    base: str | None = None
    everything: bool = False
    """Whether to select the whole repository, as `--all` does."""
    staged: bool = field(default=False, kw_only=True)
    quiet: bool = field(default=False, kw_only=True)
    """Whether progress is left out, as in a git hook. Warnings are still shown."""
    may_ask: bool = field(default=False, kw_only=True)
    """Whether the user may be asked a question on the terminal."""
    grant: Grant | None = field(default=None, kw_only=True)
    """What the task's commands are allowed, if the task came from a result folder and so is not trusted."""
    cache: bool = True
    cache_dir: Path | None = None
    out: Path | None = None
    resume: Path | None = None
    shard: Shard | None = None
    discussion: Discussion = field(default_factory=Discussion, kw_only=True)
    """For a review: the findings of the pull request's last review, and people's replies to them."""
    driver: Driver | None = None
    """A library user's own driver, which replaces the driver that the task names."""

    @cached_property
    def environment(self) -> Environment:
        return Environment(self.environ)

    @cached_property
    def job(self) -> Job | None:
        return Job.from_environ(self.environ) if self.follows_event else None

    @cached_property
    def trigger(self) -> Trigger | None:
        if not self.job:
            return None
        from split_merge.github.event import read_trigger

        return read_trigger(self.job)

    @property
    def login(self) -> Login | None:
        return Login(self.job.server_url, self.job.token) if self.job and self.job.token else None

    @property
    def git(self) -> Git:
        return Git(self.directory, self.environment.for_git())

    @contextlib.contextmanager
    def progress(self) -> Iterator[Subscriber]:
        """Open the view of the run's progress that suits standard error: a live view, plain lines, or only warnings."""
        if self.quiet:
            yield warnings_view(sys.stderr)
        elif sys.stderr.isatty() and not self.environment.in_ci and self.environ.get("TERM") != "dumb":
            from split_merge.render.terminal import terminal_view

            with terminal_view(sys.stderr) as view:
                yield view
        else:
            yield log_view(sys.stderr, groups=in_workflow(self.environ))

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
        if not self.cache:
            return None
        return self.directory / (self.cache_dir or user_cache_path("split-merge"))

    @property
    def folder(self) -> Path | None:
        """The absolute path of the result folder, if there is to be one."""
        return Path(os.path.normpath(self.directory / self.out)) if self.out else None
