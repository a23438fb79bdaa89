"""The `api` driver. Its library takes seconds to import, so nothing here imports it before a subagent starts."""

import importlib.metadata
import importlib.util
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel

from split_merge.drivers import forecast
from split_merge.drivers.api.endpoint import Endpoint, key_variable, url_variable
from split_merge.drivers.api.loading import untimed_import
from split_merge.drivers.api.prices import price_of
from split_merge.drivers.base import Assignment, BaseDriver, MissingKey
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Role, Task
from split_merge.process.environment import FEDERATION_RULE
from split_merge.task.agent import Agent

if TYPE_CHECKING:
    from split_merge.drivers.api.subagents import Subagents
    from split_merge.drivers.federation import Federation

_MODULES = ("pydantic_ai", "genai_prices", "anthropic", "openai", "regex")
_NOT_INSTALLED = "The api driver's library was not found. Install split-merge with its `api` extra."
# The definitions of the tools and of the answer.
_OWN_BYTES = 2000


class ApiDriver(BaseDriver):
    extra = "api"
    is_model = True
    repairs_in_place = True
    confined = True
    reads_from_git = True
    _subagents: "Subagents | None" = None
    _federation: "Federation | None" = None

    @cached_property
    def endpoints(self) -> Mapping[str, Endpoint]:
        return {model: Endpoint.find(model, self.environment.variables) for model in self.models}

    async def locate(self) -> str | None:
        models = " and ".join(dict.fromkeys(f"{one.model} at {one.server}" for one in self.endpoints.values()))
        if not _installed():
            return None
        self.warnings += [
            f"The price of {model} is not known, so its cost is not counted and `budget` cannot hold it."
            for model in self._unpriced
        ]
        return f"pydantic-ai {importlib.metadata.version('pydantic-ai-slim')}, for {models}"

    async def preflight(self) -> str:
        if not _installed():
            raise SplitMergeError(_NOT_INSTALLED)
        for endpoint in self.endpoints.values():
            if endpoint.federated:
                from split_merge.drivers.federation import Federation

                self._federation = Federation(self.environment.variables, self.secrets)
            elif endpoint.lacks_key:
                raise MissingKey(
                    f"There is no model key for {endpoint.model}. Set {key_variable(endpoint.model)}, in a workflow "
                    f"from a secret, or set {url_variable(endpoint.model)} to a server that needs none."
                )
        return "; ".join(dict.fromkeys(endpoint.credentials for endpoint in self.endpoints.values()))

    @classmethod
    def vet(cls, agents: Mapping[Role, Agent]) -> None:
        for agent in agents.values():
            for model in agent.models:
                key_variable(model)

    @classmethod
    def key_variables(cls, task: Task, model: str | None = None) -> Sequence[str]:
        model = model or "sonnet"
        token = ["ANTHROPIC_AUTH_TOKEN", FEDERATION_RULE] * (key_variable(model) == "ANTHROPIC_API_KEY")
        return (key_variable(model), *token, url_variable(model))

    @property
    def cost_basis(self) -> str:
        if not _installed():
            return "the `api` extra is not installed"
        return f"the price of {' and '.join(self._unpriced)} is not known" if self._unpriced else forecast.BASIS

    @cached_property
    def _unpriced(self) -> Sequence[str]:
        return list(dict.fromkeys(one.model for one in self.endpoints.values() if not price_of(one, 1)))

    def forecast(
        self, role: Role, prompt: str, weight: int, units: int, siblings: int = 0, peers: int = 1, tier: int = 0
    ) -> float | None:
        endpoint = self.endpoints[self.agents[role].at(tier).model]
        if not _installed() or not (price := price_of(endpoint, 1)):
            return None
        return forecast.estimate(
            lambda tokens: price_of(endpoint, tokens) or price,
            role,
            instructions=len(self.agents[role].instructions) + len(prompt),
            weight=weight,
            files=units,
            own_bytes=_OWN_BYTES,
            siblings=siblings,
            peers=peers,
        )

    async def run(self, assignment: Assignment) -> BaseModel:
        if not self._subagents:
            with untimed_import(assignment.receipt):
                from split_merge.drivers.api.subagents import Subagents

            assert assignment.repo
            self._subagents = Subagents(
                self.task, self.agents, self.endpoints, self.environment, assignment.repo, self._federation
            )
        return await self._subagents.run(assignment)


@cache
def _installed() -> bool:
    return all(map(importlib.util.find_spec, _MODULES))
