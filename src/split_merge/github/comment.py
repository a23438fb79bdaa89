"""Keeping one comment for each task on a pull request, and updating it in place."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress

from github import UnknownObjectException
from github.IssueComment import IssueComment

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.conversation import Comment, edited_by_others
from split_merge.github.memo import Memo
from split_merge.github.stamp import Stamp


def write_comment(
    client: GitHubClient,
    number: int,
    stamp: Stamp,
    compose: Callable[[Memo], str],
    writing: Callable[[], AbstractContextManager[object]] = nullcontext,
    *,
    create: bool = True,
) -> bool:
    """Leave pull request `number` with one comment for the task. Return False if a newer run has written it.

    It is safe to repeat. `compose` gives all that follows the stamp, from the memo that the comment has now. `writing`
    is entered around each write, and may raise to prevent it. Without `create`, only a comment that exists is updated.
    """
    comments = _comments_of(client, number, stamp.task)
    if not (comments or create):
        return True
    body = stamp.on(compose(_memo_of(client, comments[0]) if comments else Memo()))
    client.last_written = body
    if not comments:
        with writing():
            created = client.repository.get_issue(number).create_comment(body)
        client.login = created.user.login
        # Another run may have created a comment at the same moment. Both runs now see both, and keep the oldest.
        comments = _comments_of(client, number, stamp.task) or [created]

    newer = _newer(client, number, stamp, [comment for comment in comments if comment.body != body])
    oldest, *duplicates = comments
    wanted = newer.body if newer else body
    if oldest.body != wanted:
        try:
            with writing():
                oldest.edit(wanted)
        except UnknownObjectException:
            raise Fault("the comment was deleted while it was being updated") from None
    for duplicate in duplicates:
        with suppress(UnknownObjectException):
            duplicate.delete()
    return newer is None


def _memo_of(client: GitHubClient, comment: IssueComment) -> Memo:
    """Read the memo, unless someone else has edited the comment: writing it again would vouch for the edit."""
    if comment.body != client.last_written and edited_by_others(client, [Comment.model_validate(comment._rawData)]):
        return Memo(complete=False)
    return Memo.of(comment.body)


def _comments_of(client: GitHubClient, number: int, task: str) -> list[IssueComment]:
    found = []
    for comment in client.repository.get_issue(number).get_comments():
        stamp = Stamp.of(comment.body)
        if stamp and stamp.task == task and client.is_us(comment.user):
            found.append(comment)
    return found


def _newer(client: GitHubClient, number: int, stamp: Stamp, comments: list[IssueComment]) -> IssueComment | None:
    """Return the comment of a run that `stamp`'s run may not write over, if there is such a comment."""
    rivals: list[tuple[IssueComment, Stamp]] = []
    for comment in comments:
        if theirs := Stamp.of(comment.body):
            rivals.append((comment, theirs))
    # If all the runs are of one commit, the pull request's head does not matter. That saves most writes a request.
    same_commit = all(theirs.head == stamp.head for _, theirs in rivals)
    current_head = stamp.head if same_commit else client.repository.get_pull(number).head.sha
    for comment, theirs in reversed(rivals):
        if not stamp.replaces(theirs, current_head):
            return comment
    return None
