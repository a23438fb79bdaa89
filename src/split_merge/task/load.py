"""Loading the task with its agent, context and rule files, from where a pull request cannot change them."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from split_merge.git import history
from split_merge.git.command import GitError
from split_merge.git.repo import Repo
from split_merge.model import spelling
from split_merge.model.errors import ErrorKind, SplitMergeError
from split_merge.model.report import Problem
from split_merge.model.result import Result
from split_merge.model.task import COMMAND_KEYS, Role, Task
from split_merge.model.values import fingerprint
from split_merge.task.agent import Agent, built_in_agent, decode, read_agent
from split_merge.task.errors import BadOverride, broken_base
from split_merge.task.files import TaskFiles
from split_merge.task.lint import reject_mistakes
from split_merge.task.rule_files import is_named_rule
from split_merge.task.rule_places import MARKDOWN, convention_for
from split_merge.task.rules import Rulebook
from split_merge.task.task_file import DEFAULT_FILES, build_task, command_list_warnings, name_despite_errors
from split_merge.task.tree import CommitTree
from split_merge.task.yaml_file import Keys, read_keys

# These steer how a run goes and where its result is sent, not what the result is.
_OPERATIONAL = {"workers", "timeout", "retries", "budget", "deliver", "forks"}
# An earlier release stored its own defaults for these keys, and they say nothing of the work in a shard.
_CHANGED_DEFAULTS = {"sandbox", "waivers"}
_BY_THE_RULES = {
    "review": "Find where the files break the repository's rules. Report clear breaches of a rule, and nothing else.",
    "edit": "Bring the files into line with the repository's rules. Edit only where a rule is clearly broken.",
}


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    prompt: str
    """The task's prompt, followed by its context files."""
    agents: Mapping[Role, Agent]
    notices: tuple[str, ...]
    rules: Rulebook = field(default_factory=Rulebook)
    problem: Problem | None = None
    """How the change under review would break the task for later runs. It fails the gate."""
    successor: "Successor | None" = None
    own_files: frozenset[str] = frozenset()
    """The task file and the agent files, by their paths in the repository."""
    trusts_forks: bool = False
    """The task itself says `forks: run`, which a review needs before it runs a command on a fork's code.

    A flag or an input on top of a task file is not enough. `init --forks` writes such an input so that forks can be
    read, and commands that are added to the file later must not start to run on them.
    """

    def steers(self, path: str) -> bool:
        """Whether a file, existing or new, could change what this task or a later one is told to do."""
        if path in self.own_files or path.startswith(".github/split-merge") or convention_for(path):
            return True
        return any(rule.path == path for rule in self.rules.rules) or is_named_rule(path, self.task.rules)

    def is_same_task(self, result: Result) -> bool:
        """Whether a result comes from this task.

        Each release hashes a task in its own way, so the task of an earlier release is compared key by key.
        """
        stored = result.config.model_fields_set
        if result.task_sha256 == self.sha256 or stored >= Task.model_fields.keys():
            return result.task_sha256 == self.sha256
        keys = stored - _OPERATIONAL - _CHANGED_DEFAULTS
        return result.config.model_dump(include=keys) == self.task.model_dump(include=keys)

    def applies_to(self, path: str) -> bool:
        """Whether the task is about a file. A task that is only its rules needs a rule that governs the file."""
        if _is_only_rules(self.task) and self.rules:
            return bool(self.rules.governing(path))
        return True

    @property
    def words(self) -> tuple[str, dict[Role, dict[str, Any]]]:
        """All that every subagent is told, as JSON data. Rules differ from file to file, and are not in it."""
        agents = {role: asdict(replace(agent, warnings=(), repair_models=())) for role, agent in self.agents.items()}
        return self.prompt, agents

    @property
    def sha256(self) -> str:
        return fingerprint([self.task.model_dump(exclude=_OPERATIONAL), self.words, self.rules.digest])


@dataclass(frozen=True)
class Successor:
    """The task as a pull request of this repository leaves it, to be used if the base's task cannot run."""

    loaded: LoadedTask
    base_paths: Collection[str]
    may_cure: Collection[ErrorKind]
    """The failures after which this task may be used. The pull request cannot have caused them on purpose."""

    def with_notice(self, fault: str) -> LoadedTask:
        """Return the task, with a notice that it was used because the base's task failed with `fault`."""
        notice = f"The base branch's task cannot run, and this pull request changes it, so its own was used. {fault}"
        return replace(self.loaded, notices=(notice, *self.loaded.notices))


