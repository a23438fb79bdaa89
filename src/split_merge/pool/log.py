"""Records a run's attempts and warnings. All text from subagents passes through here, and has its secrets removed."""

import json
from typing import Any

import anyio

from split_merge.drivers.meter import Meter
from split_merge.model.events import AttemptFinished, Event, Notice, Subscriber
from split_merge.model.report import Problem, Status, SubagentReport
from split_merge.model.result import Attempt
from split_merge.model.task import Role
from split_merge.pool.bucket import AttemptResult, QueuedBucket
from split_merge.process.secrets import Secrets

_LONGEST_TEXT = 8000


class RunLog:
    def __init__(self, secrets: Secrets, started: float) -> None:
        self.subscribers: list[Subscriber] = []
        self.attempts: list[Attempt] = []
        self.reports: dict[str, str] = {}
        """Each subagent's own answer, by its id."""
        self.outputs: dict[str, str] = {}
        """What each subagent printed, by its id, and what `verify` printed."""
        self.notices: list[str] = []
        self._secrets, self._started = secrets, started

    @property
    def seconds(self) -> float:
        return round(anyio.current_time() - self._started, 3)

    def emit(self, event: Event) -> None:
        for subscriber in self.subscribers:
            subscriber(event)

    def warn(self, text: str) -> None:
        """Show a warning now, and keep it for the result. A repeated warning is dropped."""
        text = self.clean(text)
        if text not in self.notices:
            self.notices.append(text)
            self.emit(Notice(text, warning=True))

    def clean(self, text: str) -> str:
        """Redact secrets, and cut the text to a length that can be shown."""
        text = self._secrets.redact(text)
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} [...]"

    def clean_problem(self, problem: Problem) -> Problem:
        return problem.model_copy(update={"message": self.clean(problem.message)})

    def record(
        self, bucket: QueuedBucket[Any], role: Role, result: AttemptResult[Any], meter: Meter, started: float
    ) -> None:
        """Log a finished attempt, and announce it."""
        problems = [result.problems[unit.name] for unit in bucket.units if unit.name in result.problems]
        error = result.crash or next(iter(problems), None)
        status: Status
        if not error:
            status = "unchanged" if result.unchanged else "ok"
        elif result.crash or len(problems) == len(bucket.units):
            status = "failed"
        else:
            status = "partial"
        attempt = Attempt(
            subagent_id=bucket.id,
            role=role,
            concern=bucket.concern,
            status=status,
            paths=bucket.paths if result.paths is None else result.paths,
            error=self.clean_problem(error) if error else None,
            notes=self.clean(result.notes) if result.notes else None,
            started_seconds=round(started - self._started, 3),
            elapsed_seconds=round(anyio.current_time() - started, 3),
            cost_usd=meter.cost_usd,
            tokens=meter.tokens,
            model=self.clean(meter.model) if meter.model else None,
        )
        self.attempts.append(attempt)
        self.reports[bucket.id] = self._secrets.redact(meter.answer or "") or _substitute_report(attempt)
        if meter.output:
            self.outputs[bucket.id] = self._secrets.redact(meter.output)
        self.emit(AttemptFinished(attempt))


def _substitute_report(attempt: Attempt) -> str:
    """Write a report for a subagent that gave none, so that every attempt has a file in the result folder."""
    report = SubagentReport(
        subagent_id=attempt.subagent_id, status="failed", error=attempt.error, elapsed_seconds=attempt.elapsed_seconds
    )
    return json.dumps(report.model_dump(), indent=2)
