"""What every command starts from: the repository at one commit, the task, and a scratch space."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import anyio

from split_merge.drivers.base import Driver
from split_merge.git.checkout import Checkout, behind_link
from split_merge.git.repo import Repo, Selector
from split_merge.git.store import Login, Store
from split_merge.model.errors import SplitMergeError
from split_merge.model.shard import Shard
from split_merge.model.task import Task
from split_merge.model.trigger import Trigger
from split_merge.process.command import Shell
from split_merge.process.environment import Environment
from split_merge.process.scratch import Scratch, scratch_space
from split_merge.process.secrets import Secrets
from split_merge.results.folder import NAMES
from split_merge.task.load import LoadedTask, TaskSource, load_task


@dataclass(frozen=True)
class Request:
    directory: Path
    environment: Environment
    source: TaskSource
    wanted: Selector = field(default_factory=Selector)
    trigger: Trigger | None = None
    login: Login | None = None
    cache_dir: Path | None = None
    out: Path | None = None
    shard: Shard | None = None
    driver: Driver | None = None
    """A library user's own, in place of the one that the task names."""


@dataclass(frozen=True)
class Session:
    request: Request
    scratch: Scratch
    repo: Repo
    loaded: LoadedTask
    secrets: Secrets
    started: float

    @property
    def task(self) -> Task:
        return self.loaded.task

    @property
    def recorded_task(self) -> Task:
        """The task as a result may show it: a workflow can put a secret into an input."""
        return Task.model_validate(self.secrets.redact_json(self.task.model_dump()))

    @property
    def uses_claude(self) -> bool:
        return self.task.driver == "claude" and not self.request.driver

    @property
    def untrusted(self) -> bool:
        """A fork's code, in a job that has the repository's secrets and cache."""
        trigger = self.request.trigger
        return bool(trigger and trigger.fork and trigger.privileged)

    def shell(self, *, for_subagent: bool) -> Shell:
        environment, names = self.request.environment, self.task.env
        variables = environment.for_subagent(names) if for_subagent else environment.for_check(names)
        set_up = bool(self.task.setup) and (not for_subagent or self.task.workspace == "full")
        return Shell(variables, self.repo.checkout.root, set_up)

    def is_output(self, path: str) -> bool:
        """Whether a path of the repository is one of a result folder's, which users may put there."""
        return self._out is not None and path.startswith(self._out) and path[len(self._out) :].split("/")[0] in NAMES

    @cached_property
    def _out(self) -> str | None:
        inside = self.repo.checkout.locate(self.request.out) if self.request.out else None
        return inside and f"{inside}/".removeprefix("./")


@contextlib.asynccontextmanager
async def open_session(request: Request) -> AsyncIterator[Session]:
    started = anyio.current_time()
    request.environment.check_depth()
    with scratch_space() as scratch:
        checkout = await Checkout.find(request.directory, request.environment)
        _check_cache_place(request.cache_dir, checkout)
        _check_out_place(request.out, checkout)
        repo = await Repo.take(Store(checkout, scratch.root / "store", request.login), request.trigger)
        loaded = await load_task(request.source, repo)
        secrets = Secrets(request.environment.variables, loaded.task.env)
        yield Session(request, scratch, repo, loaded, secrets, started)


def _check_cache_place(directory: Path | None, checkout: Checkout) -> None:
    if directory and (checkout.locate(directory) or checkout.locate(directory.resolve())):
        raise SplitMergeError(
            f"The cache directory {directory} is inside the work tree, where a pull request could supply its entries. "
            "Give --cache-dir a place outside it, or use --no-cache."
        )


def _check_out_place(folder: Path | None, checkout: Checkout) -> None:
    if folder and (inside := checkout.locate(folder)) and behind_link(checkout.root / inside):
        raise SplitMergeError(f"--out {inside} goes through a link in the work tree. Give it another place.")
