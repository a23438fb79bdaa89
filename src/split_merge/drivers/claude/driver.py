"""The `claude` driver: one Claude Code process for each attempt."""

import contextlib
import re
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from split_merge.drivers import forecast
from split_merge.drivers.claude import launch
from split_merge.drivers.claude.directories import Directories, OldVersions, lend_tree
from split_merge.drivers.claude.program import (
    NOT_INSTALLED,
    TESTED_VERSION,
    Program,
    find_program,
    make_ripgrep,
    needs_login,
)
from split_merge.drivers.claude.stream import Stream
from split_merge.drivers.job import Job, WritingJob
from split_merge.drivers.meter import Meter
from split_merge.drivers.model_driver import ModelDriver
from split_merge.drivers.prompts import Prompt
from split_merge.drivers.supervision import supervise
from split_merge.drivers.tool_log import ToolLog
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Role, Task
from split_merge.process.child import run_child
from split_merge.process.environment import CLAUDE_KEYS, CLOUD_SWITCHES, FEDERATION_RULE
from split_merge.task.agent import Agent

if TYPE_CHECKING:
    from split_merge.drivers.federation import Federation

# What Claude Code adds to each request, and for each tool, as measured.
_OWN_BYTES = 2000
_BYTES_PER_TOOL = 1700
# The variables that choose a server, or say which model an alias stands for.
_ROUTING = re.compile(r"ANTHROPIC_(\w*BASE_URL|\w*MODEL|FOUNDRY_RESOURCE)")
# The start of a model's name that is meant for the `api` driver, such as `openai:`. A Bedrock ARN has a colon too.
_PROVIDER_PREFIX = re.compile(r"(?!arn:)[a-z]+:")


class ClaudeDriver(ModelDriver):
    extra = "claude"
    program: Program | None = None
    login = False
    """Whether subagents use the user's own Claude Code login, which is in the user's configuration directory."""
    _federation: "Federation | None" = None
    _ripgrep: Path | None = None

    async def locate(self) -> str | None:
        for model in self.models:
            if _PROVIDER_PREFIX.match(model):
                self.warnings.append(
                    f"Claude Code is asked for the model {model}. For `provider:name`, set `driver: api`."
                )
        self.program = await find_program(self.environment, self.scratch.directory("home"))
        if not self.program:
            return None
        if self.program.warning:
            self.warnings.append(self.program.warning)
        self._ripgrep = await make_ripgrep(self.program, self.scratch.directory("ripgrep"))
        if not self._ripgrep:
            self.warnings.append(
                f"{self.program.path} could not be run as ripgrep, so its Grep skips the files that an ignore file "
                "names. Use the binary of the `claude` extra, or set `driver: api`."
            )
        return f"Claude Code {self.program.version} at {self.program.path}"

    async def preflight(self) -> str:
        if not self.program:
            raise SplitMergeError(NOT_INSTALLED)
        # This raises if the task asks for a variable that no child process may see.
        self.environment.named(self.task.env)
        if self.environment.federated and not (self.environment.provider or self.environment.claude_key):
            from split_merge.drivers.federation import Federation

            self._federation = Federation(self.environment.variables, self.secrets)
            return "the job's identity, by federation"
        self.login = await needs_login(self.program, self.environment, self.scratch.directory("home"))
        if provider := self.environment.provider:
            return f"left to {provider.title()}, and not checked"
        return "your own Claude Code login" if self.login else f"{self.environment.claude_key} is set"

    @classmethod
    def key_variables(cls, task: Task, model: str | None = None) -> Sequence[str]:
        return (*CLAUDE_KEYS, *CLOUD_SWITCHES, FEDERATION_RULE)

    @property
    def cost_basis(self) -> str:
        return forecast.BASIS

    def forecast(
        self, role: Role, prompt: str, weight: int, units: int, siblings: int = 0, peers: int = 1, tier: int = 0
    ) -> float:
        agent = self.agents[role].at(tier)
        return forecast.estimate(
            partial(forecast.nearest_claude_price, agent.model),
            role,
            instructions=len(agent.instructions) + len(prompt),
            weight=weight,
            files=units,
            own_bytes=_OWN_BYTES + _BYTES_PER_TOOL * len(agent.tools),
            siblings=siblings,
            peers=peers,
        )

    def describe(self, agent: Agent) -> Mapping[str, object]:
        variables = self.environment.variables
        routing = {name: value for name, value in variables.items() if value and _ROUTING.fullmatch(name)}
        return {
            "server": [self.environment.provider, routing],
            "model": agent.model,
            # The definitions of the tools are Claude Code's own, so its version stands for them.
            "tools": [self.program.version if self.program else TESTED_VERSION, agent.tools],
        }

    async def converse(self, job: Job, agent: Agent, meter: Meter, tool_log: ToolLog) -> dict[str, Any]:
        async with self._directories(job, agent, tool_log) as directories:
            with supervise(meter, self.task.timeout):
                async with self._credentials() as credentials:
                    return await self._run_claude(job, agent, meter, tool_log, directories, credentials)

    async def _run_claude(
        self,
        job: Job,
        agent: Agent,
        meter: Meter,
        tool_log: ToolLog,
        directories: Directories,
        credentials: dict[str, str],
    ) -> dict[str, Any]:
        assert self.program
        prompt = Prompt.of(job, agent.instructions).with_surroundings(*directories.directions())
        variables = launch.build_environment(directories.temporary, self.environment, self.task.env, login=self.login)
        if self._ripgrep:
            variables |= {"PATH": f"{self._ripgrep}:{variables['PATH']}", "USE_BUILTIN_RIPGREP": "0"}
        async with self.cache_warmup.wait(prompt, agent.model, meter) as on_response_start:
            arguments = launch.build_arguments(job, agent, prompt, directories, meter.allowance_usd)
            stream = Stream(meter, tool_log, agent.tools, on_response_start)
            try:
                finished = await run_child(
                    [self.program.path, *arguments],
                    cwd=directories.tree or directories.temporary,
                    env=variables | credentials,
                    stdin=launch.build_input(prompt, tested=self.program.version == TESTED_VERSION),
                    on_line=stream.read_event,
                )
            finally:
                stream.calls.remove_half_written_files()
        meter.killed = finished.killed
        return stream.answer(finished)

    @contextlib.asynccontextmanager
    async def _directories(self, job: Job, agent: Agent, tool_log: ToolLog) -> AsyncIterator[Directories]:
        with tempfile.TemporaryDirectory(dir=self.scratch.root, ignore_cleanup_errors=True) as temporary:
            if not agent.tools:
                yield Directories(Path(temporary))
                return
            installed = await job.view.workspaces.installed() if isinstance(job, WritingJob) else None
            tool_log.old_root = await self._old_versions.directory(job.view)
            async with lend_tree(job, tool_log) as tree:
                tool_log.root = tree
                yield Directories(Path(temporary), tree, tool_log.old_root, installed)

    def _credentials(self) -> AbstractAsyncContextManager[dict[str, str]]:
        """Keep a federated token current, if the run uses one. Yields the variables that point to it."""
        return self._federation.profile(self._profile) if self._federation else contextlib.nullcontext({})

    @cached_property
    def _old_versions(self) -> OldVersions:
        return OldVersions(self.scratch)

    @cached_property
    def _profile(self) -> Path:
        """The directory for a federated token. It is outside the attempts' directories, which checks can read."""
        return self.scratch.directory("profile")
