"""What a repair adds to an edit run that hands out no file.

    final pass -> fails? -> again, and on the base -> earlier repair -> repairs by file -> joint repair

The edit run takes every step but the third, and asks these hooks on its way.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

from split_merge.context import RunContext
from split_merge.edit.baseline import run_on_commit
from split_merge.edit.check import Check, Rejection, verify_of
from split_merge.edit.checks import Checks
from split_merge.edit.commands import Ran
from split_merge.edit.hooks import Hooks
from split_merge.edit.output import Tally, count_tests
from split_merge.edit.tree import Tree
from split_merge.git.listing import Listing
from split_merge.git.patches import make_patches
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.repair import RepairRecord
from split_merge.model.task import COMMAND_KEYS
from split_merge.process.command import FILES
from split_merge.repair.brief import write_brief
from split_merge.repair.proposal import Proposal, read_proposal
from split_merge.repair.undoing import find_undoing
from split_merge.repair.weakening import find_changed_commands, find_hidden_failures

# With fewer, one subagent that sees the whole failure is as quick, and cheaper.
_FILES_WORTH_SPLITTING = 4
_EXCERPT_CHARACTERS = 3000
_NO_TESTS = (
    "`verify` runs no test, so it cannot show whether the build is broken. Make it find your tests. If you have none, "
    "give it a command that builds the project."
)


class RepairHooks(Hooks):
    def __init__(self, context: RunContext, listing: Listing, proposal: Proposal) -> None:
        self._context, self._listing, self._proposal = context, listing, proposal
        self._failure: str | None = None
        self._tests_on_base: Tally | None = None
        self._protects_tests = "tests" not in context.task.allow_damage
        self.material = context.secrets.redact(write_brief(proposal))
        self.identity = proposal.identity
        self.guards: list[Check] = [Check("keep the change", judge=self._why_undone)]
        if self._protects_tests:
            self.guards.append(Check("keep the commands", judge=self._why_commands_changed))

    @classmethod
    async def open(cls, context: RunContext, listing: Listing) -> Self:
        return cls(context, listing, await read_proposal(context.repo, listing, context.scratch))

    async def before_repair(self, failure: Rejection, checks: Checks) -> None:
        """Make sure that the change is what broke the build, since a repair of anything else would hide the cause."""
        log = self._context.log
        self._failure = log.clean(failure.message(_EXCERPT_CHARACTERS))
        log.emit(Notice(f"{failure.heading}. Running {failure.check.name} once more, to see whether it is flaky."))
        again = await self._run(failure.check, checks.selected)
        if not (again.failure or self._ran_no_test(failure.check, again)):
            raise RunnerError("flaky", f"It passed the second time. The first time, {self._failure}")
        on_head = None
        if failure.check.counts_tests:
            self.tests_before, on_head = again.output, count_tests(again.output)
        if self._listing.merge_base:
            await self._run_on_base(failure.check, checks.selected, self._listing.merge_base, on_head)
        elif self._ran_no_test(failure.check, again):
            raise RunnerError("bad_command", _NO_TESTS)

    async def before_paying(self) -> None:
        await self._context.driver.preflight()

    def repairs_by_file(self, failure: Rejection) -> bool:
        """A compiler names each file that is wrong. A failed test's trace names files that only suffer from one."""
        tests = count_tests(failure.output)
        if tests and tests.ran:
            return False
        # All the files of one stack trace have the same text, and so count once.
        errors = {one.text: one.path for one in (*failure.complaints, *failure.elsewhere) if not one.of_test}
        return len(set(errors.values())) >= _FILES_WORTH_SPLITTING

    def doubt_tests(self, output: str) -> str | None:
        tally = count_tests(output)
        if tally and not tally.ran:
            return "No test ran. Make the test runner find the tests again."
        # A change that passes by itself has not been compared with the base, and has no repair to hide anything.
        if self._failure and self._protects_tests:
            return find_hidden_failures(self._tests_on_base, tally)
        return None

    def fields(self, diagnosis: str | None) -> Mapping[str, Any]:
        return {"repair": RepairRecord(versions=self._proposal.versions, failure=self._failure)}

    async def _run(self, check: Check, paths: Collection[str], commit: str | None = None) -> Ran:
        """Run a check on the head, or on another commit. A command that takes files is left out if there are none."""
        repo = self._context.repo
        tracked = await repo.store.entries(commit or repo.commit)
        present = sorted(path for path in paths if path in tracked)
        commands = tuple(command for command in check.commands if present or FILES not in command)
        return await run_on_commit(self._context, replace(check, commands=commands), commit, present)

    async def _run_on_base(self, failed: Check, paths: Collection[str], base: str, on_head: Tally | None) -> None:
        """Raise if the base fails too. Otherwise hold the repair to the base's tests, unless the head ran them all."""
        context = self._context
        for check in dict.fromkeys(filter(None, [failed, verify_of(context.task)])):
            context.log.emit(Notice(f"Running {check.name} on the base, {base[:7]}."))
            ran = await self._run(check, paths, base)
            if ran.failure:
                raise RunnerError("base_broken", f"On {base[:7]}, {context.log.clean(ran.failure.message())}")
            if self._ran_no_test(check, ran) and not (on_head and on_head.ran):
                raise RunnerError("bad_command", _NO_TESTS)
            if check.counts_tests:
                self._tests_on_base = count_tests(ran.output)
                if not self._ran_all_tests(on_head, self._tests_on_base):
                    self.tests_before = ran.output

    @staticmethod
    def _ran_no_test(check: Check, ran: Ran) -> bool:
        """Whether `verify` exited with 0 and counted no test, as some runners do when they find none."""
        tally = count_tests(ran.output)
        return check.counts_tests and not ran.failure and tally is not None and tally.ran == 0

    def _ran_all_tests(self, on_head: Tally | None, on_base: Tally | None) -> bool:
        """Whether the broken head ran all its tests. Often it could not compile, or not load some of them."""
        if not (on_head and on_base):
            return on_base is None
        loaded_all = on_head.ran == on_head.passed + on_head.failed
        return on_head.ran >= on_base.ran or (loaded_all and self._proposal.shortens_tests)

    async def _why_undone(self, tree: Tree) -> str | None:
        patches = await make_patches(tree.changes, self._context.repo.store.git, self._context.scratch)
        if found := find_undoing(self._proposal, tree.changes, patches):
            return "\n".join([*found, "The change must stay. Put it back, and make the code work with it."])
        return None

    async def _why_commands_changed(self, tree: Tree) -> str | None:
        commands = [command for key in COMMAND_KEYS for command in self._context.task.commands(key)]
        if found := find_changed_commands(commands, tree.changes):
            cure = "The commands that check a repair must stay. Put them back. If one has to change, say so in `notes`."
            return "\n".join([*found, cure])
        return None
