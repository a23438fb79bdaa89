"""The comment while a run lasts, written from a thread of its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.comment import write_comment
from split_merge.github.stamp import Stamp
from split_merge.model.events import Event, Progress, RunFinished
from split_merge.render.progress import advance_progress

# At a steady ten seconds, an hour's run would use most of the 1,000 requests that a repository has for that hour.
# So each pause is longer than the last by `_SLOWING`, up to `_SLOWEST` times the first.
_SLOWING = 1.1
_SLOWEST = 6


class _Closed(Exception):
    pass


class LiveComment:
    def __init__(self, client: GitHubClient, number: int, stamp: Stamp, render: Callable[[Progress], str]) -> None:
        self._client = client
        self._number = number
        self._stamp = stamp
        self._render = render
        self._events: SimpleQueue[Event | None] = SimpleQueue()
        self._closed = threading.Event()
        self._in_flight = threading.Lock()
        # A daemon, so that a request which hangs cannot keep the process alive.
        threading.Thread(target=self._work, name="live comment", daemon=True).start()

    def take(self, event: Event) -> None:
        if isinstance(event, RunFinished):
            self.close()
        elif not self._closed.is_set():
            self._events.put(event)

    def close(self) -> None:
        """No write starts after this."""
        self._closed.set()
        self._events.put(None)

    def settle(self, seconds: float) -> bool:
        """Close, and wait for a write that is under way. Return False if the write has not ended in time."""
        self.close()
        if settled := self._in_flight.acquire(timeout=seconds):
            self._in_flight.release()
        return settled

    def _work(self) -> None:
        # Whatever goes wrong here costs only the live view. The final comment meets the same fault and reports it.
        with suppress(Exception), self._client:
            self._follow()
        self._closed.set()

    def _follow(self) -> None:
        shown = None
        interval = gap = self._client.pace.live_interval
        for progress in self._states():
            text = self._render(progress)
            if text == shown:
                continue
            if self._write(text):
                shown = text
            self._closed.wait(gap)
            gap = min(gap * _SLOWING, interval * _SLOWEST)

    def _states(self) -> Iterator[Progress]:
        """Wait for events, and yield the progress after all the events that have arrived."""
        progress = None
        while True:
            events = [self._events.get()]
            with suppress(Empty):
                while True:
                    events.append(self._events.get_nowait())
            for event in events:
                if event is None:
                    return
                progress = advance_progress(progress, event)
            # A run without files ends at once, and may have nothing to say.
            if progress and progress.start.files:
                yield progress

    def _write(self, text: str) -> bool:
        def write() -> bool:
            return write_comment(self._client, self._number, self._stamp, lambda memo: text + memo.marker, self._turn)

        try:
            return self._client.once(write)
        except Fault as fault:
            # Under a rate limit, the requests that are left belong to the final comment.
            if not fault.transient or fault.retry_after is not None:
                raise
            return False

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._in_flight:
            if self._closed.is_set():
                raise _Closed
            yield
