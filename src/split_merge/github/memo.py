"""What a task's comment keeps from run to run, hidden at its end: the bill, and a review's records."""

import re
from collections.abc import Callable, Iterator
from typing import Self

from split_merge.model.finding import SEVERITIES
from split_merge.model.old_records import OldLedger, OldMemory, old_records
from split_merge.model.record import CAN_BLOCK, Record, Records
from split_merge.model.result import FullResult
from split_merge.model.values import Amount, Count, Packable, fingerprint
from split_merge.render.words import clipped

ROOM = 24_000
"""The most characters that the packed memo may take of the comment."""

_MARKER = re.compile(r"<!-- memo=([\w+/=]*) -->\s*\Z")
_OLD_MARKER = re.compile(
    r"(?:<!-- ledger=(?P<ledger>[\w+/=]*) -->\n)?"
    r"<!-- spent=(?P<spent>\d{1,12}\.\d+) billed=(?P<billed>\w*) run=(?P<run>\d{1,20}) "
    r"findings=\d{1,9} memory=(?P<memory>[\w+/=]*) -->\s*\Z"
)
_MOST_USD = 1e9
_SHORT_TEXT = 200


class Memo(Packable):
    most_unpacked_bytes = 8_000_000

    spent_usd: Amount = 0
    billed: str = ""
    """Names the last result in `spent_usd`, so that publishing the result again adds nothing."""
    run: Count = 0
    """The workflow run that holds the last result."""
    failed: bool = False
    """The last run's check was red."""
    overridden: bool = False
    author_may_dismiss: bool = True
    base: str | None = None
    """The merge base of the last run, if that run reviewed everything."""
    records: Records | None = None
    complete: bool = True
    """False if the records lack some of the findings that were raised."""

    @classmethod
    def of(cls, body: str | None) -> Self:
        """Read a comment's memo. Only a marker at the very end counts: anywhere else it may be quoted."""
        if found := _MARKER.search(body or ""):
            return cls.unpack(found[1]) or cls(complete=False)
        if found := _OLD_MARKER.search(body or ""):
            return cls._of_earlier_release(found)
        return cls(complete=body is None)

    @classmethod
    def _of_earlier_release(cls, found: re.Match[str]) -> Self:
        memory = OldMemory.unpack(found["memory"])
        ledger = OldLedger.unpack(found["ledger"] or "") or OldLedger(complete=False)
        return cls(
            spent_usd=float(found["spent"]),
            billed=found["billed"],
            run=int(found["run"]),
            overridden=ledger.overridden,
            author_may_dismiss=ledger.author_may_dismiss,
            base=ledger.base,
            records=old_records(memory or OldMemory(), ledger) if memory or ledger.findings else None,
            complete=ledger.complete,
        )

    @property
    def findings(self) -> tuple[Record, ...]:
        return self.records.findings if self.records else ()

    def with_bill(self, full: FullResult, run: int) -> Self:
        """Add what a result cost."""
        result = full.result
        bill = fingerprint([run, result.head, result.wall_seconds, result.cost_usd])[:12]
        cost = 0 if bill == self.billed else result.cost_usd or 0
        return self.model_copy(update={"spent_usd": min(self.spent_usd + cost, _MOST_USD), "billed": bill})

    def with_outcome(self, full: FullResult, run: int) -> Self:
        """Note how a run ended. A run that made no records leaves the earlier ones standing."""
        result = full.result
        outcome = {
            "run": run,
            "failed": not full.passed,
            "overridden": bool(full.override),
            "author_may_dismiss": result.config.waivers != "reviewers",
            "base": None if result.has_failures else result.base,
            "records": result.records or self.records,
        }
        return self.model_copy(update=outcome)

    def without_rulings(self) -> Self:
        """Keep the findings, and make the next run search and judge again."""
        if self.records is None:
            return self
        findings = tuple(record.model_copy(update={"rests_on": None}) for record in self.records.findings)
        return self.model_copy(update={"records": Records(findings=findings)})

    @property
    def marker(self) -> str:
        """The memo as a hidden comment, with as much of it as fits into `ROOM`."""
        versions = (memo._packed() for memo in self._ever_smaller())
        fitting = next(packed for packed in versions if len(packed) <= ROOM)
        return f"\n<!-- memo={fitting} -->"

    def _ever_smaller(self) -> Iterator["Memo"]:
        """Yield this memo, and then ever smaller versions. All that only saves money is cut before an open finding."""
        yield self
        records = self.records or Records()
        for shrink in _SHRINKING:
            records = shrink(records)
            yield self.model_copy(update={"records": records})
        ranked = sorted(records.findings, key=_importance, reverse=True)
        while ranked:
            kept_count = len(ranked) * 7 // 8
            ranked, cut = ranked[:kept_count], ranked[kept_count:]
            # The next run must search again if it lacks a finding that can block.
            reviewed = "" if any(record.status in CAN_BLOCK for record in cut) else records.reviewed
            records = records.model_copy(update={"findings": tuple(ranked), "reviewed": reviewed})
            yield self.model_copy(update={"records": records, "complete": False})
        # Only a result folder that was made by hand is still too large.
        yield Memo(spent_usd=self.spent_usd, billed=self.billed, run=self.run, complete=False)


def _importance(record: Record) -> tuple[bool, bool, int]:
    return record.status in CAN_BLOCK, record.finding.in_scope, SEVERITIES.index(record.finding.severity)


def _each(change: Callable[[Record], Record]) -> Callable[[Records], Records]:
    return lambda records: records.model_copy(update={"findings": tuple(map(change, records.findings))})


def _without_proof(record: Record) -> Record:
    return record.model_copy(update={"finding": record.finding.model_copy(update={"proof": None})})


def _without_rejected_claims(records: Records) -> Records:
    kept = tuple(record for record in records.findings if record.status == "open" or record.raised)
    followed = any(record.anchors and record.status in ("dropped", "fixed") for record in records.findings)
    lacking = records.lacks_dropped_claims or followed
    return records.model_copy(update={"findings": kept, "lacks_dropped_claims": lacking})


def _only_history_if_ended(record: Record) -> Record:
    """Cut the record of an ended finding down to what `stats` and the comment show of it."""
    if record.status in CAN_BLOCK:
        return record
    finding = record.finding
    shortened = {
        "quote": "",
        "messages": tuple(clipped(message, _SHORT_TEXT) for message in finding.messages[:1]),
        "reason": finding.reason and clipped(finding.reason, _SHORT_TEXT),
        "also": (),
        "concerns": (),
    }
    return record.model_copy(update={"finding": finding.model_copy(update=shortened)}).as_history()


def _without_branches(records: Records) -> Records:
    return records.model_copy(update={"branches": ()})


_SHRINKING: tuple[Callable[[Records], Records], ...] = (
    _each(_without_proof),
    _without_rejected_claims,
    _each(_only_history_if_ended),
    _without_branches,
    _each(Record.without_lookups),
)
