"""What `doctor` finds in the workflows that use the action."""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from split_merge.action.inputs import INPUTS, VARIABLES, Inputs, step_named
from split_merge.doctor import permissions
from split_merge.doctor.permissions import Access, Rights, beyond, spelled
from split_merge.doctor.workflow_file import Step, Workflow, WorkflowJob, read_workflow
from split_merge.drivers.choose import driver_class
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.process.environment import FEDERATION_RULE
from split_merge.recipes import ACTION
from split_merge.recipes.bots import RENOVATE_CURE, renovate_file_without_cure
from split_merge.recipes.workflow import DISMISS_NAME
from split_merge.task.load import TaskSource
from split_merge.task.task_file import DEFAULT_FILES, build_task
from split_merge.task.yaml_file import read_keys

_WITH_MODEL = ("all", "run", "replay")
_PULL_REQUEST_EVENTS = {"pull_request", "pull_request_target"}
_DECIDING_INPUTS = (
    "step",
    "config",
    "working-directory",
    "kind",
    "driver",
    "command",
    "deliver",
    "env",
    "override-label",
)
_REPLACE_DISMISS = (
    f"Replace it with https://github.com/{ACTION}/blob/v1/examples/review/.github/workflows/{DISMISS_NAME}.yml"
)


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    """Unless all is well, it says how to mend the thing."""


def examine_workflows(root: Path) -> list[Diagnosis]:
    workflows, found = _read_workflows(root)
    jobs = _our_jobs(root, workflows)
    found += [diagnosis for job in jobs for diagnosis in job.examine()]
    found += [*_following_nothing(workflows), *_missing_from_queue(jobs)]
    unused = "No workflow names the action. Unless one calls it through another action, run `split-merge init`."
    return found or [Diagnosis("warning", "workflows", unused)]


def named_tasks(root: Path) -> list[TaskSource]:
    """The tasks that the workflows run, as far as they can be known without running a workflow."""
    return [source for job in _our_jobs(root, _read_workflows(root)[0]) for source in job.tasks()]


def _read_workflows(root: Path) -> tuple[dict[str, Workflow], list[Diagnosis]]:
    """The workflows by file name, and a problem for each that cannot be read."""
    workflows, unreadable = {}, []
    for path in sorted(path for suffix in ("yml", "yaml") for path in root.glob(f".github/workflows/*.{suffix}")):
        try:
            workflows[path.name] = read_workflow(path)
        except SplitMergeError as error:
            unreadable.append(Diagnosis("problem", path.name, str(error)))
    return workflows, unreadable


def _our_jobs(root: Path, workflows: Mapping[str, Workflow]) -> list["_Job"]:
    return [
        _Job(f"{file}, job {name}", root, workflow, job)
        for file, workflow in workflows.items()
        for name, job in workflow.jobs.items()
        if any(step.is_ours for step in job.steps)
    ]


def _following_nothing(workflows: Mapping[str, Workflow]) -> Iterator[Diagnosis]:
    """`workflow_run` follows a workflow by its name, and GitHub says nothing when that has changed."""
    names = [workflow.name or f".github/workflows/{file}" for file, workflow in workflows.items()]
    for file, workflow in workflows.items():
        for followed in workflow.listed("workflow_run", "workflows"):
            if followed not in names and not fnmatch.filter(names, followed):
                yield Diagnosis(
                    "warning", file, f"It follows `{followed}`, and no workflow has that `name`. Correct `workflows`."
                )


def _missing_from_queue(jobs: Sequence["_Job"]) -> Iterator[Diagnosis]:
    if not any("merge_group" in job.workflow.events for job in jobs):
        return
    for job in jobs:
        if _PULL_REQUEST_EVENTS.intersection(job.workflow.events) and "merge_group" not in job.workflow.events:
            why = "Another gate runs in the merge queue, and this one does not."
            yield Diagnosis("warning", job.subject, f"{why} If it is required, add `merge_group:` to `on`.")


