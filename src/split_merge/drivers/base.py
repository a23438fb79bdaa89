"""What a driver is: an async callable from an assignment to an answer."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from split_merge.model.errors import RunnerError
from split_merge.model.files import Unit
from split_merge.model.report import Bucket, Problem
from split_merge.model.result import Tokens
from split_merge.model.task import Role


@dataclass
class Receipt:
    """What a driver notes as it goes. Unlike its answer, this survives a failure or a timeout."""

    allowance_usd: float | None = None
    """The most that the attempt should spend."""
    cost_usd: float | None = None
    tokens: Tokens | None = None
    killed: bool = False
    answer: str | None = None
    """As it was given, for the result folder."""
    unfinished: dict[str, Problem] = field(default_factory=dict)
    """Why a path is not done, where the driver knows."""
    slow_down: Callable[[], None] = lambda: None
    """Call on meeting a rate limit that the driver is going to wait out by itself."""

    def note(self, answer: BaseModel | Mapping[str, Any] | str) -> object:
        """Record an answer and its cost, valid or not, and give it back as JSON data, or None if it is none.

        An answer that reports a rate limit or a bad key raises, since those concern the whole pool.
        """
        try:
            given = answer.model_dump() if isinstance(answer, BaseModel) else answer
            self.answer = given if isinstance(given, str) else json.dumps(dict(given), indent=2, default=_plain)
            data = json.loads(self.answer)
        except (ValueError, TypeError, RecursionError):
            return None
        if not isinstance(data, dict):
            return data
        cost, error = data.get("cost_usd"), data.get("error")
        if isinstance(cost, int | float) and 0 <= cost < 1e9:
            self.cost_usd = float(cost)
        with contextlib.suppress(ValidationError):
            self.tokens = Tokens.model_validate(data["tokens"]) if "tokens" in data else self.tokens
        if isinstance(error, dict) and error.get("kind") in ("rate_limited", "auth"):
            raise RunnerError(error["kind"], str(error.get("message") or "The subagent said no more."))
        return data


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise TypeError(type(value))


@dataclass(frozen=True)
class Assignment(Bucket):
    """One attempt, as a driver gets it. `paths` are relative to `workspace`."""

    prompt: str = ""
    """The task in words, followed by its context files."""
    role: Role = "editor"
    feedback: str | None = None
    """Why the last attempt at these files failed."""
    workspace: Path = Path()
    units: tuple[Unit, ...] = ()
    concern: str | None = None
    candidates: tuple[Mapping[str, Any], ...] = ()
    temporary: Path | None = None
    """An empty directory for this attempt's own use."""
    tree: Path | None = None
    """A copy of the whole repository to read, beside a sparse workspace."""
    receipt: Receipt = field(default_factory=Receipt)

    @property
    def companions(self) -> tuple[str, ...]:
        """Further files that it owns, existing or new."""
        return tuple(source.path for unit in self.units for source, _ in unit.companions)

    @property
    def diff(self) -> str | None:
        """What the change did to its files, in a review and under `scope: lines`."""
        sources = [source for unit in self.units for source in unit.inputs if source.diff is not None]
        if not sources:
            return None
        return "".join(
            f"--- {f'a/{source.path}' if source.base else '/dev/null'}\n"
            f"+++ {f'b/{source.path}' if source.blob else '/dev/null'}\n{source.diff}"
            for source in sources
        )


Driver = Callable[[Assignment], Awaitable[BaseModel | Mapping[str, Any] | str]]
"""An editor answers with a `SubagentReport`, or its fields as a mapping or as JSON; other roles likewise."""
