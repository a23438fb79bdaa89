"""What each kind of failure means and what to do about it, and why files are skipped.

A cure must be able to help with the task at hand, so some cures depend on the task's kind and driver. Backticks are the
only markup in these texts.
"""

import re
from typing import NamedTuple

from split_merge.model.task import KEYS, Task

MERGE_FIRST = "If you change the task, that has to be merged first: it is read from the base branch."

REJECTED_PATCH = "The last drafts of these files are in `rejected.patch` in the result folder, for you to finish."


class Advice(NamedTuple):
    meaning: str
    cure: str

    @property
    def changes_task(self) -> bool:
        """Whether the cure names one of the task's keys."""
        return any(word in KEYS for word in re.findall(r"`([\w-]+)", self.cure))


_RAW_REPORT = "Read its report under `runs/` in the result folder"
_NEEDS_OTHER_FILE = "If the task needs that file, add it to `companions` or set `atomic`."

ADVICE = {
    "driver_failed": Advice("The subagent's program failed", "Fix what its message names, then run again."),
    "timeout": Advice("The subagent ran out of time", "Run again to go on from its draft, or raise `timeout`."),
    "invalid_report": Advice("The subagent gave no valid report", f"{_RAW_REPORT}, or try another `model`."),
    "id_mismatch": Advice(
        "The report came under another subagent's id", "Have the program answer with the `subagent_id` it was given."
    ),
    "out_of_bucket": Advice(
        "The subagent touched a file that it does not own",
        _NEEDS_OTHER_FILE,
    ),
    "unreported_edit": Advice(
        "The subagent changed a file without reporting it", "Run again. If it recurs, try a stronger `model`."
    ),
    "phantom_edit": Advice(
        "The subagent reported an edit that it did not make", "Run again. If it recurs, try a stronger `model`."
    ),
    "sha_mismatch": Advice(
        "The reported hash is not that of the file", "Have the program hash each file after its last write."
    ),
    "not_read": Advice(
        "The model answered for a file that it never read", "Lower `bucket-files`, or raise `max-turns`."
    ),
    "out_of_scope": Advice(
        "The edit altered lines or files that the task does not cover",
        "Narrow `prompt`. To allow other lines, set `scope: files`. To allow other files, widen `include`.",
    ),
    "damaged_file": Advice(
        "The edit emptied a file, put a placeholder for its code, or changed its encoding, line endings or mode",
        "If the task is meant to, set `allow-damage` as the message shows. If not, do these files by hand.",
    ),
    "secret_in_edit": Advice(
        "The edit held a secret and was discarded", "Find out how the subagent reached the secret, and rotate it."
    ),
    "check_failed": Advice(
        "The check rejected the edits",
        "Fix these errors by hand, or change the task so that the edits avoid them.",
    ),
    "rate_limited": Advice("The provider kept limiting the rate", "Run again later, or lower `workers`."),
    "auth": Advice(
        "There is no model key that works",
        "Set the key that the message names. If it is set, check it and the account's balance.",
    ),
    "unfinished": Advice(
        "Work was left undone", "Fix what its message names, make `prompt` more exact, or do these files by hand."
    ),
    "too_large": Advice("The input is too large", "Add the file to `exclude`, or split it."),
    "protected_path": Advice(
        "Subagents may not edit this path",
        "Edit it by hand, and keep it out of the task with `exclude` or `companions`.",
    ),
    "budget": Advice("The budget ran out", "Run again to go on from what is in the cache, or raise `budget`."),
    "verify_failed": Advice(
        "A check of the whole patch failed with these edits",
        "Fix what its message names. If it names errors in the code, more `retries` allow more repairs.",
    ),
    "baseline_failed": Advice(
        "A command fails, with the subagents' edits and without them",
        "First see that the command is not mistyped. If the task is to make it pass, as in an upgrade, raise `retries` "
        "or select more files. If not, fix what it names first.",
    ),
    "checkout_modified": Advice(
        "Files changed outside the workspaces",
        "If that was you, run again. If not, keep the task's commands to their own directory.",
    ),
    "cancelled": Advice("The run was cancelled", "Run again: what is in the cache costs nothing."),
    "required_skipped": Advice(
        "A required file could not be checked", "Check it by hand, and take it out of `require` if it may be skipped."
    ),
    "setup_failed": Advice("The workspace could not be set up", "Make `setup` succeed in a fresh clone."),
    "bad_shard": Advice(
        "The shards do not add up to one run", "Run every shard again, on the same commit and with the same task."
    ),
    "max_turns": Advice("The subagent ran out of turns", "Run again to go on from its draft, or raise `max-turns`."),
    "refused": Advice("The model refused the work", "Reword `prompt`, try another `model`, or do these files by hand."),
    "bad_command": Advice(
        "One of the task's commands cannot work", "Do what the message says, or correct the `command` that it names."
    ),
    "account": Advice("The provider will not serve this account now", "Lift the limit that it names, or wait for it."),
    "unknown_model": Advice("The provider does not offer this model", "Correct `model`, here or in the agent file."),
    "bad_request": Advice(
        "The provider rejects every request", "Fix what its message names, or try another `model` or base URL."
    ),
    "import_failed": Advice("A file that it imports was not finished", "Fix that file first, then run again."),
    "bad_task": Advice("The task does not load", "Correct what the message names."),
    "unplaced_finding": Advice(
        "A file with an open finding is no longer text", "Make the file text again, or delete it."
    ),
    "flaky": Advice(
        "A command failed and then passed on the same commit",
        "Nothing was repaired. Fix the flaky test, or run the job again.",
    ),
    "base_broken": Advice(
        "The base branch fails too",
        "Fix the base first, then rebase. To repair the base itself, check it out and run with --all.",
    ),
    "not_repaired": Advice(
        "The failure could not be repaired",
        "Fix it by hand. To try again, raise `retries` or `budget`, or use a stronger `model`.",
    ),
    "github_failed": Advice("GitHub could not be read", "Run the check again."),
    "not_tested": Advice(
        "A finding could not be put to the test",
        "See that `reproduce` runs one test file after `setup`, with no network. Or fix the finding, or dismiss it.",
    ),
    "not_started": Advice("The run could not start", "Fix what its message names, then run again."),
    "system": Advice(
        "The machine could not do the work", "Fix what its message names, or check disk space and memory."
    ),
}
_CURES_FOR_REVIEW = {
    # A review keeps no draft, so a second run would stop at the same place.
    "timeout": "Raise `timeout`, or lower `bucket-files`.",
    "max_turns": "Raise `max-turns`, or lower `bucket-files`.",
    "unfinished": "Fix what its message names, or run again.",
    "refused": "Reword `prompt`, try another `model`, or add these files to `exclude`.",
}
_CURES_FOR_PROGRAM = {
    # The subagent is the task's own `command`. It may have no model, and may give the same answer every time.
    "timeout": "Raise `timeout`, or lower `bucket-files`.",
    "invalid_report": f"{_RAW_REPORT}, and fix your program.",
    "out_of_bucket": f"Have your program write only its own files, which `{{files}}` gives it. {_NEEDS_OTHER_FILE}",
    "unreported_edit": f"{_RAW_REPORT}. Your program must list every edit.",
    "phantom_edit": f"{_RAW_REPORT}. Your program must list only the files that it changed.",
    "out_of_scope": "Have your program keep to the changed lines, or set `scope: files` to allow it.",
    "unfinished": "Fix what its message names, or do these files by hand.",
}
_CURES_FOR_CODEMOD = {
    # The `command` driver is told nothing of a failed check, so it cannot repair one.
    "verify_failed": "Fix what its message names, or change the `command` so that its edits pass.",
    "baseline_failed": "Fix what it names first. If the edits are meant to make it pass, select more files.",
}
_UNKNOWN = Advice("The work was not done", "Read `result.json` in the result folder.")

SKIP_REASONS = {
    "binary": "binary",
    "symlink": "symbolic link",
    "submodule": "submodule",
    "lfs": "Git LFS pointer",
    "generated": "generated",
    "lock_file": "lock file",
    "deleted": "deleted",
    "limit": "past the task's limit",
    "sample": "not in the sample",
    "filtered": "changed by a git filter, so the checkout's bytes are not the stored ones",
    "too_large": "too large to review",
    "no_rule": "no rule governs it",
    "out_of_scope": "left out by the scoper",
}


def advice(kind: str | None, task: Task) -> Advice:
    """Explain a failure of this task. `kind` comes from a result folder, so it may be any text at all."""
    if not kind or kind not in ADVICE:
        return _UNKNOWN
    cures: dict[str, str] = {}
    if task.kind == "review":
        cures |= _CURES_FOR_REVIEW
    if task.runs_program:
        cures |= _CURES_FOR_PROGRAM
    if task.driver == "command":
        cures |= _CURES_FOR_CODEMOD
    general = ADVICE[kind]
    return Advice(general.meaning, cures.get(kind, general.cure))
