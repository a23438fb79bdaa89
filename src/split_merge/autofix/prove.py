"""Proves a finding: a prover writes a test, our code runs it, and the judge says what the runs mean."""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

from split_merge.autofix.jobs import Case, CommandOutput, JudgeTestJob, ProverJob, show_test
from split_merge.autofix.reproduce import TestRun, TestRunner
from split_merge.autofix.subagents import Subagents
from split_merge.drivers.job import LAST_TIER, Action
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, as_text
from split_merge.model.patch import Patch
from split_merge.model.report import Problem
from split_merge.review.context import Review

_PASSES_IN_FORK = "A test of it passes. That ends no finding in a fork, whose own code could make any test pass."
_OPENS = re.compile(r"\bopen\(|\bread_text\(|\breadFile(Sync)?\(")
# A test may load a script with `exec(open("tool.py").read())`, or write a sample that has a source file's name.
_RUNS_OR_WRITES = re.compile(r"""\b(exec|eval|compile|runIn\w+)\(|["'][wax][bt+]*["']""")
_ALSO_ON_BASE = (
    "It fails for the right reason, but it does not pass on the old code either. Use only what both versions have. If "
    "the defect is in something that the change added, answer `unfinished`."
)


@dataclass(frozen=True)
class Trial:
    """The result of trying to prove a finding with a test."""

    verdict: Literal["shows_defect", "intended", "refutes", "unsound", "did_not_run", "untestable"]
    """
    - `shows_defect`: the test fails for the reason that the finding gives.
    - `intended`: the test fails for that reason, but the change is meant to behave in that way.
    - `refutes`: the test passes, so the finding is wrong.
    - `unsound`: the test shows nothing either way.
    - `did_not_run`: the test could not be run.
    - `untestable`: no test can settle the finding.
    """
    reason: str
    test: Change | None = None
    on_head: TestRun | None = None
    on_base: TestRun | None = None
    problem: Problem | None = None
    """What kept a subagent, `setup` or the run on the base from working."""

    @property
    def passes_on_base(self) -> bool:
        return self.on_base is not None and self.on_base.outcome == "passed"

    @property
    def outputs(self) -> list[CommandOutput]:
        runs = {"With the change": self.on_head, "On the old code": self.on_base}
        return [CommandOutput(f"{where}, the command {run.ending}:", run.output) for where, run in runs.items() if run]


@dataclass(frozen=True)
class Prover:
    review: Review
    subagents: Subagents
    tests: TestRunner
    may_write: Callable[[Action, str], bool]

    async def prove(self, case: Case, used_paths: Collection[str] = ()) -> Trial:
        """Ask for a test, and ask again until a test settles the finding or `retries` are used up.

        `used_paths` are paths that the test may not have. Raises `RunnerError` if a subagent or `setup` could not run.
        """
        task = self.review.context.task
        assert task.reproduce
        job = ProverJob(
            view=self.review.view,
            brief=case.brief,
            may_write=self.may_write,
            case=case,
            command=task.reproduce,
            used_paths=used_paths,
        )
        trial = None
        for attempt in range(task.retries + 1):
            draft = await self.subagents.write(replace(job, tier=attempt), "prover", _require_test_or_reason)
            if not draft.changes:
                # Giving up does not undo what the last test showed, such as that the command is broken.
                return trial or Trial("untestable", draft.declined or "")
            (test,) = draft.changes.values()
            latest = await self._run_and_judge(case, test)
            # A test that was refused without a run does not undo the last result either.
            if latest.on_head or not trial:
                trial = latest
            objection = self._why_to_retry(latest)
            if not objection:
                break
            rejection = f"Your last test was not accepted, and is gone. {objection} {show_test(test)}"
            job = replace(job, rejection=rejection, outputs=latest.outputs)
        assert trial
        return trial

    async def _run_and_judge(self, case: Case, test: Change) -> Trial:
        """Run a test twice on the head, and on the base if it fails there. Then ask the judge."""
        if _reads_source(test, case):
            return Trial("unsound", "The test reads the source text, where it should run the code.", test)
        runs = []
        for _ in range(2):
            run = await self.tests.on_head(test)
            if not run.is_conclusive:
                return Trial("did_not_run", f"`reproduce` {run.ending}.", test, run)
            runs.append(run)
        head, again = runs
        if again.outcome != head.outcome:
            return Trial("unsound", f"The test is flaky: it {head.outcome} once, and not the second time.", test, head)
        if head.outcome == "passed":
            return await self._judge(case, Trial("refutes", "", test, head))

        base, problem = await self._run_on_base(test)
        return await self._judge(case, Trial("shows_defect", "", test, head, base, problem))

    async def _run_on_base(self, test: Change) -> tuple[TestRun | None, Problem | None]:
        """Run a test on the base, if there is a base. Also return any problem with `setup` or the command there."""
        commit = self.review.change.listing.merge_base
        if not commit:
            return None, None
        try:
            run = await self.tests.on_base(test, commit)
        except RunnerError as error:
            return None, Problem(kind=error.kind, message=f"On the base, {error.message}")
        if run.outcome == "broken":
            return run, run.as_problem("On the base, `reproduce`")
        return run, None

    async def _judge(self, case: Case, trial: Trial) -> Trial:
        """Have the judge confirm what the runs suggest. The judge can doubt the runs, but never overrule them."""
        assert trial.test
        job = JudgeTestJob(
            view=self.review.view,
            tier=LAST_TIER,
            case=case,
            test=trial.test,
            passes=trial.verdict == "refutes",
            outputs=trial.outputs,
            author_words=self.review.change.author_words,
        )
        ruling = await self.subagents.ask(job, "judge-test")
        fits_the_runs = ("refutes",) if job.passes else ("shows_defect", "intended")
        verdict = ruling.verdict if ruling.verdict in (*fits_the_runs, "did_not_run") else "unsound"
        trigger = self.review.context.repo.trigger
        if verdict == "refutes" and trigger and trigger.fork:
            return replace(trial, verdict="untestable", reason=_PASSES_IN_FORK)
        return replace(trial, verdict=verdict, reason=ruling.reason)

    def _why_to_retry(self, trial: Trial) -> str | None:
        """Return what another test should do better, or None if no other test is needed."""
        if trial.verdict in ("unsound", "did_not_run"):
            return trial.reason
        fails_on_base = trial.on_base is not None and not trial.passes_on_base and not trial.problem
        # With `autofix`, the fix can still show that the test is able to pass.
        if trial.verdict == "shows_defect" and fails_on_base and not self.review.context.task.autofix:
            return _ALSO_ON_BASE
        return None


async def _require_test_or_reason(patch: Patch) -> Problem | None:
    if patch.changes or patch.problem:
        return None
    return Problem(kind="unfinished", message="The prover neither wrote a test nor said why no test can show this.")


def _reads_source(test: Change, case: Case) -> bool:
    """Whether a test opens the source file that it should run. The judge looks for less obvious ways to do that."""
    assert test.after
    text = as_text(test.after.content)
    extension = posixpath.splitext(test.path)[1]
    names = [re.escape(posixpath.basename(path)) for path in case.paths if extension and path.endswith(extension)]
    lines_that_read = [line for line in text.splitlines() if _OPENS.search(line) and not _RUNS_OR_WRITES.search(line)]
    return any(re.search(rf"""["'/]{name}["']""", line) for name in names for line in lines_that_read)
