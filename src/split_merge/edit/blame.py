"""Decides what to do when a set of edits fails a check: repair some units, repair jointly, or withdraw some units.

The decision is pure. When it needs to know whether some of the units pass without the others, it returns `Try`. The
caller runs that trial, adds the result to `trials`, and calls `next_action` again, which starts over from the top.

The files that the output names are only a hint. The units that are kept are always tested again together.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from split_merge.edit.check import Failure
from split_merge.edit.unit_state import States, owners
from split_merge.model import limits
from split_merge.model.batches import halves
from split_merge.model.report import Problem


@dataclass(frozen=True)
class RepairOptions:
    """Who can still be asked to repair a failure. By default, nobody."""

    by_file: Collection[str] = ()
    """The units that may go back to an editor."""
    joint: bool = False
    joint_may_write: Collection[str] = ()
    """The files that the failure names, that are not under test, and that a joint repair may write to."""


@dataclass(frozen=True)
class Try:
    """Run the check that failed with only these units."""

    names: frozenset[str]


@dataclass(frozen=True)
class RepairByFile:
    """Give these units back to editors, each with its own part of the failure."""

    at_fault: Mapping[str, Problem]


@dataclass(frozen=True)
class RepairJointly:
    """Give the whole failure to one subagent."""


@dataclass(frozen=True)
class Withdraw:
    """Take units out of the patch."""

    at_fault: Mapping[str, Problem] = field(default_factory=dict)
    unproven: Sequence[str] = ()
    """The other units that were in no set that passed. They may need a unit that is at fault."""
    fails_without_edits: bool = False
    """The check also fails with no unit at all, so no set of the units will pass."""

    @property
    def failure_did_not_recur(self) -> bool:
        """Whether every unit passed in the trials, so that nothing is withdrawn."""
        return not (self.at_fault or self.unproven or self.fails_without_edits)


Action = RepairByFile | RepairJointly | Withdraw

Trials = Mapping[frozenset[str], Failure | None]
"""How the check failed with each set of units that was tried, or None where it passed."""


def next_action(units: States, failure: Failure, trials: Trials, options: RepairOptions) -> Action | Try:
    """Return what to do about the failure of all `units` together, or the next trial that is needed to decide."""
    try:
        return _Decision(units, failure, trials, options).decide()
    except _TrialNeeded as needed:
        return Try(needed.names)


class _TrialNeeded(Exception):
    """Interrupts the decision at a trial that has not been run."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names


def _failure_with(trials: Trials, names: Collection[str]) -> Failure | None:
    """Return how the check fails with only these units, or None if it passes."""
    key = frozenset(names)
    if key not in trials:
        raise _TrialNeeded(key)
    return trials[key]


