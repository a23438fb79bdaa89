"""The override label, with which someone with write access lets a failing pull request through."""

from datetime import datetime

from split_merge.github.client import GitHubClient
from split_merge.github.conversation import Conversation
from split_merge.github.delivery import Refusal
from split_merge.github.payloads import Label, User
from split_merge.model.result import Override
from split_merge.model.values import Value


class _IssueEvent(Value):
    event: str
    actor: User | None = None
    label: Label | None = None
    created_at: datetime


def find_override(client: GitHubClient, number: int, label: str) -> Override | None:
    """Return who overrode the gate, or None if the label is not set. Raises `Refusal` if the label does not count."""
    # The labels are not taken from the event's payload, since a re-run repeats the payload however old it is.
    conversation = Conversation(client, number)
    pull = conversation.pull
    if not any(other.is_named(label) for other in pull.labels):
        return None
    events = client.list_all(f"issues/{number}/events", _IssueEvent)
    added = [event for event in events if event.event == "labeled" and event.label and event.label.is_named(label)]
    by = added[-1].actor if added else None
    if by is None:
        raise Refusal("GitHub does not say who added it")
    if not conversation.may_write(by.login):
        raise Refusal("it was added by someone without write access", [by.login])
    # Whoever can push to a branch of this repository could have added the label too. A fork's owner could not.
    pushed = pull.head.repo.pushed_at if pull.from_fork and pull.head.repo else None
    if pushed and pushed >= added[-1].created_at:
        raise Refusal("the fork has been pushed to since. Look at what is new, then add the label again")
    return Override(label, by.login)
