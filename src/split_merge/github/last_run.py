"""Acting on a command in a comment through the run that the task's comment reports.

A run that a comment starts cannot change a pull request's required check, and cannot use its cache. Running the pull
request's own run again does both.
"""

from collections.abc import Iterator
from functools import partial

from split_merge.github.client import Client, Fault
from split_merge.github.comment import memos
from split_merge.github.conversation import may_write
from split_merge.github.stamp import Memo, Stamp
from split_merge.model.errors import SplitMergeError
from split_merge.model.trigger import Trigger

_POLLS, _POLL_SECONDS = 24, 5


def last_run(client: Client, trigger: Trigger, task: str) -> int:
    """The id of the workflow run that holds the task's result for the pull request's head."""
    for stamp, memo in _reports(client, trigger):
        if stamp.task == task and stamp.stage == "final" and memo.run:
            return memo.run
    raise SplitMergeError(
        f"The task {task} has no finished run on {trigger.head[:7]}. Wait for its comment, then ask again."
    )


def rerun_reviews(client: Client, trigger: Trigger) -> Iterator[str]:
    """Run again each failed run that has findings, so that it reads the dismissals. Yields lines for the log."""
    runs = sorted({memo.run for _, memo in _reports(client, trigger) if memo.findings and memo.run})
    if not runs:
        yield "No comment by this token's owner has open findings for the head commit, so nothing was run again."
    try:
        if trigger.commenter and not client.persist(partial(may_write, client, trigger.commenter)):
            yield f"{trigger.commenter} has no write access, so nothing was run again."
            return
        for run in runs:
            yield _rerun(client, run, trigger.head)
    except Fault as fault:
        cure = fault.cure("actions: write")
        if trigger.fork and trigger.event != "issue_comment":
            cure = "A thread of a fork's pull request gives only a read-only token."
        raise SplitMergeError(f"Cannot run the check again: {fault}. {cure} Meanwhile, re-run it by hand.") from None


def _reports(client: Client, trigger: Trigger) -> list[tuple[Stamp, Memo]]:
    if (number := trigger.pull_request) is None:
        raise SplitMergeError(f"This {trigger.event} event is about no pull request, so there is no run to look up.")
    try:
        found = client.persist(lambda: memos(client, number))
    except Fault as fault:
        raise SplitMergeError(f"Cannot read the comments: {fault}. {fault.cure('pull-requests: read')}") from None
    return [(stamp, memo) for stamp, memo in found if stamp.head == trigger.head]


def _rerun(client: Client, run: int, head: str) -> str:
    # A run that is under way may have read the comments a moment too soon, and cannot be run again until it ends.
    for _ in range(_POLLS):
        about = client.persist(lambda: client.repository.get_workflow_run(run).raw_data)
        if about["status"] == "completed":
            break
        client.pace.sleep(_POLL_SECONDS)
    else:
        return f"Run {run} is still at work, and reads the dismissals when it ends."
    if about["head_sha"] != head or about["conclusion"] == "success":
        return f"Run {run} is no failed check of this commit, so it was left as it is."
    url = f"{client.repository.url}/actions/runs/{run}/rerun-failed-jobs"
    client.once(lambda: client.github.requester.requestJsonAndCheck("POST", url))
    return f"Started the failed jobs of run {run} again."
