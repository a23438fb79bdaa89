"""Keeping each unit's work in the cache, and offering it to a later run.

A key is the editor's request without the parts that only advise or judge: the list of the run's files and commands,
the places that `find` names, and the other files of the bucket. The final pass tests the work against all of those.
What the editor looked up, and the imports that it was shown, are stored with the work and compared when it is offered.
"""

from collections.abc import Sequence
from dataclasses import replace

from split_merge.cache.keys import TaskCache, identity
from split_merge.context import RunContext
from split_merge.drivers.job import View
from split_merge.edit.freshness import Freshness
from split_merge.edit.hooks import Hooks
from split_merge.edit.jobs import Brief, EditorJob
from split_merge.edit.state import UnitState
from split_merge.model.files import Source, Unit
from split_merge.model.patch import Patch
from split_merge.model.result import CacheKeys
from split_merge.model.stored import StoredWork
from split_merge.plan.planning import Plan


class UnitCache:
    """Holds every finished draft, passed or not, and the drafts of attempts that were stopped."""

    def __init__(self, context: RunContext, plan: Plan, hooks: Hooks, lead: str) -> None:
        """`lead` is what editors are told of the lead's work."""
        self._context, self._hooks, self._lead = context, hooks, lead
        self.entries = TaskCache(context.cache, context.loaded, context.driver, plan.listing, plan.owned)
        self.freshness = Freshness(context, self.entries, plan.listing.entries)
        self.enabled = self.entries.enabled
        self._requests: dict[Brief, str] = {}

    async def offer(self, unit: Unit) -> Patch | None:
        if not (self.enabled and self._context.cache.exists):
            return None
        stored = self.entries.get(self._parts(unit, unit.sources, self._lead), StoredWork)
        if not stored and self._lead and not self._context.lead:
            # A file that has landed is done, unless today's lead changes something that it may depend on.
            stored = self.entries.get(self._parts(unit, unit.sources, ""), StoredWork)
            if stored and not stored.settled:
                return None
        if not stored or not await self.freshness.holds(stored.seen):
            return None
        changes = stored.changes_to(unit)
        if changes is None or self._context.secrets.leaked_by(changes):
            return None
        problem = stored.unfinished and stored.unfinished.model_copy(update={"final": stored.needs_lead})
        return Patch(
            changes,
            stored.notes,
            origin="cache",
            finished=problem is None,
            problem=problem,
            seen=stored.seen,
            imports=stored.imports,
        )

    def store(self, unit: Unit, patch: Patch, *, needs_lead: bool = False) -> None:
        if self.enabled:
            entry = as_stored(patch, self._context).model_copy(update={"needs_lead": needs_lead})
            self.entries.put(self._parts(unit, unit.sources, self._lead), entry)

    def keys(self, state: UnitState) -> CacheKeys | None:
        """Return where a unit's work is cached, and where a run would look for it once that work is applied."""
        # The merge of shards may lack the driver and its settings, so it takes the keys that a shard made.
        if state.patch.origin == "shard" or not self.enabled:
            return state.patch.cache_keys
        unit = state.unit
        applied = [replace(source, blob=state.files[source.path], old_path=None) for source in unit.sources]
        return CacheKeys(
            work=self.entries.key(self._parts(unit, unit.sources, self._lead)),
            settled=self.entries.key(self._parts(unit, applied, "")),
        )

    def settle(self, state: UnitState) -> None:
        """Cache a unit's result as needing no edit, so that a run after `apply` is free."""
        cache, done = self._context.cache, StoredWork(settled=True)
        if (keys := self.keys(state)) and cache.get(keys.settled, StoredWork) != done:
            cache.put(keys.settled, done)

    def _parts(self, unit: Unit, sources: Sequence[Source], lead: str) -> list[object]:
        context, hooks = self._context, self._hooks
        brief = Brief(context.loaded.prompt, "", context.loaded.rules.text_for(unit.paths), lead, hooks.material)
        if brief not in self._requests:
            self._requests[brief] = context.driver.request_key(EditorJob(view=View(context.workspaces), brief=brief))
        files = [identity(source) for source in sources]
        return [self._requests[brief], len(unit.inputs), files, self.entries.configuration(unit)]


def as_stored(patch: Patch, context: RunContext) -> StoredWork:
    why = context.log.clean_problem(patch.problem) if patch.problem else None
    return StoredWork.of(patch.changes, unfinished=why, notes=patch.notes, seen=patch.seen, imports=patch.imports)
