"""The state that all the steps after `before` read and update."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from split_merge.context import RunContext
from split_merge.edit.baseline import Baseline
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.hooks import Hooks
from split_merge.edit.jobs import Brief, describe_lead, describe_run
from split_merge.edit.manifests import is_lock_file
from split_merge.edit.resume import Resumed
from split_merge.edit.rights import Rights
from split_merge.edit.tree import Files
from split_merge.edit.unit_cache import UnitCache
from split_merge.edit.unit_state import States, UnitState, drafted, edits_of, owners
from split_merge.git.selection import read_blobs
from split_merge.model.patch import Patch
from split_merge.plan.planning import Plan


class SharedState:
    """The units of a run on one start commit. Once the lead's work is committed, the run makes a new `SharedState`."""

    def __init__(
        self, context: RunContext, plan: Plan, hooks: Hooks, lead: Patch | None = None, baseline: Baseline | None = None
    ) -> None:
        self.context, self.plan, self.hooks, self.lead = context, plan, hooks, lead
        self._about_lead = describe_lead(lead) if lead else ""
        self.runner = CheckRunner(context, plan.listing.entries, {*plan.owned, *plan.unassigned}, baseline, hooks)
        self.cache = UnitCache(context, plan, hooks, self._about_lead)
        self.planned = {unit.name for unit in plan.units}
        """The units that the plan gives to editors."""
        self.states = _first_states(context, plan)
        """Every unit: the planned ones, and those that are only tested, or that a repair has added."""
        self._owners = owners(self.states)
        self._offers: dict[str, Patch] = {}
        """Earlier work that can be accepted only once the unit's imports are done."""

    @property
    def due(self) -> list[str]:
        """The units that still need an editor."""
        return [name for name, state in self.states.items() if state.phase == "due"]

    def drafted_edits(self) -> Files:
        """Return the files that the drafted units change, as they would land."""
        return edits_of(drafted(self.states).values())

    def brief(self, paths: Iterable[str]) -> Brief:
        """Return what a subagent for these files is told before it gets its job."""
        loaded = self.context.loaded
        rules = loaded.rules.text_for(paths)
        return Brief(loaded.prompt, self._about_run, rules, self._about_lead, self.hooks.extra_brief)

    def rights(self, selected: Collection[str], protected: Collection[str] = ()) -> Rights:
        """Return the rights of a subagent that works alone on these selected files."""
        skipped = {file.path for file in self.plan.closed} - set(selected)
        return Rights(self.context, self.plan.listing.entries, selected, self.plan.whole_tree, {*protected, *skipped})

    def finished_imports(self, names: Iterable[str]) -> States:
        """Return the units that these units import directly, and that have work to build on."""
        imported = sorted({other for name in names for other in self.plan.waits_for.get(name, ())})
        finished = drafted({name: self.states[name] for name in imported})
        return {name: state for name, state in finished.items() if not state.problem}

    def import_versions(self, name: str) -> dict[str, str]:
        """Return the version of each file in a unit's finished imports, by path."""
        versions: dict[str, str] = {}
        for state in self.finished_imports([name]).values():
            versions |= self.cache.freshness.versions_of(state.files_before_fix)
        return versions

    def record_patch(self, name: str, patch: Patch, *, from_joint_repair: bool = False) -> None:
        """Make a finished patch the unit's work. Cache the patch if the unit's own editor wrote it."""
        old = self.states[name]
        new = old.with_patch(patch)
        if old.phase == "drafted":
            self.cache.freshness.record_successors(old.files_before_fix, new.files_before_fix)
        if self.uses_unit_cache(name) and not from_joint_repair:
            self.cache.store(new.unit, new.patch)
        elif old.phase == "drafted" and old.files_before_repair is None:
            new = replace(new, files_before_repair=old.files)
        self.states[name] = new

    def restore(self, states: States) -> None:
        """Go back to a copy of `states` that was made earlier. The dictionary stays the same, since steps hold it."""
        self.states.clear()
        self.states |= states

    def uses_unit_cache(self, name: str) -> bool:
        """Whether an editor's work on a unit is cached as the unit's own work, and not as a part of the repair."""
        return name in self.planned and self.states[name].files_before_repair is None

    async def find_offers(self, resumed: Resumed | None) -> None:
        """Look for earlier work on each unit. Accept it at once, unless it was built on an import that is still due."""
        if not self.plan.owned:
            # With nothing to do there is no final pass, so no earlier repair may come in.
            resumed = None
        if resumed:
            await self._add_units_for_joint_files(resumed)
        for name, state in self.states.items():
            if offer := await self._find_offer(state, resumed):
                self._offers[name] = offer
        # `waits_for` lists imports ahead of their importers.
        for name in dict.fromkeys([*self.plan.waits_for, *self.states]):
            if name in self._offers and not any(map(self._is_due, self._offers[name].imports)):
                self.accept_offer(name)

    def accept_offer(self, name: str) -> None:
        """Take up any earlier work on a unit, unless an import that the work was built on is now different."""
        offer = self._offers.pop(name, None)
        if not offer:
            return
        descends_from = self.cache.freshness.descends_from
        if all(descends_from(path, self._version_now(path), seen) for path, seen in offer.imports.items()):
            self.states[name] = self.states[name].with_offer(offer)

    async def _find_offer(self, state: UnitState, resumed: Resumed | None) -> Patch | None:
        """Return finished work from the cache, or else work from `--resume`, or else a cached unfinished draft."""
        name = state.unit.name
        cached = await self.cache.offer(state.unit) if name in self.planned else None
        has_work = state.patch != Patch()
        if not resumed or has_work or (cached and cached.finished):
            return cached
        offer = await resumed.offer(self.context, state)
        if not offer:
            return cached
        imports = [self.states[other].unit for other in self.plan.waits_for.get(name, ())]
        imported_files = {source.path: resumed.edited_file(source.path) for unit in imports for source in unit.sources}
        return replace(offer, imports=self.cache.freshness.versions_of(imported_files))

    async def _add_units_for_joint_files(self, resumed: Resumed) -> None:
        """Make units of the files that a joint repair created or changed, since the units' work may need them."""
        rights, tracked = self.rights(()), self.plan.listing.entries
        unowned = [path for path in resumed.joint_files() if path not in self._owners and not self.context.shard]
        allowed = [path for path in unowned if rights.may("edit" if path in tracked else "create", path)]
        for path, blob in (await read_blobs(self.context.repo, allowed)).items():
            self.states[path] = UnitState.unplanned(path, blob)

    def _is_due(self, path: str) -> bool:
        return path in self._owners and self.states[self._owners[path]].phase == "due"

    def _version_now(self, path: str) -> str:
        """Return the version of a file that the editor of an importing file would be shown now."""
        state = self.states[self._owners[path]] if path in self._owners else None
        if state and state.phase == "drafted":
            return self.cache.freshness.version_of(state.files_before_fix.get(path))
        return self.cache.freshness.committed_version(path)

    @cached_property
    def _about_run(self) -> str:
        return describe_run(self.context.task, [path for unit in self.plan.units for path in unit.paths])


def _first_states(context: RunContext, plan: Plan) -> States:
    """Return the state of each unit before any editor has worked."""
    states = {unit.name: UnitState(unit) for unit in plan.units}
    # A unit that `find` does not name needs no editor, but is tested too.
    for name, unit in plan.unassigned.items():
        states[name] = UnitState(unit, "drafted", idle=name not in context.prepared)
    if context.shard:
        return states
    # The lead's other files are fixed and repaired like any selected file.
    listed = {*owners(states), *(file.path for file in plan.closed)}
    for path, change in context.lead.items():
        if change.after and path not in listed and not is_lock_file(path):
            states[path] = UnitState.unplanned(path, change.after, idle=False)
    return states
