"""Fixing findings. Editors draft the fixes in parallel, and a fix is offered only as part of a tree that passed.

A round has three steps: draft a fix for each open finding, lay the drafts on the fixes accepted so far, and check that
tree with the final pass, the findings' tests and the judge. A draft that fails goes back to its editor. A draft that
overlaps another is made again in the next round, on top of the other.
"""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from split_merge.autofix.checks import Changes, FixChecks, Objection
from split_merge.autofix.jobs import Case, FixJob, JudgeFixJob, Printed, show_command
from split_merge.autofix.runner import TestRunner
from split_merge.autofix.subagents import Subagents, for_each
from split_merge.drivers.file_blocks import block
from split_merge.drivers.job import Action, View
from split_merge.git.patches import make_patches, merge_three
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, as_text
from split_merge.model.finding import Fix
from split_merge.model.patch import as_overlay, joined
from split_merge.model.report import Problem
from split_merge.review.asking import Review


@dataclass
class Fixing:
    """The work on one finding's fix."""

    case: Case
    test: Change | None
    """A test that shows the finding."""
    draft: Changes | None = None
    """The latest draft, until it is rejected. Its changes are to the tree with the fixes of earlier rounds."""
    builds_on: Sequence[str] = ()
    """The files that those fixes had changed."""
    objections: list[Objection] = field(default_factory=list)
    rejected: Changes = field(default_factory=dict)
    test_passed: bool = False
    """The test passed with a draft, and the judge did not say that the defect remained."""
    fix: Fix | None = None
    not_fixed: str | None = None
    needs_decision: bool = False
    problem: Problem | None = None
    """What kept a subagent or a command from running."""

    @property
    def is_open(self) -> bool:
        return not (self.fix or self.not_fixed)

    def reject(self, objection: Objection) -> None:
        self.objections.append(objection)
        self.rejected = self.draft or {}
        self.draft = None

    def decline(self, reason: str) -> None:
        """Record that the editor gave up. Only an editor that has tried nothing is asking for a decision."""
        self.not_fixed = reason
        if self.objections:
            self.problem = self.objections[-1].problem
        else:
            self.needs_decision = True

    def stop(self, problem: Problem) -> None:
        self.problem = problem
        self.draft = None
        self.not_fixed = f"The work on a fix could not be finished. {problem.message}"


