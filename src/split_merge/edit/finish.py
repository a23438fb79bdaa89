"""The final pass, which alone decides what is in the patch. `run`, `merge` and `split` all end in it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from split_merge.context import RunContext
from split_merge.edit.audit import audit_draft, first_line_out_of_scope
from split_merge.edit.blame import Action, Means, Rejection, Repair, Try, Withdraw, next_action
from split_merge.edit.checks import Checks
from split_merge.edit.commands import Tree
from split_merge.edit.output import count_tests
from split_merge.edit.state import States, as_overlay, drafted
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.model.result import TestRuns
from split_merge.render.words import counted
from split_merge.workspaces.files import Overlay

CHECKS = ("check", "no-new-errors", "find")
FINAL_STEPS = (*CHECKS, "verify")
"""In the order in which they run, after `fix` and the audits. The checks also run early, on each bucket."""

_NOT_FIXED = "`fix` was left out for the files in which it would alter lines outside the change (`scope: lines`)."
_IN_NO_SET = Problem(kind="verify_failed", message="It was in no set that passed. It may need a file that failed.")


class Repairs(Protocol):
    """A way to have failures mended. Only `run` has one."""

    def means(self, rejection: Rejection) -> Means: ...
    async def by_file(self, problems: Mapping[str, Problem], blind: Rejection | None = None) -> None: ...
    async def jointly(self, rejection: Rejection) -> None: ...


class Tester:
    """Tests units together, on top of other edits, and finds out which are at fault."""

    def __init__(self, context: RunContext, checks: Checks, under: Overlay | None = None) -> None:
        """Without `under`, the units are the whole patch, and this is the final pass."""
        self._context, self._checks, self._under, self._final = context, checks, under or {}, under is None
        # A shard holds only part of the tree's edits, so `verify` is left to the merge.
        self._steps = FINAL_STEPS if self._final and not context.shard else CHECKS

    def tree(self, units: States) -> Tree:
        return Tree.of(units.values(), self._under, final=self._final)

    async def fix(self, units: States) -> Rejection | None:
        """Give each unit its fixed draft, which follows from the raw drafts alone."""
        if not self._context.task.fix:
            return None
        units |= {name: replace(state, fixed=state.raw) for name, state in units.items()}
        tree = self.tree(units)
        files, rejection = await self._checks.fix(tree)
        changed = {path: blob for path, blob in files.items() if blob != tree.files[path] and path in tree.sources}
        if spoiled := [path for path, blob in changed.items() if first_line_out_of_scope(tree.sources[path], blob)]:
            self._context.log.warn(_NOT_FIXED)
        files = {**files, **{path: tree.files[path] for path in spoiled}}
        units |= {name: state.with_fixed(files) for name, state in units.items()}
        return rejection

    async def test(self, units: States) -> Rejection | dict[str, Problem] | None:
        """Run `fix`, the audits and the commands. Give the first failure, or the units that an audit rejects."""
        if rejection := await self.fix(units):
            return rejection
        if problems := {name: problem for name in units if (problem := self._audit(units, name))}:
            return problems
        tree = self.tree(units)
        for key in self._steps:
            if key == "verify" and self._context.task.verify:
                self._context.log.emit(Notice("Running verify on the whole patch."))
            if rejection := await self._checks.test(key, tree):
                return rejection
        return None

    async def decide(self, units: States, rejection: Rejection, means: Means, *, narrow: bool = True) -> Action:
        """Run the trials that a decision needs. With `narrow`, they keep to the packages that failed."""
        trials: dict[frozenset[str], Rejection | None] = {}
        while isinstance(action := next_action(units, rejection, trials, means), Try):
            tree = self.tree({name: state for name, state in units.items() if name in action.names})
            if rejection.key == "verify":
                some = f"the edits of only {counted(len(tree.edits), 'file')}" if tree.edits else "no edit"
                self._context.log.emit(Notice(f"Running verify with {some}."))
            packages = rejection.packages if narrow else ()
            trials[action.names] = await self._checks.test(rejection.key, replace(tree, packages=packages))
        return action

    def problem(self, rejection: Rejection) -> Problem:
        message = self._context.log.clean(rejection.message())
        return Problem(kind="verify_failed" if rejection.key == "verify" else "check_failed", message=message)

    def _audit(self, units: States, name: str) -> Problem | None:
        state, task, leaked_by = units[name], self._context.task, self._context.secrets.leaked_by
        # A draft of this run was audited when it came in.
        if state.origin != "run" and (problem := audit_draft(state.unit, state.raw, task, leaked_by)):
            return problem
        problem = audit_draft(state.unit, state.fixed, task, leaked_by) if state.fixed != state.raw else None
        # `fix` would do the same after any retry.
        return problem and problem.model_copy(update={"message": f"After `fix`: {problem.message}", "final": True})


class FinalPass:
    """Lays the whole patch on the commit and tests it, until what is left of it passes."""

    def __init__(self, context: RunContext, checks: Checks, states: States) -> None:
        self._context, self._checks, self._states = context, checks, states
        self.tester = Tester(context, checks)
        self.ended = False
        self.error: Problem | None = None
        """Set if it fails without any subagent's edit, so that not even the work of `before` can be kept."""
        self.tests: TestRuns | None = None

    async def test(self) -> Rejection | dict[str, Problem] | None:
        units = drafted(self._states)
        failure = await self.tester.test(units) if units or self._context.before else None
        self._states |= units
        if isinstance(failure, Rejection) and failure.key == "verify":
            self._keep_output(failure.output)
        return failure

    async def run(self, repairs: Repairs | None = None) -> None:
        """Leave as drafted only units that passed together."""
        context, recurred = self._context, False
        while failure := await self.test():
            if not isinstance(failure, Rejection):
                await self._mend_or_withdraw(failure, repairs)
                continue
            means = repairs.means(failure) if repairs else Means()
            action = await self.tester.decide(drafted(self._states), failure, means, narrow=not recurred)
            recurred = action == Withdraw({}, [])
            if isinstance(action, Withdraw):
                # What a shard cannot pass by itself may pass with the other shards' edits.
                if action.hopeless and context.shard and not action.guilty:
                    break
                self._withdraw(action, failure)
                if action.hopeless:
                    break
            elif repairs and isinstance(action, Repair):
                problems = {name: self.tester.problem(own) for name, own in action.guilty.items()}
                await repairs.by_file(problems, failure if action.blind else None)
            elif repairs:
                await repairs.jointly(failure)
        self.ended = True
        if not failure and context.task.verify and not context.shard:
            await self._compare_tests()

    async def _mend_or_withdraw(self, problems: Mapping[str, Problem], repairs: Repairs | None) -> None:
        retries = self._context.task.retries
        mendable = {n: one for n, one in problems.items() if not one.final and self._states[n].may_repair(retries)}
        if repairs and mendable:
            await repairs.by_file(mendable)
        else:
            self._states |= {name: self._states[name].withdrawn(problem) for name, problem in problems.items()}

    def _withdraw(self, action: Withdraw, rejection: Rejection) -> None:
        states, why = self._states, _IN_NO_SET
        if action.hopeless:
            message = f"`{rejection.key}` fails with or without this edit, so cannot test it."
            why = Problem(kind="baseline_failed", message=message)
            if not action.guilty or self._context.before:
                when = "after `before`, and no edit mended that" if self._context.before else "without any edit too"
                message = (
                    f"`{rejection.key}` fails {when}. With the whole patch, {self.tester.problem(rejection).message}"
                )
                self.error = Problem(kind="baseline_failed", message=message)
            else:
                self._context.log.warn(f"`{rejection.key}` fails without any edit too.")
        for name, own in action.guilty.items():
            # An early check's error is about this unit alone, and a silent one's here is about them all.
            states[name] = states[name].withdrawn(states[name].problem or self.tester.problem(own))
        states |= {name: states[name].withdrawn(why) for name in action.waiting}

    async def _compare_tests(self) -> None:
        """Keep what `verify` printed. If it counts tests, count them on the commit too: a patch may silence some."""
        tree, log = self.tester.tree(drafted(self._states)), self._context.log
        if not (tree.sources or self._context.before):
            return
        self._keep_output(await self._checks.verify_output(tree))
        if not self.tests or not (tree.edits or self._context.before):
            return
        log.emit(Notice("Running verify without the patch, to compare the tests."))
        try:
            old = count_tests(await self._checks.verify_output(self._checks.as_committed(tree)))
        except RunnerError:
            return
        new = count_tests(log.outputs["verify"])
        self.tests = TestRuns(before=old.summary if old else None, after=self.tests.after)
        if old and new and new.passed < old.passed:
            log.warn(
                f"Fewer tests pass than before: {new.passed:,}, where {old.passed:,} did. Look for tests that were "
                "removed, skipped or are no longer found."
            )

    def _keep_output(self, output: str) -> None:
        log = self._context.log
        log.outputs["verify"] = self._context.secrets.redact(output)[-limits.LOG_BYTES :]
        tally = count_tests(output)
        self.tests = TestRuns(after=tally.summary) if tally else None


async def pass_changes(
    checks: Checks, chosen: Collection[Change], others: Collection[Change] = (), steps: Sequence[str] = FINAL_STEPS
) -> Rejection | None:
    """Run the final pass on finished changes, with `others` undone. Their bytes are pinned, so nothing is fixed."""
    before, undone = ({change.path: change.before for change in changes} for changes in (chosen, others))
    tree = Tree(as_overlay(chosen), before, undone, final=True)
    for key in steps:
        if rejection := await checks.test(key, tree):
            return rejection
    return None
