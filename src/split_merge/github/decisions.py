"""What people have decided about a review's findings: their dismissals, and their replies in the threads.

Each job that gives a verdict reads them from GitHub, once. No dismissal in a result folder or a record is believed,
so deleting a comment takes its decision back.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from split_merge.github.conversation import OUR_MARKER, Comment, Conversation, Thread, edited_by_others
from split_merge.github.dismissals import Command, commands_in
from split_merge.model.finding import Candidate, Waiver
from split_merge.model.record import Records, Reply
from split_merge.model.result import Result
from split_merge.render.words import clipped

_REASON_LENGTH = 1000
_REPLY_LENGTH = 4000


@dataclass(frozen=True)
class Refused:
    """A dismissal that does not count."""

    by: str
    finding: str | None
    why: str


@dataclass(frozen=True)
class Decisions:
    dismissals: Mapping[str, Waiver] = field(default_factory=dict)
    """By the finding's name."""
    refused: Sequence[Refused] = ()
    replies: Sequence[Reply] = ()

    def applied_to(self, result: Result) -> Result:
        """Give the result's findings these dismissals, and no others."""
        findings = tuple(map(self.applied_to_finding, result.findings))
        records = result.records and self.applied_to_records(result.records)
        return result.model_copy(update={"findings": findings, "records": records})

    def applied_to_records(self, records: Records) -> Records:
        decided = []
        for record in records.findings:
            decided.append(record.model_copy(update={"finding": self.applied_to_finding(record.finding)}))
        return records.model_copy(update={"findings": tuple(decided)})

    def applied_to_finding(self, finding: Candidate) -> Candidate:
        finding = finding.without_dismissal()
        for name in (finding.name, *finding.aliases):
            if name in self.dismissals and not finding.waived:
                return finding.waive(self.dismissals[name])
        return finding

    def refusals_about(self, findings: Collection[Candidate]) -> list[Refused]:
        """Return the refused dismissals that the comment should explain: those of a finding that is not set aside.

        A dismissal with a name that is not among `findings` gets no answer, since it may be meant for another task.
        """
        names = {name for finding in findings if not finding.waived for name in (finding.name, *finding.aliases)}
        if not names:
            return []
        # A command that names no finding needs no answer once its author has given a command that counts.
        succeeded = {waiver.by for waiver in self.dismissals.values()}
        relevant = []
        for refused in self.refused:
            if refused.finding in names or (not refused.finding and refused.by not in succeeded):
                relevant.append(refused)
        return relevant


class _Post(NamedTuple):
    comment: Comment
    thread: Thread | None
    """None for a comment on the pull request itself."""


def read_decisions(conversation: Conversation, task: str, *, author_may_dismiss: bool) -> Decisions:
    """Read a task's dismissals and replies. It raises the client's errors, so call it through `persist`."""
    posts = [_Post(comment, None) for comment in conversation.comments if commands_in(comment.body)]
    posts += [_Post(reply, thread) for thread in conversation.threads(task) for reply in thread.replies]
    # Our own comments quote models and files, and may be posted with the token of a person who may write.
    posts = [post for post in posts if not post.comment.body.startswith(OUR_MARKER)]
    if not posts:
        return Decisions()

    involved = {post.comment for post in posts} | {post.thread.first for post in posts if post.thread}
    reader = _Reader(conversation, author_may_dismiss, edited_by_others(conversation.client, list(involved)))
    for comment, thread in sorted(posts, key=lambda post: post.comment.id):
        if comment.user:
            reader.read(comment, comment.user.login, thread)
    return Decisions(reader.dismissals, list(dict.fromkeys(reader.refused)), reader.replies)


class _Reader:
    def __init__(self, conversation: Conversation, author_may_dismiss: bool, tampered: set[int]) -> None:
        self._conversation = conversation
        self._author_may_dismiss = author_may_dismiss
        self._tampered = tampered
        self.dismissals: dict[str, Waiver] = {}
        self.refused: list[Refused] = []
        self.replies: list[Reply] = []

    def read(self, comment: Comment, by: str, thread: Thread | None) -> None:
        dismissed = [self._take_command(command, comment, by, thread) for command in commands_in(comment.body)]
        if thread and not any(dismissed) and self._goes_to_judge(comment, by, thread):
            may_end = not self._objection(comment, by, thread)
            self.replies.append(Reply(thread.finding, comment.id, by, clipped(comment.body, _REPLY_LENGTH), may_end))

    def _take_command(self, command: Command, comment: Comment, by: str, thread: Thread | None) -> bool:
        """Accept or refuse one dismissal, and say whether it counts."""
        name = command.name or (thread.finding if thread else None)
        if not command.given:
            why = "the command must begin a line or a sentence, and not be shown as an example"
        elif not name:
            why = "it names no finding"
        elif not command.reason:
            why = "it gives no reason"
        else:
            why = self._objection(comment, by, None if command.name else thread)
        if why or not name:
            self.refused.append(Refused(by, name, why))
            return False
        reason = clipped(command.reason, _REASON_LENGTH)
        self.dismissals.setdefault(name, Waiver(how="comment", by=by, reason=reason, url=comment.html_url))
        return True

    def _goes_to_judge(self, comment: Comment, by: str, thread: Thread) -> bool:
        """Whether a reply goes to the judge. Passers-by must not spend the budget, and two bots could talk for ever."""
        if by.endswith("[bot]") or self._was_tampered_with(comment, thread):
            return False
        if comment.body.lstrip().startswith("/split-merge fix"):
            return False
        return self._is_author(by) or self._conversation.may_write(by)

    def _objection(self, comment: Comment, by: str, thread: Thread | None) -> str:
        """Say why this comment may not end a finding. Empty if it may."""
        if not self._author_may_dismiss and self._is_author(by):
            return "with `waivers: reviewers`, the pull request's author may not dismiss"
        if self._was_tampered_with(comment, thread):
            return "someone other than its author edited the comment, or the finding above it"
        return "" if self._conversation.may_write(by) else "that takes write access"

    def _is_author(self, login: str) -> bool:
        author = self._conversation.pull.user
        return author is not None and author.login == login

    def _was_tampered_with(self, comment: Comment, thread: Thread | None) -> bool:
        return comment.id in self._tampered or (thread is not None and thread.first.id in self._tampered)


def author_may_write(conversation: Conversation) -> bool:
    """Whether only people with write access can have pushed the pull request's commits."""
    pull = conversation.pull
    if not pull.from_fork:
        return True
    # Anyone can open a pull request from another's fork, and the fork's owner can still push to it.
    people = (pull.user, pull.head.repo.owner if pull.head.repo else None)
    return all(person is not None and conversation.may_write(person.login) for person in people)
