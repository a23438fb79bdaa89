"""The units of a run, on the last of its private commits. Every step after `before` reads and updates this."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from split_merge.context import RunContext
from split_merge.edit.baseline import Baseline
from split_merge.edit.checks import Checks
from split_merge.edit.hooks import Hooks
from split_merge.edit.jobs import Brief, about_lead, briefing
from split_merge.edit.manifests import is_lock_file
from split_merge.edit.recall import UnitCache
from split_merge.edit.resume import Resumed
from split_merge.edit.rights import Rights
from split_merge.edit.state import States, UnitState, drafted, owners
from split_merge.git.selection import read_blobs
from split_merge.model.patch import Patch
from split_merge.plan.planning import Plan


class Work:
    def __init__(
        self, context: RunContext, plan: Plan, hooks: Hooks, lead: Patch | None = None, baseline: Baseline | None = None
    ) -> None:
        self.context, self.plan, self.hooks, self.lead = context, plan, hooks, lead
        self.checks = Checks(context, plan.listing.entries, {*plan.owned, *plan.unnamed}, baseline, hooks)
        self._about_lead = about_lead(lead) if lead else ""
        self.cache = UnitCache(context, plan, hooks, self._about_lead)
        self.planned = {unit.name for unit in plan.units}
        self.states = _first_states(context, plan)
        self.offers: dict[str, Patch] = {}
        """Earlier work that waits to be compared with what becomes of the unit's imports."""
        self._owners = owners(self.states)

    @property
    def due(self) -> list[str]:
        return [name for name, state in self.states.items() if state.phase == "due"]

    def brief(self, paths: Iterable[str]) -> Brief:
        """Return what a subagent for these files is told before it gets its job."""
        loaded = self.context.loaded
        return Brief(loaded.prompt, self._briefing, loaded.rules.text_for(paths), self._about_lead, self.hooks.material)

    def rights(self, selected: Collection[str], protected: Collection[str] = ()) -> Rights:
        """Return what a subagent may write that works alone on these selected files."""
        skipped = {file.path for file in self.plan.closed} - {*selected}
        closed = {*protected, *skipped}
        return Rights(self.context, self.plan.listing.entries, selected, self.plan.whole_tree, closed)

    async def find_offers(self, resumed: Resumed | None) -> None:
        """Look for earlier work in the cache, and then in the result that `--resume` names."""
        if resumed and self.plan.owned:
            await self._adopt_joint_files(resumed)
        for name, state in self.states.items():
            offer = await self.cache.offer(state.unit) if name in self.planned else None
            # With nothing to do there is no final pass, and so no earlier repair may come in.
            if resumed and self.plan.owned and not (offer and offer.finished) and state.patch == Patch():
                offer = await self._resume(resumed, state) or offer
            if offer:
                self.offers[name] = offer
        for name in dict.fromkeys([*self.plan.waits_for, *self.states]):
            if name in self.offers and not any(self._is_due(path) for path in self.offers[name].imports):
                self.take_offer(name)

    def take_offer(self, name: str) -> None:
        """Take up the earlier work on a unit, unless an import that it was built on has since been done differently."""
        offer, follows = self.offers.pop(name, None), self.cache.freshness.follows
        if offer and all(follows(path, seen, self._version(path)) for path, seen in offer.imports.items()):
            self.states[name] = self.states[name].take(offer)

    def imports_of(self, names: Iterable[str]) -> States:
        """Return the units that these units import directly, and whose work they can build on."""
        imported = sorted({other for name in names for other in self.plan.waits_for.get(name, ())})
        done = drafted({name: self.states[name] for name in imported})
        return {name: state for name, state in done.items() if not state.problem}

    def versions_of(self, states: States) -> dict[str, str]:
        version = self.cache.freshness.version
        return {path: version(blob) for state in states.values() for path, blob in state.unfixed_files.items() if blob}

    def enter(self, name: str, patch: Patch, *, jointly: bool = False) -> None:
        """Store a unit's finished patch. Cache the patch if the unit's own editor wrote it."""
        old = self.states[name]
        new = old.drafted(patch)
        if old.phase == "drafted":
            self.cache.freshness.note_successors(old.unfixed_files, new.unfixed_files)
        if self.is_cached(name) and not jointly:
            self.cache.store(new.unit, new.patch)
        elif old.phase == "drafted" and old.files_before_repair is None:
            new = replace(new, files_before_repair=old.files)
        self.states[name] = new

    def is_cached(self, name: str) -> bool:
        """Whether what a unit's editor makes is cached as the unit's own work, rather than as a part of the repair."""
        return name in self.planned and self.states[name].files_before_repair is None

    async def _resume(self, resumed: Resumed, state: UnitState) -> Patch | None:
        offer = await resumed.offer(self.context, state)
        imported = (self.states[name] for name in self.plan.waits_for.get(state.unit.name, ()))
        edited = {source.path: resumed.left(source.path) for other in imported for source in other.unit.sources}
        versions = {path: self.cache.freshness.version(blob) for path, blob in edited.items() if blob}
        return offer and replace(offer, imports=versions)

    async def _adopt_joint_files(self, resumed: Resumed) -> None:
        """Make units of the files that a joint repair created or changed, since the units' work may need them."""
        rights, tracked = self.rights(()), self.plan.listing.entries
        unowned = [path for path in resumed.joint_files() if path not in self._owners and not self.context.shard]
        allowed = [path for path in unowned if rights.may("edit" if path in tracked else "create", path)]
        for path, blob in (await read_blobs(self.context.repo, allowed)).items():
            self.states[path] = UnitState.unplanned(path, blob)

    def _is_due(self, path: str) -> bool:
        return path in self._owners and self.states[self._owners[path]].phase == "due"

    def _version(self, path: str) -> str:
        """Return the version of a file that an editor who imports it would be shown now."""
        state = self.states[self._owners[path]] if path in self._owners else None
        if state and state.phase == "drafted":
            return self.cache.freshness.version(state.unfixed_files.get(path))
        return self.cache.freshness.committed(path)

    @cached_property
    def _briefing(self) -> str:
        return briefing(self.context.task, [path for unit in self.plan.units for path in unit.paths])


def _first_states(context: RunContext, plan: Plan) -> States:
    """Return each unit as a run finds it. One that `find` does not name needs no editor, but is tested too."""
    states = {unit.name: UnitState(unit) for unit in plan.units}
    states |= {
        name: UnitState(unit, "drafted", idle=name not in context.prepared) for name, unit in plan.unnamed.items()
    }
    if not context.shard:
        # The lead's other files are fixed and repaired like any selected file.
        listed = {*owners(states), *(file.path for file in plan.closed)}
        for path, change in context.lead.items():
            if change.after and path not in listed and not is_lock_file(path):
                states[path] = UnitState.unplanned(path, change.after, idle=False)
    return states
