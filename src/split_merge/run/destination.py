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
    """The task's name."""
    folder: Path
    rewrites_folder: bool = True
    """Whether the folder is written again when a dismissal or the override label changes the result."""

    @property
    def setting(self) -> ChangelogSetting:
        """What the changelog must know of this job, such as its links and the command that applies the edits."""
        job, trigger = self.options.job, self.options.trigger
        apply_command = f"split-merge apply {shlex.quote(str(self.folder))}"
        if not job:
            return ChangelogSetting(apply_command)
        # Only the action sets this variable, and only the action uploads the folder as an artifact.
        if source := self.options.environ.get("SPLIT_MERGE_SOURCE"):
            apply_command = self._download_and_apply_command(job.source_run_id, source)
        setting = ChangelogSetting(apply_command, job.run_url, job.repository_url)
        if trigger is None:
            return setting
        return replace(setting, on_pull_request=bool(trigger.conversation), queued=trigger.queued, fork=trigger.fork)

    def write(self, full: FullResult) -> None:
        """Replace whatever result the folder holds."""
        clear_folder(self.folder)
        write_folder(self.folder, full, self.setting)

    def publisher(self, deliver: Deliver, policy: Policy) -> "Publisher":
        """Make the job's publisher. `policy` says who may overrule the run, so never take it from a result folder."""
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
        """Deliver a result to GitHub, and return it with people's decisions applied.

        `decide` reads the dismissals and the override label. `announce` writes the job's summary and annotations.
        """
        decided, notes = full, Published()
        if decide:
            decided, notes = publisher.decide(full)
        if self.rewrites_folder and _changed_by_decisions(full, decided):
            write_folder(self.folder, decided, self.setting)
        published = notes.then(publisher.publish(decided, notes))
        for warning in published.warnings:
            runner.warn(warning, self.options.environ)
        if announce or decided.override:
            runner.announce(decided, published.added_to(self.setting), self.options.environ)
        return decided

    def report_without_delivering(self, full: FullResult) -> FullResult:
        """Apply people's decisions and write the job's summary, but leave the delivery to another job."""
        return self.publish(full, self.publisher("none", Terms.of(full.result.config).policy))

    def show(self, full: FullResult, *, as_json: bool, applied: bool = False) -> None:
        """Print the result. `applied` leaves out the command that applies the edits."""
        if as_json:
            runner.print_json(result_json(full.result))
        else:
            apply_command = None if applied else self.setting.apply_command
            # The notices were printed as they arose.
            click.echo(summary(full, apply_command, notices=False).rstrip("\n"))
        # An error belongs on standard error too, unless a terminal has just shown the summary.
        if full.exit_status == 2 and full.result.error and (as_json or not sys.stdout.isatty()):
            click.echo(printable(f"error: {full.result.error.message}"), err=True)
        click.echo(printable(f"Result folder: {self.folder}"), err=True)

    def _download_and_apply_command(self, run: int, source: str) -> str:
        folder = f"/tmp/{artifact_name(self.task)}-{run}"
        return (
            f"gh run download {run} -n {artifact_name(self.task)} -D {folder}\n"
            f"uvx --from {shlex.quote(source)} \\\n  split-merge apply {folder}"
        )


def _changed_by_decisions(before: FullResult, after: FullResult) -> bool:
    if after.override:
        return True
    return after.result.findings != before.result.findings or after.result.error != before.result.error


def action_home(options: Options) -> Path | None:
    """Return the action's own directory, or None if this process was not started by the action."""
    home = options.environ.get("SPLIT_MERGE_HOME")
    return Path(home) if home else None


def artifact_name(task: str) -> str:
    return "split-merge" if task == "split-merge" else f"split-merge-{task}"
