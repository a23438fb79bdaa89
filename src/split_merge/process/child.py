"""The one way to run a child: in its own process group, with a deadline, capped output and a given environment."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process

from split_merge.model import limits
from split_merge.model.printed import without_help
from split_merge.process.scratch import kill_if_orphaned

TAIL_BYTES = 64_000
# The most help text that a tool may print after its error.
_HELP_BYTES = 20_000
# Long enough for Claude Code to say what it spent; short enough for a cancelled job's 7.5 seconds.
_GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: bytes
    stderr: bytes
    stopped: str | None
    """Why we ended it, in words that follow the program's name."""
    hint: str | None = None
    """What the sandbox may have refused it. This is a guess, so nothing may be decided by it."""

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.stopped

    @property
    def killed(self) -> bool:
        return self.status < 0 or bool(self.stopped)

    @property
    def ending(self) -> str:
        """How it ended, in words that follow the program's name."""
        ending = f"was killed by signal {-self.status}" if self.status < 0 else f"exited with status {self.status}"
        return (self.stopped or ending) + (f" ({self.hint})" if self.hint else "")

    def explain(self, program: str) -> str:
        """How it failed, with the end of what it printed."""
        output = "\n".join(filter(None, (excerpt(self.stdout), excerpt(self.stderr))))
        return f"{program} {self.ending}" + (f":\n{output}" if output else ".")


def excerpt(output: bytes, most: int = 3000) -> str:
    """The end of some output, less help text. It is cut between words, since half a secret could not be redacted."""
    text = without_help(output[-_HELP_BYTES - most :].decode(errors="replace"))
    if len(text) > most or len(output) > _HELP_BYTES + most:
        return re.sub(r"^\S*\s*", "[...] ", text[-most:]).strip()
    return text.strip()


async def run_child(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: bytes = b"",
    seconds: float | None = None,
    capture: int = 0,
    on_line: Callable[[bytes], bool] | None = None,
) -> Finished:
    """Run a program to its end, and leave nothing of its process group behind. Raises `OSError` if it cannot start.

    It is stopped after `seconds`, when it prints too much, when `on_line` returns False, or on cancellation. Only the
    end of its output is kept, unless `capture` says how many bytes of standard output to allow:
    then both streams are kept whole.
    """
    await anyio.lowlevel.checkpoint_if_cancelled()
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(
            argv, cwd=cwd, env=env, stdin=subprocess.PIPE if stdin else subprocess.DEVNULL, start_new_session=True
        )
    child = _Child(process)
    with kill_if_orphaned(process.pid):
        try:
            async with anyio.create_task_group() as pipes:
                pipes.start_soon(child.feed, stdin)
                pipes.start_soon(child.drain, process.stdout, child.stdout, capture, on_line)
                pipes.start_soon(
                    child.drain, process.stderr, child.stderr, capture and max(capture, limits.OUTPUT_BYTES), None
                )
                await child.wait(seconds)
        finally:
            with anyio.CancelScope(shield=True):
                await process.aclose()
    return Finished(process.returncode or 0, bytes(child.stdout), bytes(child.stderr), child.stopped)


class _Child:
    def __init__(self, process: Process) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.stopped: str | None = None
        self._process = process
        self._waiting = anyio.CancelScope()
        # The pipes are shielded, so that what a cancelled child says last is still heard.
        self._pipes: list[anyio.CancelScope] = []

    async def feed(self, content: bytes) -> None:
        if self._process.stdin:
            with self._pipe(), contextlib.suppress(anyio.BrokenResourceError, ConnectionError):
                await self._process.stdin.send(content)
                await self._process.stdin.aclose()

    async def drain(
        self, stream: ByteReceiveStream | None, kept: bytearray, capture: int, on_line: Callable[[bytes], bool] | None
    ) -> None:
        assert stream
        total, limit = 0, capture or limits.OUTPUT_BYTES
        with self._pipe():
            async for chunk in stream:
                if total > limit:
                    continue
                kept += chunk
                if (total := total + len(chunk)) > limit:
                    self._stop(f"printed more than {limit:,} bytes")
                if on_line and b"\n" in chunk:
                    *lines, kept[:] = kept.split(b"\n")
                    if False in [on_line(bytes(line)) for line in lines]:
                        self._stop("was stopped")
                elif not on_line and not capture:
                    del kept[:-TAIL_BYTES]

    async def wait(self, seconds: float | None) -> None:
        try:
            with self._waiting, anyio.move_on_after(seconds) as deadline:
                await self._process.wait()
            if deadline.cancelled_caught:
                self._stop(f"ran for more than {seconds:g} s")
        finally:
            with anyio.CancelScope(shield=True):
                await self._end_group()

    async def _end_group(self) -> None:
        if self._process.returncode is None:
            self._signal(signal.SIGINT)
            with anyio.move_on_after(_GRACE_SECONDS):
                await self._process.wait()
        self._signal(signal.SIGKILL)
        await self._process.wait()
        # A descendant that left the group may hold the pipes open for ever.
        for pipe in self._pipes:
            pipe.deadline = anyio.current_time() + _GRACE_SECONDS

    def _pipe(self) -> anyio.CancelScope:
        self._pipes.append(anyio.CancelScope(shield=True))
        return self._pipes[-1]

    def _stop(self, why: str) -> None:
        self.stopped = self.stopped or why
        self._waiting.cancel()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
