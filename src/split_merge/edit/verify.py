"""`verify` on the merged tree: its errors go back to the subagents, and only a set that passed is kept."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from split_merge.edit.blame import Blame, Blamer, Rejection
from split_merge.edit.checks import Checks
from split_merge.edit.drafts import as_overlay
from split_merge.edit.ended import EndedUnits
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.report import Problem
from split_merge.model.task import Task
from split_merge.pool.log import RunLog
from split_merge.workspaces.lending import Workspaces

Repair = Callable[[Mapping[str, Problem]], Awaitable[bool]]
"""Gives units back to subagents, each with its problem. False if none of them has a retry left."""


class Verifier:
    def __init__(self, units: EndedUnits, checks: Checks, workspaces: Workspaces, log: RunLog) -> None:
        self._units, self._checks, self._workspaces, self._log = units, checks, workspaces, log
        self._passed: set[frozenset[str]] = set()
        self._baselines: dict[Sequence[str], Rejection | None] = {}
        # While it looks for the edits at fault, it runs a command with `{package}` only where that failed.
        self._only: Sequence[str] = ()

    async def verify(self, repair: Repair | None = None, ask_again: Repair | None = None) -> None:
        """Leave as done only units that passed together. Raises `RunnerError` if no edit is to blame.

        `ask_again` is for the units whose cached answer is that they need no edit, when the errors name no unit.
        """
        units, narrowed_in_vain = self._units, False
        while units.done:
            self._passed, self._only = set(), ()
            names = sorted(units.done)
            if not (rejection := await self._trial(names)):
                break
            self._only = () if narrowed_in_vain else rejection.failing
            paths = {name: [file.path for file in units.done[name].files] for name in names}
            blamer = Blamer(paths, self._checks.tracked, self._trial)
            hints, blame = blamer.hints(rejection, names), None
            # Before most files are paid for again, trials make sure that the command did not merely mention them.
            if 0 < len(hints.units) <= (len(names) + 1) / 2:
                guilty = hints.units
            elif not await self._trial([]):
                blame = await blamer.blame(names if hints.units else units.edited, rejection)
                guilty = blame.guilty
            elif not (guilty := hints.units):
                # The command may state the goal, which an old answer of "needs no edit" would keep out of reach.
                idle = [name for name in names if not units.done[name].changes and units.done[name].files[0].cached]
                if ask_again and await ask_again(dict.fromkeys(idle, self._problem(rejection))):
                    continue
                self._withdraw(Blame([], {}, units.edited), baseline_fails=True)
                raise RunnerError("baseline_failed", rejection.message)
            if repair and await repair(self._problems(guilty)):
                continue
            blame = blame or await blamer.blame(names, rejection)
            if repair and await repair(self._problems(blame.guilty)):
                continue
            self._withdraw(blame, baseline_fails=not blame.kept and bool(await self._trial([])))
            if not self._only or not blame.kept:
                break
            narrowed_in_vain = len(units.done) == len(names)
        units.verified = True

    async def _trial(self, names: Sequence[str]) -> Rejection | None:
        edited = frozenset(name for name in names if self._units.done[name].changes)
        if edited in self._passed:
            return None
        if not edited and self._only in self._baselines:
            return self._baselines[self._only]
        self._log.emit(Notice(f"Running verify with {len(edited)} of {len(self._units.edited)} edits."))
        # The tree without edits is tested for the same packages as the tree with them.
        changes = self._units.changes(sorted(edited) or None)
        before = {change.path: change.before for change in changes}
        rejection = await self._checks.verify(as_overlay(changes) if edited else before, before, self._only)
        if not edited:
            self._baselines[self._only] = rejection
        elif not rejection:
            self._passed.add(edited)
        return rejection

    def _problem(self, rejection: Rejection) -> Problem:
        return Problem(kind="verify_failed", message=self._log.clean(rejection.message))

    def _problems(self, guilty: Mapping[str, Rejection]) -> dict[str, Problem]:
        return {name: self._problem(rejection) for name, rejection in guilty.items()}

    def _withdraw(self, blame: Blame, *, baseline_fails: bool) -> None:
        for name, rejection in blame.guilty.items():
            self._units.withdraw(name, self._problem(rejection))
        if baseline_fails:
            why = Problem(
                kind="baseline_failed", message="`verify` fails with or without this edit, so cannot test it."
            )
        else:
            why = Problem(kind="verify_failed", message="It was in no set that passed. It may need a file that failed.")
        for name in blame.waiting:
            if self._units.done[name].changes:
                self._units.withdraw(name, why)


def warn_if_unverified(task: Task, units: EndedUnits, log: RunLog) -> None:
    if task.verify and units.edited and not units.verified:
        log.warn("The run ended before `verify` had passed, so these edits have not been tested together.")
