"""Files that are too large to review. Each gets a finding, so that a maintainer can look at it and dismiss that."""

from collections.abc import Iterable, Mapping

from split_merge.model.finding import Candidate
from split_merge.model.record import Record
from split_merge.model.values import fingerprint
from split_merge.review.asking import Review
from split_merge.review.citing import gravest


def unreviewed_findings(review: Review, reasons: Mapping[str, str]) -> list[Candidate]:
    """Make a finding for each path. Its name covers the file's bytes, so that a dismissal does not outlast them."""
    task, listing = review.context.task, review.change.listing
    findings = []
    for number, (path, reason) in enumerate(sorted(reasons.items()), 1):
        present = path in listing.entries
        entry = listing.entries[path] if present else listing.paths.get(path)
        advice = "Look it over and dismiss this finding, or add the file to `exclude`."
        findings.append(
            Candidate(
                id=f"u{number}",
                key=fingerprint([task.name, "unreviewed", path, present, entry.oid if entry else None])[:16],
                path=path,
                line=1,
                quote="",
                severity=gravest(["medium", task.min_severity]),
                messages=(f"This file is too large to review. {reason} {advice}",),
                removed=not present,
                head_line=1 if present else None,
                unreviewed=True,
            )
        )
    return findings


def unreviewed_records(review: Review, findings: Iterable[Candidate], earlier: Iterable[Record]) -> list[Record]:
    """Return a record for each of these findings, and end the earlier ones whose file has changed."""
    ended = {"status": "changed", "ended_at": review.context.repo.head}
    records = {one.name: one.model_copy(update=ended) if one.status == "open" else one for one in earlier}
    records |= {finding.name: Record(finding=finding) for finding in findings}
    return list(records.values())
