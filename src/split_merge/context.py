"""What one run works with, and what its two pipelines have in common."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from split_merge.cache.store import Cache
from split_merge.drivers.base import BaseDriver
from split_merge.git.repo import Repo
from split_merge.model.files import Change
from split_merge.model.patch import joined
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.model.shard import Shard
from split_merge.model.task import Role, Task
from split_merge.pool.bucket import QueuedBucket
from split_merge.pool.log import RunLog
from split_merge.pool.pool import Pool
from split_merge.process.command import Shell
from split_merge.process.scratch import Scratch
from split_merge.process.secrets import Secrets
from split_merge.task.load import LoadedTask
from split_merge.workspaces.lending import Workspaces


@dataclass(frozen=True)
class RunContext:
    """Built once, by `run.startup.open_run`."""

    repo: Repo
    task: Task
    loaded: LoadedTask
    """The task with the text of its context, agent and rule files."""
    driver: BaseDriver
    shell: Shell
    cache: Cache
    workspaces: Workspaces
    pool: Pool
    log: RunLog
    secrets: Secrets
    scratch: Scratch
    shard: Shard | None
    before: Mapping[str, Change] = field(default_factory=dict)
    """What the task's `before` changed. The commit of `repo` has it."""
    lead: Mapping[str, Change] = field(default_factory=dict)
    """What the lead went on to change. The commit of `repo` has that too."""

    @cached_property
    def prepared(self) -> dict[str, Change]:
        """The diff from the head to the commit of `repo`."""
        return joined(self.before.values(), self.lead.values())

    def forecast(self, role: Role, bucket: QueuedBucket[Any], tier: int = 0) -> float:
        """US dollars for one attempt, at list prices; 0 if those are not known."""
        words, files = self.loaded.prompt + self.loaded.rules.text_for(bucket.paths), len(bucket.units)
        return self.driver.forecast(role, words, bucket.weight, files, bucket.siblings, bucket.peers, tier) or 0

    def expected_cost(self, forecast: float) -> float:
        """Correct a forecast by what the task's attempts have really cost."""
        return forecast * ((self.pool.budget and self.pool.budget.ratio) or 1)

    def warn_if_dear(self, forecast: float) -> None:
        if (budget := self.pool.budget) and (cost := self.expected_cost(forecast)) > budget.total:
            self.log.warn(f"This run may cost about ${cost:.2f}, which is over its budget of ${budget.total:.2f}.")

    def feedback(self, bucket: QueuedBucket[Any]) -> str | None:
        """Tell a retry the problems of its own units, each once."""
        lines: dict[str, None] = {}
        for unit in bucket.units:
            history = bucket.history(unit)
            for problem in filter(None, (history.problem, history.crash)):
                unclear = len(bucket.units) > 1 and problem is history.problem and unit.name not in problem.message
                place = f" ({problem.path or unit.name})" if unclear else ""
                lines[f"{problem.kind}{place}: {self.log.clean(problem.message)}"] = None
        return "\n".join(lines) or None


@dataclass(frozen=True)
class Forecast:
    """What a run would start, as far as can be known before it does."""

    buckets: Sequence[QueuedBucket[Any]]
    cached: Sequence[str]
    cost_usd: float
    """At list prices; 0 if those are not known."""


@dataclass(frozen=True)
class PipelineResult:
    """What a pipeline has so far. A planned file that is missing from `files` was not done."""

    files: Sequence[FileResult]
    changes: Sequence[Change] = ()
    rejected: Sequence[Change] = ()
    """The last drafts of the files that failed."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The pipeline's own fields of the result."""
    problems: Mapping[str, Problem] = field(default_factory=dict)
    """By subagent id, the failures that no file shows, such as a judge's."""


class Pipeline(Protocol):
    async def prepare(self, preflight: Callable[[], Awaitable[None]]) -> bool:
        """Say whether there is work for `run`. If that work needs a subagent or a command, call `preflight`."""

    def preview(self) -> Forecast: ...
    async def run(self) -> None: ...
    def result(self) -> PipelineResult: ...
