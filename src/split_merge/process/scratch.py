"""A run's temporary directory and process groups, which go away however the run ends."""

import contextlib
import itertools
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

_janitor: ContextVar[subprocess.Popen[bytes] | None] = ContextVar("janitor", default=None)


class Scratch:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.patience = 60.0
        """Seconds to wait for the removal at the end. It goes on without us after that."""
        self._numbers = itertools.count()

    def directory(self, purpose: str) -> Path:
        path = self.root / f"{purpose}-{next(self._numbers)}"
        path.mkdir()
        return path


@contextlib.contextmanager
def scratch_space(environ: Mapping[str, str] = os.environ) -> Iterator[Scratch]:
    # A runner's /tmp may be a small RAM disk.
    parent = environ.get("RUNNER_TEMP", "")
    if not Path(parent).is_absolute() or not os.access(parent, os.W_OK):
        parent = tempfile.gettempdir()
    scratch = Scratch(Path(parent).resolve() / f"split-merge-{secrets.token_hex(6)}")
    # The janitor starts first, so that there is no moment with a directory and nobody to remove it.
    janitor = subprocess.Popen(
        [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py"), scratch.root],
        stdin=subprocess.PIPE,
        # Nothing is written here, but its closing can be waited for, where an exit has to be polled.
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        env={},
        start_new_session=True,
    )
    token = _janitor.set(janitor)
    try:
        scratch.root.mkdir(mode=0o700)
        yield scratch
    finally:
        _janitor.reset(token)
        try:
            janitor.communicate(timeout=scratch.patience)
        except subprocess.TimeoutExpired:
            threading.Thread(target=janitor.communicate, daemon=True).start()


@contextlib.contextmanager
def kill_if_orphaned(group: int) -> Iterator[None]:
    """Have a process group killed if this process dies meanwhile."""
    _tell_janitor(f"+{group}\n")
    try:
        yield
    finally:
        _tell_janitor(f"-{group}\n")


def _tell_janitor(line: str) -> None:
    if (janitor := _janitor.get()) and janitor.stdin:
        with contextlib.suppress(BrokenPipeError):
            janitor.stdin.write(line.encode())
