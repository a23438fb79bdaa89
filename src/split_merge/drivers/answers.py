"""Reading a model's answer, and holding it against the disk and against what the model saw and did."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from split_merge.drivers import disk
from split_merge.drivers.base import Assignment
from split_merge.drivers.evidence import Evidence
from split_merge.drivers.file_blocks import is_inlined
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change, Source
from split_merge.model.finding import Findings, Rulings, Scoping
from split_merge.model.report import Problem, SubagentReport, check_within
from split_merge.model.task import Role
from split_merge.model.values import Value, first_problem


class Claim(Value):
    path: str
    outcome: Literal["edited", "unchanged", "unfinished"]
    summary: str = ""


class Claims(Value):
    """The editor's answer."""

    files: tuple[Claim, ...]
    notes: str = ""


class Searched(Findings):
    """A searcher's findings, and the files that do not count as searched."""

    problems: tuple[Problem, ...] = ()


UNFINISHED = "Not finished: "
"""Opens the summary of an edit that a joint repair made, but did not call done."""
_CUT_OFF = "The response with the answer was cut off at the output limit."
ANSWERS: dict[Role, type[BaseModel]] = {"editor": Claims, "scoper": Scoping, "searcher": Findings, "judge": Rulings}


def schema_of(role: Role) -> dict[str, Any]:
    """The JSON schema of a role's answer, with nothing in it that a model does not need."""
    schema = ANSWERS[role].model_json_schema()

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            return plain(schema["$defs"][node["$ref"].rpartition("/")[2]])
        kept = {key: value for key, value in node.items() if key not in ("$defs", "title", "description", "default")}
        if "properties" in kept:
            kept["properties"] = {name: plain(field) for name, field in kept["properties"].items()}
        return {**kept, "items": plain(kept["items"])} if "items" in kept else kept

    return plain(schema)


def read_answer(assignment: Assignment, given: object, evidence: Evidence) -> BaseModel:
    """Check what a model passed to StructuredOutput. For an editor, make the report from it and from the disk."""
    assignment.receipt.answer, assignment.receipt.lookups = json.dumps(given, indent=2), evidence.lookups
    try:
        answer = ANSWERS[assignment.role].model_validate(given)
    except ValidationError as error:
        raise RunnerError("invalid_report", f"The model's answer is not valid: {first_problem(error)}.") from None
    if isinstance(answer, Claims):
        return _editor_report(assignment, answer, evidence)
    if evidence.cut_off:
        raise RunnerError("invalid_report", _CUT_OFF)
    if isinstance(answer, Findings):
        findings = (found.model_copy(update={"path": evidence.relative(found.path)}) for found in answer.findings)
        unread = (_unread(source, evidence) for unit in assignment.units for source in unit.sources)
        return Searched(findings=tuple(findings), problems=tuple(filter(None, unread)))
    if evidence.prompt_lost:
        raise RunnerError("invalid_report", "The model answered from a summary, after its context had run full.")
    return answer


def _editor_report(assignment: Assignment, answer: Claims, evidence: Evidence) -> SubagentReport:
    owned = {source.path: source for unit in assignment.units for source in unit.sources}
    claims: dict[str, list[Claim]] = {}
    for claim in answer.files:
        claims.setdefault(evidence.relative(claim.path), []).append(claim)
    check_within(owned, claims, "reported on")
    # An edit with a mistyped path, or with none, could have been meant for any file.
    stray = next((why for path, why in evidence.failed_edits.items() if path not in owned), None)

    files, problems = disk.read_owned(assignment)
    edited, unchanged = [], []
    for path, change in files.items():
        if assignment.failure:
            claims[path] = [_joint_claim(change, claims.get(path, []))]
        if problem := _problem(
            owned[path], change, claims.get(path, []), evidence, stray, joint=bool(assignment.failure)
        ):
            problems.append(problem)
        # Over a draft, a model may mean its claim against the draft or against the original.
        elif change.before != change.after if path in assignment.draft else claims[path][0].outcome == "edited":
            edited.append(replace(change, summary=claims[path][0].summary))
        else:
            unchanged.append(path)
    return disk.report(assignment, edited, unchanged, problems, answer.notes or None)


def _joint_claim(change: Change, claims: Sequence[Claim]) -> Claim:
    """A joint repair lists only what it edited, and the final pass says whether that was enough."""
    summary = next((UNFINISHED * (claim.outcome == "unfinished") + claim.summary for claim in claims), "")
    return Claim(path=change.path, outcome="unchanged" if change.before == change.after else "edited", summary=summary)


def _problem(
    source: Source, change: Change, claims: Sequence[Claim], evidence: Evidence, stray: str | None, *, joint: bool
) -> Problem | None:
    """Why a file is not done, if it is not."""
    path, outcomes = source.path, {claim.outcome for claim in claims}
    if path in evidence.refused and change.before == change.after:
        return Problem(kind="protected_path", message=evidence.refused[path], path=path, final=True)
    if path in evidence.misplaced:
        return Problem(kind="unfinished", message=evidence.misplaced[path], path=path)
    if outcomes == {"unfinished"}:
        why = claims[0].summary or "The model did not say why."
        return Problem(kind="unfinished", message=why, path=path, final=True)
    if evidence.cut_off:
        return Problem(kind="unfinished", message=_CUT_OFF, path=path)
    if failure := evidence.failed_edits.get(path, stray):
        message = f"An edit that came with the answer was not made: {textwrap.shorten(failure, 500)}"
        return Problem(kind="unfinished", message=message, path=path)
    if not claims:
        return Problem(kind="unfinished", message="The model left it out of its answer.", path=path)
    if len(outcomes) > 1:
        message = f"The model's answer calls it both {' and '.join(sorted(outcomes))}."
        return Problem(kind="invalid_report", message=message, path=path)
    return None if joint else _unread(source, evidence)


def _unread(source: Source, evidence: Evidence) -> Problem | None:
    shown = is_inlined(source) and not evidence.prompt_lost
    if shown or evidence.read_in_full(source.path) or not (source.blob or source.base):
        return None
    since = " since its context ran full and was summarised" if evidence.prompt_lost else ""
    message = f"The model answered for this file without having read it in full{since}."
    return Problem(kind="not_read", message=message, path=source.path)
