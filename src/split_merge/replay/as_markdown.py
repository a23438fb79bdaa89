"""A replay's report as `replay.md`. Each function returns or yields paragraphs, and an empty paragraph is left out."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from textwrap import dedent
from typing import TYPE_CHECKING

from split_merge.model.finding import Candidate
from split_merge.model.markup import code, fence, prose
from split_merge.model.values import dollars, first_few
from split_merge.render.places import place
from split_merge.render.words import clipped, counted
from split_merge.replay.cases import Bug, Span
from split_merge.replay.rule_table import format_table
from split_merge.replay.score import Replayed, Score, count_proofs_and_fixes

if TYPE_CHECKING:
    from split_merge.replay.report import Report

_EXAMPLES_PER_RULE = 3
_PLACES_SHOWN = 3
_SUBJECT_LENGTH = 100
_TEXT_LENGTH = 400
_ONLY_A_PROXY = "Findings are matched by place, which is only a proxy, and an unexpected one may well be true."


def report_as_markdown(report: "Report") -> str:
    paragraphs = _plan(report) if report.is_plan else _results(report)
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph) + "\n"


def list_section(heading: str, items: Iterable[str]) -> Iterator[str]:
    """Yield a heading with a list below it, or nothing if the list is empty."""
    if listed := "\n".join(f"- {item}" for item in items):
        yield f"### {heading}\n\n{listed}"


def _plan(report: "Report") -> Iterator[str]:
    yield f"## {prose(report.task.name)}: {counted(len(report.changes), 'change')} to replay"
    yield f"{_cost(report, 'Forecast')} The budget is {dollars(report.task.budget)}."
    yield from _omissions(report)
    lines = []
    for change in report.changes:
        price = f" ({dollars(change.cost_usd)})" if change.cost_usd else ""
        lines.append(f"- {_title(change)}{price}")
        lines += [f"  - {_describe_bug(bug)}" for bug in change.expected_bugs]
    yield "\n".join(lines)


def _results(report: "Report") -> Iterator[str]:
    yield f"## {prose(report.task.name)} would have blocked {len(report.blocked):,} of {_reviewed_count(report)}"
    if not report.task.findings_block:
        yield "This task only reports. To see what it would block, add `--fail-on findings`."
    yield _cost(report, "Cost")
    yield _proofs_and_fixes(report)
    yield from _omissions(report)
    if report.with_base_rules is not None:
        yield from _newly_blocked(report.newly_blocked)
    if report.score:
        yield from _score(report.score)
        yield from map(_score_of_change, report.changes)
    yield from list_section("Blocked", map(_title, report.blocked))
    yield from _rules_that_fired(report)
    yield from _rules_that_never_fired(report)


def _reviewed_count(report: "Report") -> str:
    return counted(sum(change.result is not None for change in report.changes), "change")


def _cost(report: "Report", label: str) -> str:
    if report.cost_usd is None:
        return f"{label}: not known, for want of prices."
    median = statistics.median(change.cost_usd or 0 for change in report.changes)
    return f"{label}: {dollars(report.cost_usd)} in all, and {dollars(median)} for the median change."


def _proofs_and_fixes(report: "Report") -> str:
    counts = count_proofs_and_fixes(report.changes)
    clauses = []
    if report.task.reproduce:
        clauses.append(f"a test reproduced {counts.reproduced:,}")
    if report.task.autofix:
        clauses.append(f"{counts.fixed:,} got a checked fix")
    if not clauses:
        return ""
    sentence = f"Of {counted(counts.blocking, 'blocking finding')}, {' and '.join(clauses)}."
    if counts.refuted:
        sentence += f" A passing test ended {counts.refuted:,} more."
    return sentence


def _omissions(report: "Report") -> Iterator[str]:
    """Say which changes were left out of the replay, and which could not be reviewed."""
    yield " ".join(f"Left out: {counted(count, 'pair')} {why}." for why, count in report.left_out.items())
    yield from _failures("Not reviewed", report.changes)
    yield from _failures("Not compared with the base", report.with_base_rules or ())


def _failures(heading: str, changes: Sequence[Replayed]) -> Iterator[str]:
    items = [f"{_title(change)}: {prose(clipped(change.error, _TEXT_LENGTH))}" for change in changes if change.error]
    return list_section(f"{heading}: {counted(len(items), 'change')}", items)


def _newly_blocked(changes: Sequence[Replayed]) -> Iterator[str]:
    yield f"### Blocked now, and not with the base's rules: {len(changes):,}"
    for change in changes:
        for finding in change.findings:
            if change.blocks(finding):
                yield _example(change, finding)


def _score(score: Score) -> Iterator[str]:
    yield f"### Found {score.found:,} of {score.expected:,} expected, of which {score.blocked:,} would have blocked"
    further = []
    if score.reproduced is not None:
        further.append(f"{score.reproduced:,} reproduced")
    if score.fixed is not None:
        further.append(f"{score.fixed:,} fixed")
    if further:
        yield f"Of those found: {', '.join(further)}."

    sentences = [f"{counted(score.unexpected, 'unexpected finding')}."]
    if score.clean:
        sentences.append(f"Blocked {score.clean_blocked:,} of {score.clean:,} clean.")
    yield " ".join([*sentences, _ONLY_A_PROXY])


def _score_of_change(change: Replayed) -> str:
    """List the bugs that were found and missed in a change, and its unexpected findings."""
    lines = []
    if change.blocked and not change.expected_bugs:
        lines.append("  - **Clean, but blocked**")
    for bug in change.expected_bugs:
        findings = change.findings_for(bug)
        verdict = "Found" if findings else "Missed"
        lines.append(f"  - **{verdict}:** {_describe_bug(bug)}")
        lines += [f"    - {_describe_finding(change, finding)}" for finding in findings]
    lines += [f"  - Unexpected: {_describe_finding(change, finding)}" for finding in change.unexpected_findings]
    if not (lines and change.result):
        return ""
    return "\n".join([f"- {_title(change)}", *lines])


def _rules_that_fired(report: "Report") -> Iterator[str]:
    rows = [row for row in report.rule_rows if row.entries]
    if rows:
        yield f"### Rules, noisiest first\n\n{format_table(rows, 'Changes', ['blocking'])}"
    for row in rows:
        yield f"#### {row.label}"
        # Examples from different changes tell more than several examples from the same change.
        one_per_change = {entry.change: entry for entry in row.entries}
        for entry in list(one_per_change.values())[:_EXAMPLES_PER_RULE]:
            yield _example(report.changes[entry.change], entry.finding)


def _rules_that_never_fired(report: "Report") -> Iterator[str]:
    if not any(change.result for change in report.changes):
        return
    heading = "Rules that never fired"
    if any(change.error for change in report.changes):
        heading += f" in the {_reviewed_count(report)} reviewed"
    yield from list_section(heading, (row.label for row in report.rule_rows if not row.entries))


def _title(change: Replayed) -> str:
    return f"{code(change.case.head[:12])} {prose(clipped(change.case.subject, _SUBJECT_LENGTH))}".rstrip()


def _describe_bug(bug: Bug) -> str:
    places = first_few([_describe_span(span) for span in bug.spans], _PLACES_SHOWN, code)
    parts = [prose(clipped(bug.note, _TEXT_LENGTH)), prose(bug.rule or ""), places]
    return " · ".join(part for part in parts if part)


def _describe_span(span: Span) -> str:
    if span.end_line > span.line:
        return f"{span.path}:{span.line}-{span.end_line}"
    return f"{span.path}:{span.line}"


def _describe_finding(change: Replayed, finding: Candidate) -> str:
    labels = [code(place(finding)), finding.severity]
    if not change.blocks(finding):
        labels.append("not blocking")
    if finding.reproduced:
        labels.append("reproduced")
    if finding.fixed:
        labels.append("fixed")
    message = finding.messages[0] if finding.messages else ""
    return f"{', '.join(labels)}: {prose(clipped(message, _TEXT_LENGTH))}"


def _example(change: Replayed, finding: Candidate) -> str:
    text = f"In {_title(change)}\\\n{_describe_finding(change, finding)}"
    if finding.quote:
        text += f"\n\n{fence(clipped(dedent(finding.quote), _TEXT_LENGTH))}"
    return text
