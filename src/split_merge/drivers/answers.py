"""Reading a model's answer, and holding it against the files and against what the model saw and did."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from split_merge.drivers import disk
from split_merge.drivers.evidence import Evidence
from split_merge.drivers.file_blocks import is_inlined
from split_merge.drivers.job import Answered, Job, ReadingJob, WritingJob, Written
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, Source
from split_merge.model.report import Problem, SubagentReport, check_within
from split_merge.model.values import Shape, Value, first_problem

_CUT_OFF = "The response with the answer was cut off at the output limit."
_NO_REASON = "The model did not say why."


class Claim(Value):
    path: str
    outcome: Literal["edited", "unchanged", "unfinished"]
    summary: str = ""


class Claims(Value):
    """An editor's answer."""

    files: tuple[Claim, ...]
    notes: str = ""


class LoneClaim(Value):
    path: str
    outcome: Literal["edited", "unchanged", "unfinished", "deleted"]
    summary: str = ""


class LoneClaims(Value):
    """The answer of a subagent that works alone. No tool can delete a file, so the answer asks for that."""

    files: tuple[LoneClaim, ...]
    notes: str = ""


def form_of(job: Job) -> type[BaseModel]:
    """The type of a model's answer to a job."""
    if isinstance(job, ReadingJob):
        return job.form
    return Claims if job.sources else LoneClaims


@cache
def schema_of(form: type[BaseModel]) -> dict[str, Any]:
    """The JSON schema of an answer, with nothing in it that a model does not need."""
    schema = form.model_json_schema()

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            return plain(schema["$defs"][node["$ref"].rpartition("/")[2]])
        kept = {key: value for key, value in node.items() if key not in ("$defs", "title", "description", "default")}
        if "properties" in kept:
            kept["properties"] = {name: plain(field) for name, field in kept["properties"].items()}
        if "items" in kept:
            kept["items"] = plain(kept["items"])
        if "anyOf" in kept:
            kept["anyOf"] = [plain(choice) for choice in kept["anyOf"]]
        return kept

    return plain(schema)


def read_answer(job: ReadingJob[Shape], given: object, evidence: Evidence) -> Answered[Shape]:
    """Check a model's answer to a reading job."""
    answer = _validate(job.form, given, evidence)
    if evidence.cut_off:
        raise RunnerError("invalid_report", _CUT_OFF)
    if evidence.prompt_lost and not job.sources:
        raise RunnerError("invalid_report", "The model answered from a summary, after its context had run full.")
    unread = [_unread(source, evidence) for source in job.sources]
    return Answered(answer, evidence.lookups, [problem for problem in unread if problem])


async def read_claims(job: WritingJob, subagent_id: str, given: object, evidence: Evidence) -> Written:
    """Make a writing job's report from the model's answer and from the files."""
    files = dict(evidence.work.files)
    if not job.works_alone:
        changes = await disk.find_changes(job, files)
        disk.check_limits(job, evidence.work, changes)
        return Written(_editor_report(job, subagent_id, _validate(Claims, given, evidence), changes, evidence), changes)
    answer = _validate(LoneClaims, given, evidence)
    for claim in answer.files:
        if claim.outcome == "deleted":
            files[claim.path] = None
    changes = await disk.find_changes(job, files)
    disk.check_limits(job, evidence.work, changes)
    summaries = {claim.path: claim.summary for claim in answer.files}
    changes = {path: replace(change, summary=summaries.get(path) or None) for path, change in changes.items()}
    return Written(_lone_report(subagent_id, answer, changes, evidence), changes)


def _validate(form: type[Shape], given: object, evidence: Evidence) -> Shape:
    try:
        return form.model_validate(_with_relative_paths(given, evidence))
    except ValidationError as error:
        raise RunnerError("invalid_report", f"The model's answer is not valid: {first_problem(error)}.") from None


def _with_relative_paths(value: object, evidence: Evidence) -> object:
    """Make each `path` in an answer relative. A model may spell a path as it did for a tool."""
    if isinstance(value, list):
        return [_with_relative_paths(item, evidence) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _with_relative_paths(item, evidence) for name, item in value.items()}
    path = fields.get("path")
    if path and isinstance(path, str):
        fields["path"] = evidence.relative(path)
    return fields


