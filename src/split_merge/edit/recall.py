"""Earlier work on a unit: from the cache, or from the result that `--resume` names. It is checked again like new."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from split_merge.cache.entries import StoredWork
from split_merge.cache.keys import TaskCache, identity
from split_merge.edit.drafts import draft_from, files_before, files_with
from split_merge.model.files import Source, Unit, hash_of
from split_merge.model.report import Problem
from split_merge.model.result import CacheKeys, FullResult
from split_merge.pool.bucket import Draft, History
from split_merge.process.secrets import Secrets


class UnitCache:
    def __init__(
        self,
        cache: TaskCache,
        secrets: Secrets,
        seen_by: Callable[[Unit], Sequence[object]],
        resumed: FullResult | None = None,
    ) -> None:
        """`seen_by` gives what else a unit's subagent is shown, for its key: rules, and the edits of its imports."""
        self._cache, self._secrets, self._seen_by, self._resumed = cache, secrets, seen_by, resumed
        self.enabled = cache.enabled
        # By the name of each unit whose finished work came from the cache, its latest repair.
        self._repairs: dict[str, Draft | None] = {}
        self._resumed_files = {file.path: file for file in resumed.result.files} if resumed else {}
        self._resumed_units: dict[str, set[str]] = {}
        for file in self._resumed_files.values():
            if file.unit:
                self._resumed_units.setdefault(file.unit, set()).add(file.path)

    def recall(self, unit: Unit) -> History | None:
        """Find earlier work. If it has a `crash`, it is only a draft to go on with."""
        stored = self._cache.get(self._parts(unit, unit.sources), StoredWork) if self.enabled else None
        draft, unfinished = (stored.changes_to(unit), stored.unfinished) if stored else (None, None)
        if (draft is None or unfinished) and (resumed := self._resume(unit)) is not None:
            draft, unfinished = resumed, None
        if draft is None or self._secrets.leaked_by(draft):
            return None
        if stored and not stored.unfinished:
            self._repairs[unit.name] = None
        # Failing a check that it has not met before is not held against it.
        return History(draft, crash=unfinished, failures=0 if unfinished else -1)

    def store(self, unit: Unit, draft: Draft, unfinished: Problem | None = None) -> None:
        """Cache a subagent's work. A repair of cached work waits for `confirm`, since the check may be at fault."""
        if unit.name in self._repairs:
            self._repairs[unit.name] = None if unfinished else draft
        elif self.enabled:
            why = unfinished and unfinished.model_copy(update={"message": self._secrets.redact(unfinished.message)})
            self._cache.put(self._parts(unit, unit.sources), StoredWork.of(draft, why))

    def confirm(self, unit: Unit) -> None:
        """Let a repair that has passed replace the cached work."""
        if (repair := self._repairs.get(unit.name)) is not None:
            self._cache.put(self._parts(unit, unit.sources), StoredWork.of(repair))

    def mark(self, unit: Unit, label: object) -> bool:
        """Note something of a unit in the cache. False if an earlier run has."""
        parts = ["mark", label, *self._parts(unit, unit.sources)]
        if self._cache.get(parts, StoredWork):
            return False
        self._cache.put(parts, StoredWork())
        return True

    def keys(self, unit: Unit, draft: Draft) -> CacheKeys | None:
        """Where a unit's work is cached, and where a run would look for it once the draft is applied."""
        if not self.enabled:
            return None
        files = files_with(unit, draft)
        after = [replace(source, blob=files[source.path], old_path=None) for source in unit.sources]
        work, settled = (self._cache.key(self._parts(unit, sources)) for sources in (unit.sources, after))
        return CacheKeys(work=work, settled=settled)

    def _parts(self, unit: Unit, sources: Sequence[Source]) -> list[object]:
        files = list(map(identity, sources))
        return ["editor", len(unit.inputs), files, self._cache.configuration(unit), *self._seen_by(unit)]

    def _resume(self, unit: Unit) -> Draft | None:
        """The resumed result's work, if it finished this unit and the unit's files are as it found them."""
        if not self._resumed:
            return None
        inputs = {source.old_path or source.path for source in unit.inputs}
        for path, blob in files_before(unit).items():
            file = self._resumed_files.get(path)
            if not file and path not in inputs:
                continue
            if not file or file.state not in ("edited", "unchanged") or file.before_sha256 != hash_of(blob):
                return None
        paths = [source.path for source in unit.sources]
        earlier = {path: self._resumed.changes[path] for path in paths if path in self._resumed.changes}
        # The earlier run must have moved, and owned, the same files as this one.
        together = self._resumed_units.get(self._resumed_files[min(inputs)].unit or "", set())
        if not together <= files_with(unit, ()).keys() or any(
            s.old_path and s.path not in earlier for s in unit.inputs
        ):
            return None
        summaries = {path: change.summary for path, change in earlier.items()}
        return draft_from(unit, {path: change.after for path, change in earlier.items()}, summaries)
