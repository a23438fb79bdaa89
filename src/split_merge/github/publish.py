"""Publishing a run on GitHub. This module decides when to write: during the run, at its end, or as it is cancelled.

`reader.py` reads the pull request, `sending.py` delivers the work, and `result_comment.py` writes the comment.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from split_merge.github.client import Fault, GitHubClient, Pace
from split_merge.github.commit import is_our_commit
from split_merge.github.conversation import Conversation
from split_merge.github.delivery import Published, Refusal
from split_merge.github.job import Job
from split_merge.github.live import LiveComment
from split_merge.github.reader import PullRequestReader
from split_merge.github.result_comment import write_result
from split_merge.github.review import InlineReview
from split_merge.github.sending import post_findings, send
from split_merge.github.stamp import CommentStage
from split_merge.github.target import Target
from split_merge.github.terms import Policy
from split_merge.model.events import Event, FindingsSettled, Subscriber
from split_merge.model.record import Discussion, Lesson
from split_merge.model.result import FullResult
from split_merge.model.task import Deliver
from split_merge.model.trigger import Trigger
from split_merge.render.changelog import ChangelogSetting, in_progress

_LEAVING_SECONDS = 0.5
_LIVE_BYTES = 40_000
"""The size of the comment while the run lasts, which leaves room for the markers."""
_NO_NOTES = Published()


class Publisher:
    """All that a run does with GitHub. Call `decide` on a result, and then `publish`."""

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
        self._target = Target(job, trigger, task, deliver, setting)
        self._pace = pace or Pace()
        self._reader = PullRequestReader(self._target, policy or Policy(), self._pace)
        self._live: LiveComment | None = None
        self._early_publication: threading.Thread | None = None
        """Publishes a review's findings while their tests and fixes are still being made."""

    def read_discussion(self, *, keeps_records: bool = True) -> Discussion:
        return self._reader.read_discussion(keeps_records=keeps_records)

    def read_lessons(self) -> tuple[list[Lesson], str | None]:
        return self._reader.read_lessons()

    def is_overridden(self) -> bool:
        return self._reader.is_overridden()

    def decide(self, full: FullResult) -> tuple[FullResult, Published]:
        return self._reader.decide(full)

    @contextmanager
    def live(self) -> Iterator[Subscriber]:
        """Give a subscriber that keeps the comment up to date while the run lasts."""
        target, number = self._target, self._target.trigger.pull_request
        if number is None or not target.job.token or target.deliver == "none":
            yield lambda _: None
            return
        live = LiveComment(
            self._client(),
            number,
            target.stamp("live"),
            render=lambda progress: in_progress(progress, target.setting, _LIVE_BYTES),
        )
        self._live = live

        def take(event: Event) -> None:
            if isinstance(event, FindingsSettled):
                live.close()
                publish = partial(self._publish_early, number, event.full)
                self._early_publication = threading.Thread(target=publish, name="early comment", daemon=True)
                self._early_publication.start()
            else:
                live.take(event)

        try:
            yield take
        finally:
            live.settle(_LEAVING_SECONDS)

    def publish(self, full: FullResult, notes: Published = _NO_NOTES) -> Published:
        """Deliver the work and write the comment. Whatever GitHub refuses becomes a warning, and the verdict stands.

        `notes` are the notes that `decide` returned, and go into the comment.
        """
        target, number = self._target, self._target.trigger.pull_request
        if target.deliver == "none":
            return Published()
        if target.trigger.queued:
            return self._publish_from_merge_queue(full, notes)
        if number is None and target.deliver != "commit":
            return Published()
        if not target.job.token:
            return Published(warnings=("No GITHUB_TOKEN, so nothing was published. The verdict stands.",))
        if _was_cancelled(full):
            return self._publish_cancellation(full)
        try:
            return self._publish_final(full, notes)
        except KeyboardInterrupt:
            # The live comment must not go on saying that the run is under way.
            self._publish_cancellation(full)
            raise

    def _publish_final(self, full: FullResult, notes: Published) -> Published:
        target, number = self._target, self._target.trigger.pull_request
        if self._early_publication:
            self._early_publication.join()
        with self._client() as client:
            sent = send(client, target, full)
            if number is None or self._only_confirms_our_repair(client, full):
                return sent
            if target.deliver == "commit" and full.result.findings:
                # An earlier run may have suggested the fixes, and the comment links to its threads.
                with suppress(Fault):
                    sent = sent.then(InlineReview(client, number, target.trigger.head, target.task).links())
            self._wait_for_live_comment()
            warnings = write_result(client, target, number, target.stamp("final"), full, notes.then(sent))
        return replace(sent, warnings=sent.warnings + warnings)

    def _only_confirms_our_repair(self, client: GitHubClient, full: FullResult) -> bool:
        """Whether the run found that our own repair passes. The comment then keeps the diagnosis, for the reviewer."""
        result = full.result
        if not (result.repair and result.passed) or result.edited:
            return False
        try:
            return is_our_commit(client, self._target.trigger.head, self._target.task)
        except Fault:
            return False

    def _publish_early(self, number: int, full: FullResult) -> None:
        """Publish a review before its tests and fixes. Faults are ignored, as the final publication meets them too."""
        target = self._target
        full, notes = self.decide(full)
        with self._client() as client:
            self._wait_for_live_comment()
            if target.deliver == "suggest":
                # GitHub cannot move a thread, so the thread of a finding that may get a fix waits for the fix's lines.
                waiting = {finding.name for finding in full.result.blocking} if full.result.config.autofix else set()
                with suppress(Fault, Refusal):
                    notes = notes.then(post_findings(client, target, number, full, waiting=waiting))
            write_result(client, target, number, target.stamp("settled"), full, notes)

    def _publish_from_merge_queue(self, full: FullResult, notes: Published) -> Published:
        """Put a failure in the merge queue into the pull request's comment, and take it out once the queue passes."""
        target, number = self._target, self._target.trigger.conversation
        if number is None or not target.job.token or _was_cancelled(full):
            return Published()
        with self._client() as client:
            try:
                stage = client.persist(partial(self._stage_of_comment, client, number))
                if full.passed and stage != "queue":
                    return Published()
                head = client.persist(lambda: client.repository.get_pull(number).head.sha)
            except Fault as fault:
                if full.passed:
                    return Published()
                warning = f"The pull request was not told: {fault}. {fault.cure('pull-requests: write')}"
                return Published(warnings=(warning,))
            stamp = replace(target.stamp("final" if full.passed else "queue"), head=head)
            return Published(warnings=write_result(client, target, number, stamp, full, notes))

    def _stage_of_comment(self, client: GitHubClient, number: int) -> CommentStage | None:
        comment = Conversation(client, number).task_comments.get(self._target.task)
        return comment.stamp.stage if comment else None

    def _publish_cancellation(self, full: FullResult) -> Published:
        """Write in the comment that the run was cancelled, and wait only briefly for GitHub.

        The writing is done in a thread that can be abandoned, since a timeout bounds one request and not all of them.
        """
        number = self._target.trigger.pull_request
        if number is None:
            return Published()
        warnings: tuple[str, ...] = (
            "GitHub did not answer in time, so the comment may not say that this was cancelled.",
        )

        def write() -> None:
            nonlocal warnings
            warnings = self._write_cancellation(number, full)

        thread = threading.Thread(target=write, name="last comment", daemon=True)
        thread.start()
        thread.join(self._pace.farewell)
        return Published(warnings=warnings)

    def _write_cancellation(self, number: int, full: FullResult) -> tuple[str, ...]:
        pace, live = replace(self._pace, tries=1), self._live
        with GitHubClient(self._target.job, pace) as client:
            write = partial(
                write_result, client, self._target, number, self._target.stamp("cancelled"), full, _NO_NOTES
            )
            if live is None or live.settle(pace.farewell / 3):
                return write()
            # A write of the live comment is still under way, and may land on top of ours. If it ends, write again.
            warnings = write()
            return write() if live.settle(pace.farewell) else warnings

    def _wait_for_live_comment(self) -> None:
        if self._live:
            self._live.settle(self._pace.timeout + 1)

    def _client(self) -> GitHubClient:
        return GitHubClient(self._target.job, self._pace)


def _was_cancelled(full: FullResult) -> bool:
    return full.result.error is not None and full.result.error.kind == "cancelled"
