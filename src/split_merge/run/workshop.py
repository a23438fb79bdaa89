"""What the edit and review pipelines share: the pool, the cache, the workspaces and the way to call a subagent."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from split_merge.cache.keys import Keys
from split_merge.cache.store import Cache
from split_merge.drivers.base import Assignment, Receipt
from split_merge.drivers.claude import prices
from split_merge.drivers.runner import SubagentRunner
from split_merge.model.events import Subscriber
from split_merge.model.files import Change, Unit
from split_merge.model.result import FileResult
from split_merge.model.task import Role
from split_merge.plan.planning import Plan
from split_merge.pool.bucket import Job
from split_merge.pool.budget import Budget
from split_merge.pool.log import Journal
from split_merge.pool.pool import Pool
from split_merge.run.equipment import Equipment
from split_merge.workspaces.lending import Workspaces
from split_merge.workspaces.workspace import Workspace


@dataclass(frozen=True)
class Forecast:
    """What a run would start, as far as can be known before it does."""

    jobs: Sequence[Job[Any]]
    cached: Sequence[str]
    cost_usd: float | None


@dataclass(frozen=True)
class Harvest:
    """What a pipeline has so far. A planned file that is missing from `files` was not done."""

    files: Sequence[FileResult]
    changes: Mapping[str, Change]
    fields: Mapping[str, Any]
    """The pipeline's own fields of the result."""
    failed_subagents: Sequence[str] = ()
    """Besides the last attempts at the failed files."""


class Pipeline(Protocol):
    def forecast(self) -> Forecast: ...
    async def work(self, runner: SubagentRunner) -> None: ...
    def harvest(self) -> Harvest: ...


class Workshop:
    def __init__(self, equipment: Equipment, plan: Plan, emit: Subscriber, *, dry: bool = False) -> None:
        self.equipment, self.plan = equipment, plan
        self.session = session = equipment.session
        self.task = task = session.task
        self.journal = Journal(emit, session.secrets, session.started)
        self.cache = Cache(session.request.cache_dir, self.journal.warn, read_only=dry or session.untrusted)
        self.workspaces = Workspaces(session, plan.listing)
        shares = session.request.shard.count if session.request.shard else 1
        free = task.driver == "command" and not session.request.driver
        self.pool = Pool(task, None if free else Budget(task.budget / shares, task.workers), self.journal)
        self.keys = Keys(equipment, plan.owned)

    def price(self, role: Role, job: Job[Any]) -> float:
        """A forecast in US dollars; 0 where the driver's prices are not ours to know."""
        if not self.session.uses_claude:
            return 0
        agent = self.session.loaded.agents[role]
        instructions = len(agent.instructions) + len(self.session.loaded.prompt)
        return prices.estimate(agent.model, instructions=instructions, files=job.weight, writes=role == "editor")

    def forecast(self, role: Role, jobs: Sequence[Job[Any]], cached: Sequence[str]) -> Forecast:
        cost = sum(self.price(role, job) for job in jobs) if self.session.uses_claude else None
        return Forecast(jobs, cached, cost)

    @contextlib.asynccontextmanager
    async def assign(
        self, role: Role, job: Job[Any], receipt: Receipt, units: Sequence[Unit] = (), **details: Any
    ) -> AsyncIterator[tuple[Assignment, Workspace]]:
        """An assignment in a clean workspace. The scoper and the judge search nothing, so they own no file in it."""
        sees_files = role in ("editor", "searcher")
        owned = [source.path for unit in units for source in unit.sources if sees_files]
        sparse = self.task.workspace == "sparse" or (self.session.uses_claude and not sees_files)
        tree = await self.workspaces.tree() if sees_files and sparse and self.session.uses_claude else None
        async with self.workspaces.lend(owned if sparse else None) as workspace:
            assignment = Assignment(
                job.id,
                job.paths,
                prompt=self.session.loaded.prompt,
                role=role,
                feedback=self.journal.clean(job.feedback) if job.feedback else None,
                workspace=workspace.root,
                units=tuple(units),
                concern=job.concern,
                temporary=workspace.temporary,
                tree=tree,
                receipt=receipt,
                **details,
            )
            yield assignment, workspace
