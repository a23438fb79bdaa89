"""Testing some units together, and finding out which of them are at fault."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from split_merge.edit.audit import audit_draft, first_line_out_of_scope
from split_merge.edit.blame import Action, RepairOptions, Try, next_action
from split_merge.edit.check import Check, Rejection, checks_of
from split_merge.edit.checks import Checks
from split_merge.edit.fix import Fixer
from split_merge.edit.state import States, UnitState
from split_merge.edit.tree import Files, Tree
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.render.words import counted

AUDIT = Check("audit", early=True)
"""The bytes must hold no secret and no damage, and stay in scope."""

_NOT_FIXED = "`fix` was left out for the files in which it would alter lines outside the change (`scope: lines`)."


class Tester:
    """Runs `fix`, the audit and the early checks on some units, on top of the edits in `under`."""

    def __init__(self, checks: Checks, under: Files) -> None:
        self._context, self._checks, self._under = checks.context, checks, under
        self._fixer = Fixer(checks)
        self.locks: Mapping[str, Change] = {}
        """The lock files that follow the edits which were tested last."""

    @property
    def checks(self) -> Sequence[Check]:
        return [check for check in checks_of(self._context.task) if check.early]

    def tree(self, units: States) -> Tree:
        return self._tree_to_fix(units)

    async def test(self, units: States) -> Rejection | None:
        """Return the first failure. This also enters in `units` what `fix` made of each."""
        if rejection := await self.fix(units) or self._audit(units) or await self._set_up(units):
            return rejection
        tree = self.tree(units)
        for check in self.checks:
            self._announce(check, tree, "on the whole patch" if tree.changes else "on the unedited files")
            if rejection := await self._checks.test(check, tree):
                return rejection
        return None

    async def fix(self, units: States) -> Rejection | None:
        """Give each unit its fixed work, which follows from the subagents' own work alone."""
        self.locks = {}
        if not self._fixer.check.commands:
            return None
        units |= {name: replace(state, fixed=state.patch.changes) for name, state in units.items()}
        tree = self._tree_to_fix(units)
        fixed = await self._fixer.fix(tree)
        files = dict(fixed.files)
        for path, blob in fixed.files.items():
            if blob != tree.files[path] and path in tree.sources and first_line_out_of_scope(tree.sources[path], blob):
                self._context.log.warn(_NOT_FIXED)
                files[path] = tree.files[path]
        units |= {name: state.with_fixed(files) for name, state in units.items()}
        self.locks = fixed.locks
        return fixed.failure

    async def decide(self, units: States, failure: Rejection, options: RepairOptions, *, narrow: bool = True) -> Action:
        """Run the trials that a decision needs. With `narrow`, they keep to the packages that failed.

        A search may come to all the units together. That is run again, so that a flaky failure costs no edit.
        """
        trials: dict[frozenset[str], Rejection | None] = {}
        if self._context.task.kind == "repair" and not self.tree(units).changes:
            # With no patch, the tree without any unit is the one that has just failed.
            trials[frozenset()] = failure
        while isinstance(action := next_action(units, failure, trials, options), Try):
            chosen = {name: state for name, state in units.items() if name in action.names}
            trials[action.names] = await self._try(failure.check, chosen, failure.packages if narrow else ())
        return action

    async def _try(self, check: Check, units: States, packages: tuple[str, ...]) -> Rejection | None:
        if check == self._fixer.check:
            return (await self._fixer.fix(replace(self._tree_to_fix(units), packages=packages))).failure
        tree = replace(self.tree(units), packages=packages)
        some = f"the edits of only {counted(len(tree.edits), 'file')}" if tree.edits else "no edit"
        self._announce(check, tree, f"with {some}")
        return await self._checks.test(check, tree)

    def _announce(self, check: Check, tree: Tree, where: str) -> None:
        """Say that a final check's commands are about to run, since they can take long."""
        if check.commands and not check.early and not self._checks.has_passed(check, tree):
            self._context.log.emit(Notice(f"Running {check.name} {where}."))

    def _tree_to_fix(self, units: States) -> Tree:
        return Tree.of(units.values(), self._under)

    async def _set_up(self, units: States) -> Rejection | None:
        """Early checks use what `setup` installed without the edits."""
        return None

    def _audit(self, units: States) -> Rejection | None:
        faults = {name: problem for name, state in units.items() if (problem := self._audit_unit(state))}
        if not faults:
            return None
        return Rejection(AUDIT, "The edits are not sound", "\n".join(p.message for p in faults.values()), faults=faults)

    def _audit_unit(self, state: UnitState) -> Problem | None:
        task, leaked_by, patch = self._context.task, self._context.secrets.leaked_by, state.patch
        # The work of this run was audited when it came in.
        if patch.origin != "run" and (problem := audit_draft(state.unit, patch.changes, task, leaked_by)):
            return problem
        if state.fixed != patch.changes and (problem := audit_draft(state.unit, state.fixed, task, leaked_by)):
            # `fix` would do the same after any retry.
            return problem.model_copy(update={"message": f"After `fix`: {problem.message}", "final": True})
        return None
