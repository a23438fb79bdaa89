"""Slows the pool down when the provider limits the rate."""

import math

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0


class Throttle:
    """How many subagents may run at once: halved at a rate limit, and raised again as requests succeed."""

    def __init__(self, workers: int, patience: float) -> None:
        """`patience` is how many seconds every request may be rate limited before the run gives up."""
        self.resume_at = -math.inf
        self._workers, self._patience = workers, patience
        self._limit = float(workers)
        self._pause = _FIRST_PAUSE
        self._lowered_at = -math.inf
        self._limited_since: float | None = None

    @property
    def limit(self) -> int:
        return int(self._limit)

    def admits(self, running: int, now: float) -> bool:
        return running < self.limit and now >= self.resume_at

    def lower(self, running: int, started: float, now: float) -> bool:
        """Halve the limit and pause, after a rate limit. Returns whether the limit was lowered.

        An attempt that `started` before the limit was last lowered is ignored, because it says nothing new.
        """
        if self._limited_since is None:
            self._limited_since = now
        if started < self._lowered_at:
            return False
        self._limit = max(1.0, min(self._limit, running) / 2)
        self._lowered_at, self.resume_at = now, now + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return True

    def ease(self) -> None:
        """Raise the limit a little, after an attempt that was not rate limited."""
        self._limit = min(self._limit + 0.5, self._workers)
        self._pause, self._limited_since = _FIRST_PAUSE, None

    def is_out_of_patience(self, now: float) -> bool:
        """Whether every attempt has been rate limited for longer than `patience`."""
        return self._limited_since is not None and now - self._limited_since > self._patience
