"""Converting what earlier releases stored about findings into `Records`.

Their comments and result folders have a *memory*, with an entry for each place of each open finding. A comment may also
have a *ledger*, which says what became of each finding.
"""

from typing import Literal

from split_merge.model.finding import Candidate, CitedRule, Waiver
from split_merge.model.record import Anchor, Raised, Record, Records
from split_merge.model.values import Count, Packable, Value


class _Ruling(Value):
    same_as: str | None = None
    """The name of the finding's first place, if this is another of its places."""


class _MemoryEntry(Value):
    finding: Candidate
    text: str
    copies: Count = 1
    around: tuple[str, ...] = ()
    ruling: _Ruling | None = None
    claims: tuple[str, ...] = ()
    elsewhere: bool = False


class OldMemory(Packable):
    most_unpacked_bytes = 8_000_000

    findings: tuple[_MemoryEntry, ...] = ()


class _LedgerEntry(Raised):
    rules: tuple[tuple[str, str], ...] = ()
    state: Literal["open", "fixed", "dismissed"] = "open"
    reason: str = ""


class OldLedger(Packable):
    most_unpacked_bytes = 1_000_000

    findings: dict[str, _LedgerEntry] = {}  # noqa: RUF012 (pydantic copies it)
    base: str | None = None
    overridden: bool = False
    author_may_dismiss: bool = True
    complete: bool = True


def records_from_memory(memory: object) -> Records:
    """Convert the `memory` of a result folder. Raises `ValidationError` if it is damaged."""
    return old_records(OldMemory.model_validate(memory), OldLedger())


def old_records(memory: OldMemory, ledger: OldLedger) -> Records:
    """Make a record for each finding in the memory or the ledger. No ruling is kept, so the judge is asked again."""
    unmatched = dict(ledger.findings)
    records = []
    for places in _group_by_finding(memory):
        entries = []
        for place in places:
            for name in (place.finding.name, *place.finding.aliases):
                if name in unmatched:
                    entries.append(unmatched.pop(name))
        records.append(_record_from_memory(places, entries[0] if entries else None))
    records += [_record_from_ledger(name, entry) for name, entry in unmatched.items()]
    return Records(findings=tuple(records))


def _group_by_finding(memory: OldMemory) -> list[list[_MemoryEntry]]:
    """Group the places of each finding, with its first place first."""
    groups = {place.finding.name: [place] for place in memory.findings}
    for place in memory.findings:
        name = place.finding.name
        first = place.ruling.same_as if place.ruling else None
        if first and first != name and first in groups and name in groups:
            groups[first] += groups.pop(name)
    return list(groups.values())


def _record_from_memory(places: list[_MemoryEntry], entry: _LedgerEntry | None) -> Record:
    """Make the record of an open finding, which later runs can follow."""
    first, *others = places
    finding = first.finding.model_copy(update={"also": tuple(place.finding for place in others)})
    if entry and entry.state == "dismissed":
        # The memory knew of waivers in the code, and not of dismissals.
        finding = finding.waive(Waiver(how="code" if finding.waived else "comment", reason=entry.reason))
    raised = None
    if entry:
        raised = _raised(entry)
    elif finding.in_scope:
        raised = Raised(path=finding.path or None, line=finding.head_line)
    return Record(
        finding=finding,
        anchors=tuple(Anchor(text=place.text, copies=place.copies, around=place.around) for place in places),
        wordings=tuple(claim for place in places for claim in place.claims),
        elsewhere=first.elsewhere,
        raised=raised,
    )


def _record_from_ledger(name: str, entry: _LedgerEntry) -> Record:
    """Make the record of a finding that is only in the ledger. The ledger has neither the claim nor the severity."""
    finding = Candidate(
        id=name,
        key=name,
        path=entry.path or "",
        line=entry.line or 1,
        quote="",
        severity="medium",
        messages=(),
        rules=tuple(CitedRule(path=path, name=rule) for path, rule in entry.rules),
    )
    if entry.state == "dismissed":
        # The ledger does not say who gave the reason, so the reason must not count as a maintainer's.
        finding = finding.waive(Waiver(how="code", reason=entry.reason))
    # A ledger's "fixed" meant only that a push had ended the finding.
    return Record(finding=finding, status="open" if entry.state == "open" else "changed", raised=_raised(entry))


def _raised(entry: _LedgerEntry) -> Raised:
    return Raised(base=entry.base, head=entry.head, path=entry.path, line=entry.line)
