"""Running one test file with the task's `reproduce` command, each time in a private tree and with no network."""

import re
from dataclasses import dataclass
from typing import Literal

import anyio

from split_merge.context import RunContext
from split_merge.edit.output import count_tests, plain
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
class Run:
    outcome: Literal["passed", "failed", "no_test", "broken"]
    """`no_test` if the test was skipped or could not be loaded. `broken` if the command cannot be believed."""
    ending: str
    """How the command ended, as in "exited with status 1"."""
    output: str

    @property
    def is_conclusive(self) -> bool:
        return self.outcome in ("passed", "failed")

    def as_problem(self, subject: str = "`reproduce`") -> Problem:
        return Problem(kind="not_tested", message=f"{subject} {self.ending}.\n{self.output}".rstrip())


class TestRunner:
    """Each method raises `RunnerError` if `setup` fails."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._trees = anyio.CapacityLimiter(_TREES_AT_ONCE)

    async def on_head(self, test: Change, fixes: Overlay | None = None) -> Run:
        return await self._run(self._context.workspaces, test, fixes or {})

    async def on_base(self, test: Change, base: str) -> Run:
        return await self._run(self._context.workspaces.at(base), test, {})

    async def _run(self, workspaces: Workspaces, test: Change, fixes: Overlay) -> Run:
        context = self._context
        assert context.task.reproduce
        async with self._trees, workspaces.lend_once({test.path: test.after}, fixes) as tree:
            finished = await context.shell.run(
                context.task.reproduce,
                [test.path],
                tree.root,
                tree.temporary,
                seconds=context.task.timeout,
                capture=_CAPTURED_BYTES,
                offline=True,
            )
            output = plain(finished.stdout + b"\n" + finished.stderr, str(tree.root))
            output = output.replace(str(tree.temporary), "$TMPDIR").replace(str(tree.root), ".")
        return _read_run(finished, context.secrets.redact(output))


def _read_run(finished: Finished, output: str) -> Run:
    """Say what a run showed. The exit status decides, and the output can only cast doubt on the status."""
    shown, tally = shortened(output), count_tests(output)
    if finished.killed or finished.status in _NOT_STARTED:
        return Run("broken", finished.ending, shown)
    if finished.ok:
        if tally and tally.failed:
            return Run("broken", "exited with status 0, though a test failed", shown)
        if tally and not tally.passed:
            return Run("no_test", "ran no test", shown)
        return Run("passed", finished.ending, shown)
    if _NOT_LOADED.search(output):
        return Run("no_test", "could not load the test file", shown)
    # A floor on coverage does this to any single test file.
    if tally and tally.passed and not tally.failed:
        return Run("broken", f"{finished.ending}, though every test passed", shown)
    return Run("failed", finished.ending, shown)


def shortened(output: str) -> str:
    """Cut the middle out of a long output. The first failure is near its start, and the totals are at its end."""
    if len(output) <= _OUTPUT_CHARACTERS:
        return output
    half = _OUTPUT_CHARACTERS // 2
    start, end = output[:half].rpartition("\n")[0], output[-half:].partition("\n")[2]
    return f"{start or output[:half]}\n[...]\n{end or output[-half:]}"
