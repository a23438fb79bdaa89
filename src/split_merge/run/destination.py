"""What happens to an outcome: it is written to its folder, perhaps published, and shown."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from split_merge.github import runner
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import printable
from split_merge.model.result import FullResult
from split_merge.model.task import Deliver
from split_merge.render.changelog import Setting
from split_merge.render.summary import summary
from split_merge.results.folder import result_json
from split_merge.run.invocation import Invocation

if TYPE_CHECKING:
    from split_merge.github.publish import Publisher


@dataclass(frozen=True)
class Destination:
    """Where the result of one task goes."""

    invocation: Invocation
    task: str
    folder: Path

    @property
    def setting(self) -> Setting:
        if not (job := self.invocation.job):
            return local_setting(self.folder)
        # Only the action uploads the folder, and it says so by naming itself.
        source = self.invocation.environ.get("SPLIT_MERGE_SOURCE")
        command = self._apply_from_artifact(job.run_id, source) if source else local_setting(self.folder).apply_command
        return Setting(command, job.run_url, job.repository_url)

    def publisher(self, deliver: Deliver) -> "Publisher":
        from split_merge.github.publish import Publisher

        job, trigger = self.invocation.job, self.invocation.trigger
        if not job or not trigger:
            raise SplitMergeError(
                "Publishing needs a GitHub job: GITHUB_EVENT_NAME and GITHUB_EVENT_PATH are not set. On a laptop, read "
                "changelog.md in the result folder."
            )
        return Publisher(job, trigger, task=self.task, deliver=deliver, setting=self.setting)

    def publish(self, full: FullResult, publisher: "Publisher") -> None:
        published = publisher.publish(full)
        for warning in published.warnings:
            runner.warn(warning, self.invocation.environ)
        runner.announce(full, published.told_in(self.setting), self.invocation.environ)

    def show(self, full: FullResult, *, as_json: bool, applied: bool = False) -> None:
        if as_json:
            runner.print_json(result_json(full.result))
        else:
            click.echo(summary(full, None if applied else self.setting.apply_command).rstrip("\n"))
        if full.result.exit_status == 2 and full.result.error:
            click.echo(printable(f"error: {full.result.error.message}"), err=True)
        click.echo(printable(f"Result folder: {self.folder}"), err=True)

    def _apply_from_artifact(self, run_id: int, source: str) -> str:
        run = self.invocation.environ.get("SPLIT_MERGE_RUN_ID") or run_id
        folder = f"/tmp/{artifact_name(self.task)}-{run}"
        return (
            f"gh run download {run} -n {artifact_name(self.task)} -D {folder}\n"
            f"uvx --from {shlex.quote(source)} \\\n  split-merge apply {folder}"
        )


def local_setting(out: Path) -> Setting:
    return Setting(apply_command=f"split-merge apply {shlex.quote(str(out))}")


def artifact_name(task: str) -> str:
    return "split-merge" if task == "split-merge" else f"split-merge-{task}"
