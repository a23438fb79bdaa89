"""Starting a run's subagents, and what they share."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import anyio
from pydantic import BaseModel

from split_merge.drivers.answers import read_answer
from split_merge.drivers.api.client import Client
from split_merge.drivers.api.connection import http_client, library_model
from split_merge.drivers.api.conversation import Conversation
from split_merge.drivers.api.endpoint import Endpoint
from split_merge.drivers.api.loading import untimed_import
from split_merge.drivers.api.prices import price_of
from split_merge.drivers.api.toolbox import Toolbox
from split_merge.drivers.api.view import CommitFiles, RepositoryView
from split_merge.drivers.base import Assignment
from split_merge.drivers.evidence import Evidence
from split_merge.drivers.faults import RejectionWatch
from split_merge.drivers.federation import Federation
from split_merge.drivers.head_start import HeadStart
from split_merge.drivers.prompts import compose
from split_merge.git.repo import Repo
from split_merge.model.task import Role, Task
from split_merge.process.environment import Environment
from split_merge.task.agent import Agent

_SEARCHES_AT_ONCE = 2
# Caching a prompt costs a quarter more and saves nine tenths if a second request follows.
_WORTH_CACHING_SHARE = 0.25 / 0.9


class Subagents:
    def __init__(
        self,
        task: Task,
        agents: Mapping[Role, Agent],
        endpoints: Mapping[str, Endpoint],
        environment: Environment,
        repo: Repo,
        federation: Federation | None,
    ) -> None:
        self._task, self._agents, self._endpoints, self._environment = task, agents, endpoints, environment
        self._commit = CommitFiles(repo.store, repo.commit)
        self._federation, self._head_start, self._rejections = federation, HeadStart(), RejectionWatch()
        self._searches = anyio.CapacityLimiter(_SEARCHES_AT_ONCE)
        self._finished: Counter[Role] = Counter()
        self._went_on: Counter[Role] = Counter()

    async def run(self, assignment: Assignment) -> BaseModel:
        role = assignment.role
        agent = self._agents[role].at(assignment.tier)
        endpoint = self._endpoints[agent.model]
        owned = {*assignment.paths, *assignment.companions} if role == "editor" else set()
        moved = {source.old_path: None for unit in assignment.units for source in unit.sources if source.old_path}
        view = RepositoryView(
            self._commit, {**assignment.overlay, **moved}, assignment.workspace, owned, assignment.installed
        )
        evidence = Evidence([assignment.workspace])
        toolbox = Toolbox(view, agent.tools, self._task.allow_damage, evidence, self._searches)
        prompt = compose(assignment, agent.instructions, self._task.branches)
        if assignment.installed:
            prompt = replace(prompt, own=f"{assignment.installed.directions(absolute=False)}\n\n{prompt.own}".strip())
        # Each request is metered, so an attempt that is stopped before its first must not be charged its allowance.
        assignment.receipt.unpriced = not price_of(endpoint, 1)
        assignment.receipt.cost_usd = None if assignment.receipt.unpriced else 0
        connection = http_client(
            endpoint, self._environment.variables, self._federation if endpoint.federated else None
        )
        async with self._rejections.watch(endpoint.model, assignment.paths), connection as http:
            with untimed_import(assignment.receipt):
                model = library_model(endpoint, http, assignment.receipt.warn)
            async with self._head_start.wait(prompt, assignment) as begun:
                client = Client(http, model, endpoint, assignment.receipt, begun)
                goes_on = self._went_on[role] > _WORTH_CACHING_SHARE * self._finished[role]
                conversation = Conversation(client, toolbox, role, agent.max_turns, goes_on)
                answer = await conversation.run(prompt)
        self._finished[role] += 1
        self._went_on[role] += conversation.turns > 1
        return read_answer(assignment, answer, evidence)
