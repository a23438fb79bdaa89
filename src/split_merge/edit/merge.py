"""The merge: plain code over reports, with one result whatever their order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from split_merge.model.errors import MergeConflict
from split_merge.model.files import Change, edits_digest
from split_merge.model.markup import cell, prose
from split_merge.model.report import Bucket, FileEdit, Status, SubagentReport
from split_merge.plan.split import verify_disjoint


@dataclass(frozen=True)
class MergedChangeSet:
    """What a set of reports adds up to."""

    reports: tuple[SubagentReport, ...]

    @property
    def all_edits(self) -> list[FileEdit]:
        """Every edit, in path order."""
        return sorted((edit for report in self.reports for edit in report.edits), key=lambda edit: edit.path)

    @property
    def summaries(self) -> dict[str, str]:
        """What each edit that has a summary says of itself, by path."""
        return {edit.path: edit.summary for edit in self.all_edits if edit.summary}

    @property
    def overall_status(self) -> Status:
        if not self.failed_subagents():
            return "ok" if self.all_edits else "unchanged"
        return "failed" if all(report.status == "failed" for report in self.reports) else "partial"

    @property
    def total_elapsed_seconds(self) -> float:
        """The subagents' times added up, which is more than the wall time of a parallel run."""
        return sum(report.elapsed_seconds for report in self.reports)

    @property
    def digest(self) -> str:
        return edits_digest((edit.path, edit.before_sha256, edit.sha256, edit.mode) for edit in self.all_edits)

    def failed_subagents(self) -> list[str]:
        """The subagents that left any file undone."""
        return [report.subagent_id for report in self.reports if report.status in ("failed", "partial")]

    def to_markdown(self) -> str:
        """A short changelog. `run_task` writes a fuller one, since it also knows the bytes."""
        lines = [
            f"**{self.overall_status}**: {len(self.all_edits)} edited, {len(self.failed_subagents())} of "
            f"{len(self.reports)} subagents failed, {self.total_elapsed_seconds:.1f} s of work",
            "",
            "| Subagent | Status | Edits | Time | Notes |",
            "|---|---|--:|--:|---|",
        ]
        for report in self.reports:
            notes = f"{report.error.kind}: {report.error.message}" if report.error else report.notes or ""
            lines.append(
                f"| {cell(report.subagent_id)} | {report.status} | {len(report.edits)} "
                f"| {report.elapsed_seconds:.1f} s | {prose(notes)} |"
            )
        if self.all_edits:
            lines += ["", "| File | Lines | Change |", "|---|---|---|"]
            lines += [
                f"| {cell(edit.path)} | {edit.line_start} to {edit.line_end} | {prose(edit.summary or '')} |"
                for edit in self.all_edits
            ]
        return "\n".join(lines) + "\n"


def merge_reports(reports: Iterable[SubagentReport]) -> MergedChangeSet:
    """Join reports. Raises `MergeConflict` if two are from one subagent, or answer for one file."""
    ordered = sorted(reports, key=lambda report: (len(report.subagent_id), report.subagent_id))
    if len({report.subagent_id for report in ordered}) != len(ordered):
        raise MergeConflict("Two reports have one subagent_id. Every attempt needs an id of its own.")
    verify_disjoint(Bucket(report.subagent_id, tuple(report.listed)) for report in ordered)
    return MergedChangeSet(tuple(ordered))


def merge_changes(owned: Mapping[str, Iterable[Change]]) -> dict[str, Change]:
    """Join verified changes, given by owner, after checking their owners and their hashes once more."""
    lists = {owner: list(changes) for owner, changes in owned.items()}
    verify_disjoint(Bucket(owner, tuple(change.path for change in changes)) for owner, changes in lists.items())
    merged = {change.path: change for changes in lists.values() for change in changes}
    for change in merged.values():
        if not change.intact:
            raise MergeConflict(f"The edit of {change.path} is not the one that was verified: its SHA-256 differs.")
    return dict(sorted(merged.items()))
