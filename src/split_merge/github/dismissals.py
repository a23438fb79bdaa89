"""`/split-merge dismiss`: the findings that people with write access have set aside in comments."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, partial

from split_merge.github.client import GitHubClient
from split_merge.github.conversation import (
    Comment,
    edited_by_others,
    issue_comments,
    may_write,
    review_comments,
    threads_of,
)
from split_merge.model.finding import Waiver

_COMMAND = re.compile(r"(?im)^[ \t]*/split-merge[ \t]+dismiss\b:?")
_NAME = re.compile(r"`?([0-9a-f]{16})\b`?[:,]?")


@dataclass(frozen=True)
class _Request:
    comment: Comment
    by: str
    name: str | None
    reason: str
    thread: Comment | None
    """The first comment of the thread that gave the name."""


@dataclass(frozen=True)
class Dismissals:
    accepted: dict[str, Waiver]
    """By the finding's name."""
    refused: list[tuple[str, str]]
    """Who asked in vain, and our own words for why."""


def read_dismissals(
    client: GitHubClient, number: int, task: str, names: Collection[str] | None, barred: str | None
) -> Dismissals:
    """Read them afresh from the comments, so that deleting one takes it back. `barred` is a login that may not."""
    inline = review_comments(client, number)
    threads = {thread.first.id: thread for thread in threads_of(client, task, inline)}
    requests = [request for comment in issue_comments(client, number) for request in _requests(comment)]
    for comment in inline:
        if thread := threads.get(comment.in_reply_to_id or 0):
            requests += _requests(comment, thread.key, thread.first)
    if names is not None:
        # Any other name is another task's, or a fixed finding's.
        requests = [request for request in requests if request.name is None or request.name in names]
    tampered = edited_by_others(client, [c for request in requests for c in (request.comment, request.thread) if c])
    is_writer = cache(partial(may_write, client))

    accepted: dict[str, Waiver] = {}
    refused: list[tuple[_Request, str]] = []
    for request in requests:
        if why := _objection(request, tampered, barred, is_writer):
            refused.append((request, why))
        elif request.name:
            waiver = Waiver(how="comment", by=request.by, reason=request.reason, url=request.comment.html_url)
            accepted.setdefault(request.name, waiver)
    # A command without a name needs no answer once its author has got one right.
    succeeded = {waiver.by for waiver in accepted.values()}
    unanswered = (
        (request.by, why)
        for request, why in refused
        if (request.name not in accepted if request.name else request.by not in succeeded)
    )
    return Dismissals(accepted, list(dict.fromkeys(unanswered)))


def _requests(comment: Comment, key: str | None = None, thread: Comment | None = None) -> Iterator[_Request]:
    # Our own comments quote models and files, and may be posted with the token of a person who may write.
    if not comment.user or comment.body.startswith("<!-- split-merge "):
        return
    for words in map(str.strip, _COMMAND.split(comment.body)[1:]):
        if named := _NAME.match(words):
            yield _Request(comment, comment.user.login, named[1], words[named.end() :].strip(), None)
        else:
            yield _Request(comment, comment.user.login, key, words, thread)


def _objection(request: _Request, tampered: set[int], barred: str | None, is_writer: Callable[[str], bool]) -> str:
    if not _COMMAND.match(request.comment.body.lstrip()):
        return "the comment must begin with the command"
    if not request.name:
        return "it names no finding"
    if not request.reason:
        return "it gives no reason"
    if request.by == barred:
        return "with `waivers: reviewers`, the pull request's author may not dismiss"
    if request.comment.id in tampered or (request.thread and request.thread.id in tampered):
        return "someone other than its author edited the comment, or the finding above it"
    return "" if is_writer(request.by) else "that takes write access"
