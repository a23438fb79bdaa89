"""Where a task's result goes. The job and its event decide that, and never the result itself."""

from dataclasses import dataclass

from split_merge.github.client import Fault
from split_merge.github.job import Job
from split_merge.github.stamp import CommentStage, Stamp
from split_merge.model.task import Deliver
from split_merge.model.trigger import Trigger
from split_merge.render.changelog import ChangelogSetting


@dataclass(frozen=True)
class Target:
    job: Job
    trigger: Trigger
    task: str
    deliver: Deliver
    setting: ChangelogSetting

    def stamp(self, stage: CommentStage) -> Stamp:
        return Stamp(self.task, self.trigger.head, self.job.run_id, self.job.run_attempt, stage)

    def cure_for_denied_write(self, fault: Fault, permission: str) -> str:
        if self.trigger.fork and not self.trigger.privileged and fault.status != 401:
            return "A fork's pull request gets a read-only token; publish from a `workflow_run` job."
        return fault.cure(f"{permission}: write")
