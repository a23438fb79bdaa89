"""What a run remembers of its attempts. Text from subagents enters here, so here its secrets are taken out."""

import json
from typing import Any

import anyio

from split_merge.drivers.base import Receipt
from split_merge.model.events import AttemptFinished, Notice, Subscriber
from split_merge.model.report import Problem, Status, SubagentReport
from split_merge.model.result import Attempt
from split_merge.model.task import Role
from split_merge.pool.bucket import Job
from split_merge.process.secrets import Secrets

_LONGEST_TEXT = 8000


class Journal:
    def __init__(self, emit: Subscriber, secrets: Secrets, started: float) -> None:
        self.emit = emit
        self.attempts: list[Attempt] = []
        self.reports: dict[str, str] = {}
        self.notices: list[str] = []
        self._secrets, self._started = secrets, started

    @property
    def seconds(self) -> float:
        return round(anyio.current_time() - self._started, 3)

    def warn(self, text: str) -> None:
        """Tell whoever is watching, and whoever reads the result."""
        if (text := self.clean(text)) not in self.notices:
            self.notices.append(text)
            self.emit(Notice(text, warning=True))

    def clean(self, text: str) -> str:
        text = self._secrets.redact(text)
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} [...]"

    def clean_failure(self, failure: Problem) -> Problem:
        return Problem(kind=failure.kind, message=self.clean(failure.message))

    def record(
        self,
        job: Job[Any],
        role: Role,
        status: Status,
        error: Problem | None,
        notes: str | None,
        receipt: Receipt,
        started: float,
    ) -> None:
        attempt = Attempt(
            subagent_id=job.id,
            role=role,
            concern=job.concern,
            status=status,
            paths=job.paths,
            error=self.clean_failure(error) if error else None,
            notes=self.clean(notes) if notes else None,
            started_seconds=round(started - self._started, 3),
            elapsed_seconds=round(anyio.current_time() - started, 3),
            cost_usd=receipt.cost_usd,
            tokens=receipt.tokens,
        )
        self.attempts.append(attempt)
        self.reports[job.id] = self._secrets.redact(receipt.answer or "") or _in_place_of_answer(attempt)
        self.emit(AttemptFinished(attempt))


def _in_place_of_answer(attempt: Attempt) -> str:
    report = SubagentReport(
        subagent_id=attempt.subagent_id, status="failed", error=attempt.error, elapsed_seconds=attempt.elapsed_seconds
    )
    return json.dumps(report.model_dump(), indent=2)
