"""What a run would do: the output of `plan`."""

from split_merge.model.values import Value


class PlannedBucket(Value):
    subagent_id: str
    paths: tuple[str, ...]
    weight: int
    concern: str | None = None


class LeftOut(Value):
    path: str
    reason: str | None
    message: str | None = None


class PlannedRule(Value):
    path: str
    applies_to: str
    """Its globs or its directory, in words. Empty if its own tool would not apply it unasked."""
    severity: str | None
    files: tuple[str, ...]
    """The selected files that it governs."""
    bytes: int = 0
    """What it adds to each request about one of those files."""
    unread_links: tuple[str, ...] = ()
    """The files that it links to, and that no subagent is shown."""


class Places(Value):
    """How often `find` names a file."""

    path: str
    count: int
    part: str | None = None


class Preview(Value):
    task: str
    buckets: tuple[PlannedBucket, ...]
    """What would be started, heaviest first. Cached files are in none."""
    skipped: tuple[LeftOut, ...]
    failed: tuple[LeftOut, ...]
    """Files that would fail without an attempt."""
    cached: tuple[str, ...]
    cost_usd: float | None
    cost_basis: str
    budget_usd: float
    notices: tuple[str, ...]
    matrix: dict[str, list[str]] | None
    before: tuple[str, ...] = ()
    """The files that `before` changes."""
    places: tuple[Places, ...] | None = None
    """With `find`, all that is left to do, beyond `limit` too."""
    rules: tuple[PlannedRule, ...] = ()
    ungoverned: tuple[str, ...] = ()
    """The selected files that no rule governs, if the task has rules."""
