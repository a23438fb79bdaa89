"""Taking a run to GitHub. Where it goes is decided by the job and its event, never by the result."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from split_merge.github.client import Fault, GitHubClient, Pace
from split_merge.github.comment import write_comment
from split_merge.github.commit import commit_to_pull_request, is_our_commit
from split_merge.github.conversation import Conversation, may_write
from split_merge.github.decisions import Decisions, author_may_write, read_decisions
from split_merge.github.delivery import Published, Refusal, check_result, verified_changes
from split_merge.github.finding_remarks import FindingRemarks
from split_merge.github.job import Job
from split_merge.github.lessons import read_lessons
from split_merge.github.live import LiveComment
from split_merge.github.memo import Memo
from split_merge.github.migration import propose
from split_merge.github.override import find_override
from split_merge.github.review import InlineReview
from split_merge.github.stamp import CommentStage, Stamp
from split_merge.github.terms import Policy
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Event, FindingsSettled, Subscriber
from split_merge.model.markup import code, prose
from split_merge.model.record import Discussion, Lesson
from split_merge.model.report import Problem
from split_merge.model.result import FullResult, Result
from split_merge.model.task import Deliver
from split_merge.model.trigger import Trigger
from split_merge.render.changelog import ChangelogSetting, changelog, in_progress
from split_merge.render.repair import commit_title

LEAVING_SECONDS = 0.5
_LIVE_BYTES = 40_000
"""Leaves room for the markers."""
_REFUSALS_SHOWN = 5
_NOTHING_SENT = Published()


class Publisher:
    def __init__(
        self,
        job: Job,
        trigger: Trigger,
        *,
        task: str,
        deliver: Deliver,
        setting: ChangelogSetting,
        policy: Policy | None = None,
        pace: Pace | None = None,
    ) -> None:
        self._job, self._trigger, self._task, self._deliver, self._setting = job, trigger, task, deliver, setting
        self._policy, self._pace = policy or Policy(), pace or Pace()
        self._conversation = trigger.conversation if job.token else None
        self._live: LiveComment | None = None
        self._early: threading.Thread | None = None
        """Publishes a review's findings while their tests and fixes are made."""
        self._decisions: Decisions | None = None
        """None until they have been read."""

    @contextmanager
    def live(self) -> Iterator[Subscriber]:
        """A subscriber that keeps the comment up to date while the run lasts."""
        number = self._trigger.pull_request
        if number is None or not self._job.token or self._deliver == "none":
            yield lambda _: None
            return
        stamp = self._stamp("live")
        self._live = live = LiveComment(
            GitHubClient(self._job, self._pace),
            number,
            stamp,
            lambda state: in_progress(state, self._setting, _LIVE_BYTES),
        )

        def take(event: Event) -> None:
            if isinstance(event, FindingsSettled):
                live.close()
                publish = partial(self._publish_early, number, event.full)
                self._early = threading.Thread(target=publish, name="early comment", daemon=True)
                self._early.start()
            else:
                live.take(event)

        try:
            yield take
        finally:
            live.settle(LEAVING_SECONDS)

    def read_discussion(self, *, keeps_records: bool = True) -> Discussion:
        """Read what the pull request holds for a review. The verdict goes by this one reading.

        Raises `SplitMergeError` if GitHub cannot be read, since a review without its records could pass wrongly. A task
        that `keeps_records` nowhere loses only dismissals, and so may go on if its token is not allowed to read them.
        """
        if self._conversation is None:
            return Discussion()
        with GitHubClient(self._job, self._pace) as client:
            try:
                return client.persist(partial(self._discussion_in, Conversation(client, self._conversation)))
            except Fault as fault:
                if fault.denied and not keeps_records:
                    self._decisions = Decisions()
                    return Discussion()
                raise SplitMergeError(_unread(fault)) from None

    def _discussion_in(self, conversation: Conversation) -> Discussion:
        pull = conversation.pull
        self._decisions = read_decisions(conversation, self._task, author_may_dismiss=self._policy.author_may_dismiss)
        return Discussion(
            records=conversation.memo(self._task).records,
            dismissed=frozenset(self._decisions.dismissals),
            replies=self._decisions.replies,
            description=pull.title and f"{pull.title}\n\n{pull.body or ''}".strip(),
            author_may_write=not self._trigger.dependabot and author_may_write(conversation),
        )

    def read_lessons(self) -> tuple[list[Lesson], str | None]:
        """Why findings were dismissed on recently merged pull requests, or else a warning."""
        if self._conversation is None:
            return [], None
        try:
            with GitHubClient(self._job, self._pace) as client:
                return client.persist(partial(read_lessons, client, self._task)), None
        except Fault as fault:
            warning = f"The judge is not told of earlier dismissals, as they cannot be read: {fault}."
            return [], f"{warning} {fault.cure('pull-requests: read')}".rstrip()

    def is_overridden(self) -> bool:
        """Whether the override label counts as the run starts. `decide` asks again, and reports what goes wrong."""
        label = self._policy.override_label
        if self._conversation and label:
            with suppress(Fault, Refusal), GitHubClient(self._job, self._pace) as client:
                return client.once(partial(find_override, client, self._conversation, label)) is not None
        return False

    def decide(self, full: FullResult) -> tuple[FullResult, Published]:
        """Apply the dismissals and the override that GitHub confirms, and no others. It only reads."""
        config = {"override_label": self._policy.override_label, "waivers": self._policy.waivers}
        result = full.result.model_copy(update={"config": full.result.config.model_copy(update=config)})
        full = replace(full, result=Decisions().applied_to(result), override=None)
        if self._conversation is None or result.shard:
            return full, _NOTHING_SENT
        with GitHubClient(self._job, self._pace) as client:
            result, notes = self._with_dismissals(Conversation(client, self._conversation), full.result)
            full, more = self._with_override(client, self._conversation, replace(full, result=result))
        return full, notes.then(more)

    def _with_dismissals(self, conversation: Conversation, result: Result) -> tuple[Result, Published]:
        if not (result.findings or (result.records and result.records.findings)):
            return result, _NOTHING_SENT
        if self._decisions is None:
            read = partial(read_decisions, conversation, self._task, author_may_dismiss=self._policy.author_may_dismiss)
            try:
                self._decisions = conversation.client.persist(read)
            except Fault as fault:
                if fault.denied and result.config.deliver == "none":
                    return result, Published(warnings=(_unread(fault),))
                problem = result.error or Problem(kind="github_failed", message=_unread(fault))
                return result.model_copy(update={"error": problem}), _NOTHING_SENT
        result = self._decisions.applied_to(result)
        refused = dict.fromkeys((one.by, one.why) for one in self._decisions.refusals_about(result.findings))
        notes = [f"**The dismissal by {code(by)} does not count:** {why}." for by, why in refused]
        return result, Published(tuple(notes[-_REFUSALS_SHOWN:]))

    def _with_override(self, client: GitHubClient, number: int, full: FullResult) -> tuple[FullResult, Published]:
        label = self._policy.override_label
        if not label or full.passed:
            return full, _NOTHING_SENT
        try:
            override = client.persist(partial(find_override, client, number, label))
        except Refusal as refusal:
            return full, Published((f"**The label {code(label)} does not count,** because {refusal.markdown}.",))
        except Fault as fault:
            note = "GitHub could not be asked for an override, so none counts. Run the check again."
            warning = f"Could not look for an override: {fault}. {fault.cure('pull-requests: read')}".rstrip()
            return full, Published((note,), (warning,))
        if override is None:
            return full, _NOTHING_SENT
        warning = f"The gate failed, and {override.by} overrode it with the label {label}."
        return replace(full, override=override), Published(warnings=(warning,))

    def publish(self, full: FullResult, notes: Published = _NOTHING_SENT) -> Published:
        """Deliver the work and write the comment. What GitHub refuses becomes a warning, and the verdict stands.

        `notes` are those of `decide`, for the comment.
        """
        number = self._trigger.pull_request
        if self._trigger.queued and self._deliver != "none":
            return self._tell_of_queue(full, notes)
        if self._deliver == "none" or (number is None and self._deliver != "commit"):
            return Published()
        if not self._job.token:
            return Published(warnings=("No GITHUB_TOKEN, so nothing was published. The verdict stands.",))
        if full.result.error and full.result.error.kind == "cancelled":
            return Published() if number is None else self._say_cancelled(number, full)
        try:
            if self._early:
                self._early.join()
            with GitHubClient(self._job, self._pace) as client:
                sent = self._send(client, full)
                if number is None:
                    return sent
                if self._confirms_our_repair(client, full):
                    return sent
                if self._deliver == "commit" and full.result.findings:
                    with suppress(Fault):
                        sent = sent.then(InlineReview(client, number, self._trigger.head, self._task).links())
                if self._live:
                    self._live.settle(self._pace.timeout + 1)
                warnings = self._comment(client, number, self._stamp("final"), full, notes.then(sent))
                return replace(sent, warnings=sent.warnings + warnings)
        except KeyboardInterrupt:
            # The live comment must not go on saying that the run is under way.
            if number is not None:
                self._say_cancelled(number, full)
            raise

    def _publish_early(self, number: int, full: FullResult) -> None:
        """Publish a review before its tests and fixes. The last publication meets any fault again, and reports it."""
        full, notes = self.decide(full)
        with GitHubClient(self._job, self._pace) as client:
            if self._live:
                self._live.settle(self._pace.timeout + 1)
            if self._deliver == "suggest":
                # GitHub cannot move a thread, so the thread of a finding that may get a fix waits for the fix's lines.
                waiting = {finding.name for finding in full.result.blocking if full.result.config.autofix}
                with suppress(Fault, Refusal):
                    review = InlineReview(client, number, self._trigger.head, self._task)
                    notes = notes.then(review.of_findings(self._remarks(full), waiting=waiting))
            self._comment(client, number, self._stamp("settled"), full, notes)

    def _confirms_our_repair(self, client: GitHubClient, full: FullResult) -> bool:
        """Whether the run only confirms our own commit. The comment then keeps the diagnosis, for whoever merges."""
        result = full.result
        if not (result.repair and result.passed) or result.edited:
            return False
        try:
            return is_our_commit(client, self._trigger.head, self._task)
        except Fault:
            return False

    def _tell_of_queue(self, full: FullResult, notes: Published) -> Published:
        """Put a failure in the merge queue into the pull request's comment, and take it out once the queue passes."""
        number, error = self._conversation, full.result.error
        if number is None or (error and error.kind == "cancelled"):
            return Published()
        with GitHubClient(self._job, self._pace) as client:
            try:
                memos = client.persist(lambda: Conversation(client, number).memos)
                stages = {task: stamp.stage for task, (stamp, _) in memos.items()}
                if full.passed and stages.get(self._task) != "queue":
                    return Published()
                head = client.persist(lambda: client.repository.get_pull(number).head.sha)
            except Fault as fault:
                warning = f"The pull request was not told: {fault}. {fault.cure('pull-requests: write')}"
                return Published(warnings=() if full.passed else (warning,))
            stamp = replace(self._stamp("final" if full.passed else "queue"), head=head)
            return Published(warnings=self._comment(client, number, stamp, full, notes))

    def _send(self, client: GitHubClient, full: FullResult) -> Published:
        result = full.result
        # With nothing to say inline, there may still be threads to close.
        closes = not (result.error or result.unchecked)
        inline = self._deliver == "suggest" and (result.findings or closes)
        if self._deliver == "comment" or not (result.edited or inline):
            return Published()
        if self._deliver == "commit":
            heading, permission = "Not committed", "contents"
        else:
            heading, permission = "Not inline" if result.kind == "review" else "Not suggested", "pull-requests"
        rest = f" The {'fixes' if result.kind == 'review' else 'edits'} are in the patch." if result.edited else ""
        try:
            return self._try_sending(client, full)
        except Refusal as refusal:
            return Published(
                (f"**{heading}**, because {refusal.markdown}.{rest}",), (f"{heading}, because {refusal}.",)
            )
        except Fault as fault:
            cure = f" {self._cure(fault, permission)}" if fault.denied else ""
            heading += " as far as is known" if fault.in_doubt else ""
            return Published((f"**{heading}:** {prose(str(fault))}.{cure}{rest}",), (f"{heading}: {fault}.{cure}",))

    def _try_sending(self, client: GitHubClient, full: FullResult) -> Published:
        trigger, result = self._trigger, full.result
        check_result(result, trigger.head)
        if self._deliver == "suggest" and trigger.pull_request is not None:
            review = InlineReview(client, trigger.pull_request, trigger.head, self._task)
            return review.of_findings(self._remarks(full)) if result.kind == "review" else review.of_edits(full)
        if not (changes := verified_changes(full)):
            return Published()
        if dismissed := [finding.name for finding in result.findings if finding.fix and finding.waived]:
            raise Refusal("the check must first run again, to leave out the fix for a dismissed finding", dismissed)
        if trigger.commenter and not client.persist(partial(may_write, client, trigger.commenter)):
            raise Refusal("someone without write access started this run, with a comment", [trigger.commenter])
        if trigger.pull_request is None:
            stamp = self._stamp("final")
            return propose(client, trigger, stamp, full, lambda part, told: self._text(part, stamp, Published(told)))
        if result.has_failures:
            raise Refusal("only a run without failures commits to a pull request")
        return commit_to_pull_request(
            client, trigger, trigger.pull_request, self._task, changes, len(result.renames), title=commit_title(result)
        )

    def _remarks(self, full: FullResult) -> FindingRemarks:
        return FindingRemarks(full, self._job.repository_url, may_commit=not self._trigger.fork)

    def _comment(
        self, client: GitHubClient, number: int, stamp: Stamp, full: FullResult, sent: Published = _NOTHING_SENT
    ) -> tuple[str, ...]:
        """Write the task's comment, and return warnings about what went wrong."""

        def compose(earlier: Memo) -> str:
            memo = self._memo_after(earlier, full, stamp)
            marker = memo.marker
            setting = replace(sent.added_to(self._setting), spent_usd=memo.spent_usd, ongoing=stamp.stage == "settled")
            return changelog(full, setting, stamp.room - len(marker)) + marker

        has_news = bool(full.result.files or full.result.unchecked or not full.result.passed)
        try:
            written = client.persist(lambda: write_comment(client, number, stamp, compose, create=has_news))
        except Fault as fault:
            if fault.denied:
                why = "No valid token" if fault.status == 401 else "No write permission"
                cure = self._cure(fault, "pull-requests")
                return (f"{why}, so no comment: {fault}. The verdict stands. {cure}",)
            return (f"The comment may not have been written: {fault}. The verdict stands.",)
        return () if written else ("The comment is a newer run's, so it was left as it is.",)

    def _memo_after(self, earlier: Memo, full: FullResult, stamp: Stamp) -> Memo:
        run = self._job.source_run_id
        if stamp.stage == "settled":
            return earlier.with_outcome(full, run)  # The run's last result has the whole bill.
        if self._trigger.queued:
            return earlier.with_bill(full, run)  # What the queue found is about another commit.
        memo = earlier.with_bill(full, run).with_outcome(full, run)
        # These events publish a result that the fork's own workflow may have made.
        is_hearsay = self._trigger.fork and self._trigger.event in ("workflow_run", "issue_comment")
        return memo.without_rulings() if is_hearsay else memo

    def _say_cancelled(self, number: int, full: FullResult) -> Published:
        """Write that the run was cancelled.

        The writing thread can be abandoned, since a timeout bounds one answer and not the whole exchange.
        """
        pace, stamp = replace(self._pace, tries=1), self._stamp("cancelled")
        warnings: tuple[str, ...] = (
            "GitHub did not answer in time, so the comment may not say that this was cancelled.",
        )

        def write() -> None:
            nonlocal warnings
            with GitHubClient(self._job, pace) as client:
                overtaking = self._live and not self._live.settle(pace.farewell / 3)
                said = self._comment(client, number, stamp, full)
                if overtaking and self._live and self._live.settle(pace.farewell):
                    said = self._comment(client, number, stamp, full)
                warnings = said

        thread = threading.Thread(target=write, name="last comment", daemon=True)
        thread.start()
        thread.join(pace.farewell)
        return Published(warnings=warnings)

    def _stamp(self, stage: CommentStage) -> Stamp:
        return Stamp(self._task, self._trigger.head, self._job.run_id, self._job.run_attempt, stage)

    def _text(self, full: FullResult, stamp: Stamp, sent: Published) -> str:
        return changelog(full, sent.added_to(self._setting), stamp.room)

    def _cure(self, fault: Fault, permission: str) -> str:
        if self._trigger.fork and not self._trigger.privileged and fault.status != 401:
            return "A fork's pull request gets a read-only token; publish from a `workflow_run` job."
        return fault.cure(f"{permission}: write")


def _unread(fault: Fault) -> str:
    cure = fault.cure("pull-requests: read") or "Run the check again."
    return f"The pull request's comments cannot be read, so its findings and dismissals are not known: {fault}. {cure}"
