"""Holding a model's answer against the disk and against what the model was really shown."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from split_merge.drivers import disk, prompts
from split_merge.drivers.base import Assignment
from split_merge.drivers.claude.stream import Stream
from split_merge.model.errors import RunnerError
from split_merge.model.files import UTF16_MARKS, Change, Source, is_utf8
from split_merge.model.report import Problem, SubagentReport, check_within
from split_merge.model.values import Value, some_of


class Claim(Value):
    path: str
    outcome: Literal["edited", "unchanged", "unfinished"]
    summary: str = ""


class Claims(Value):
    """The editor's answer."""

    files: tuple[Claim, ...]
    notes: str = ""


def check_read(sources: Iterable[Source], stream: Stream) -> None:
    if unread := [s.path for s in sources if not prompts.is_inlined(s) and not stream.read_in_full(s.path)]:
        raise RunnerError("not_read", f"The model answered for files that it did not read in full: {some_of(unread)}.")


def editor_report(assignment: Assignment, answer: Claims, stream: Stream) -> SubagentReport:
    claims = {stream.relative(claim.path): claim for claim in answer.files}
    check_within({*assignment.paths, *assignment.companions}, claims, "reported on")
    if len(claims) != len(answer.files):
        raise RunnerError("invalid_report", "The model answered twice for one file.")
    files, problems = disk.read_owned(assignment)
    edited, unchanged = [], []
    for source in (source for unit in assignment.units for source in unit.sources if source.path in files):
        change, claim = files[source.path], claims.get(source.path)
        if problem := _why_unfinished(change, claim, stream) or _why_unread(source, stream):
            problems.append(problem.model_copy(update={"path": source.path}))
        # Over a draft, the model may mean "edited" or "unchanged" against the draft or against the original.
        elif (
            change.before != change.after
            if source.path in assignment.draft
            else claims[source.path].outcome == "edited"
        ):
            edited.append(replace(change, summary=claims[source.path].summary))
        else:
            unchanged.append(source.path)
    return disk.report(assignment, edited, unchanged, problems, answer.notes or None)


def _why_unread(source: Source, stream: Stream) -> Problem | None:
    if prompts.is_inlined(source) or stream.read_in_full(source.path):
        return None
    return Problem(kind="not_read", message=f"The model answered for {source.path} without reading it in full.")


def _why_unfinished(change: Change, claim: Claim | None, stream: Stream) -> Problem | None:
    if change.before == change.after:
        content = change.before.content if change.before else b""
        legacy = not is_utf8(content) and not content.startswith(UTF16_MARKS[0])
        if legacy and (change.path in stream.refused or (claim and claim.outcome != "unchanged")):
            return Problem(
                kind="protected_path", message="Claude Code refuses to edit a file that is not UTF-8.", final=True
            )
        if change.path in stream.refused:
            return Problem(
                kind="protected_path", message="Claude Code refuses to edit a file of this name or kind.", final=True
            )
    if not claim:
        return Problem(kind="unfinished", message="The model left it out of its answer.")
    if claim.outcome == "unfinished":
        return Problem(kind="unfinished", message=claim.summary or "The model did not say why.", final=True)
    return None
