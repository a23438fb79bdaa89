"""The record of a run: `result.json`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field, computed_field, field_validator, model_validator

from split_merge.model.errors import FATAL
from split_merge.model.files import Change, edits_digest
from split_merge.model.finding import Branch, Candidate, Funnel, findings_digest
from split_merge.model.old_records import records_from_memory
from split_merge.model.record import Records
from split_merge.model.repair import RepairRecord
from split_merge.model.report import Mode, Problem, Status
from split_merge.model.spelling import stored_commands
from split_merge.model.stored import StoredWork
from split_merge.model.task import STEPS, Role, Task
from split_merge.model.values import Amount, CommitId, Count, RepoPath, Sha256, Value, fingerprint

State = Literal["edited", "unchanged", "reviewed", "skipped", "failed"]
SkipReason = Literal[
    "binary",
    "symlink",
    "submodule",
    "lfs",
    "generated",
    "lock_file",
    "deleted",
    "limit",
    "sample",
    "filtered",
    "no_rule",
    "out_of_scope",
    "too_large",
]


class Tokens(Value):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0

    @classmethod
    def total(cls, counts: Iterable[Self]) -> Self:
        listed = list(counts)
        return cls(**{name: sum(getattr(count, name) for count in listed) for name in cls.model_fields})


class Attempt(Value):
    """One subagent's try at one bucket."""

    subagent_id: str
    role: Role = "editor"
    concern: str | None = None
    status: Status
    paths: tuple[RepoPath, ...]
    error: Problem | None = None
    notes: str | None = None
    started_seconds: Amount = 0
    """When the attempt started, counted from the start of its run."""
    elapsed_seconds: Amount = 0
    cost_usd: Amount | None = None
    tokens: Tokens | None = None
    model: str | None = None
    """The model that really answered, if the driver can say."""


class FileResult(Value):
    path: RepoPath
    state: State
    reason: str | None = None
    """The `ErrorKind` of a failed file, or the `SkipReason` of a skipped one."""
    message: str | None = None
    """Why it failed, or what its editor says that it changed."""
    cached: bool = False
    before_sha256: Sha256 | None = None
    sha256: Sha256 | None = None
    before_mode: Mode | None = None
    mode: Mode | None = None
    companion_of: RepoPath | None = None
    renamed_from: RepoPath | None = None
    part: tuple[str, ...] = ()
    """With `split-by`: the owners, packages or directories of the part that it lands in."""
    unit: RepoPath | None = None
    """Shared by the files that stand or fall together. None for a file that stands alone."""
    subagent_id: str | None = None
    """The last subagent that had the file."""
    hunks: tuple[tuple[int, int], ...] = ()
    """The head's lines that the selection's diff shows, for a file with an edit or a finding."""
    notes: tuple[str, ...] = ()
    """What the subagents who made its edit had to say, in this run or an earlier one."""
    by_before: bool = False
    """The task's `before` changed it. That much can be in the patch even if the file failed."""
    by_lead: bool = False
    """The lead changed it. That much can be in the patch even if the file failed."""
    by_command: bool = False
    """It is a lock file that `setup` or `fix` wrote to follow its manifest."""
    start_sha256: Sha256 | None = None
    """Its hash as `before` and the lead left it."""

    @property
    def changed(self) -> bool:
        """Whether the patch changes this file. A file's state is also `edited` if only its companion changed."""
        differs = (self.before_sha256, self.before_mode) != (self.sha256, self.mode)
        return differs and (self.state == "edited" or self.by_before or self.by_lead)

    @property
    def untouched(self) -> bool:
        """Whether no subagent has had the file, in this run or an earlier one."""
        return not (self.subagent_id or self.cached)


class CacheKeys(Value):
    """Where a unit's work is cached, and where its result is once the final pass has accepted it."""

    work: Sha256
    settled: Sha256


class TestRuns(Value):
    """The totals that `verify` printed, without the patch and with it."""

    before: str | None = None
    after: str


