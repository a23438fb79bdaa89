"""What a cache key covers."""

import hashlib
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from split_merge.drivers.claude.program import TESTED_VERSION
from split_merge.model.files import Source, Unit, hash_of
from split_merge.model.values import fingerprint
from split_merge.process.environment import is_model_key
from split_merge.run.equipment import Equipment

# Raise this when a release would no longer accept work that an earlier one cached.
_RULES_VERSION = 1
_DEFINING_KEYS = {"kind", "driver", "command", "setup", "check", "scope", "workspace", "allow_damage"}
_SCRIPT = re.compile(r".*\.(py|[cm]?[jt]s|sh|rb|pl)")


class Keys:
    def __init__(self, equipment: Equipment, owned: Collection[str]) -> None:
        """`owned` are the files being worked on. They are in their own keys, and an edit of one must not void all."""
        self._session, self._listing, self._owned = equipment.session, equipment.listing, owned
        task, own = self._session.task, self._session.request.driver
        version = equipment.claude.version if equipment.claude else TESTED_VERSION
        self._salt = fingerprint(
            {
                "rules": _RULES_VERSION,
                "task": task.model_dump(include=_DEFINING_KEYS),
                "words": self._session.loaded.words,
                # A new key does the same work as the old one.
                "env": self._session.request.environment.named(name for name in task.env if not is_model_key(name)),
                "claude": version if self._session.uses_claude else None,
                "driver": getattr(own, "__qualname__", type(own).__qualname__) if own else None,
                "programs": [self._programs(command) for command in (task.command, task.check) if command],
            }
        )

    def of(self, *parts: object) -> str:
        """A key for `parts`, under all that defines the task."""
        return fingerprint([self._salt, *parts])

    def configuration(self, unit: Unit) -> list[str]:
        """A codemod is steered by its configuration files as a model is by its prompt."""
        if self._session.task.driver != "command":
            return []
        paths = sorted(path for path in self._listing.configuration_above(unit.paths) if path not in self._owned)
        return [f"{path} {self._listing.entries[path].oid}" for path in paths]

    def _programs(self, command: tuple[str, ...]) -> list[str]:
        """The content of the program, and of the scripts and tracked files that the command names."""
        shell = self._session.shell(for_subagent=False)
        program = None if shell.set_up or "/" in command[0] else shutil.which(command[0], path=shell.variables["PATH"])
        in_shell_text = [word for part in command for word in re.split(r"[\s;&|'\"]+", part) if word != part]
        words = [*command, *(word for word in in_shell_text if word.removeprefix("./") not in self._owned)]
        # Other absolute arguments are as likely to be a log, which changes with every run.
        outside = [program or command[0], *filter(_SCRIPT.fullmatch, words[1:])]
        hashes = [_hash(Path(name)) for name in outside if name.startswith("/")]
        tracked = [self._listing.entries.get(word.removeprefix("./")) for word in words]
        return [*filter(None, hashes), *(entry.oid for entry in tracked if entry)]


def identity(source: Source) -> list[object]:
    """A file as a cache key sees it. Where a subagent sees the diff, the base's content stands for that."""
    base = None if source.diff is None else [hash_of(source.base)]
    return [source.path, hash_of(source.blob), source.blob.mode if source.blob else None, base]


def _hash(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
