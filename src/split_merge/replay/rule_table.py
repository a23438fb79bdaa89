"""Counting findings by the rule that they cite, over past commits or over pull requests."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from split_merge.model.finding import Candidate
from split_merge.model.markup import cell, prose
from split_merge.task.headings import prose_lines
from split_merge.task.rules import Rulebook


class RuleId(NamedTuple):
    file: str
    name: str


_NO_RULE = RuleId("", "")


class Entry(NamedTuple):
    """One finding to count."""

    finding: Candidate
    change: int
    """The number of the commit or of the pull request that the finding is in."""
    outcome: str
    """The column that the finding is counted in."""


@dataclass
class RuleRow:
    """All the findings that cite one rule."""

    rule: RuleId
    entries: list[Entry] = field(default_factory=list)

    @property
    def change_count(self) -> int:
        return len({entry.change for entry in self.entries})

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(entry.outcome for entry in self.entries)

    @property
    def label(self) -> str:
        if self.rule.file:
            return f"{prose(self.rule.name)} ({cell(self.rule.file)})"
        return prose(self.rule.name) or "No rule cited"

    def as_json(self, outcomes: Sequence[str]) -> dict[str, object]:
        return {
            "rule": self.rule.name or None,
            "file": self.rule.file or None,
            "changes": self.change_count,
            "findings": len(self.entries),
            **{outcome: self.outcomes[outcome] for outcome in outcomes},
        }


def count_by_rule(entries: Iterable[Entry], known_rules: Iterable[RuleId] = ()) -> list[RuleRow]:
    """Group findings by rule, the noisiest rule first. Each of `known_rules` gets a row even if it has no finding."""
    rows = {rule: RuleRow(rule) for rule in known_rules}
    for entry in entries:
        for rule in rules_cited_by(entry.finding) or [_NO_RULE]:
            rows.setdefault(rule, RuleRow(rule)).entries.append(entry)
    return sorted(rows.values(), key=lambda row: (-row.change_count, -len(row.entries), row.rule))


def format_table(rows: Sequence[RuleRow], changes_heading: str, outcomes: Sequence[str]) -> str:
    """Return a Markdown table with a column for each outcome."""
    headings = [changes_heading, "Findings", *(outcome.replace("_", " ").capitalize() for outcome in outcomes)]
    lines = [["Rule", *headings], ["---", *("--:" for _ in headings)]]
    for row in rows:
        counts = [row.change_count, len(row.entries), *(row.outcomes[outcome] for outcome in outcomes)]
        lines.append([row.label, *map(str, counts)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def rules_cited_by(finding: Candidate) -> list[RuleId]:
    return [RuleId(rule.path, rule.name) for rule in finding.rules]


def citable_rules(rulebook: Rulebook) -> Iterator[RuleId]:
    """Yield every rule that a finding could cite: a named file, or a heading with text below it."""
    # Of two files with the same rules for the same paths, findings cite the first.
    distinct = {(rule.meaning, rule.reaches): rule for rule in reversed(rulebook.rules) if rule.reaches}
    for rule in distinct.values():
        starts_section = True
        for number, text in enumerate(prose_lines(rule.lines), rule.first_line):
            if not text.strip():
                continue
            is_heading = text.startswith("#")
            if starts_section and not is_heading:
                yield RuleId(rule.path, rule.cite(number).name)
            starts_section = is_heading