Vet = Callable[[LoadedTask], None]
"""Raises `SplitMergeError` for a task that its driver could never run."""


@dataclass(frozen=True)
class TaskSource:
    """A task that is given whole, or else a file and the keys that override it."""

    task: Task | None = None
    config: Path | None = None
    """Absolute."""
    overrides: Mapping[str, Any] | None = None


async def load_task(source: TaskSource, repo: Repo, vet: Vet = lambda _: None) -> LoadedTask:
    """Load the task. On a pull request, load it from the base, and check that the merge would not break it."""
    if not repo.trusted_base:
        return await _load(source, TaskFiles(repo))
    base = CommitTree(repo.store, await repo.store.entries(repo.trusted_base), repo.trusted_base)
    head = CommitTree(repo.store, await repo.store.entries(repo.commit), repo.commit)
    fork = bool(repo.trigger and repo.trigger.fork)
    files = TaskFiles(repo, base, None if fork else head)
    current = await _try_load(source, files, {*base.entries, *head.entries}, vet)

    # `future` is the task as it will load once the pull request is merged, or the error that it will give.
    merged = base
    if isinstance(current, SplitMergeError) or _may_change(current.task, base, head):
        merged = await _tree_after_merge(repo, base, head)
    future_files = TaskFiles(repo, merged)
    future = current
    if merged.entries != base.entries:
        future = await _try_load(source, future_files, {*merged.entries}, vet)

    if isinstance(current, SplitMergeError):
        if isinstance(future, LoadedTask) and not fork:
            notice = "The base branch's task does not load, and this pull request repairs it, so its own was used."
            return replace(future, notices=(f"{notice} {current}", *future.notices))
        if isinstance(current, BadOverride) or not files.all_from_base:
            raise current
        remaining = future if isinstance(future, SplitMergeError) else None
        raise broken_base(current, remaining, _name(source, files))

    breakage = _lost_script(future.task, base, merged) if isinstance(future, LoadedTask) else str(future)
    # Whoever removes a task file together with a workflow is retiring the task.
    is_retired = files.task_file and not future_files.task_file and _changes_workflow(base, merged)
    if breakage and not is_retired:
        message = f"This change breaks the task: once it is merged, every run would stop with this error.\n{breakage}"
        return replace(current, problem=Problem(kind="bad_task", message=message))
    if isinstance(future, LoadedTask) and not (breakage or fork) and future.sha256 != current.sha256:
        return replace(current, successor=_successor(current, future, base, head))
    return current


def _successor(current: LoadedTask, future: LoadedTask, base: CommitTree, head: CommitTree) -> Successor:
    """Decide after which failures of the base's task the pull request's version may run in its place."""
    changes_only_the_task = base.differences(head) <= base.consulted
    may_cure: list[ErrorKind] = []
    if changes_only_the_task:
        may_cure += ["bad_command", "setup_failed"]
    if changes_only_the_task or not current.task.command:
        may_cure.append("unknown_model")
        # Some providers refuse a model as they refuse a key.
        if future.task.model != current.task.model:
            may_cure.append("auth")
    # The comment, the cache and the artifact are already known by the base's name.
    renamed = replace(future, task=future.task.model_copy(update={"name": current.task.name}))
    return Successor(renamed, base.entries, may_cure)


def already_loaded(loaded: LoadedTask) -> Callable[..., Awaitable[LoadedTask]]:
    """Make a replacement for `load_task` that returns this task."""

    async def load(*_: object) -> LoadedTask:
        return loaded

    return load


