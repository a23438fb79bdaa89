"""Reads what earlier releases stored in place of records.

Their comments and result folders have a memory of the open findings. A comment may also have a ledger, which says
what became of each finding.
"""

from typing import Literal

from split_merge.model.finding import Candidate, CitedRule, Waiver
from split_merge.model.record import Anchor, Raised, Record, Records
from split_merge.model.values import Count, Packable, Value


class _Ruling(Value):
    same_as: str | None = None
    """The name of the finding's first place, if this is another of its places."""


class _Place(Value):
    finding: Candidate
    text: str
    copies: Count = 1
    around: tuple[str, ...] = ()
    ruling: _Ruling | None = None
    claims: tuple[str, ...] = ()
    elsewhere: bool = False


class OldMemory(Packable):
    most_unpacked_bytes = 8_000_000

    findings: tuple[_Place, ...] = ()


class _Entry(Raised):
    rules: tuple[tuple[str, str], ...] = ()
    state: Literal["open", "fixed", "dismissed"] = "open"
    reason: str = ""


class OldLedger(Packable):
    most_unpacked_bytes = 1_000_000

    findings: dict[str, _Entry] = {}  # noqa: RUF012 (pydantic copies it)
    base: str | None = None
    overridden: bool = False
    author_may_dismiss: bool = True
    complete: bool = True


def records_from_memory(memory: object) -> Records:
    """Convert the `memory` of a result folder. Raises `ValidationError` if it is damaged."""
    return old_records(OldMemory.model_validate(memory), OldLedger())


def old_records(memory: OldMemory, ledger: OldLedger) -> Records:
    """Make a record for each finding in either. No ruling is carried over, so the judge is asked again."""
    entries = dict(ledger.findings)
    records = []
    for places in _by_finding(memory):
        names = [name for place in places for name in (place.finding.name, *place.finding.aliases)]
        found = [entries.pop(name) for name in names if name in entries]
        records.append(_followed(places, found[0] if found else None))
    records += [_history(name, entry) for name, entry in entries.items()]
    return Records(findings=tuple(records))


def _by_finding(memory: OldMemory) -> list[list[_Place]]:
    """Group the places of each finding, with its first place first."""
    groups = {place.finding.name: [place] for place in memory.findings}
    for place in memory.findings:
        name, first = place.finding.name, place.ruling.same_as if place.ruling else None
        if first and first != name and first in groups and name in groups:
            groups[first] += groups.pop(name)
    return list(groups.values())


def _followed(places: list[_Place], entry: _Entry | None) -> Record:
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


def _history(name: str, entry: _Entry) -> Record:
    """Make the record of a finding that only the ledger knows, which kept neither its claim nor its severity."""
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
        # The ledger does not say who gave the reason, so it must not pass for that of someone with write access.
        finding = finding.waive(Waiver(how="code", reason=entry.reason))
    # A ledger's "fixed" meant only that a push had ended the finding.
    return Record(finding=finding, status="open" if entry.state == "open" else "changed", raised=_raised(entry))


def _raised(entry: _Entry) -> Raised:
    return Raised(base=entry.base, head=entry.head, path=entry.path, line=entry.line)
