"""The audit: compares a subagent's report with the bytes that it wrote, and checks those bytes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from split_merge.edit.damage import find_damage
from split_merge.model.diff import Touched
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Change, Source, Unit, lines_of
from split_merge.model.report import FileEdit, Problem, SubagentReport, check_within
from split_merge.model.task import Damage, Task
from split_merge.model.values import some_of

LeakedBy = Callable[[Sequence[Change]], str | None]
"""Returns the path of a change that holds the value of a secret, or None."""


def audit_report(report: SubagentReport, units: Sequence[Unit], on_disk: Mapping[str, Change]) -> dict[str, Problem]:
    """Return a problem for each unit that the report describes wrongly or calls unfinished, by the unit's name.

    `on_disk` has each of the units' files, before and after. Raises `RunnerError` if the whole report is unusable.
    """
    if report.status == "failed":
        raise RunnerError("driver_failed", _reason_given(report) or "It reported failure, and gave no reason.")
    check_within({source.path for unit in units for source in unit.sources}, report.listed, "reported on")
    edits = {edit.path: edit for edit in report.edits}
    changed = {path for path, change in on_disk.items() if change.before != change.after}
    if wrong := [path for path in changed.intersection(edits) if edits[path].sha256 != on_disk[path].pinned]:
        raise RunnerError("sha_mismatch", f"The reported SHA-256 is not that of the bytes on disk: {some_of(wrong)}.")
    worst_problems = {}
    for unit in units:
        if problems := list(_problems_of(unit, report, edits, changed)):
            worst_problems[unit.name] = next((problem for problem in problems if problem.final), problems[0])
    return worst_problems


def audit_changes(changes: Sequence[Change], task: Task, leaked_by: LeakedBy) -> Problem | None:
    """Find a secret or damage in the changed files."""
    if path := leaked_by(changes):
        return Problem(kind="secret_in_edit", message=f"The value of a secret is in {path}.", path=path)
    deleted = Blob(b"\n".join(change.before.content for change in changes if change.before and not change.after))
    for change in changes:
        for kind, description in _damage_in(change, deleted):
            if kind not in task.allow_damage:
                message = f"The edit of {change.path} {description} (allow-damage: {kind})."
                return Problem(kind="damaged_file", message=message, path=change.path)
    return None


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


def first_line_out_of_scope(source: Source, after: Blob | None) -> int | None:
    """Return the number of the first line that an edit had to keep under `scope: lines`, and altered or removed."""
    if source.diff is None:
        return None
    in_scope = Touched.by(source.diff).added
    new_lines = (line.rstrip(b"\r\n") for line in lines_of(after.content if after else b""))
    for number, line in enumerate(lines_of(source.content), 1):
        # `in` consumes the generator up to the match, so the lines must also keep their order.
        if number not in in_scope and line.rstrip(b"\r\n") not in new_lines:
            return number
    return None


def _damage_in(change: Change, deleted: Blob) -> Iterator[tuple[Damage, str]]:
    """Find the damage that one change does. `deleted` is the content of all the files that were deleted with it."""
    if change.before and change.after:
        yield from find_damage(change.before, change.after)
    elif change.after and change.after.content.strip():
        # A new file may be a moved file, so look for a comment such as `# rest unchanged` in place of deleted code.
        for kind, description in find_damage(deleted, change.after):
            if kind == "empty":
                yield kind, description


def _problems_of(
    unit: Unit, report: SubagentReport, edits: Mapping[str, FileEdit], changed: Collection[str]
) -> Iterator[Problem]:
    """Yield the problems that the report names in a unit's files, and each mismatch between report and disk."""
    paths = [source.path for source in unit.sources]
    yield from (problem for problem in report.problems if problem.path in paths)
    for path in paths:
        needs_answer = path in changed or path in unit.paths
        is_called_done = report.claims_all or path in report.unchanged
        if path in edits:
            if path not in changed:
                message = f"It reported an edit of {path}, which did not change."
                yield Problem(kind="phantom_edit", message=message, path=path)
        elif path in changed and (report.status != "partial" or path in report.unchanged):
            yield Problem(kind="unreported_edit", message=f"It changed {path} without reporting an edit.", path=path)
        elif needs_answer and not is_called_done:
            is_deliberate = bool(report.error and report.error.kind == "unfinished")
            message = _reason_given(report) or "The report does not list it as done."
            yield Problem(kind="unfinished", message=message, path=path, final=is_deliberate)


def _reason_given(report: SubagentReport) -> str | None:
    return report.error.message if report.error else report.notes
