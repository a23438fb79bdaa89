"""The one record of each unit of an edit, and its transitions. All of it is pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from split_merge.model.files import Blob, Change, Draft, Unit
from split_merge.model.report import Problem

_MOST_NOTES = 3


@dataclass(frozen=True)
class UnitState:
    unit: Unit
    phase: Literal["due", "drafted", "withdrawn", "failed"] = "due"
    """A drafted unit has work that a subagent called done, whatever the checks said. It goes into the final pass,
    which may withdraw it. A failed unit never got that far."""
    raw: Draft = ()
    """As the subagent left it. Only this is cached."""
    fixed: Draft = ()
    """As `fix` last left it. This is what is tested, and what lands."""
    problem: Problem | None = None
    """Why it is not finished, why an early check rejected it, or why it failed."""
    stuck: Problem | None = None
    """Why its own subagent is not asked again."""
    begun: Draft = ()
    """The edits of a subagent that called the unit unfinished, for a joint repair to go on with."""
    attempts: int = 0
    """Those of this run that count against `retries`."""
    subagent_id: str | None = None
    notes: tuple[str, ...] = ()
    origin: Literal["run", "cache", "resume"] = "run"
    idle: bool = False
    """It is selected, but `find` did not name it and `before` did not change it."""

    def recalled(self, draft: Draft, notes: Sequence[str], unfinished: Problem | None = None) -> Self:
        """Take up an earlier run's work. If that is `unfinished`, a subagent is to go on with it."""
        phase: Literal["due", "drafted"] = "due" if unfinished and self.phase == "due" else "drafted"
        problem = unfinished if phase == "due" else None
        return replace(self, phase=phase, raw=draft, fixed=draft, problem=problem, notes=tuple(notes), origin="cache")

    def noted(self, note: str | None) -> Self:
        return replace(self, notes=tuple(dict.fromkeys(filter(None, [*self.notes, note])))[-_MOST_NOTES:])

    def drafted(self, draft: Draft, subagent_id: str | None, note: str | None = None) -> Self:
        """Take a subagent's finished work, of which no check has said anything yet."""
        fresh = replace(self.noted(note), phase="drafted", problem=None, stuck=None, subagent_id=subagent_id)
        return replace(fresh, raw=draft, fixed=draft, begun=())

    def with_fixed(self, files: Mapping[str, Blob | None]) -> Self:
        summaries = {change.path: change.summary for change in self.raw}
        fixed = draft_from(self.unit, files, summaries)
        return replace(self, fixed=self.raw if fixed == self.raw else fixed)

    def given_up(self, problem: Problem, last_draft: Draft, subagent_id: str | None) -> Self:
        """Ask its subagent no more. A finished draft is kept, since it may yet pass beside the others."""
        begun = last_draft if problem.kind == "unfinished" and problem.final else ()
        if self.phase == "drafted":
            return replace(self, stuck=problem, begun=begun)
        return replace(self, phase="failed", problem=problem, fixed=last_draft, begun=begun, subagent_id=subagent_id)

    def withdrawn(self, problem: Problem) -> Self:
        """Take its draft out of the patch. What kept its subagent from a repair says more than the failure does."""
        unchecked = self.stuck and self.stuck.kind != "check_failed"
        return replace(self, phase="withdrawn", problem=self.stuck if unchecked else problem)

    def may_repair(self, retries: int) -> bool:
        return self.phase == "drafted" and not self.stuck and self.attempts <= retries

    @cached_property
    def files(self) -> dict[str, Blob | None]:
        """All of its files with the fixed draft applied. A file that `rename` moves is gone from its old path."""
        sources = self.unit.sources
        files: dict[str, Blob | None] = {source.old_path: None for source in sources if source.old_path}
        return files | {source.path: source.blob for source in sources} | as_overlay(self.fixed)

    @property
    def files_before(self) -> dict[str, Blob | None]:
        return {source.old_path or source.path: source.blob for source in self.unit.sources}

    @cached_property
    def changes(self) -> Draft:
        """The fixed draft as changes to the commit, in which a move is a deletion and a new file."""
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


def edits_of(states: Iterable[UnitState]) -> dict[str, Blob | None]:
    return as_overlay(change for state in states for change in state.changes)


def draft_from(unit: Unit, files: Mapping[str, Blob | None], summaries: Mapping[str, str | None]) -> Draft:
    """The draft that turns a unit's sources into `files`."""
    changed = (source for source in unit.sources if files.get(source.path, source.blob) != source.blob)
    return tuple(Change.between(s.path, s.blob, files[s.path], summaries.get(s.path)) for s in changed)


def as_overlay(changes: Iterable[Change]) -> dict[str, Blob | None]:
    return {change.path: change.after for change in changes}
