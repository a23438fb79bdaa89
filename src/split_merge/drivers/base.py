"""What every driver does for a run, and the `Assignment` that a user's own driver is given."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from split_merge.drivers.job import Answered, Job, ReadingJob, WritingJob, Written
from split_merge.git.repo import Repo
from split_merge.git.store import Entry
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.files import Blob, Change, Unit
from split_merge.model.finding import Lookup
from split_merge.model.report import Bucket
from split_merge.model.result import Tokens
from split_merge.model.task import Role, Task
from split_merge.model.values import Shape
from split_merge.process.command import Shell
from split_merge.process.environment import Environment, is_model_key
from split_merge.process.scratch import Scratch
from split_merge.process.secrets import Secrets
from split_merge.task.agent import Agent

Answer = BaseModel | Mapping[str, Any] | str


class MissingKey(SplitMergeError):
    """The driver has no credentials for its model."""


@dataclass
class Meter:
    """What an attempt used and said. A driver fills it in as it goes, so it survives a crash or a timeout."""

    allowance_usd: float | None = None
    """The most that the attempt should spend."""
    cost_usd: float | None = None
    tokens: Tokens | None = None
    model: str | None = None
    """The model that really answered."""
    killed: bool = False
    unpriced: bool = False
    """The model is local, so the attempt has no cost, even if it is killed."""
    answer: str | None = None
    """As it was given, for the result folder."""
    output: str | None = None
    """What else its program printed, for the result folder."""
    warn: Callable[[str], None] = lambda _: None
    """Call with a notice for the whole run."""
    slow_down: Callable[[], None] = lambda: None
    """Call on meeting a rate limit that the driver is going to wait out by itself."""
    extend: Callable[[float], None] = lambda _: None
    """Call with seconds of waiting that are not to count against `timeout`."""
    lookups: Sequence[Lookup] = ()
    """A model's calls of Read, Grep and Glob."""
    written: Mapping[str, Change] = field(default_factory=dict)
    """What a writing job had made of its files when it was stopped."""

    def note(self, answer: Answer) -> object:
        """Record a program's answer and its cost, valid or not. Returns the answer as JSON data, or else None.

        An answer that reports a rate limit or a bad key raises, since those concern the whole pool.
        """
        try:
            given = answer.model_dump() if isinstance(answer, BaseModel) else answer
            self.answer = given if isinstance(given, str) else json.dumps(dict(given), indent=2, default=_plain)
            data = json.loads(self.answer)
        except (ValueError, TypeError, RecursionError):
            return None
        if not isinstance(data, dict):
            return data
        cost, error = data.get("cost_usd"), data.get("error")
        if isinstance(cost, int | float) and 0 <= cost < 1e9:
            self.cost_usd = float(cost)
        with contextlib.suppress(KeyError, ValidationError):
            self.tokens = Tokens.model_validate(data["tokens"])
        if isinstance(error, dict) and error.get("kind") in ("rate_limited", "auth", "account", "unknown_model"):
            raise RunnerError(error["kind"], str(error.get("message") or "The subagent said no more."))
        return data


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise TypeError(type(value))


