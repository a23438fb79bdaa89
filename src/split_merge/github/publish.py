"""Taking a run to GitHub. Where it goes is decided by the job and its event, never by the result."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from split_merge.github.client import Fault, GitHubClient, Pace
from split_merge.github.comment import memos, write_comment
from split_merge.github.commit import commit_to_pull_request, is_our_commit
from split_merge.github.conversation import may_write
from split_merge.github.decisions import decide, find_dismissals, find_override, without_decisions
from split_merge.github.delivery import Published, Refusal, check_result, verified_changes
from split_merge.github.job import Job
from split_merge.github.live import LiveComment
from split_merge.github.migration import propose
from split_merge.github.review import InlineReview
from split_merge.github.stamp import CommentStage, Memo, Stamp
from split_merge.github.terms import Policy
from split_merge.model.events import Subscriber
from split_merge.model.finding import Memory
from split_merge.model.markup import prose
from split_merge.model.result import FullResult
from split_merge.model.task import Deliver
from split_merge.model.trigger import Trigger
from split_merge.render.changelog import ChangelogSetting, changelog, in_progress
from split_merge.render.repair import commit_title

LEAVING_SECONDS = 0.5
_LIVE_BYTES = 40_000
"""Leaves room for the markers."""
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
        try:
            yield live.take
        finally:
            live.settle(LEAVING_SECONDS)

    def recall(self, *, with_dismissals: bool = False) -> tuple[Memory | None, str | None]:
        """What the task's last review of this pull request left in its comment, or else a warning."""
        if self._conversation is None:
            return None, None
        memory = None
        try:
            with GitHubClient(self._job, self._pace) as client:
                found = client.persist(partial(memos, client, self._conversation))
                memory = next((Memory.unpack(memo.memory) for stamp, memo in found if stamp.task == self._task), None)
                if with_dismissals and memory and memory.findings:
                    ask = partial(find_dismissals, client, self._conversation, self._task, self._policy)
                    memory = memory.model_copy(update={"dismissed": frozenset(client.persist(ask).accepted)})
        except Fault as fault:
            what = "dismissals" if memory else "last run's findings"
            return memory, f"The {what} cannot be read: {fault}. {fault.cure('pull-requests: read')}"
        return memory, None

    def is_overridden(self) -> bool:
        """For a run that is about to start. `decide` asks again, and reports what goes wrong."""
        if self._conversation and (label := self._policy.override_label):
            with suppress(Fault, Refusal), GitHubClient(self._job, self._pace) as client:
                return client.once(partial(find_override, client, self._conversation, label)) is not None
        return False

    def decide(self, full: FullResult) -> tuple[FullResult, Published]:
        """Apply the dismissals and the override that GitHub confirms, and no others. It only reads."""
        full = without_decisions(full, self._policy)
        if self._conversation is None or full.result.shard:
            return full, _NOTHING_SENT
        with GitHubClient(self._job, self._pace) as client:
            return decide(client, self._conversation, self._task, full, self._policy)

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
            with GitHubClient(self._job, self._pace) as client:
                sent = self._send(client, full)
                if number is None:
                    return sent
                if self._confirms_our_repair(client, full):
                    return sent
                if self._live:
                    self._live.settle(self._pace.timeout + 1)
                warnings = self._comment(client, number, self._stamp("final"), full, notes.then(sent))
                return replace(sent, warnings=sent.warnings + warnings)
        except KeyboardInterrupt:
            # The live comment must not go on saying that the run is under way.
            if number is not None:
                self._say_cancelled(number, full)
            raise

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
                stages = {stamp.task: stamp.stage for stamp, _ in client.persist(partial(memos, client, number))}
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
        closes = self._deliver == "suggest" and not (result.error or result.unchecked)
        if self._deliver == "comment" or not (result.edited or result.findings or closes):
            return Published()
        if self._deliver == "commit":
            heading, permission = "Not committed", "contents"
        else:
            heading, permission = "Not inline" if result.kind == "review" else "Not suggested", "pull-requests"
        rest = " The edits are in the patch." if full.result.edited else ""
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
            return review.of_findings(full) if result.kind == "review" else review.of_edits(full)
        if not (changes := verified_changes(full)):
            return Published()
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

    def _comment(
        self, client: GitHubClient, number: int, stamp: Stamp, full: FullResult, sent: Published = _NOTHING_SENT
    ) -> tuple[str, ...]:
        """Returns the warnings."""

        def compose(earlier: Memo) -> str:
            memo = earlier.after(full, self._job.source_run_id)
            if self._trigger.queued:  # What it found is of another commit, so only its cost is kept.
                memo = replace(earlier, spent_usd=memo.spent_usd, billed=memo.billed)
            setting = replace(sent.added_to(self._setting), spent_usd=memo.spent_usd)
            return changelog(full, setting, stamp.room - len(memo.marker)) + memo.marker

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

    def _say_cancelled(self, number: int, full: FullResult) -> Published:
        """From a thread that can be abandoned, since a timeout bounds one answer and not the whole exchange."""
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
