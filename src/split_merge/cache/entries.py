"""The edits that a run has accepted so far, by unit, and their life in the cache."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from split_merge.cache.store import Cache
from split_merge.edit.merge import merge_changes
from split_merge.model.files import Blob, Change, Unit
from split_merge.model.report import Mode, Problem
from split_merge.model.result import CacheKeys, FileResult
from split_merge.model.values import Value
from split_merge.plan.planning import failed


class StoredChange(Value):
    path: str
    content: str | None
    """In base64; None for a deletion."""
    mode: Mode | None
    sha256: str | None
    summary: str | None


class StoredWork(Value):
    """A finished unit in the cache. It has no changes if the unit needed none."""

    changes: tuple[StoredChange, ...] = ()

    @classmethod
    def of(cls, changes: Iterable[Change]) -> Self:
        return cls(
            changes=tuple(
                StoredChange(
                    path=change.path,
                    content=base64.b64encode(change.after.content).decode() if change.after else None,
                    mode=change.after.mode if change.after else None,
                    sha256=change.pinned,
                    summary=change.summary,
                )
                for change in changes
            )
        )

    def changes_to(self, unit: Unit) -> list[Change] | None:
        """None if they are not this unit's, or not what was verified."""
        befores = {source.path: source.blob for source in unit.sources}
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
            ]
        except (KeyError, ValueError):
            return None
        return changes if all(change.intact and change.before != change.after for change in changes) else None


@dataclass(frozen=True)
class Done:
    files: Sequence[FileResult]
    changes: Sequence[Change]
    keys: CacheKeys


@dataclass
class Ledger:
    cache: Cache
    done: dict[str, Done] = field(default_factory=dict)
    others: list[FileResult] = field(default_factory=list)
    """Failed and skipped files."""
    verified: bool = False
    """Whether `verify` has passed what is in `done`."""

    @property
    def files(self) -> list[FileResult]:
        return [*self.others, *(file for done in self.done.values() for file in done.files)]

    @property
    def edited(self) -> list[str]:
        """The units with changes, in path order."""
        return sorted(name for name, done in self.done.items() if done.changes)

    def merged(self, names: Iterable[str] | None = None) -> dict[str, Change]:
        return merge_changes({name: self.done[name].changes for name in (self.done if names is None else names)})

    def accept(self, name: str, done: Done, *, store: bool) -> None:
        self.done[name] = done
        if store:
            self.cache.put(done.keys.work, StoredWork.of(done.changes))

    def withdraw(self, name: str, failure: Problem, *, evict: bool) -> None:
        done = self.done.pop(name)
        self.others += [failed(file, failure, file.subagent_id) for file in done.files]
        if evict:
            self.cache.evict(done.keys.work)

    def settle(self) -> None:
        """Count each edit's result as done too, so that applying the patch and running again proposes nothing."""
        for name in self.edited:
            if self.cache.get(self.done[name].keys.settled, StoredWork) != StoredWork():
                self.cache.put(self.done[name].keys.settled, StoredWork())
