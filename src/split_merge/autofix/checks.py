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
from split_merge.review.asking import Review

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
        # A review's `scope: lines` says which defects count. The cure for one may lie in any line.
        self._context = replace(review.context, task=task.model_copy(update={"scope": "files"}))
        # A file that could not be reviewed has to stay listed as failed.
        failed = {file.path for file in files if file.state == "failed"}
        self._fixes = Rights(self._context, tracked, whole_tree=True, protected=failed)
        # A review of `src/` still gets its tests in `tests/`.
        unselective = self._context.task.model_copy(update={"include": (), "exclude": ()})
        self._tests = Rights(replace(self._context, task=unselective), tracked)
        self._tester: PatchTester | None = None

    @property
    def commands(self) -> tuple[str, ...]:
        """The commands that a patch must pass."""
        return tuple(show_command(command) for check in checks_of(self._context.task) for command in check.commands)

    @property
    def limits(self) -> str:
        """What `may_fix` allows, in words."""
        task = self._context.task
        sentences = ["You may not write to workflows, lock files, generated files, or the review's task and rules."]
        if task.include:
            sentences.append(f"You may write only to files that match {', '.join(task.include)}.")
        if task.exclude:
            sentences.append(f"You may not write to files that match {', '.join(task.exclude)}.")
        return " ".join(sentences)

    def may_fix(self, action: Action, path: str) -> bool:
        return self._fixes.may(action, path)

    def may_add_test(self, action: Action, path: str) -> bool:
        return self._tests.may(action, path)

    def audit(self, patch: Changes) -> Problem | None:
        return self._fixes.audit(patch.values())

    async def final_pass(self, patch: Changes) -> tuple[Changes, Objection | None]:
        """Return the patch as `fix` and `setup` leave it, and why it fails if it does."""
        self._tester = self._tester or await PatchTester.open(self._context)
        changes, failure = await self._tester.test(patch.values())
        passed = {change.path: change for change in changes}
        if not failure:
            return passed, None
        heading, _, output = self._context.log.clean(failure.message()).partition(":\n")
        return passed, Objection(f"`{failure.check.name}` does not accept it: {heading.rstrip('.')}.", output)
