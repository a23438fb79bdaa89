"""An edit task's part of the cache."""

from collections.abc import Collection, Sequence
from functools import cached_property

from pydantic import BaseModel

from split_merge.cache.store import Cache
from split_merge.drivers.base import BaseDriver
from split_merge.git.listing import Listing
from split_merge.model.files import Source, Unit, hash_of
from split_merge.model.values import Shape, fingerprint
from split_merge.process.environment import is_model_key
from split_merge.task.load import LoadedTask

# Raise this when a release would no longer accept work that an earlier one cached.
_VERSION = 3


class TaskCache:
    """An entry is named by `parts`: JSON data that says which piece of the task's work it is."""

    def __init__(
        self, cache: Cache, loaded: LoadedTask, driver: BaseDriver, listing: Listing, owned: Collection[str]
    ) -> None:
        """`owned` are the files being worked on. They are in their own keys, and an edit of one must not void all."""
        self._cache, self._loaded, self._task, self._driver = cache, loaded, loaded.task, driver
        self._listing, self._owned = listing, owned
        self._configurations: dict[frozenset[str], list[str]] = {}
        self.enabled = driver.reuse if self._task.reuse is None else self._task.reuse

    def key(self, parts: Sequence[object]) -> str:
        return fingerprint([self._salt, *parts])

    def get(self, parts: Sequence[object], shape: type[Shape]) -> Shape | None:
        if not self.enabled or not self._cache.exists:
            return None
        return self._cache.get(self.key(parts), shape)

    def put(self, parts: Sequence[object], entry: BaseModel) -> None:
        if self.enabled:
            self._cache.put(self.key(parts), entry)

    def configuration(self, unit: Unit) -> list[str]:
        """Name the configuration files above a unit, if they steer the driver as a prompt steers a model."""
        if not self._driver.reads_configuration:
            return []
        directories = frozenset(path.rpartition("/")[0] for path in unit.paths)
        if directories not in self._configurations:
            paths = sorted(path for path in self._listing.configuration_above(unit.paths) if path not in self._owned)
            self._configurations[directories] = [f"{path} {self._listing.entries[path].oid}" for path in paths]
        return self._configurations[directories]

    @cached_property
    def _salt(self) -> str:
        """Hash what every request of the task has in common. The commands that only judge the work are left out."""
        task, driver = self._task, self._driver
        programs = driver.tracked_programs(self._listing.entries)
        own_words = {word.removeprefix("./") for word in task.command or ()}
        return fingerprint(
            {
                "version": _VERSION,
                "subagents": [driver.identity(role) for role in task.roles],
                "prompt": self._loaded.prompt,
                "scope": task.scope,
                "damage": sorted(set(task.allow_damage) - {"tests"}),
                # A new model key does the same work as the old one.
                "env": driver.environment.named(name for name in task.env if not is_model_key(name)),
                # A selected file that a line of shell names is more likely its input than its script.
                "programs": {p: oid for p, oid in programs.items() if p in own_words or p not in self._owned},
                "workspace": [task.setup, task.workspace] if driver.reads_configuration else None,
            }
        )


def identity(source: Source) -> list[object]:
    """Return a file as a cache key sees it. Where a subagent sees the diff, the base's content stands for that."""
    base = None if source.diff is None else [hash_of(source.base)]
    return [source.path, hash_of(source.blob), source.blob.mode if source.blob else None, base, source.old_path]