class Result(Value):
    """How a run ended. The verdict, the digest and the totals are computed, so they cannot disagree with the rest."""

    format: Literal[1] = 1
    config: Task
    head: CommitId | None = None
    base: CommitId | None = None
    """The merge base, if the selection was a change."""
    task_sha256: Sha256
    selection_sha256: Sha256
    shard: Annotated[str, Field(pattern=r"^[1-9]\d{0,2}/[1-9]\d{0,2}$")] | None = None
    error: Problem | None = None
    unchecked: str | None = None
    """Why nothing was looked at, under `forks: skip`."""
    notices: tuple[str, ...] = ()
    files: tuple[FileResult, ...] = ()
    subagents: tuple[Attempt, ...] = ()
    failed_subagents: tuple[str, ...] = ()
    findings: tuple[Candidate, ...] = ()
    rejected: tuple[Candidate, ...] = ()
    """The candidates that the judge did not keep."""
    review: Funnel | None = None
    branches: tuple[Branch, ...] = ()
    records: Records | None = None
    """What the next review of this change starts from. If None, the records of the previous review stay in force."""
    dropped_paths: Count = 0
    """How many paths the scoper named that it had not been offered."""
    cache_keys: dict[str, CacheKeys] = Field(default_factory=dict)
    """A shard's finished units by name, so that the merge can cache them."""
    drafts: dict[str, StoredWork] = Field(default_factory=dict)
    """The editors' own work by unit name, where a shard's patch does not show it: before `fix`, or rejected."""
    before: StoredWork | None = None
    """What `before` changed in a shard, whose own patch starts from that."""
    lead: StoredWork | None = None
    """What the lead changed, for `--resume` and for the merge of shards."""
    joint_paths: tuple[RepoPath, ...] = ()
    """The files that a joint repair changed, in this run or an earlier one."""
    diagnosis: str | None = None
    """What the last joint repair said, if the failure remained."""
    tests: TestRuns | None = None
    repair: RepairRecord | None = None
    wall_seconds: Amount = 0

    @model_validator(mode="before")
    @classmethod
    def _read_stored_memory(cls, data: object) -> object:
        """Convert the `memory` that releases before 1.3 stored in place of `records`."""
        if isinstance(data, dict) and data.get("memory"):
            return data | {"records": records_from_memory(data["memory"])}
        return data

    @field_validator("config", mode="before")
    @classmethod
    def _read_stored_commands(cls, config: object) -> object:
        """Read a stored list of words as one command, even if a task file may not spell the command that way."""
        if not isinstance(config, dict):
            return config
        commands = {key: stored_commands(value) for key, value in config.items() if key.replace("-", "_") in STEPS}
        return config | commands

    @computed_field  # type: ignore[prop-decorator]
    @property
    def task(self) -> str:
        return self.config.name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> str:
        return self.config.kind

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        if self.has_failures or self.failing_findings:
            return False
        return not ("edits" in self.config.fail_on and self.edited)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def digest(self) -> str:
        if self.config.kind == "review":
            return findings_digest(self.findings)
        return edits_digest((file.path, file.before_sha256, file.sha256, file.mode) for file in self.edited)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost_usd(self) -> float | None:
        """None when subagents ran and none could say what it cost."""
        costs = [attempt.cost_usd for attempt in self.subagents if attempt.cost_usd is not None]
        return round(sum(costs), 6) if costs or not self.subagents else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tokens(self) -> Tokens | None:
        counts = [attempt.tokens for attempt in self.subagents if attempt.tokens]
        return Tokens.total(counts) if counts else None

    @property
    def has_failures(self) -> bool:
        """Whether any work is undone, whatever `fail-on` says."""
        return bool(self.error or self.failed_subagents or self.in_state("failed"))

    @property
    def edited(self) -> list[FileResult]:
        """The files that the patch changes."""
        return [file for file in self.files if file.changed]

    @property
    def renames(self) -> dict[str, str]:
        """Each moved file's old path, by its new one."""
        return {file.path: file.renamed_from for file in self.edited if file.renamed_from}

    @property
    def blocking(self) -> list[Candidate]:
        """The open findings of `min-severity` or more. `fail-on` decides whether they fail the gate."""
        return [finding for finding in self.findings if finding.counts(self.config.min_severity)]

    @property
    def failing_findings(self) -> list[Candidate]:
        """The findings that fail the gate."""
        return [finding for finding in self.findings if self.fails_gate(finding)]

    def fails_gate(self, finding: Candidate) -> bool:
        # A file that was too large to review fails the gate whatever `fail-on` says.
        if finding.unreviewed:
            return not finding.waived
        if not finding.counts(self.config.min_severity):
            return False
        if "findings" in self.config.fail_on:
            return True
        # A finding that was never tested has not been cleared.
        return "reproduced" in self.config.fail_on and finding.reproduced is not False

    @property
    def exit_status(self) -> int:
        if self.error and self.error.kind == "cancelled":
            return 130
        if self.error and self.error.kind in FATAL:
            return 2
        return 0 if self.passed else 1

    def in_state(self, state: State) -> list[FileResult]:
        return [file for file in self.files if file.state == state]


def selection_digest(files: Iterable[FileResult]) -> str:
    """Hash the files that a run selected. The files of all the run's shards together give the same hash."""
    inputs = (file for file in files if not file.companion_of and not file.renamed_from)
    return fingerprint(sorted((file.path, file.before_sha256 or "") for file in inputs))


@dataclass(frozen=True)
class Override:
    """A label that someone with write access added, to let a failing pull request through."""

    label: str
    by: str


@dataclass(frozen=True)
class FullResult:
    """A result with the bytes behind it. The mappings are by path."""

    result: Result
    changes: Mapping[str, Change] = field(default_factory=dict)
    patches: Mapping[str, bytes] = field(default_factory=dict)
    """Each change as git writes it, from its `diff --git` line on, in the order of `changes.patch`."""
    reports: Mapping[str, str] = field(default_factory=dict)
    """What each attempt answered, by subagent id."""
    outputs: Mapping[str, str] = field(default_factory=dict)
    """What each attempt's program printed, by subagent id."""
    rejected_patch: bytes = b""
    """The last drafts of the files that failed, for a person to finish."""
    override: Override | None = None
    """Read only from GitHub. It is never stored in a result folder, so that no folder can claim an override."""

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    @property
    def exit_status(self) -> int:
        return 0 if self.override else self.result.exit_status
