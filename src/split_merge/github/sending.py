"""Sending a run's edits or findings as `deliver` asks: as suggestions, as a commit, or as a new pull request."""

from collections.abc import Collection
from functools import partial

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.commit import commit_to_pull_request
from split_merge.github.conversation import may_write
from split_merge.github.delivery import Published, Refusal, check_result, verified_changes
from split_merge.github.finding_remarks import FindingRemarks
from split_merge.github.migration import propose
from split_merge.github.review import InlineReview
from split_merge.github.target import Target
from split_merge.model.markup import prose
from split_merge.model.result import FullResult, Result
from split_merge.render.changelog import changelog
from split_merge.render.repair import commit_title


def send(client: GitHubClient, target: Target, full: FullResult) -> Published:
    """Deliver a run's work. If GitHub or our own checks refuse the work, return why as a note and a warning."""
    result = full.result
    if not _has_something_to_send(target, result):
        return Published()
    try:
        return _deliver(client, target, full)
    except Refusal as refusal:
        heading = _failure_heading(target, result)
        note = f"**{heading}**, because {refusal.markdown}.{_pointer_to_patch(result)}"
        return Published((note,), (f"{heading}, because {refusal}.",))
    except Fault as fault:
        return _describe_fault(target, result, fault)


def post_findings(
    client: GitHubClient, target: Target, number: int, full: FullResult, *, waiting: Collection[str] = ()
) -> Published:
    """Bring the threads of a review's findings up to date, apart from those of the findings named in `waiting`."""
    remarks = FindingRemarks(full, target.job.repository_url, may_commit=not target.trigger.fork)
    return InlineReview(client, number, target.trigger.head, target.task).of_findings(remarks, waiting=waiting)


def _has_something_to_send(target: Target, result: Result) -> bool:
    if target.deliver == "comment":
        return False
    if result.edited:
        return True
    # A run with nothing to say inline may still have threads to close.
    may_close_threads = not (result.error or result.unchecked)
    return target.deliver == "suggest" and (bool(result.findings) or may_close_threads)


def _deliver(client: GitHubClient, target: Target, full: FullResult) -> Published:
    number, head = target.trigger.pull_request, target.trigger.head
    check_result(full.result, head)
    if target.deliver == "suggest" and number is not None:
        if full.result.kind == "review":
            return post_findings(client, target, number, full)
        return InlineReview(client, number, head, target.task).of_edits(full)
    return _commit(client, target, full)


def _commit(client: GitHubClient, target: Target, full: FullResult) -> Published:
    """Commit to the pull request's branch or, if there is no pull request, open one."""
    trigger, result = target.trigger, full.result
    changes = verified_changes(full)
    if not changes:
        return Published()
    if dismissed := [finding.name for finding in result.findings if finding.fix and finding.waived]:
        raise Refusal("the check must first run again, to leave out the fix for a dismissed finding", dismissed)
    if trigger.commenter and not client.persist(partial(may_write, client, trigger.commenter)):
        raise Refusal("someone without write access started this run, with a comment", [trigger.commenter])

    if trigger.pull_request is None:
        return propose(client, trigger, target.stamp("final"), full, partial(_describe_proposal, target))
    if result.has_failures:
        raise Refusal("only a run without failures commits to a pull request")
    return commit_to_pull_request(
        client, trigger, trigger.pull_request, target.task, changes, len(result.renames), title=commit_title(result)
    )


def _describe_proposal(target: Target, full: FullResult, notes: tuple[str, ...]) -> str:
    return changelog(full, Published(notes).added_to(target.setting), target.stamp("final").room)


def _describe_fault(target: Target, result: Result, fault: Fault) -> Published:
    heading = _failure_heading(target, result)
    if fault.in_doubt:
        heading += " as far as is known"
    cure = ""
    if fault.denied:
        permission = "contents" if target.deliver == "commit" else "pull-requests"
        cure = f" {target.cure_for_denied_write(fault, permission)}"
    note = f"**{heading}:** {prose(str(fault))}.{cure}{_pointer_to_patch(result)}"
    return Published((note,), (f"{heading}: {fault}.{cure}",))


def _failure_heading(target: Target, result: Result) -> str:
    if target.deliver == "commit":
        return "Not committed"
    return "Not inline" if result.kind == "review" else "Not suggested"


def _pointer_to_patch(result: Result) -> str:
    if not result.edited:
        return ""
    return " The fixes are in the patch." if result.kind == "review" else " The edits are in the patch."
