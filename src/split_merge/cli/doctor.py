"""`split-merge doctor`."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import indent
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.doctor.diagnosis import Diagnosis
from split_merge.doctor.workflows import examine_workflows
from split_merge.drivers.claude.program import NOT_INSTALLED, Program, find_program, needs_login
from split_merge.git.checkout import Checkout
from split_merge.git.command import OLDEST_GIT
from split_merge.git.repo import Selector
from split_merge.git.selection import matcher
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import printable
from split_merge.model.task import COMMAND_KEYS
from split_merge.process.environment import CLAUDE_KEYS
from split_merge.process.scratch import scratch_space
from split_merge.process.secrets import Secrets
from split_merge.render.words import counted
from split_merge.run.equipment import Equipment
from split_merge.run.invocation import Invocation, until_interrupted
from split_merge.run.session import Session, open_session


@click.command()
@shared.task_options
@click.pass_obj
def doctor(environ: Mapping[str, str], /, **options: Any) -> int:
    """Check git, the task, its programs, the credentials and the workflows, and say how to mend what is amiss.

    It calls no model and runs none of the task's commands. The exit status is 1 if it finds a problem, and 0 if it has
    only warnings.
    """
    examination = _Examination(Invocation(environ), Secrets(environ))
    until_interrupted(lambda: examination.run(options))
    for found in examination.found:
        text = printable(examination.secrets.redact(f"{found.subject}: {found.message}"))
        click.echo(f"{found.status:9}{indent(text, ' ' * 9).lstrip()}")
    statuses = [found.status for found in examination.found]
    click.echo(f"\n{counted(statuses.count('problem'), 'problem')}, {counted(statuses.count('warning'), 'warning')}.")
    return int("problem" in statuses)


@dataclass
class _Examination:
    invocation: Invocation
    secrets: Secrets
    found: list[Diagnosis] = field(default_factory=list)

    async def run(self, options: Mapping[str, Any]) -> None:
        checkout = task = None
        with self._checking("git"):
            await self._git()
        with self._checking("repository"):
            checkout = await Checkout.find(self.invocation.directory, self.invocation.environment)
        if checkout:
            with self._checking("task"):
                async with open_session(self.invocation.request({**options, "no_cache": True})) as session:
                    task, self.secrets = session.task, session.secrets
                    await self._task(session)
        # With no task to go by, the default driver is the likeliest.
        if not task or task.driver == "claude":
            with scratch_space() as scratch:
                await self._claude(scratch.directory("home"))
        if checkout:
            self.found += examine_workflows(checkout.root)

    async def _git(self) -> None:
        version = await self.invocation.git.maybe("version") or ""
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            oldest = ".".join(map(str, OLDEST_GIT))
            raise SplitMergeError(
                f"{version or 'It was not found'}. Install git {oldest} or later, and put it on PATH."
            )
        self._ok("git", version.removeprefix("git "))

    async def _task(self, session: Session) -> None:
        task, listing = session.task, await session.repo.list_files(Selector(everything=True))
        self._ok("task", f"{task.name} (kind: {task.kind}, driver: {task.driver}, deliver: {task.deliver})")
        self._warn("task", *session.loaded.notices)
        with self._checking("task"):
            if task.include and not any(map(matcher(task.include), listing.entries)):
                self._warn("task", "`include` matches no file, so the gate would check nothing. Correct its patterns.")
        for name in task.env:
            with self._checking("env"):
                if self.invocation.environment.named([name]):
                    self._ok("env", f"{name} is set")
                else:
                    self._warn(
                        "env", f"{name} is not set. Export it, unless the task's programs can do without it here."
                    )
        # A variable that is refused would make every shell fail, and so hide whether the programs are there.
        session = replace(session, loaded=replace(session.loaded, task=task.model_copy(update={"env": ()})))
        equipment = Equipment(session, listing, None)
        for key in COMMAND_KEYS:
            with self._checking(key):
                for command in task.commands(key):
                    found = "was found" if equipment.look_for(key) else "is left to `setup`, which may install it"
                    self._ok(key, f"{command[0]} {found}")
        self._warn("check", *equipment.warnings())

    async def _claude(self, home: Path) -> None:
        environment = self.invocation.environment
        program: Program | None = None
        with self._checking("agent"):
            if not (program := await find_program(environment, home)):
                raise SplitMergeError(NOT_INSTALLED)
            self._ok("agent", f"Claude Code {program.version} at {program.path}")
            self._warn("agent", *filter(None, [program.warning]))
        with self._checking("credentials"):
            if environment.provider:
                self._ok("credentials", f"left to {environment.provider.title()}, and not checked")
            elif environment.claude_key:
                self._ok("credentials", f"{environment.claude_key} is set")
            elif not program:
                raise SplitMergeError(f"There is no model key. Set {CLAUDE_KEYS[0]} or {CLAUDE_KEYS[1]}.")
            elif await needs_login(program, environment, home):
                self._ok("credentials", "your own Claude Code login")

    @contextlib.contextmanager
    def _checking(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (SplitMergeError, OSError) as error:
            self.found.append(Diagnosis("problem", subject, str(error).removeprefix(f"{subject}: ")))

    def _ok(self, subject: str, message: str) -> None:
        self.found.append(Diagnosis("ok", subject, message))

    def _warn(self, subject: str, *messages: str) -> None:
        self.found += [Diagnosis("warning", subject, message) for message in messages]
