"""Reports for subagents that cannot write their own: hashes and line ranges come from the disk."""

from collections.abc import Sequence

from split_merge.drivers.base import Assignment
from split_merge.model.files import Change
from split_merge.model.report import SubagentReport
from split_merge.workspaces.workspace import read_blob


def look(assignment: Assignment) -> dict[str, Change]:
    """Each owned file as it was and as it is, changed or not."""
    return {
        source.path: Change.between(source.path, source.blob, read_blob(assignment.workspace, source.path))
        for unit in assignment.units
        for source in unit.sources
    }


def report(
    assignment: Assignment, edited: Sequence[Change], unchanged: Sequence[str], notes: str | None = None
) -> SubagentReport:
    complete = len(edited) + len(unchanged) == len(assignment.paths) + len(assignment.companions)
    return SubagentReport(
        subagent_id=assignment.subagent_id,
        status="partial" if not complete else "ok" if edited else "unchanged",
        edits=tuple(change.as_edit() for change in edited),
        unchanged=tuple(unchanged),
        notes=notes,
    )
