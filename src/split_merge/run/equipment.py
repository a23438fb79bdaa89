"""The programs and credentials that a task needs, checked before any subagent starts."""

from dataclasses import dataclass
from typing import Self

from split_merge.drivers.base import Driver
from split_merge.drivers.claude.program import (
    NOT_INSTALLED,
    MissingKey,
    Program,
    find_program,
    needs_login,
)
from split_merge.drivers.programs import CommandDriver, EnvelopeDriver
from split_merge.git.listing import Listing
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import COMMAND_KEYS
from split_merge.process.command import check_program
from split_merge.process.environment import is_model_key, runs_checkout
from split_merge.run.session import Session


@dataclass(frozen=True)
class Equipment:
    session: Session
    listing: Listing
    claude: Program | None

    @classmethod
    async def gather(cls, session: Session, listing: Listing) -> Self:
        if not session.uses_claude:
            return cls(session, listing, None)
        return cls(session, listing, await find_program(session.request.environment, session.scratch.directory("home")))

    async def driver(self) -> Driver:
        session, task, environment = self.session, self.session.task, self.session.request.environment
        for key in COMMAND_KEYS:
            self.look_for(key)
        if session.request.driver:
            return session.request.driver
        if not task.command:
            from split_merge.drivers.claude.driver import ClaudeDriver

            if not self.claude:
                raise SplitMergeError(NOT_INSTALLED)
            environment.named(task.env)
            login = await needs_login(self.claude, environment, session.scratch.directory("home"))
            return ClaudeDriver(self.claude, task, session.loaded.agents, environment, login)
        keys = [name for name in task.env if is_model_key(name)]
        if keys and environment.in_ci and not environment.named(keys):
            raise MissingKey(f"There is no model key: the task passes on {' and '.join(keys)}, which is not set.")
        shell = session.shell(for_subagent=True)
        if task.driver == "command":
            return CommandDriver(task.command, shell)
        return EnvelopeDriver(task.command, shell, task, session.loaded.agents)

    def look_for(self, key: str) -> bool:
        """Raise if the program of one of the task's commands is missing. False if there is none to look for yet."""
        command, shell = (
            next(iter(self.session.task.commands(key)), None),
            self.session.shell(for_subagent=key == "command"),
        )
        if not command or (shell.set_up and key != "setup") or (key == "command" and self.session.request.driver):
            return False
        check_program(key, command, shell.env(self.session.scratch.root, None), self.listing.entries)
        return True

    def warnings(self) -> list[str]:
        task, found = self.session.task, []
        if self.claude and self.claude.warning:
            found.append(self.claude.warning)
        if (task.check or task.verify) and not task.setup:
            shell = self.session.shell(for_subagent=False)
            if runs_checkout(shell.variables, shell.checkout):
                found.append(
                    "A Python on PATH has this checkout installed in editable mode, so a `check` or `verify` that "
                    "imports the project would test the unedited code. Set `setup`, for example to `uv sync`."
                )
        return found
