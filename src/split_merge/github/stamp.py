"""The hidden markers of a task's comment: which run wrote it, and what that run hands on to the next."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

from split_merge.github.ledger import Ledger
from split_merge.model.result import FullResult
from split_merge.model.values import fingerprint

CommentStage = Literal["live", "cancelled", "final", "queue"]
"""`queue` is a failure in the merge queue. Its stamp has the head of the pull request, not of the queue."""

# GitHub's limit is 65,536 characters, or by another account four times as many bytes. This meets both.
BODY_LIMIT = 65_536

_STAMP = re.compile(
    r"<!-- split-merge task=(\S+) head=(\w+) run=(\d{1,20})\.(\d{1,9}) stage=(live|cancelled|final|queue) -->"
)
_MEMO = re.compile(
    r"(?:<!-- ledger=(?P<ledger>[\w+/=]*) -->\n)?"
    r"<!-- spent=(?P<spent>\d{1,12}\.\d+) billed=(?P<billed>\w*) run=(?P<run>\d{1,20}) "
    r"findings=(?P<findings>\d{1,9}) memory=(?P<memory>[\w+/=]*) -->\s*\Z"
)
_MEMORY_ROOM = 16_000
_MOST_USD = 1e9


@dataclass(frozen=True)
class Stamp:
    task: str
    head: str
    run: int
    attempt: int
    stage: CommentStage

    @classmethod
    def of(cls, body: str | None) -> Self | None:
        """Only a marker at the very start counts: anywhere else it may be quoted."""
        if not (found := _STAMP.match(body or "")):
            return None
        task, head, run, attempt, stage = found.groups()
        return cls(task, head, int(run), int(attempt), cast(CommentStage, stage))

    @property
    def marker(self) -> str:
        run = f"{self.run}.{self.attempt}"
        return f"<!-- split-merge task={self.task} head={self.head} run={run} stage={self.stage} -->\n\n"

    @property
    def room(self) -> int:
        return BODY_LIMIT - len(self.marker)

    def on(self, text: str) -> str:
        return self.marker + text[: self.room]

    def replaces(self, other: Self, current_head: str) -> bool:
        """Whether this run may write over `other` while the pull request is at `current_head`.

        Being at the current head counts before being the later run, since a force-push can bring an old head back.
        """
        if self.head != other.head and current_head in (self.head, other.head):
            return self.head == current_head
        if (self.run, self.attempt) == (other.run, other.attempt):
            return self.stage != "live" or other.stage == "live"
        if (self.run, self.attempt) > (other.run, other.attempt):
            return True
        # A re-run keeps its old id, but somebody has just asked for it.
        return self.head == other.head and self.stage == "final" and (other.stage != "final" or self.attempt > 1)


@dataclass(frozen=True)
class Memo:
    """What a task's comment keeps from run to run. Its marker counts only at the very end."""

    spent_usd: float = 0
    billed: str = ""
    """Names the last result in `spent_usd`, so that publishing it again adds nothing."""
    run: int = 0
    """The workflow run that holds that result."""
    findings: int = 0
    """How many of its findings are open."""
    memory: str = ""
    """A review's `Memory`, packed."""
    ledger: str = ""
    """A review's `Ledger`, packed. It has a marker of its own, which earlier releases pass over."""

    @classmethod
    def of(cls, body: str | None) -> Self:
        if not (found := _MEMO.search(body or "")):
            return cls()
        spent, run, findings = float(found["spent"]), int(found["run"]), int(found["findings"])
        return cls(spent, found["billed"], run, findings, found["memory"], found["ledger"] or "")

    @property
    def marker(self) -> str:
        spent = f"spent={self.spent_usd:.6f} billed={self.billed}"
        ledger = self.ledger and f"\n<!-- ledger={self.ledger} -->"
        return f"{ledger}\n<!-- {spent} run={self.run} findings={self.findings} memory={self.memory} -->"

    def after(self, full: FullResult, run: int) -> Self:
        result = full.result
        has_ledger = result.kind == "review" or self.ledger or full.override
        bill = fingerprint([run, result.head, result.wall_seconds, result.cost_usd])[:12]
        cost = 0 if bill == self.billed else result.cost_usd or 0
        return replace(
            self,
            spent_usd=min(self.spent_usd + cost, _MOST_USD),
            billed=bill,
            run=run,
            findings=sum(not finding.waived for finding in result.findings),
            memory=result.memory.pack(_MEMORY_ROOM) if result.memory else self.memory,
            ledger=(Ledger.unpack(self.ledger) or Ledger()).after(full).pack() if has_ledger else "",
        )
