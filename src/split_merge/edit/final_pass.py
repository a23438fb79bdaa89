"""The final pass, which tests the whole patch and alone decides what lands.

`PatchTester` and `check_part` give the same checks to a review's fixes, and to the parts of a finished patch.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from split_merge.context import RunContext
from split_merge.edit.blame import Withdraw
from split_merge.edit.check import AUDIT, SETUP, Check, Failure, checks_of, verify_of
from split_merge.edit.check_pass import CheckPass
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.hooks import Hooks
from split_merge.edit.keep_before import keep_before
from split_merge.edit.manifests import is_manifest, manifests_of
from split_merge.edit.output.totals import count_tests
from split_merge.edit.tree import Tree
from split_merge.edit.unit_state import States, UnitState, drafted
from split_merge.model import limits
from split_merge.model.errors import ErrorKind
from split_merge.model.files import Change, Draft
from split_merge.model.patch import as_overlay
from split_merge.model.report import Problem
from split_merge.model.result import TestRuns


class Progress(NamedTuple):
    """How close a failure is to a pass. The greater of two is the closer."""

    checks_passed: int
    tests_passed: int
    """Compared ahead of the failures, since one broken import is one failure that hides all the tests of a module."""
    minus_failures: int
    """The number of failures, negated so that fewer failures compare as greater."""


def count_failures(failure: Failure | None) -> int:
    """Count the failed tests, or else the complaints. Every failure counts for at least 1."""
    if not failure:
        return 0
    totals = count_tests(failure.output)
    return max(1, totals.failed if totals else len(failure.all_complaints))


class FinalPass(CheckPass):
    """Tests the whole diff from the head, in a workspace in which `setup` has run with that diff."""

    def __init__(self, runner: CheckRunner, states: States, hooks: Hooks, always_tested: Tree) -> None:
        """`always_tested` has the files to test besides those of the units, such as the files that `before` changed."""
        super().__init__(runner)
        self._states, self._hooks, self._always_tested = states, hooks, always_tested
        self._guards = [keep_before(self._context.before)] if self._context.before else []
        self.ended = False
        """The run has finished testing. Unless there is an `error`, the drafted units have passed together."""
        self.error: Problem | None = None
        """Set if the pass fails without any unit. Then nothing is kept, not even the work of `before` or the lead."""
        self.tests: TestRuns | None = None

    @property
    def checks(self) -> Sequence[Check]:
        task_checks = checks_of(self._context.task)
        if self._context.shard:
            # A shard holds only a part of the edits, so the other checks are left to the merge.
            return [check for check in task_checks if check.early]
        return [*self._guards, *self._hooks.guards, *task_checks]

    def tree_to_fix(self, units: States) -> Tree:
        return replace(
            Tree.of_units(units.values()),
            committed_changes=self._always_tested.committed_changes,
            is_final=True,
            needs_whole_repo=True,
        )

    def tree_to_check(self, units: States) -> Tree:
        tree, extra = self.tree_to_fix(units), self._always_tested
        # A file that was moved twice, first by `before` or the lead, is followed back to its path at the head.
        old_paths = {new: extra.old_paths.get(old, old) for new, old in tree.old_paths.items()}
        lock_files = {path: change for path, change in self.lock_files.items() if self._causes_of(path) <= units.keys()}
        return replace(
            tree,
            files={**extra.files, **tree.files},
            originals={**extra.originals, **tree.originals},
            sources={**extra.sources, **tree.sources},
            old_paths={**extra.old_paths, **old_paths},
            lock_files=lock_files,
            rejected_early=[Tree.of_units([state]).paths for state in units.values() if state.problem],
        )

    async def run_setup(self, units: States) -> Failure | None:
        if not self._context.task.setup:
            return None
        tree = self.tree_to_check(units)
        has_commands = any(check.commands for check in self.checks)
        if not has_commands and not any(is_manifest(change.path) for change in tree.changes):
            return None
        result = await self._fixer.run_setup(tree)
        self.lock_files = result.lock_files
        return result.failure

    async def test_patch(self) -> Failure | None:
        """Test all drafted units together, and return the first failure."""
        context, units = self._context, drafted(self._states)
        if not (units or self._always_tested.committed_changes or context.task.kind == "repair"):
            self.lock_files = {}
            return None
        failure = await self.test(units)
        self._states |= units
        verify = verify_of(context.task)
        if failure and failure.check.counts_tests:
            self._keep_test_output(failure.output)
        elif not failure and verify and not context.shard:
            await self._report_tests(verify, self.tree_to_check(units))
        return failure

    def withdraw(self, action: Withdraw, failure: Failure) -> None:
        """Take units out of the patch."""
        context, states = self._context, self._states
        if action.fails_without_edits and context.shard and not action.at_fault:
            # A check that a shard cannot pass by itself may pass with the other shards' edits.
            return
        self.lock_files = {}
        if action.fails_without_edits:
            self._report_failure_without_edits(action, failure)
            message = f"`{failure.check.name}` fails with or without this edit, so cannot test it."
            why_unproven = Problem(kind="baseline_failed", message=message)
        else:
            message = f"It was in no set of edits that passed `{failure.check.name}`. It may need a file that failed."
            why_unproven = Problem(kind="verify_failed", message=message)
        for name, problem in action.at_fault.items():
            if not failure.unit_problems:
                problem = _more_precise(states[name].problem, problem)
            states[name] = states[name].withdrawn(context.log.clean_problem(problem))
        for name in action.unproven:
            states[name] = states[name].withdrawn(why_unproven)

    def progress(self, failure: Failure) -> Progress:
        """Measure how far the pass got, so that a repair can be compared with what came before it."""
        checks_passed = [self._fixer.check, AUDIT, SETUP, *self.checks].index(failure.check)
        totals = count_tests(failure.output)
        return Progress(checks_passed, totals.passed if totals else 0, -count_failures(failure))

    def lock_file_owners(self) -> dict[str, set[str]]:
        """Return the units, and the manifests of `before` and the lead, that each lock file has to land with."""
        committed = self._always_tested.committed_changes
        return {path: self._causes_of(path).union(manifests_of(path, committed)) for path in self.lock_files}

    def _causes_of(self, lock_file: str) -> set[str]:
        """Return the units whose edits changed a lock file. If no manifest explains the change, return them all."""
        edited = {name: state for name, state in drafted(self._states).items() if state.changes}
        causes = {name for name, state in edited.items() if manifests_of(lock_file, as_overlay(state.changes))}
        if causes or manifests_of(lock_file, self._always_tested.committed_changes):
            return causes
        return set(edited)

    def _report_failure_without_edits(self, action: Withdraw, failure: Failure) -> None:
        """Report a check that also fails with no unit.

        A warning is enough if some unit is at fault, and the run has no other work that the failure concerns. Otherwise
        the failure becomes the run's error.
        """
        context, name = self._context, failure.check.name
        is_repair = context.task.kind == "repair"
        if action.at_fault and not self._always_tested.committed_changes and not is_repair:
            context.log.warn(f"`{name}` fails without any edit too.")
            return
        steps = []
        if context.before:
            steps.append("`before`")
        if context.lead:
            steps.append("the lead")
        when = f"after {' and '.join(steps)}, and no edit fixed that" if steps else "without any edit too"
        kind: ErrorKind = "not_repaired" if is_repair else "baseline_failed"
        message = f"`{name}` fails {when}. With the whole patch, {failure.message()}"
        self.error = Problem(kind=kind, message=context.log.clean(message))

    async def _report_tests(self, check: Check, tree: Tree) -> None:
        """Record the test totals of a check that has passed, and warn if tests were lost or could have been."""
        output = self._runner.output_of_pass(check, tree)
        self._keep_test_output(output)
        if not tree.changes:
            return
        totals = await self._runner.compare_tests(check, tree, output)
        if totals.after:
            self.tests = TestRuns(before=totals.before.summary if totals.before else None, after=totals.after.summary)
        caveat = totals.caveat(check.name)
        if totals.loss:
            self._context.log.warn(totals.loss)
        elif caveat and "tests" not in self._context.task.allow_damage:
            self._context.log.warn(caveat)

    def _keep_test_output(self, output: str) -> None:
        """Keep the output for `runs/verify.log`, and its totals for the result."""
        self._context.log.outputs["verify"] = self._context.secrets.redact(output)[-limits.LOG_BYTES :]
        totals = count_tests(output)
        self.tests = TestRuns(after=totals.summary) if totals else None


def _more_precise(early: Problem | None, final: Problem) -> Problem:
    """Prefer the problem that an early check found in a unit, since that problem is about this unit alone."""
    if not early:
        return final
    # A shard's result does not store which check failed. If the merge fails in the same way, it has the name.
    same_heading = early.message.partition("\n")[0] == final.message.partition("\n")[0]
    if not early.check and early.kind == final.kind and same_heading:
        return early.model_copy(update={"check": final.check})
    return early


class PatchTester:
    """The final pass for a patch that was made outside an edit run. Nothing is repaired or withdrawn."""

    def __init__(self, runner: CheckRunner) -> None:
        self._runner = runner

    @classmethod
    async def open(cls, context: RunContext) -> Self:
        return cls(CheckRunner(context, await context.repo.store.entries(context.repo.commit), ()))

    async def test(self, changes: Collection[Change]) -> tuple[Draft, Failure | None]:
        """Return the changes as `fix` and `setup` leave them, and the first failure."""
        states = {change.path: UnitState.of_change(change) for change in changes}
        final_pass = FinalPass(self._runner, states, Hooks(), Tree())
        failure = await final_pass.test_patch()
        tested = [change for state in states.values() for change in state.changes]
        return (*tested, *final_pass.lock_files.values()), failure


async def check_part(
    runner: CheckRunner,
    checks: Sequence[Check],
    changes: Collection[Change],
    old_paths: Mapping[str, str] | None = None,
    under_test: Collection[str] | None = None,
) -> Failure | None:
    """Run checks on some of a finished patch's changes. Their bytes are pinned, so `fix` does not run.

    `under_test` are the paths that `{files}` may stand for. By default, those are all the changed paths.
    """
    if under_test is None:
        under_test = {change.path for change in changes}
    tree = replace(
        Tree.of_changes([change for change in changes if change.path in under_test]),
        other_edits=as_overlay(change for change in changes if change.path not in under_test),
        old_paths=old_paths or {},
        is_final=True,
        needs_whole_repo=True,
    )
    for check in checks:
        # Tests are not counted: the whole patch has kept them all, and a part may hold half of a test's move.
        if failure := await runner.run(replace(check, counts_tests=False), tree):
            return failure
    return None
