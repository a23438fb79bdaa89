"""Where each unit of an edit has ended so far: done, or failed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from split_merge.cache.entries import StoredWork
from split_merge.cache.store import Cache
from split_merge.model.files import Change, Unit
from split_merge.model.report import Problem
from split_merge.model.result import CacheKeys, FileResult
from split_merge.plan.parts import with_parts
from split_merge.plan.planning import Plan, failed


@dataclass(frozen=True)
class DoneUnit:
    files: Sequence[FileResult]
    changes: Sequence[Change]
    keys: CacheKeys | None
    """None if its work is not cached."""


@dataclass
class EndedUnits:
    done: dict[str, DoneUnit] = field(default_factory=dict)
    others: list[FileResult] = field(default_factory=list)
    """Failed and skipped files."""
    rejected: list[Change] = field(default_factory=list)
    """The last drafts of the failed files."""
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """With `split-by`, the part that each file lands in."""
    verified: bool = False
    """Whether `verify` has passed what is in `done`."""

    @property
    def files(self) -> list[FileResult]:
        return with_parts([*self.others, *(file for unit in self.done.values() for file in unit.files)], self.parts)

    @property
    def edited(self) -> list[str]:
        """The units with changes, in path order."""
        return sorted(name for name, unit in self.done.items() if unit.changes)

    def changes(self, names: Iterable[str] | None = None) -> list[Change]:
        return [change for name in (self.done if names is None else names) for change in self.done[name].changes]

    def withdraw(self, name: str, problem: Problem) -> None:
        """Fail a unit that was done."""
        unit = self.done.pop(name)
        self.others += [failed(file, problem, file.subagent_id) for file in unit.files if not file.renamed_from]
        self.rejected += unit.changes

    def cache_outputs_as_done(self, cache: Cache) -> None:
        """Cache each edited file as needing no edit, so that a run after `apply` is free."""
        for unit in self.done.values():
            if unit.changes and unit.keys and cache.get(unit.keys.settled, StoredWork) != StoredWork():
                cache.put(unit.keys.settled, StoredWork())


def done_files(plan: Plan, unit: Unit, changes: Sequence[Change], subagent_id: str | None) -> Iterator[FileResult]:
    """List a finished unit's files for the result. Without a subagent, its work is from an earlier run."""
    changed = {change.path: change for change in changes}
    moves = {source.old_path: source.path for source in unit.sources if source.old_path and source.path in changed}
    for file in plan.files_of(unit, also=changed):
        update: dict[str, object] = {"cached": subagent_id is None, "subagent_id": subagent_id}
        if moves:
            update["unit"] = unit.name
        if changes and not file.companion_of:
            update["state"] = "edited"
        yield file.model_copy(update=update | _as_edited(changed.get(file.path)))
        if new := moves.get(file.path):
            moved = {"path": new, "renamed_from": file.path, "before_sha256": None, "before_mode": None}
            yield file.model_copy(update=update | _as_edited(changed[new]) | moved)


def _as_edited(change: Change | None) -> dict[str, object]:
    if not change:
        return {}
    mode = change.after.mode if change.after else None
    return {"state": "edited", "sha256": change.pinned, "mode": mode, "message": change.summary}
