"""What a subagent is asked to do. Each kind of job is a small subclass, so a new one changes no driver."""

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
    from split_merge.drivers.base import Assignment

Action = Literal["edit", "create", "delete"]

LINES_RULE = (
    "Only what the change touched is in scope: the lines that it added, which are marked +. You may insert lines "
    "anywhere, but alter or remove only those. Code enforces this."
)
"""What an editor is told under `scope: lines`, be it a model or a program."""


@dataclass(frozen=True)
class View:
    """The files that a subagent's tools see."""

    workspaces: Workspaces
    """Their repository's commit is the one that the tools read."""
    overlay: Overlay = field(default_factory=dict)
    """Edits that lie on top of that commit."""
    old_commit: str | None = None
    """The commit before the change, if the subagent may read the old versions of the changed files."""


@dataclass(frozen=True)
class Words:
    """A job as a model reads it. What requests share comes first, so that a provider's prompt cache serves them all."""

    system: str
    """Follows the agent file's instructions. It holds the task and the rules."""
    shared: str
    """Opens the message. It holds the files, which are the same for each concern that is looked for in them."""
    own: str = ""
    """Ends the message. It holds what only this attempt is told, such as why the last attempt failed."""
    reused: bool = False
    """Other requests will start with the same `system` and `shared`, so it pays to cache them."""


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    role: ClassVar[Role]
    """Whose agent file gives the instructions, the tools and the model."""

    view: View
    tier: int = 0
    """Which of the role's models to use: 0 for a first attempt, 1 for a first repair, and -1 for the last."""

    @abstractmethod
    def words(self) -> Words:
        """Put the job into words for a model."""

    def assignment(self, subagent_id: str) -> "Assignment":
        """Describe the job for a program or a Python driver. The workspace and the receipt are filled in later."""
        raise NotImplementedError(f"Only a model can do a {type(self).__name__}.")

    @property
    def sources(self) -> Sequence[Source]:
        """The files that the answer vouches for. A model must read in full any that `words` cannot show."""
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

    A job with `sources` owns exactly those files, and answers for each. A job without any works alone: it chooses its
    files within `may`, and lists only those that it touched.
    """

    role: ClassVar[Role] = "editor"
    most_files: ClassVar[int | None] = None
    """How many files a job that works alone may change."""

    start: Overlay = field(default_factory=dict)
    """What is in place at the start and counts as the job's own work: the last attempt's draft, and moved files."""

    @property
    def works_alone(self) -> bool:
        return not self.sources

    def may(self, action: Action, path: str) -> bool:
        """Whether the job may do this to a file. To write a file that `view` lacks is to create it."""
        return any(source.path == path for source in self.sources)


@dataclass(frozen=True)
class Answered(Generic[Shape]):
    """How a reading job ended."""

    answer: Shape
    lookups: Sequence[Lookup] = ()
    """A model's calls of Read, Grep and Glob. There is no record of what a program looks at."""
    problems: Sequence[Problem] = ()
    """Why some of the job's sources do not count as read."""


@dataclass(frozen=True)
class Written:
    """How a writing job ended."""

    report: SubagentReport
    """What the subagent says that it did. Its `problems` also name the files that cannot be read back."""
    changes: Mapping[str, Change]
    """What it really did: each source, changed or not, or for a job that works alone each changed file."""
