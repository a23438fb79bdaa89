"""Fixes findings. Editors draft the fixes in parallel, and a fix is offered only as part of a tree that passed.

A round has three steps: draft a fix for each open finding, lay the drafts on the fixes accepted so far, and check that
tree with the final pass, the findings' tests and the judge. A draft that fails goes back to its editor. A draft that
overlaps another is made again in the next round, on top of the other.
"""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from split_merge.autofix.checks import Changes, FixChecks, Objection
from split_merge.autofix.jobs import Case, CommandOutput, FixJob, JudgeFixJob, show_command
from split_merge.autofix.reproduce import TestRunner
from split_merge.autofix.subagents import Subagents, for_each_at_once
from split_merge.drivers.file_blocks import block
from split_merge.drivers.job import LAST_TIER, Action, View
from split_merge.git.patches import make_patches, merge_three
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, as_text
from split_merge.model.finding import Fix
from split_merge.model.patch import as_overlay, joined
from split_merge.model.report import Problem
from split_merge.review.context import Review


@dataclass
class FixState:
    """How far the fix for one finding has come."""

    case: Case
    test: Change | None
    """A test that shows the finding."""
    draft: Changes | None = None
    """The latest draft, until it is rejected. Its changes are to the tree with the fixes of earlier rounds."""
    builds_on: Sequence[str] = ()
    """The files that those fixes had changed."""
    objections: list[Objection] = field(default_factory=list)
    rejected_draft: Changes = field(default_factory=dict)
    test_passed: bool = False
    """The test passed with a draft, and the judge did not say that the defect remained."""
    fix: Fix | None = None
    """Set once a draft has been accepted."""
    not_fixed: str | None = None
    """The reason, once the finding has been given up."""
    needs_decision: bool = False
    problem: Problem | None = None
    """What kept a subagent or a command from running."""

    @property
    def is_open(self) -> bool:
        return not (self.fix or self.not_fixed)

    def reject(self, objection: Objection) -> None:
        self.objections.append(objection)
        self.rejected_draft = self.draft or {}
        self.draft = None

    def decline(self, reason: str) -> None:
        """Record that the editor gave up. If no draft was rejected first, the fix needs the author's decision."""
        self.not_fixed = reason
        if self.objections:
            self.problem = self.objections[-1].problem
        else:
            self.needs_decision = True

    def run_out_of_retries(self) -> None:
        self.not_fixed = self.objections[-1].reason
        self.problem = self.objections[-1].problem

    def stop(self, problem: Problem) -> None:
        self.problem = problem
        self.draft = None
        self.not_fixed = f"The work on a fix could not be finished. {problem.message}"


