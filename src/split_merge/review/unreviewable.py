"""Keeping the files that no searcher can read from passing unseen.

A file that is too large gets a finding, so that a maintainer can look at the file and dismiss the finding. A file with
an open finding fails if it becomes binary, since one NUL byte in a comment would otherwise hide the finding.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from split_merge.model.finding import Candidate, Severity
from split_merge.model.record import Discussion, Record
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.model.values import fingerprint
from split_merge.plan.build import as_failed
from split_merge.plan.planning import Plan
from split_merge.review.citing import most_severe
from split_merge.review.context import Review

_DISMISS_OR_EXCLUDE = "Look it over and dismiss this finding, or add the file to `exclude`."
_EXCLUDE = "To leave it out, add the file to `exclude`."
_NOW_BINARY = "It now looks binary, so its findings cannot be followed. Remove its NUL bytes, or dismiss them:"


def too_large_findings(review: Review, reasons: Mapping[str, str]) -> list[Candidate]:
    """Make a finding for each path in `reasons`."""
    task, listing = review.context.task, review.change.listing
    trigger = review.context.repo.trigger
    # A finding can be dismissed only on a pull request.
    advice = _DISMISS_OR_EXCLUDE if trigger and trigger.conversation else _EXCLUDE
    findings = []
    for number, (path, reason) in enumerate(sorted(reasons.items()), 1):
        exists = path in listing.entries
        entry = listing.entries[path] if exists else listing.paths.get(path)
        # The name depends on the file's content, so a dismissal ends when the file changes.
        name = fingerprint([task.name, "unreviewed", path, exists, entry.oid if entry else None])[:16]
        findings.append(
            Candidate(
                id=f"u{number}",
                key=name,
                path=path,
                line=1,
                quote="",
                severity=most_severe(["medium", task.min_severity]),
                messages=(f"This file is too large to review. {reason} {advice}",),
                removed=not exists,
                head_line=1 if exists else None,
                unreviewed=True,
            )
        )
    return findings


def too_large_records(review: Review, findings: Iterable[Candidate], earlier: Iterable[Record]) -> list[Record]:
    """Return an open record for each of `findings`, and end the other earlier records."""
    records = {}
    for record in earlier:
        if record.status == "open":
            record = record.model_copy(update={"status": "changed", "ended_at": review.context.repo.head})
        records[record.name] = record
    for finding in findings:
        records[finding.name] = Record(finding=finding)
    return list(records.values())


def fail_files_turned_binary(
    review: Review, plan: Plan, discussion: Discussion, records: Iterable[Record]
) -> list[FileResult]:
    """Return a failure for each file that has a blocking finding and now looks binary."""
    blocking_names: dict[str, list[str]] = defaultdict(list)
    for record in records:
        if would_block(record, discussion, review.context.task.min_severity):
            for path in {place.path for place in record.finding.places}:
                blocking_names[path].append(record.name)

    failed = []
    for file in plan.closed:
        if file.reason == "binary" and file.path in blocking_names:
            message = f"{_NOW_BINARY} {', '.join(blocking_names[file.path])}"
            failed.append(as_failed(file, Problem(kind="unplaced_finding", message=message)))
    return failed


def would_block(record: Record, discussion: Discussion, min_severity: Severity) -> bool:
    """Whether an earlier record counts against the gate, given today's dismissals."""
    if record.status != "open" or discussion.is_dismissed(record.finding):
        return False
    # The record may still hold a dismissal that has been taken back.
    return record.finding.without_dismissal().counts(min_severity)
