"""The points at which another kind of run can add to an edit run. `RepairHooks` in `repair/hooks.py` uses them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from split_merge.edit.check import Check, Failure


class Hooks:
    """The hooks of a plain edit run, which add nothing.

    Each attribute is read when it is needed, so a subclass can still set it in `on_first_failure`.
    """

    extra_brief: str = ""
    """Further text for every subagent."""
    cache_identity: str = ""
    """Tells this run's cached repair from the repair of another run of the same task."""
    guards: Sequence[Check] = ()
    """Checks for the final pass to run before the task's own."""
    tests_before: str | None = None
    """The output of `verify` whose totals the patch must reach. By default, its output on the head is used."""

    async def on_first_failure(self, failure: Failure, selected: Collection[str]) -> None:
        """Look at the first failure of the final pass, before any repair. Raise `RunnerError` to end the run."""

    async def before_paying(self) -> None:
        """Prepare for the first repair that calls a subagent."""

    def allows_repair_by_file(self, failure: Failure) -> bool:
        """Whether the files that a failure names go to editors of their own, ahead of the joint repair."""
        return True

    def why_tests_did_not_pass(self, output: str) -> str | None:
        """Return a reason to fail a `verify` that exited with 0 and printed this output, or None."""
        return None

    def result_fields(self) -> Mapping[str, Any]:
        """Return further fields for the result."""
        return {}
