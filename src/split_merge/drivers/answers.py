"""Checking a model's answer against the files, and against what the model really read and edited.

A file is done only if the answer, the tool calls and the bytes agree. Any doubt becomes a `Problem` in the report.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from split_merge.drivers import written_files
from split_merge.drivers.file_blocks import is_inlined
from split_merge.drivers.job import Job, ReadingJob, ReadingResult, WritingJob, WritingResult
from split_merge.drivers.tool_log import ToolLog
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, Source
from split_merge.model.report import Problem, SubagentReport, check_within
from split_merge.model.values import Shape, Value, first_problem

_CUT_OFF = "The response with the answer was cut off at the output limit."
_NO_REASON = "The model did not say why."
_UNNEEDED_SCHEMA_KEYS = ("$defs", "title", "description", "default")


class Claim(Value):
    """What an editor says that it did to one file."""

    path: str
    outcome: Literal["edited", "unchanged", "unfinished"]
    summary: str = ""


class Claims(Value):
    """An editor's answer."""

    files: tuple[Claim, ...]
    notes: str = ""


class LoneClaim(Value):
    """A `Claim` by a subagent that works alone, which may also delete a file."""

    path: str
    outcome: Literal["edited", "unchanged", "unfinished", "deleted"]
    summary: str = ""


class LoneClaims(Value):
    """The answer of a subagent that works alone. No tool deletes files, so the model asks for deletions here."""

    files: tuple[LoneClaim, ...]
    notes: str = ""


def form_of(job: Job) -> type[BaseModel]:
    """Return the type of a model's answer to a job."""
    if isinstance(job, ReadingJob):
        return job.form
    return Claims if job.sources else LoneClaims


@cache
def schema_of(form: type[BaseModel]) -> dict[str, Any]:
    """Return the JSON schema of an answer, with references inlined and without the keys that a model does not need."""
    schema = form.model_json_schema()
    return _simplify_schema(schema, schema.get("$defs", {}))


