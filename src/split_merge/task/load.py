"""Loading the task with its agent and context files, from where a pull request cannot change them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from split_merge.git.repo import Repo
from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from split_merge.model.report import Problem
from split_merge.model.task import Role, Task
from split_merge.model.values import fingerprint
from split_merge.task.agent import Agent, built_in_agent, decode, read_agent
from split_merge.task.task_file import DEFAULT_FILES, build_task
from split_merge.task.yaml_file import read_keys

# These steer how a run goes and where its result is sent, not what the result is.
_OPERATIONAL = {"workers", "timeout", "retries", "budget", "deliver", "forks"}


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    prompt: str
    """The task's prompt, followed by its context files."""
    agents: Mapping[Role, Agent]
    notices: tuple[str, ...]
    problem: Problem | None = None
    """Why the change that is being run on would break the task for later runs."""

    @property
    def words(self) -> tuple[str, dict[Role, dict[str, Any]]]:
        """All that subagents are told, as JSON data."""
        return self.prompt, {role: asdict(replace(agent, warnings=())) for role, agent in self.agents.items()}

    @property
    def sha256(self) -> str:
        return fingerprint([self.task.model_dump(exclude=_OPERATIONAL), self.words])


@dataclass(frozen=True)
class TaskSource:
    """A task that is given whole, or else a file and the keys that override it."""

    task: Task | None = None
    config: Path | None = None
    """Absolute."""
    overrides: Mapping[str, Any] | None = None


async def load_task(source: TaskSource, repo: Repo) -> LoadedTask:
    files = _Files(repo)
    task = source.task or await _read_task(source, files)
    prompt = task.prompt
    for name in task.context:
        text = decode(await files.require(name, "context"), name)
        prompt += f"\n\n<context file={name!r}>\n{text.strip()}\n</context>"
    agents = {}
    for role in task.roles:
        file = task.agents.get(role)
        agent = read_agent(await files.require(file, "agents"), file, role) if file else built_in_agent(role)
        agents[role] = replace(agent, model=task.model or agent.model, max_turns=task.max_turns or agent.max_turns)
    warnings = [warning for agent in agents.values() for warning in agent.warnings]
    return LoadedTask(task, prompt, agents, (*files.notices, *warnings))


async def _read_task(source: TaskSource, files: "_Files") -> Task:
    overrides = source.overrides or {}
    if not source.config and "prompt" in overrides:
        files.mention_unused(DEFAULT_FILES)
        return build_task(None, overrides)
    names = [str(source.config)] if source.config else DEFAULT_FILES
    if found := await files.first(names):
        # A task from the base must not be completed by files that the pull request brings.
        files.may_use_head &= bool(files.notices)
        return build_task(read_keys(found[1], found[0]), overrides)
    if source.config:
        raise SplitMergeError(f"The task file {files.name(names[0])} {files.absence}")
    if "command" in overrides or "rules" in overrides:
        return build_task(None, overrides)
    raise SplitMergeError(
        f"There is no task: {names[0]} {files.absence} Give --prompt, or write a task with `split-merge init`."
    )


class _Files:
    """Files by their path from the repository's root: on a pull request the base's, and otherwise those on disk."""

    def __init__(self, repo: Repo) -> None:
        self.notices: list[str] = []
        self.may_use_head = not (repo.trigger and repo.trigger.fork)
        self._repo, self._root = repo, repo.checkout.root

    @property
    def absence(self) -> str:
        if self._repo.trusted_base:
            return "is not on the base branch, and a pull request cannot supply it. Merge it first."
        return "does not exist."

    def mention_unused(self, names: Sequence[str]) -> None:
        """On a laptop a prompt may be meant for the task file. In a workflow it is a second task."""
        for name in names:
            if not self._repo.trigger and (self._root / name).exists():
                self.notices.append(f"`{name}` was not loaded, since a prompt was given. Add --config to use both.")

    def name(self, given: str) -> str:
        return self._repo.checkout.locate(self._root / given) or str(self._root / given)

    async def require(self, given: str, key: str) -> bytes:
        if found := await self.first([given]):
            return found[1]
        raise SplitMergeError(f"{key}: {self.name(given)} {self.absence} Paths start at the repository's root.")

    async def first(self, candidates: Sequence[str]) -> tuple[str, bytes] | None:
        names = [self.name(given) for given in candidates]
        for name in names:
            if (content := await self._trusted(name)) is not None:
                return name, content
        for name in names if self._repo.trusted_base and self.may_use_head else ():
            if (content := await self._committed(self._repo.commit, name)) is not None:
                self.notices.append(f"`{name}` is not on the base branch yet, so this pull request's own was used.")
                return name, content
        return None

    async def _trusted(self, name: str) -> bytes | None:
        if (base := self._repo.trusted_base) and not name.startswith("/"):
            return await self._committed(base, name)
        try:
            with (self._root / name).open("rb") as file:
                return _within_limit(file.read(limits.FILE_BYTES + 1), name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise SplitMergeError(f"{name} cannot be read: {error.strerror}. Name a text file.") from None

    async def _committed(self, commit: str, name: str) -> bytes | None:
        content = await self._repo.store.file(commit, name)
        return None if content is None else _within_limit(content, name)


def _within_limit(content: bytes, name: str) -> bytes:
    if len(content) > limits.FILE_BYTES:
        raise SplitMergeError(f"{name} is over {limits.FILE_BYTES:,} bytes, which is too much to tell a subagent.")
    return content