@dataclass(frozen=True)
class Assignment(Bucket):
    """One attempt, as a Python driver or a program gets it. `paths` are relative to `workspace`."""

    prompt: str = ""
    """The task in words, followed by its context files."""
    role: Role = "editor"
    feedback: str | None = None
    """Why the last attempt at these files failed."""
    workspace: Path = Path()
    units: tuple[Unit, ...] = ()
    concern: str | None = None
    candidates: tuple[Mapping[str, Any], ...] = ()
    temporary: Path | None = None
    """An empty directory for this attempt's own use."""
    tree: Path | None = None
    """Always None. The files to read are in `workspace`."""
    receipt: Meter = field(default_factory=Meter)
    draft: Mapping[str, bytes | None] = field(default_factory=dict)
    """What the last attempt made of its files, by path; None for a deletion. `feedback` is about these bytes."""
    overlay: Mapping[str, Blob | None] = field(default_factory=dict)
    """Other subagents' edits that it is to build on, by path. The workspace has them already."""
    package_of: Callable[[str], str] = lambda _: "."
    """The directory of a path's package."""
    rules: str = ""
    """The text of the rules that govern its files."""
    siblings: int = 0
    """How many other subagents get the very same files, under another concern."""
    repo: Repo | None = field(default=None, repr=False)
    """For a driver that reads the repository from git."""
    read: Callable[[Collection[str]], Mapping[str, Blob | None]] = field(default=lambda _: {}, repr=False)
    """Reads files of the workspace as git would store them."""
    places: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What `find` printed of its files, by path."""

    @property
    def companions(self) -> tuple[str, ...]:
        """Further files that it owns, existing or new."""
        return tuple(source.path for unit in self.units for source, _ in unit.companions)

    @property
    def diff(self) -> str | None:
        """What the change did to its files, in a review and under `scope: lines`."""
        sources = [source for unit in self.units for source in unit.inputs if source.diff is not None]
        if not sources:
            return None
        return "".join(
            f"--- {f'a/{source.path}' if source.base else '/dev/null'}\n"
            f"+++ {f'b/{source.path}' if source.blob else '/dev/null'}\n{source.diff}"
            for source in sources
        )


Driver = Callable[[Assignment], Awaitable[Answer]]
"""An editor answers with a `SubagentReport`, or its fields as a mapping or as JSON; other roles likewise."""


class BaseDriver(ABC):
    """How subagents run. A run asks its driver these questions, and never which driver it is."""

    extra: ClassVar[str | None] = None
    """The package extra that it needs."""
    is_model: ClassVar[bool] = False
    """Whether it is a model with our prompts and tools. Only a model is given jobs that span the whole change."""
    spends: ClassVar[bool] = True
    """Whether `budget` applies."""
    takes_draft: ClassVar[bool] = True
    """Whether a retry is shown what the last attempt wrote."""
    repairs_in_place: ClassVar[bool] = False
    """Whether a retry finds its draft in place. A program starts from clean files, since it may not be idempotent."""
    confined: ClassVar[bool] = False
    """Whether it cannot reach the checkout, so that its user may go on editing during a run."""
    reads_configuration: ClassVar[bool] = False
    """Whether its work depends on `setup` and on the configuration files above a file."""
    sees_checkout_form: ClassVar[bool] = False
    """Whether its files have the checkout's line endings and encodings. Others get them as git stores them."""

    def __init__(
        self,
        task: Task,
        agents: Mapping[Role, Agent],
        environment: Environment,
        shell: Shell,
        scratch: Scratch,
        secrets: Secrets,
    ) -> None:
        self.task = task
        self.agents = agents
        self.environment = environment
        self.shell = shell
        self.scratch = scratch
        self.secrets = secrets
        self.warnings: list[str] = []

    @abstractmethod
    async def ask(self, job: ReadingJob[Shape], subagent_id: str, meter: Meter) -> Answered[Shape]:
        """Have a subagent answer, and change nothing. Whatever goes wrong with it raises `RunnerError`."""

    @abstractmethod
    async def write(self, job: WritingJob, subagent_id: str, meter: Meter) -> Written:
        """Have a subagent change files. If this raises, `meter.written` has what the subagent had done."""

    @abstractmethod
    def identity(self, role: Role, tier: int = 0) -> str:
        """A hash of who would do a role's work: the server, the model, its instructions and its tools."""

    @abstractmethod
    def request_key(self, job: Job) -> str:
        """A hash of the whole request for a job, but for the date and the paths of temporary directories."""

    def tracked_programs(self, entries: Mapping[str, Entry]) -> dict[str, str]:
        """The object ids, by path, of the files of a tree that the driver runs. A cache key needs these too."""
        return {}

    async def locate(self) -> str | None:
        """Find the program or library that it runs, and describe that. This needs no key and costs nothing."""
        return None

    async def preflight(self) -> str | None:
        """Raise if no attempt could succeed (`MissingKey` for want of credentials), else describe the credentials."""
        keys = self.key_variables(self.task)
        if keys and self.environment.in_ci and not self.environment.named(keys):
            raise MissingKey(f"There is no model key: the task passes on {' and '.join(keys)}, which is not set.")
        return None

    @classmethod  # noqa: B027
    def vet(cls, agents: Mapping[Role, Agent]) -> None:
        """Raise `SplitMergeError` if it could not run these agents on any machine."""

    @classmethod
    def key_variables(cls, task: Task, model: str | None = None) -> Sequence[str]:
        """The variables of which a workflow must set one for `model`, the usual one first."""
        return [name for name in task.env if is_model_key(name)]

    @classmethod
    def keys_needed(cls, task: Task) -> list[Sequence[str]]:
        """The `key_variables` of each provider that the task uses."""
        needed: list[Sequence[str]] = []
        for model in task.models or [None]:
            variables = tuple(cls.key_variables(task, model))
            if variables and variables not in needed:
                needed.append(variables)
        return needed

    @property
    def models(self) -> list[str]:
        """Every model that a subagent may be given."""
        return list(dict.fromkeys(model for agent in self.agents.values() for model in agent.models))

    @property
    def reuse(self) -> bool:
        """Whether its work is cached, unless the task says otherwise."""
        return True

    @property
    def cost_basis(self) -> str:
        """How `forecast` comes to its figure."""
        return f"the {self.task.driver} driver's prices are not known"

    def forecast(
        self, role: Role, prompt: str, weight: int, units: int, siblings: int = 0, peers: int = 1, tier: int = 0
    ) -> float | None:
        """US dollars for one attempt at this many units of this total weight. None if its prices are not known."""
        return None
