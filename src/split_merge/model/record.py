"""What a review keeps of each finding from push to push, and what people have said about the findings.

A review is given a `Discussion`, and returns `Records`. The gate, the comment, the threads and `stats` are all derived
from those records. The records are stored in pull requests' comments, so the names of their fields cannot change.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from split_merge.model.finding import Branch, Candidate, Lookup
from split_merge.model.values import CommitId, Count, Packable, RepoPath, Value, fingerprint

Status = Literal["open", "dropped", "withdrawn", "fixed", "changed"]
"""What has become of a finding. A finding that a person has dismissed or waived is still `open`, and has a `waiver`.

- `dropped`: the judge does not uphold the finding, or its rule is gone.
- `withdrawn`: the judge dropped the finding after a reply from someone with write access.
- `fixed`: a model, as the judge, says that a push has fixed the defect.
- `changed`: the quoted code has changed, and no model has said whether the change fixed the defect.
"""

CAN_BLOCK: tuple[Status, ...] = ("open", "withdrawn")
"""The statuses of a finding that blocks now, or that would block again if a reply were deleted."""


class Anchor(Value):
    """A description of a finding's line, by which the line is found again after a push."""

    text: str = ""
    """The whole line on which the quote starts, without white space. Empty if there is no quote."""
    copies: Count = 1
    """How many lines of the file read the same."""
    around: tuple[str, ...] = ()
    """Short digests of the neighbouring lines, which tell the line from its copies."""


class Basis(Value):
    """The evidence behind a ruling. While none of the evidence changes, the judge is not asked again."""

    question: str
    """A digest of the judge's model and instructions, the brief, the rules and the lessons."""
    words: str
    """A digest of the author's words, and of the replies from people with write access."""
    lookups: tuple[Lookup, ...] = ()
    """The files that the judge was shown, and what the judge and the searchers looked up."""


class Raised(Value):
    """The change and the place in which a finding was first reported."""

    base: CommitId | None = None
    head: CommitId | None = None
    path: RepoPath | None = None
    line: int | None = None


class Answer(Value):
    """The judge's answer to a reply in a finding's thread."""

    to: int
    """The id of the newest reply that is answered. The thread's earlier replies count as answered too."""
    text: str = ""
    agrees: bool = False
    """The judge no longer upholds the finding. The finding ends only if the reply has `may_end`."""


class Record(Value):
    """One finding, for the life of a pull request."""

    finding: Candidate
    """The finding's name, places, claim and ruling, as of the last run that followed the finding."""
    status: Status = "open"
    anchors: tuple[Anchor, ...] = ()
    """An anchor for each of the finding's `places`. A record without anchors is only history, and is not followed."""
    wordings: tuple[str, ...] = ()
    """Short digests of the other words in which searchers have made the same claim."""
    elsewhere: bool = False
    """A searcher of other files reported the finding, so its file need not be part of the change."""
    searched: str = ""
    """A digest of the files that the finding's searchers were shown, when it was last reported or ruled on."""
    rests_on: Basis | None = None
    """The evidence behind the last ruling. If None, the judge is asked again."""
    raised: Raised | None = None
    """None if the finding was never reported as part of the change, such as a claim that the judge dropped at once."""
    ended_at: CommitId | None = None
    """The head at which the finding stopped being open."""
    answers: tuple[Answer, ...] = ()
    heard: str = ""
    """The `replies_digest` of the finding's thread, as the last run read the thread."""
    fix: Literal["offered", "taken"] | None = None
    fix_hunks: tuple[tuple[str, int, str], ...] = ()
    """The path, the number of lines and a digest of each passage that the offered fix writes."""

    @property
    def name(self) -> str:
        return self.finding.name

    def as_history(self) -> Self:
        """Return the record without the fields by which a later run would follow the finding."""
        return self.model_copy(update={"anchors": (), "wordings": (), "rests_on": None})

    def without_lookups(self) -> Self:
        """Return a smaller record, whose ruling stands until the next push and is then asked for again."""
        basis = Basis(question="", words=self.rests_on.words) if self.rests_on else None
        return self.model_copy(update={"rests_on": basis})


class Records(Packable):
    """All that one review of a change passes on to the next review."""

    most_unpacked_bytes = 8_000_000

    findings: tuple[Record, ...] = ()
    reviewed: str = ""
    """A digest of the head, the base and the task of the run that made these records. Empty unless that run finished.

    A run with the same digest searches no file again. So code that leaves out an open record must empty this field.
    """
    author_words: str = ""
    """A digest of the author's words, as that run saw them."""
    lacks_dropped_claims: bool = False
    """The comment had no room for the whole records of the claims that the judge dropped."""
    brief: str = ""
    """A digest of the brief and the scoper that chose `branches`."""
    branches: tuple[Branch, ...] = ()
    """The scoper's choice of concerns. Each path is stored as a short digest, to save room."""


@dataclass(frozen=True)
class Reply:
    """A person's comment in a finding's thread, other than a command."""

    finding: str
    """The finding's name."""
    id: int
    """A later reply has a higher id."""
    by: str
    text: str
    may_end: bool
    """The reply can end the finding, since its author could also have dismissed the finding."""


def replies_digest(replies: Iterable[Reply]) -> str:
    """Digest those parts of a thread's replies that could change a run. Returns "" if there are no replies."""
    parts = sorted((reply.id, reply.may_end, reply.text if reply.may_end else "") for reply in replies)
    return fingerprint(parts)[:12] if parts else ""


@dataclass(frozen=True)
class Lesson:
    """Why someone with write access dismissed a finding on a pull request that has been merged."""

    reason: str
    url: str
    path: str = ""
    rules: tuple[tuple[str, str], ...] = ()
    """The file and the name of each rule that the finding cited."""
    claim: str = ""


@dataclass(frozen=True)
class Discussion:
    """All that a review reads from its pull request. The defaults are those of a run that has no pull request."""

    records: Records | None = None
    dismissed: Collection[str] = frozenset()
    """The names or aliases of the findings that people have dismissed."""
    replies: Sequence[Reply] = ()
    lessons: Sequence[Lesson] = ()
    """The newest first."""
    description: str | None = None
    """The title and the description as they are now. If None, the event's are used, or else the commit messages."""
    author_may_write: bool | None = None
    """If None, the author of a fork's or Dependabot's pull request is taken to have no write access."""

    def is_dismissed(self, finding: Candidate) -> bool:
        return any(name in self.dismissed for name in (finding.name, *finding.aliases))
