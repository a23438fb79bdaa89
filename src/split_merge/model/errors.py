"""The kinds of failure, how each is handled, and the exceptions that carry them."""

from typing import Literal, NamedTuple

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
    "flaky",
    "base_broken",
    "not_repaired",
    "github_failed",
    "not_tested",
]


class Handling(NamedTuple):
    """What an error of one kind does to an attempt and to the run."""

    fatal: bool = False
    """The run cannot be done: it stops at once, and exits 2."""
    interrupts: bool = False
    """The attempt was stopped half way, so the next attempt can continue its draft."""
    costs_retry: bool = True
    keeps_draft: bool = True
    """False if the draft has lost content that a repair would need. The next attempt then starts from the original."""


_HANDLING: dict[ErrorKind, Handling] = {
    **dict.fromkeys(
        ("auth", "account", "unknown_model", "bad_request", "bad_command", "setup_failed", "system", "not_started"),
        Handling(fatal=True, interrupts=True, costs_retry=False),
    ),
    **dict.fromkeys(("rate_limited", "cancelled"), Handling(interrupts=True, costs_retry=False)),
    **dict.fromkeys(("budget", "max_turns", "timeout"), Handling(interrupts=True)),
    **dict.fromkeys(("damaged_file", "out_of_scope", "not_read"), Handling(keeps_draft=False)),
}
FATAL = tuple(kind for kind in _HANDLING if _HANDLING[kind].fatal)
HARMLESS_TO_EDITS: tuple[ErrorKind, ...] = (
    "budget",
    "verify_failed",
    "required_skipped",
    "unfinished",
    "too_large",
    "protected_path",
)
"""These errors of a whole run leave work undone. Any other error also leaves in doubt the work that was done."""


def handling(kind: ErrorKind) -> Handling:
    return _HANDLING.get(kind, Handling())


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
