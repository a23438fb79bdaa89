"""What a review keeps of each finding from push to push, and what people have said about the findings.

A run is handed a `Discussion`, and hands back `Records`. The gate, the comment, the threads and `stats` are views of
those records.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from split_merge.model.finding import Branch, Candidate, Lookup
from split_merge.model.values import CommitId, Count, Packable, RepoPath, Value, fingerprint

Status = Literal["open", "dropped", "withdrawn", "fixed", "changed"]
"""What has become of a finding. One that a person has dismissed or waived is still `open`, and has a `waiver`.

- `dropped`: the judge does not uphold it, or its rule is gone.
- `withdrawn`: the judge dropped it after a reply from someone with write access.
- `fixed`: a model, as the judge, says that a push has fixed it.
- `changed`: the code that it was about has changed, and no model has said whether that fixed it.
"""


class Anchor(Value):
    """What it takes to find a finding's line again after a push."""

    text: str = ""
    """The whole line on which the quote starts, without white space. Empty if there is no quote."""
    copies: Count = 1
    """How many lines of the file read the same."""
    around: tuple[str, ...] = ()
    """Short digests of the neighbouring lines, which tell the line from its copies."""


class Basis(Value):
    """What a ruling rests on. While all of it is the same, the judge is not asked again."""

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
    """What the judge said to a reply in a finding's thread."""

    to: int
    """The id of the newest reply that it answers. The thread's earlier replies count as answered too."""
    text: str = ""
    agrees: bool = False
    """The judge no longer upholds the finding. That ends the finding only if the reply `may_end` it."""


class Record(Value):
    """One finding, for the life of a pull request."""

    finding: Candidate
    """Its name, its places, the claim and the ruling, as of the last run that followed it."""
    status: Status = "open"
    anchors: tuple[Anchor, ...] = ()
    """One for each of the finding's `places`. A record without anchors is only history: no run follows it."""
    wordings: tuple[str, ...] = ()
    """Short digests of the other words in which searchers have made the same claim."""
    elsewhere: bool = False
    """It was found from outside its file, which need not be part of the change."""
    searched: str = ""
    """A digest of what the searchers of its file were shown when it was last reported or ruled on."""
    rests_on: Basis | None = None
    """None if that is not known, so that the judge is asked again."""
    raised: Raised | None = None
    """None if it was never reported as part of the change, such as a claim that the judge dropped at once."""
    ended_at: CommitId | None = None
    """The head at which it stopped being open."""
    answers: tuple[Answer, ...] = ()
    heard: str = ""
    """The `replies_digest` of its thread, as the last run found it."""
    fix: Literal["offered", "taken"] | None = None
    fix_hunks: tuple[tuple[str, int, str], ...] = ()
    """The path, the number of lines and a digest of each passage that the offered fix writes."""

    @property
    def name(self) -> str:
        return self.finding.name

    def as_history(self) -> Self:
        """Return the record without what it takes to follow the finding any further."""
        return self.model_copy(update={"anchors": (), "wordings": (), "rests_on": None})

    def without_lookups(self) -> Self:
        """Return a smaller record, whose ruling stands until the next push and is then asked for again."""
        basis = Basis(question="", words=self.rests_on.words) if self.rests_on else None
        return self.model_copy(update={"rests_on": basis})


class Records(Packable):
    """What one review of a change hands to the next."""

    most_unpacked_bytes = 8_000_000

    findings: tuple[Record, ...] = ()
    reviewed: str = ""
    """A digest of the head, the base and the task of the run that made these records. Empty unless that run finished.

    A run with the same digest searches no file again. So whoever leaves out an open record must empty this.
    """
    author_words: str = ""
    """A digest of the author's words, as that run saw them."""
    lacks_dropped_claims: bool = False
    """The comment had no room for the whole records of the claims that the judge dropped."""
    brief: str = ""
    """A digest of the brief and the scoper that chose `branches`."""
    branches: tuple[Branch, ...] = ()
    """What the scoper chose. Each branch's paths are short digests, to save room."""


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
    """Its author could also have dismissed the finding."""


def replies_digest(replies: Iterable[Reply]) -> str:
    """Return a digest of all in a thread's replies that could change a run, or "" if there are none."""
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
    """What a pull request holds for a review. The defaults are those of a run that has no pull request."""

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
