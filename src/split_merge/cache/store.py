"""Finished work on disk, one file a key. Entries appear whole or not at all, so runs share it without locks."""

import contextlib
import json
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from split_merge.model.values import Shape, sha256

MOST_BYTES = 500_000_000
MOST_DAYS = 30
_BLOCK_BYTES = 4096


class Cache:
    """An entry is two lines: the SHA-256 of its key and its body, and the body, in JSON."""

    def __init__(self, directory: Path | None, warn: Callable[[str], None], *, read_only: bool = False) -> None:
        self._entries = directory / "v1" if directory else None
        self._warn, self._read_only = warn, read_only
        self._grown = False
        self.exists = bool(self._entries and self._entries.is_dir())

    def get(self, key: str, shape: type[Shape]) -> Shape | None:
        """The entry, or None if there is none or it is damaged."""
        if not self._entries:
            return None
        try:
            seal, _, body = (self._entries / key).read_bytes().partition(b"\n")
            entry = shape.model_validate(json.loads(body)) if seal == _seal(key, body) else None
        except (OSError, ValueError):
            return None
        if entry is not None and not self._read_only:
            with contextlib.suppress(OSError):
                os.utime(self._entries / key)
        return entry

    def put(self, key: str, entry: BaseModel) -> None:
        if not self._entries or self._read_only:
            return
        body = json.dumps(entry.model_dump()).encode()
        draft = self._entries / f"{key}.{secrets.token_hex(4)}"
        try:
            if not self._grown:
                self._entries.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_seal(key, body) + b"\n" + body)
            draft.replace(self._entries / key)
            self._grown = self.exists = True
        except OSError as error:
            self._remove(draft)
            self._warn(f"The cache could not be written ({error.strerror}), so this work would be paid for again.")

    def prune(self, most_bytes: int = MOST_BYTES) -> None:
        """Remove what has not been used for long, and then the least recently used until the rest fits."""
        if not self._entries or not self._grown:
            return
        found = []
        for path in self._entries.glob("[0-9a-f]" * 64 + "*"):
            with contextlib.suppress(OSError):
                status = path.stat()
                found.append((status.st_mtime, max(status.st_size, _BLOCK_BYTES), path))
        oldest, total = time.time() - MOST_DAYS * 86400, 0
        for used, size, path in sorted(found, reverse=True):
            if (total := total + size) > most_bytes or used < oldest:
                self._remove(path)

    @staticmethod
    def _remove(path: Path) -> None:
        with contextlib.suppress(OSError):
            path.unlink()


def _seal(key: str, body: bytes) -> bytes:
    return sha256(key.encode() + body).encode()
