"""What a repair adds to an edit run.

After the first failure of the final pass, and before anything is paid for, the failed check runs once more on the head
and then on the base. The edit run then repairs the failure as it would any other. Its final pass has further checks,
which reject a repair that undoes the pull request or weakens the tests.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

from split_merge.context import RunContext
from split_merge.edit.baseline import run_on_commit
from split_merge.edit.check import Check, Failure, verify_of
from split_merge.edit.commands import CommandResult
from split_merge.edit.hooks import Hooks
from split_merge.edit.output.totals import Totals, count_tests
from split_merge.edit.tree import Tree
from split_merge.git.listing import Listing
from split_merge.git.patches import make_patches
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.repair import RepairRecord
from split_merge.model.task import COMMAND_KEYS
from split_merge.process.command import FILES
from split_merge.repair.brief import write_brief
from split_merge.repair.keep_change import find_reversals
from split_merge.repair.keep_tests import find_changed_commands, find_hidden_failures
from split_merge.repair.pull_request import PullRequestChange, read_pull_request

# With fewer files, one subagent that sees the whole failure is as quick, and cheaper.
_FILES_WORTH_SPLITTING = 4
_EXCERPT_CHARACTERS = 3000
# Nothing in the output tells an outage reliably from a base that cannot be installed, so the advice covers both.
_SETUP_CURE = (
    "If a package registry is down, run this again later. If the base cannot be installed, fix it first, or check it "
    "out and repair it with --all."
)
_NO_TESTS = (
    "`verify` runs no test, so it cannot show whether the build is broken. Make it find your tests. If you have none, "
    "give it a command that builds the project."
)


class RepairHooks(Hooks):
    def __init__(self, context: RunContext, listing: Listing, pull_request: PullRequestChange) -> None:
        self._context, self._listing, self._pull_request = context, listing, pull_request
        self._first_failure: str | None = None
        self._totals_on_head: Totals | None = None
        self._totals_on_base: Totals | None = None
        self._protects_tests = "tests" not in context.task.allow_damage
        self.extra_brief = context.secrets.redact(write_brief(pull_request))
        self.cache_identity = pull_request.identity
        self.guards: list[Check] = [Check("keep the change", function=self._why_change_is_undone)]
        if self._protects_tests:
            self.guards.append(Check("keep the commands", function=self._why_commands_changed))

    @classmethod
    async def open(cls, context: RunContext, listing: Listing) -> Self:
        return cls(context, listing, await read_pull_request(context.repo, listing, context.scratch))

    async def on_first_failure(self, failure: Failure, selected: Collection[str]) -> None:
        """Make sure that the change is what broke the build, since a repair of anything else would hide the cause."""
        log, check = self._context.log, failure.check
        self._first_failure = log.clean(failure.message(_EXCERPT_CHARACTERS))
        log.emit(Notice(f"`{check.name}` fails. Running it once more, to see whether it is flaky."))
        again = await self._run(check, selected)
        if not again.failure and not _ran_no_test(check, again):
            raise RunnerError("flaky", f"It passed the second time. The first time, {self._first_failure}")
        if check.counts_tests:
            self.tests_before = again.output
            self._totals_on_head = count_tests(again.output)

        base = self._listing.merge_base
        if not base:
            if _ran_no_test(check, again):
                raise RunnerError("bad_command", _NO_TESTS)
            return
        await self._run_on_base(check, selected, base)
        verify = verify_of(self._context.task)
        if verify and verify != check:
            await self._run_on_base(verify, selected, base)

    async def before_paying(self) -> None:
        await self._context.driver.preflight()

    def allows_repair_by_file(self, failure: Failure) -> bool:
        """Allow repairs by file only if a compiler or a linter names several files.

        A failed test's traceback is no guide, since it mostly names files that are not at fault.
        """
        totals = count_tests(failure.output)
        if totals and totals.ran:
            return False
        # One stack trace gives a complaint for each file in it, all with the same text. Count such complaints once.
        errors = [complaint for complaint in failure.all_complaints if not complaint.is_test_failure]
        path_by_text = {error.text: error.path for error in errors}
        return len(set(path_by_text.values())) >= _FILES_WORTH_SPLITTING

    def why_tests_did_not_pass(self, output: str) -> str | None:
        totals = count_tests(output)
        if totals and not totals.ran:
            return "No test ran. Make the test runner find the tests again."
        # Only a repair can hide failures. If the pull request passed as it was, the base has not even been run.
        if self._first_failure and self._protects_tests:
            return find_hidden_failures(self._totals_on_base, totals)
        return None

    def result_fields(self) -> Mapping[str, Any]:
        return {"repair": RepairRecord(versions=self._pull_request.versions, failure=self._first_failure)}

    async def _run(self, check: Check, paths: Collection[str], commit: str | None = None) -> CommandResult:
        """Run a check on the head, or on another commit. A command that takes files is left out if there are none."""
        repo = self._context.repo
        tracked = await repo.store.entries(commit or repo.commit)
        present = sorted(path for path in paths if path in tracked)
        commands = tuple(command for command in check.commands if present or FILES not in command)
        return await run_on_commit(self._context, replace(check, commands=commands), commit, present)

    async def _run_on_base(self, check: Check, paths: Collection[str], base: str) -> None:
        """Raise if a check fails on the base too. Otherwise note how many tests the repair has to keep."""
        log = self._context.log
        log.emit(Notice(f"Running {check.name} on the base, {base[:7]}."))
        result = await self._run(check, paths, base)
        if result.failure and not result.failure.command:
            message = f"`setup` fails on the base, {base[:7]}. {_SETUP_CURE}\n{result.failure.output}"
            raise RunnerError("setup_failed", log.clean(message))
        if result.failure:
            raise RunnerError("base_broken", f"On {base[:7]}, {log.clean(result.failure.message())}")
        head_ran_tests = self._totals_on_head and self._totals_on_head.ran
        if _ran_no_test(check, result) and not head_ran_tests:
            raise RunnerError("bad_command", _NO_TESTS)
        if check.counts_tests:
            self._totals_on_base = count_tests(result.output)
            if not self._head_ran_all_tests():
                self.tests_before = result.output

    def _head_ran_all_tests(self) -> bool:
        """Whether the broken head ran all its tests. Often it could not compile, or could not load some of them."""
        on_head, on_base = self._totals_on_head, self._totals_on_base
        if not on_base:
            return True
        if not on_head:
            return False
        # A test file that could not be loaded counts as failed, but not as a test that ran.
        loaded_all = on_head.ran == on_head.passed + on_head.failed
        return on_head.ran >= on_base.ran or (loaded_all and self._pull_request.may_remove_tests)

    async def _why_change_is_undone(self, tree: Tree) -> str | None:
        diffs = await make_patches(tree.changes, self._context.repo.store.git, self._context.scratch)
        if reversals := find_reversals(self._pull_request, tree.changes, diffs):
            return "\n".join([*reversals, "The change must stay. Put it back, and make the code work with it."])
        return None

    async def _why_commands_changed(self, tree: Tree) -> str | None:
        commands = [command for key in COMMAND_KEYS for command in self._context.task.commands(key)]
        if changed := find_changed_commands(commands, tree.changes):
            cure = "The commands that check a repair must stay. Put them back. If one has to change, say so in `notes`."
            return "\n".join([*changed, cure])
        return None


def _ran_no_test(check: Check, result: CommandResult) -> bool:
    """Whether a check exited with 0 and counted no test, as some runners do when they find none."""
    totals = count_tests(result.output)
    return check.counts_tests and not result.failure and totals is not None and totals.ran == 0
