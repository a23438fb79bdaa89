"""From the event that started a job to the commit that it is about.

Every job loads this module, so PyGithub, which is slow to import, is loaded only by the events that need the API.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from pydantic import ValidationError

from split_merge.github import payloads
from split_merge.github.job import Job
from split_merge.github.payloads import PullRequest, WorkflowRun
from split_merge.model.errors import SplitMergeError
from split_merge.model.trigger import Trigger
from split_merge.model.values import first_problem

if TYPE_CHECKING:
    from split_merge.github.client import GitHubClient

DEPENDABOT = "dependabot[bot]"
RENOVATE = "renovate[bot]"
T = TypeVar("T")


def read_trigger(job: Job) -> Trigger:
    cure = "The runner writes it; outside one, give a whole payload or unset GITHUB_EVENT_NAME."
    try:
        payload = job.event_path.read_bytes()
    except OSError as error:
        raise SplitMergeError(f"Cannot read the event at {job.event_path}: {error.strerror}. {cure}") from None
    try:
        common = payloads.Payload.model_validate_json(payload)
        default_branch = common.repository.default_branch
        trigger = _trigger(job, payload, default_branch)
    except ValidationError as error:
        problem = first_problem(error)
        raise SplitMergeError(f"The {job.event_name} event at {job.event_path} is broken: {problem}. {cure}") from None

    if comment := common.comment or common.review:
        commenter = comment.user.login if comment.user else job.actor
        trigger = replace(trigger, commenter=commenter, comment=comment.body or "")
    if job.event_name == "issue_comment":
        _require_writer(job, trigger.commenter or job.actor)
    return replace(
        trigger,
        default_branch=default_branch or trigger.default_branch,
        dependabot=trigger.dependabot or job.actor == DEPENDABOT,
    )


def _require_writer(job: Job, login: str) -> None:
    """Anyone can comment, and the job that a comment starts has the repository's secrets and a token that writes."""
    from split_merge.github.conversation import may_write

    if not _ask(job, "the commenter", lambda client: may_write(client, login)):
        raise SplitMergeError(f"{login} has no write access to this repository, so their comment starts nothing.")


def _trigger(job: Job, payload: bytes, default_branch: str | None) -> Trigger:
    match job.event_name:
        case "pull_request" | "pull_request_target" | "pull_request_review" | "pull_request_review_comment":
            event = payloads.PullRequestPayload.model_validate_json(payload)
            return replace(_of_pull_request(job, event.pull_request), previous_head=event.before)
        case "issue_comment":
            return _of_comment(job, payloads.CommentPayload.model_validate_json(payload).issue)
        case "workflow_run":
            return _of_run(job, payloads.WorkflowRunPayload.model_validate_json(payload).workflow_run, default_branch)
        case "merge_group":
            group = payloads.MergeGroupPayload.model_validate_json(payload).merge_group
            return Trigger(job.event_name, group.head_sha, group.base_sha, branch=_branch(group.head_ref))
        case "push":
            return _of_push(payloads.PushPayload.model_validate_json(payload), default_branch)
        case _:
            return _of_ref(job)


def _of_pull_request(job: Job, pull: PullRequest) -> Trigger:
    author = pull.user.login if pull.user else None
    return Trigger(
        job.event_name,
        pull.head.sha,
        pull.base.sha,
        pull_request=pull.number,
        branch=pull.head.ref,
        fork=pull.from_fork,
        dependabot=author == DEPENDABOT,
        # A Renovate that you host yourself has an account of your choosing, so its branch tells more than its name.
        renovate=pull.head.ref.startswith("renovate/") or author == RENOVATE,
        base_branch=pull.base.ref,
        description=pull.description,
    )


def _of_comment(job: Job, issue: payloads.Issue) -> Trigger:
    if issue.pull_request is None:
        return _of_ref(job)
    answer = _ask(job, "the pull request", lambda client: client.repository.get_pull(issue.number).raw_data)
    return _of_pull_request(job, PullRequest.model_validate(answer))


def _of_run(job: Job, run: WorkflowRun, default_branch: str | None) -> Trigger:
    proposed = run.from_fork or run.event.startswith("pull_request")
    # The payload lists no pull request of a fork's, but does list those that other repositories have from this branch.
    pulls = _at_head_of(run, run.pull_requests)
    if proposed and not pulls:
        pulls = _at_head_of(run, _open_pulls(job, run))
    if pulls:
        pull = min(pulls, key=lambda pull: (pull.base.ref != default_branch, pull.number))
        return replace(_of_pull_request(job, pull), fork=pull.from_fork or run.from_fork)
    if proposed:
        return Trigger(job.event_name, run.head_sha, _ref(default_branch), fork=run.from_fork)
    return Trigger(job.event_name, run.head_sha, branch=run.head_branch)


def _at_head_of(run: WorkflowRun, pulls: tuple[PullRequest, ...]) -> list[PullRequest]:
    ours = (pull for pull in pulls if pull.base.repo and pull.base.repo.id == run.repository.id)
    return [pull for pull in ours if pull.head.sha == run.head_sha]


def _open_pulls(job: Job, run: WorkflowRun) -> tuple[PullRequest, ...]:
    if not (run.head_repository and run.head_repository.owner and run.head_branch):
        return ()
    head = f"{run.head_repository.owner.login}:{run.head_branch}"
    found = _ask(
        job,
        "the pull request",
        lambda client: [pull.raw_data for pull in client.repository.get_pulls(head=head).get_page(0)],
    )
    return tuple(PullRequest.model_validate(pull) for pull in found)


def _of_push(push: payloads.PushPayload, default_branch: str | None) -> Trigger:
    if _is_null(push.after):
        raise SplitMergeError(
            f"This push deleted {push.ref}, so there is nothing to run on. "
            "Skip such pushes with `if: ${{ !github.event.deleted }}`."
        )
    # For an annotated tag, `after` is the tag and not its commit.
    head = push.head_commit.id if push.head_commit else push.after
    is_new_branch = _is_null(push.before)
    base = _ref(default_branch) if is_new_branch else push.before
    return Trigger("push", head, base, branch=_branch(push.ref))


def _of_ref(job: Job) -> Trigger:
    try:
        head = payloads.HeadCommit(id=job.sha).id
    except ValidationError:
        raise SplitMergeError(f"GITHUB_SHA is {job.sha!r}; set it to the full id of the commit to run on.") from None
    branch = _branch(job.ref)
    # A schedule always runs on the default branch, and its payload need not name the repository.
    return Trigger(job.event_name, head, branch=branch, default_branch=branch if job.event_name == "schedule" else None)


def _ask(job: Job, subject: str, question: "Callable[[GitHubClient], T]") -> T:
    from split_merge.github.client import Fault, GitHubClient

    failure = f"Cannot look up {subject} of this {job.event_name} event"
    if not job.token:
        raise SplitMergeError(f"{failure} without a token. Give the job a GITHUB_TOKEN with `pull-requests: read`.")
    try:
        with GitHubClient(job) as client:
            return client.persist(lambda: question(client))
    except Fault as fault:
        cure = fault.cure("pull-requests: read") or "Run the job again."
        raise SplitMergeError(f"{failure}: {fault}. {cure}") from None


def _is_null(commit: str) -> bool:
    return not commit.strip("0")


def _branch(ref: str) -> str | None:
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None


def _ref(default_branch: str | None) -> str:
    if default_branch is None:
        raise SplitMergeError("The event has no repository.default_branch to compare with. Give a whole payload.")
    return f"refs/heads/{default_branch}"