class _Decision:
    """One run through the decision. Any method may raise `_TrialNeeded`."""

    def __init__(self, units: States, failure: Failure, trials: Trials, options: RepairOptions) -> None:
        self._units, self._failure, self._trials, self._options = units, failure, trials, options
        self._owners = owners(units)
        self._all = sorted(units)
        self._edited = [name for name in self._all if units[name].changes]
        self._named = self._units_named_by(failure, units)

    def decide(self) -> Action:
        """Choose the first remedy that applies: a repair by file, a joint repair, and then a withdrawal."""
        failure = self._failure
        if failure.unit_problems:
            return self._repair(failure.unit_problems) or Withdraw(failure.unit_problems)
        if repair := self._repair_named_units():
            return repair
        if self._is_unrelated_to_edits():
            return Withdraw(unproven=self._edited, fails_without_edits=True)
        if self._options.joint:
            return RepairJointly()
        if withdrawal := self._withdraw_without_bisecting():
            return withdrawal

        withdrawal = self._bisect(self._all if self._named or failure.check.early else self._edited)
        if not withdrawal.at_fault:
            return withdrawal
        unproven = [name for name in withdrawal.unproven if name in self._edited]
        return self._repair(withdrawal.at_fault) or replace(withdrawal, unproven=unproven)

    def _repair(self, at_fault: Mapping[str, Problem]) -> RepairByFile | None:
        """Return a repair of those units at fault that may go back to an editor, if there are any."""
        allowed = self._options.by_file
        repairable = {name: problem for name, problem in at_fault.items() if name in allowed and not problem.final}
        return RepairByFile(repairable) if repairable else None

    def _repair_named_units(self) -> RepairByFile | None:
        """Return a repair of the units that the output names, if any of them may go back to an editor."""
        repair = self._repair(self._named)
        names_most_units = len(self._named) > (len(self._all) + 1) / 2
        if repair and names_most_units and not self._failure_without_edits():
            # Before most files are paid for again, make sure that the command did not merely mention them.
            return self._repair(self._bisect(self._all).at_fault)
        return repair

    def _is_unrelated_to_edits(self) -> bool:
        """Whether an early check complains only about files that nobody may edit, and does so without the edits too."""
        failure = self._failure
        if not failure.check.early or self._options.joint_may_write:
            return False
        if failure.complaints or not failure.other_complaints:
            return False
        # The task may be to make this very test pass. So edits that were made in this run get their retries first.
        has_new_work = any(state.origin == "run" and state.attempts for state in self._units.values())
        if has_new_work and any(complaint.is_test_failure for complaint in failure.other_complaints):
            return False
        return _complaints_about_other_files(failure) <= _complaints_about_other_files(self._failure_without_edits())

    def _withdraw_without_bisecting(self) -> Withdraw | None:
        """Return a withdrawal if bisection cannot help.

        That is so if an early check has already rejected some units, or if the output names no unit and the check also
        fails without the edits.
        """
        failure = self._failure
        rejected_early = [name for name in self._all if self._units[name].problem]
        if failure.check.early and rejected_early:
            named = {name: problem for name, problem in self._named.items() if name in rejected_early}
            return Withdraw(named or self._blame_all(rejected_early))
        if self._named or not self._failure_without_edits():
            return None
        if failure.check.early and not failure.all_complaints:
            return Withdraw(self._blame_all(self._all), fails_without_edits=True)
        return Withdraw(unproven=self._edited, fails_without_edits=True)

    def _bisect(self, names: Sequence[str]) -> Withdraw:
        """Find a set of these units that passes, and withdraw the other units."""
        named = self._units_named_by(self._failure, set(names))

        # First leave out the units that the output names. Often the rest passes.
        left_out, rest_fails = self._leave_out_named_units(names, named)
        rest = sorted(set(names) - set(left_out))
        if rest_fails and (not rest or self._failure_without_edits()):
            # No set of units is known to pass, so a search has nothing to start from.
            at_fault = named or self._blame_all(names)
            unproven = [name for name in names if name not in at_fault]
            return Withdraw(at_fault, unproven, fails_without_edits=bool(self._failure_without_edits()))

        # Then start from a set that passes, and put back as many of the other units as possible.
        # A bare list of files, without line numbers, may be every file that the command looked at, and blames none.
        likely_at_fault = named if self._failure.names_a_line else {}
        if rest_fails:
            search, candidates = _Search(self._trials, passing=[]), names
        else:
            search, candidates = _Search(self._trials, passing=rest), left_out
        search.run([name for name in candidates if name not in likely_at_fault], likely_at_fault)

        at_fault = {name: problem for name, problem in likely_at_fault.items() if name not in search.passing}
        if not at_fault:
            at_fault = {name: self._problem_of(name, failure) for name, failure in search.rejected.items()}
        if not at_fault and not search.passing:
            at_fault = self._blame_all(names)
        return Withdraw(at_fault, [name for name in names if name not in search.passing and name not in at_fault])

    def _leave_out_named_units(self, names: Sequence[str], named: Collection[str]) -> tuple[list[str], bool]:
        """Leave out the `named` units, then those that the next failure names, and so on.

        Return the units that were left out, and whether the rest still fails.
        """
        left_out: list[str] = []
        rest = set(names)
        failure: Failure | None = self._failure
        while named:
            left_out += named
            rest.difference_update(named)
            failure = _failure_with(self._trials, rest)
            named = self._units_named_by(failure, rest) if failure else ()
        return left_out, failure is not None

    def _units_named_by(self, failure: Failure, among: Collection[str]) -> dict[str, Problem]:
        """Return the units that a failure's output names, each with its own part of the output."""
        complaints = [complaint for complaint in failure.complaints if self._owners.get(complaint.path) in among]
        with_lines = [complaint for complaint in complaints if complaint.has_line]
        errors = [complaint for complaint in with_lines if not complaint.is_warning]
        texts: dict[str, list[str]] = {}
        for complaint in errors or with_lines or complaints:
            texts.setdefault(self._owners[complaint.path], []).append(complaint.text)
        if len(texts) == 1:
            return dict.fromkeys(texts, failure.problem())
        return {name: replace(failure, output="\n".join(parts)).problem() for name, parts in texts.items()}

    def _problem_of(self, name: str, failure: Failure) -> Problem:
        return self._units_named_by(failure, [name]).get(name, failure.problem())

    def _blame_all(self, names: Sequence[str]) -> dict[str, Problem]:
        return dict.fromkeys(names, self._failure.problem())

    def _failure_without_edits(self) -> Failure | None:
        return _failure_with(self._trials, ())