def _editor_report(
    job: WritingJob, subagent_id: str, answer: Claims, changes: Mapping[str, Change], evidence: Evidence
) -> SubagentReport:
    owned = {source.path: source for source in job.sources}
    claims: dict[str, list[Claim]] = {}
    for claim in answer.files:
        claims.setdefault(claim.path, []).append(claim)
    check_within(owned, claims, "reported on")
    # An edit with a mistyped path, or with none, could have been meant for any file.
    stray_failure = next((why for path, why in evidence.failed_edits.items() if path not in owned), None)

    edited, unchanged, problems = [], [], list(evidence.work.unreadable)
    for path, change in changes.items():
        problem = _why_not_done(change, claims.get(path, []), evidence, stray_failure) or _unread(owned[path], evidence)
        if problem:
            problems.append(problem)
            continue
        claim = claims[path][0]
        is_edited = claim.outcome == "edited"
        if job.start.get(path, change.before) != change.before:
            # Over a draft, a model may mean its claim against the draft or against the original.
            is_edited = change.before != change.after
        if is_edited:
            edited.append(replace(change, summary=claim.summary))
        else:
            unchanged.append(path)
    return disk.make_report(subagent_id, edited, unchanged, problems, answer.notes or None)


def _why_not_done(
    change: Change, claims: Sequence[Claim], evidence: Evidence, stray_failure: str | None
) -> Problem | None:
    """Find the reason, if there is any, not to believe that an editor's file is done."""
    path = change.path
    outcomes = {claim.outcome for claim in claims}
    if path in evidence.refused and change.before == change.after:
        return Problem(kind="protected_path", message=evidence.refused[path], path=path, final=True)
    if outcomes == {"unfinished"}:
        return Problem(kind="unfinished", message=claims[0].summary or _NO_REASON, path=path, final=True)
    if evidence.cut_off:
        return Problem(kind="unfinished", message=_CUT_OFF, path=path)
    if failure := evidence.failed_edits.get(path, stray_failure):
        return _edit_not_made(path, failure)
    if not claims:
        return Problem(kind="unfinished", message="The model left it out of its answer.", path=path)
    if len(outcomes) > 1:
        message = f"The model's answer calls it both {' and '.join(sorted(outcomes))}."
        return Problem(kind="invalid_report", message=message, path=path)
    return None


def _lone_report(
    subagent_id: str, answer: LoneClaims, changes: Mapping[str, Change], evidence: Evidence
) -> SubagentReport:
    """Report every changed file, listed or not, and a problem for each claim that the files do not bear out."""
    problems = list(evidence.work.unreadable)
    if evidence.cut_off:
        problems.append(Problem(kind="unfinished", message=_CUT_OFF))
    problems += [_edit_not_made(path, why) for path, why in evidence.failed_edits.items()]
    unchanged: dict[str, None] = {}
    for claim in answer.files:
        path = claim.path
        if path in evidence.refused and path not in changes:
            problems.append(Problem(kind="protected_path", message=evidence.refused[path], path=path, final=True))
        elif claim.outcome == "unfinished":
            problems.append(Problem(kind="unfinished", message=claim.summary or _NO_REASON, path=path, final=True))
        elif path in changes or path in evidence.failed_edits:
            continue
        elif claim.outcome == "unchanged":
            unchanged[path] = None
        elif path not in evidence.work.files:
            message = f"It reported {path} as {claim.outcome}, but nothing changed there."
            problems.append(Problem(kind="phantom_edit", message=message, path=path))
    return disk.make_report(subagent_id, changes.values(), unchanged, problems, answer.notes or None)


def _edit_not_made(path: str, why: str) -> Problem:
    message = f"An edit that came with the answer was not made: {textwrap.shorten(why, 500)}"
    return Problem(kind="unfinished", message=message, path=path)


def _unread(source: Source, evidence: Evidence) -> Problem | None:
    shown = is_inlined(source) and not evidence.prompt_lost
    if shown or evidence.read_in_full(source.path) or not (source.blob or source.base):
        return None
    since = " since its context ran full and was summarised" if evidence.prompt_lost else ""
    message = f"The model answered for this file without having read it in full{since}."
    return Problem(kind="not_read", message=message, path=source.path)
