"""`RunContext`, which holds what one run works with, and `Pipeline`, which an edit run and a review both implement."""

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
from split_merge.model.values import dollars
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
    """The repository, the task and the services of one run. `open_run` in `run/startup.py` builds it."""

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
    """The changes of the task's `before`, by path. The commit of `repo` already includes them."""
    lead: Mapping[str, Change] = field(default_factory=dict)
    """The changes that the lead made after `before`. The commit of `repo` includes them too."""

    @cached_property
    def prepared(self) -> dict[str, Change]:
        """The changes of `before` and of the lead together: the diff from the head to the commit of `repo`."""
        return joined(self.before.values(), self.lead.values())

    @property
    def fork_code_forbidden(self) -> bool:
        """Whether this is a fork's code in a job with the repository's secrets, and the task does not allow that."""
        return self.repo.untrusted and self.task.forks != "run"

    @property
    def key_withheld(self) -> bool:
        """Whether GitHub keeps the repository's secrets from this job.

        It does so for Dependabot, and for a fork unless the event is a privileged one such as `pull_request_target`.
        """
        trigger = self.repo.trigger
        if not trigger:
            return False
        return trigger.dependabot or (trigger.fork and not trigger.privileged)

    def forecast(self, role: Role, bucket: QueuedBucket[Any], tier: int = 0) -> float:
        """Estimate the US dollars of one attempt, at list prices. The estimate is 0 if the prices are not known."""
        prompt = self.loaded.prompt + self.loaded.rules.text_for(bucket.paths)
        files = len(bucket.units)
        return self.driver.forecast(role, prompt, bucket.weight, files, bucket.siblings, bucket.peers, tier) or 0

    def expected_cost(self, forecast: float) -> float:
        """Correct a forecast by what the task's attempts have really cost."""
        budget = self.pool.budget
        if budget and budget.ratio:
            return forecast * budget.ratio
        return forecast

    def warn_if_over_budget(self, forecast: float) -> None:
        """Warn if the run is expected to cost more than its budget."""
        budget = self.pool.budget
        cost = self.expected_cost(forecast)
        if budget and cost > budget.total:
            self.log.warn(
                f"This run may cost about {dollars(cost)}, which is over its budget of {dollars(budget.total)}."
            )

    def feedback(self, bucket: QueuedBucket[Any]) -> str | None:
        """List what went wrong in the earlier attempts at a bucket's units, for the prompt of the next attempt."""
        lines = []
        for unit in bucket.units:
            history = bucket.history(unit)
            for problem in filter(None, (history.problem, history.crash)):
                label: str = problem.kind
                # Among several units, a problem must say which unit it is about. A crash is about them all.
                if len(bucket.units) > 1 and problem is history.problem and unit.name not in problem.message:
                    label += f" ({problem.path or unit.name})"
                lines.append(f"{label}: {self.log.clean(problem.message)}")
        return "\n".join(dict.fromkeys(lines)) or None


@dataclass(frozen=True)
class Forecast:
    """The work that a run would start, as far as it can be known in advance."""

    buckets: Sequence[QueuedBucket[Any]]
    cached: Sequence[str]
    """The files whose work is in the cache."""
    cost_usd: float
    """At list prices, or 0 if the prices are not known."""


@dataclass(frozen=True)
class PipelineResult:
    """The work that a pipeline has done so far. A planned file that is missing from `files` was not done."""

    files: Sequence[FileResult]
    changes: Sequence[Change] = ()
    rejected: Sequence[Change] = ()
    """The last drafts of the files that failed."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the `Result`, such as a review's findings."""
    problems: Mapping[str, Problem] = field(default_factory=dict)
    """The failures that belong to no file, such as the judge's, by subagent id."""


class Pipeline(Protocol):
    """The work of one kind of task: `EditRun` for an edit or a repair, and `ReviewPipeline` for a review."""

    async def prepare(self, preflight: Callable[[], Awaitable[None]]) -> bool:
        """Return whether `run` has any work. If the work needs a subagent or a command, call `preflight` first."""

    def preview(self) -> Forecast:
        """Say what `run` would start, without starting anything."""

    async def run(self) -> None:
        """Do the work. Raises `RunnerError` if the work has to stop early."""

    def result(self) -> PipelineResult:
        """Return the work done so far. This is called however `run` ended, and also if `run` never started."""
