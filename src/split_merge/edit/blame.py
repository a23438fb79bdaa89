"""Deciding what to do when a command rejects a set of edits. This is pure: it asks for each trial that it needs.

What the output names is only a hint. Whatever is kept is tested again as a whole.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from split_merge.edit.complaints import Complaint
from split_merge.edit.state import States
from split_merge.model import limits
from split_merge.model.batches import halves


@dataclass(frozen=True)
class Rejection:
    """How a command failed."""

    key: str
    heading: str
    output: str = ""
    complaints: Sequence[Complaint] = ()
    """What it says of the files under test."""
    elsewhere: Sequence[Complaint] = ()
    """What it says of other files."""
    packages: tuple[str, ...] = ()
    """For a command with `{package}`, those in which it failed."""

    def message(self, most: int = 6000) -> str:
        """The heading, with the start and the end of the output."""
        text = self.output.strip()
        if len(text) > most:
            # It is cut between words, since half of a secret could not be redacted.
            text = re.sub(r"\S*\0\S*", "\n[...]\n", f"{text[: most // 2]}\0{text[-most // 2 :]}")
        return f"{self.heading}:\n{text}" if text else f"{self.heading}."


@dataclass(frozen=True)
class Means:
    """Who can still be asked to mend a failure."""

    repairable: Collection[str] = ()
    """The units whose own subagent may try again."""
    unasked: Collection[str] = ()
    """Those of them that are worth asking even if nothing points at them."""
    joint: bool = False


@dataclass(frozen=True)
class Try:
    """Run the commands that failed with only these units."""

    names: frozenset[str]


@dataclass(frozen=True)
class Repair:
    """Give these units back to their subagents, each with its own part of the failure."""

    guilty: Mapping[str, Rejection]
    blind: bool = False
    """Nothing shows that they are at fault."""


@dataclass(frozen=True)
class RepairJointly:
    """Give the whole failure to one subagent."""


@dataclass(frozen=True)
class Withdraw:
    """Take these units out of the patch. With none, the failure did not recur."""

    guilty: Mapping[str, Rejection] = field(default_factory=dict)
    waiting: Sequence[str] = ()
    """They are in no set that passed, which may be for want of the guilty ones."""
    hopeless: bool = False
    """It fails without any edit too, so no set of them will pass."""


Action = Try | Repair | RepairJointly | Withdraw
Trials = Mapping[frozenset[str], Rejection | None]


def next_action(units: States, rejection: Rejection, trials: Trials, means: Means) -> Action:
    """Say what follows from the failure of all `units` together, and from the `trials` that were asked for so far."""
    try:
        return _Blamer(units, trials).decide(rejection, means)
    except _Untried as untried:
        return Try(untried.args[0])


class _Untried(Exception):
    """The decision has come to a trial that has not been run."""


class _Blamer:
    def __init__(self, units: States, trials: Trials) -> None:
        self._units, self._trials = units, trials
        self._owners = {path: name for name, state in units.items() for path in state.files}

    def decide(self, rejection: Rejection, means: Means) -> Action:
        names, named = sorted(self._units), self._named(rejection, self._units)
        edited = [name for name in names if self._units[name].changes]

        def among(guilty: Mapping[str, Rejection], allowed: Collection[str]) -> dict[str, Rejection]:
            return {name: own for name, own in guilty.items() if name in allowed}

        if among(named, means.repairable):
            # Before most files are paid for again, trials make sure that the command did not merely mention them.
            sure = len(named) <= (len(names) + 1) / 2 or self.trial([])
            if guilty := among(named if sure else self._bisect(names, rejection).guilty, means.repairable):
                return Repair(guilty)
        if rejection.key == "check" and not named and self._fails_whatever_the_edits(rejection):
            return Withdraw({}, edited, hopeless=True)
        if means.joint:
            return RepairJointly()
        if rejection.key != "verify" and (doubted := {n: rejection for n in names if self._units[n].problem}):
            return Withdraw(among(named, doubted) or doubted)
        if not named and self.trial([]):
            # The command may state the goal, which an old answer would keep out of reach.
            everyone = dict.fromkeys(names, rejection)
            if guilty := among(everyone, means.unasked):
                return Repair(guilty, blind=True)
            silent_check = rejection.key != "verify" and not rejection.elsewhere
            return Withdraw(everyone, hopeless=True) if silent_check else Withdraw({}, edited, hopeless=True)
        verdict = self._bisect(names if named or rejection.key != "verify" else edited, rejection)
        if guilty := among(verdict.guilty, means.repairable):
            return Repair(guilty)
        return replace(verdict, waiting=[n for n in verdict.waiting if self._units[n].changes or not verdict.guilty])

    def trial(self, names: Collection[str]) -> Rejection | None:
        if (chosen := frozenset(names)) not in self._trials:
            raise _Untried(chosen)
        return self._trials[chosen]

    def _fails_whatever_the_edits(self, rejection: Rejection) -> bool:
        """Whether it says only what it says without any edit, of files that no subagent may write to."""
        # A failing test may state the goal, so new work gets its retries.
        has_new_work = any(state.origin == "run" and state.attempts for state in self._units.values())
        if not rejection.elsewhere or (has_new_work and any(one.of_test for one in rejection.elsewhere)):
            return False
        unedited = self.trial([])
        now, then = (
            {(one.path, one.text if one.of_test else one.message) for one in failure.elsewhere} if failure else set()
            for failure in (rejection, unedited)
        )
        return now <= then

    def _named(self, rejection: Rejection, names: Collection[str]) -> dict[str, Rejection]:
        """The units that the output names, each with its own part of it."""
        complaints = [one for one in rejection.complaints if self._owners.get(one.path) in names]
        located = [one for one in complaints if one.located]
        texts: dict[str, list[str]] = {}
        for complaint in [one for one in located if not one.warning] or located or complaints:
            texts.setdefault(self._owners[complaint.path], []).append(complaint.text)
        if len(texts) == 1:
            return dict.fromkeys(texts, rejection)
        return {name: replace(rejection, output="\n".join(own)) for name, own in texts.items()}

    def _bisect(self, names: Sequence[str], rejection: Rejection) -> Withdraw:
        """Sort out units that have failed together: leave out those that are named, and search if that fails."""
        first = named = self._named(rejection, set(names))
        kept, suspects, passed = list(names), list[str](), False
        while named:
            suspects += named
            kept = [name for name in kept if name not in named]
            failure = self.trial(kept)
            passed, named = not failure, self._named(failure, set(kept)) if failure else {}
        if not passed and (not kept or self.trial([])):
            guilty = first or dict.fromkeys(names, rejection)
            return Withdraw(guilty, [name for name in names if name not in guilty], hopeless=bool(self.trial([])))

        # A bare list of files, without line numbers, may be every file that the command looked at.
        sure = first if any(complaint.located for complaint in rejection.complaints) else {}
        search = _Search(self, kept if passed else [])
        search.add([name for name in (suspects if passed else names) if name not in sure], sure)
        guilty = {name: own for name, own in sure.items() if name not in search.kept}
        guilty = guilty or {name: self._named(own, [name]).get(name, own) for name, own in search.rejected.items()}
        if not guilty and not search.kept:
            guilty = dict.fromkeys(names, rejection)
        return Withdraw(guilty, [name for name in names if name not in search.kept and name not in guilty])


class _Search:
    """Grows a set of units that passes, until too many trials in a row have failed."""

    def __init__(self, blamer: _Blamer, kept: Collection[str]) -> None:
        self.kept = set(kept)
        self.rejected: dict[str, Rejection] = {}
        self._blamer, self._failed = blamer, set[frozenset[str]]()

    def add(self, unsure: Sequence[str], likely_guilty: Collection[str]) -> None:
        self._halve([half for half in halves(unsure) if half])
        # An edit may need one that came after it, or several may need each other and all but one be sound.
        doubted = list(self.rejected)
        for name in doubted if len(doubted) > 2 else ():
            if self._exhausted or not self._try([other for other in doubted if other != name]):
                break
        self._failed.clear()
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
        if rejection := self._blamer.trial(names := frozenset(self.kept.union(group))):
            self._failed.add(names)
        else:
            self.kept.update(group)
            self._failed.clear()
        return rejection
