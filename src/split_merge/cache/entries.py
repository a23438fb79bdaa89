"""The shapes of cache entries."""

import base64
from collections.abc import Iterable
from typing import Self

from split_merge.model.files import Blob, Change, Unit
from split_merge.model.report import Mode, Problem
from split_merge.model.values import Amount, Value


class StoredChange(Value):
    path: str
    content: str | None
    """In base64; None for a deletion."""
    mode: Mode | None
    sha256: str | None
    summary: str | None


class StoredWork(Value):
    """What a subagent made of a unit, whatever the checks said of it. It has no changes if the unit needed none."""

    changes: tuple[StoredChange, ...] = ()
    unfinished: Problem | None = None
    """Why it is only a draft, for the next subagent to continue."""

    @classmethod
    def of(cls, changes: Iterable[Change], unfinished: Problem | None = None) -> Self:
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
        return cls(changes=tuple(stored), unfinished=unfinished)

    def changes_to(self, unit: Unit) -> tuple[Change, ...] | None:
        """None if they are not this unit's, or not the bytes that were stored."""
        befores = {source.path: source.blob for source in unit.sources}
        moved = {source.old_path for source in unit.sources}
        try:
            changes = [
                Change(
                    stored.path,
                    befores.pop(stored.path),
                    Blob(base64.b64decode(stored.content or ""), stored.mode) if stored.mode else None,
                    stored.sha256,
                    stored.summary,
                )
                for stored in self.changes
                if stored.path not in moved
            ]
        except (KeyError, ValueError):
            return None
        return tuple(c for c in changes if c.before != c.after) if all(c.intact for c in changes) else None


class StoredCost(Value):
    """What a task's last run cost, over what was forecast for it."""

    ratio: Amount
