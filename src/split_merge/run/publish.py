"""What a job does on GitHub when it has no finished run of its own.

It publishes another job's result, reports why its run could not start, or finds or restarts an earlier run.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from split_merge.github import runner
from split_merge.github.terms import Policy, Terms
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import printable
from split_merge.model.report import Problem
from split_merge.model.result import FullResult, Result, selection_digest
from split_merge.model.task import Deliver, Task
from split_merge.model.trigger import Trigger
from split_merge.process.secrets import Secrets
from split_merge.render.overview import verdict
from split_merge.results.folder import read_folder
from split_merge.run.destination import Destination, action_home, artifact_name
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted
from split_merge.task.errors import BrokenBaseTask


class NotStarted(SplitMergeError):
    """The task loaded, and then the run could not start."""

    def __init__(self, message: str, task: Task) -> None:
        super().__init__(message)
        self.terms = Terms.of(task)


def perform_publish(
    options: Options, folder: Path, name: str | None, deliver: Deliver | None
) -> tuple[FullResult, Destination]:
    """Publish the result folder of another job. Returns the result with people's dismissals and overrides applied."""
    full = until_interrupted(lambda: read_folder(folder, options.git))
    result, trigger = full.result, options.trigger
    _check_is_publishable(result, folder, name, trigger)
    if not deliver:
        # On workflow_run, the folder comes from a workflow that the pull request could have rewritten.
        deliver = "comment" if trigger and trigger.event == "workflow_run" else result.config.deliver
    policy = _policy_for(result, options)
    destination = Destination(options, result.task, folder, rewrites_folder=False)
    full = destination.publish(full, destination.publisher(deliver, policy))
    click.echo(printable(f"{result.task}: {verdict(full.result, overridden=bool(full.override))}"))
    return full, destination


def _check_is_publishable(result: Result, folder: Path, name: str | None, trigger: Trigger | None) -> None:
    if result.shard:
        raise SplitMergeError(f"{folder} holds only shard {result.shard}. Join the shards with `merge` first.")
    if name and name != result.task:
        raise SplitMergeError(f"{folder} holds the task {result.task}, not {name}.")
    if trigger and trigger.head != result.head:
        raise SplitMergeError(f"{folder} is stale: it ran on {result.head}, and this event's head is {trigger.head}.")


def _policy_for(result: Result, options: Options) -> Policy:
    """Decide who may dismiss findings or override the verdict.

    The policy comes from this step's inputs or from the base. A pull request could forge the result, so the task
    inside the result can only make the policy stricter.
    """
    policy = Policy()
    if result.findings or not result.passed:
        policy = _read_terms(options, result.task).policy
    if result.config.waivers == "reviewers":
        policy = replace(policy, waivers="reviewers")
    if result.config.override_label and not policy.override_label and not result.passed:
        warning = "The result names an `override-label`, which only this step or the base can grant."
        runner.warn(warning, options.environ)
    return policy


def report_failure_to_run(options: Options, error: SplitMergeError, step: str = "all") -> int:
    """Report on the pull request that the run could not start, so that no earlier green comment stays there.

    Raises `error` again, unless the pull request has the override label. Then it returns the exit status 0.
    """
    full = None
    with suppress(SplitMergeError):
        full = _publish_failure(options, error, step)
    if not (full and full.override):
        raise error
    runner.warn(str(error), options.environ)
    runner.set_outputs({"passed": "true", "failed-subagents": '["run"]'}, options.environ)
    return 0


def _publish_failure(options: Options, error: SplitMergeError, step: str) -> FullResult | None:
    """Publish an error as a failed result. A step that does not publish leaves a folder for the step that does."""
    trigger = options.trigger
    if not (trigger and trigger.conversation) or options.shard or step in ("plan", "rerun"):
        return None
    if step == "publish" and trigger.commenter:
        # A command in a comment has failed. That is no reason to replace the result that the pull request shows.
        return None
    terms = _terms_of_failed_run(error, options)
    full = _not_started(terms, trigger.head, Secrets(options.environ).redact(str(error)))

    home = action_home(options)
    destination = Destination(options, terms.name, (home or options.directory) / "not-started", rewrites_folder=False)
    publishes = step in ("all", "publish")
    if home and not publishes:
        destination.write(full)
        outputs = {"failure-dir": str(destination.folder), "upload": artifact_name(terms.name)}
        runner.set_outputs(outputs, options.environ)
    deliver: Deliver = "comment" if publishes and terms.deliver != "none" else "none"
    return destination.publish(full, destination.publisher(deliver, terms.policy), announce=False)


def _not_started(terms: Terms, head: str, message: str) -> FullResult:
    """Make the result of a run that never started."""
    result = Result(
        config=Task(name=terms.name, prompt="Not started.", override_label=terms.policy.override_label),
        head=head,
        error=Problem(kind="not_started", message=message),
        failed_subagents=("run",),
        task_sha256="0" * 64,
        selection_sha256=selection_digest(()),
    )
    return FullResult(result)


def _terms_of_failed_run(error: SplitMergeError, options: Options) -> Terms:
    """Find the task's name, delivery and policy, although the task may not have loaded."""
    if isinstance(error, NotStarted):
        return error.terms
    return _read_terms(options, error.task_name if isinstance(error, BrokenBaseTask) else None)


def _read_terms(options: Options, name: str | None) -> Terms:
    """Read the task's name, delivery and policy from the job's own inputs, or else from the base."""
    from split_merge.github.base_task import read_terms

    config = options.config
    workspace = Path(options.environ.get("GITHUB_WORKSPACE", options.directory)).resolve()
    # `read_terms` reads an absolute path from the disk, where the checkout has the pull request's version of the task.
    # It reads a relative path from the base, so make any path inside the checkout relative.
    if config and config.is_absolute() and any(parent.resolve().is_relative_to(workspace) for parent in config.parents):
        config = Path(os.path.relpath(config, options.directory))
    terms, warning = read_terms(options.job, options.trigger, config, options.keys, name)
    if warning:
        runner.warn(warning, options.environ)
    return terms


def rerun(options: Options) -> int:
    """Start the pull request's reviews again, so that they read the latest dismissals. This is `step: rerun`."""
    from split_merge.github.client import GitHubClient
    from split_merge.github.last_run import rerun_reviews

    assert options.job
    assert options.trigger
    with GitHubClient(options.job) as client:
        for line in rerun_reviews(client, options.trigger):
            click.echo(printable(line))
    return 0


def find_last_run(options: Options, task: str) -> int:
    """Return the id of the workflow run whose result the task's comment shows. This is `run-id: last`."""
    from split_merge.github.client import GitHubClient
    from split_merge.github.last_run import last_run

    assert options.job
    assert options.trigger
    with GitHubClient(options.job) as client:
        return last_run(client, options.trigger, task)