def _complaints_about_other_files(failure: Failure | None) -> set[tuple[str, str]]:
    """Return the path and text of each complaint about a file that is not under test, to compare two failures."""
    if not failure:
        return set()
    return {
        (complaint.path, complaint.text if complaint.is_test_failure else complaint.message)
        for complaint in failure.other_complaints
    }


class _Search:
    """Grows a set of units that passes. It gives up when too many trials in a row have failed."""

    def __init__(self, trials: Trials, passing: Collection[str]) -> None:
        self.passing = set(passing)
        self.rejected: dict[str, Failure] = {}
        """The units that made the check fail when they were added by themselves."""
        self._trials = trials
        self._failed_in_a_row: set[frozenset[str]] = set()

    def run(self, candidates: Sequence[str], likely_at_fault: Collection[str]) -> None:
        """Add as many units as possible to `passing`. The units that are likely at fault are tried last."""
        self._add_by_halving([half for half in halves(candidates) if half])
        self._add_rejected_together()
        self._failed_in_a_row.clear()
        # A rejected unit may have needed a unit that was only added later.
        self._add_by_halving([[name] for name in (*self.rejected, *likely_at_fault) if name not in self.passing])
        self.rejected = {name: failure for name, failure in self.rejected.items() if name not in self.passing}

    def _add_by_halving(self, groups: list[Sequence[str]]) -> None:
        """Add each group that passes, and split each group that fails."""
        while groups and not self._has_given_up:
            group = groups.pop(0)
            failure = self._add_if_passes(group)
            if failure and len(group) == 1:
                self.rejected[group[0]] = failure
            elif failure:
                groups[:0] = halves(group)

    def _add_rejected_together(self) -> None:
        """Try all the rejected units but one, leaving out each in turn, since they may need each other."""
        if len(self.rejected) <= 2:
            return
        for left_out in self.rejected:
            if self._has_given_up:
                return
            failure = self._add_if_passes([name for name in self.rejected if name != left_out])
            if not failure:
                return

    def _add_if_passes(self, group: Sequence[str]) -> Failure | None:
        """Add a group to `passing` if the two pass together. Otherwise return the failure."""
        names = frozenset(self.passing.union(group))
        failure = _failure_with(self._trials, names)
        if failure:
            self._failed_in_a_row.add(names)
        else:
            self.passing.update(group)
            self._failed_in_a_row.clear()
        return failure

    @property
    def _has_given_up(self) -> bool:
        return len(self._failed_in_a_row) >= limits.FAILED_TRIALS
