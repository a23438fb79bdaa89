"""Caches each unit's work, and offers it to a later run.

A key is the editor's request, without the list of the run's files and commands, the places that `find` names, and the
other files of the bucket. Those can be left out, because every run's final pass tests the work again.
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
from split_merge.edit.unit_state import UnitState
from split_merge.model.files import Source, Unit
from split_merge.model.patch import Patch
from split_merge.model.result import CacheKeys
from split_merge.model.stored import StoredWork
from split_merge.plan.planning import Plan


class UnitCache:
    """Holds each unit's finished work, whether or not it passed, and the drafts of attempts that were stopped."""

    def __init__(self, context: RunContext, plan: Plan, hooks: Hooks, about_lead: str) -> None:
        """`about_lead` is what editors are told about the lead's work."""
        self._context, self._hooks, self._about_lead = context, hooks, about_lead
        self.entries = TaskCache(context.cache, context.loaded, context.driver, plan.listing, plan.owned)
        self.freshness = Freshness(context, self.entries, plan.listing.entries)
        self.enabled = self.entries.enabled
        self._request_keys: dict[Brief, str] = {}

    async def offer(self, unit: Unit) -> Patch | None:
        """Return a unit's cached work, unless a file that its editor looked up has changed."""
        if not (self.enabled and self._context.cache.exists):
            return None
        stored = self._find_entry(unit)
        if not stored or not await self.freshness.lookups_unchanged(stored.seen):
            return None
        changes = stored.changes_to(unit)
        if changes is None or self._context.secrets.leaked_by(changes):
            return None
        # An unfinished draft goes back to an editor, unless the editor is known to need a lead.
        problem = stored.unfinished.model_copy(update={"final": stored.needs_lead}) if stored.unfinished else None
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
        """Cache a unit's work. `needs_lead` marks work that the editor declined to finish without a lead."""
        if self.enabled:
            entry = as_stored(patch, self._context).model_copy(update={"needs_lead": needs_lead})
            self.entries.put(self._key_parts(unit, unit.sources, self._about_lead), entry)

    def keys(self, state: UnitState) -> CacheKeys | None:
        """Return where a unit's work is cached, and where a run would look for it once that work is applied."""
        # The merge of shards may lack the driver and its settings, so it takes the keys that a shard made.
        if state.patch.origin == "shard" or not self.enabled:
            return state.patch.cache_keys
        unit = state.unit
        applied = [replace(source, blob=state.files[source.path], old_path=None) for source in unit.sources]
        return CacheKeys(
            work=self.entries.key(self._key_parts(unit, unit.sources, self._about_lead)),
            settled=self.entries.key(self._key_parts(unit, applied, "")),
        )

    def mark_as_done(self, state: UnitState) -> None:
        """Cache a unit's edited files as needing no edit, so that a run after `apply` is free."""
        cache, done = self._context.cache, StoredWork(settled=True)
        keys = self.keys(state)
        if keys and cache.get(keys.settled, StoredWork) != done:
            cache.put(keys.settled, done)

    def _find_entry(self, unit: Unit) -> StoredWork | None:
        stored = self.entries.get(self._key_parts(unit, unit.sources, self._about_lead), StoredWork)
        if stored or not self._about_lead or self._context.lead:
            return stored
        # The lead changed no file in this run, so look under the key without a lead, where landed work is marked.
        landed = self.entries.get(self._key_parts(unit, unit.sources, ""), StoredWork)
        return landed if landed and landed.settled else None

    def _key_parts(self, unit: Unit, sources: Sequence[Source], about_lead: str) -> list[object]:
        context = self._context
        rules = context.loaded.rules.text_for(unit.paths)
        brief = Brief(context.loaded.prompt, rules=rules, about_lead=about_lead, extra=self._hooks.extra_brief)
        if brief not in self._request_keys:
            job = EditorJob(view=View(context.workspaces), brief=brief)
            self._request_keys[brief] = context.driver.request_key(job)
        files = [identity(source) for source in sources]
        return [self._request_keys[brief], len(unit.inputs), files, self.entries.configuration(unit)]


def as_stored(patch: Patch, context: RunContext) -> StoredWork:
    """Return a patch in the form in which the cache and a shard's result hold it."""
    problem = context.log.clean_problem(patch.problem) if patch.problem else None
    return StoredWork.of(patch.changes, unfinished=problem, notes=patch.notes, seen=patch.seen, imports=patch.imports)
