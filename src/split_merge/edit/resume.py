"""The work of the result that `--resume` names, as offers for this run's jobs."""

from collections.abc import Iterator

from split_merge.context import RunContext
from split_merge.edit.state import UnitState, draft_from
from split_merge.git.patches import merge_three
from split_merge.model.files import Blob, Change, Draft, Source, Unit, hash_of
from split_merge.model.patch import Patch
from split_merge.model.result import FileResult, FullResult


class Resumed:
    def __init__(self, full: FullResult) -> None:
        self.result, self._changes = full.result, full.changes
        self._files = {file.path: file for file in full.result.files if not file.by_command}
        self._notes = {attempt.subagent_id: attempt.notes for attempt in full.result.subagents if attempt.notes}
        self._joined_by_lock = {file.unit for file in full.result.files if file.by_command}
        self._units: dict[str, set[str]] = {}
        for file in self._files.values():
            self._units.setdefault(self._unit_of(file), set()).add(file.path)

    def lead(self) -> Patch | None:
        stored = self.result.lead
        changes = stored.whole_changes() if stored else None
        return None if not stored or changes is None else Patch(changes, stored.notes, origin="resume")

    def left(self, path: str) -> Blob | None:
        """Return a file as that run's patch leaves it. There is none if the patch lacks the file."""
        return self._changes[path].after if path in self._changes else None

    def joint_files(self) -> Iterator[str]:
        return (path for path in self.result.joint_paths if path in self._changes)

    async def offer(self, context: RunContext, state: UnitState) -> Patch | None:
        """Return a unit's work, if that run finished the unit, and owned and moved the same files."""
        reuse = context.driver.reuse if context.task.reuse is None else context.task.reuse
        if self.result.config.driver == context.task.driver == "command" and not reuse:
            # A codemod may have been mended since, and costs nothing to run again.
            return None
        inputs = {source.old_path or source.path for source in state.unit.inputs}
        files = [self._files[path] for path in state.files_before if path in self._files]
        if not inputs <= self._files.keys() or any(file.state not in ("edited", "unchanged") for file in files):
            return None
        first = self._files[min(inputs)]
        if not self._units[self._unit_of(first)] <= state.files.keys() or first.untouched:
            return None
        draft = await self._draft(context, state.unit)
        if draft is None or context.secrets.leaked_by(draft):
            return None
        notes = first.notes or tuple(filter(None, [self._notes.get(first.subagent_id or "")]))
        return Patch(draft, notes, origin="resume")

    def _unit_of(self, file: FileResult) -> str:
        """Return the unit that an editor had. A result lists the manifests that share a lock file as one."""
        if file.unit in self._joined_by_lock:
            return file.companion_of or file.renamed_from or file.path
        return file.unit or file.path

    async def _draft(self, context: RunContext, unit: Unit) -> Draft | None:
        """Return the edits for the unit's files as they are now."""
        files: dict[str, Blob | None] = {}
        for source in unit.sources:
            then, edit = self._files.get(source.old_path or source.path), self._changes.get(source.path)
            if source.old_path and not edit:
                return None
            if then and _start_of(then) != hash_of(source.blob):
                if then.sha256 == hash_of(source.blob) and not source.old_path:
                    # Its edit has landed.
                    continue
                if not (merged := await self._merge(context, then, edit, source)):
                    return None
                files[source.path] = merged
            elif edit:
                files[source.path] = edit.after
            elif then and then.sha256 != _start_of(then):
                # Its subagent undid what an earlier step had done, so the patch has nothing of it.
                return None
        return draft_from(unit, files, {path: self._changes[path].summary for path in files})

    async def _merge(self, context: RunContext, then: FileResult, edit: Change | None, source: Source) -> Blob | None:
        """Carry an edit onto a file that has changed since. Only `find` can show that the edit still fits."""
        if then.by_before or then.by_lead:
            # The patch does not tell the editor's lines from those of a step that has since been corrected.
            return None
        base = self._changes[then.path].before if then.path in self._changes else None
        if not (context.task.find and base and source.blob and edit and edit.after):
            return None
        return await merge_three(edit.after, base, source.blob, context.repo.checkout.git, context.scratch)


def _start_of(file: FileResult) -> str | None:
    """Return the hash of the bytes that a file's editor started from."""
    return file.start_sha256 if file.by_before or file.by_lead else file.before_sha256
