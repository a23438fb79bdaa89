"""The drivers that run the user's own code: `command`, `envelope`, and a library user's function.

`ProgramDriver` lends a workspace and reads back the changes. Each of its three subclasses only has to `run` the code.
"""

import contextlib
import hashlib
import json
import re
import shutil
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import anyio

from split_merge.drivers import written_files
from split_merge.drivers.assignment import Answer, Assignment, Driver
from split_merge.drivers.base import BaseDriver
from split_merge.drivers.file_blocks import block, quoted
from split_merge.drivers.job import LINES_RULE, Job, ReadingJob, ReadingResult, WritingJob, WritingResult
from split_merge.drivers.meter import Meter
from split_merge.drivers.prompts import paragraphs
from split_merge.drivers.supervision import SubagentRunner, as_runner_error, record_answer
from split_merge.git.store import Entry
from split_merge.model import limits
from split_merge.model.errors import ErrorKind, RunnerError
from split_merge.model.files import as_text, hash_of
from split_merge.model.report import Problem, SubagentReport, check_within
from split_merge.model.task import Role
from split_merge.model.values import Shape, Value, fingerprint
from split_merge.process.child import Finished, excerpt
from split_merge.process.command import NOT_STARTED
from split_merge.process.environment import is_model_key
from split_merge.workspaces.workspace import Workspace

_ERROR_WORDS = re.compile(r"(?i)\b(errors?|fail\w*|could ?n[o']t|can ?not|can't|unable|invalid|skipp\w+)\b")
_SHELL_SEPARATORS = re.compile(r"[\s;&|'\"=]+")
_SCRIPT = re.compile(r".*\.(py|[cm]?[jt]s|sh|rb|pl)")


class _RawAnswer(Value, extra="allow"):
    """A program's answer to a reading job, before the fields that the job asks for are validated."""

    problems: tuple[Problem, ...] = ()
    """The files that the program did not get through. Every kind of answer may list these."""


