"""The `Assignment` that a user's own driver is given, and the type of such a driver."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from split_merge.drivers.meter import Meter
from split_merge.git.repo import Repo
from split_merge.model.files import Blob, Source, Unit
from split_merge.model.report import Bucket
from split_merge.model.task import Role

Answer = BaseModel | Mapping[str, Any] | str


@dataclass(frozen=True)
class Assignment(Bucket):
    """Describes one attempt to a Python driver or a program. `paths` are relative to `workspace`."""

    prompt: str = ""
    """The task in words, followed by its context files."""
    role: Role = "editor"
    feedback: str | None = None
    """Why the last attempt at these files failed."""
    workspace: Path = Path()
    units: tuple[Unit, ...] = ()
    """The files with their content, grouped as they succeed or fail together."""
    concern: str | None = None
    """For a searcher: the kind of problem to look for."""
    candidates: tuple[Mapping[str, Any], ...] = ()
    """For a judge: the findings to rule on."""
    temporary: Path | None = None
    """An empty directory for this attempt's own use."""
    tree: Path | None = None
    """Always None, and present only because it is part of the public signature. The files are in `workspace`."""
    receipt: Meter = field(default_factory=Meter)
    """Where the driver records the attempt's cost and output."""
    draft: Mapping[str, bytes | None] = field(default_factory=dict)
    """The files as the last attempt left them, by path, with None for a deletion. `feedback` is about these bytes."""
    overlay: Mapping[str, Blob | None] = field(default_factory=dict)
    """Other subagents' edits to build on, by path. They are already in the workspace."""
    package_of: Callable[[str], str] = lambda _: "."
    """Returns the directory of a path's package."""
    rules: str = ""
    """The text of the rules that govern the files."""
    siblings: int = 0
    """How many other subagents get the very same files, under another concern."""
    repo: Repo | None = field(default=None, repr=False)
    """For a driver that reads the repository from git."""
    read: Callable[[Collection[str]], Mapping[str, Blob | None]] = field(default=lambda _: {}, repr=False)
    """Reads files of the workspace as git would store them."""
    places: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The lines that `find` printed about each file, by path."""

    @property
    def companions(self) -> tuple[str, ...]:
        """The files besides `paths` that the subagent owns, existing or new."""
        return tuple(source.path for unit in self.units for source, _ in unit.companions)

    @property
    def diff(self) -> str | None:
        """The unified diff of the change to these files, in a review and under `scope: lines`."""
        sources = [source for unit in self.units for source in unit.inputs if source.diff is not None]
        if not sources:
            return None
        return "".join(_diff_with_header(source) for source in sources)


def _diff_with_header(source: Source) -> str:
    old_name = f"a/{source.path}" if source.base else "/dev/null"
    new_name = f"b/{source.path}" if source.blob else "/dev/null"
    return f"--- {old_name}\n+++ {new_name}\n{source.diff}"


Driver = Callable[[Assignment], Awaitable[Answer]]
"""A user's own driver. An editor returns a `SubagentReport`, or the report's fields as a mapping or as JSON."""
