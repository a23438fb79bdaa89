"""What people have written on a pull request, and who among them may write to the repository."""

import re
from collections.abc import Sequence
from datetime import datetime

from github import UnknownObjectException

from split_merge.github.client import GitHubClient
from split_merge.github.payloads import User
from split_merge.model.values import Value

_EDITORS = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { author { login } editor { login } } } }"
_NODES_AT_ONCE = 100
_REMARK = re.compile(r"<!-- split-merge task=(\S+) remark=(\w+)(?: state=(\S+))? -->\s*")


class Comment(Value):
    """A comment on the pull request itself, or one in a review thread."""

    id: int
    node_id: str = ""
    user: User | None = None
    """None for a deleted account."""
    body: str = ""
    html_url: str | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    in_reply_to_id: int | None = None
    path: str | None = None
    line: int | None = None
    """None once a push has changed the line."""


class Thread(Value):
    """A review thread that one of our tasks began."""

    first: Comment
    key: str
    state: str | None
    text: str


def thread_marker(task: str, key: str, state: str | None) -> str:
    return f"<!-- split-merge task={task} remark={key}{f' state={state}' if state else ''} -->\n\n"


def issue_comments(client: GitHubClient, number: int) -> list[Comment]:
    return client.list_all(f"issues/{number}/comments", Comment)


def review_comments(client: GitHubClient, number: int) -> list[Comment]:
    return client.list_all(f"pulls/{number}/comments", Comment)


def threads_of(client: GitHubClient, task: str, comments: Sequence[Comment]) -> list[Thread]:
    return [
        Thread(first=comment, key=marker[2], state=marker[3], text=comment.body[marker.end() :])
        for comment in comments
        if (marker := _REMARK.match(comment.body)) and marker[1] == task and client.is_us(comment.user)
    ]


def may_write(client: GitHubClient, login: str) -> bool:
    """Ask GitHub. A comment's `author_association` does not tell: a member or a collaborator may have read access."""
    try:
        return client.repository.get_collaborator_permission(login) in ("admin", "write")
    except UnknownObjectException:
        return False


def edited_by_others(client: GitHubClient, comments: Sequence[Comment]) -> set[int]:
    """The ids of the comments whose words are not their author's. Anyone with write access can edit any comment."""
    edited = [comment for comment in comments if comment.updated_at != comment.created_at]
    found = set()
    for start in range(0, len(edited), _NODES_AT_ONCE):
        batch = edited[start : start + _NODES_AT_ONCE]
        nodes = client.graphql(_EDITORS, ids=[comment.node_id for comment in batch])["nodes"]
        found |= {c.id for c, node in zip(batch, nodes, strict=True) if node["editor"] not in (None, node["author"])}
    return found