class ProgramDriver(BaseDriver):
    """Lends the user's code a workspace, and hands it the job as an `Assignment`."""

    @abstractmethod
    async def run(self, assignment: Assignment) -> Answer:
        """Do one attempt. Raising `RunnerError` fails all of it."""

    async def ask(self, job: ReadingJob[Shape], subagent_id: str, meter: Meter) -> ReadingResult[Shape]:
        async with self._prepare_assignment(job, subagent_id, meter) as (assignment, workspace):
            answer = await SubagentRunner(self.run, self.task.timeout).ask(assignment, _RawAnswer)
            check_within((), await workspace.changed(), "is read-only, but changed")
        with as_runner_error():
            return ReadingResult(job.form.model_validate(answer.model_dump()), problems=answer.problems)

    async def write(self, job: WritingJob, subagent_id: str, meter: Meter) -> WritingResult:
        async with self._prepare_assignment(job, subagent_id, meter) as (assignment, workspace):
            try:
                report = await SubagentRunner(self.run, self.task.timeout).run(assignment)
            except BaseException:
                with anyio.CancelScope(shield=True), contextlib.suppress(RunnerError):
                    unfinished = await written_files.read_work(job, workspace)
                    meter.written = await written_files.find_changes(job, unfinished.files)
                raise
            work = await written_files.read_work(job, workspace)
        changes = await written_files.find_changes(job, work.files)
        # A program that reports its own failure is not blamed for any stray files that it left.
        if report.status != "failed":
            written_files.check_limits(job, work, changes)
        problems = (*work.unreadable, *report.problems)
        return WritingResult(report.model_copy(update={"problems": problems}), changes)

    def identity(self, role: Role, tier: int = 0) -> str:
        return fingerprint([self._program_identity, self.agents[role].instructions])

    def tracked_programs(self, entries: Mapping[str, Entry]) -> dict[str, str]:
        paths = (word.removeprefix("./") for word in self._command_words)
        return {path: entries[path].oid for path in paths if path in entries}

    def request_key(self, job: Job) -> str:
        assignment = job.assignment("")
        files = [(source.path, hash_of(source.blob)) for unit in assignment.units for source in unit.sources]
        return fingerprint([self.identity(job.role), self._envelope(assignment), files])

    @cached_property
    def _command_words(self) -> list[str]:
        """The words of the task's `command`, then the words inside any argument that is itself a line of shell."""
        words = [word for command in self.task.commands("command") for word in command]
        inner_words = []
        for word in words:
            if _SHELL_SEPARATORS.search(word):
                inner_words += _SHELL_SEPARATORS.split(word)
        return words + inner_words

    @cached_property
    def _program_identity(self) -> list[object]:
        """The command, its variables, and the hashes of the program and scripts that lie outside the repository."""
        # A new model key does the same work as the old key.
        variables = self.environment.named(name for name in self.task.env if not is_model_key(name))
        # Of the arguments, only scripts are hashed. Another file may well be a log, which changes with every run.
        scripts = [word for word in self._command_words[1:] if _SCRIPT.fullmatch(word)]
        hashes = [_hash_file(Path(name)) for name in [*scripts, self._find_program()] if name.startswith("/")]
        return [self.task.driver, self.task.command, variables, hashes]

    def _find_program(self) -> str:
        """Return the command's first word, as an absolute path if it will be taken from PATH."""
        program = self._command_words[0] if self._command_words else ""
        # With `setup`, the program may be installed in the workspace, and so differ from the program on PATH.
        if program and "/" not in program and not self.task.setup:
            return shutil.which(program, path=self.shell.variables["PATH"]) or program
        return program

    @contextlib.asynccontextmanager
    async def _prepare_assignment(
        self, job: Job, subagent_id: str, meter: Meter
    ) -> AsyncIterator[tuple[Assignment, Workspace]]:
        """Borrow a workspace for a job, and yield it with the `Assignment` that points to it."""
        workspaces = job.view.workspaces
        owned = [source.path for source in job.sources]
        start = job.start if isinstance(job, WritingJob) else {}
        works_alone = isinstance(job, WritingJob) and job.works_alone
        paths_to_check_out = None if works_alone or self.task.workspace == "full" else owned
        async with workspaces.lend(paths_to_check_out, start, owned, job.view.overlay) as workspace:
            assignment = replace(
                job.assignment(subagent_id),
                workspace=workspace.root,
                temporary=workspace.temporary,
                receipt=meter,
                repo=workspaces.repo,
                read=workspace.read,
            )
            # Most programs get their own files as git stores them, so that the bytes match the hashes that they report.
            paths_in_stored_form = () if self.sees_checkout_form else owned
            with workspace.stored_form(paths_in_stored_form):
                yield assignment, workspace

    def _envelope(self, assignment: Assignment) -> dict[str, object]:
        """Convert an assignment to the JSON object that an `envelope` program reads."""
        envelope: dict[str, object] = {
            "role": assignment.role,
            "subagent_id": assignment.subagent_id,
            "paths": assignment.paths,
            "prompt": paragraphs(assignment.prompt, assignment.rules),
            "feedback": assignment.feedback,
            "instructions": self.agents[assignment.role].instructions,
            "budget_usd": assignment.receipt.allowance_usd,
        }
        if assignment.role == "scoper":
            return envelope | {"branches": self.task.branches}
        if assignment.role == "searcher":
            return envelope | {"concern": assignment.concern, "diff": assignment.diff or ""}
        if assignment.role == "judge":
            return envelope | {"candidates": assignment.candidates}
        draft = {path: None if content is None else as_text(content) for path, content in assignment.draft.items()}
        envelope |= {"companions": assignment.companions, "diff": assignment.diff, "draft": draft or None}
        if assignment.places:
            envelope["places"] = assignment.places
        return envelope

    async def _run_command(self, assignment: Assignment, stdin: str, capture: int) -> Finished:
        """Run the task's `command`."""
        return await self.shell.run(
            self.task.commands("command")[0],
            assignment.paths,
            assignment.workspace,
            assignment.temporary,
            package_of=assignment.package_of,
            stdin=stdin.encode(errors="replace"),
            capture=capture,
        )

    def _explain_failure(self, finished: Finished) -> RunnerError:
        kind: ErrorKind = "bad_command" if finished.status == NOT_STARTED else "driver_failed"
        return RunnerError(kind, finished.explain(self.task.commands("command")[0][0]))


