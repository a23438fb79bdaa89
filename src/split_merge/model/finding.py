"""The answers of a review's subagents, and the findings that code makes of those answers.

A searcher reports a `Finding`. Code places it and merges its duplicates into a `Candidate`, on which the judge gives a
`Ruling`. The result and the records hold candidates, so `Candidate` is the type that most code means by "finding".
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, ValidationError, field_validator, model_validator

from split_merge.model.values import CommitId, Count, RepoPath, Value, fingerprint

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")
Name = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
WaiverRefusal = Literal["placeholder", "no_write_access", "reviewers_only"]
"""Why a `split-merge: ignore` does not count: its reason is our own `REASON`, or its author may not add one."""
WHOLE_CHANGE = ""
"""The path of a finding that is in no one file."""


class Branch(Value):
    """One thing to look for, and the files to look in."""

    concern: str
    paths: tuple[str, ...]


class Scoping(Value):
    """The scoper's answer."""

    branches: tuple[Branch, ...]


class Finding(Value):
    """A searcher's claim, as the searcher gave it. Code looks for its quote, and the judge rules on it."""

    path: Annotated[str, AfterValidator(lambda path: path.removeprefix("./"))]
    line: int
    quote: str
    severity: Severity
    message: str
    rule: str | None = None


class Findings(Value):
    """A searcher's answer."""

    findings: tuple[Finding, ...]


class Ruling(Value):
    id: str
    keep: StrictBool
    reason: str
    unsettled: bool | None = None
    """The judge could neither confirm nor refute the claim."""
    introduced: bool | None = None
    """Whether the change brought the defect."""
    severity: Severity | None = None
    rule: str | None = None
    same_as: str | None = None
    """The id of another candidate that describes the same defect."""
    fixed: bool | None = None
    """Of a finding that an earlier run reported: the defect was real, and a push has fixed it."""
    path: str | None = None
    line: int | None = None
    """With `path`: where the defect is, if the candidate's quote is not there."""
    lesson: str | None = None
    """The id of the past dismissal for whose reason it is dropped."""

    @property
    def upholds(self) -> bool:
        """Whether the finding is kept. A claim that the judge cannot settle is kept too."""
        return self.keep or bool(self.unsettled)

    @field_validator(
        "unsettled", "introduced", "severity", "rule", "same_as", "fixed", "path", "line", "lesson", mode="wrap"
    )
    @classmethod
    def _none_if_invalid(cls, value: object, validate: Any) -> Any:
        """Ignore an invalid optional field. A user's program may use the same name for something else."""
        try:
            return validate(value)
        except ValidationError:
            return None


class Rulings(Value):
    """The judge's answer."""

    rulings: tuple[Ruling, ...]


class Lookup(Value):
    """Something that a subagent looked at, such as a call of Read, Grep or Glob."""

    tool: str
    arguments: str = "{}"
    """The arguments as JSON, with paths relative to the repository."""
    failed: bool = False
    digest: str = ""
    """A digest of the result."""


class CitedRule(Value):
    """The rule that a finding breaks, and where it is written."""

    name: str
    path: str
    line: Annotated[int, Field(ge=1)] = 1
    commit: CommitId | None = None
    """The commit that the rule was read from. None if it was read from disk, and then there is no link."""


class Waiver(Value):
    """Who set a finding aside, and why."""

    how: Literal["code", "comment"]
    """`code` for a `split-merge: ignore` in a file, `comment` for a dismissal on the pull request."""
    by: str | None = None
    """The login of the person who dismissed it. None for `code`."""
    reason: str = ""
    url: str | None = None
    """The comment that dismissed it."""


class Proof(Value):
    """A test that was written to show a finding, and what it printed when our code ran it."""

    path: RepoPath
    test: str
    output: str


class Fix(Value):
    """A checked fix for a finding. Its bytes are in the run's patch."""

    paths: tuple[RepoPath, ...]
    """The files that it changes, without its test."""
    summary: str
    checked_by: tuple[str, ...] = ()
    """The commands that passed with it. Empty if only the judge checked it."""


