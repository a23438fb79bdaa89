"""`ApiDriver`. The providers' libraries take seconds to import, so they are imported only when a subagent starts."""

import importlib.metadata
import importlib.util
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from split_merge.drivers import forecast
from split_merge.drivers.answers import form_of
from split_merge.drivers.api.endpoint import Endpoint, key_variable, parse_model, url_variable
from split_merge.drivers.api.prices import FALLBACK_PRICE, has_list_price, price_of
from split_merge.drivers.base import MissingKey
from split_merge.drivers.job import Job, WritingJob
from split_merge.drivers.meter import Meter
from split_merge.drivers.model_driver import ModelDriver
from split_merge.drivers.prompts import Prompt, point_to_old_versions
from split_merge.drivers.supervision import as_runner_error, supervise
from split_merge.drivers.tool_log import OLD_DIRECTORY, ToolLog
from split_merge.drivers.tools.calls import TOOLS, schema_of_tool
from split_merge.drivers.tools.files import Files
from split_merge.drivers.tools.toolbox import Toolbox
from split_merge.drivers.written_files import Work
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Role, Task
from split_merge.process.environment import FEDERATION_RULE
from split_merge.task.agent import Agent

if TYPE_CHECKING:
    from split_merge.drivers.federation import Federation

_EXTRA_MODULES = ("pydantic_ai", "genai_prices", "anthropic", "openai", "regex")
_NOT_INSTALLED = "The api driver's library was not found. Install split-merge with its `api` extra."
# The size of the definitions of the tools and of the answer, which each request carries.
_OWN_BYTES = 2000
# Caching a prompt costs a quarter more, and saves nine tenths if a second request follows. So it pays if more than
# this share of conversations have a second request.
_WORTH_CACHING_SHARE = 0.25 / 0.9


class ApiDriver(ModelDriver):
    """Calls a model's provider from the run's own process, and runs the model's tool calls on files in memory."""

    extra = "api"
    _federation: "Federation | None" = None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._conversations: Counter[Role] = Counter()
        self._multi_turn_conversations: Counter[Role] = Counter()

    @cached_property
    def endpoints(self) -> Mapping[str, Endpoint]:
        return {model: Endpoint.find(model, self.environment.variables) for model in self.models}

    async def locate(self) -> str | None:
        models = dict.fromkeys(f"{endpoint.model} at {endpoint.server}" for endpoint in self.endpoints.values())
        if not _extra_is_installed():
            return None
        for endpoint in self.endpoints.values():
            if not endpoint.is_local and not has_list_price(endpoint):
                self.warnings.append(_guessed_price_warning(endpoint))
        return f"pydantic-ai {importlib.metadata.version('pydantic-ai-slim')}, for {' and '.join(models)}"

    async def preflight(self) -> str:
        if not _extra_is_installed():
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
    def validate_agents(cls, agents: Mapping[Role, Agent]) -> None:
        for agent in agents.values():
            for model in agent.models:
                parse_model(model)

    @classmethod
    def key_variables(cls, task: Task, model: str | None = None) -> Sequence[str]:
        model = model or "sonnet"
        if key_variable(model) == "ANTHROPIC_API_KEY":
            return ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", FEDERATION_RULE, url_variable(model))
        return (key_variable(model), url_variable(model))

    @property
    def cost_basis(self) -> str:
        if not _extra_is_installed():
            return "the `api` extra is not installed"
        local_models = [endpoint.model for endpoint in self.endpoints.values() if endpoint.is_local]
        if local_models:
            return f"{' and '.join(local_models)} runs on your own server"
        return forecast.BASIS

    def forecast(
        self, role: Role, prompt: str, weight: int, units: int, siblings: int = 0, peers: int = 1, tier: int = 0
    ) -> float | None:
        endpoint = self.endpoints[self.agents[role].at(tier).model]
        if not _extra_is_installed() or endpoint.is_local:
            return None
        return forecast.estimate(
            partial(price_of, endpoint),
            role,
            instructions=len(self.agents[role].instructions) + len(prompt),
            weight=weight,
            files=units,
            own_bytes=_OWN_BYTES,
            siblings=siblings,
            peers=peers,
        )

    def describe(self, agent: Agent) -> Mapping[str, object]:
        endpoint = self.endpoints[agent.model]
        tools = [(name, TOOLS[name].__doc__, schema_of_tool(TOOLS[name])) for name in agent.tools]
        return {"server": endpoint.address, "protocol": endpoint.dialect, "model": endpoint.model, "tools": tools}

    async def converse(self, job: Job, agent: Agent, meter: Meter, tool_log: ToolLog) -> dict[str, Any]:
        from split_merge.drivers.api.client import Client
        from split_merge.drivers.api.connection import http_client, make_model
        from split_merge.drivers.api.conversation import Conversation

        endpoint = self.endpoints[agent.model]
        toolbox = await self._make_toolbox(job, agent, tool_log)
        prompt = _make_prompt(job, agent, toolbox.files)
        # The pool charges a stopped attempt its whole allowance if the cost is unknown. This driver meters every
        # request, so the cost is known from the start.
        meter.is_free = endpoint.is_local
        meter.cost_usd = None if endpoint.is_local else 0
        federation = self._federation if endpoint.federated else None
        async with http_client(endpoint, self.environment.variables, federation) as http:
            # Importing the provider's library takes seconds, which must not count against `timeout`.
            with as_runner_error():
                model = make_model(endpoint, http, meter.warn)
            with supervise(meter, self.task.timeout):
                async with self.cache_warmup.wait(prompt, agent.model, meter) as on_response_start:
                    client = Client(http, model, endpoint, meter, on_response_start)
                    expects_more_turns = self._expects_more_turns(job.role)
                    conversation = Conversation(client, toolbox, form_of(job), agent.max_turns, expects_more_turns)
                    answer = await conversation.run(prompt)
        self._count_conversation(job.role, conversation.turns)
        return answer

    async def _make_toolbox(self, job: Job, agent: Agent, tool_log: ToolLog) -> Toolbox:
        installed = await job.view.workspaces.installed() if isinstance(job, WritingJob) else None
        files = Files(job.view, job, installed)
        # The log shares the dictionary that the tools write to, so it has every edit even if the attempt is stopped.
        tool_log.work = Work(files.written)
        return Toolbox(files, agent.tools, self.task.allow_damage, tool_log)

    def _expects_more_turns(self, role: Role) -> bool:
        """Whether this role's conversations so far went past one turn often enough for caching to pay."""
        return self._multi_turn_conversations[role] > _WORTH_CACHING_SHARE * self._conversations[role]

    def _count_conversation(self, role: Role, turns: int) -> None:
        self._conversations[role] += 1
        if turns > 1:
            self._multi_turn_conversations[role] += 1


def _make_prompt(job: Job, agent: Agent, files: Files) -> Prompt:
    directions = []
    if job.view.old_commit and agent.tools:
        directions.append(point_to_old_versions(OLD_DIRECTORY))
    if files.installed:
        directions.append(files.installed.directions(absolute=False))
    return Prompt.of(job, agent.instructions).with_surroundings(*directions)


def _guessed_price_warning(endpoint: Endpoint) -> str:
    return (
        f"The price of {endpoint.model} is not known, so `budget` counts it at a cautious "
        f"${FALLBACK_PRICE.input:g} a million tokens in and ${FALLBACK_PRICE.output:g} out. If the server is your "
        f"own, write vllm:{endpoint.name} and set VLLM_BASE_URL, and nothing is counted."
    )


@cache
def _extra_is_installed() -> bool:
    return all(map(importlib.util.find_spec, _EXTRA_MODULES))
