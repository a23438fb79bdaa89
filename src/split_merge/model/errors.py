"""What can go wrong, by name."""

from typing import Literal

ErrorKind = Literal[
    "driver_failed",
    "timeout",
    "invalid_report",
    "id_mismatch",
    "out_of_bucket",
    "unreported_edit",
    "phantom_edit",
    "sha_mismatch",
    "not_read",
    "out_of_scope",
    "damaged_file",
    "secret_in_edit",
    "check_failed",
    "rate_limited",
    "auth",
    "unfinished",
    "too_large",
    "protected_path",
    "budget",
    "verify_failed",
    "baseline_failed",
    "checkout_modified",
    "cancelled",
    "required_skipped",
    "setup_failed",
    "bad_shard",
    "system",
    "not_started",
    "max_turns",
    "refused",
    "bad_command",
    "account",
    "unknown_model",
    "import_failed",
    "bad_task",
    "unplaced_finding",
    "bad_request",
]

FATAL: tuple[ErrorKind, ...] = (
    "auth",
    "account",
    "unknown_model",
    "bad_request",
    "bad_command",
    "setup_failed",
    "system",
    "not_started",
)
"""With one of these the run cannot be done: it stops at once, and exits 2."""

LIMITS: tuple[ErrorKind, ...] = ("budget", "max_turns", "timeout")
"""With one of these an attempt was stopped half way, and its edits are kept as a draft."""

OUTAGES: tuple[ErrorKind, ...] = ("rate_limited", "cancelled", *FATAL)
"""These too leave a draft. They are not the bucket's fault, so they cost it no retry."""


class SplitMergeError(Exception):
    """The work cannot be done. The message gives the cause and the cure, and is shown without a traceback."""


class MergeConflict(SplitMergeError):
    """Two subagents own or edited one file, or an edit is not the one that was verified."""


class RunnerError(SplitMergeError):
    """An attempt failed; `kind` says how."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(kind, message)
        self.kind: ErrorKind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message
