"""What a job does on GitHub when it has no run of its own to show.

It publishes another job's result or the reason why the run could not start, or it finds or restarts an earlier run.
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
    full = until_interrupted(lambda: read_folder(folder, options.git))
    result, trigger = full.result, options.trigger
    if result.shard:
        raise SplitMergeError(f"{folder} holds only shard {result.shard}. Join the shards with `merge` first.")
    if name and name != result.task:
        raise SplitMergeError(f"{folder} holds the task {result.task}, not {name}.")
    if trigger and trigger.head != result.head:
        raise SplitMergeError(f"{folder} is stale: it ran on {result.head}, and this event's head is {trigger.head}.")
    # On workflow_run, the folder comes from a workflow that the pull request could have rewritten.
    asked = "comment" if trigger and trigger.event == "workflow_run" else result.config.deliver
    # For the same reason, the folder can narrow who may overrule it, and never widen that.
    policy = _terms(options, result.task).policy if result.findings or not result.passed else Policy()
    if result.config.waivers == "reviewers":
        policy = replace(policy, waivers="reviewers")
    if result.config.override_label and not (policy.override_label or result.passed):
        runner.warn(
            "The result names an `override-label`, which only this step or the base can grant.", options.environ
        )
    destination = Destination(options, result.task, folder, writable=False)
    full = destination.publish(full, destination.publisher(deliver or asked, policy))
    click.echo(printable(f"{result.task}: {verdict(full.result, overridden=bool(full.override))}"))
    return full, destination


def report_failure_to_run(options: Options, error: SplitMergeError, step: str = "all") -> int:
    """Tell the pull request of an error, lest an earlier green comment stay. Raise it again unless it is overridden.

    A step that does not publish leaves a result folder instead, for the step that does.
    """
    full = None
    with suppress(SplitMergeError):
        full = _publish_failure(options, error, step)
    if not (full and full.override):
        raise error
    runner.warn(str(error), options.environ)
    runner.set_outputs({"passed": "true", "failed-subagents": '["run"]'}, options.environ)
    return 0


def rerun(options: Options) -> int:
    """`step: rerun`: run the pull request's reviews again, so that they read the dismissals afresh."""
    from split_merge.github.client import GitHubClient
    from split_merge.github.last_run import rerun_reviews

    assert options.job
    assert options.trigger
    with GitHubClient(options.job) as client:
        for line in rerun_reviews(client, options.trigger):
            click.echo(printable(line))
    return 0


def find_last_run(options: Options, task: str) -> int:
    """`run-id: last`: the workflow run whose result the task's comment shows."""
    from split_merge.github.client import GitHubClient
    from split_merge.github.last_run import last_run

    assert options.job
    assert options.trigger
    with GitHubClient(options.job) as client:
        return last_run(client, options.trigger, task)


def _publish_failure(options: Options, error: SplitMergeError, step: str) -> FullResult | None:
    trigger = options.trigger
    if not (trigger and trigger.conversation) or options.shard or step in ("plan", "rerun"):
        return None
    if step == "publish" and trigger.commenter:
        return None  # A command that went wrong says nothing of the run that the comment shows.
    given = error.task_name if isinstance(error, BrokenBaseTask) else None
    terms = error.terms if isinstance(error, NotStarted) else _terms(options, given)
    problem = Problem(kind="not_started", message=Secrets(options.environ).redact(str(error)))
    config = Task(name=terms.name, prompt="Not started.", override_label=terms.policy.override_label)
    digests = {"task_sha256": "0" * 64, "selection_sha256": selection_digest(())}
    full = FullResult(Result(config=config, head=trigger.head, error=problem, failed_subagents=("run",), **digests))

    home = action_home(options)
    destination = Destination(options, terms.name, (home or options.directory) / "not-started", writable=False)
    publishes = step in ("all", "publish")
    if home and not publishes:
        destination.write(full)
        runner.set_outputs(
            {"failure-dir": str(destination.folder), "upload": artifact_name(terms.name)}, options.environ
        )
    publisher = destination.publisher("comment" if publishes and terms.deliver != "none" else "none", terms.policy)
    return destination.publish(full, publisher, announce=False)


def _terms(options: Options, name: str | None) -> Terms:
    """Read the task's name, delivery and policy from the job's own inputs, or else from the base."""
    from split_merge.github.base_task import read_terms

    config, workspace = options.config, Path(options.environ.get("GITHUB_WORKSPACE", options.directory)).resolve()
    # An absolute path is read from disk, where the workspace holds the pull request's version.
    if config and config.is_absolute() and any(one.resolve().is_relative_to(workspace) for one in config.parents):
        config = Path(os.path.relpath(config, options.directory))
    terms, warning = read_terms(options.job, options.trigger, config, options.keys, name)
    if warning:
        runner.warn(warning, options.environ)
    return terms
