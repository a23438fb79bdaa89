"""The few keys of a task that publishing goes by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from split_merge.model.task import Deliver, Task
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import Keys


@dataclass(frozen=True)
class Policy:
    """The task's keys that say who may overrule it. They must come from the base or the workflow."""

    override_label: str | None = None
    waivers: Literal["anyone", "writers", "reviewers"] = "writers"

    @property
    def author_may_dismiss(self) -> bool:
        return self.waivers != "reviewers"


@dataclass(frozen=True)
class Terms:
    name: str
    deliver: Deliver
    policy: Policy

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(task.name, task.deliver, Policy(task.override_label, task.waivers))

    @classmethod
    def from_keys(cls, file: Keys | None, overrides: Mapping[str, str]) -> Self:
        """Read the terms with the checks and the defaults of a whole task."""
        return cls.of(build_task(file, {**overrides, "prompt": "Publish."}))
