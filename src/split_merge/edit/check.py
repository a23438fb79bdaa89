"""What a check is, which checks a task has, and how a failed check is described. `CheckRunner` runs them."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from split_merge.edit.output.complaints import Complaint
from split_merge.edit.tree import Tree
from split_merge.model.errors import ErrorKind
from split_merge.model.report import Problem
from split_merge.model.task import BUCKET_STEPS, Task

Command = tuple[str, ...]


@dataclass(frozen=True)
class Check:
    """Something that a tree must pass. A check with neither commands nor a function needs only `setup` to succeed."""

    name: str
    """The check's key in the task, or any other name if it has no key. Messages show it, and it decides `early`."""
    commands: tuple[Command, ...] = ()
    tolerates_old_errors: bool = False
    """Only the errors that the edits brought count."""
    prints_places: bool = False
    """The check passes if its commands name no place, whatever their exit status."""
    counts_tests: bool = False
    """The check fails if fewer tests pass than before."""
    demand: str = "must pass"
    """What editors are told about each command, as the end of a sentence that starts with the command."""
    function: Callable[[Tree], Awaitable[str | None]] | None = None
    """A check that is written in Python has this in place of commands. It returns why the tree fails, or None."""

    @property
    def early(self) -> bool:
        """Whether the check can test a part of the edits, and so also runs on each bucket and in shards.

        `EARLY_CHECKS` in `model/task.py` lists the keys of these checks. `fix` and the audit are early too.
        """
        return self == AUDIT or self.name.replace("-", "_") in BUCKET_STEPS


AUDIT = Check("audit")
"""The edits must hold no secret and no damage, and must stay in scope."""
SETUP = Check("setup")
"""The edits must leave a project that can be installed."""


def checks_of(task: Task) -> tuple[Check, ...]:
    """Return the checks that a task sets, in the order in which they run."""
    presets = [
        Check("check", task.commands("check")),
        Check(
            "no-new-errors", task.commands("no-new-errors"), tolerates_old_errors=True, demand="must report nothing new"
        ),
        find_of(task),
        verify_of(task),
    ]
    return tuple(check for check in presets if check and (check.commands or check.function))


def final_checks_of(task: Task) -> tuple[Check, ...]:
    """Return the checks that need the whole patch."""
    return tuple(check for check in checks_of(task) if not check.early)


def find_of(task: Task) -> Check | None:
    if not task.find:
        return None
    return Check("find", task.commands("find"), prints_places=True, demand="must no longer name your files")


def verify_of(task: Task) -> Check | None:
    if not task.verify:
        return None
    demand = "must pass in the end. Edits that it needs elsewhere do not make your file unfinished: note where"
    return Check("verify", task.commands("verify"), counts_tests=True, demand=demand)


def fix_of(task: Task) -> Check:
    """Return `fix` as a check, since the edits fail if a command of `fix` fails on them."""
    return Check("fix", task.commands("fix"), demand="will tidy your files")


@dataclass(frozen=True)
class Failure:
    """How a check failed."""

    check: Check
    heading: str
    output: str = ""
    complaints: Sequence[Complaint] = ()
    """What the output says about the files under test."""
    other_complaints: Sequence[Complaint] = ()
    """What the output says about other files."""
    packages: tuple[str, ...] = ()
    """For a command with `{package}`, the packages in which it failed."""
    needs_person: bool = False
    """The command or its settings have to change, so the files do not go back to their editors."""
    unit_problems: Mapping[str, Problem] = field(default_factory=dict)
    """The problem of each unit at fault, by the unit's name. Set only by the audit, which knows them for certain."""

    @property
    def all_complaints(self) -> list[Complaint]:
        return [*self.complaints, *self.other_complaints]

    @property
    def names_a_line(self) -> bool:
        """Whether the output points at a line of a file under test. Otherwise it may merely list files."""
        return any(complaint.has_line for complaint in self.complaints)

    def message(self, most_characters: int = 6000) -> str:
        """Return the heading and the output. The middle of a long output is left out."""
        text = self.output.strip()
        if len(text) > most_characters:
            start, end = text[: most_characters // 2], text[-most_characters // 2 :]
            # The words at the cut are dropped, since half of a secret could not be redacted.
            text = re.sub(r"\S*\0\S*", "\n[...]\n", f"{start}\0{end}")
        return f"{self.heading}:\n{text}" if text else f"{self.heading}."

    def problem(self) -> Problem:
        """Return the failure as a unit's problem. The kind `verify_failed` stands for any final check."""
        kind: ErrorKind = "check_failed" if self.check.early else "verify_failed"
        return Problem(kind=kind, message=self.message(), final=self.needs_person, check=self.check.name)
