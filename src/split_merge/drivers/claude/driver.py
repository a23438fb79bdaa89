"""The `claude` driver: one Claude Code process for each attempt."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from split_merge.drivers import forecast, prompts
from split_merge.drivers.answers import read_answer
from split_merge.drivers.base import Assignment, BaseDriver
from split_merge.drivers.claude import launch
from split_merge.drivers.claude.cut_off import finish_edits
from split_merge.drivers.claude.program import NOT_INSTALLED, TESTED_VERSION, Program, find_program, needs_login
from split_merge.drivers.claude.stream import Stream
from split_merge.drivers.faults import RejectionWatch
from split_merge.drivers.head_start import HeadStart
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Role, Task
from split_merge.process.child import run_child
from split_merge.process.environment import CLAUDE_KEYS, CLOUD_SWITCHES, FEDERATION_RULE
from split_merge.task.agent import Agent

if TYPE_CHECKING:
    from split_merge.drivers.federation import Federation

# What Claude Code adds to each request, and for each tool, as measured.
_OWN_BYTES, _BYTES_A_TOOL = 2000, 1700


class ClaudeDriver(BaseDriver):
    extra = "claude"
    is_model = True
    repairs_in_place = True
    confined = True
    program: Program | None = None
    login = False
    """Use the user's own Claude Code login, and so their configuration directory."""
    _federation: "Federation | None" = None

    async def locate(self) -> str | None:
        if other := next((model for model in self.models if re.match(r"(?!arn:)[a-z]+:", model)), None):
            self.warnings.append(f"Claude Code is asked for the model {other}. For `provider:name`, set `driver: api`.")
        self.program = await find_program(self.environment, self.scratch.directory("home"))
        if not self.program:
            return None
        self.warnings += filter(None, [self.program.warning])
        return f"Claude Code {self.program.version} at {self.program.path}"

    async def preflight(self) -> str:
        if not self.program:
            raise SplitMergeError(NOT_INSTALLED)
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
    def cache_key(self) -> Mapping[str, str]:
        return {"claude": self.program.version if self.program else TESTED_VERSION}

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
            own_bytes=_OWN_BYTES + _BYTES_A_TOOL * len(agent.tools),
            siblings=siblings,
            peers=peers,
        )

    def needs_full_workspace(self, role: Role, *, overlay: bool) -> bool:
        """The shared tree is the plain commit, so a subagent that builds on others' edits needs a tree of its own."""
        return self.needs_shared_tree(role) and (overlay or self.task.workspace == "full")

    def needs_shared_tree(self, role: Role) -> bool:
        return role != "scoper"

    async def run(self, assignment: Assignment) -> BaseModel:
        agent = self.agents[assignment.role].at(assignment.tier)
        async with self._rejections.watch(agent.model, assignment.paths):
            if not self._federation:
                return await self._run(assignment, agent, {})
            async with self._federation.profile(self._profile) as credentials:
                return await self._run(assignment, agent, credentials)

    async def _run(self, assignment: Assignment, agent: Agent, credentials: dict[str, str]) -> BaseModel:
        assert self.program
        prompt = prompts.compose(assignment, agent.instructions, self.task.branches)
        async with self._head_start.wait(prompt, assignment) as begun:
            stream = Stream(assignment, agent.tools, begun)
            finished = await run_child(
                [self.program.path, *launch.arguments(assignment, agent, prompt)],
                cwd=assignment.workspace,
                env=launch.variables(assignment, self.environment, self.task.env, login=self.login) | credentials,
                stdin=launch.message(assignment, prompt, tested=self.program.version == TESTED_VERSION),
                on_line=stream.take,
            )
        assignment.receipt.killed = finished.killed
        finish_edits(stream.calls, assignment, agent.tools)
        return read_answer(assignment, stream.answer(finished), stream.calls.evidence)

    @cached_property
    def _head_start(self) -> HeadStart:
        return HeadStart()

    @cached_property
    def _rejections(self) -> RejectionWatch:
        return RejectionWatch()

    @cached_property
    def _profile(self) -> Path:
        """Apart from the attempts' own directories, which their checks can read."""
        return self.scratch.directory("profile")