class Fixer:
    def __init__(self, review: Review, subagents: Subagents, tests: TestRunner, checks: FixChecks) -> None:
        self._review, self._context = review, review.context
        self._subagents, self._tests, self._checks = subagents, tests, checks
        self.fixings: Sequence[Fixing] = ()
        self.patch: Changes = {}
        """The accepted fixes, as changes to the head. It has passed the final pass at every moment."""

    async def run(self, fixings: Sequence[Fixing]) -> None:
        self.fixings = fixings
        while waiting := [fixing for fixing in fixings if fixing.is_open]:
            await for_each(waiting, self._draft)
            await self._offer([fixing for fixing in waiting if fixing.is_open])

    async def add_tests(self, tests: Sequence[Change]) -> None:
        """Add the findings' tests to the patch, except for any that the final pass refuses.

        The tests come last, because a new test would otherwise make up for an old test that a fix has silenced.
        """
        try:
            patch, objection = await self._checks.final_pass({**self.patch, **{test.path: test for test in tests}})
            objection = objection or await self._failing_test(patch, [one for one in self.fixings if one.fix])
        except RunnerError as error:
            objection = Objection(error.message)
        if not objection:
            self.patch = patch
        elif len(tests) == 1:
            self._context.log.warn(f"The test {tests[0].path} is left out of the patch. {objection.reason}")
        else:
            for test in tests:
                await self.add_tests([test])

    async def _draft(self, fixing: Fixing) -> None:
        """Ask for drafts until one is sound and passes the finding's test, or the finding is given up."""
        try:
            while len(fixing.objections) <= self._context.task.retries:
                draft = await self._subagents.write(await self._job(fixing), "fixer")
                if draft.declined:
                    fixing.decline(draft.declined)
                    return
                fixing.draft, fixing.builds_on = draft.changes, list(self.patch)
                objection = await self._check_draft(fixing, draft.changes)
                if not objection:
                    return
                fixing.reject(objection)
            last = fixing.objections[-1]
            fixing.not_fixed, fixing.problem = last.reason, last.problem
        except RunnerError as error:
            fixing.stop(Problem.of(error))

    async def _check_draft(self, fixing: Fixing, draft: Changes) -> Objection | None:
        # An empty draft can be right, if the fix for another finding has removed this defect too.
        if not draft and not self.patch:
            return Objection("The editor changed nothing.")
        if problem := self._checks.audit(draft):
            return Objection(problem.message)
        objection = await self._failing_test({**self.patch, **draft}, [fixing])
        if fixing.test and not objection:
            fixing.test_passed = True
        return objection

    async def _offer(self, drafted: Sequence[Fixing]) -> None:
        """Check the drafts together, and accept those that pass. If they fail together, check them one by one."""
        patch, group = await self._merge(drafted)
        if not group:
            return
        try:
            patch, objection = await self._checks.final_pass(patch)
            # A lone draft has passed its test on this very tree.
            if not objection and (len(group) > 1 or patch != group[0].draft):
                objection = await self._failing_test(patch, [*group, *(one for one in self.fixings if one.fix)])
        except RunnerError as error:
            for fixing in group:
                fixing.stop(Problem.of(error))
            return
        if objection and len(group) == 1:
            group[0].reject(objection)
        elif objection:
            for fixing in group:
                await self._offer([fixing])
        else:
            await for_each(group, lambda fixing: self._judge(fixing, patch))
            upheld = [fixing for fixing in group if fixing.draft is not None]
            if len(upheld) == len(group):
                self._accept(group, patch)
            else:
                await self._offer(upheld)

    async def _merge(self, drafted: Iterable[Fixing]) -> tuple[Changes, list[Fixing]]:
        """Lay drafts on the accepted fixes. Return the patch, and the drafts that fitted without a conflict."""
        patch, fitted = self.patch, []
        for fixing in drafted:
            merged = [await self._rebased(change, patch) for change in (fixing.draft or {}).values()]
            if all(merged):
                patch = joined(patch.values(), filter(None, merged))
                fitted.append(fixing)
        return patch, fitted

    async def _rebased(self, change: Change, patch: Changes) -> Change | None:
        """Move a change on top of what the patch has made of its file. None if the two conflict."""
        if change.path not in patch or patch[change.path].after in (change.before, change.after):
            return change
        theirs = patch[change.path].after
        if not (change.after and change.before and theirs):
            return None
        git, scratch = self._context.repo.checkout.git, self._context.scratch
        merged = await merge_three(change.after, change.before, theirs, git, scratch)
        return Change.between(change.path, theirs, merged, change.summary) if merged else None

    async def _failing_test(self, patch: Changes, fixings: Iterable[Fixing]) -> Objection | None:
        for test in filter(None, (fixing.test for fixing in fixings)):
            run = await self._tests.on_head(patch.get(test.path, test), as_overlay(patch.values()))
            if run.outcome != "passed":
                problem = run.as_problem("With the fix, `reproduce`") if run.outcome == "broken" else None
                return Objection(f"The test {test.path} does not pass with the fix.", run.output, problem)
        return None

    async def _judge(self, fixing: Fixing, patch: Changes) -> None:
        """Show the judge the patched tree, and reject the draft unless the judge says that the defect is gone."""
        own = fixing.draft or {}
        is_alone = as_overlay(own.values()) == as_overlay(patch.values())
        job = JudgeFixJob(
            view=self._view(patch),
            tier=-1,
            case=fixing.case,
            diff=await self._diff(own.values()),
            whole_patch="" if is_alone else await self._diff(patch.values()),
            passed=self._commands(fixing),
            author_words=self._review.change.author_words,
        )
        try:
            ruling = await self._subagents.ask(job, "judge-fix")
        except RunnerError as error:
            fixing.stop(Problem.of(error))
            return
        if ruling.verdict == "remains":
            fixing.test_passed = False
        if ruling.verdict != "fixed":
            fixing.reject(Objection(f"The judge did not accept the fix: {ruling.reason}"))

    def _accept(self, group: Sequence[Fixing], patch: Changes) -> None:
        drafted = {path for fixing in group for path in fixing.draft or {}}
        # Commands can change further files, such as the lock file of an edited manifest.
        by_commands = patch.keys() - drafted - self.patch.keys()
        self.patch = patch
        for fixing in group:
            draft = fixing.draft or {}
            paths = tuple(sorted({*draft, *fixing.builds_on, *by_commands} & patch.keys()))
            summary = " ".join(dict.fromkeys(change.summary for change in draft.values() if change.summary))
            if not draft:
                summary = "The fix for another finding fixes this one too."
            if paths:
                fixing.fix = Fix(paths=paths, summary=summary, checked_by=self._commands(fixing))
            else:
                fixing.reject(Objection("The task's `fix` command undid the edit."))

    async def _job(self, fixing: Fixing) -> FixJob:
        tests = {one.test.path for one in self.fixings if one.test}

        def may_write(action: Action, path: str) -> bool:
            return path not in tests and self._checks.may_fix(action, path)

        job = FixJob(
            view=self._view(self.patch),
            tier=len(fixing.objections),
            case=fixing.case,
            brief=fixing.case.brief,
            may_write=may_write,
            limits=self._checks.limits,
            checks=self._checks.commands,
            test=fixing.test,
            other_fixes=await self._diff(self.patch.values()),
            author_words=self._review.change.author_words,
        )
        if not fixing.objections:
            return job
        last = fixing.objections[-1]
        undone = block("diff", await self._diff(fixing.rejected.values()))
        told = f"Attempt {len(fixing.objections)} was not accepted, and has been undone. {last.reason}\n{undone}"
        printed = [Printed("The command printed:", last.output)] if last.output else []
        return replace(job, rejection=told, printed=printed)

    def _commands(self, fixing: Fixing) -> tuple[str, ...]:
        """Return the commands that an accepted fix for this finding has passed."""
        reproduce = self._context.task.reproduce
        if not (fixing.test and reproduce):
            return self._checks.commands
        return (show_command(reproduce, shlex.quote(fixing.test.path)), *self._checks.commands)

    def _view(self, patch: Changes) -> View:
        return replace(self._review.view, overlay=as_overlay(patch.values()))

    async def _diff(self, changes: Iterable[Change]) -> str:
        context = self._context
        patches = await make_patches(list(changes), context.repo.checkout.git, context.scratch)
        return context.secrets.redact(as_text(b"".join(patches.values())))
