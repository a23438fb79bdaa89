"""Acting on a command in a comment through the run that the task's comment reports.

A run that a comment starts cannot change a pull request's required check, and cannot use its cache. Running the pull
request's own run again does both.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.comment import memos
from split_merge.github.conversation import may_write
from split_merge.github.ledger import Ledger
from split_merge.github.stamp import Memo, Stamp
from split_merge.model.errors import SplitMergeError
from split_merge.model.trigger import Trigger

_POLLS, _POLL_SECONDS = 24, 5


def last_run(client: GitHubClient, trigger: Trigger, task: str) -> int:
    """The id of the workflow run that holds the task's result for the pull request's head."""
    finished = ("final", "queue")
    runs = {stamp.task: memo.run for stamp, memo in _reports(client, trigger) if stamp.stage in finished and memo.run}
    if task not in runs:
        others = f" These have one: {', '.join(sorted(runs))}." if runs else ""
        raise SplitMergeError(
            f"The task {task} has no finished run on {trigger.head[:7]}. Wait for its comment, then ask again.{others}"
        )
    return runs[task]


def rerun_reviews(client: GitHubClient, trigger: Trigger) -> Iterator[str]:
    """Run again each run that has findings, so that it reads the dismissals. Yields lines for the log."""
    runs = _runs_to_repeat(client, trigger)
    if not runs:
        yield "No comment by this token's owner has open findings for the head commit, so nothing was run again."
    try:
        if trigger.commenter and not client.persist(partial(may_write, client, trigger.commenter)):
            yield f"{trigger.commenter} has no write access, so nothing was run again."
            return
        for run in runs:
            yield _rerun(client, run, trigger)
    except Fault as fault:
        cure = fault.cure("actions: write")
        if trigger.fork and trigger.event != "issue_comment":
            cure = "A thread of a fork's pull request gives only a read-only token."
        raise SplitMergeError(f"Cannot run the check again: {fault}. {cure} Meanwhile, re-run it by hand.") from None


def _reports(client: GitHubClient, trigger: Trigger) -> list[tuple[Stamp, Memo]]:
    if (number := trigger.pull_request) is None:
        raise SplitMergeError(f"This {trigger.event} event is about no pull request, so there is no run to look up.")
    try:
        found = client.persist(lambda: memos(client, number))
    except Fault as fault:
        raise SplitMergeError(f"Cannot read the comments: {fault}. {fault.cure('pull-requests: read')}") from None
    return [(stamp, memo) for stamp, memo in found if stamp.head == trigger.head]


def _runs_to_repeat(client: GitHubClient, trigger: Trigger) -> list[int]:
    """The runs that have open findings. If the comment names only findings that are known, just the runs with those.

    A comment that was edited or deleted may have dismissed any finding, so then dismissed ones count too.
    """
    if trigger.comment_changed:
        return sorted({memo.run for _, memo in _reports(client, trigger) if memo.run and _may_have_findings(memo)})
    reports = [(memo, (Ledger.unpack(memo.ledger) or Ledger()).findings) for _, memo in _reports(client, trigger)]
    named = set(re.findall(r"\b[0-9a-f]{16}\b", trigger.comment))
    if named and named <= {name for _, names in reports for name in names}:
        reports = [(memo, names) for memo, names in reports if named & names.keys()]
    return sorted({memo.run for memo, _ in reports if memo.findings and memo.run})


def _may_have_findings(memo: Memo) -> bool:
    """Open or dismissed. A review by an earlier release has no ledger to tell."""
    ledger = Ledger.unpack(memo.ledger)
    return bool(memo.findings or (ledger.findings if ledger else memo.memory))


def _rerun(client: GitHubClient, run: int, trigger: Trigger) -> str:
    def look() -> dict[str, Any]:
        return client.persist(lambda: client.repository.get_workflow_run(run).raw_data)

    # A run that is under way may have read the comments a moment too soon, and cannot be run again until it ends.
    for _ in range(_POLLS):
        if (about := look())["status"] == "completed":
            break
        client.pace.sleep(_POLL_SECONDS)
    else:
        return f"Run {run} is still at work, and reads the dismissals when it ends."
    if run not in _runs_to_repeat(client, trigger):
        return f"Run {run} has no open findings any more, so it was left as it is."
    # Not the event's head. After a push, the old commit's run could cancel the new one's.
    if about["head_sha"] != client.persist(lambda: client.repository.get_pull(trigger.conversation or 0).head.sha):
        return f"Run {run} is not of the pull request's head, so it was left as it is."
    # A dismissal that is taken back concerns a job that passed, even if another job of the run failed.
    jobs = "rerun" if about["conclusion"] == "success" or trigger.comment_changed else "rerun-failed-jobs"
    url = f"{client.repository.url}/actions/runs/{run}/{jobs}"
    try:
        client.once(lambda: client.github.requester.requestJsonAndCheck("POST", url))
    except Fault as fault:
        # Each dismissal has a job of its own, and GitHub answers the slower ones as if they lacked the permission.
        now = look()
        if "already running" not in str(fault) and all(now.get(k) == about.get(k) for k in ("status", "run_attempt")):
            raise
        return f"Run {run} has just been started again, and reads this dismissal too."
    return f"Started run {run} again."
