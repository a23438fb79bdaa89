"""Proves and fixes a review's blocking findings, once the review is complete."""

from dataclasses import replace

from split_merge.autofix.checks import FixChecks
from split_merge.autofix.fix import FindingFixer, FixState
from split_merge.autofix.jobs import Case
from split_merge.autofix.outcome import Outcome, files_with_patch, updated_records
from split_merge.autofix.prove import Prover, Trial
from split_merge.autofix.reproduce import TestRunner
from split_merge.autofix.subagents import Subagents, for_each_at_once
from split_merge.autofix.taken import was_taken
from split_merge.context import PipelineResult
from split_merge.edit.jobs import Brief
from split_merge.model.errors import FATAL, RunnerError
from split_merge.model.events import Notice
from split_merge.model.files import Change
from split_merge.model.finding import Candidate
from split_merge.model.record import Discussion, Records
from split_merge.model.report import Problem
from split_merge.review.context import Review
from split_merge.review.judge import excerpts_of

# These kinds of error have advice of their own, so they are not reported as `not_tested`.
_KINDS_WITH_ADVICE = (*FATAL, "budget", "rate_limited")
_LINE_LENGTH = 300
_FORK = "This is a fork's code, which is not run beside a model key. To allow that, put `forks: run` in the task file."


class Autofix:
    """Takes the result of a review, and gives the same result with proofs, fixes and a patch."""

    def __init__(self, review: Review, reviewed: PipelineResult, discussion: Discussion) -> None:
        self.reviewed = reviewed
        self._review, self._discussion = review, discussion
        self._context, self._task = review.context, review.context.task
        self._records: Records | None = reviewed.fields.get("records")
        self._checks = FixChecks(review, reviewed.files)
        subagents, tests = Subagents(review), TestRunner(review.context)
        self._prover = Prover(review, subagents, tests, self._checks.may_add_test)
        self._fixer = FindingFixer(review, subagents, tests, self._checks)
        self._taken_fixes: set[str] = set()
        self._outcomes = {
            finding.name: Outcome(finding, self._gated_on_proof, self._earlier_verdict(finding))
            for finding in reviewed.fields["findings"]
            if self._blocks(finding)
        }

    @property
    def has_work(self) -> bool:
        """False for a clean change, which runs no subagent and no command."""
        return bool(self._outcomes)

    async def run(self) -> None:
        """Prove the findings, and then fix them.

        Raises `RunnerError` if a finding could not be tested, and the gate would otherwise pass without that test.
        """
        await self._find_taken_fixes()
        if not self.has_work:
            return
        if self._would_run_a_fork:
            self._context.log.warn(f"No finding was reproduced or fixed. {_FORK}")
            if self._gated_on_proof:
                raise RunnerError("not_tested", f"`fail-on: reproduced` needs to run tests. {_FORK}")
            return
        if self._task.reproduce:
            await self._prove_all()
        if self._task.autofix:
            await self._separate_test_names()
            await self._fix_all()
        self._report_untested()

    def result(self) -> PipelineResult:
        updated = {name: outcome.updated_finding() for name, outcome in self._outcomes.items()}
        findings = [updated.get(finding.name, finding) for finding in self.reviewed.fields["findings"]]
        refuted = [finding for finding in findings if finding.refuted]
        fields = dict(self.reviewed.fields)
        fields["findings"] = [finding for finding in findings if not finding.refuted]
        fields["rejected"] = [*fields.get("rejected", ()), *refuted]
        if counts := fields.get("review"):
            fields["review"] = counts.model_copy(update={"kept": counts.kept - len(refuted)})
        patch = self._fixer.patch
        if self._records:
            head = self._context.repo.head
            fields["records"] = updated_records(self._records, updated, patch, self._taken_fixes, head)
        files = files_with_patch(self.reviewed.files, patch, fields["findings"])
        return replace(self.reviewed, files=files, changes=list(patch.values()), fields=fields)

    async def _prove_all(self) -> None:
        self._context.log.emit(Notice("Writing a test for each blocking finding."))

        async def prove(outcome: Outcome) -> None:
            outcome.trial = await self._prove(outcome.finding)

        await for_each_at_once([outcome for outcome in self._outcomes.values() if not outcome.earlier_test], prove)

    async def _separate_test_names(self) -> None:
        """Ask again for each test whose name another prover chose too, since only one of the two can be committed."""
        used_paths: set[str] = set()
        for outcome in self._outcomes.values():
            if outcome.trial and outcome.test and outcome.test.path in used_paths:
                second = await self._prove(outcome.finding, frozenset(used_paths))
                # The first test is kept, despite its name, if the second test proves less.
                if second.verdict == "shows_defect" and (second.passes_on_base or not outcome.trial.passes_on_base):
                    outcome.trial = second
            if outcome.test:
                used_paths.add(outcome.test.path)

    async def _prove(self, finding: Candidate, used_paths: frozenset[str] = frozenset()) -> Trial:
        try:
            return await self._prover.prove(await self._open_case(finding), used_paths)
        except RunnerError as error:
            return Trial("did_not_run", self._context.log.clean(error.message), problem=Problem.of(error))

    async def _fix_all(self) -> None:
        self._context.log.emit(Notice("Writing a fix for each blocking finding."))
        outcomes = [outcome for outcome in self._outcomes.values() if outcome.wants_fix]
        for outcome in outcomes:
            outcome.fix_state = FixState(await self._open_case(outcome.finding), outcome.test)
        await self._fixer.run([outcome.fix_state for outcome in outcomes if outcome.fix_state])

        tests: dict[str, Change] = {}
        for outcome in outcomes:
            finding = outcome.updated_finding()
            if outcome.test and finding.fixed and finding.reproduced:
                tests.setdefault(outcome.test.path, outcome.test)
        if tests:
            await self._fixer.add_tests(list(tests.values()))

    def _report_untested(self) -> None:
        """Fail the run for a finding that could not be tested, unless that finding fails the gate by itself."""
        for outcome in self._outcomes.values():
            if problem := outcome.why_untested():
                where = f" in {outcome.finding.path}" if outcome.finding.path else ""
                message = f"A finding{where} could not be put to the test. {problem.message}"
                if "findings" not in self._task.fail_on:
                    raise RunnerError(problem.kind if problem.kind in _KINDS_WITH_ADVICE else "not_tested", message)
                self._context.log.warn(_first_and_last_line(message))

    async def _open_case(self, finding: Candidate) -> Case:
        paths = sorted({place.path for place in finding.places if place.path})
        await self._review.change.open(paths)
        task = f"A review of a change had this brief:\n\n{self._context.loaded.prompt}"
        brief = Brief(task, rules=self._review.rules.text_for(paths))
        return Case(finding, brief, excerpts_of(self._review, [finding]))

    async def _find_taken_fixes(self) -> None:
        """Note each ended finding whose offered fix is now in the head."""
        if not self._records:
            return
        for record in self._records.findings:
            if record.fix == "offered" and record.status != "open":
                repo = self._context.repo
                files = {path: await repo.store.file(repo.commit, path) for path, _, _ in record.fix_hunks}
                if was_taken(record.fix_hunks, files):
                    self._taken_fixes.add(record.name)

    def _blocks(self, finding: Candidate) -> bool:
        dismissed = any(name in self._discussion.dismissed for name in (finding.name, *finding.aliases))
        return finding.counts(self._task.min_severity) and not finding.unreviewed and not dismissed

    def _earlier_verdict(self, finding: Candidate) -> Candidate | None:
        """Return a finding as an earlier run left it, if that run tested it on the same commit and task."""
        earlier = self._discussion.records
        if not (earlier and self._records and earlier.reviewed and earlier.reviewed == self._records.reviewed):
            return None
        tested = next((record.finding for record in earlier.findings if record.name == finding.name), None)
        if not tested or tested.reproduced is None:
            return None
        # The stored test is run and may be committed, so it has to keep to a prover's limits.
        if tested.proof and not self._checks.may_add_test("create", tested.proof.path):
            return tested.model_copy(update={"proof": None})
        return tested

    @property
    def _gated_on_proof(self) -> bool:
        return "reproduced" in self._task.fail_on and "findings" not in self._task.fail_on

    @property
    def _would_run_a_fork(self) -> bool:
        trigger = self._context.repo.trigger
        return bool(trigger and trigger.fork and self._task.has_commands and not self._context.loaded.trusts_forks)


def _first_and_last_line(message: str) -> str:
    """Shorten a message that ends in a command's output, since a warning stands unfolded at the top of the comment."""
    first, *output = message.strip().splitlines()
    return f"{first} The last line of the output is: {output[-1][:_LINE_LENGTH]}" if output else first
