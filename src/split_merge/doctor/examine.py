"""Checking git, each task, its programs and its credentials."""

import contextlib
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from split_merge.context import RunContext
from split_merge.doctor.diagnosis import Diagnosis
from split_merge.doctor.workflows import examine_workflows, named_tasks
from split_merge.drivers.base import BaseDriver
from split_merge.drivers.choose import driver_class
from split_merge.git.checkout import Checkout
from split_merge.git.command import OLDEST_GIT
from split_merge.git.repo import Repo, Selector
from split_merge.git.selection import patterns_of
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import FILE_OVERHEAD
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.model.values import some_of
from split_merge.process.command import Shell
from split_merge.process.sandbox import NoSandbox
from split_merge.process.scratch import scratch_space
from split_merge.process.secrets import Secrets
from split_merge.run.options import Options
from split_merge.run.preview import BucketSize, costly_rules_warning
from split_merge.run.startup import open_run
from split_merge.task.lint import lint_task
from split_merge.task.load import TaskSource, load_task
from split_merge.task.rule_files import unused_rule_files
from split_merge.task.rules import Rulebook
from split_merge.task.task_file import DEFAULT_FILES


class Examination:
    """One run of `doctor`. A check that fails adds a problem to `diagnoses`, and the other checks go on."""

    def __init__(self, options: Options) -> None:
        self.diagnoses: list[Diagnosis] = []
        self.secrets = Secrets(options.environ)
        """The values to redact from the report, which include the variables that the tasks pass on."""
        self._options = options

    async def run(self) -> None:
        checkout = None
        with self._checking("git"):
            await self._check_git()
        with self._checking("repository"):
            checkout = await Checkout.find(self._options.directory, self._options.environment)
        checked_a_task = checkout is not None and await self._check_tasks(checkout.root)
        if not checked_a_task:
            await self._check_default_driver()
        if checkout:
            self.diagnoses += examine_workflows(checkout.root)
        # Tasks share a driver, a key and rule files, so several tasks may give the same diagnosis.
        self.diagnoses = list(dict.fromkeys(self.diagnoses))

    async def _check_git(self) -> None:
        version = await self._options.git.maybe("version") or ""
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            oldest = ".".join(map(str, OLDEST_GIT))
            raise SplitMergeError(
                f"{version or 'It was not found'}. Install git {oldest} or later, and put it on PATH."
            )
        self._ok("git", version.removeprefix("git "))

    async def _check_tasks(self, root: Path) -> bool:
        """Check each task and its driver, and return whether any task could be checked."""
        checked_any = False
        variables: list[str] = []
        for options in self._options_of_each_task(root):
            with self._checking("task"):
                async with open_run(options) as context:
                    variables += context.task.env
                    self.secrets = Secrets(options.environ, variables)
                    await self._check_task(context)
                    await self._check_driver(context.driver)
                    checked_any = True
        return checked_any

    def _options_of_each_task(self, root: Path) -> list[Options]:
        """Choose the task that the flags name, or else the workflows' tasks and the default task."""
        options = self._options
        if options.config or options.keys:
            return [options]
        sources = named_tasks(root)
        tasks = [replace(options, config=source.config, keys=source.overrides or {}) for source in sources]
        unused_defaults = {root / name for name in DEFAULT_FILES} - {source.config for source in sources}
        if not tasks or any(path.is_file() for path in unused_defaults):
            return [options, *tasks]
        return tasks

    async def _check_task(self, context: RunContext) -> None:
        task = context.task
        listing = await context.repo.list_files(Selector(everything=True))
        self._ok("task", f"{task.name} (kind: {task.kind}, driver: {task.driver}, deliver: {task.deliver})")
        self._warn("task", *context.loaded.notices)
        with self._checking("task"):
            self._warn("task", *lint_task(task, listing))
        for name in task.env:
            with self._checking("env"):
                self._check_variable(name)
        await self._check_commands(context, listing.entries)
        with self._checking("rules"):
            await self._check_rules(context, listing.entries)

    def _check_variable(self, name: str) -> None:
        if self._options.environment.named([name]):
            self._ok("env", f"{name} is set")
        else:
            self._warn("env", f"{name} is not set. Export it, unless the task's programs can do without it here.")

    async def _check_commands(self, context: RunContext, tracked: Collection[str]) -> None:
        task = context.task
        # A variable that is refused would make every command fail, and so hide whether the programs are there.
        shell = replace(context.shell, task=task.model_copy(update={"env": ()}))
        for key in COMMAND_KEYS:
            for command in task.commands(key):
                with self._checking(key):
                    self._check_program(replace(shell, for_subagent=key == "command"), key, command, tracked)
        if task.has_commands:
            with self._checking("sandbox"):
                await self._check_sandbox(shell, context.repo.checkout.root)

    def _check_program(self, shell: Shell, key: str, command: Sequence[str], tracked: Collection[str]) -> None:
        program = command[0]
        is_found = shell.find_program(key, command, tracked)
        if is_found or shutil.which(program, path=self._options.environ.get("PATH", "")):
            self._ok(key, f"{program} was found")
        else:
            self._ok(key, f"{program} was not found here. That is fine if `before` or `setup` installs it")

    async def _check_sandbox(self, shell: Shell, root: Path) -> None:
        try:
            if shell.sandbox:
                self._ok("sandbox", await shell.sandbox.describe())
            await shell.preflight()
        except NoSandbox as missing:
            if not named_tasks(root):
                raise
            on_github = "On GitHub's own Linux runners the action provides one. A run on this machine will ask first."
            self._warn("sandbox", f"{missing.cause} {on_github}")

    async def _check_rules(self, context: RunContext, tracked: Collection[str]) -> None:
        self._warn("rules", *_costly_rules_of_usual_change(context, tracked))
        rulebooks = [context.loaded.rules, *await _other_rulebooks(context.repo)]
        if unused := await unused_rule_files(context.repo, rulebooks):
            is_review = context.task.kind == "review"
            cure = "Add `rules: auto`" if is_review else "Run `split-merge init rules --name rules`"
            self._warn("rules", f"No task uses {some_of(unused)}. {cure}.")

    async def _check_default_driver(self) -> None:
        """Check the driver that a task would most likely use, for want of a task."""
        options, task = self._options, Task(prompt="Any.")
        with scratch_space() as scratch:
            shell = Shell(options.environment, task, options.directory)
            await self._check_driver(driver_class(task)(task, {}, options.environment, shell, scratch, self.secrets))

    async def _check_driver(self, driver: BaseDriver) -> None:
        program = None
        with self._checking("agent"):
            program = await driver.locate()
            if program:
                self._ok("agent", program)
            self._warn("agent", *driver.warnings)
            with self._checking("credentials" if program else "agent"):
                if credentials := await driver.preflight():
                    self._ok("credentials", credentials)
        if driver.extra and not program:
            # The driver has stopped at its missing program, so it has not looked for its keys.
            self._check_keys_are_set(driver)

    def _check_keys_are_set(self, driver: BaseDriver) -> None:
        for alternatives in driver.keys_needed(driver.task):
            if not any(self._options.environ.get(name) for name in alternatives):
                message = f"There is no model key. Set {alternatives[0]}."
                self.diagnoses.append(Diagnosis("problem", "credentials", message))

    @contextlib.contextmanager
    def _checking(self, subject: str) -> Iterator[None]:
        """Turn an error in the block into a problem with this subject."""
        try:
            yield
        except (SplitMergeError, OSError) as error:
            self.diagnoses.append(Diagnosis("problem", subject, str(error).removeprefix(f"{subject}: ")))

    def _ok(self, subject: str, message: str) -> None:
        self.diagnoses.append(Diagnosis("ok", subject, message))

    def _warn(self, subject: str, *messages: str) -> None:
        self.diagnoses += [Diagnosis("warning", subject, message) for message in messages]


def _costly_rules_of_usual_change(context: RunContext, paths: Iterable[str]) -> list[str]:
    """Warn if rules are most of the cost of a typical change: one file of 8 kB, with the median amount of rules."""
    rules = context.loaded.rules
    governed = [path for path in filter(patterns_of(context.task), paths) if rules.governing(path)]
    governed.sort(key=lambda path: sum(len(rule.shown) for rule in rules.governing(path)))
    if not governed:
        return []
    median = governed[len(governed) // 2]
    warning = costly_rules_warning(context, [BucketSize([median], 8000 + FILE_OVERHEAD)])
    return [f"For a change to one file: {warning}"] if warning else []


async def _other_rulebooks(repo: Repo) -> list[Rulebook]:
    """Load the rules of the tasks in the usual places and in the workflows, if they load."""
    root, rulebooks = repo.checkout.root, []
    usual = sorted([*root.glob(".github/split-merge.y*ml"), *root.glob(".github/split-merge/*.y*ml")])
    for source in (*(TaskSource(config=path) for path in usual), *named_tasks(root)):
        with contextlib.suppress(SplitMergeError):
            rulebooks.append((await load_task(source, repo)).rules)
    return rulebooks
