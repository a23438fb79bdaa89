"""Earlier work on a unit: from the cache, or from the result that `--resume` names. It is tested again like new."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from split_merge.cache.keys import TaskCache, identity
from split_merge.context import RunContext
from split_merge.edit.state import States, UnitState, draft_from
from split_merge.git.patches import merge_three
from split_merge.model.files import Blob, Draft, Source, Unit, hash_of
from split_merge.model.report import Problem
from split_merge.model.result import CacheKeys, FullResult
from split_merge.model.stored import StoredWork
from split_merge.model.values import fingerprint
from split_merge.plan.planning import Plan


class UnitCache:
    """Holds every raw draft, passed or not. A key covers the unit's own files, and not what became of any other."""

    def __init__(self, context: RunContext, plan: Plan) -> None:
        self._context, self._plan = context, plan
        self._cache = TaskCache(context.cache, context.loaded, context.driver, plan.listing, plan.owned)
        self.enabled = self._cache.enabled

    def recall(self, state: UnitState, *more: object) -> UnitState:
        stored = self._cache.get([*self._parts(state.unit), *more], StoredWork) if self.enabled else None
        draft = stored.changes_to(state.unit) if stored else None
        if not stored or draft is None or self._context.secrets.leaked_by(draft):
            return state
        return state.recalled(draft, stored.notes, stored.unfinished)

    def recall_importers(self, states: States) -> bool:
        """Take over the entries of release 1.1, whose keys also covered the fixed bytes of all that a unit imports.

        True if it found any. Their own importers can be looked for once `fix` has run on them.
        """
        outputs: dict[str, str] = {}
        found = False
        for name, imports in self._plan.waits_for.items():
            if name not in states or not all(imported in outputs for imported in imports):
                continue
            state, seen = states[name], [outputs[imported] for imported in sorted(imports)]
            if state.phase == "drafted":
                outputs[name] = fingerprint([{path: hash_of(blob) for path, blob in state.files.items()}, seen])
            elif seen and state.origin == "run" and (old := self.recall(state, *seen)) is not state:
                states[name], found = old, True
                self.store(old, old.problem)
        return found

    def store(self, state: UnitState, unfinished: Problem | None = None) -> None:
        if self.enabled:
            why = unfinished and self._context.log.clean_problem(unfinished)
            self._cache.put(self._parts(state.unit), StoredWork.of(state.raw, why, state.notes))

    def was_asked(self, question: Sequence[object]) -> bool:
        """Whether an earlier run has paid for the answer to this very question, and got no further by it."""
        return self._cache.get(["asked", *question], StoredWork) is not None

    def note_asked(self, question: Sequence[object]) -> None:
        self._cache.put(["asked", *question], StoredWork())

    def question(self, state: UnitState) -> list[object]:
        """A unit and its work, as part of a question."""
        return [*self._parts(state.unit), [(change.path, change.pinned) for change in state.raw]]

    def keys(self, state: UnitState) -> CacheKeys | None:
        """Where a unit's work is cached, and where a run would look for it once the draft is applied."""
        if not self.enabled:
            return None
        after = [replace(source, blob=state.files[source.path], old_path=None) for source in state.unit.sources]
        work, settled = (self._cache.key(self._parts(state.unit, sources)) for sources in (None, after))
        return CacheKeys(work=work, settled=settled)

    def _parts(self, unit: Unit, sources: Sequence[Source] | None = None) -> list[object]:
        files, rules = list(map(identity, sources or unit.sources)), self._context.loaded.rules.text_for(unit.paths)
        # A file that `find` does not name gets back only its repairs, and not what a task without `find` did to it.
        unnamed = ["unnamed"] * (unit.name in self._plan.unnamed)
        return ["editor", len(unit.inputs), files, self._cache.configuration(unit), *filter(None, [rules]), *unnamed]


class Resumed:
    """The work of the result that `--resume` names."""

    def __init__(self, context: RunContext, full: FullResult) -> None:
        self._context, self._changes = context, full.changes
        self._files = {file.path: file for file in full.result.files}
        self._notes = {attempt.subagent_id: attempt.notes for attempt in full.result.subagents if attempt.notes}
        self._units: dict[str | None, set[str]] = {}
        for file in self._files.values():
            self._units.setdefault(file.unit or file.path, set()).add(file.path)

    async def recall(self, state: UnitState) -> UnitState:
        """Take a unit's work over, if that run finished the unit, and owned and moved the same files."""
        inputs = {source.old_path or source.path for source in state.unit.inputs}
        files = [file for path in state.files_before if (file := self._files.get(path))]
        if not inputs <= self._files.keys() or any(file.state not in ("edited", "unchanged") for file in files):
            return state
        first = self._files[min(inputs)]
        if not self._units[first.unit or first.path] <= state.files.keys() or first.untouched:
            return state
        if (draft := await self._draft(state.unit)) is None or self._context.secrets.leaked_by(draft):
            return state
        notes = first.notes or list(filter(None, [self._notes.get(first.subagent_id or "")]))
        return replace(state.recalled(draft, notes), origin="resume")

    async def _draft(self, unit: Unit) -> Draft | None:
        """The edits for the unit's files as they are now. Only `find` can show that one still fits a changed file."""
        context, files = self._context, dict[str, Blob | None]()
        for source in unit.sources:
            then, edit = self._files.get(source.old_path or source.path), self._changes.get(source.path)
            if source.old_path and not edit:
                return None
            if then and (then.start_sha256 if then.by_before else then.before_sha256) != hash_of(source.blob):
                base = self._changes[then.path].before if then.path in self._changes else None
                if not (context.task.find and base and source.blob and edit and edit.after):
                    return None
                git = context.repo.checkout.git
                if not (merged := await merge_three(edit.after, base, source.blob, git, context.scratch)):
                    return None
                files[source.path] = merged
            elif edit:
                files[source.path] = edit.after
            elif then and then.by_before and then.sha256 != then.start_sha256:
                # Its subagent undid what `before` had done, so the patch has nothing of it.
                return None
        return draft_from(unit, files, {path: self._changes[path].summary for path in files})


def cache_as_done(context: RunContext, keys: Mapping[str, CacheKeys | None], states: States) -> None:
    """Cache each edited unit's result as needing no edit, so that a run after `apply` is free."""
    for name, state in states.items():
        own = keys.get(name) if state.phase == "drafted" and state.changes else None
        if own and context.cache.get(own.settled, StoredWork) != StoredWork():
            context.cache.put(own.settled, StoredWork())
