"""One comment a task, updated in place."""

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
    """Leave pull request `number` with one comment for the task. False if that one is a newer run's.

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
        # Another run may have found none at the same moment. Both now see both, and settle it the same way.
        comments = _comments_of(client, number, stamp.task) or [created]

    newer = _newer(client, number, stamp, [comment for comment in comments if comment.body != body])
    oldest, *doubles = comments
    wanted = newer.body if newer else body
    if oldest.body != wanted:
        try:
            with writing():
                oldest.edit(wanted)
        except UnknownObjectException:
            raise Fault("the comment was deleted while it was being updated") from None
    for double in doubles:
        with suppress(UnknownObjectException):
            double.delete()
    return newer is None


def _memo_of(client: GitHubClient, comment: IssueComment) -> Memo:
    """Read the memo, unless someone else has edited the comment: writing it again would vouch for the edit."""
    if comment.body != client.last_written and edited_by_others(client, [Comment.model_validate(comment._rawData)]):
        return Memo(complete=False)
    return Memo.of(comment.body)


def _comments_of(client: GitHubClient, number: int, task: str) -> list[IssueComment]:
    stamped = ((Stamp.of(comment.body), comment) for comment in client.repository.get_issue(number).get_comments())
    return [comment for stamp, comment in stamped if stamp and stamp.task == task and client.is_us(comment.user)]


def _newer(client: GitHubClient, number: int, stamp: Stamp, comments: list[IssueComment]) -> IssueComment | None:
    """Return the comment of a run that `stamp`'s run may not write over, if there is such a comment."""
    stamped = [(comment, Stamp.of(comment.body)) for comment in comments]
    rivals = [(comment, theirs) for comment, theirs in stamped if theirs]
    # Between runs at one head it does not matter where the pull request is, which spares most writes a request.
    alike = all(theirs.head == stamp.head for _, theirs in rivals)
    current_head = stamp.head if alike else client.repository.get_pull(number).head.sha
    return next((comment for comment, theirs in reversed(rivals) if not stamp.replaces(theirs, current_head)), None)
