"""Offers the work in the result that `--resume` names to the units of this run."""

from collections.abc import Iterator

from split_merge.context import RunContext
from split_merge.edit.unit_state import UnitState, draft_from
from split_merge.git.patches import merge_three
from split_merge.model.files import Blob, Change, Draft, Source, Unit, hash_of
from split_merge.model.patch import Patch
from split_merge.model.result import FileResult, FullResult


class Resumed:
    """An earlier result, with its patch."""

    def __init__(self, full: FullResult) -> None:
        self.result, self._changes = full.result, full.changes
        self._files = {file.path: file for file in full.result.files if not file.by_command}
        self._notes = {attempt.subagent_id: attempt.notes for attempt in full.result.subagents if attempt.notes}
        self._units_with_lock_files = {file.unit for file in full.result.files if file.by_command}
        self._paths_by_unit: dict[str, set[str]] = {}
        for file in self._files.values():
            self._paths_by_unit.setdefault(self._unit_of(file), set()).add(file.path)

    def lead(self) -> Patch | None:
        stored = self.result.lead
        changes = stored.whole_changes() if stored else None
        if not stored or changes is None:
            return None
        return Patch(changes, stored.notes, origin="resume")

    def edited_file(self, path: str) -> Blob | None:
        """Return a file as the earlier patch leaves it, or None if the patch does not have the file."""
        return self._changes[path].after if path in self._changes else None

    def joint_files(self) -> Iterator[str]:
        """Yield the files in the earlier patch that a joint repair changed."""
        return (path for path in self.result.joint_paths if path in self._changes)

    async def offer(self, context: RunContext, state: UnitState) -> Patch | None:
        """Return a unit's work, if the earlier run finished the unit, and the unit had and moved the same files."""
        reuse = context.driver.reuse if context.task.reuse is None else context.task.reuse
        if self.result.config.driver == context.task.driver == "command" and not reuse:
            # A codemod may have been corrected since, and costs nothing to run again.
            return None
        inputs = {source.old_path or source.path for source in state.unit.inputs}
        files = [self._files[path] for path in state.files_before if path in self._files]
        if not inputs <= self._files.keys() or any(file.state not in ("edited", "unchanged") for file in files):
            return None
        first = self._files[min(inputs)]
        had_other_files = not self._paths_by_unit[self._unit_of(first)] <= state.files.keys()
        if had_other_files or first.untouched:
            return None
        draft = await self._draft_for(context, state.unit)
        if draft is None or context.secrets.leaked_by(draft):
            return None
        return Patch(draft, self._notes_on(first), origin="resume")

    def _unit_of(self, file: FileResult) -> str:
        """Return the unit that a file's editor had. A result joins the units whose manifests share a lock file."""
        if file.unit in self._units_with_lock_files:
            return file.companion_of or file.renamed_from or file.path
        return file.unit or file.path

    def _notes_on(self, file: FileResult) -> tuple[str, ...]:
        if not file.notes and file.subagent_id in self._notes:
            return (self._notes[file.subagent_id],)
        return file.notes

    async def _draft_for(self, context: RunContext, unit: Unit) -> Draft | None:
        """Return the earlier edits as changes to the unit's files as they are now, or None if they do not fit."""
        files: dict[str, Blob | None] = {}
        for source in unit.sources:
            earlier = self._files.get(source.old_path or source.path)
            edit = self._changes.get(source.path)
            if source.old_path and not edit:
                return None
            if earlier and _start_hash(earlier) != hash_of(source.blob):
                has_landed = earlier.sha256 == hash_of(source.blob) and not source.old_path
                if has_landed:
                    continue
                merged = await self._merge(context, earlier, edit, source)
                if not merged:
                    return None
                files[source.path] = merged
            elif edit:
                files[source.path] = edit.after
            elif earlier and earlier.sha256 != _start_hash(earlier):
                # The editor undid the work of `before` or the lead, so the patch does not hold the edit.
                return None
        return draft_from(unit, files, {path: self._changes[path].summary for path in files})

    async def _merge(
        self, context: RunContext, earlier: FileResult, edit: Change | None, source: Source
    ) -> Blob | None:
        """Carry an edit onto a file that has changed since. This needs `find`, to show that nothing is left to do."""
        if earlier.by_before or earlier.by_lead:
            # The patch does not tell the editor's lines from those of a step that has since been corrected.
            return None
        base = self._changes[earlier.path].before if earlier.path in self._changes else None
        if not (context.task.find and base and source.blob and edit and edit.after):
            return None
        return await merge_three(edit.after, base, source.blob, context.repo.checkout.git, context.scratch)


def _start_hash(file: FileResult) -> str | None:
    """Return the hash of the bytes that a file's editor started from."""
    return file.start_sha256 if file.by_before or file.by_lead else file.before_sha256
