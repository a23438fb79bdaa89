"""`merge_reports`, for library users: joins subagents' reports. The result does not depend on their order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from split_merge.model.errors import MergeConflict
from split_merge.model.files import edits_digest
from split_merge.model.report import Bucket, FileEdit, Status, SubagentReport
from split_merge.model.result import Attempt, FileResult, FullResult, Result, selection_digest
from split_merge.model.task import Task
from split_merge.plan.split import verify_disjoint
from split_merge.render.changelog import changelog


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
        """The summary of each edit that has a summary, by path."""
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
        """Return the subagents that left any file undone."""
        return [report.subagent_id for report in self.reports if report.status in ("failed", "partial")]

    def to_markdown(self) -> str:
        """Return the changelog. It has no diffs, since reports hold no bytes."""
        files = sorted((file for report in self.reports for file in _files_of(report)), key=lambda file: file.path)
        result = Result(
            config=Task(prompt="Merge reports."),
            task_sha256=self.digest,
            selection_sha256=selection_digest(files),
            files=tuple(files),
            subagents=tuple(map(_attempt_of, self.reports)),
            failed_subagents=tuple(self.failed_subagents()),
            wall_seconds=self.total_elapsed_seconds,
        )
        return changelog(FullResult(result))


def merge_reports(reports: Iterable[SubagentReport]) -> MergedChangeSet:
    """Join reports. Raises `MergeConflict` if two reports are from the same subagent, or list the same file."""
    # Shorter ids come first, so that worker-2 sorts before worker-10.
    ordered = sorted(reports, key=lambda report: (len(report.subagent_id), report.subagent_id))
    if len({report.subagent_id for report in ordered}) != len(ordered):
        raise MergeConflict("Two reports have one subagent_id. Every attempt needs an id of its own.")
    verify_disjoint(Bucket(report.subagent_id, tuple(report.listed)) for report in ordered)
    return MergedChangeSet(tuple(ordered))


def _files_of(report: SubagentReport) -> Iterator[FileResult]:
    for edit in report.edits:
        lines = f"Lines {edit.line_start} to {edit.line_end}"
        yield FileResult(
            path=edit.path,
            state="edited",
            message=f"{lines}: {edit.summary}" if edit.summary else lines,
            before_sha256=edit.before_sha256,
            sha256=edit.sha256,
            before_mode=None if edit.sha256 else "100644",
            mode=edit.mode,
        )
    yield from (FileResult(path=path, state="unchanged") for path in report.unchanged)


def _attempt_of(report: SubagentReport) -> Attempt:
    fields = report.model_dump(include={"subagent_id", "status", "error", "notes", "elapsed_seconds", "cost_usd"})
    return Attempt(paths=tuple(sorted(report.listed)), **fields)
