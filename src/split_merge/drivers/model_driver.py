"""`ModelDriver`, the base of the `claude` and `api` drivers.

A subclass holds the conversation with the model. This class then checks the answer against what the model really did.
"""

import contextlib
import json
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import anyio

from split_merge.drivers import written_files
from split_merge.drivers.answers import check_reading_answer, check_writing_answer, form_of, schema_of
from split_merge.drivers.base import BaseDriver
from split_merge.drivers.cache_warmup import CacheWarmup
from split_merge.drivers.job import Job, ReadingJob, ReadingResult, WritingJob, WritingResult
from split_merge.drivers.meter import Meter
from split_merge.drivers.prompts import Prompt
from split_merge.drivers.rejections import RejectionWatch
from split_merge.drivers.supervision import as_runner_error
from split_merge.drivers.tool_log import ToolLog
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change
from split_merge.model.task import Role
from split_merge.model.values import Shape, fingerprint
from split_merge.task.agent import Agent


class ModelDriver(BaseDriver):
    is_model = True
    repairs_in_place = True
    cannot_reach_checkout = True

    @abstractmethod
    async def converse(self, job: Job, agent: Agent, meter: Meter, tool_log: ToolLog) -> dict[str, Any]:
        """Give the job to a model, and return its answer. `tool_log` is filled in even if this raises."""

    @abstractmethod
    def describe(self, agent: Agent) -> Mapping[str, object]:
        """Return the server, the model and the tool definitions that an agent would get. Cache keys include these."""

    async def ask(self, job: ReadingJob[Shape], subagent_id: str, meter: Meter) -> ReadingResult[Shape]:
        tool_log = ToolLog()
        answer = await self._get_answer(job, subagent_id, meter, tool_log)
        return check_reading_answer(job, answer, tool_log)

    async def write(self, job: WritingJob, subagent_id: str, meter: Meter) -> WritingResult:
        tool_log = ToolLog()
        try:
            answer = await self._get_answer(job, subagent_id, meter, tool_log)
        finally:
            # The edits so far are paid for, so keep them even if the attempt failed or was cancelled.
            with anyio.CancelScope(shield=True), contextlib.suppress(RunnerError):
                changes = await written_files.find_changes(job, tool_log.work.files)
                meter.written = _permitted_changes(job, changes)
        with as_runner_error():
            return await check_writing_answer(job, subagent_id, answer, tool_log)

    def identity(self, role: Role, tier: int = 0) -> str:
        # `max-turns` is left out. It is in no request, and raising it for one file should not void the others' work.
        agent = self.agents[role].at(tier)
        return fingerprint([self.task.driver, agent.instructions, self.describe(agent)])

    def request_key(self, job: Job) -> str:
        prompt = Prompt.of(job, instructions="")
        schema = schema_of(form_of(job))
        has_old_versions = job.view.old_commit is not None
        return fingerprint([self.identity(job.role, job.tier), prompt.system, prompt.user, schema, has_old_versions])

    async def _get_answer(self, job: Job, subagent_id: str, meter: Meter, tool_log: ToolLog) -> dict[str, Any]:
        agent = self.agents[job.role].at(job.tier)
        meter.lookups = tool_log.lookups
        # A job with no sources of its own is taken to be unrelated to every other job.
        subjects = [source.path for source in job.sources] or [subagent_id]
        async with self._rejections.watch(agent.model, subjects):
            answer = await self.converse(job, agent, meter, tool_log)
        meter.answer = json.dumps(answer, indent=2)
        return answer

    @cached_property
    def cache_warmup(self) -> CacheWarmup:
        return CacheWarmup()

    @cached_property
    def _rejections(self) -> RejectionWatch:
        return RejectionWatch()


def _permitted_changes(job: WritingJob, changes: Mapping[str, Change]) -> dict[str, Change]:
    return {path: change for path, change in changes.items() if job.may(written_files.action_of(change), path)}
