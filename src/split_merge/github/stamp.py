"""The hidden marker at the start of a task's comment, which says which run wrote it."""

import re
from dataclasses import dataclass
from typing import Literal, Self, cast

CommentStage = Literal["live", "settled", "cancelled", "final", "queue"]
"""`settled` is a review whose tests and fixes are yet to come.

`queue` is a failure in the merge queue. Its stamp has the head of the pull request, not of the queue.
"""

# GitHub's limit is 65,536 characters, or by another account four times as many bytes. This meets both.
BODY_LIMIT = 65_536

_PROGRESS = {"live": 0, "settled": 1}
_ENDED = 2

_STAMP = re.compile(
    r"<!-- split-merge task=(\S+) head=(\w+) run=(\d{1,20})\.(\d{1,9}) stage=(live|settled|cancelled|final|queue) -->"
)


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
            return _PROGRESS.get(self.stage, _ENDED) >= _PROGRESS.get(other.stage, _ENDED)
        if (self.run, self.attempt) > (other.run, other.attempt):
            return True
        # A re-run keeps its old id, but somebody has just asked for it.
        return self.head == other.head and self.stage == "final" and (other.stage != "final" or self.attempt > 1)