def _simplify_schema(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        return _simplify_schema(definitions[name], definitions)
    simple = {key: value for key, value in node.items() if key not in _UNNEEDED_SCHEMA_KEYS}
    if "properties" in node:
        properties = node["properties"]
        simple["properties"] = {name: _simplify_schema(field, definitions) for name, field in properties.items()}
    if "items" in node:
        simple["items"] = _simplify_schema(node["items"], definitions)
    if "anyOf" in node:
        simple["anyOf"] = [_simplify_schema(choice, definitions) for choice in node["anyOf"]]
    return simple


def check_reading_answer(job: ReadingJob[Shape], raw_answer: object, tool_log: ToolLog) -> ReadingResult[Shape]:
    """Validate a model's answer to a reading job, and report each file that the model did not read."""
    answer = _validate(job.form, raw_answer, tool_log)
    if tool_log.cut_off:
        raise RunnerError("invalid_report", _CUT_OFF)
    if tool_log.prompt_lost and not job.sources:
        raise RunnerError("invalid_report", "The model answered from a summary, after its context had run full.")
    problems = [_problem_if_unread(source, tool_log) for source in job.sources]
    return ReadingResult(answer, tool_log.lookups, [problem for problem in problems if problem])


async def check_writing_answer(
    job: WritingJob, subagent_id: str, raw_answer: object, tool_log: ToolLog
) -> WritingResult:
    """Validate a model's answer to a writing job, and make a report from the answer and the files."""
    if job.works_alone:
        return await _check_lone_answer(job, subagent_id, raw_answer, tool_log)
    changes = await written_files.find_changes(job, tool_log.work.files)
    written_files.check_limits(job, tool_log.work, changes)
    answer = _validate(Claims, raw_answer, tool_log)
    return WritingResult(_editor_report(job, subagent_id, answer, changes, tool_log), changes)


async def _check_lone_answer(job: WritingJob, subagent_id: str, raw_answer: object, tool_log: ToolLog) -> WritingResult:
    answer = _validate(LoneClaims, raw_answer, tool_log)
    deletions = {claim.path: None for claim in answer.files if claim.outcome == "deleted"}
    changes = await written_files.find_changes(job, {**tool_log.work.files, **deletions})
    written_files.check_limits(job, tool_log.work, changes)
    summaries = {claim.path: claim.summary for claim in answer.files}
    changes = {path: replace(change, summary=summaries.get(path) or None) for path, change in changes.items()}
    return WritingResult(_lone_report(subagent_id, answer, changes, tool_log), changes)


def _validate(form: type[Shape], raw_answer: object, tool_log: ToolLog) -> Shape:
    try:
        return form.model_validate(_with_relative_paths(raw_answer, tool_log))
    except ValidationError as error:
        raise RunnerError("invalid_report", f"The model's answer is not valid: {first_problem(error)}.") from None


def _with_relative_paths(value: object, tool_log: ToolLog) -> object:
    """Make each `path` in an answer relative. A model may spell a path as it did for a tool."""
    if isinstance(value, list):
        return [_with_relative_paths(item, tool_log) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _with_relative_paths(item, tool_log) for name, item in value.items()}
    path = fields.get("path")
    if path and isinstance(path, str):
        fields["path"] = tool_log.relative(path)
    return fields


def _editor_report(
    job: WritingJob, subagent_id: str, answer: Claims, changes: Mapping[str, Change], tool_log: ToolLog
) -> SubagentReport:
    """Report each of an editor's files as edited, as unchanged, or as a problem."""
    owned = {source.path: source for source in job.sources}
    claims_by_path: dict[str, list[Claim]] = {}
    for claim in answer.files:
        claims_by_path.setdefault(claim.path, []).append(claim)
    check_within(owned, claims_by_path, "reported on")
    # A failed edit with a mistyped or missing path could have been meant for any file, so it counts against them all.
    stray_failure = next((why for path, why in tool_log.failed_edits.items() if path not in owned), None)

    edited = []
    unchanged = []
    problems = list(tool_log.work.unreadable)
    for path, change in changes.items():
        claims = claims_by_path.get(path, [])
        problem = _why_not_done(change, claims, tool_log, stray_failure) or _problem_if_unread(owned[path], tool_log)
        if problem:
            problems.append(problem)
        elif _counts_as_edited(job, change, claims[0]):
            edited.append(replace(change, summary=claims[0].summary))
        else:
            unchanged.append(path)
    return written_files.make_report(subagent_id, edited, unchanged, problems, answer.notes or None)


def _counts_as_edited(job: WritingJob, change: Change, claim: Claim) -> bool:
    started_from_draft = job.start.get(change.path, change.before) != change.before
    if started_from_draft:
        # The model may mean "unchanged from the draft" or "unchanged from the original", so go by the bytes.
        return change.before != change.after
    return claim.outcome == "edited"


def _why_not_done(
    change: Change, claims: Sequence[Claim], tool_log: ToolLog, stray_failure: str | None
) -> Problem | None:
    """Return the problem that keeps an editor's file from counting as done, or None."""
    path = change.path
    outcomes = {claim.outcome for claim in claims}
    if path in tool_log.uneditable and change.before == change.after:
        return Problem(kind="protected_path", message=tool_log.uneditable[path], path=path, final=True)
    if outcomes == {"unfinished"}:
        return Problem(kind="unfinished", message=claims[0].summary or _NO_REASON, path=path, final=True)
    if tool_log.cut_off:
        return Problem(kind="unfinished", message=_CUT_OFF, path=path)
    failure = tool_log.failed_edits.get(path, stray_failure)
    if failure:
        return _edit_not_made(path, failure)
    if not claims:
        return Problem(kind="unfinished", message="The model left it out of its answer.", path=path)
    if len(outcomes) > 1:
        message = f"The model's answer calls it both {' and '.join(sorted(outcomes))}."
        return Problem(kind="invalid_report", message=message, path=path)
    return None


def _lone_report(
    subagent_id: str, answer: LoneClaims, changes: Mapping[str, Change], tool_log: ToolLog
) -> SubagentReport:
    """Report every changed file, whether the answer lists it or not, and a problem for each claim that is not true."""
    problems = list(tool_log.work.unreadable)
    if tool_log.cut_off:
        problems.append(Problem(kind="unfinished", message=_CUT_OFF))
    problems += [_edit_not_made(path, why) for path, why in tool_log.failed_edits.items()]
    unchanged: list[str] = []
    for claim in answer.files:
        path = claim.path
        if path in tool_log.uneditable and path not in changes:
            problems.append(Problem(kind="protected_path", message=tool_log.uneditable[path], path=path, final=True))
        elif claim.outcome == "unfinished":
            problems.append(Problem(kind="unfinished", message=claim.summary or _NO_REASON, path=path, final=True))
        elif path in changes or path in tool_log.failed_edits:
            continue
        elif claim.outcome == "unchanged":
            if path not in unchanged:
                unchanged.append(path)
        elif path not in tool_log.work.files:
            message = f"It reported {path} as {claim.outcome}, but nothing changed there."
            problems.append(Problem(kind="phantom_edit", message=message, path=path))
    return written_files.make_report(subagent_id, changes.values(), unchanged, problems, answer.notes or None)


def _edit_not_made(path: str, why: str) -> Problem:
    message = f"An edit that came with the answer was not made: {textwrap.shorten(why, 500)}"
    return Problem(kind="unfinished", message=message, path=path)


def _problem_if_unread(source: Source, tool_log: ToolLog) -> Problem | None:
    """Return a problem if the model answered for a file that it has seen neither in its prompt nor through Read."""
    is_in_prompt = is_inlined(source) and not tool_log.prompt_lost
    has_content = source.blob or source.base
    if is_in_prompt or tool_log.read_in_full(source.path) or not has_content:
        return None
    since = " since its context ran full and was summarised" if tool_log.prompt_lost else ""
    message = f"The model answered for this file without having read it in full{since}."
    return Problem(kind="not_read", message=message, path=source.path)