@dataclass(frozen=True)
class _Job:
    subject: str
    root: Path
    workflow: Workflow
    job: WorkflowJob

    def tasks(self) -> Iterator[TaskSource]:
        for step in self.job.steps:
            if step.is_ours and not any("${{" in step.given(key) for key in (*_DECIDING_INPUTS, "prompt", "rules")):
                with suppress(SplitMergeError, OSError):  # `examine` reports it.
                    self._task(step)
                    if _phase(step) in ("all", "run"):
                        yield TaskSource(config=self._task_file(step), overrides=step.task_keys)

    def examine(self) -> Iterator[Diagnosis]:
        checkouts = [step for step in self.job.steps if step.is_checkout]
        ours = [step for step in self.job.steps if step.is_ours]
        needs: list[Rights] = []
        uses: list[Rights] = []
        for step in ours:
            if open_inputs := [key for key in _DECIDING_INPUTS if "${{" in step.given(key)]:
                yield self._warning(f"`{open_inputs[0]}` is an expression, so check its key and permissions yourself.")
                continue
            try:
                given = ((key.lower(), step.given(key)) for key in step.inputs)
                Inputs({key: text for key, text in given if text and not (key in INPUTS and "${{" in text)}).check()
                task = self._task(step)
                needs.append(self._needs(step, task))
                uses.append(permissions.useful(_phase(step), task.deliver))
            except (SplitMergeError, OSError) as error:
                yield self._problem(str(error))
                continue
            yield from self._key(step, task)
            yield from self._override(task)
            yield from self._withdrawals(step)
            yield from self._forks(task)
            yield from self._renovate(task)
        if any(re.search(r"pull_request\.(draft|state)\b", scope.condition) for scope in (self.job, *ours)):
            yield self._warning(
                "It can pass without running. Its `if` goes by the event, which after `git push && gh pr ready` still "
                "says draft, and a skipped check counts as passed. Take `draft` and `state` out of the `if`."
            )
        if any(step.given("persist-credentials").lower() != "false" for step in checkouts):
            yield self._warning("The checkout leaves its token on disk. Give it `persist-credentials: false`.")
        need = permissions.joined({"contents": Access.read} if checkouts else {}, *needs)
        yield from self._permissions(need, permissions.joined(need, *uses), complete=len(needs) == len(ours))

    def _task(self, step: Step) -> Task:
        """The step's task, as far as it decides what the job needs. Other inputs may be expressions."""
        path = self._task_file(step)
        file = read_keys(path.read_bytes(), os.path.relpath(path, self.root)) if path else None
        return build_task(file, {**step.task_keys, "prompt": "Any."})

    def _task_file(self, step: Step) -> Path | None:
        if _phase(step) in ("publish", "rerun"):
            return None
        if config := step.given("config"):
            path = self.root / step.given("working-directory", ".") / config
            if not path.is_file():
                raise SplitMergeError(f"The task file {config} does not exist. Correct `config`.")
            return path
        if step.given("prompt"):
            return None
        default = next(filter(Path.is_file, (self.root / name for name in DEFAULT_FILES)), None)
        if not (default or step.given("rules") or step.given("command")):
            raise SplitMergeError(f"There is no task. Write {DEFAULT_FILES[0]}, or set `config` or `prompt`.")
        return default

    def _needs(self, step: Step, task: Task) -> Rights:
        rights = permissions.needed(_phase(step), task.deliver, self.workflow.events)
        federated = _phase(step) in _WITH_MODEL and any(FEDERATION_RULE in env for env in self._environments(step))
        identity = {"id-token": Access.write} if federated else {}
        token = step.given("github-token", "github.token")
        if "github.token" not in token and "secrets.github_token" not in token.lower():
            return identity
        return rights | identity | ({"actions": Access.read} if step.given("run-id") else {})

    def _environments(self, step: Step) -> list[dict[str, str] | str]:
        return [self.workflow.env, self.job.env, step.env]

    def _key(self, step: Step, task: Task) -> Iterator[Diagnosis]:
        environments = self._environments(step)
        if _phase(step) not in _WITH_MODEL or any(isinstance(env, str) for env in environments):
            return
        variables = {name for env in environments for name in env}
        variables |= {variable for name, variable in VARIABLES.items() if step.given(name)}
        for wanted in filter(variables.isdisjoint, driver_class(task).keys_needed(task)):
            inputs = [f"with: {name}" for name, variable in VARIABLES.items() if variable == wanted[0]]
            place = next(iter(inputs), f"env: {wanted[0]}")
            yield self._problem(f"The action gets no model key. Set `{place}` to ${{{{ secrets.{wanted[0]} }}}}.")

    def _override(self, task: Task) -> Iterator[Diagnosis]:
        events = _PULL_REQUEST_EVENTS.intersection(self.workflow.events)
        if task.override_label and any("labeled" not in self.workflow.listed(event, "types") for event in events):
            yield self._warning("The override label starts no run. Add `labeled` and `unlabeled` to `types`.")

    def _withdrawals(self, step: Step) -> Iterator[Diagnosis]:
        # Without `types`, a comment event has them all.
        types = (self.workflow.listed(event, "types") for event in ("issue_comment", "pull_request_review_comment"))
        if _phase(step) == "rerun" and any(listed and not {"edited", "deleted"} <= {*listed} for listed in types):
            yield self._warning(
                "A dismissal that is edited or deleted starts no run, so the check stays green. " + _REPLACE_DISMISS
            )
        elif _phase(step) == "rerun" and "'/split-merge dismiss'" in self.job.condition:
            yield self._warning(
                "Its `if` lets no reply to a finding through, so the judge answers only at the next push. "
                + _REPLACE_DISMISS
            )

    def _forks(self, task: Task) -> Iterator[Diagnosis]:
        privileged = not {"pull_request_target", "workflow_run", "issue_comment"}.isdisjoint(self.workflow.events)
        if privileged and task.forks == "run" and not task.sandbox and any(map(task.commands, COMMAND_KEYS)):
            yield self._problem(
                "A fork's code can run beside its secrets. Remove the commands, or remove `sandbox: false`."
            )

    def _renovate(self, task: Task) -> Iterator[Diagnosis]:
        if task.kind == "repair" and task.deliver == "commit" and (file := renovate_file_without_cure(self.root)):
            yield Diagnosis("warning", file, f"Unless a preset does so, {RENOVATE_CURE}")

    def _permissions(self, need: Rights, most: Rights, *, complete: bool) -> Iterator[Diagnosis]:
        declared = self.workflow.permissions if self.job.permissions is None else self.job.permissions
        cure = f"`permissions: {{{spelled(need)}}}`" if complete else "`permissions`"
        if declared is None:
            yield self._warning(f"Its token's rights depend on settings elsewhere. Give the job {cure}.")
            return
        have = permissions.granted(declared)
        missing = beyond(need, have)
        excess = beyond(have, most) if complete else {}
        if missing:
            yield self._problem(f"Its token lacks {spelled(missing)}. Give the job {cure}.")
        if excess:
            yield self._warning(
                f"Its token has more than the action needs ({spelled(excess)}). Unless another step needs that, give "
                f"the job {cure}."
            )
        if complete and not missing and not excess:
            yield Diagnosis(
                "ok", self.subject, f"its permissions are what the action needs ({spelled(need) or 'none'})"
            )

    def _warning(self, message: str) -> Diagnosis:
        return Diagnosis("warning", self.subject, message)

    def _problem(self, message: str) -> Diagnosis:
        return Diagnosis("problem", self.subject, message)


def _phase(step: Step) -> str:
    return step_named(step.given("step"))
