"""The one record of each unit of an edit, and its transitions. All of it is pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from split_merge.model.files import Blob, Change, Draft, Source, Unit
from split_merge.model.patch import Origin, Patch, as_overlay
from split_merge.model.report import Problem

_MOST_NOTES = 3


@dataclass(frozen=True)
class UnitState:
    unit: Unit
    phase: Literal["due", "drafted", "withdrawn", "failed"] = "due"
    """A drafted unit has work that a subagent called done, whatever the checks said. It goes into the final pass,
    which may withdraw it. A failed unit never got that far."""
    patch: Patch = field(default_factory=Patch)
    """The finished work, as the subagent left it. Only this is cached."""
    fixed: Draft = ()
    """The finished work, as `fix` last left it. This is what is tested, and what lands."""
    draft: Draft = ()
    """What the last attempt left, finished or not. The next attempt starts from it."""
    problem: Problem | None = None
    """Why the unit is not finished, why an early check rejected it, or why it failed."""
    stuck: Problem | None = None
    """Why its own subagent is not asked again."""
    attempts: int = 0
    """The attempts of this run that count against `retries`."""
    origin: Origin = "run"
    """Where its first work came from."""
    idle: bool = False
    """No step has touched the unit, and no editor is to have it unless a failure calls for a repair."""
    files_before_repair: Mapping[str, Blob | None] | None = None
    """Its files before a repair that only a failure justifies. Such a repair is not cached as the unit's own work."""

    @classmethod
    def unplanned(cls, path: str, blob: Blob | None, *, idle: bool = True) -> Self:
        """Make the record of a file that the plan gives to no editor."""
        return cls(Unit((Source(path, blob),)), "drafted", idle=idle)

    def take(self, offer: Patch) -> Self:
        """Take up an earlier run's work."""
        taken = replace(self, problem=offer.problem, origin=offer.origin, draft=offer.changes)
        if offer.finished:
            return replace(taken, phase="drafted", patch=offer, fixed=offer.changes)
        phase: Literal["due", "failed"] = "failed" if offer.problem and offer.problem.final else "due"
        return replace(taken, phase=phase, patch=replace(offer, changes=()))

    def noted(self, notes: Iterable[str]) -> Self:
        latest = tuple(dict.fromkeys([*self.patch.notes, *notes]))[-_MOST_NOTES:]
        return replace(self, patch=replace(self.patch, notes=latest))

    def drafted(self, patch: Patch) -> Self:
        """Take a subagent's finished work, of which no check has said anything yet."""
        patch = replace(patch, notes=self.noted(patch.notes).patch.notes)
        changes = patch.changes
        return replace(self, phase="drafted", patch=patch, fixed=changes, draft=changes, problem=None, stuck=None)

    def with_fixed(self, files: Mapping[str, Blob | None]) -> Self:
        summaries = {change.path: change.summary for change in self.patch.changes}
        return replace(self, fixed=draft_from(self.unit, files, summaries))

    def given_up(self, problem: Problem, subagent_id: str | None) -> Self:
        """Ask its subagent no more. Finished work is kept, since it may yet pass beside the other units' work."""
        if self.phase == "drafted":
            return replace(self, stuck=problem)
        patch = replace(self.patch, author=subagent_id)
        return replace(self, phase="failed", problem=problem, patch=patch, fixed=self.draft)

    def withdrawn(self, problem: Problem) -> Self:
        """Take its work out of the result. What kept its subagent from a repair says more than the failure does."""
        if self.stuck and self.stuck.kind != "check_failed":
            problem = self.stuck
        return replace(self, phase="withdrawn", problem=problem)

    def may_repair(self, retries: int) -> bool:
        return self.phase == "drafted" and not self.stuck and self.attempts <= retries

    @property
    def obstacle(self) -> Problem | None:
        """What stands in the way, if the unit's subagent chose to leave it unfinished and said why."""
        problem = self.problem if self.phase == "failed" else self.stuck
        if problem and problem.kind == "unfinished" and problem.final:
            return problem
        return None

    @cached_property
    def files(self) -> dict[str, Blob | None]:
        """All of its files with the fixed work applied. A file that `rename` moves is gone from its old path."""
        sources = self.unit.sources
        files: dict[str, Blob | None] = {source.old_path: None for source in sources if source.old_path}
        return files | {source.path: source.blob for source in sources} | as_overlay(self.fixed)

    @property
    def unfixed_files(self) -> dict[str, Blob | None]:
        return {source.path: source.blob for source in self.unit.sources} | as_overlay(self.patch.changes)

    @property
    def files_before(self) -> dict[str, Blob | None]:
        return {source.old_path or source.path: source.blob for source in self.unit.sources}

    @cached_property
    def changes(self) -> Draft:
        """The fixed work as changes to the commit, in which a move is a deletion and a new file."""
        changes = {change.path: change for change in self.fixed}
        for source in self.unit.sources:
            if source.old_path:
                edit = changes.pop(source.path, None) or Change.between(source.path, source.blob, source.blob)
                changes[source.old_path] = Change.between(source.old_path, source.blob, None)
                if edit.after:
                    changes[source.path] = Change(source.path, None, edit.after, edit.pinned, edit.summary)
        return tuple(changes.values())


States = dict[str, UnitState]
"""By the unit's name."""


def drafted(states: States) -> States:
    return {name: state for name, state in states.items() if state.phase == "drafted"}


def owners(states: States) -> dict[str, str]:
    """Return the name of each file's unit, by path."""
    return {path: name for name, state in states.items() for path in state.files}


def edits_of(states: Iterable[UnitState]) -> dict[str, Blob | None]:
    return as_overlay(change for state in states for change in state.changes)


def draft_from(unit: Unit, files: Mapping[str, Blob | None], summaries: Mapping[str, str | None]) -> Draft:
    """Return the changes that turn a unit's sources into `files`."""
    changed = (source for source in unit.sources if files.get(source.path, source.blob) != source.blob)
    return tuple(Change.between(s.path, s.blob, files[s.path], summaries.get(s.path)) for s in changed)
