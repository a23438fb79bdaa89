"""Runs one test file with the task's `reproduce` command, each time in a private tree and with no network."""

import re
from dataclasses import dataclass
from typing import Literal

import anyio

from split_merge.context import RunContext
from split_merge.edit.output.text import plain_text
from split_merge.edit.output.totals import count_tests
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.process.child import Finished
from split_merge.workspaces.files import Overlay
from split_merge.workspaces.lending import Workspaces

_OUTPUT_CHARACTERS = 12_000
_CAPTURED_BYTES = 10_000_000
_TREES_AT_ONCE = 2
# A shell's statuses for a program that it cannot start.
_NOT_STARTED = (126, 127)
# What pytest, unittest, jest, vitest, mocha and go test print when they cannot load a test file.
_NOT_LOADED = re.compile(
    r"(?m)^_+ ERROR collecting |^ImportError: Failed to import test module|^  ● Test suite failed to run"
    r"|⎯ Failed Suites \d|^ *Exception during run: |^FAIL\t\S+ \[(build|setup) failed\]"
)


@dataclass(frozen=True)
class TestRun:
    outcome: Literal["passed", "failed", "no_test", "broken"]
    """`no_test` if the test was skipped or could not be loaded. `broken` if the exit status cannot be trusted."""
    ending: str
    """How the command ended, as in "exited with status 1"."""
    output: str

    @property
    def is_conclusive(self) -> bool:
        return self.outcome in ("passed", "failed")

    def as_problem(self, subject: str) -> Problem:
        return Problem(kind="not_tested", message=f"{subject} {self.ending}.\n{self.output}".rstrip())


class TestRunner:
    """Runs tests on the head or on the base. Each method raises `RunnerError` if `setup` fails."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._limiter = anyio.CapacityLimiter(_TREES_AT_ONCE)

    async def on_head(self, test: Change, fixes: Overlay | None = None) -> TestRun:
        return await self._run(self._context.workspaces, test, fixes or {})

    async def on_base(self, test: Change, base: str) -> TestRun:
        return await self._run(self._context.workspaces.at(base), test, {})

    async def _run(self, workspaces: Workspaces, test: Change, fixes: Overlay) -> TestRun:
        context = self._context
        assert context.task.reproduce
        async with self._limiter, workspaces.lend_once({test.path: test.after}, fixes) as workspace:
            finished = await context.shell.run(
                context.task.reproduce,
                [test.path],
                workspace.root,
                workspace.temporary,
                seconds=context.task.timeout,
                capture=_CAPTURED_BYTES,
                offline=True,
            )
            output = plain_text(finished.stdout + b"\n" + finished.stderr, str(workspace.root))
            output = output.replace(str(workspace.temporary), "$TMPDIR").replace(str(workspace.root), ".")
        return _classify(finished, context.secrets.redact(output))


def _classify(finished: Finished, output: str) -> TestRun:
    """Classify a run. The exit status decides, and the output can only cast doubt on the status."""
    shown = _shorten(output)
    totals = count_tests(output)
    if finished.killed or finished.status in _NOT_STARTED:
        return TestRun("broken", finished.ending, shown)
    if finished.ok:
        if totals and totals.failed:
            return TestRun("broken", "exited with status 0, though a test failed", shown)
        if totals and not totals.passed:
            return TestRun("no_test", "ran no test", shown)
        return TestRun("passed", finished.ending, shown)
    if _NOT_LOADED.search(output):
        return TestRun("no_test", "could not load the test file", shown)
    # A required minimum of coverage fails any run of a single test file in this way.
    if totals and totals.passed and not totals.failed:
        return TestRun("broken", f"{finished.ending}, though every test passed", shown)
    return TestRun("failed", finished.ending, shown)


def _shorten(output: str) -> str:
    """Cut the middle out of a long output. The first failure is near its start, and the totals are at its end."""
    if len(output) <= _OUTPUT_CHARACTERS:
        return output
    half = _OUTPUT_CHARACTERS // 2
    start, end = output[:half].rpartition("\n")[0], output[-half:].partition("\n")[2]
    return f"{start or output[:half]}\n[...]\n{end or output[-half:]}"
