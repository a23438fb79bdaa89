"""Work in the form that the cache and a shard's result store it."""

import base64
from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field

from split_merge.model.files import Blob, Change, Draft, Unit, hash_of
from split_merge.model.report import Mode, Problem
from split_merge.model.values import Amount, RepoPath, Value


class StoredChange(Value):
    path: RepoPath
    content: str | None
    """In base64; None for a deletion."""
    mode: Mode | None
    sha256: str | None
    summary: str | None
    old_content: str | None = None
    """The content before the change, in base64. It is stored only for changes that belong to no unit."""
    old_mode: Mode | None = None

    @classmethod
    def of(cls, change: Change, *, with_old: bool) -> Self:
        new = change.after
        old = change.before if with_old else None
        return cls(
            path=change.path,
            content=base64.b64encode(new.content).decode() if new else None,
            mode=new.mode if new else None,
            sha256=change.pinned,
            summary=change.summary,
            old_content=base64.b64encode(old.content).decode() if old else None,
            old_mode=old.mode if old else None,
        )

    @property
    def old_blob(self) -> Blob | None:
        return Blob(base64.b64decode(self.old_content or ""), self.old_mode) if self.old_mode else None

    @property
    def blob(self) -> Blob | None:
        """Raises `ValueError` unless these are the bytes that were stored."""
        blob = Blob(base64.b64decode(self.content or ""), self.mode) if self.mode else None
        if hash_of(blob) != self.sha256:
            raise ValueError(f"the content of {self.path} does not have its SHA-256")
        return blob

    def on_top_of(self, before: Blob | None) -> Change:
        """Restore the change, as one that starts from `before`. Raises `ValueError` as `blob` does."""
        return Change(self.path, before, self.blob, self.sha256, self.summary)


class StoredLookup(Value):
    """A subagent's call of Read, Grep or Glob."""

    tool: str
    arguments: str
    digest: str = ""
    """A hash of the call's result."""
    files: tuple[tuple[str, str], ...] = ()
    """The path and the version of each file in the result."""


class StoredWork(Value):
    """What a subagent made, whatever the checks said of it. It has no changes if none were needed."""

    changes: tuple[StoredChange, ...] = ()
    unfinished: Problem | None = None
    """Why it is only a draft, for the next subagent to continue."""
    notes: tuple[str, ...] = ()
    seen: tuple[StoredLookup, ...] = ()
    imports: dict[str, str] = Field(default_factory=dict)
    """The version of each imported file that it was built on, by path."""
    needs_lead: bool = False
    """The subagent stopped because it needed something shared, which a lead then made."""
    settled: bool = False
    """The files are the result of a run, and so need no edit."""
    joint_paths: tuple[str, ...] = ()
    """In the repair of a run, the files that a joint repair touched."""

    @classmethod
    def of(cls, changes: Iterable[Change], *, with_old: bool = False, **fields: Any) -> Self:
        return cls(changes=tuple(StoredChange.of(change, with_old=with_old) for change in changes), **fields)

    def whole_changes(self) -> Draft | None:
        """Return changes that were stored `with_old`, or None if they are not the bytes that were stored."""
        try:
            return tuple(stored.on_top_of(stored.old_blob) for stored in self.changes)
        except ValueError:
            return None

    def changes_to(self, unit: Unit) -> tuple[Change, ...] | None:
        """Restore the changes to a unit's files. Return None if they are not this unit's, or have been altered."""
        befores = {source.path: source.blob for source in unit.sources}
        moved = {source.old_path for source in unit.sources}
        try:
            changes = [
                stored.on_top_of(befores.pop(stored.path)) for stored in self.changes if stored.path not in moved
            ]
        except (KeyError, ValueError):
            return None
        return tuple(change for change in changes if change.before != change.after)


class StoredHistory(Value):
    """The earlier versions of a file that a task's own work has led from."""

    versions: tuple[str, ...]


class StoredCost(Value):
    """The cost of a task's last run, divided by the forecast for that run."""

    ratio: Amount
