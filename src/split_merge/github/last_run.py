"""Finds a task's last workflow run on a pull request, to run it again or to take its fixes when someone comments.

A workflow run that a comment starts can neither change the pull request's required check nor use its cache. So the
pull request's own run is started again, which can do both.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.conversation import Conversation
from split_merge.github.decisions import read_decisions
from split_merge.github.memo import Memo
from split_merge.model.errors import SplitMergeError
from split_merge.model.record import CAN_BLOCK, replies_digest
from split_merge.model.trigger import Trigger
from split_merge.model.values import Value

_PAUSES = (5,) * 6 + (30,) * 49
"""The seconds between looks at a run that is under way: 25 minutes in all."""


class _Run(Value):
    id: int
    workflow_id: int
    head_sha: str
    status: str | None
    conclusion: str | None
    run_attempt: int = 1


def last_run(client: GitHubClient, trigger: Trigger, task: str) -> int:
    """Return the id of the workflow run that holds the task's result for the pull request's head."""
    conversation = _conversation(client, trigger)
    try:
        comments = client.persist(lambda: conversation.task_comments)
    except Fault as fault:
        raise SplitMergeError(f"Cannot read the comments: {fault}. {fault.cure('pull-requests: read')}") from None
    runs = {
        name: memo.run
        for name, (stamp, memo) in comments.items()
        if stamp.head == trigger.head and stamp.stage in ("final", "queue") and memo.run
    }
    if task not in runs:
        others = f" These have one: {', '.join(sorted(runs))}." if runs else ""
        raise SplitMergeError(
            f"The task {task} has no finished run on {trigger.head[:7]}. Wait for its comment, then ask again.{others}"
        )
    return runs[task]


def rerun_reviews(client: GitHubClient, trigger: Trigger) -> Iterator[str]:
    """Run again each review that has not yet seen the pull request's dismissals and replies. Yields lines for the log.

    All the comments are compared with the records, whichever comment started the job. So our own answers cause no loop,
    and one job serves any number of comments.
    """
    try:
        runs = _wait_for_reviews(_conversation(client, trigger))
        # The comments are read anew, since the reviews may have written theirs during the wait.
        conversation = _conversation(client, trigger)
        outdated = client.persist(partial(_outdated_reviews, conversation, trigger.commenter))
        memos_by_run: dict[int, list[Memo]] = {}
        for memo in outdated:
            run = _run_at_head(client, memo, runs)
            if run is not None:
                memos_by_run.setdefault(run, []).append(memo)
        if not memos_by_run:
            yield "Every review by this token's owner is up to date with the comments, so nothing was run again."
        for run in sorted(memos_by_run):
            only_failed_jobs = all(memo.run == run and memo.failed for memo in memos_by_run[run])
            yield _rerun(client, conversation.number, run, only_failed_jobs)
    except Fault as fault:
        if fault.denied and trigger.fork and trigger.event == "pull_request_review_comment":
            yield "A thread of a fork's pull request gives only a read-only token, so nothing was run again."
            return
        cure = fault.cure("actions: write")
        raise SplitMergeError(f"Cannot run the check again: {fault}. {cure} Meanwhile, re-run it by hand.") from None


def _conversation(client: GitHubClient, trigger: Trigger) -> Conversation:
    if trigger.pull_request is None:
        raise SplitMergeError(f"This {trigger.event} event is about no pull request, so there is no run to look up.")
    return Conversation(client, trigger.pull_request)


def _wait_for_reviews(conversation: Conversation) -> list[_Run]:
    """Wait until no review is at work on the head, since a review reads the comments only when it starts.

    Returns the head's runs of the workflows that have reviewed this pull request.
    """
    client = conversation.client
    comments = client.persist(lambda: conversation.task_comments)
    review_runs = [memo.run for _, memo in comments.values() if memo.findings and memo.run]
    workflows = {_look_up(client, run).workflow_id for run in review_runs}
    if not workflows:
        return []
    query = {"head_sha": client.persist(lambda: conversation.pull.head.sha), "per_page": 100}

    def list_runs() -> list[_Run]:
        _, answer = client.github.requester.requestJsonAndCheck("GET", f"{client.repository.url}/actions/runs", query)
        runs = map(_Run.model_validate, answer["workflow_runs"])
        return [run for run in runs if run.workflow_id in workflows and run.id != client.job.run_id]

    for pause in _PAUSES:
        runs = client.persist(list_runs)
        if all(run.status == "completed" for run in runs):
            return runs
        client.pace.sleep(pause)
    raise SplitMergeError("The review is still at work, and may have missed this comment. Re-run it when it has ended.")


def _run_at_head(client: GitHubClient, memo: Memo, runs: Sequence[_Run]) -> int | None:
    """Return the run that the comment reports, or else the head's run, which could not write the comment."""
    if any(run.id == memo.run for run in runs):
        return memo.run
    workflow = _look_up(client, memo.run).workflow_id
    return max((run.id for run in runs if run.workflow_id == workflow), default=None)


def _outdated_reviews(conversation: Conversation, commenter: str | None) -> list[Memo]:
    reviews = {task: memo for task, (_, memo) in conversation.task_comments.items() if memo.run and memo.findings}
    return [memo for task, memo in reviews.items() if _has_news(conversation, task, memo, commenter)]


def _has_news(conversation: Conversation, task: str, memo: Memo, commenter: str | None) -> bool:
    """Whether the dismissals or the replies differ from those that the task's records were made with."""
    decisions = read_decisions(conversation, task, author_may_dismiss=memo.author_may_dismiss)
    if not memo.complete and commenter is not None and conversation.may_write(commenter):
        return True  # The records may lack the very finding that the comment is about.
    still_open = []
    for record in memo.findings:
        if record.status not in CAN_BLOCK:
            continue
        finding = decisions.applied_to_finding(record.finding)
        if finding.waiver != record.finding.waiver:
            return True
        replies = [reply for reply in decisions.replies if reply.finding == record.name]
        if not finding.waived and replies_digest(replies) != record.heard:
            return True
        if record.status == "open":
            still_open.append(finding)
    # The task's comment is to tell someone with write access why their dismissal does not count.
    refused = {refusal.by for refusal in decisions.refusals_about(still_open)}
    return commenter is not None and commenter in refused and conversation.may_write(commenter)


def _look_up(client: GitHubClient, run: int) -> _Run:
    return client.persist(lambda: _Run.model_validate(client.repository.get_workflow_run(run).raw_data))


def _rerun(client: GitHubClient, number: int, run: int, only_failed_jobs: bool) -> str:
    before = _look_up(client, run)
    # After a push, the old commit's run could cancel the new one's.
    if before.head_sha != client.persist(lambda: client.repository.get_pull(number).head.sha):
        return f"Run {run} is not of the pull request's head, so it was left as it is."
    jobs = "rerun-failed-jobs" if only_failed_jobs and before.conclusion != "success" else "rerun"
    url = f"{client.repository.url}/actions/runs/{run}/{jobs}"
    try:
        client.once(lambda: client.github.requester.requestJsonAndCheck("POST", url))
    except Fault:
        # When two jobs ask at once, GitHub answers the slower one as if it lacked the permission.
        now = _look_up(client, run)
        if now.status == "completed" and now.run_attempt == before.run_attempt:
            raise
        return f"Run {run} has just been started again, and reads this comment too."
    return f"Started run {run} again."