class FunctionDriver(ProgramDriver):
    """Calls a library user's own async function."""

    def __init__(self, function: Driver, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._function = function

    async def run(self, assignment: Assignment) -> Answer:
        return await self._function(assignment)

    async def preflight(self) -> None:
        """Check nothing, since the function brings its own credentials."""

    def identity(self, role: Role, tier: int = 0) -> str:
        name = getattr(self._function, "__qualname__", type(self._function).__qualname__)
        return fingerprint([super().identity(role), name])


class EnvelopeDriver(ProgramDriver):
    """Runs a program that reads one JSON object from standard input, and prints one as its answer."""

    async def run(self, assignment: Assignment) -> str:
        meter = assignment.receipt
        finished = await self._run_command(assignment, json.dumps(self._envelope(assignment)), limits.REPORT_BYTES)
        meter.killed = finished.killed
        meter.output = excerpt(finished.stderr, limits.LOG_BYTES)
        if len(finished.stdout) > limits.REPORT_BYTES:
            raise RunnerError("invalid_report", f"The answer is over {limits.REPORT_BYTES:,} bytes.")
        answer = as_text(finished.stdout)
        if not finished.ok:
            # The program may have said what it spent, or that it met a rate limit, before it gave up.
            record_answer(answer, meter)
            raise self._explain_failure(finished)
        if not answer.strip():
            raise RunnerError("invalid_report", f"It exited without an answer. {excerpt(finished.stderr)}".strip())
        return answer


class CommandDriver(ProgramDriver):
    """Runs any program that edits files in place. The exit status says whether the program did the work."""

    spends = False
    takes_draft = False
    reads_configuration = True
    sees_checkout_form = True

    @property
    def reuse(self) -> bool:
        """Cache only a program that is given a model key. A codemod is free, and may read files that we cannot hash."""
        return bool(self.key_variables(self.task))

    async def run(self, assignment: Assignment) -> SubagentReport:
        finished = await self._run_command(assignment, _standard_input(assignment), limits.OUTPUT_BYTES)
        output = excerpt(finished.stdout + finished.stderr, limits.LOG_BYTES)
        assignment.receipt.output = output
        if not finished.ok:
            raise self._explain_failure(finished)
        sources = [source for unit in assignment.units for source in unit.sources]
        work = written_files.read_files([source.path for source in sources], assignment.read)
        changes = written_files.compare_with_sources(sources, work.files)
        edited = [change for change in changes.values() if change.before != change.after]
        unchanged = [change.path for change in changes.values() if change.before == change.after]
        log = f"runs/{assignment.subagent_id}.log in the result folder"
        error_line = _find_error_line(unchanged, output)
        if error_line:
            assignment.receipt.warn(f"The command left a file unchanged, but said `{error_line}`. See {log}.")
        notes = f"What it printed is in {log}." if output.strip() else None
        return written_files.make_report(assignment.subagent_id, edited, unchanged, work.unreadable, notes)


def _hash_file(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _standard_input(assignment: Assignment) -> str:
    """Put an assignment into words, for a `command` program. The program reads its files from disk."""
    owned = "\n".join(f"- {quoted(path)}" for path in (*assignment.paths, *assignment.companions))
    parts = [assignment.prompt, assignment.rules, f"Change only these files:\n{owned}"]
    if assignment.diff is not None:
        parts += [LINES_RULE, block("diff", assignment.diff)]
    places = "\n".join(line for lines in assignment.places.values() for line in lines)
    if places:
        parts.append(f"These places are still to do. Do each of them:\n{block('places', places)}")
    if assignment.feedback:
        failed = "The last attempt at these files failed, and nothing of it was kept. Do not repeat its mistake:"
        parts.append(f"{failed}\n{block('failure', assignment.feedback)}")
    return paragraphs(*parts) + "\n"


def _find_error_line(paths: Sequence[str], output: str) -> str | None:
    """Find a line of output that speaks of an error in one of these files."""
    for line in filter(_ERROR_WORDS.search, output.splitlines()):
        # A file may itself be called errors.py.
        if any(path in line and _ERROR_WORDS.search(line.replace(path, "")) for path in paths):
            return line.strip()
    return None
