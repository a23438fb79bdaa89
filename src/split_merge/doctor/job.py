"""Checking one job that uses the action: its inputs, its key, its triggers and its token's permissions."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from split_merge.action.inputs import INPUTS, VARIABLES, Inputs
from split_merge.doctor import permissions
from split_merge.doctor.diagnosis import Diagnosis
from split_merge.doctor.permissions import Access, Rights, beyond, spelled
from split_merge.doctor.workflow_file import Step, Workflow, WorkflowJob
from split_merge.drivers.choose import driver_class
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Task
from split_merge.process.environment import FEDERATION_RULE
from split_merge.recipes import ACTION
from split_merge.recipes.bots import RENOVATE_CURE, renovate_file_without_cure
from split_merge.recipes.workflow import DISMISS_NAME
from split_merge.task.load import TaskSource
from split_merge.task.task_file import DEFAULT_FILES, build_task
from split_merge.task.yaml_file import read_keys

PULL_REQUEST_EVENTS = {"pull_request", "pull_request_target"}
_EVENTS_WITH_SECRETS_FOR_FORKS = {"pull_request_target", "workflow_run", "issue_comment"}
_COMMENT_EVENTS = ("issue_comment", "pull_request_review_comment")
_MODES_WITH_MODEL = ("all", "run", "replay")
# These inputs decide which key and which permissions a step needs. If any is an expression, doctor cannot tell.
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
class ActionJob:
    """A job in which at least one step uses the action."""

    subject: str
    """What the report calls the job."""
    root: Path
    workflow: Workflow
    job: WorkflowJob

    def examine(self) -> Iterator[Diagnosis]:
        """Check each step that uses the action, and then the job as a whole."""
        understood: list[tuple[Step, Task]] = []
        for step in self._action_steps:
            if expressions := step.expressions(_DECIDING_INPUTS):
                yield self._warning(f"`{expressions[0]}` is an expression, so check its key and permissions yourself.")
                continue
            try:
                _check_inputs(step)
                task = self._read_task(step)
            except (SplitMergeError, OSError) as error:
                yield self._problem(str(error))
                continue
            understood.append((step, task))
            yield from self._check_key(step, task)
            yield from self._check_override_label(task)
            yield from self._check_comment_triggers(step)
            yield from self._check_forks(task)
            yield from self._check_renovate(task)
        yield from self._check_conditions()
        yield from self._check_checkouts()
        yield from self._check_permissions(understood)

    def tasks(self) -> Iterator[TaskSource]:
        """Yield each task that the job runs, unless an expression hides the task or the task does not load."""
        for step in self._action_steps:
            if step.expressions((*_DECIDING_INPUTS, "prompt", "rules")):
                continue
            try:
                self._read_task(step)
            except (SplitMergeError, OSError):
                continue  # `examine` reports the error.
            if step.mode in ("all", "run"):
                yield TaskSource(config=self._task_file(step), overrides=step.task_keys)

    @property
    def _action_steps(self) -> list[Step]:
        return [step for step in self.job.steps if step.uses_action]

    @property
    def _checkouts(self) -> list[Step]:
        return [step for step in self.job.steps if step.is_checkout]

    def _read_task(self, step: Step) -> Task:
        """Read a step's task. Its prompt decides nothing here and may be an expression, so a stand-in replaces it."""
        path = self._task_file(step)
        file = read_keys(path.read_bytes(), os.path.relpath(path, self.root)) if path else None
        return build_task(file, {**step.task_keys, "prompt": "Any."})

    def _task_file(self, step: Step) -> Path | None:
        if step.mode in ("publish", "rerun"):
            return None
        if config := step.given("config"):
            path = self.root / step.given("working-directory", ".") / config
            if not path.is_file():
                raise SplitMergeError(f"The task file {config} does not exist. Correct `config`.")
            return path
        if step.given("prompt"):
            return None
        for name in DEFAULT_FILES:
            if (self.root / name).is_file():
                return self.root / name
        if step.given("rules") or step.given("command"):
            return None
        raise SplitMergeError(f"There is no task. Write {DEFAULT_FILES[0]}, or set `config` or `prompt`.")

    def _environments(self, step: Step) -> list[dict[str, str] | str]:
        """Return each `env` that reaches a step. A string is an expression."""
        return [self.workflow.env, self.job.env, step.env]

    def _check_key(self, step: Step, task: Task) -> Iterator[Diagnosis]:
        environments = self._environments(step)
        if step.mode not in _MODES_WITH_MODEL or any(isinstance(env, str) for env in environments):
            return
        input_for = {variable: name for name, variable in VARIABLES.items()}
        variables = {name for env in environments for name in env}
        variables |= {variable for variable, name in input_for.items() if step.given(name)}
        for alternatives in driver_class(task).keys_needed(task):
            if variables.isdisjoint(alternatives):
                variable = alternatives[0]
                place = f"with: {input_for[variable]}" if variable in input_for else f"env: {variable}"
                yield self._problem(f"The action gets no model key. Set `{place}` to ${{{{ secrets.{variable} }}}}.")

    def _check_override_label(self, task: Task) -> Iterator[Diagnosis]:
        events = PULL_REQUEST_EVENTS.intersection(self.workflow.events)
        if task.override_label and any("labeled" not in self.workflow.listed(event, "types") for event in events):
            yield self._warning("The override label starts no run. Add `labeled` and `unlabeled` to `types`.")

    def _check_comment_triggers(self, step: Step) -> Iterator[Diagnosis]:
        """Check that `step: rerun` is started by every comment that could change a review's verdict."""
        if step.mode != "rerun":
            return
        if any(self._misses_edits(event) for event in _COMMENT_EVENTS):
            cause = "A dismissal that is edited or deleted starts no run, so the check stays green."
            yield self._warning(f"{cause} {_REPLACE_DISMISS}")
        elif "'/split-merge dismiss'" in self.job.condition:
            cause = "Its `if` lets no reply to a finding through, so the judge answers only at the next push."
            yield self._warning(f"{cause} {_REPLACE_DISMISS}")

    def _misses_edits(self, event: str) -> bool:
        """Whether a comment event leaves out edits or deletions. An event without `types` has every type."""
        types = self.workflow.listed(event, "types")
        return bool(types) and not ("edited" in types and "deleted" in types)

    def _check_forks(self, task: Task) -> Iterator[Diagnosis]:
        has_secrets = _EVENTS_WITH_SECRETS_FOR_FORKS.intersection(self.workflow.events)
        if has_secrets and task.forks == "run" and task.has_commands and not task.sandbox:
            yield self._problem(
                "A fork's code can run beside its secrets. Remove the commands, or remove `sandbox: false`."
            )

    def _check_renovate(self, task: Task) -> Iterator[Diagnosis]:
        if task.kind != "repair" or task.deliver != "commit":
            return
        if file := renovate_file_without_cure(self.root):
            yield Diagnosis("warning", file, f"Unless a preset does so, {RENOVATE_CURE}")

    def _check_conditions(self) -> Iterator[Diagnosis]:
        conditions = [self.job.condition, *(step.condition for step in self._action_steps)]
        if any(re.search(r"pull_request\.(draft|state)\b", condition) for condition in conditions):
            yield self._warning(
                "It can pass without running. Its `if` goes by the event, which after `git push && gh pr ready` still "
                "says draft, and a skipped check counts as passed. Take `draft` and `state` out of the `if`."
            )

    def _check_checkouts(self) -> Iterator[Diagnosis]:
        if any(step.given("persist-credentials").lower() != "false" for step in self._checkouts):
            yield self._warning("The checkout leaves its token on disk. Give it `persist-credentials: false`.")

    def _check_permissions(self, understood: list[tuple[Step, Task]]) -> Iterator[Diagnosis]:
        """Compare the token's rights with what the steps need. An excess shows only if every step is understood."""
        knows_all = len(understood) == len(self._action_steps)
        for_checkout = {"contents": Access.read} if self._checkouts else {}
        needed = permissions.joined(for_checkout, *(self._rights_needed(step, task) for step, task in understood))
        useful = permissions.joined(needed, *(permissions.useful(step.mode, task.deliver) for step, task in understood))
        cure = f"`permissions: {{{spelled(needed)}}}`" if knows_all else "`permissions`"

        declared = self.workflow.permissions if self.job.permissions is None else self.job.permissions
        if declared is None:
            yield self._warning(f"Its token's rights depend on settings elsewhere. Give the job {cure}.")
            return
        granted = permissions.granted(declared)
        missing = beyond(needed, granted)
        if missing:
            yield self._problem(f"Its token lacks {spelled(missing)}. Give the job {cure}.")
        if not knows_all:
            return
        if excess := beyond(granted, useful):
            yield self._warning(
                f"Its token has more than the action needs ({spelled(excess)}). Unless another step needs that, give "
                f"the job {cure}."
            )
        elif not missing:
            message = f"its permissions are what the action needs ({spelled(needed) or 'none'})"
            yield Diagnosis("ok", self.subject, message)

    def _rights_needed(self, step: Step, task: Task) -> Rights:
        rights: Rights = {}
        # A step that is given a token of its own asks GitHub for nothing with the job's token.
        token = step.given("github-token", "github.token")
        if "github.token" in token or "secrets.github_token" in token.lower():
            rights |= permissions.needed(step.mode, task.deliver, self.workflow.events)
            if step.given("run-id"):
                rights["actions"] = Access.read
        if step.mode in _MODES_WITH_MODEL and any(FEDERATION_RULE in env for env in self._environments(step)):
            rights["id-token"] = Access.write
        return rights

    def _warning(self, message: str) -> Diagnosis:
        return Diagnosis("warning", self.subject, message)

    def _problem(self, message: str) -> Diagnosis:
        return Diagnosis("problem", self.subject, message)


def _check_inputs(step: Step) -> None:
    """Raise the error that the action would raise for a step's inputs. The value of an expression is not checked."""
    inputs = {}
    for name in step.inputs:
        is_known_expression = name.lower() in INPUTS and step.expressions([name])
        if step.given(name) and not is_known_expression:
            inputs[name.lower()] = step.given(name)
    Inputs(inputs).check()
