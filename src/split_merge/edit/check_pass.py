"""A pass of all the checks over some units. `EarlyPass` tests one bucket, and `FinalPass` tests the whole patch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

from split_merge.edit.audit import audit_draft, first_line_out_of_scope
from split_merge.edit.blame import Action, RepairOptions, Try, next_action
from split_merge.edit.check import AUDIT, Check, Failure, checks_of
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.fixer import Fixer
from split_merge.edit.tree import Files, Tree
from split_merge.edit.unit_state import States, UnitState
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.render.words import counted

_NOT_FIXED = "`fix` was left out for the files in which it would alter lines outside the change (`scope: lines`)."


class CheckPass(ABC):
    """Runs `fix`, the audit, `setup` and the checks on some units, and finds out which units are at fault."""

    def __init__(self, runner: CheckRunner) -> None:
        self._context, self._runner = runner.context, runner
        self._fixer = Fixer(runner)
        self.lock_files: Mapping[str, Change] = {}
        """The lock files that changed because of the edits that were tested last."""

    @property
    @abstractmethod
    def checks(self) -> Sequence[Check]:
        """The checks to run, in order."""

    @abstractmethod
    def tree_to_fix(self, units: States) -> Tree:
        """Return the tree on which `fix` runs."""

    @abstractmethod
    def tree_to_check(self, units: States) -> Tree:
        """Return the tree on which the checks run."""

    @abstractmethod
    async def run_setup(self, units: States) -> Failure | None:
        """Install the project with the units' edits, if this pass needs that."""

    async def test(self, units: States) -> Failure | None:
        """Test the units together, and return the first failure. Like `run_fix`, this updates `units`."""
        failure = await self.run_fix(units) or self._audit(units) or await self.run_setup(units)
        if failure:
            return failure
        tree = self.tree_to_check(units)
        for check in self.checks:
            self._announce(check, tree, "on the whole patch" if tree.changes else "on the unedited files")
            if failure := await self._runner.run(check, tree):
                return failure
        return None

    async def run_fix(self, units: States) -> Failure | None:
        """Run `fix`, and replace each state in `units` with a state that has the result."""
        self.lock_files = {}
        if not self._fixer.check.commands:
            return None
        # `fix` always starts from the subagents' own work, so the result does not depend on how often it has run.
        units |= {name: replace(state, after_fix=state.patch.changes) for name, state in units.items()}
        tree = self.tree_to_fix(units)
        result = await self._fixer.run_fix(tree)
        files = self._without_fixes_out_of_scope(result.files, tree)
        units |= {name: state.with_fix_applied(files) for name, state in units.items()}
        self.lock_files = result.lock_files
        return result.failure

    async def decide(
        self, units: States, failure: Failure, options: RepairOptions, *, all_packages: bool = False
    ) -> Action:
        """Decide what to do about a failure, running each trial that `next_action` asks for.

        The trials run only in the packages that failed, unless `all_packages` is set. Bisection may end by asking for
        all the units together. That trial is really run again, so that a flaky failure costs no edit.
        """
        packages = () if all_packages else failure.packages
        trials: dict[frozenset[str], Failure | None] = {}
        if self._context.task.kind == "repair" and not self.tree_to_check(units).changes:
            # With no patch, the tree without any unit is the tree that has just failed.
            trials[frozenset()] = failure
        while True:
            action = next_action(units, failure, trials, options)
            if not isinstance(action, Try):
                return action
            chosen = {name: state for name, state in units.items() if name in action.names}
            trials[action.names] = await self._run_trial(failure.check, chosen, units, packages)

    async def _run_trial(
        self, check: Check, chosen: States, all_units: States, packages: tuple[str, ...]
    ) -> Failure | None:
        if check == self._fixer.check:
            return (await self._fixer.run_fix(replace(self.tree_to_fix(chosen), packages=packages))).failure
        tree = replace(self.tree_to_check(chosen), packages=packages)
        if not tree.edits:
            where = "with no edit"
        elif any(state.changes for name, state in all_units.items() if name not in chosen):
            where = f"with the edits of only {counted(len(tree.edits), 'file')}"
        else:
            where = "with all the edits again"
        self._announce(check, tree, where)
        return await self._runner.run(check, tree)

    def _without_fixes_out_of_scope(self, fixed: Files, tree: Tree) -> Files:
        """Under `scope: lines`, undo `fix` in each file in which it altered a line outside the change."""
        files = dict(fixed)
        for path, blob in fixed.items():
            if blob != tree.files[path] and path in tree.sources and first_line_out_of_scope(tree.sources[path], blob):
                self._context.log.warn(_NOT_FIXED)
                files[path] = tree.files[path]
        return files

    def _announce(self, check: Check, tree: Tree, where: str) -> None:
        """Say that a final check's commands are about to run, since they can take long."""
        if check.commands and not check.early and not self._runner.has_passed(check, tree):
            self._context.log.emit(Notice(f"Running {check.name} {where}."))

    def _audit(self, units: States) -> Failure | None:
        problems = {}
        for name, state in units.items():
            if problem := self._audit_unit(state):
                problems[name] = problem
        if not problems:
            return None
        output = "\n".join(problem.message for problem in problems.values())
        return Failure(AUDIT, "The edits are not sound", output, unit_problems=problems)

    def _audit_unit(self, state: UnitState) -> Problem | None:
        task, leaked_by = self._context.task, self._context.secrets.leaked_by
        # The work of this run was audited when it came in.
        if state.patch.origin != "run":
            problem = audit_draft(state.unit, state.patch.changes, task, leaked_by)
            if problem:
                return problem
        if state.after_fix != state.patch.changes:
            problem = audit_draft(state.unit, state.after_fix, task, leaked_by)
            if problem:
                # `fix` would do the same after any retry.
                return problem.model_copy(update={"message": f"After `fix`: {problem.message}", "final": True})
        return None


class EarlyPass(CheckPass):
    """Runs the early checks, so that an editor can retry at once. Only the final pass decides what lands."""

    def __init__(self, runner: CheckRunner, other_edits: Files) -> None:
        """`other_edits` lie beneath the units that are tested."""
        super().__init__(runner)
        self._other_edits = other_edits

    @property
    def checks(self) -> Sequence[Check]:
        return [check for check in checks_of(self._context.task) if check.early]

    def tree_to_fix(self, units: States) -> Tree:
        return Tree.of_units(units.values(), self._other_edits)

    def tree_to_check(self, units: States) -> Tree:
        return self.tree_to_fix(units)

    async def run_setup(self, units: States) -> Failure | None:
        # Early checks use what `setup` installed without the edits.
        return None
