"""The parts of GitHub's event payloads that a run depends on."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from split_merge.model.values import CommitId, Value

# No ref holds these, and a name without them cannot pass for a refspec or a revision expression.
RefName = Annotated[str, Field(pattern=r"^[^\x00-\x20\x7f~^:?*\[\\]+$")]


class User(Value):
    login: str


class Repository(Value):
    id: int
    owner: User | None = None
    pushed_at: datetime | None = None


class Label(Value):
    name: str

    def is_named(self, name: str) -> bool:
        return self.name.casefold() == name.casefold()


class Tip(Value):
    sha: CommitId
    ref: RefName
    repo: Repository | None
    """None once a fork has been deleted."""


class PullRequest(Value):
    number: Annotated[int, Field(ge=1)]
    head: Tip
    base: Tip
    user: User | None = None
    labels: tuple[Label, ...] = ()
    title: str | None = None
    body: str | None = None

    @property
    def description(self) -> str | None:
        """The title and the description as one text, if the payload has them."""
        if not self.title:
            return self.title
        return f"{self.title}\n\n{self.body or ''}".strip()

    @property
    def from_fork(self) -> bool:
        return not (self.head.repo and self.base.repo and self.head.repo.id == self.base.repo.id)


class Home(Value):
    default_branch: RefName | None = None


class Words(Value):
    user: User | None = None
    body: str | None = None


class Payload(Value):
    repository: Home = Field(default_factory=Home)
    comment: Words | None = None
    review: Words | None = None


class PullRequestPayload(Payload):
    pull_request: PullRequest
    before: CommitId | None = None


class Issue(Value):
    number: Annotated[int, Field(ge=1)]
    pull_request: dict[str, object] | None = None


class CommentPayload(Payload):
    issue: Issue


class WorkflowRun(Value):
    event: str
    head_sha: CommitId
    head_branch: RefName | None
    repository: Repository
    head_repository: Repository | None
    pull_requests: tuple[PullRequest, ...] = ()

    @property
    def from_fork(self) -> bool:
        return not (self.head_repository and self.head_repository.id == self.repository.id)


class WorkflowRunPayload(Payload):
    workflow_run: WorkflowRun


class MergeGroup(Value):
    head_sha: CommitId
    base_sha: CommitId
    head_ref: RefName


class MergeGroupPayload(Payload):
    merge_group: MergeGroup


class HeadCommit(Value):
    id: CommitId


class PushPayload(Payload):
    ref: RefName
    before: CommitId
    after: CommitId
    head_commit: HeadCommit | None = None
