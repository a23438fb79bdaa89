"""The drivers that run the task's own program: `command` and `envelope`."""

import json
import re
from collections.abc import Sequence

from split_merge.drivers import disk, prompts
from split_merge.drivers.base import Assignment, BaseDriver
from split_merge.model import limits
from split_merge.model.errors import ErrorKind, RunnerError
from split_merge.model.files import as_text
from split_merge.model.report import SubagentReport
from split_merge.model.task import Role
from split_merge.process.child import Finished, excerpt
from split_merge.process.command import NOT_STARTED

_TROUBLE = re.compile(r"(?i)\b(errors?|fail\w*|could ?n[o']t|can ?not|can't|unable|invalid|skipp\w+)\b")


class _ProgramDriver(BaseDriver):
    async def _start(self, assignment: Assignment, stdin: str, capture: int = 0) -> Finished:
        return await self.shell.run(
            self.task.commands("command")[0],
            assignment.paths,
            assignment.workspace,
            assignment.temporary,
            package_of=assignment.package_of,
            stdin=stdin.encode(errors="replace"),
            capture=capture,
        )

    def _failure(self, finished: Finished) -> RunnerError:
        kind: ErrorKind = "bad_command" if finished.status == NOT_STARTED else "driver_failed"
        return RunnerError(kind, finished.explain(self.task.commands("command")[0][0]))


class CommandDriver(_ProgramDriver):
    """Any program that edits files in place. Its exit status says whether it did the work."""

    spends = False
    takes_draft = False
    reads_configuration = True
    sees_checkout_form = True

    @property
    def reuse(self) -> bool:
        """A codemod costs nothing to run again, and no cache key could cover all that it reads."""
        return bool(self.key_variables(self.task))

    async def run(self, assignment: Assignment) -> SubagentReport:
        finished = await self._start(assignment, prompts.for_command(assignment), limits.OUTPUT_BYTES)
        output = assignment.receipt.output = excerpt(finished.stdout + finished.stderr, limits.LOG_BYTES)
        if not finished.ok:
            raise self._failure(finished)
        report = disk.observe(assignment)
        if not output.strip():
            return report
        place = f"runs/{assignment.subagent_id}.log in the result folder"
        if line := _trouble_with(report.unchanged, output):
            assignment.receipt.warn(f"The command left a file unchanged, but said `{line}`. See {place}.")
        return report.model_copy(update={"notes": f"What it printed is in {place}."})


def _trouble_with(paths: Sequence[str], output: str) -> str | None:
    """Find a line of output that speaks of an error in one of these files."""
    lines = (line.strip() for line in output.splitlines())
    named = ((line, path) for line in lines if _TROUBLE.search(line) for path in paths if path in line)
    return next((line for line, path in named if _TROUBLE.search(line.replace(path, ""))), None)


class EnvelopeDriver(_ProgramDriver):
    """A program that reads one JSON object and writes one."""

    async def run(self, assignment: Assignment) -> str:
        meter = assignment.receipt
        finished = await self._start(assignment, json.dumps(self._envelope(assignment)), limits.REPORT_BYTES)
        meter.killed, meter.output = finished.killed, excerpt(finished.stderr, limits.LOG_BYTES)
        if len(finished.stdout) > limits.REPORT_BYTES:
            raise RunnerError("invalid_report", f"The answer is over {limits.REPORT_BYTES:,} bytes.")
        answer = finished.stdout.decode("utf-8-sig", errors="replace")
        if not finished.ok:
            # It may have said what it spent, or that it met a rate limit, before it gave up.
            meter.note(answer)
            raise self._failure(finished)
        if not answer.strip():
            raise RunnerError("invalid_report", f"It exited without an answer. {excerpt(finished.stderr)}".strip())
        return answer

    def _envelope(self, assignment: Assignment) -> dict[str, object]:
        draft = {path: None if content is None else as_text(content) for path, content in assignment.draft.items()}
        places = {"places": assignment.places} if assignment.places else {}
        by_role: dict[Role, dict[str, object]] = {
            "editor": {"companions": assignment.companions, "diff": assignment.diff, "draft": draft or None, **places},
            "scoper": {"branches": self.task.branches},
            "searcher": {"concern": assignment.concern, "diff": assignment.diff or ""},
            "judge": {"candidates": assignment.candidates},
        }
        return {
            "role": assignment.role,
            "subagent_id": assignment.subagent_id,
            "paths": assignment.paths,
            "prompt": "\n\n".join(filter(None, [assignment.prompt, assignment.rules])),
            "feedback": assignment.feedback,
            "instructions": self.agents[assignment.role].instructions,
            "budget_usd": assignment.receipt.allowance_usd,
            **by_role[assignment.role],
        }
