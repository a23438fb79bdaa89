"""Checking the workflows that use the action."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from split_merge.doctor.diagnosis import Diagnosis
from split_merge.doctor.job import PULL_REQUEST_EVENTS, ActionJob
from split_merge.doctor.workflow_file import Workflow, read_workflow
from split_merge.model.errors import SplitMergeError
from split_merge.task.load import TaskSource


def examine_workflows(root: Path) -> list[Diagnosis]:
    """Check each job that uses the action, and then how the workflows fit together."""
    workflows, diagnoses = _read_workflows(root)
    jobs = _jobs_using_action(root, workflows)
    for job in jobs:
        diagnoses += job.examine()
    diagnoses += _check_followed_names(workflows)
    diagnoses += _check_merge_queue(jobs)
    if not diagnoses:
        message = "No workflow names the action. Unless one calls it through another action, run `split-merge init`."
        return [Diagnosis("warning", "workflows", message)]
    return diagnoses


def named_tasks(root: Path) -> list[TaskSource]:
    """Return the tasks that the workflows run, as far as they can be known without running a workflow."""
    workflows, _ = _read_workflows(root)
    return [source for job in _jobs_using_action(root, workflows) for source in job.tasks()]


def _read_workflows(root: Path) -> tuple[dict[str, Workflow], list[Diagnosis]]:
    """Return the workflows by file name, and a problem for each file that cannot be read."""
    folder = root / ".github/workflows"
    workflows, unreadable = {}, []
    for path in sorted([*folder.glob("*.yml"), *folder.glob("*.yaml")]):
        try:
            workflows[path.name] = read_workflow(path)
        except SplitMergeError as error:
            unreadable.append(Diagnosis("problem", path.name, str(error)))
    return workflows, unreadable


def _jobs_using_action(root: Path, workflows: Mapping[str, Workflow]) -> list[ActionJob]:
    jobs = []
    for file, workflow in workflows.items():
        for name, job in workflow.jobs.items():
            if any(step.uses_action for step in job.steps):
                jobs.append(ActionJob(f"{file}, job {name}", root, workflow, job))
    return jobs


def _check_followed_names(workflows: Mapping[str, Workflow]) -> Iterator[Diagnosis]:
    """Find each `workflow_run` that follows a name which no workflow has. GitHub gives no warning of that."""
    names = [workflow.name or f".github/workflows/{file}" for file, workflow in workflows.items()]
    for file, workflow in workflows.items():
        for followed in workflow.listed("workflow_run", "workflows"):
            if followed not in names and not fnmatch.filter(names, followed):
                message = f"It follows `{followed}`, and no workflow has that `name`. Correct `workflows`."
                yield Diagnosis("warning", file, message)


def _check_merge_queue(jobs: Sequence[ActionJob]) -> Iterator[Diagnosis]:
    """Find each gate that is missing from the merge queue. If that gate is required, the queue waits for ever."""
    if not any("merge_group" in job.workflow.events for job in jobs):
        return
    for job in jobs:
        if PULL_REQUEST_EVENTS.intersection(job.workflow.events) and "merge_group" not in job.workflow.events:
            cause = "Another gate runs in the merge queue, and this one does not."
            yield Diagnosis("warning", job.subject, f"{cause} If it is required, add `merge_group:` to `on`.")
