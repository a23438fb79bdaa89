"""Work in the form that the cache and a shard's result store it."""

import base64
from collections.abc import Iterable
from typing import Self

from split_merge.model.files import Blob, Change, Unit, hash_of
from split_merge.model.report import Mode, Problem
from split_merge.model.values import Amount, RepoPath, Value


class StoredChange(Value):
    path: RepoPath
    content: str | None
    """In base64; None for a deletion."""
    mode: Mode | None
    sha256: str | None
    summary: str | None

    @property
    def blob(self) -> Blob | None:
        """Raises `ValueError` unless these are the bytes that were stored."""
        blob = Blob(base64.b64decode(self.content or ""), self.mode) if self.mode else None
        if hash_of(blob) != self.sha256:
            raise ValueError(f"the content of {self.path} does not have its SHA-256")
        return blob


class StoredWork(Value):
    """What a subagent made of a unit, whatever the checks said of it. It has no changes if the unit needed none."""

    changes: tuple[StoredChange, ...] = ()
    unfinished: Problem | None = None
    """Why it is only a draft, for the next subagent to continue."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, changes: Iterable[Change], unfinished: Problem | None = None, notes: Iterable[str] = ()) -> Self:
        stored = (
            StoredChange(
                path=change.path,
                content=base64.b64encode(change.after.content).decode() if change.after else None,
                mode=change.after.mode if change.after else None,
                sha256=change.pinned,
                summary=change.summary,
            )
            for change in changes
        )
        return cls(changes=tuple(stored), unfinished=unfinished, notes=tuple(notes))

    def changes_to(self, unit: Unit) -> tuple[Change, ...] | None:
        """None if they are not this unit's, or not the bytes that were stored."""
        befores = {source.path: source.blob for source in unit.sources}
        moved = {source.old_path for source in unit.sources}
        try:
            kept = (one for one in self.changes if one.path not in moved)
            changes = [Change(one.path, befores.pop(one.path), one.blob, one.sha256, one.summary) for one in kept]
        except (KeyError, ValueError):
            return None
        return tuple(change for change in changes if change.before != change.after)


class StoredCost(Value):
    """What a task's last run cost, over what was forecast for it."""

    ratio: Amount
