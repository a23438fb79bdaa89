"""Finding the units that make a command fail, with no model call.

What the output names is only a hint. Whatever is kept has passed the command as a set.
"""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from split_merge.edit.output import Reader
from split_merge.model import limits
from split_merge.model.batches import halves

_SHOWN = 3000


@dataclass(frozen=True)
class Rejection:
    """How a command failed."""

    heading: str
    output: str = ""
    failing: tuple[str, ...] = ()
    """For a command with `{package}`, a file of each package in which it failed."""

    @property
    def message(self) -> str:
        """The heading, with the start and the end of the output."""
        text = self.output.strip()
        if len(text) > 2 * _SHOWN:
            # It is cut between words, since half of a secret could not be redacted.
            text = re.sub(r"\S*\0\S*", "\n[...]\n", f"{text[:_SHOWN]}\0{text[-_SHOWN:]}")
        return f"{self.heading}:\n{text}" if text else f"{self.heading}."


Trial = Callable[[Sequence[str]], Awaitable[Rejection | None]]
"""Runs the command with the edits of these units."""


@dataclass(frozen=True)
class Hints:
    """The units that some output names, each with its own part of it."""

    units: Mapping[str, Rejection] = field(default_factory=dict)
    located: bool = False
    """They are named with line numbers. A bare list may be every file that the command looked at."""


@dataclass(frozen=True)
class Blame:
    kept: list[str]
    """They passed together."""
    guilty: Mapping[str, Rejection]
    waiting: list[str]
    """They are in no set that passed, which may be for want of the guilty ones."""


@dataclass(frozen=True)
class Blamer:
    paths: Mapping[str, Collection[str]]
    """Each unit's files, by its name."""
    tracked: Collection[str]
    trial: Trial

    def hints(self, rejection: Rejection, names: Sequence[str]) -> Hints:
        owners = {path: name for name in names for path in self.paths[name]}
        complaints = Reader(owners, self.tracked).complaints(rejection.output)
        located = [complaint for complaint in complaints if complaint.located]
        texts: dict[str, list[str]] = {}
        errors = [complaint for complaint in located if not re.search(r"(?i)\bwarning\b", complaint.message)]
        for complaint in errors or located or complaints:
            texts.setdefault(owners[complaint.path], []).append(complaint.text)
        if len(texts) == 1:
            return Hints(dict.fromkeys(texts, rejection), bool(located))
        return Hints({name: Rejection(rejection.heading, "\n".join(own)) for name, own in texts.items()}, bool(located))

    async def blame(self, names: Sequence[str], rejection: Rejection) -> Blame:
        """Sort out units that have just failed together: leave out those that are named, and bisect if that fails."""
        first = hints = self.hints(rejection, names)
        kept = list(names)
        suspects: list[str] = []
        failure: Rejection | None = rejection
        while failure and hints.units:
            suspects += hints.units
            kept = [name for name in kept if name not in hints.units]
            failure = await self.trial(kept)
            hints = self.hints(failure, kept) if failure else Hints()
        if failure and (not kept or await self.trial([])):
            # The command fails without any edit too, so only a whole set can pass.
            guilty = first.units or dict.fromkeys(names, rejection)
            return Blame([], guilty, [name for name in names if name not in guilty])

        sure = first.units if first.located else {}
        unsure = [name for name in (names if failure else suspects) if name not in sure]
        search = _Search(self.trial, [] if failure else kept)
        await search.add(unsure, sure)
        guilty = {name: own for name, own in first.units.items() if name not in search.kept and first.located}
        if not guilty:
            guilty = {name: self.hints(own, [name]).units.get(name, own) for name, own in search.rejected.items()}
        if not guilty and not search.kept:
            # Units that only wait for each other would be checked for ever.
            guilty = dict.fromkeys(names, rejection)
        passed = set(search.kept)
        return Blame(search.kept, guilty, [name for name in names if name not in passed and name not in guilty])


class _Search:
    """Grows a set of units that passes, until too many trials in a row have failed."""

    def __init__(self, trial: Trial, kept: list[str]) -> None:
        self.kept = kept
        self.rejected: dict[str, Rejection] = {}
        self._trial, self._failures = trial, 0
        self._tried: dict[frozenset[str], Rejection] = {}

    async def add(self, unsure: Sequence[str], likely_guilty: Collection[str]) -> None:
        await self._bisect([half for half in halves(unsure) if half])
        # An edit may need one that came after it, or several may need each other and all but one be sound.
        doubted = list(self.rejected)
        for name in doubted if len(doubted) > 2 else ():
            if await self._try([other for other in doubted if other != name]) is None:
                break
        self._failures = 0
        await self._bisect([[name] for name in (*self.rejected, *likely_guilty) if name not in self.kept])
        self.rejected = {name: rejection for name, rejection in self.rejected.items() if name not in self.kept}

    async def _bisect(self, groups: list[Sequence[str]]) -> None:
        while groups and self._failures < limits.FAILED_TRIALS:
            group = groups.pop(0)
            if rejection := await self._try(group):
                if len(group) == 1:
                    self.rejected[group[0]] = rejection
                else:
                    groups[:0] = halves(group)

    async def _try(self, group: Sequence[str]) -> Rejection | None:
        """Keep a group if it passes along with what is kept."""
        trial = frozenset([*self.kept, *group])
        if trial in self._tried:
            return self._tried[trial]
        if self._failures >= limits.FAILED_TRIALS:
            return Rejection("It was not tried")
        if rejection := await self._trial(sorted(trial)):
            self._tried[trial] = rejection
            self._failures += 1
        else:
            self.kept += group
            self._failures = 0
        return rejection
