"""Running one test file with the task's `reproduce` command, each time in a private tree and with no network."""

import re
from dataclasses import dataclass
from typing import Literal

import anyio

from split_merge.context import RunContext
from split_merge.edit.output import count_tests, plain
from split_merge.model.files import Change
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
    outcome: Literal["passed", "failed", "did_not_run"]
    ending: str
    """How the command ended, as in "exited with status 1"."""
    output: str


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
        shown = shortened(context.secrets.redact(output))

        tally = count_tests(output)
        if finished.killed or finished.status in _NOT_STARTED:
            return Run("did_not_run", finished.ending, shown)
        if finished.ok and tally and not tally.passed:
            return Run("did_not_run", "ran no test", shown)
        if not finished.ok and _NOT_LOADED.search(output):
            return Run("did_not_run", "could not load the test file", shown)
        return Run("passed" if finished.ok else "failed", finished.ending, shown)


def shortened(output: str) -> str:
    """Cut the middle out of a long output. The first failure is near its start, and the totals are at its end."""
    if len(output) <= _OUTPUT_CHARACTERS:
        return output
    half = _OUTPUT_CHARACTERS // 2
    start, end = output[:half].rpartition("\n")[0], output[-half:].partition("\n")[2]
    return f"{start or output[:half]}\n[...]\n{end or output[-half:]}"
