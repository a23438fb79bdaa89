"""Made-up reviews with their records, for tests of publishing. They are much quicker than to run a review."""

from split_merge.model.record import Raised, Record, Records
from tests.support import outcomes


def record(finding, status="open", **fields):
    return Record(finding=finding, status=status, raised=Raised(path=finding.path, line=finding.line), **fields)


def reviewed(*entries, **fields):
    """`entries` are records, or findings that are open. `fields` are as for `outcomes.reviewed`."""
    records = tuple(entry if isinstance(entry, Record) else record(entry) for entry in entries)
    findings = [one.finding for one in records if one.status == "open"]
    return outcomes.reviewed(*findings, records=Records(findings=records, reviewed="0" * 16), **fields)
