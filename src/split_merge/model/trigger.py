"""The GitHub event that started a run, reduced to what the run needs of it."""

import re
from dataclasses import dataclass, field

REPLAY = "replay"
"""In place of an event: the head is a past commit, and nothing later may be seen from it."""


@dataclass(frozen=True)
class Trigger:
    event: str
    head: str
    """The commit to work on."""
    base: str | None = None
    """What `head` is a change to: a commit, or `refs/heads/NAME`. None where the event describes no change."""
    pull_request: int | None = None
    branch: str | None = None
    """The pull request's own branch, else the branch that the event is on."""
    default_branch: str | None = None
    fork: bool = False
    dependabot: bool = False
    base_branch: str | None = None
    """The branch that a pull request is to be merged into."""
    commenter: str | None = None
    """Whose comment or review started the job, if one did."""
    comment: str = ""
    """What they wrote."""
    description: str | None = field(default=None, compare=False)
    """The pull request's title and description, if the event has them."""
    renovate: bool = False
    previous_head: str | None = field(default=None, compare=False)
    """The pull request's head before the push that started the job, if a push did."""

    @property
    def queued(self) -> bool:
        """The run is a merge queue's, or publishes for one."""
        follows = self.event == "workflow_run" and (self.branch or "").startswith("gh-readonly-queue/")
        return self.event == "merge_group" or (follows and self.pull_request is None)

    @property
    def conversation(self) -> int | None:
        """The pull request whose dismissals and labels count. A merge queue names it only in its branch."""
        in_branch = re.search(r"/pr-(\d+)-\w+$", self.branch or "")
        if self.queued and in_branch:
            return int(in_branch[1])
        return self.pull_request

    @property
    def proposed(self) -> bool:
        """The head has not been merged, so the task must come from the base."""
        return self.pull_request is not None or self.fork or self.event == "merge_group"

    @property
    def privileged(self) -> bool:
        """The job has the repository's secrets and cache, whoever wrote the head."""
        return self.event != "pull_request"
