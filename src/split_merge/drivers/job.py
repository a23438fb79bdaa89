"""A `Job` is what one subagent is asked to do. Each kind is a small subclass, so a new kind changes no driver."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Generic, Literal

from split_merge.model.files import Change, Source
from split_merge.model.finding import Lookup
from split_merge.model.report import Problem, SubagentReport
from split_merge.model.task import Role
from split_merge.model.values import Shape
from split_merge.workspaces.files import Overlay
from split_merge.workspaces.lending import Workspaces

if TYPE_CHECKING:
    from split_merge.drivers.assignment import Assignment

Action = Literal["edit", "create", "delete"]

LAST_TIER = -1
"""The `tier` of a job that gets the last of the task's models, which is usually the strongest."""

LINES_RULE = (
    "Only what the change touched is in scope: the lines that it added, which are marked +. You may insert lines "
    "anywhere, but alter or remove only those. Code enforces this."
)
"""What an editor is told under `scope: lines`, be it a model or a program."""


@dataclass(frozen=True)
class View:
    """The files that a subagent's tools see."""

    workspaces: Workspaces
    """The tools read the commit `workspaces.repo.commit`."""
    overlay: Overlay = field(default_factory=dict)
    """Edits that lie on top of that commit."""
    old_commit: str | None = None
    """The commit before the change, if the subagent may read the old versions of the changed files."""


@dataclass(frozen=True)
class Words:
    """A job's text for a model. Shared text comes first, so that a provider's prompt cache serves many requests."""

    system: str
    """The task and the rules. They follow the agent file's instructions in the system prompt."""
    shared: str
    """The start of the user message. It holds the files, and is the same for all searchers of those files."""
    own: str = ""
    """The end of the user message, which only this attempt gets. It may say why the last attempt failed."""
    reused: bool = False
    """Other requests will start with the same `system` and `shared`, so it pays to cache them."""


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    role: ClassVar[Role]
    """The role whose agent file gives the instructions, the tools and the model."""

    view: View
    tier: int = 0
    """Which of the role's models to use: 0 for a first attempt, 1 for a first repair, or `LAST_TIER`."""

    @abstractmethod
    def words(self) -> Words:
        """Put the job into words for a model."""

    def assignment(self, subagent_id: str) -> "Assignment":
        """Describe the job for a program or a Python driver. The workspace and the receipt are filled in later."""
        raise NotImplementedError(f"Only a model can do a {type(self).__name__}.")

    @property
    def sources(self) -> Sequence[Source]:
        """The files that the answer must cover. A model must Read all of any such file that is not in its prompt."""
        return ()


@dataclass(frozen=True, kw_only=True)
class ReadingJob(Job, Generic[Shape]):
    """A job that changes no file, and ends in an answer."""

    @property
    @abstractmethod
    def form(self) -> type[Shape]:
        """The type of the answer. A model is given its JSON schema."""


@dataclass(frozen=True, kw_only=True)
class WritingJob(Job):
    """A job that changes files.

    A job with `sources` owns exactly those files, and must report on each. A job without sources *works alone*, as the
    lead and the joint repair do: it may change any file that `may` allows, and reports only on the files it touched.
    """

    role: ClassVar[Role] = "editor"
    max_files: ClassVar[int | None] = None
    """How many files a job that works alone may change."""

    start: Overlay = field(default_factory=dict)
    """Edits that are in place at the start but count as the job's own: the last attempt's draft, and moved files."""

    @property
    def works_alone(self) -> bool:
        return not self.sources

    def may(self, action: Action, path: str) -> bool:
        """Whether the job may do this to a file. Writing a file that `view` lacks counts as creating it."""
        return any(source.path == path for source in self.sources)


@dataclass(frozen=True)
class ReadingResult(Generic[Shape]):
    """The result of a reading job."""

    answer: Shape
    lookups: Sequence[Lookup] = ()
    """A model's calls of Read, Grep and Glob. There is no record of what a program looks at."""
    problems: Sequence[Problem] = ()
    """Why some of the job's sources do not count as read."""


@dataclass(frozen=True)
class WritingResult:
    """The result of a writing job."""

    report: SubagentReport
    """What the subagent says that it did. Its `problems` also name the files that cannot be read back."""
    changes: Mapping[str, Change]
    """What the subagent really did. This lists all the job's sources, or if it works alone each changed file."""
