"""Reading what people have said on a pull request, and applying their dismissals and their override to a result."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from split_merge.github.client import Fault, GitHubClient, Pace
from split_merge.github.conversation import Conversation
from split_merge.github.decisions import Decisions, author_may_write, read_decisions
from split_merge.github.delivery import Published, Refusal
from split_merge.github.lessons import read_lessons
from split_merge.github.override import find_override
from split_merge.github.target import Target
from split_merge.github.terms import Policy
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import code
from split_merge.model.record import Discussion, Lesson
from split_merge.model.report import Problem
from split_merge.model.result import FullResult, Result

_REFUSALS_SHOWN = 5


class PullRequestReader:
    """Reads a job's pull request, and never writes. The dismissals are read once, so a job has one verdict."""

    def __init__(self, target: Target, policy: Policy, pace: Pace) -> None:
        self._target = target
        self._policy = policy
        self._pace = pace
        self._number = target.trigger.conversation if target.job.token else None
        """None if there is no pull request, or no token to read it with."""
        self._decisions: Decisions | None = None
        """None until the dismissals and replies have been read."""

    def read_discussion(self, *, keeps_records: bool = True) -> Discussion:
        """Read all that a review needs from the pull request.

        Raises `SplitMergeError` if GitHub cannot be read, since a review without its records could pass wrongly. If the
        task keeps no records, only dismissals can be missed, so the review may go on with a token that may not read.
        """
        if self._number is None:
            return Discussion()
        with self._client() as client:
            try:
                return client.persist(partial(self._discussion_in, Conversation(client, self._number)))
            except Fault as fault:
                if fault.denied and not keeps_records:
                    self._decisions = Decisions()
                    return Discussion()
                raise SplitMergeError(_cannot_read_comments(fault)) from None

    def read_lessons(self) -> tuple[list[Lesson], str | None]:
        """Return why findings were dismissed on recently merged pull requests, and a warning if that cannot be read."""
        if self._number is None:
            return [], None
        try:
            with self._client() as client:
                return client.persist(partial(read_lessons, client, self._target.task)), None
        except Fault as fault:
            warning = f"The judge is not told of earlier dismissals, as they cannot be read: {fault}."
            return [], f"{warning} {fault.cure('pull-requests: read')}".rstrip()

    def is_overridden(self) -> bool:
        """Whether the override label counts as the run starts. `decide` asks again, and reports any fault."""
        label = self._policy.override_label
        if self._number and label:
            with suppress(Fault, Refusal), self._client() as client:
                return client.once(partial(find_override, client, self._number, label)) is not None
        return False

    def decide(self, full: FullResult) -> tuple[FullResult, Published]:
        """Apply the dismissals and the override that GitHub confirms, and no others. Also return notes about them."""
        full = self._without_claimed_decisions(full)
        if self._number is None or full.result.shard:
            return full, Published()
        with self._client() as client:
            result, dismissal_notes = self._with_dismissals(Conversation(client, self._number), full.result)
            full, override_notes = self._with_override(client, self._number, replace(full, result=result))
        return full, dismissal_notes.then(override_notes)

    def _client(self) -> GitHubClient:
        return GitHubClient(self._target.job, self._pace)

    def _discussion_in(self, conversation: Conversation) -> Discussion:
        description = conversation.pull.description
        self._decisions = self._read_decisions(conversation)
        return Discussion(
            records=conversation.memo(self._target.task).records,
            dismissed=frozenset(self._decisions.dismissals),
            replies=self._decisions.replies,
            description=description,
            author_may_write=not self._target.trigger.dependabot and author_may_write(conversation),
        )

    def _read_decisions(self, conversation: Conversation) -> Decisions:
        return read_decisions(conversation, self._target.task, author_may_dismiss=self._policy.author_may_dismiss)

    def _without_claimed_decisions(self, full: FullResult) -> FullResult:
        """Remove a result's own dismissals, override and policy. Anyone can write those into a result folder."""
        policy = {"override_label": self._policy.override_label, "waivers": self._policy.waivers}
        result = full.result.model_copy(update={"config": full.result.config.model_copy(update=policy)})
        return replace(full, result=Decisions().applied_to(result), override=None)

    def _with_dismissals(self, conversation: Conversation, result: Result) -> tuple[Result, Published]:
        has_records = result.records and result.records.findings
        if not (result.findings or has_records):
            return result, Published()
        if self._decisions is None:
            try:
                self._decisions = conversation.client.persist(partial(self._read_decisions, conversation))
            except Fault as fault:
                if fault.denied and result.config.deliver == "none":
                    return result, Published(warnings=(_cannot_read_comments(fault),))
                problem = result.error or Problem(kind="github_failed", message=_cannot_read_comments(fault))
                return result.model_copy(update={"error": problem}), Published()

        result = self._decisions.applied_to(result)
        notes = [
            f"**The dismissal by {code(refused.by)} does not count:** {refused.why}."
            for refused in self._decisions.refusals_about(result.findings)
        ]
        return result, Published(tuple(dict.fromkeys(notes))[-_REFUSALS_SHOWN:])

    def _with_override(self, client: GitHubClient, number: int, full: FullResult) -> tuple[FullResult, Published]:
        label = self._policy.override_label
        if not label or full.passed:
            return full, Published()
        try:
            override = client.persist(partial(find_override, client, number, label))
        except Refusal as refusal:
            return full, Published((f"**The label {code(label)} does not count,** because {refusal.markdown}.",))
        except Fault as fault:
            note = "GitHub could not be asked for an override, so none counts. Run the check again."
            warning = f"Could not look for an override: {fault}. {fault.cure('pull-requests: read')}".rstrip()
            return full, Published((note,), (warning,))
        if override is None:
            return full, Published()
        warning = f"The gate failed, and {override.by} overrode it with the label {label}."
        return replace(full, override=override), Published(warnings=(warning,))


def _cannot_read_comments(fault: Fault) -> str:
    cure = fault.cure("pull-requests: read") or "Run the check again."
    return f"The pull request's comments cannot be read, so its findings and dismissals are not known: {fault}. {cure}"
