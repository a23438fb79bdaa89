"""What `doctor` finds in git, the task, its programs and its credentials."""

import contextlib
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from split_merge.context import RunContext
from split_merge.doctor.workflows import Diagnosis, examine_workflows, named_tasks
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
    def __init__(self, options: Options) -> None:
        self.found: list[Diagnosis] = []
        self.secrets = Secrets(options.environ)
        self._options = options

    async def run(self) -> None:
        options, checkout, examined = self._options, None, False
        with self._checking("git"):
            await self._git()
        with self._checking("repository"):
            checkout = await Checkout.find(options.directory, options.environment)
        variables: list[str] = []
        for one in self._each_task(checkout.root) if checkout else ():
            with self._checking("task"):
                async with open_run(one) as context:
                    variables += context.task.env
                    self.secrets = Secrets(options.environ, variables)
                    await self._task(context)
                    await self._driver(context.driver)
                    examined = True
        if not examined:
            # With no task to go by, the default driver is the likeliest.
            task = Task(prompt="Any.")
            with scratch_space() as scratch:
                shell = Shell(options.environment, task, options.directory)
                await self._driver(driver_class(task)(task, {}, options.environment, shell, scratch, self.secrets))
        if checkout:
            self.found += examine_workflows(checkout.root)
        # Tasks share a driver, a key and rule files.
        self.found = list(dict.fromkeys(self.found))

    def _each_task(self, root: Path) -> list[Options]:
        """The task that the flags name. Without one, those of the workflows, and the default task."""
        options = self._options
        if options.config or options.keys or not (named := named_tasks(root)):
            return [options]
        unnamed = {root / name for name in DEFAULT_FILES} - {source.config for source in named}
        tasks = [replace(options, config=source.config, keys=source.overrides or {}) for source in named]
        return [options, *tasks] if any(map(Path.is_file, unnamed)) else tasks

    async def _git(self) -> None:
        version = await self._options.git.maybe("version") or ""
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            oldest = ".".join(map(str, OLDEST_GIT))
            raise SplitMergeError(
                f"{version or 'It was not found'}. Install git {oldest} or later, and put it on PATH."
            )
        self._ok("git", version.removeprefix("git "))

    async def _task(self, context: RunContext) -> None:
        task, listing = context.task, await context.repo.list_files(Selector(everything=True))
        self._ok("task", f"{task.name} (kind: {task.kind}, driver: {task.driver}, deliver: {task.deliver})")
        self._warn("task", *context.loaded.notices)
        with self._checking("task"):
            self._warn("task", *lint_task(task, listing))
        for name in task.env:
            with self._checking("env"):
                if self._options.environment.named([name]):
                    self._ok("env", f"{name} is set")
                else:
                    self._warn(
                        "env", f"{name} is not set. Export it, unless the task's programs can do without it here."
                    )
        # A variable that is refused would make every command fail, and so hide whether the programs are there.
        shell = replace(context.shell, task=task.model_copy(update={"env": ()}))
        for key in COMMAND_KEYS:
            for command in task.commands(key):
                with self._checking(key):
                    self._program(replace(shell, for_subagent=key == "command"), key, command, listing.entries)
        if any(map(task.commands, COMMAND_KEYS)):
            with self._checking("sandbox"):
                await self._sandbox(shell, context.repo.checkout.root)
        with self._checking("rules"):
            self._warn("rules", *_costly_rules_of_usual_change(context, listing.entries))
            rulebooks = [context.loaded.rules, *await _other_rulebooks(context.repo)]
            if unused := await unused_rule_files(context.repo, rulebooks):
                cure = "Add `rules: auto`" if task.kind == "review" else "Run `split-merge init rules --name rules`"
                self._warn("rules", f"No task uses {some_of(unused)}. {cure}.")

    def _program(self, shell: Shell, key: str, command: Sequence[str], tracked: Collection[str]) -> None:
        program = command[0]
        is_found = shell.find_program(key, command, tracked)
        if is_found or shutil.which(program, path=self._options.environ.get("PATH", "")):
            self._ok(key, f"{program} was found")
        else:
            self._ok(key, f"{program} is looked for only in a run, since `before` or `setup` may install it")

    async def _sandbox(self, shell: Shell, root: Path) -> None:
        try:
            if shell.sandbox:
                self._ok("sandbox", await shell.sandbox.describe())
            await shell.preflight()
        except NoSandbox as missing:
            if not named_tasks(root):
                raise
            on_github = "On GitHub's own Linux runners the action provides one. A run on this machine will ask first."
            self._warn("sandbox", f"{missing.cause} {on_github}")

    async def _driver(self, driver: BaseDriver) -> None:
        program = None
        with self._checking("agent"):
            if program := await driver.locate():
                self._ok("agent", program)
            self._warn("agent", *driver.warnings)
            with self._checking("credentials" if program else "agent"):
                if credentials := await driver.preflight():
                    self._ok("credentials", credentials)
        # A missing program is reported first, and would hide a missing key.
        for keys in driver.keys_needed(driver.task) if driver.extra and not program else ():
            if not any(map(self._options.environ.get, keys)):
                self.found.append(Diagnosis("problem", "credentials", f"There is no model key. Set {keys[0]}."))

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


def _costly_rules_of_usual_change(context: RunContext, paths: Iterable[str]) -> list[str]:
    """Price a change to one file of 8 kB, which has the median amount of rules."""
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
