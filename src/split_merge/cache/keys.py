"""What a cache key covers: all that a subagent's work depends on, and nothing that only judges the work."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection, Sequence
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from split_merge.cache.store import Cache
from split_merge.drivers.base import BaseDriver
from split_merge.git.listing import Listing
from split_merge.model.files import Source, Unit, hash_of
from split_merge.model.values import Shape, fingerprint
from split_merge.process.environment import is_model_key
from split_merge.task.load import LoadedTask

# Raise this when a release would no longer accept work that an earlier one cached.
_VERSION = 2
_DEFINING_KEYS = {"kind", "driver", "command", "scope", "allow_damage"}
_SCRIPT = re.compile(r".*\.(py|[cm]?[jt]s|sh|rb|pl)")


class TaskCache:
    """One task's part of the cache. An entry is named by `parts`: JSON data that says which piece of work it is."""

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
        if (entry := self._cache.get(self.key(parts), shape)) is not None:
            return entry
        if (entry := self._cache.get(fingerprint([self._format_1_salt, *parts]), shape)) is not None:
            self.put(parts, entry)
        return entry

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
        keys = _DEFINING_KEYS | ({"setup", "workspace"} if self._driver.reads_configuration else set())
        return self._salted(_VERSION, keys, self._loaded.words, ["command"])

    @cached_property
    def _format_1_salt(self) -> str:
        """The first release's keys also covered `setup` and `check`, and the built-in agents as they were then."""
        task, (prompt, agents) = self._task, self._loaded.words
        built_in = json.loads((resources.files(__package__) / "format_1_agents.json").read_text())
        overrides = {key: getattr(task, key) for key in ("model", "max_turns") if getattr(task, key)}
        agents = {role: agent if role in task.agents else built_in[role] | overrides for role, agent in agents.items()}
        return self._salted(1, _DEFINING_KEYS | {"setup", "check", "workspace"}, [prompt, agents], ["command", "check"])

    def _salted(self, version: int, keys: set[str], words: Any, steps: Sequence[str]) -> str:
        return fingerprint(
            {
                "rules": version,
                "task": self._task.model_dump(include=keys),
                "words": words,
                # A new model key does the same work as the old one.
                "env": self._driver.environment.named(name for name in self._task.env if not is_model_key(name)),
                "claude": None,
                "driver": None,
                **self._driver.cache_key,
                "programs": [
                    self._programs(command, version) for step in steps for command in self._task.commands(step)
                ],
            }
        )

    def _programs(self, command: tuple[str, ...], version: int) -> list[str]:
        """Hash the program, and the scripts and tracked files that the command names."""
        path = self._driver.shell.variables["PATH"]
        program = None if self._task.setup or "/" in command[0] else shutil.which(command[0], path=path)
        gaps = r"[\s;&|'\"]+" if version == 1 else r"[\s;&|'\"=]+"
        in_shell_text = [word for part in command for word in re.split(gaps, part) if word != part]
        words = [*command, *(word for word in in_shell_text if word.removeprefix("./") not in self._owned)]
        # Other absolute arguments are as likely to be a log, which changes with every run.
        outside = [program or command[0], *filter(_SCRIPT.fullmatch, words[1:])]
        hashes = [_hash(Path(name)) for name in outside if name.startswith("/")]
        tracked = [self._listing.entries.get(word.removeprefix("./")) for word in words]
        return [*filter(None, hashes), *(entry.oid for entry in tracked if entry)]


def identity(source: Source) -> list[object]:
    """A file as a cache key sees it. Where a subagent sees the diff, the base's content stands for that."""
    base = None if source.diff is None else [hash_of(source.base)]
    moved = [source.old_path] if source.old_path else []
    return [source.path, hash_of(source.blob), source.blob.mode if source.blob else None, base, *moved]


def _hash(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
