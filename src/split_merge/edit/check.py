"""A check, the presets that a task's keys stand for, and how a check fails."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from split_merge.edit.complaints import Complaint
from split_merge.edit.tree import Tree
from split_merge.model.errors import ErrorKind
from split_merge.model.report import Problem
from split_merge.model.task import Task

Command = tuple[str, ...]


@dataclass(frozen=True)
class Check:
    """Something that a tree must pass. A check with neither commands nor a judge needs only `setup` to succeed."""

    name: str
    """Shown in messages. No decision depends on it."""
    commands: tuple[Command, ...] = ()
    early: bool = False
    """It can judge a part of the edits, so it also runs on each bucket and in shards."""
    tolerates_old_errors: bool = False
    prints_places: bool = False
    """It passes by naming no place, whatever its exit status."""
    counts_tests: bool = False
    """It fails if fewer tests pass than before."""
    demand: str = "must pass"
    """What editors are told of each command, in words that follow it."""
    judge: Callable[[Tree], Awaitable[str | None]] | None = None
    """Stands in for commands, and returns why the tree fails."""


def checks_of(task: Task) -> tuple[Check, ...]:
    """Return the checks that a task sets, in the order in which they run."""
    presets = [
        Check("check", task.commands("check"), early=True),
        Check(
            "no-new-errors",
            task.commands("no-new-errors"),
            early=True,
            tolerates_old_errors=True,
            demand="must report nothing new",
        ),
        find_of(task),
        verify_of(task),
    ]
    return tuple(check for check in presets if check and check.commands)


def final_checks_of(task: Task) -> tuple[Check, ...]:
    """Return the checks that need the whole patch."""
    return tuple(check for check in checks_of(task) if not check.early)


def find_of(task: Task) -> Check | None:
    demand = "must no longer name your files"
    return Check("find", task.commands("find"), early=True, prints_places=True, demand=demand) if task.find else None


def verify_of(task: Task) -> Check | None:
    demand = "must pass in the end. Edits that it needs elsewhere do not make your file unfinished: note where"
    return Check("verify", task.commands("verify"), counts_tests=True, demand=demand) if task.verify else None


def fix_of(task: Task) -> Check:
    """Return `fix` as a check, which the edits fail if its commands do."""
    return Check("fix", task.commands("fix"), early=True, demand="will tidy your files")


@dataclass(frozen=True)
class Rejection:
    """How a check failed."""

    check: Check
    heading: str
    output: str = ""
    complaints: Sequence[Complaint] = ()
    """What the output says of the files under test."""
    elsewhere: Sequence[Complaint] = ()
    """What the output says of other files."""
    packages: tuple[str, ...] = ()
    """For a command with `{package}`, the packages in which it failed."""
    needs_person: bool = False
    """The cure lies in the command or its settings, so a file's own subagent is not asked for one."""
    faults: Mapping[str, Problem] = field(default_factory=dict)
    """The problem of each unit at fault, by the unit's name, if the check can tell that for certain."""

    def message(self, most: int = 6000) -> str:
        """Return the heading, with the start and the end of the output."""
        text = self.output.strip()
        if len(text) > most:
            # The text is cut between words, since half of a secret could not be redacted.
            text = re.sub(r"\S*\0\S*", "\n[...]\n", f"{text[: most // 2]}\0{text[-most // 2 :]}")
        return f"{self.heading}:\n{text}" if text else f"{self.heading}."

    def problem(self) -> Problem:
        kind: ErrorKind = "check_failed" if self.check.early else "verify_failed"
        return Problem(kind=kind, message=self.message(), final=self.needs_person)
