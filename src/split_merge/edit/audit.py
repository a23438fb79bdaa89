"""The audit: holding a report against what is really in its workspace."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from split_merge.edit.damage import damage
from split_merge.model.diff import Touched
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Change, Source, Unit, lines_of
from split_merge.model.report import FileEdit, Problem, SubagentReport, check_within
from split_merge.model.task import Damage, Task
from split_merge.model.values import some_of

LeakedBy = Callable[[Sequence[Change]], str | None]


def audit_report(report: SubagentReport, units: Sequence[Unit], found: Mapping[str, Change]) -> dict[str, Problem]:
    """Return the problem of each unit that the report is not true for, by the unit's name.

    `found` is each owned file before and after. Raises `RunnerError` if the report cannot be trusted at all.
    """
    if report.status == "failed":
        raise RunnerError("driver_failed", _in_its_words(report) or "It reported failure, and gave no reason.")
    check_within({source.path for unit in units for source in unit.sources}, report.listed, "reported on")
    edits = {edit.path: edit for edit in report.edits}
    changed = {path for path, change in found.items() if change.before != change.after}
    if wrong := [path for path in changed.intersection(edits) if edits[path].sha256 != found[path].pinned]:
        raise RunnerError("sha_mismatch", f"The reported SHA-256 is not that of the bytes on disk: {some_of(wrong)}.")
    problems = {unit.name: list(_report_mismatches(unit, report, edits, changed)) for unit in units}
    return {name: min(own, key=lambda problem: not problem.final) for name, own in problems.items() if own}


def audit_changes(changes: Sequence[Change], task: Task, leaked_by: LeakedBy) -> Problem | None:
    """Find a secret or damage in the bytes themselves."""
    if path := leaked_by(changes):
        return Problem(kind="secret_in_edit", message=f"The value of a secret is in {path}.", path=path)
    deleted = Blob(b"\n".join(change.before.content for change in changes if change.before and not change.after))
    for change in changes:
        for kind, what in _damage_in(change, deleted):
            if kind not in task.allow_damage:
                message = f"The edit of {change.path} {what} (allow-damage: {kind})."
                return Problem(kind="damaged_file", message=message, path=change.path)
    return None


def _damage_in(change: Change, deleted: Blob) -> Iterator[tuple[Damage, str]]:
    """A new file may be a `deleted` one that was moved, so a comment may not stand in for code there either."""
    if change.before and change.after:
        yield from damage(change.before, change.after)
    elif change.after and change.after.content.strip():
        yield from ((kind, what) for kind, what in damage(deleted, change.after) if kind == "empty")


def audit_draft(unit: Unit, draft: Sequence[Change], task: Task, leaked_by: LeakedBy) -> Problem | None:
    """Find a secret, damage, or an edit outside the lines in scope."""
    if problem := audit_changes(draft, task, leaked_by):
        return problem
    sources = {source.path: source for source in unit.sources}
    for change in draft:
        if number := first_line_out_of_scope(sources[change.path], change.after):
            message = (
                f"The edit of {change.path} alters or removes line {number} or one near it, which the change did not "
                "touch. Lines may be inserted anywhere, but only changed lines may be altered or removed."
            )
            return Problem(kind="out_of_scope", message=message, path=change.path)
    return None


def _report_mismatches(
    unit: Unit, report: SubagentReport, edits: Mapping[str, FileEdit], changed: Collection[str]
) -> Iterator[Problem]:
    paths = [source.path for source in unit.sources]
    yield from (problem for problem in report.problems if problem.path in paths)
    for path in paths:
        if path in edits:
            if path not in changed:
                message = f"It reported an edit of {path}, which did not change."
                yield Problem(kind="phantom_edit", message=message, path=path)
        elif path in changed and (report.status != "partial" or path in report.unchanged):
            yield Problem(kind="unreported_edit", message=f"It changed {path} without reporting an edit.", path=path)
        elif (path in changed or path in unit.paths) and not (report.claims_all or path in report.unchanged):
            deliberate = bool(report.error and report.error.kind == "unfinished")
            message = _in_its_words(report) or "The report does not list it as done."
            yield Problem(kind="unfinished", message=message, path=path, final=deliberate)


def _in_its_words(report: SubagentReport) -> str | None:
    return report.error.message if report.error else report.notes


def first_line_out_of_scope(source: Source, after: Blob | None) -> int | None:
    """Under `scope: lines`, the lines that the change did not touch must all still be there, in their order."""
    if source.diff is None:
        return None
    added = Touched.by(source.diff).added
    remaining = (line.rstrip(b"\r\n") for line in lines_of(after.content if after else b""))
    numbered = enumerate(lines_of(source.content), 1)
    return next((n for n, line in numbered if n not in added and line.rstrip(b"\r\n") not in remaining), None)
