"""What a replay found, as Markdown and as JSON."""

import json
import statistics
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from textwrap import dedent
from typing import Any

import click

from split_merge.model.finding import Candidate
from split_merge.model.markup import cell, code, fence, printable, prose
from split_merge.model.task import Task
from split_merge.model.values import first_few
from split_merge.render.places import place
from split_merge.render.words import clipped, counted, dollars
from split_merge.replay.cases import Bug, Span
from split_merge.replay.score import Replayed, RuleId, RuleRow, by_rule, count_proofs_and_fixes, score

JSON, MARKDOWN = "replay.json", "replay.md"
EXAMPLES = 3
_TEXT_LENGTH = 400


@dataclass(frozen=True)
class Report:
    task: Task
    changes: Sequence[Replayed]
    known_rules: Sequence[RuleId]
    before: Sequence[Replayed] | None
    """In a pull request's job: the blocked changes, in their order, under the base's rules."""
    left_out: Mapping[str, int]
    folder: Path | None
    """None for a plan."""
    is_test: bool
    """Whether a missed bug, or a clean change that is blocked, fails the replay."""

    @property
    def exit_status(self) -> int:
        if any(change.error for change in self._runs):
            return 1
        counts = score(self.changes) if self.is_test and self.folder else None
        if counts and (counts["found"] < counts["expected"] or counts["clean_blocked"]):
            return 1
        return 0

    @property
    def cost_usd(self) -> float | None:
        """The total cost, or None if subagents ran and no driver reported a price."""
        costs = [change.cost_usd for change in self._runs]
        total = sum(filter(None, costs))
        return total if total or None not in costs else None

    @property
    def json(self) -> str:
        changes = [
            {
                "commit": change.case.head,
                "base": change.case.base,
                "subject": change.case.subject,
                "passed": bool(change.result and change.result.passed) if self.folder else None,
                "error": change.error,
                "cost_usd": change.cost_usd,
                "folder": change.folder,
                "findings": [finding.model_dump() for finding in change.findings],
                "expected": [self._bug_data(change, bug) for bug in change.case.bugs or ()],
            }
            for change in self.changes
        ]
        rules = [row.data("blocking") for row in self._rules if self.folder]
        data = {"changes": changes, "rules": rules, "score": score(self.changes) if self.folder else None}
        if self.folder and (self.task.reproduce or self.task.autofix):
            data["findings"] = count_proofs_and_fixes(self.changes)
        if self.left_out:
            data["left_out"] = sum(self.left_out.values())
        if self.before is not None:
            data["newly_blocked"] = [change.case.head for change in self._newly_blocked]
        return json.dumps(data, indent=1)

    @cached_property
    def markdown(self) -> str:
        parts = self._results() if self.folder else self._plan()
        return "\n\n".join(filter(None, parts)) + "\n"

    @property
    def _runs(self) -> list[Replayed]:
        return [*self.changes, *(self.before or ())]

    @property
    def _newly_blocked(self) -> list[Replayed]:
        pairs = zip((change for change in self.changes if change.blocked), self.before or (), strict=False)
        return [now for now, before in pairs if not (before.blocked or before.error)]

    @cached_property
    def _rules(self) -> list[RuleRow[tuple[Replayed, Candidate]]]:
        raised = (
            ([(r.path, r.name) for r in f.rules], number, "blocking" if change.blocks(f) else "advice", (change, f))
            for number, change in enumerate(self.changes)
            for f in change.findings
        )
        return by_rule(raised, self.known_rules)

    def _bug_data(self, change: Replayed, bug: Bug) -> dict[str, object]:
        found = bool(change.hits(bug)) if self.folder else None
        return {"places": [span._asdict() for span in bug.spans], "rule": bug.rule, "note": bug.note, "found": found}

    def _plan(self) -> Iterator[str]:
        yield f"## {prose(self.task.name)}: {counted(len(self.changes), 'change')} to replay"
        yield f"{self._cost('Forecast')} The budget is {dollars(self.task.budget)}."
        yield from self._gaps()
        yield "\n".join(
            f"- {_title(change)}{f' ({dollars(change.cost_usd)})' if change.cost_usd else ''}"
            + "".join(f"\n  - {_expectation(bug)}" for bug in change.case.bugs or ())
            for change in self.changes
        )

    def _results(self) -> Iterator[str]:
        blocked = [change for change in self.changes if change.blocked]
        reviewed = counted(sum(bool(change.result) for change in self.changes), "change")
        yield f"## {prose(self.task.name)} would have blocked {len(blocked):,} of {reviewed}"
        if not self.task.findings_block:
            yield "This task only reports. To see what it would block, add `--fail-on findings`."
        yield self._cost("Cost")
        yield self._proofs_and_fixes()
        yield from self._gaps()
        if self.before is not None:
            yield f"### Blocked now, and not with the base's rules: {len(self._newly_blocked):,}"
            for change in self._newly_blocked:
                yield from (_example(change, finding) for finding in change.findings if change.blocks(finding))
        yield from self._score()
        yield from section("Blocked", map(_title, blocked))
        if fired := [row for row in self._rules if row.findings]:
            yield f"### Rules, noisiest first\n\n{rule_table(fired, 'Changes', 'blocking')}"
        for row in fired:
            # Examples from different changes tell more than several examples from the same change.
            examples = list({id(change): (change, finding) for change, finding in row.findings}.values())
            yield f"#### {rule_label(row)}"
            yield from (_example(*example) for example in examples[:EXAMPLES])
        if any(change.result for change in self.changes):
            where = f" in the {reviewed} reviewed" if any(change.error for change in self.changes) else ""
            silent = (rule_label(row) for row in self._rules if not row.findings)
            yield from section(f"Rules that never fired{where}", silent)

    def _cost(self, label: str) -> str:
        if self.cost_usd is None:
            return f"{label}: not known, for want of prices."
        median = statistics.median(change.cost_usd or 0 for change in self.changes)
        return f"{label}: {dollars(self.cost_usd)} in all, and {dollars(median)} for the median change."

    def _proofs_and_fixes(self) -> str:
        counts = count_proofs_and_fixes(self.changes)
        parts = []
        if self.task.reproduce:
            parts.append(f"a test reproduced {counts['reproduced']:,}")
        if self.task.autofix:
            parts.append(f"{counts['fixed']:,} got a checked fix")
        if not parts:
            return ""
        sentence = f"Of {counted(counts['blocking'], 'blocking finding')}, {' and '.join(parts)}."
        if counts["refuted"]:
            sentence += f" A passing test ended {counts['refuted']:,} more."
        return sentence

    def _gaps(self) -> Iterator[str]:
        yield " ".join(f"Left out: {counted(count, 'pair')} {why}." for why, count in self.left_out.items())
        for heading, changes in (("Not reviewed", self.changes), ("Not compared with the base", self.before or ())):
            failed = [f"{_title(one)}: {prose(clipped(one.error, _TEXT_LENGTH))}" for one in changes if one.error]
            yield from section(f"{heading}: {counted(len(failed), 'change')}", failed)

    def _score(self) -> Iterator[str]:
        if not (counts := score(self.changes)):
            return
        yield "### Found {found:,} of {expected:,} expected, of which {blocked:,} would have blocked".format(**counts)
        if further := [f"{counts[what]:,} {what}" for what in ("reproduced", "fixed") if what in counts]:
            yield f"Of those found: {', '.join(further)}."
        clean = " Blocked {clean_blocked:,} of {clean:,} clean.".format(**counts) if counts["clean"] else ""
        proxy = "Findings are matched by place, which is only a proxy, and an unexpected one may well be true."
        yield f"{counted(counts['unexpected'], 'unexpected finding')}.{clean} {proxy}"
        for change in self.changes:
            lines = ["**Clean, but blocked**"] if change.blocked and not change.case.bugs else []
            for bug in change.case.bugs or ():
                hits = "".join(f"\n    - {_finding_line(change, finding)}" for finding in change.hits(bug))
                lines.append(f"**{'Found' if hits else 'Missed'}:** {_expectation(bug)}{hits}")
            lines += (f"Unexpected: {_finding_line(change, finding)}" for finding in change.unexpected)
            if lines and change.result:
                yield "\n  - ".join([f"- {_title(change)}", *lines])


