"""As much of a workflow file as `doctor` reads."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, ValidationError

from split_merge.action.inputs import step_named
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import KEYS
from split_merge.model.values import Value, first_problem


class _Scope(Value):
    """The settings that a workflow, a job and a step have in common."""

    env: dict[str, str] | str = Field({})
    permissions: dict[str, str] | str | None = None
    condition: str = Field("", alias="if")


class Step(_Scope):
    uses: str = ""
    inputs: dict[str, str] = Field({}, alias="with")

    @property
    def uses_action(self) -> bool:
        return bool(re.match(r"[^/]+/split-merge-action@", self.uses, re.IGNORECASE))

    @property
    def is_checkout(self) -> bool:
        return self.uses.startswith("actions/checkout@")

    @property
    def task_keys(self) -> dict[str, str]:
        """The task keys that the step's inputs set, apart from expressions."""
        return {key: self.given(key) for key in KEYS if self.given(key) and not self.expressions([key])}

    @property
    def mode(self) -> str:
        """The action's input `step`, such as `all` or `publish`. Raises `SplitMergeError` if that is no known step."""
        return step_named(self.given("step"))

    def given(self, name: str, default: str = "") -> str:
        return self.inputs.get(name, "").strip() or default

    def expressions(self, names: Iterable[str]) -> list[str]:
        """Return those of the named inputs that hold an expression, whose value only GitHub knows."""
        return [name for name in names if "${{" in self.given(name)]


class WorkflowJob(_Scope):
    steps: tuple[Step, ...] = ()


class Workflow(_Scope):
    name: str = ""
    on: dict[str, Any] | list[str] | str
    jobs: dict[str, WorkflowJob]

    @property
    def events(self) -> list[str]:
        return [self.on] if isinstance(self.on, str) else list(self.on)

    def listed(self, event: str, key: str) -> list[str]:
        """Return the values of an event's filter, such as `types`. There are none if the event has no such filter."""
        filters = self.on.get(event) if isinstance(self.on, dict) else None
        values = filters.get(key, []) if isinstance(filters, dict) else []
        return [values] if isinstance(values, str) else list(map(str, values))


def read_workflow(path: Path) -> Workflow:
    """Read a workflow. If it does not use the action, read only its name, so that its faults are not reported."""
    try:
        content = path.read_bytes()
        if b"/split-merge-action@" not in content.lower():
            name = re.search(r"""(?m)^name: *["']?(.*?)["']?\s*(?: #.*)?$""", content.decode("utf-8-sig", "replace"))
            return Workflow(name=name[1] if name else "", on=[], jobs={})
        # This loader leaves every scalar a string, as inputs are, and does not take `on` for true.
        return Workflow.model_validate(yaml.load(content, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        why = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except ValidationError as error:
        why = first_problem(error)
    except (yaml.YAMLError, OSError, RecursionError) as error:
        why = str(error)
    raise SplitMergeError(f"It cannot be read as a workflow ({why}). Correct it; actionlint can help.")
