"""The inputs of `action.yml`, which all arrive as text."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from split_merge.github.terms import Terms
from split_merge.model import limits, spelling
from split_merge.model.errors import SplitMergeError
from split_merge.model.shard import Shard
from split_merge.model.task import KEYS
from split_merge.run.options import Options
from split_merge.task.yaml_file import Keys

VARIABLES = {
    "github-token": "GITHUB_TOKEN",
    "anthropic-api-key": "ANTHROPIC_API_KEY",
    "openai-api-key": "OPENAI_API_KEY",
    "claude-code-oauth-token": "CLAUDE_CODE_OAUTH_TOKEN",
}
_STEPS = ("all", "plan", "run", "merge", "publish", "rerun", "replay")
_ONLY_IN_STEPS = {"shards": ("plan",), "shard": ("run",), "run-id": ("merge", "publish")}
INPUTS = {*KEYS, *VARIABLES, *_ONLY_IN_STEPS, "config", "working-directory", "paths", "base", "all", "cache", "step"}


def step_named(text: str) -> str:
    step = text.lower() or "all"
    if step not in _STEPS:
        raise SplitMergeError(f"step: {step!r} is not a step. {spelling.did_you_mean(step, _STEPS)}")
    return step


@dataclass(frozen=True)
class Inputs:
    given: Mapping[str, str]
    """The inputs that are not empty, by their names in lower case."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = {name: str(value).strip() for name, value in json.loads(text).items()}
        return cls({name.lower(): value for name, value in values.items() if value})

    @property
    def step(self) -> str:
        return step_named(self.given.get("step", ""))

    @property
    def variables(self) -> dict[str, str]:
        """The inputs that the commands take from their environment."""
        return {variable: self.given[name] for name, variable in VARIABLES.items() if name in self.given}

    @property
    def shards(self) -> int | None:
        text = self.given.get("shards")
        if text and not (text.isdecimal() and 1 <= int(text) <= limits.SHARDS):
            raise SplitMergeError(f"shards: {text!r} is not a whole number from 1 to {limits.SHARDS}.")
        return int(text) if text else None

    def options(self, environ: Mapping[str, str]) -> Options:
        given = self.given
        return Options(
            {**environ, **self.variables},
            Path.cwd() / given.get("working-directory", "."),
            config=Path(given["config"]) if "config" in given else None,
            keys={key: given[key] for key in KEYS if key in given},
            paths=[Path(line.strip()) for line in given.get("paths", "").splitlines() if line.strip()],
            base=given.get("base"),
            everything=self._switch("all", default=False),
            cache=self._switch("cache", default=True),
            shard=Shard.parse(given["shard"]) if "shard" in given else None,
        )

    def task_to_publish(self) -> Terms:
        """Read the task's name and delivery from the inputs alone, so that a job which publishes needs no checkout."""
        file = Keys(self.given["config"], {}, {}) if "config" in self.given else None
        keys = {key: self.given[key] for key in ("name", "deliver") if key in self.given}
        return Terms.from_keys(file, keys)

    def check(self) -> None:
        """Raise `SplitMergeError` for an input that is unknown, is malformed or does not fit the step."""
        # The runner only warns of an unknown input, and a misspelled `fail-on` would leave the gate open.
        if unknown := min(self.given.keys() - INPUTS, default=None):
            raise SplitMergeError(f"{unknown!r} is not an input. {spelling.did_you_mean(unknown, sorted(INPUTS))}")
        for name, steps in _ONLY_IN_STEPS.items():
            if self.step not in steps and name in self.given:
                raise SplitMergeError(
                    f"{name}: it means nothing to `step: {self.step}`. Set `step` to {' or '.join(steps)}."
                )
        if self.step == "replay" and ("paths" in self.given or self._switch("all", default=False)):
            raise SplitMergeError("`step: replay` takes past changes, not `paths` or `all`. Use `base` or `include`.")
        _ = self.shards  # This raises if `shards` is malformed.
        run = self.given.get("run-id", "last")
        if run != "last" and not run.isdecimal():
            raise SplitMergeError(f"run-id: {run!r} is not the number of a workflow run, or `last`.")

    def _switch(self, name: str, *, default: bool) -> bool:
        value = self.given.get(name, str(default)).lower()
        if value not in ("true", "false"):
            raise SplitMergeError(f"{name}: {value!r} is neither true nor false.")
        return value == "true"
