"""What an editor is given, and what it answers."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from split_merge.model.errors import ErrorKind, RunnerError
from split_merge.model.values import Amount, OwnedPath, Sha256, Value, some_of

Status = Literal["ok", "unchanged", "partial", "failed"]
Mode = Literal["100644", "100755"]


@dataclass(frozen=True)
class Bucket:
    """The files that one subagent owns."""

    subagent_id: str
    paths: tuple[str, ...]


class Problem(Value):
    """Why work is not done."""

    kind: ErrorKind
    message: str
    path: str | None = None
    """The file at fault, if one is."""
    final: bool = Field(False, exclude=True)
    """Another attempt could not fix the problem."""
    check: str | None = Field(None, exclude=True)
    """The name of the check that failed, if one did."""

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Turn an exception into a problem. Its kind is `system`, unless the exception is a `RunnerError`."""
        return cls(kind=error.kind if isinstance(error, RunnerError) else "system", message=str(error))


class FileEdit(Value):
    """One changed file. Lines count from 1, inclusive, in the new content; a deletion has no `sha256`.

    `before_sha256` and `mode` come from the disk when an edit is verified. A subagent need not give them.
    """

    path: OwnedPath
    line_start: Annotated[int, Field(ge=1)]
    line_end: Annotated[int, Field(ge=1)]
    sha256: Sha256 | None
    summary: str | None = None
    before_sha256: Sha256 | None = None
    mode: Mode | None = None

    @model_validator(mode="after")
    def _runs_forwards(self) -> Self:
        if self.line_end < self.line_start:
            raise ValueError(f"line_end {self.line_end} is before line_start {self.line_start}")
        return self


class SubagentReport(Value):
    """How one attempt at a bucket ended."""

    subagent_id: Annotated[str, Field(pattern=r"\S")]
    status: Status
    edits: tuple[FileEdit, ...] = ()
    unchanged: tuple[OwnedPath, ...] = ()
    notes: str | None = None
    elapsed_seconds: Amount = 0
    cost_usd: Amount | None = None
    error: Problem | None = None
    problems: tuple[Problem, ...] = ()
    """Why files of a `partial` report are not done. Each names its file."""

    @model_validator(mode="after")
    def _status_fits(self) -> Self:
        if self.status == "ok" and not self.edits:
            raise ValueError("status ok needs at least one edit; without any, the status is unchanged")
        if self.status in ("unchanged", "failed") and self.edits:
            raise ValueError(f"status {self.status} allows no edits")
        if self.status == "failed" and self.unchanged:
            raise ValueError("status failed means that no file is done, so none can be listed as unchanged")
        if self.status in ("ok", "unchanged") and (self.error or self.problems):
            raise ValueError(f"status {self.status} allows no error")
        if len(self.listed) != len(self.edits) + len(self.unchanged):
            raise ValueError("a path is listed twice")
        return self

    @property
    def listed(self) -> set[str]:
        return {edit.path for edit in self.edits} | set(self.unchanged)

    @property
    def claims_all(self) -> bool:
        """Whether the unlisted files count as unchanged. A report that lists any unchanged file must list all."""
        return self.status in ("ok", "unchanged") and not self.unchanged


def check_within(owned: Collection[str], paths: Collection[str], verb: str) -> None:
    """Raise `out_of_bucket` unless all `paths` are owned."""
    if foreign := set(paths).difference(owned):
        hint = " If a tool makes them, add them to .gitignore." if "changed" in verb else ""
        raise RunnerError("out_of_bucket", f"It {verb} files that it does not own: {some_of(foreign)}.{hint}")
