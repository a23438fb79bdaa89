"""`BaseDriver`: everything that the rest of a run may ask of a driver."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from split_merge.drivers.job import Job, ReadingJob, ReadingResult, WritingJob, WritingResult
from split_merge.drivers.meter import Meter
from split_merge.git.store import Entry
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Role, Task
from split_merge.model.values import Shape
from split_merge.process.command import Shell
from split_merge.process.environment import Environment, is_model_key
from split_merge.process.scratch import Scratch
from split_merge.process.secrets import Secrets
from split_merge.task.agent import Agent


class MissingKey(SplitMergeError):
    """The driver has no credentials for its model."""


class BaseDriver(ABC):
    """Runs subagents. The flags below tell the rest of a run what this driver can do."""

    extra: ClassVar[str | None] = None
    """The extra of our package that the driver needs, as in `split-merge[api]`."""
    is_model: ClassVar[bool] = False
    """Whether subagents are models with our prompts and tools. Only models get jobs that span the whole change."""
    spends: ClassVar[bool] = True
    """Whether `budget` applies."""
    takes_draft: ClassVar[bool] = True
    """Whether a retry is shown what the last attempt wrote."""
    repairs_in_place: ClassVar[bool] = False
    """Whether a retry finds its draft in place. A program starts from clean files, since it may not be idempotent."""
    cannot_reach_checkout: ClassVar[bool] = False
    """Whether subagents are unable to reach the checkout, so that the user may go on editing during a run."""
    reads_configuration: ClassVar[bool] = False
    """Whether a subagent's edit depends on `setup`, and on configuration files in the directories above the file."""
    sees_checkout_form: ClassVar[bool] = False
    """Whether subagents get files with the checkout's line endings and encodings, and not as git stores them."""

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
    async def ask(self, job: ReadingJob[Shape], subagent_id: str, meter: Meter) -> ReadingResult[Shape]:
        """Run a subagent that changes no file, and return its answer. Any failure raises `RunnerError`."""

    @abstractmethod
    async def write(self, job: WritingJob, subagent_id: str, meter: Meter) -> WritingResult:
        """Run a subagent that changes files. If this raises, `meter.written` holds the changes made so far."""

    @abstractmethod
    def identity(self, role: Role, tier: int = 0) -> str:
        """Hash everything that decides how a role behaves: the server, the model, its instructions and its tools."""

    @abstractmethod
    def request_key(self, job: Job) -> str:
        """Hash the whole request for a job, except for the date and the paths of temporary directories."""

    def tracked_programs(self, entries: Mapping[str, Entry]) -> dict[str, str]:
        """Return the object id, by path, of each tracked file that the driver executes. Cache keys include these."""
        return {}

    async def locate(self) -> str | None:
        """Find the driver's program or library, and describe it for `doctor`. This needs no key and costs nothing."""
        return None

    async def preflight(self) -> str | None:
        """Check that an attempt could succeed, and describe the credentials. Raises `MissingKey` if there are none."""
        keys = self.key_variables(self.task)
        if keys and self.environment.in_ci and not self.environment.named(keys):
            raise MissingKey(f"There is no model key: the task passes on {' and '.join(keys)}, which is not set.")
        return None

    @classmethod  # noqa: B027
    def validate_agents(cls, agents: Mapping[Role, Agent]) -> None:
        """Raise `SplitMergeError` if the driver could not run these agents on any machine."""

    @classmethod
    def key_variables(cls, task: Task, model: str | None = None) -> Sequence[str]:
        """List the variables that can give access to `model`, starting with the most common. Any of them is enough."""
        return [name for name in task.env if is_model_key(name)]

    @classmethod
    def keys_needed(cls, task: Task) -> list[Sequence[str]]:
        """List the `key_variables` of each provider that the task uses."""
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
        """Whether subagents' work is cached, unless the task says otherwise."""
        return True

    @property
    def cost_basis(self) -> str:
        """What `forecast` assumes, or why there is no forecast, in words for the user."""
        return f"the {self.task.driver} driver's prices are not known"

    def forecast(
        self, role: Role, prompt: str, weight: int, units: int, siblings: int = 0, peers: int = 1, tier: int = 0
    ) -> float | None:
        """Estimate the US dollars for one attempt, or return None if prices are not known.

        The attempt has this many `units`, of this total `weight`. `forecast.estimate` explains `siblings` and `peers`.
        """
        return None
