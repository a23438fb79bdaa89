"""What happens to a result: it is written to its folder, perhaps published, and shown."""

import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from split_merge.github import runner
from split_merge.github.delivery import Published
from split_merge.github.terms import Policy, Terms
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import printable
from split_merge.model.result import FullResult
from split_merge.model.task import Deliver
from split_merge.render.changelog import ChangelogSetting
from split_merge.render.summary import summary
from split_merge.results.folder import clear_folder, result_json, write_folder
from split_merge.run.options import Options

if TYPE_CHECKING:
    from split_merge.github.publish import Publisher


@dataclass(frozen=True)
class Destination:
    """Where the result of one task goes."""

    options: Options
    task: str
    folder: Path
    writable: bool = True
    """The folder is this job's own, so dismissals are recorded in it."""

    @property
    def setting(self) -> ChangelogSetting:
        apply_here = f"split-merge apply {shlex.quote(str(self.folder))}"
        if not (job := self.options.job):
            return ChangelogSetting(apply_here)
        # Only the action uploads the folder, and it says so by naming itself.
        source = self.options.environ.get("SPLIT_MERGE_SOURCE")
        command = self._apply_from_artifact(job.source_run_id, source) if source else apply_here
        trigger = self.options.trigger
        setting = ChangelogSetting(command, job.run_url, job.repository_url)
        if trigger is None:
            return setting
        return replace(setting, on_pull_request=bool(trigger.conversation), queued=trigger.queued, fork=trigger.fork)

    def write(self, full: FullResult) -> None:
        """Replace whatever result the folder holds."""
        clear_folder(self.folder)
        write_folder(self.folder, full, self.setting)

    def publisher(self, deliver: Deliver, policy: Policy) -> "Publisher":
        """`policy` says who may overrule the run, so it must not come from another job's result."""
        from split_merge.github.publish import Publisher

        job, trigger = self.options.job, self.options.trigger
        if not job or not trigger:
            raise SplitMergeError(
                "Publishing needs a GitHub job: GITHUB_EVENT_NAME and GITHUB_EVENT_PATH are not set. On a laptop, read "
                "changelog.md in the result folder."
            )
        return Publisher(job, trigger, task=self.task, deliver=deliver, setting=self.setting, policy=policy)

    def publish(
        self, full: FullResult, publisher: "Publisher", *, decide: bool = True, announce: bool = True
    ) -> FullResult:
        """Apply people's decisions, deliver, and tell the runner. Returns the run as it was decided."""
        decided, notes = publisher.decide(full) if decide else (full, Published())
        has_changed = decided.override or decided.result.findings != full.result.findings
        if self.writable and (has_changed or decided.result.error != full.result.error):
            write_folder(self.folder, decided, self.setting)
        published = notes.then(publisher.publish(decided, notes))
        for warning in published.warnings:
            runner.warn(warning, self.options.environ)
        if announce or decided.override:
            runner.announce(decided, published.added_to(self.setting), self.options.environ)
        return decided

    def announce(self, full: FullResult) -> FullResult:
        """As `publish`, for a job's own result that another job delivers."""
        return self.publish(full, self.publisher("none", Terms.of(full.result.config).policy))

    def show(self, full: FullResult, *, as_json: bool, applied: bool = False) -> None:
        if as_json:
            runner.print_json(result_json(full.result))
        else:
            # The notices were printed as they arose.
            click.echo(summary(full, None if applied else self.setting.apply_command, notices=False).rstrip("\n"))
        # On a terminal, the summary has just said it.
        if full.exit_status == 2 and full.result.error and (as_json or not sys.stdout.isatty()):
            click.echo(printable(f"error: {full.result.error.message}"), err=True)
        click.echo(printable(f"Result folder: {self.folder}"), err=True)

    def _apply_from_artifact(self, run: int, source: str) -> str:
        folder = f"/tmp/{artifact_name(self.task)}-{run}"
        return (
            f"gh run download {run} -n {artifact_name(self.task)} -D {folder}\n"
            f"uvx --from {shlex.quote(source)} \\\n  split-merge apply {folder}"
        )


def action_home(options: Options) -> Path | None:
    """The action's own directory, if the action is what runs."""
    return Path(home) if (home := options.environ.get("SPLIT_MERGE_HOME")) else None


def artifact_name(task: str) -> str:
    return "split-merge" if task == "split-merge" else f"split-merge-{task}"
