"""What people have written on a pull request, and who among them may write to the repository."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from github import UnknownObjectException

from split_merge.github.client import GitHubClient
from split_merge.github.memo import Memo
from split_merge.github.payloads import PullRequest, User
from split_merge.github.stamp import Stamp
from split_merge.model.values import Value

OUR_MARKER = "<!-- split-merge "
"""How every comment of ours begins, so that no workflow takes ours for a person's."""

_EDITORS = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { author { login } editor { login } } } }"
_NODES_AT_ONCE = 100
_REMARK = re.compile(r"<!-- split-merge task=(\S+) remark=(\w+)(?: state=(\S+))? -->\s*")
_PART_OF_FIX = "fix-"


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
    start_line: int | None = None
    side: str | None = None


class Thread(Value):
    """A review thread that one of our tasks began."""

    first: Comment
    key: str
    state: str | None
    text: str
    replies: tuple[Comment, ...] = ()

    @property
    def is_part_of_fix(self) -> bool:
        """Whether the thread holds a suggestion for a finding's fix, and not the finding itself."""
        return is_part_of_fix(self.state)

    @property
    def finding(self) -> str:
        """The name of the finding that the thread is about."""
        if self.state and self.is_part_of_fix:
            return self.state.removeprefix(_PART_OF_FIX)
        return self.key


class TaskComment(NamedTuple):
    """The hidden parts of a task's comment."""

    stamp: Stamp
    memo: Memo


def part_of_fix(finding: str) -> str:
    """The state of a thread that suggests a part of the fix for `finding`."""
    return _PART_OF_FIX + finding


def is_part_of_fix(state: str | None) -> bool:
    return (state or "").startswith(_PART_OF_FIX)


def thread_marker(task: str, key: str, state: str | None) -> str:
    state_field = f" state={state}" if state else ""
    return f"{OUR_MARKER}task={task} remark={key}{state_field} -->\n\n"


class Conversation:
    """One reading of a pull request. Each thing is asked of GitHub once, when it is first needed."""

    def __init__(self, client: GitHubClient, number: int, pull: PullRequest | None = None) -> None:
        self.client = client
        self.number = number
        self._pull = pull
        self._writers: dict[str, bool] = {}

    @property
    def pull(self) -> PullRequest:
        if self._pull is None:
            self._pull = PullRequest.model_validate(self.client.repository.get_pull(self.number).raw_data)
        return self._pull

    @cached_property
    def comments(self) -> list[Comment]:
        return self.client.list_all(f"issues/{self.number}/comments", Comment)

    @cached_property
    def task_comments(self) -> dict[str, TaskComment]:
        """The comment of each task, by the task's name. The memo of a comment that someone else has edited is empty."""
        ours: list[tuple[Stamp, Comment]] = []
        for comment in self.comments:
            stamp = Stamp.of(comment.body)
            if stamp and self.client.is_us(comment.user):
                ours.append((stamp, comment))
        tampered = edited_by_others(self.client, [comment for _, comment in ours])
        found: dict[str, TaskComment] = {}
        for stamp, comment in ours:
            memo = Memo(complete=False) if comment.id in tampered else Memo.of(comment.body)
            found.setdefault(stamp.task, TaskComment(stamp, memo))
        return found

    def memo(self, task: str) -> Memo:
        return self.task_comments[task].memo if task in self.task_comments else Memo()

    def threads(self, task: str) -> list[Thread]:
        found = []
        for comment in self._review_comments:
            marker = _REMARK.match(comment.body)
            if marker and marker[1] == task and self.client.is_us(comment.user):
                replies = tuple(other for other in self._review_comments if other.in_reply_to_id == comment.id)
                text = comment.body[marker.end() :]
                found.append(Thread(first=comment, key=marker[2], state=marker[3], text=text, replies=replies))
        return found

    def may_write(self, login: str) -> bool:
        if login not in self._writers:
            self._writers[login] = may_write(self.client, login)
        return self._writers[login]

    @cached_property
    def _review_comments(self) -> list[Comment]:
        return self.client.list_all(f"pulls/{self.number}/comments", Comment)


def may_write(client: GitHubClient, login: str) -> bool:
    """Whether someone has write access. `author_association` does not tell, as a member may have only read access."""
    try:
        return client.repository.get_collaborator_permission(login) in ("admin", "write")
    except UnknownObjectException:
        return False


def edited_by_others(client: GitHubClient, comments: Sequence[Comment]) -> set[int]:
    """Return the ids of the comments last edited by someone other than their author, as any writer may do."""
    edited = [comment for comment in comments if comment.updated_at != comment.created_at]
    found = set()
    for start in range(0, len(edited), _NODES_AT_ONCE):
        batch = edited[start : start + _NODES_AT_ONCE]
        nodes = client.graphql(_EDITORS, ids=[comment.node_id for comment in batch])["nodes"]
        for comment, node in zip(batch, nodes, strict=True):
            if node["editor"] not in (None, node["author"]):
                found.add(comment.id)
    return found
