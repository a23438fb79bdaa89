"""Reports for subagents that cannot write their own: hashes and line ranges come from the disk."""

from collections.abc import Sequence

from split_merge.drivers.base import Assignment
from split_merge.model.errors import RunnerError
from split_merge.model.files import Change
from split_merge.model.report import Problem, SubagentReport


def read_owned(assignment: Assignment) -> tuple[dict[str, Change], list[Problem]]:
    """Read each owned file, changed or not. One that is no plain file any more gives a problem instead."""
    files, problems = {}, []
    for source in (source for unit in assignment.units for source in unit.sources):
        try:
            files[source.path] = Change.between(source.path, source.blob, assignment.read([source.path])[source.path])
        except RunnerError as error:
            problems.append(Problem(kind=error.kind, message=error.message, path=source.path))
    return files, problems


def observe(assignment: Assignment) -> SubagentReport:
    """Report whatever the workspace holds."""
    files, problems = read_owned(assignment)
    edited = [change for change in files.values() if change.before != change.after]
    unchanged = [change.path for change in files.values() if change.before == change.after]
    return report(assignment, edited, unchanged, problems)


def report(
    assignment: Assignment,
    edited: Sequence[Change],
    unchanged: Sequence[str],
    problems: Sequence[Problem] = (),
    notes: str | None = None,
) -> SubagentReport:
    complete = len(edited) + len(unchanged) == len(assignment.paths) + len(assignment.companions)
    return SubagentReport(
        subagent_id=assignment.subagent_id,
        status="partial" if problems or not complete else "ok" if edited else "unchanged",
        edits=tuple(change.as_edit() for change in edited),
        unchanged=tuple(unchanged),
        problems=tuple(problems),
        notes=notes,
    )
