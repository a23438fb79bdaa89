"""Writing a result into the task's comment: the changelog, and the memo that the next run reads."""

from dataclasses import replace
from functools import partial

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.comment import write_comment
from split_merge.github.delivery import Published
from split_merge.github.memo import Memo
from split_merge.github.stamp import Stamp
from split_merge.github.target import Target
from split_merge.model.result import FullResult
from split_merge.render.changelog import changelog


def write_result(
    client: GitHubClient, target: Target, number: int, stamp: Stamp, full: FullResult, notes: Published
) -> tuple[str, ...]:
    """Write the task's comment on pull request `number`, and return warnings about whatever went wrong."""
    result = full.result
    compose = partial(_compose, target, stamp, full, notes)
    # A run that had nothing to check only updates a comment that exists already.
    has_news = bool(result.files or result.unchecked or not result.passed)
    try:
        written = client.persist(lambda: write_comment(client, number, stamp, compose, create=has_news))
    except Fault as fault:
        return (_describe_fault(target, fault),)
    if not written:
        return ("The comment is a newer run's, so it was left as it is.",)
    return ()


def _compose(target: Target, stamp: Stamp, full: FullResult, notes: Published, earlier: Memo) -> str:
    memo = _updated_memo(target, stamp, full, earlier)
    marker = memo.marker
    setting = replace(notes.added_to(target.setting), spent_usd=memo.spent_usd, ongoing=stamp.stage == "settled")
    return changelog(full, setting, stamp.room - len(marker)) + marker


def _updated_memo(target: Target, stamp: Stamp, full: FullResult, earlier: Memo) -> Memo:
    run, trigger = target.job.source_run_id, target.trigger
    if stamp.stage == "settled":
        # The run is not over, and its last result will have the whole bill.
        return earlier.with_outcome(full, run)
    if trigger.queued:
        # The merge queue's findings are about another commit than the pull request's head.
        return earlier.with_bill(full, run)
    memo = earlier.with_bill(full, run).with_outcome(full, run)
    if trigger.fork and trigger.event in ("workflow_run", "issue_comment"):
        # The fork's own workflow may have made this result, so the next run must not rely on its rulings.
        return memo.without_rulings()
    return memo


def _describe_fault(target: Target, fault: Fault) -> str:
    if not fault.denied:
        return f"The comment may not have been written: {fault}. The verdict stands."
    why = "No valid token" if fault.status == 401 else "No write permission"
    cure = target.cure_for_denied_write(fault, "pull-requests")
    return f"{why}, so no comment: {fault}. The verdict stands. {cure}"