class Candidate(Value):
    """One defect: the searchers' claims, the judge's ruling, and any waiver, proof or fix."""

    id: str
    """The candidate's number within one run, such as `c3`."""
    key: Name | None = None
    """The name that the finding keeps from push to push, and that no other finding ever gets. Read it as `name`."""
    aliases: tuple[Name, ...] = ()
    """The names that earlier releases gave the finding. A dismissal may use one of them."""
    path: RepoPath | Literal[""]
    """Empty for a finding on the change as a whole, whose `line` is 1."""
    line: Annotated[int, Field(ge=1)]
    quote: str
    severity: Severity
    messages: tuple[str, ...]
    concerns: tuple[str, ...] = ()
    """The concerns of the searchers that reported the finding."""
    removed: bool = False
    """The quote is text that the change removed, and `line` counts in the base's version of the file."""
    head_line: Annotated[int, Field(ge=1)] | None = None
    """Where to point in the head's version: `line`, or for removed text the line in its place. None if deleted."""
    in_scope: bool = True
    """False under `scope: lines` for a defect that the change did not bring."""
    unplaced: bool = False
    """The quote is not in the file, so `line` is only what the searcher said."""
    also: tuple["Candidate", ...] = ()
    """The same defect at other places."""
    rules: tuple[CitedRule, ...] = ()
    carried: bool = False
    """No searcher reported the finding in this run. It comes from an earlier run, and its line is still there."""
    waived: bool = False
    waiver: Waiver | None = None
    waiver_refused: bool = False
    """The code has a `split-merge: ignore` for the finding that does not count."""
    waiver_refusal: WaiverRefusal | None = None
    judged: bool = False
    reason: str | None = None
    """The judge's reason."""
    unsettled: bool = False
    """The judge could neither confirm nor refute the claim, and so kept the finding."""
    lesson: str | None = None
    """The address of the past dismissal for whose reason the judge dropped the finding."""
    unreviewed: bool = False
    """The file is too large to review. Until the finding is dismissed the gate fails, whatever `fail-on` says."""
    reproduced: bool | None = None
    """Whether a test shows the defect. None if no test was asked for."""
    proof: Proof | None = None
    not_reproduced: str | None = None
    """Why no test shows the defect."""
    refuted: bool = False
    """The finding was dropped because a sound test passes on the head."""
    fixed: bool | None = None
    """Whether the run's patch has a checked fix for the finding. None if no fix was asked for."""
    fix: Fix | None = None
    not_fixed: str | None = None
    """Why there is no fix."""
    needs_decision: bool = False
    """There is no fix because a person has to choose the design."""

    @property
    def places(self) -> tuple["Candidate", ...]:
        return (self, *self.also)

    @property
    def name(self) -> str:
        """The name to dismiss the finding by. It is long, so that nobody can craft a line with a dismissed name."""
        return self.key or fingerprint([self.path, self.quote.strip(), self.removed, self.line])[:16]

    def waive(self, waiver: Waiver) -> Self:
        fields = {"waived": True, "waiver": waiver, "waiver_refused": False, "waiver_refusal": None}
        return self.model_copy(update=fields)

    def without_dismissal(self) -> Self:
        """Return the finding as if nobody had dismissed it. A waiver in the code stays."""
        if self.waiver and self.waiver.how == "comment":
            return self.model_copy(update={"waived": False, "waiver": None})
        return self

    def counts(self, min_severity: Severity) -> bool:
        """Whether a finding that the judge kept counts against the gate."""
        return self.in_scope and not self.waived and SEVERITIES.index(self.severity) >= SEVERITIES.index(min_severity)


class Funnel(Value):
    """How many claims the searchers made, and how many were left after each step."""

    raw: Count
    invented: Count
    """Findings that earlier releases dropped for want of a real quote. Today those go to the judge."""
    duplicates: Count
    candidates: Count
    kept: Count

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.raw != self.invented + self.duplicates + self.candidates:
            raise ValueError("raw is not the sum of invented, duplicates and candidates")
        return self

    @property
    def duplicate_rate(self) -> float:
        """The share of real findings that were duplicates of another finding."""
        return self.duplicates / (self.duplicates + self.candidates) if self.duplicates else 0


def findings_digest(findings: Iterable[Candidate]) -> str:
    parts = [
        (finding.path, finding.line, finding.quote, finding.severity, sorted(finding.messages)) for finding in findings
    ]
    return fingerprint(sorted(parts))