def rule_label(row: RuleRow[Any]) -> str:
    return f"{prose(row.name)} ({cell(row.file)})" if row.file else prose(row.name) or "No rule cited"


def rule_table(rows: Sequence[RuleRow[Any]], changes: str, *outcomes: str) -> str:
    lines = [["Rule", changes, "Findings", *(outcome.replace("_", " ").capitalize() for outcome in outcomes)]]
    lines.append(["---", *["--:"] * (2 + len(outcomes))])
    for row in rows:
        counts = (len(row.changes), len(row.findings), *(row.outcomes[outcome] for outcome in outcomes))
        lines.append([rule_label(row), *map(str, counts)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def section(heading: str, items: Iterable[str]) -> Iterator[str]:
    if listed := "\n".join(f"- {item}" for item in items):
        yield f"### {heading}\n\n{listed}"


def print_markdown(markdown: str) -> None:
    """Print Markdown, laid out if this is a terminal."""
    if not sys.stdout.isatty():
        return click.echo(printable(markdown), nl=False)
    from rich.console import Console
    from rich.markdown import Markdown

    return Console().print(Markdown(printable(markdown)))


def _title(change: Replayed) -> str:
    return f"{code(change.case.head[:12])} {prose(clipped(change.case.subject, 100))}".rstrip()


def _expectation(bug: Bug) -> str:
    def lines(span: Span) -> str:
        return f"{span.path}:{span.line}" + (f"-{span.end_line}" if span.end_line > span.line else "")

    places = first_few([lines(span) for span in bug.spans], EXAMPLES, code)
    return " · ".join(filter(None, [prose(clipped(bug.note, _TEXT_LENGTH)), prose(bug.rule or ""), places]))


def _finding_line(change: Replayed, finding: Candidate) -> str:
    message = prose(clipped(next(iter(finding.messages), ""), _TEXT_LENGTH))
    labels = [code(place(finding)), finding.severity]
    if not change.blocks(finding):
        labels.append("not blocking")
    if finding.reproduced:
        labels.append("reproduced")
    if finding.fixed:
        labels.append("fixed")
    return f"{', '.join(labels)}: {message}"


def _example(change: Replayed, finding: Candidate) -> str:
    quote = f"\n\n{fence(clipped(dedent(finding.quote), _TEXT_LENGTH))}" if finding.quote else ""
    return f"In {_title(change)}\\\n{_finding_line(change, finding)}{quote}"