class FindingFixer:
    def __init__(self, review: Review, subagents: Subagents, tests: TestRunner, checks: FixChecks) -> None:
        self._review, self._context = review, review.context
        self._subagents, self._tests, self._checks = subagents, tests, checks
        self._states: Sequence[FixState] = ()
        self.patch: Changes = {}
        """The accepted fixes, as changes to the head. Only a patch that has passed the final pass is put here."""

    async def run(self, states: Sequence[FixState]) -> None:
        """Run rounds until each finding is fixed or given up."""
        self._states = states
        while self._open():
            await for_each_at_once(self._open(), self._draft)
            await self._check_together(self._open())

    async def add_tests(self, tests: Sequence[Change]) -> None:
        """Add the findings' tests to the patch, except for any that the final pass refuses.

        The tests come last, because a new test would otherwise make up for an old test that a fix has silenced.
        """
        try:
            patch, objection = await self._checks.run_final_pass({**self.patch, **{test.path: test for test in tests}})
            objection = objection or await self._run_tests(patch, self._accepted())
        except RunnerError as error:
            objection = Objection(error.message)
        if not objection:
            self.patch = patch
        elif len(tests) == 1:
            self._context.log.warn(f"The test {tests[0].path} is left out of the patch. {objection.reason}")
        else:
            for test in tests:
                await self.add_tests([test])

    async def _draft(self, state: FixState) -> None:
        """Ask for drafts until a draft passes the audit and the finding's test, or the finding is given up."""
        try:
            while len(state.objections) <= self._context.task.retries:
                draft = await self._subagents.write(await self._job(state), "fixer")
                if draft.declined:
                    state.decline(draft.declined)
                    return
                state.draft = draft.changes
                state.builds_on = list(self.patch)
                objection = await self._check_draft(state, draft.changes)
                if not objection:
                    return
                state.reject(objection)
            state.run_out_of_retries()
        except RunnerError as error:
            state.stop(Problem.of(error))

    async def _check_draft(self, state: FixState, draft: Changes) -> Objection | None:
        # An empty draft can be right, if the fix for another finding has removed this defect too.
        if not draft and not self.patch:
            return Objection("The editor changed nothing.")
        if problem := self._checks.audit(draft):
            return Objection(problem.message)
        objection = await self._run_tests({**self.patch, **draft}, [state])
        if state.test and not objection:
            state.test_passed = True
        return objection

    async def _check_together(self, drafted: Sequence[FixState]) -> None:
        """Check the drafts together, and accept those that pass. If they fail together, check them one by one."""
        patch, group = await self._merge(drafted)
        if not group:
            return
        try:
            patch, objection = await self._checks.run_final_pass(patch)
            # If one draft is the whole patch, its test has already passed on this tree.
            if not objection and (len(group) > 1 or patch != group[0].draft):
                objection = await self._run_tests(patch, [*group, *self._accepted()])
        except RunnerError as error:
            for state in group:
                state.stop(Problem.of(error))
            return
        if objection and len(group) == 1:
            group[0].reject(objection)
        elif objection:
            for state in group:
                await self._check_together([state])
        else:
            await self._judge_and_accept(group, patch)

    async def _judge_and_accept(self, group: Sequence[FixState], patch: Changes) -> None:
        """Accept a patch if the judge approves each draft in it. Otherwise check the approved drafts again."""
        await for_each_at_once(group, lambda state: self._judge(state, patch))
        approved = [state for state in group if state.draft is not None]
        if len(approved) == len(group):
            self._accept(group, patch)
        else:
            await self._check_together(approved)

    async def _merge(self, drafted: Iterable[FixState]) -> tuple[Changes, list[FixState]]:
        """Lay drafts on the accepted fixes. Return the patch, and the drafts that fitted without a conflict."""
        patch, fitted = self.patch, []
        for state in drafted:
            merged = [await self._rebase(change, patch) for change in (state.draft or {}).values()]
            if all(merged):
                patch = joined(patch.values(), filter(None, merged))
                fitted.append(state)
        return patch, fitted

    async def _rebase(self, change: Change, patch: Changes) -> Change | None:
        """Move a change on top of what the patch has made of its file. Return None if the two conflict."""
        if change.path not in patch or patch[change.path].after in (change.before, change.after):
            return change
        theirs = patch[change.path].after
        if not (change.after and change.before and theirs):
            return None
        git, scratch = self._context.repo.checkout.git, self._context.scratch
        merged = await merge_three(change.after, change.before, theirs, git, scratch)
        return Change.between(change.path, theirs, merged, change.summary) if merged else None

    async def _run_tests(self, patch: Changes, states: Iterable[FixState]) -> Objection | None:
        """Run these findings' tests with a patch, and object to the first that does not pass."""
        for test in [state.test for state in states if state.test]:
            run = await self._tests.on_head(patch.get(test.path, test), as_overlay(patch.values()))
            if run.outcome != "passed":
                problem = run.as_problem("With the fix, `reproduce`") if run.outcome == "broken" else None
                return Objection(f"The test {test.path} does not pass with the fix.", run.output, problem)
        return None

    async def _judge(self, state: FixState, patch: Changes) -> None:
        """Show the judge the patched tree, and reject the draft unless the judge says that the defect is gone."""
        draft = state.draft or {}
        is_whole_patch = as_overlay(draft.values()) == as_overlay(patch.values())
        job = JudgeFixJob(
            view=self._view(patch),
            tier=LAST_TIER,
            case=state.case,
            diff=await self._diff(draft.values()),
            whole_patch="" if is_whole_patch else await self._diff(patch.values()),
            passed=self._commands_passed(state),
            author_words=self._review.change.author_words,
        )
        try:
            ruling = await self._subagents.ask(job, "judge-fix")
        except RunnerError as error:
            state.stop(Problem.of(error))
            return
        if ruling.verdict == "remains":
            state.test_passed = False
        if ruling.verdict != "fixed":
            state.reject(Objection(f"The judge did not accept the fix: {ruling.reason}"))

    def _accept(self, group: Sequence[FixState], patch: Changes) -> None:
        """Keep a patch that has passed, and give each finding of the group its fix."""
        drafted = {path for state in group for path in state.draft or {}}
        # Commands can change further files, such as the lock file of an edited manifest.
        by_commands = patch.keys() - drafted - self.patch.keys()
        self.patch = patch
        for state in group:
            draft = state.draft or {}
            paths = tuple(sorted({*draft, *state.builds_on, *by_commands} & patch.keys()))
            summary = " ".join(dict.fromkeys(change.summary for change in draft.values() if change.summary))
            if not draft:
                summary = "The fix for another finding fixes this one too."
            if paths:
                state.fix = Fix(paths=paths, summary=summary, checked_by=self._commands_passed(state))
            else:
                state.reject(Objection("The task's `fix` command undid the edit."))

    async def _job(self, state: FixState) -> FixJob:
        tests = {other.test.path for other in self._states if other.test}

        def may_write(action: Action, path: str) -> bool:
            return path not in tests and self._checks.may_fix(action, path)

        job = FixJob(
            view=self._view(self.patch),
            tier=len(state.objections),
            case=state.case,
            brief=state.case.brief,
            may_write=may_write,
            limits=self._checks.limits,
            checks=self._checks.commands,
            test=state.test,
            other_fixes=await self._diff(self.patch.values()),
            author_words=self._review.change.author_words,
        )
        if not state.objections:
            return job
        last = state.objections[-1]
        undone = block("diff", await self._diff(state.rejected_draft.values()))
        rejection = f"Attempt {len(state.objections)} was not accepted, and has been undone. {last.reason}\n{undone}"
        outputs = [CommandOutput("The command printed:", last.output)] if last.output else []
        return replace(job, rejection=rejection, outputs=outputs)

    def _commands_passed(self, state: FixState) -> tuple[str, ...]:
        """Return the commands that an accepted fix for this finding has passed."""
        reproduce = self._context.task.reproduce
        if not (state.test and reproduce):
            return self._checks.commands
        return (show_command(reproduce, shlex.quote(state.test.path)), *self._checks.commands)

    def _open(self) -> list[FixState]:
        return [state for state in self._states if state.is_open]

    def _accepted(self) -> list[FixState]:
        return [state for state in self._states if state.fix]

    def _view(self, patch: Changes) -> View:
        return replace(self._review.view, overlay=as_overlay(patch.values()))

    async def _diff(self, changes: Iterable[Change]) -> str:
        context = self._context
        patches = await make_patches(list(changes), context.repo.checkout.git, context.scratch)
        return context.secrets.redact(as_text(b"".join(patches.values())))