async def _load(source: TaskSource, files: TaskFiles) -> LoadedTask:
    task, file_keys = (source.task, None) if source.task else await _read_task(source, files)
    prompt = task.prompt
    if _is_only_rules(task):
        prompt = _BY_THE_RULES[task.kind]
    for name in task.context:
        text = decode(await files.require(name, "context"), name)
        prompt += f"\n\n<context file={name!r}>\n{text.strip()}\n</context>"
    agents = {}
    for role in task.roles:
        file = task.agents.get(role)
        agent = read_agent(await files.require(file, "agents"), file, role) if file else built_in_agent(role)
        agents[role] = replace(agent.with_models(role, task.models), max_turns=task.max_turns or agent.max_turns)
    rules = await files.rules(task)
    warnings = [warning for agent in agents.values() for warning in agent.warnings]
    own_files = {files.name(file) for file in task.agents.values()}
    if files.task_file:
        own_files.add(files.task_file[0])
    own_forks = spelling.word(file_keys.values.get("forks")) if file_keys else task.forks
    return LoadedTask(
        task,
        prompt,
        agents,
        (*files.notices, *warnings),
        rules,
        own_files=frozenset(own_files),
        trusts_forks=task.forks == own_forks == "run",
    )


def _is_only_rules(task: Task) -> bool:
    """Whether the rules alone say what is to be done. A repair's rules only say how to write the fix."""
    return bool(task.rules) and not (task.prompt or task.concerns or task.kind == "repair")


async def _read_task(source: TaskSource, files: TaskFiles) -> tuple[Task, Keys | None]:
    """Return the task, and the keys of its file if it has a file."""
    overrides = source.overrides or {}
    if not source.config and "prompt" in overrides:
        files.mention_unused(DEFAULT_FILES)
        return build_task(None, overrides), None
    names = [str(source.config)] if source.config else DEFAULT_FILES
    if found := await files.read_task_file(names):
        path, content = found
        keys = read_keys(content, path)
        task = build_task(keys, overrides)
        files.notices += command_list_warnings(keys, overrides)
        if "name" in overrides and not source.config:
            files.refuse_namesake(task.name, used=path)
        return task, keys
    if source.config:
        cure = "" if files.reads_base else " Correct the path, or merge the branch that has the file."
        raise SplitMergeError(f"The task file {files.name(names[0])} {files.absence}{cure}")
    if "command" in overrides or "rules" in overrides or spelling.word(overrides.get("kind")) == "repair":
        return build_task(None, overrides), None
    raise SplitMergeError(
        f"There is no task: {names[0]} {files.absence} Give --prompt, write a task with `split-merge init`, or merge "
        "the branch that has one."
    )


async def _try_load(
    source: TaskSource, files: TaskFiles, paths: Collection[str], vet: Vet
) -> LoadedTask | SplitMergeError:
    """Return the task, or the error that would stop every run in a repository with these paths."""
    try:
        loaded = await _load(source, files)
        vet(loaded)
        reject_mistakes(loaded.task, paths)
    except GitError:
        raise
    except SplitMergeError as error:
        return error
    return loaded


def _name(source: TaskSource, files: TaskFiles) -> str:
    """Return the name of a task that does not load, under which its comment is found."""
    given = source.task.name if source.task else (source.overrides or {}).get("name")
    return name_despite_errors(given, files.task_file)


def _may_change(task: Task, base: CommitTree, head: CommitTree) -> bool:
    """Whether the head differs in a file that the task names. `base` is the tree that the task was loaded from."""
    differing = base.differences(head)
    rules = task.rules and any(path.lower().endswith((*MARKDOWN, ".cursorrules")) for path in differing)
    return bool(rules or differing & (base.consulted | _scripts(task)))


async def _tree_after_merge(repo: Repo, base: CommitTree, head: CommitTree) -> CommitTree:
    """Apply the pull request's change to the base. The head of a branch that is behind would have an old task."""
    assert base.commit
    fork_point = await history.merge_base(repo.store, base.commit, repo.commit, may_fetch=True, name="the base")
    before = base.entries if fork_point == base.commit else await repo.store.entries(fork_point)
    return base.with_change(before, head.entries)


def _lost_script(task: Task, base: CommitTree, merged: CommitTree) -> str | None:
    """Name a script that the task runs and the change removes."""
    gone = [path for path in _scripts(task) if path in base.entries and path not in merged.entries]
    return f"The task runs {min(gone)}, which is no longer there." if gone else None


def _changes_workflow(base: CommitTree, merged: CommitTree) -> bool:
    return any(path.startswith(".github/workflows/") for path in base.differences(merged))


def _scripts(task: Task) -> set[str]:
    """Return the words of the task's commands that may name a script: each program, and its first argument."""
    return {word.removeprefix("./") for key in COMMAND_KEYS for command in task.commands(key) for word in command[:2]}
