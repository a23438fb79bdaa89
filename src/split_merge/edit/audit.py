"""Holding a report against what is really in its workspace."""

from collections.abc import Collection, Mapping, Sequence

from split_merge.edit.damage import damage
from split_merge.model.diff import Touched
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Change, Source, Unit, hash_of, lines_of
from split_merge.model.report import SubagentReport
from split_merge.model.task import Task
from split_merge.model.values import some_of


def verify_report(
    report: SubagentReport,
    units: Sequence[Unit],
    found: Mapping[str, Blob | None],
    touched: Collection[str],
    task: Task,
) -> dict[str, list[Change]]:
    """The changes of each unit that is done, by the unit's name. Raises `RunnerError` if the report is not true.

    `found` is what stands at each owned path now, and `touched` every path that differs in the workspace.
    """
    sources = {source.path: source for unit in units for source in unit.sources}
    changed = {path for path, source in sources.items() if found[path] != source.blob}
    _check_ownership(report, sources, touched)
    _check_claims(report, changed, found)
    _check_nothing_hidden(report, changed)

    summaries = {edit.path: edit.summary for edit in report.edits}
    done = {
        unit.name: [
            Change.between(source.path, source.blob, found[source.path], summaries[source.path])
            for source in unit.sources
            if source.path in changed
        ]
        for unit in _done(report, units, changed)
    }
    for change in (change for changes in done.values() for change in changes):
        _check_damage(change, task)
        _check_scope(change, sources[change.path])
    return done


def check_within(owned: Collection[str], paths: Collection[str], verb: str) -> None:
    if foreign := set(paths).difference(owned):
        raise RunnerError("out_of_bucket", f"It {verb} files that it does not own: {some_of(foreign)}.")


def _check_ownership(report: SubagentReport, owned: Collection[str], touched: Collection[str]) -> None:
    check_within(owned, touched, "changed")
    check_within(owned, report.listed, "reported on")


def _check_claims(report: SubagentReport, changed: set[str], found: Mapping[str, Blob | None]) -> None:
    if phantoms := {edit.path for edit in report.edits} - changed:
        raise RunnerError("phantom_edit", f"It reported edits to files that did not change: {some_of(phantoms)}.")
    if wrong := [edit.path for edit in report.edits if edit.sha256 != hash_of(found[edit.path])]:
        raise RunnerError("sha_mismatch", f"The reported SHA-256 is not that of the bytes on disk: {some_of(wrong)}.")


def _check_nothing_hidden(report: SubagentReport, changed: set[str]) -> None:
    hidden = changed - {edit.path for edit in report.edits}
    if report.status == "partial":
        hidden &= set(report.unchanged)
    if hidden:
        raise RunnerError("unreported_edit", f"It changed files without reporting an edit: {some_of(hidden)}.")


def _done(report: SubagentReport, units: Sequence[Unit], changed: set[str]) -> list[Unit]:
    if report.claims_all:
        return list(units)
    listed = report.listed
    return [
        unit
        for unit in units
        if listed.issuperset(unit.paths) and listed.issuperset(changed.intersection(s.path for s in unit.sources))
    ]


def _check_damage(change: Change, task: Task) -> None:
    if change.before and change.after:
        for kind, what in damage(change.before, change.after):
            if kind not in task.allow_damage:
                raise RunnerError("damaged_file", f"The edit of {change.path} {what} (allow-damage: {kind}).")


def _check_scope(change: Change, source: Source) -> None:
    """Under `scope: lines`, the lines that the change did not touch must all still be there, in their order."""
    if source.diff is None:
        return
    added = Touched.by(source.diff).added
    remaining = (line.rstrip(b"\r\n") for line in lines_of(change.after.content if change.after else b""))
    for number, line in enumerate(lines_of(source.content), 1):
        if number not in added and line.rstrip(b"\r\n") not in remaining:
            raise RunnerError(
                "out_of_scope",
                f"The edit of {change.path} alters or removes line {number} or one near it, which the change did not "
                "touch. Lines may be inserted anywhere, but only changed lines may be altered or removed.",
            )
