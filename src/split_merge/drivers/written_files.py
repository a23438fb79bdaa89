"""Finding out what a subagent really wrote, checking that it was allowed to, and making a report from the files."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from split_merge.drivers.job import Action, View, WritingJob
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Change, Source
from split_merge.model.report import Problem, SubagentReport, check_within
from split_merge.model.values import some_of
from split_merge.workspaces.files import Overlay
from split_merge.workspaces.workspace import Workspace


@dataclass(frozen=True)
class Work:
    """The files as a subagent left them."""

    files: Overlay = field(default_factory=dict)
    """The content of the job's sources. If the job works alone, the content of each file that it may have changed."""
    unreadable: Sequence[Problem] = ()
    """A problem for each file that is no longer a plain file, or is too large."""
    strays: Collection[str] = ()
    """The changed files that the job does not own. A job that works alone has no strays."""


async def read_work(job: WritingJob, workspace: Workspace, written: Collection[str] = ()) -> Work:
    """Read a job's files from its workspace. The files in `written` are read too, even if git ignores them."""
    changed = await workspace.changed()
    if job.works_alone:
        return read_files(sorted({*changed, *written, *job.start}), workspace.read)
    owned = [source.path for source in job.sources]
    return replace(read_files(owned, workspace.read), strays=changed.difference(owned))


def read_files(paths: Iterable[str], read: Callable[[Collection[str]], Overlay]) -> Work:
    """Read files one by one, so that a file that cannot be read fails alone."""
    files: dict[str, Blob | None] = {}
    unreadable = []
    for path in paths:
        try:
            files.update(read([path]))
        except RunnerError as error:
            unreadable.append(Problem(kind=error.kind, message=error.message, path=path))
    return Work(files, unreadable)


async def find_changes(job: WritingJob, files: Overlay) -> dict[str, Change]:
    """Compare `files` with their content before the job.

    The result lists all the job's sources, changed or not. For a job that works alone, it lists only changed files.
    """
    if not job.works_alone:
        return compare_with_sources(job.sources, files)
    before = await _read_view(job.view, files)
    changes = {}
    for path, after in files.items():
        if after != before[path]:
            changes[path] = Change.between(path, before[path], after)
    return changes


def compare_with_sources(sources: Iterable[Source], files: Overlay) -> dict[str, Change]:
    """Make a `Change` for each source that is in `files`, even if its content is the same."""
    readable = [source for source in sources if source.path in files]
    return {source.path: Change.between(source.path, source.blob, files[source.path]) for source in readable}


def action_of(change: Change) -> Action:
    if not change.before:
        return "create"
    return "edit" if change.after else "delete"


def check_limits(job: WritingJob, work: Work, changes: Mapping[str, Change]) -> None:
    """Raise `out_of_bucket` if the subagent did anything that its job may not do."""
    check_within((), work.strays, "changed")
    if not job.works_alone:
        return
    forbidden = []
    for path, change in changes.items():
        if not job.may(action_of(change), path):
            forbidden.append(f"{action_of(change)} {path}")
    if forbidden:
        raise RunnerError("out_of_bucket", f"It may not {some_of(forbidden)}.")
    if job.max_files is not None and len(changes) > job.max_files:
        message = f"It changed {len(changes)} files, but may change only {job.max_files}: {some_of(changes)}."
        raise RunnerError("out_of_bucket", message)


def make_report(
    subagent_id: str,
    edited: Iterable[Change],
    unchanged: Iterable[str],
    problems: Sequence[Problem],
    notes: str | None = None,
) -> SubagentReport:
    """Make the report for a subagent that does not write its own. The hashes and line ranges come from the files."""
    edits = tuple(change.as_edit() for change in edited)
    if problems:
        status = "partial"
    elif edits:
        status = "ok"
    else:
        status = "unchanged"
    return SubagentReport.model_validate(
        {
            "subagent_id": subagent_id,
            "status": status,
            "edits": edits,
            "unchanged": tuple(unchanged),
            "problems": tuple(problems),
            "notes": notes,
        }
    )


async def _read_view(view: View, paths: Collection[str]) -> dict[str, Blob | None]:
    """Read files as the view has them. Raises `RunnerError` for a link, a submodule or a file over the size limit."""
    repo = view.workspaces.repo
    entries = await repo.store.entries(repo.commit)
    stored = {path: entries[path] for path in paths if path in entries and path not in view.overlay}
    contents = await repo.store.whole_contents(entry for entry in stored.values() if entry.is_file)
    blobs = {path: view.overlay.get(path) for path in paths}
    for path, entry in stored.items():
        if not entry.is_file or entry.oid not in contents:
            obstacle = f"a link, a submodule or larger than {limits.FILE_BYTES:,} bytes"
            raise RunnerError("out_of_bucket", f"It may not change {path}, which is {obstacle}.")
        blobs[path] = entry.as_blob(contents[entry.oid])
    return blobs
