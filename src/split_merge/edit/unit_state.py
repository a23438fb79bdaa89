"""How far the work on each unit has come. A state is frozen, and each transition returns a new state.

due ---> drafted ---> withdrawn
 |          ^
 +-> failed +         (the joint repair can finish a failed unit)
"""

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
    """A `due` unit still needs an editor. A `drafted` unit has work that a subagent called done, whatever the early
    checks said, and goes into the final pass. A `withdrawn` unit was taken out by the final pass. A `failed` unit was
    never finished."""
    patch: Patch = field(default_factory=Patch)
    """The finished work, as the subagent left it. This is what is cached."""
    after_fix: Draft = ()
    """The finished work, as the task's `fix` commands left it. This is what is tested, and what lands."""
    last_attempt: Draft = ()
    """The edits of the last attempt, finished or not. The next attempt starts from them."""
    problem: Problem | None = None
    """Why the unit is not finished, why an early check rejected it, or why it failed."""
    retries_ended_by: Problem | None = None
    """Why a drafted unit does not go back to an editor, such as a spent budget."""
    attempts: int = 0
    """The attempts of this run that count against `retries`."""
    origin: Origin = "run"
    """Where the unit's first work came from."""
    idle: bool = False
    """The unit needs no edit so far, and goes to an editor only if a failure calls for a repair."""
    files_before_repair: Mapping[str, Blob | None] | None = None
    """The unit's files before its first repair that is cached in `RepairCache`, and not as the unit's own work."""

    @classmethod
    def unplanned(cls, path: str, blob: Blob | None, *, idle: bool = True) -> Self:
        """Return the state of a file that the plan gives to no editor."""
        return cls(Unit((Source(path, blob),)), "drafted", idle=idle)

    @classmethod
    def of_change(cls, change: Change) -> Self:
        """Return the state of a file that was changed outside the plan, so that the change can be tested."""
        return cls.unplanned(change.path, change.before).with_patch(Patch((change,)))

    def with_offer(self, offer: Patch) -> Self:
        """Take up an earlier run's work, finished or not."""
        state = replace(self, problem=offer.problem, origin=offer.origin, last_attempt=offer.changes)
        if offer.finished:
            return replace(state, phase="drafted", patch=offer, after_fix=offer.changes)
        state = replace(state, patch=replace(offer, changes=()))
        if offer.problem and offer.problem.final:
            return replace(state, phase="failed")
        return replace(state, phase="due")

    def with_notes(self, notes: Iterable[str]) -> Self:
        """Add a subagent's notes, and keep only the latest few."""
        latest = tuple(dict.fromkeys([*self.patch.notes, *notes]))[-_MOST_NOTES:]
        return replace(self, patch=replace(self.patch, notes=latest))

    def with_patch(self, patch: Patch) -> Self:
        """Take a subagent's finished work, which no check has seen yet."""
        return replace(
            self,
            phase="drafted",
            patch=replace(patch, notes=self.with_notes(patch.notes).patch.notes),
            after_fix=patch.changes,
            last_attempt=patch.changes,
            problem=None,
            retries_ended_by=None,
        )

    def with_fix_applied(self, files: Mapping[str, Blob | None]) -> Self:
        """Take the unit's files as the task's `fix` commands left them."""
        summaries = {change.path: change.summary for change in self.patch.changes}
        return replace(self, after_fix=draft_from(self.unit, files, summaries))

    def given_up(self, problem: Problem, subagent_id: str | None) -> Self:
        """Stop asking editors. Finished work is kept, since it may yet pass beside the other units' work."""
        if self.phase == "drafted":
            return replace(self, retries_ended_by=problem)
        patch = replace(self.patch, author=subagent_id)
        return replace(self, phase="failed", problem=problem, patch=patch, after_fix=self.last_attempt)

    def withdrawn(self, problem: Problem) -> Self:
        """Take the unit's work out of the result."""
        # The reason why no editor could repair the unit is more useful than the failure itself.
        if self.retries_ended_by and self.retries_ended_by.kind != "check_failed":
            problem = self.retries_ended_by
        return replace(self, phase="withdrawn", problem=problem)

    def may_repair(self, retries: int) -> bool:
        return self.phase == "drafted" and not self.retries_ended_by and self.attempts <= retries

    @property
    def declined(self) -> Problem | None:
        """The editor's own reason, if it chose to leave the unit unfinished, as when a shared helper is missing."""
        problem = self.problem if self.phase == "failed" else self.retries_ended_by
        return problem if problem and is_declined(problem) else None

    @cached_property
    def files(self) -> dict[str, Blob | None]:
        """All the unit's files as they would land. A file that `rename` moves is gone from its old path."""
        sources = self.unit.sources
        files: dict[str, Blob | None] = {source.old_path: None for source in sources if source.old_path}
        return files | {source.path: source.blob for source in sources} | as_overlay(self.after_fix)

    @property
    def files_before_fix(self) -> dict[str, Blob | None]:
        """The unit's files as the subagent left them."""
        return {source.path: source.blob for source in self.unit.sources} | as_overlay(self.patch.changes)

    @property
    def files_before(self) -> dict[str, Blob | None]:
        """The unit's files as the start commit has them."""
        return {source.old_path or source.path: source.blob for source in self.unit.sources}

    @cached_property
    def changes(self) -> Draft:
        """The work that would land, as changes to the start commit. A move is a deletion and a new file."""
        changes = {change.path: change for change in self.after_fix}
        for source in self.unit.sources:
            if source.old_path:
                edit = changes.pop(source.path, None) or Change.between(source.path, source.blob, source.blob)
                changes[source.old_path] = Change.between(source.old_path, source.blob, None)
                if edit.after:
                    changes[source.path] = Change(source.path, None, edit.after, edit.pinned, edit.summary)
        return tuple(changes.values())


States = dict[str, UnitState]
"""The states of some units, by the unit's name."""


def is_declined(problem: Problem) -> bool:
    """Whether the subagent itself chose to leave work unfinished."""
    return problem.kind == "unfinished" and problem.final


def drafted(states: States) -> States:
    return {name: state for name, state in states.items() if state.phase == "drafted"}


def owners(states: States) -> dict[str, str]:
    """Return the name of each file's unit, by path."""
    return {path: name for name, state in states.items() for path in state.files}


def edits_of(states: Iterable[UnitState]) -> dict[str, Blob | None]:
    """Return the files that these units change, as they would land."""
    return as_overlay(change for state in states for change in state.changes)


def draft_from(unit: Unit, files: Mapping[str, Blob | None], summaries: Mapping[str, str | None]) -> Draft:
    """Return the changes that turn a unit's sources into `files`."""
    changes = []
    for source in unit.sources:
        path = source.path
        if path in files and files[path] != source.blob:
            changes.append(Change.between(path, source.blob, files[path], summaries.get(path)))
    return tuple(changes)
