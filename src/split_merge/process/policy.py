"""Decides whether a task's commands run in the sandbox, and what happens on a machine that cannot make one."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio

from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.process.command import Shell
from split_merge.process.environment import Environment, is_model_key
from split_merge.process.sandbox import Sandbox
from split_merge.process.scratch import Scratch

# Some CI services give a job a terminal at which nobody sits.
_ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Grant:
    """What the user allows the commands in a result folder. The folder's author cannot grant them anything."""

    sandbox: bool | Literal["online"] | None = None
    env: tuple[str, ...] = ()


def make_shell(
    environment: Environment,
    task: Task,
    checkout: Path,
    scratch: Scratch,
    *,
    private: Iterable[Path | None] = (),
    planning: bool = False,
    may_ask: bool = False,
    grant: Grant | None = None,
) -> Shell:
    """Make the shell for a task's commands. Nothing is started or asked until `Shell.preflight`.

    `private` are further directories that no command may see. `planning` says that nothing will be edited. `may_ask`
    allows a question on the terminal. A `grant` says that the task came from a result folder.
    """
    if grant:
        sandbox = (task.sandbox or "online") if grant.sandbox is None else grant.sandbox
        task = task.model_copy(update={"sandbox": sandbox, "env": grant.env})
    commands = [command for key in COMMAND_KEYS for command in task.commands(key)]
    if not task.sandbox or not commands:
        return Shell(environment, task, checkout)

    risk = "come from a result folder" if grant else _risk(environment, task, planning=planning)

    async def may_go_without(cause: str) -> bool:
        if task.sandbox is True:
            return False
        if not risk:
            return True
        # A GitHub job never has anyone to answer, though some runners give its steps a terminal.
        if not may_ask or environment.in_github_job or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        return await _ask(f"There is no sandbox: {cause}\nThis task's commands {risk}. Run them with your rights?")

    # Whoever wrote the task may show its commands a file, by naming it.
    paths = [environment.variables.get(name, "") for name in task.env if not is_model_key(name)]
    if not grant:
        paths += [word for command in commands for word in command]
    hidden = [scratch.root, *(path for path in private if path)]
    made = Sandbox(environment, checkout, scratch.root / "downloads", hidden, paths, may_go_without)
    return Shell(environment, task, checkout, sandbox=made)


def _risk(environment: Environment, task: Task, *, planning: bool) -> str | None:
    """Why the commands need a sandbox, in words that follow "commands". None for the user's own code and codemods."""
    if environment.in_ci:
        return "run in a job, beside its secrets"
    if planning or not any(task.commands(key) for key in COMMAND_KEYS if key != "before"):
        return None
    has_model = task.driver != "command" or task.prompt or task.rules or any(map(is_model_key, task.env))
    return "can run code that a model wrote" if has_model else None


async def _ask(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    # A plain read would block the event loop, and with it Ctrl-C.
    with anyio.move_on_after(_ANSWER_SECONDS):
        await anyio.wait_readable(sys.stdin)
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    return False
