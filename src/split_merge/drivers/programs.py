"""The drivers that run the task's own program: `command` and `envelope`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from split_merge.drivers import disk, prompts
from split_merge.drivers.base import Assignment
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.report import SubagentReport
from split_merge.model.task import Role, Task
from split_merge.process.child import excerpt
from split_merge.process.command import Shell, run_command, run_once
from split_merge.task.agent import Agent


@dataclass(frozen=True)
class CommandDriver:
    """Any program that edits files in place. Its exit status says whether it did the work."""

    command: tuple[str, ...]
    shell: Shell = field(repr=False)

    async def __call__(self, assignment: Assignment) -> SubagentReport:
        finished = await run_command(
            self.command,
            assignment.paths,
            cwd=assignment.workspace,
            env=self.shell.env(assignment.workspace, assignment.temporary),
            stdin=prompts.for_command(assignment).encode(errors="replace"),
        )
        if not finished.ok:
            raise RunnerError("driver_failed", finished.explain(self.command[0]))
        files = disk.look(assignment).values()
        edited = [change for change in files if change.before != change.after]
        return disk.report(assignment, edited, [change.path for change in files if change.before == change.after])


@dataclass(frozen=True)
class EnvelopeDriver:
    """A program that reads one JSON object and writes one."""

    command: tuple[str, ...]
    shell: Shell = field(repr=False)
    task: Task
    agents: Mapping[Role, Agent]

    async def __call__(self, assignment: Assignment) -> str:
        finished = await run_once(
            self.command,
            assignment.paths,
            cwd=assignment.workspace,
            env=self.shell.env(assignment.workspace, assignment.temporary),
            stdin=json.dumps(self._envelope(assignment)).encode(),
            capture=limits.REPORT_BYTES,
        )
        assignment.receipt.killed = finished.killed
        if len(finished.stdout) > limits.REPORT_BYTES:
            raise RunnerError("invalid_report", f"The answer is over {limits.REPORT_BYTES:,} bytes.")
        answer = finished.stdout.decode("utf-8-sig", errors="replace")
        if not finished.ok:
            # It may have said what it spent, or that it met a rate limit, before it gave up.
            assignment.receipt.note(answer)
            raise RunnerError("driver_failed", finished.explain(self.command[0]))
        if not answer.strip():
            raise RunnerError("invalid_report", f"It exited without an answer. {excerpt(finished.stderr)}".strip())
        return answer

    def _envelope(self, assignment: Assignment) -> dict[str, object]:
        by_role: dict[Role, dict[str, object]] = {
            "editor": {"companions": assignment.companions, "diff": assignment.diff},
            "scoper": {"branches": self.task.branches},
            "searcher": {"concern": assignment.concern, "diff": assignment.diff or ""},
            "judge": {"candidates": assignment.candidates},
        }
        return {
            "role": assignment.role,
            "subagent_id": assignment.subagent_id,
            "paths": assignment.paths,
            "prompt": assignment.prompt,
            "feedback": assignment.feedback,
            "instructions": self.agents[assignment.role].instructions,
            "budget_usd": assignment.receipt.allowance_usd,
            **by_role[assignment.role],
        }
