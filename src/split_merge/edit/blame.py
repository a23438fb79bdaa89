"""Deciding what to do when a check rejects a set of edits. This is pure: it asks for each trial that it needs.

What the output names is only a hint. Whatever is kept is tested again as a whole.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from split_merge.edit.check import Rejection
from split_merge.edit.state import States, owners
from split_merge.model import limits
from split_merge.model.batches import halves
from split_merge.model.report import Problem


@dataclass(frozen=True)
class RepairOptions:
    """Who can still be asked to repair a failure."""

    by_file: Collection[str] = ()
    """The units whose own subagent may try again."""
    joint: bool = False
    joint_may_write: Collection[str] = ()
    """The other files that the failure names, if a joint repair may write to them."""


@dataclass(frozen=True)
class Try:
    """Run the check that failed with only these units."""

    names: frozenset[str]


@dataclass(frozen=True)
class Repair:
    """Give these units back to their subagents, each with its own part of the failure."""

    guilty: Mapping[str, Problem]


@dataclass(frozen=True)
class RepairJointly:
    """Give the whole failure to one subagent."""


@dataclass(frozen=True)
class Withdraw:
    """Take these units out of the patch. With none, the failure did not recur."""

    guilty: Mapping[str, Problem] = field(default_factory=dict)
    waiting: Sequence[str] = ()
    """These units are in no set that passed, which may be for want of the guilty ones."""
    hopeless: bool = False
    """The check fails without any unit too, so no set of them will pass."""

    @property
    def failure_did_not_recur(self) -> bool:
        return not (self.guilty or self.waiting or self.hopeless)


Action = Repair | RepairJointly | Withdraw
Trials = Mapping[frozenset[str], Rejection | None]


def next_action(units: States, rejection: Rejection, trials: Trials, options: RepairOptions) -> Action | Try:
    """Say what follows from the failure of all `units` together, and from the `trials` that were asked for so far."""
    try:
        return _Blamer(units, trials).decide(rejection, options)
    except _Untried as untried:
        return Try(untried.args[0])


class _Untried(Exception):
    """The decision has come to a trial that has not been run."""


class _Blamer:
    def __init__(self, units: States, trials: Trials) -> None:
        self._units, self._trials, self._owners = units, trials, owners(units)

    def decide(self, rejection: Rejection, options: RepairOptions) -> Action:
        if rejection.faults:
            repairable = _repairable(rejection.faults, options)
            return Repair(repairable) if repairable else Withdraw(rejection.faults)
        names, named = sorted(self._units), self._named(rejection, self._units)
        edited = [name for name in names if self._units[name].changes]
        early = rejection.check.early

        if _repairable(named, options):
            # Before most files are paid for again, trials make sure that the command did not merely mention them.
            suspects: Mapping[str, Problem] = named
            names_most = len(named) > (len(names) + 1) / 2
            if names_most and not self.failure_with([]):
                suspects = self._bisect(names, rejection).guilty
            if guilty := _repairable(suspects, options):
                return Repair(guilty)
        if early and not named and not options.joint_may_write and self._fails_whatever_the_edits(rejection):
            return Withdraw({}, edited, hopeless=True)
        if options.joint:
            return RepairJointly()

        doubted = [name for name in names if self._units[name].problem]
        if early and doubted:
            guilty = {name: problem for name, problem in named.items() if name in doubted}
            return Withdraw(guilty or dict.fromkeys(doubted, rejection.problem()))
        if not named and self.failure_with([]):
            if early and not rejection.elsewhere and not rejection.complaints:
                return Withdraw(dict.fromkeys(names, rejection.problem()), hopeless=True)
            return Withdraw({}, edited, hopeless=True)
        verdict = self._bisect(names if named or early else edited, rejection)
        if guilty := _repairable(verdict.guilty, options):
            return Repair(guilty)
        if verdict.guilty:
            return replace(verdict, waiting=[name for name in verdict.waiting if name in edited])
        return verdict

    def failure_with(self, names: Collection[str]) -> Rejection | None:
        """Return how the check fails with only these units, or None if it passes."""
        if (chosen := frozenset(names)) not in self._trials:
            raise _Untried(chosen)
        return self._trials[chosen]

    def _fails_whatever_the_edits(self, rejection: Rejection) -> bool:
        """Whether a failure says only what the check says without any edit, of files that are not under test."""
        if not rejection.elsewhere or rejection.complaints:
            return False
        # A failing test may state the goal, so new work gets its retries.
        has_new_work = any(state.origin == "run" and state.attempts for state in self._units.values())
        if has_new_work and any(one.of_test for one in rejection.elsewhere):
            return False
        return _said_elsewhere(rejection) <= _said_elsewhere(self.failure_with([]))

    def _named(self, rejection: Rejection, names: Collection[str]) -> dict[str, Problem]:
        """Return the units that the output names, each with its own part of the output."""
        complaints = [one for one in rejection.complaints if self._owners.get(one.path) in names]
        located = [one for one in complaints if one.located]
        texts: dict[str, list[str]] = {}
        for complaint in [one for one in located if not one.warning] or located or complaints:
            texts.setdefault(self._owners[complaint.path], []).append(complaint.text)
        if len(texts) == 1:
            return dict.fromkeys(texts, rejection.problem())
        return {name: replace(rejection, output="\n".join(own)).problem() for name, own in texts.items()}

    def _bisect(self, names: Sequence[str], rejection: Rejection) -> Withdraw:
        """Sort out units that have failed together: leave out those that are named, and search if that fails."""
        first = named = self._named(rejection, set(names))
        kept, suspects = list(names), list[str]()
        failure: Rejection | None = rejection
        while named:
            suspects += named
            kept = [name for name in kept if name not in named]
            failure = self.failure_with(kept)
            named = self._named(failure, set(kept)) if failure else {}
        if failure and (not kept or self.failure_with([])):
            guilty = first or dict.fromkeys(names, rejection.problem())
            return Withdraw(
                guilty, [name for name in names if name not in guilty], hopeless=bool(self.failure_with([]))
            )

        # A bare list of files, without line numbers, may be every file that the command looked at.
        sure = first if any(complaint.located for complaint in rejection.complaints) else {}
        search = _Search(self, [] if failure else kept)
        search.add([name for name in (names if failure else suspects) if name not in sure], sure)
        guilty = {name: problem for name, problem in sure.items() if name not in search.kept}
        if not guilty:
            guilty = {name: self._named(own, [name]).get(name, own.problem()) for name, own in search.rejected.items()}
        if not guilty and not search.kept:
            guilty = dict.fromkeys(names, rejection.problem())
        return Withdraw(guilty, [name for name in names if name not in search.kept and name not in guilty])


def _repairable(guilty: Mapping[str, Problem], options: RepairOptions) -> dict[str, Problem]:
    return {name: problem for name, problem in guilty.items() if name in options.by_file and not problem.final}


def _said_elsewhere(rejection: Rejection | None) -> set[tuple[str, str]]:
    if not rejection:
        return set()
    return {(one.path, one.text if one.of_test else one.message) for one in rejection.elsewhere}


class _Search:
    """Grows a set of units that passes, until too many trials in a row have failed."""

    def __init__(self, blamer: _Blamer, kept: Collection[str]) -> None:
        self.kept = set(kept)
        self.rejected: dict[str, Rejection] = {}
        self._blamer, self._failed = blamer, set[frozenset[str]]()

    def add(self, unsure: Sequence[str], likely_guilty: Collection[str]) -> None:
        self._halve([half for half in halves(unsure) if half])
        rejected = list(self.rejected)
        if len(rejected) > 2:
            # Rejected edits may need each other, so try them together, leaving out one at a time.
            for name in rejected:
                if self._exhausted or not self._try([other for other in rejected if other != name]):
                    break
        self._failed.clear()
        # A rejected edit may have needed one that was only kept later.
        self._halve([[name] for name in (*self.rejected, *likely_guilty) if name not in self.kept])
        self.rejected = {name: rejection for name, rejection in self.rejected.items() if name not in self.kept}

    @property
    def _exhausted(self) -> bool:
        return len(self._failed) >= limits.FAILED_TRIALS

    def _halve(self, groups: list[Sequence[str]]) -> None:
        while groups and not self._exhausted:
            group = groups.pop(0)
            if rejection := self._try(group):
                if len(group) == 1:
                    self.rejected[group[0]] = rejection
                else:
                    groups[:0] = halves(group)

    def _try(self, group: Sequence[str]) -> Rejection | None:
        """Keep a group if it passes along with what is kept."""
        if rejection := self._blamer.failure_with(names := frozenset(self.kept.union(group))):
            self._failed.add(names)
        else:
            self.kept.update(group)
            self._failed.clear()
        return rejection
