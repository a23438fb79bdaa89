"""Starting Claude Code so that nothing in the repository configures it and it can edit only what it owns."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from split_merge.drivers import prompts
from split_merge.drivers.base import Assignment, BaseDriver
from split_merge.drivers.claude import prices
from split_merge.drivers.claude.answers import Claims, check_read, editor_report
from split_merge.drivers.claude.program import NOT_INSTALLED, QUIET, TESTED_VERSION, Program, find_program, needs_login
from split_merge.drivers.claude.stream import Stream
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.finding import Findings, Rulings, Scoping
from split_merge.model.task import Role, Task
from split_merge.model.values import first_problem
from split_merge.process.child import run_child
from split_merge.process.environment import CLAUDE_KEYS, CLOUD_SWITCHES
from split_merge.task.agent import Agent

_ANSWERS: dict[Role, type[BaseModel]] = {"editor": Claims, "scoper": Scoping, "searcher": Findings, "judge": Rulings}
_FLAGS = (
    *("-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
    # Without these, a repository's settings could run hooks, or send the key to another server.
    *("--restricted", "--safe-mode", "--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"),
    *("--permission-mode", "dontAsk"),
)
_SETTINGS = {
    **QUIET,
    # Otherwise `@/some/path` in a file's text would pull that file into the prompt.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    # These 15 seconds of retries keep a paid conversation through a blip. Longer waits are the pool's business.
    "CLAUDE_CODE_MAX_RETRIES": "5",
}


class ClaudeDriver(BaseDriver):
    extra = "claude"
    repairs_in_place = True
    confined = True
    program: Program | None = None
    login = False
    """Use the user's own Claude Code login, and so their configuration directory."""

    async def locate(self) -> str | None:
        self.program = await find_program(self.environment, self.scratch.directory("home"))
        if not self.program:
            return None
        self.warnings += filter(None, [self.program.warning])
        return f"Claude Code {self.program.version} at {self.program.path}"

    async def preflight(self) -> str:
        if not self.program:
            raise SplitMergeError(NOT_INSTALLED)
        self.environment.named(self.task.env)
        self.login = await needs_login(self.program, self.environment, self.scratch.directory("home"))
        if provider := self.environment.provider:
            return f"left to {provider.title()}, and not checked"
        return "your own Claude Code login" if self.login else f"{self.environment.claude_key} is set"

    @classmethod
    def key_variables(cls, task: Task) -> Sequence[str]:
        return (*CLAUDE_KEYS, *CLOUD_SWITCHES)

    @property
    def cache_key(self) -> Mapping[str, str]:
        return {"claude": self.program.version if self.program else TESTED_VERSION}

    @property
    def cost_basis(self) -> str:
        return prices.BASIS

    def forecast(self, role: Role, prompt: str, weight: int, units: int, siblings: int = 0) -> float:
        agent = self.agents[role]
        instructions = len(agent.instructions) + len(prompt)
        return prices.estimate(agent.model, instructions=instructions, files=weight, writes=role == "editor")

    def needs_full_workspace(self, role: Role, *, overlay: bool) -> bool:
        """The shared tree is the plain commit, so a subagent that builds on others' edits needs a tree of its own."""
        return self.needs_shared_tree(role) and (overlay or self.task.workspace == "full")

    def needs_shared_tree(self, role: Role) -> bool:
        return role in ("editor", "searcher")

    async def run(self, assignment: Assignment) -> BaseModel:
        assert assignment.temporary
        agent = self.agents[assignment.role]
        stream = Stream(_roots(assignment), agent.tools, assignment.receipt)
        finished = await run_child(
            self._argv(assignment, agent, assignment.temporary),
            cwd=assignment.workspace,
            env=self._env(assignment.temporary),
            stdin=prompts.for_model(assignment, self.task.branches).encode(errors="replace"),
            on_line=stream.take,
        )
        assignment.receipt.killed = finished.killed
        given = stream.answer(finished)
        assignment.receipt.answer = json.dumps(given, indent=2)
        try:
            answer = _ANSWERS[assignment.role].model_validate(given)
        except ValidationError as error:
            raise RunnerError("invalid_report", f"The model's answer is not valid: {first_problem(error)}.") from None
        if isinstance(answer, Claims):
            return editor_report(assignment, answer, stream)
        if isinstance(answer, Findings):
            check_read((source for unit in assignment.units for source in unit.sources), stream)
            findings = (found.model_copy(update={"path": stream.relative(found.path)}) for found in answer.findings)
            return Findings(findings=tuple(findings))
        return answer

    def _argv(self, assignment: Assignment, agent: Agent, temporary: Path) -> list[str | Path]:
        assert self.program
        system, settings = temporary / "system.md", temporary / "settings.json"
        heading = "The task" if assignment.role == "editor" else "The brief"
        system.write_text(f"{agent.instructions}\n\n# {heading}\n\n{assignment.prompt}\n", "utf-8", "replace")
        settings.write_text(json.dumps({"permissions": _permissions(assignment)}))
        allowance = assignment.receipt.allowance_usd
        return [
            *(self.program.path, *_FLAGS, "--tools", ",".join(agent.tools)),
            *(("--add-dir", assignment.tree) if assignment.tree else ()),
            *("--settings", settings, "--system-prompt-file", system),
            *("--json-schema", json.dumps(_ANSWERS[assignment.role].model_json_schema())),
            *("--model", agent.model, "--max-turns", str(agent.max_turns)),
            *(("--max-budget-usd", f"{max(allowance, 0.0001):.4f}") if allowance is not None else ()),
        ]

    def _env(self, temporary: Path) -> dict[str, str]:
        env = self.environment.for_claude(self.task.env, as_user=self.login or bool(self.environment.provider))
        own = {} if self.login else {"CLAUDE_CONFIG_DIR": str(temporary / "config")}
        places = {"TMPDIR": str(temporary), "CLAUDE_CODE_TMPDIR": str(temporary)}
        return {"HOME": str(temporary), **env, **own, **places, **_SETTINGS}


def _roots(assignment: Assignment) -> list[Path]:
    return [assignment.workspace, *filter(None, [assignment.tree])]


def _permissions(assignment: Assignment) -> dict[str, list[str]]:
    """These go in a file: on the command line, a name with a comma or a bracket could grant other rights."""
    owned = (*assignment.paths, *assignment.companions) if assignment.role == "editor" else ()
    return {
        "allow": [f"Edit(/{_escape(assignment.workspace / path)})" for path in owned],
        "deny": [f"Read(/{_escape(root)}/.git/**)" for root in _roots(assignment)],
    }


def _escape(path: Path) -> str:
    as_glob = re.sub(r"([\\\[\]*])", r"\\\1", str(path))
    return re.sub(r"([\\()])", r"\\\1", as_glob)
