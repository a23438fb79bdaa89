"""What another kind of run can add to an edit run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from split_merge.edit.check import Check, Rejection

if TYPE_CHECKING:
    from split_merge.edit.checks import Checks


class Hooks:
    """Adds nothing. Each attribute is read when it is needed, so a subclass can set it in `before_repair`."""

    material: str = ""
    """Further text for every model."""
    identity: str = ""
    """Tells this run's cached repair from that of another run of the same task."""
    guards: Sequence[Check] = ()
    """Checks for the final pass to run before the task's own."""
    tests_before: str | None = None
    """The output of `verify` whose totals the patch must reach. By default that is its output on the head."""

    async def before_repair(self, failure: Rejection, checks: "Checks") -> None:
        """Look at the first failure of the final pass. To raise `RunnerError` is to end the run with that error."""

    async def before_paying(self) -> None:
        """Prepare for the first repair that calls a subagent."""

    def repairs_by_file(self, failure: Rejection) -> bool:
        """Whether the files that a failure names go to subagents of their own, ahead of the joint repair."""
        return True

    def doubt_tests(self, output: str) -> str | None:
        """Return why the output of a `verify` that exited with 0 shows no real pass, with or without a patch."""
        return None

    def fields(self, diagnosis: str | None) -> Mapping[str, Any]:
        """Return further fields of the result. `diagnosis` is what the last joint repair said."""
        return {}
