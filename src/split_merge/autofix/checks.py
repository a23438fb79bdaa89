"""The edit run's limits and final pass, as they apply to a review's fixes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from split_merge.autofix.jobs import show_command
from split_merge.drivers.job import Action
from split_merge.edit.check import checks_of
from split_merge.edit.final_pass import PatchTester
from split_merge.edit.rights import Rights
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.review.context import Review

Changes = Mapping[str, Change]
"""Changes by path."""


@dataclass(frozen=True)
class Objection:
    """Why a fix was not accepted."""

    reason: str
    output: str = ""
    problem: Problem | None = None
    """Set if the test command broke, so that the test neither passed nor failed."""


class FixChecks:
    def __init__(self, review: Review, files: Iterable[FileResult]) -> None:
        task, tracked = review.context.task, review.change.listing.entries
        # A review's `scope: lines` says which defects count. A fix may change any line.
        self._context = replace(review.context, task=task.model_copy(update={"scope": "files"}))
        # No fix may touch a file that could not be reviewed, or the result would list it as edited and not as failed.
        failed = {file.path for file in files if file.state == "failed"}
        self._fix_rights = Rights(self._context, tracked, whole_tree=True, protected=failed)
        # A review of `src/` still gets its tests in `tests/`.
        task_for_all_files = self._context.task.model_copy(update={"include": (), "exclude": ()})
        self._test_rights = Rights(replace(self._context, task=task_for_all_files), tracked)
        self._tester: PatchTester | None = None

    @property
    def commands(self) -> tuple[str, ...]:
        """The commands that a patch must pass."""
        return tuple(show_command(command) for check in checks_of(self._context.task) for command in check.commands)

    @property
    def limits(self) -> str:
        """A description of what `may_fix` allows, for the subagent."""
        task = self._context.task
        sentences = ["You may not write to workflows, lock files, generated files, or the review's task and rules."]
        if task.include:
            sentences.append(f"You may write only to files that match {', '.join(task.include)}.")
        if task.exclude:
            sentences.append(f"You may not write to files that match {', '.join(task.exclude)}.")
        return " ".join(sentences)

    def may_fix(self, action: Action, path: str) -> bool:
        return self._fix_rights.may(action, path)

    def may_add_test(self, action: Action, path: str) -> bool:
        return self._test_rights.may(action, path)

    def audit(self, patch: Changes) -> Problem | None:
        return self._fix_rights.audit(patch.values())

    async def run_final_pass(self, patch: Changes) -> tuple[Changes, Objection | None]:
        """Return the patch as `fix` and `setup` leave it, and why it fails if it does."""
        if not self._tester:
            self._tester = await PatchTester.open(self._context)
        changes, failure = await self._tester.test(patch.values())
        tested_patch = {change.path: change for change in changes}
        if not failure:
            return tested_patch, None
        # The message is split only after it has been shortened and its secrets are redacted.
        heading, _, output = self._context.log.clean(failure.message()).partition(":\n")
        return tested_patch, Objection(f"`{failure.check.name}` does not accept it: {heading.rstrip('.')}.", output)
