"""The outcome of a replay, with its cost and its exit status."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import click

from split_merge.model.markup import printable
from split_merge.model.task import Task
from split_merge.replay.as_json import report_as_json
from split_merge.replay.as_markdown import report_as_markdown
from split_merge.replay.rule_table import Entry, RuleId, RuleRow, count_by_rule
from split_merge.replay.score import Replayed, Score, score_changes


@dataclass(frozen=True)
class Report:
    task: Task
    changes: Sequence[Replayed]
    known_rules: Sequence[RuleId]
    with_base_rules: Sequence[Replayed] | None
    """In a pull request's job: the blocked changes, in their order, reviewed again with the base's rules."""
    left_out: Mapping[str, int]
    """For `--regressions`: how many pairs of a change and its fix were left out, by the reason."""
    folder: Path | None
    """None for a plan."""
    is_test: bool
    """Whether a missed bug, or a clean change that is blocked, fails the replay."""

    @property
    def is_plan(self) -> bool:
        """Whether the changes were only priced, and not reviewed."""
        return self.folder is None

    @property
    def exit_status(self) -> int:
        if any(change.error for change in self._all_runs):
            return 1
        if self.is_test and self.score and not self.score.is_perfect:
            return 1
        return 0

    @property
    def cost_usd(self) -> float | None:
        """The total cost, or None if subagents ran and no driver reported a price."""
        costs = [change.cost_usd for change in self._all_runs]
        total = sum(cost for cost in costs if cost)
        if not total and None in costs:
            return None
        return total

    @cached_property
    def score(self) -> Score | None:
        """None for a plan, and if no case says what to expect."""
        return None if self.is_plan else score_changes(self.changes)

    @property
    def blocked(self) -> list[Replayed]:
        return [change for change in self.changes if change.blocked]

    @property
    def newly_blocked(self) -> list[Replayed]:
        """The changes that today's rules block, and that the base's rules let through."""
        pairs = zip(self.blocked, self.with_base_rules or (), strict=False)
        return [today for today, base in pairs if not (base.blocked or base.error)]

    @cached_property
    def rule_rows(self) -> list[RuleRow]:
        """The findings by rule. An entry's `change` is an index of `changes`."""
        entries = []
        for index, change in enumerate(self.changes):
            for finding in change.findings:
                entries.append(Entry(finding, index, "blocking" if change.blocks(finding) else "advice"))
        return count_by_rule(entries, self.known_rules)

    @property
    def json(self) -> str:
        return report_as_json(self)

    @cached_property
    def markdown(self) -> str:
        return report_as_markdown(self)

    @property
    def _all_runs(self) -> list[Replayed]:
        return [*self.changes, *(self.with_base_rules or ())]


def print_markdown(markdown: str) -> None:
    """Print Markdown, laid out if this is a terminal."""
    if not sys.stdout.isatty():
        click.echo(printable(markdown), nl=False)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(printable(markdown)))
