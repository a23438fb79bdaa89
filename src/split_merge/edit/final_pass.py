"""The final pass, which alone decides what is in the patch.

A review's fixes and a patch's parts get the same checks.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Self

from split_merge.context import RunContext
from split_merge.edit.blame import Withdraw
from split_merge.edit.check import Check, Rejection, checks_of, verify_of
from split_merge.edit.checks import Checks
from split_merge.edit.fix import SETUP
from split_merge.edit.hooks import Hooks
from split_merge.edit.manifests import is_manifest, manifests_of
from split_merge.edit.output import count_tests
from split_merge.edit.state import States, UnitState, drafted
from split_merge.edit.tester import AUDIT, Tester
from split_merge.edit.tree import Tree
from split_merge.edit.undoing import keeps
from split_merge.model import limits
from split_merge.model.errors import ErrorKind
from split_merge.model.files import Change, Draft
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.result import TestRuns

_IN_NO_SET = Problem(kind="verify_failed", message="It was in no set that passed. It may need a file that failed.")


class FinalPass(Tester):
    """Tests the whole diff from the head, on a tree on which `setup` has run with that diff."""

    def __init__(self, checks: Checks, states: States, hooks: Hooks, always_tested: Tree) -> None:
        """`always_tested` has the files to test besides those of the units, such as the files that `before` changed."""
        super().__init__(checks, {})
        self._states, self._hooks, self._always_tested = states, hooks, always_tested
        self._guards = [keeps(self._context.before)] if self._context.before else []
        self.ended = False
        """The units that are still drafted have passed together."""
        self.error: Problem | None = None
        """Set if the pass fails without any unit, so that not even the work of `before` or the lead can be kept."""
        self.tests: TestRuns | None = None

    @property
    def checks(self) -> Sequence[Check]:
        if self._context.shard:
            # A shard holds only a part of the edits, so the other checks are left to the merge.
            return super().checks
        return [*self._guards, *self._hooks.guards, *checks_of(self._context.task)]

    def position(self, check: Check) -> int:
        """Return how far into the pass a check comes."""
        return [self._fixer.check, AUDIT, SETUP, *self.checks].index(check)

    def tree(self, units: States) -> Tree:
        own, always_tested = self._tree_to_fix(units), self._always_tested
        return replace(
            own,
            files={**always_tested.files, **own.files},
            before={**always_tested.before, **own.before},
            sources={**always_tested.sources, **own.sources},
            moved={**always_tested.moved, **{new: always_tested.moved.get(old, old) for new, old in own.moved.items()}},
            locks={path: change for path, change in self.locks.items() if self._causes(path) <= units.keys()},
            doubted=[Tree.of([state], {}).paths for state in units.values() if state.problem],
        )

    async def test_patch(self) -> Rejection | None:
        """Test all drafted units together, and return the first failure."""
        context, units = self._context, drafted(self._states)
        if not (units or self._always_tested.prepared or context.task.kind == "repair"):
            self.locks = {}
            return None
        failure = await self.test(units)
        self._states |= units
        if failure and failure.check.counts_tests:
            self._keep_output(failure.output)
        elif not failure and not context.shard and (verify := verify_of(context.task)):
            await self._report_tests(verify, self.tree(units))
        return failure

    def withdraw(self, action: Withdraw, failure: Rejection) -> None:
        """Take units out of the patch."""
        context, states, name, why = self._context, self._states, failure.check.name, _IN_NO_SET
        if action.hopeless and context.shard and not action.guilty:
            # What a shard cannot pass by itself may pass with the other shards' edits.
            return
        self.locks = {}
        if action.hopeless:
            message = f"`{name}` fails with or without this edit, so cannot test it."
            why = Problem(kind="baseline_failed", message=message)
            if action.guilty and not self._always_tested.prepared and context.task.kind != "repair":
                context.log.warn(f"`{name}` fails without any edit too.")
            else:
                message = f"`{name}` fails {self._when()}. With the whole patch, {failure.message()}"
                kind: ErrorKind = "not_repaired" if context.task.kind == "repair" else "baseline_failed"
                self.error = Problem(kind=kind, message=context.log.clean(message))
        for unit, problem in action.guilty.items():
            # An early check's error is about this unit alone, and a silent check's error here is about them all.
            own = problem if failure.faults else states[unit].problem or problem
            states[unit] = states[unit].withdrawn(context.log.clean_problem(own))
        states |= {unit: states[unit].withdrawn(why) for unit in action.waiting}

    def _when(self) -> str:
        steps = [name for name, did in [("`before`", self._context.before), ("the lead", self._context.lead)] if did]
        return f"after {' and '.join(steps)}, and no edit mended that" if steps else "without any edit too"

    def _tree_to_fix(self, units: States) -> Tree:
        return replace(Tree.of(units.values(), {}), final=True, whole=True, prepared=self._always_tested.prepared)

    async def _set_up(self, units: States) -> Rejection | None:
        task, tree = self._context.task, self.tree(units)
        has_commands = any(check.commands for check in self.checks)
        if not task.setup or not (has_commands or any(is_manifest(change.path) for change in tree.changes)):
            return None
        fixed = await self._fixer.set_up(tree)
        self.locks = fixed.locks
        return fixed.failure

    def _causes(self, lock_file: str) -> set[str]:
        """Return the units whose edits a lock file follows."""
        edited = {name: state for name, state in drafted(self._states).items() if state.changes}
        causes = {name for name, state in edited.items() if manifests_of(lock_file, as_overlay(state.changes))}
        if causes or manifests_of(lock_file, self._always_tested.prepared):
            return causes
        return set(edited)

    def lock_owners(self) -> dict[str, set[str]]:
        """Return the units, and the manifests of earlier steps, that each lock file has to land with."""
        return {path: self._causes(path).union(manifests_of(path, self._always_tested.prepared)) for path in self.locks}

    async def _report_tests(self, check: Check, tree: Tree) -> None:
        output = self._checks.output(check, tree)
        self._keep_output(output)
        if not tree.changes:
            return
        totals = await self._checks.compare_tests(check, tree, output)
        if totals.after:
            self.tests = TestRuns(before=totals.before.summary if totals.before else None, after=totals.after.summary)
        if totals.loss:
            self._context.log.warn(totals.loss)
        elif totals.caveat and "tests" not in self._context.task.allow_damage:
            self._context.log.warn(totals.caveat)

    def _keep_output(self, output: str) -> None:
        self._context.log.outputs["verify"] = self._context.secrets.redact(output)[-limits.LOG_BYTES :]
        tally = count_tests(output)
        self.tests = TestRuns(after=tally.summary) if tally else None


class PatchTester:
    """The final pass for a patch that was made outside an edit run. Nothing is repaired or withdrawn."""

    def __init__(self, checks: Checks) -> None:
        self._checks = checks

    @classmethod
    async def open(cls, context: RunContext) -> Self:
        return cls(Checks(context, await context.repo.store.entries(context.repo.commit), ()))

    async def test(self, changes: Collection[Change]) -> tuple[Draft, Rejection | None]:
        """Return the changes as `fix` and `setup` leave them, and the first failure."""
        states = {
            change.path: UnitState.unplanned(change.path, change.before).drafted(Patch((change,))) for change in changes
        }
        final = FinalPass(self._checks, states, Hooks(), Tree({}, {}))
        failure = await final.test_patch()
        return (*(change for state in states.values() for change in state.changes), *final.locks.values()), failure


async def test_part(
    checks: Checks,
    steps: Sequence[Check],
    chosen: Collection[Change],
    moved: Mapping[str, str] | None = None,
    under_test: Collection[str] | None = None,
) -> Rejection | None:
    """Run checks on finished changes, which start from the commit. Their bytes are pinned, so nothing is fixed."""
    tested = [change for change in chosen if under_test is None or change.path in under_test]
    under = as_overlay(change for change in chosen if under_test is not None and change.path not in under_test)
    before = {change.path: change.before for change in tested}
    tree = Tree(as_overlay(tested), before, under, final=True, whole=True, moved=moved or {})
    for check in steps:
        # The whole patch has kept its tests, and a part may only move some of them.
        if rejection := await checks.test(replace(check, counts_tests=False), tree):
            return rejection
    return None
