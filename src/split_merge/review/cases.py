"""A case: one finding during one run. Also how to compare two findings by their place and their importance."""

from dataclasses import dataclass, field
from typing import NamedTuple

from split_merge.model.finding import SEVERITIES, Candidate, Lookup
from split_merge.model.record import Record


@dataclass
class Case:
    """One finding in this run, before the judge has ruled on it."""

    finding: Candidate
    """The finding at today's place, as it would be reported if no judge had ever ruled on it."""
    earlier: Record | None = None
    """None for a finding that is new in this run."""
    elsewhere: bool = False
    """The finding was reported by a searcher other than those of its own file."""
    quote_gone: bool = False
    """The code that the earlier record quoted has been changed or removed."""
    claim_count: int = 0
    """How often this run's searchers reported the finding."""
    wordings: list[str] = field(default_factory=list)
    """A digest of each claim that was made for the finding, in this run or an earlier run."""
    lookups: list[Lookup] = field(default_factory=list)
    """The look-ups of the searchers that reported the finding in this run."""

    @property
    def id(self) -> str:
        return self.finding.id

    @property
    def is_lost(self) -> bool:
        """Whether the quoted code is gone, and no searcher has reported the defect at another place."""
        return self.quote_gone and not self.claim_count


class Spot(NamedTuple):
    """Where a finding is. Only findings at the same spot can be duplicates without the judge saying so."""

    path: str
    line: int
    removed: bool
    quoted: bool

    def is_on_same_line(self, other: "Spot") -> bool:
        return (self.path, self.line, self.removed) == (other.path, other.line, other.removed)


def spot_of(finding: Candidate) -> Spot:
    quoted = bool(finding.quote.strip()) and not finding.unplaced
    return Spot(finding.path, finding.line, finding.removed, quoted)


def severity_rank(finding: Candidate) -> int:
    """Return a number that is higher for a more severe finding."""
    return SEVERITIES.index(finding.severity)


def is_more_important(finding: Candidate, other: Candidate) -> bool:
    """Compare two findings. A finding in scope outranks any that is out of scope, and otherwise severity decides."""
    if finding.in_scope != other.in_scope:
        return finding.in_scope
    return severity_rank(finding) > severity_rank(other)
