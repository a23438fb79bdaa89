"""Stopping a run early when the provider rejects every request for a reason that we do not recognise.

One rejection may be due to one file. The same rejection for unrelated files, with no success at all, points to a wrong
setting, which no retry would fix.
"""

import contextlib
import re
from collections.abc import AsyncIterator, Collection, Iterator

import anyio

from split_merge.model.errors import RunnerError

_REJECTIONS_BEFORE_STOPPING = 3
# The parts of a message that differ between requests: the request's id, and an index as in `messages.3`.
_REQUEST_DETAILS = re.compile(r"(?=[\w-]*\d)[\w-]{12,}|[.\[]\d+")


class RejectedRequest(RunnerError):
    """The provider rejected a request for a reason that is neither transient nor known to us."""


class RejectionWatch:
    """Counts the rejections and the successes of a run's attempts."""

    def __init__(self) -> None:
        self._working_models: set[str] = set()
        self._running: set[anyio.Event] = set()
        """An event for each running attempt, which is set when the attempt ends."""
        self._rejected_paths: dict[tuple[str, str], list[set[str]]] = {}
        """By model and message, the files of each rejected attempt. No two of these sets share a file."""

    @contextlib.asynccontextmanager
    async def watch(self, model: str, paths: Collection[str]) -> AsyncIterator[None]:
        """Wrap one attempt. If its `RejectedRequest` points to a wrong setting, raise an error that stops the run.

        That is so once several attempts on different files got the same rejection, and the model has answered none.
        """
        try:
            with self._track_attempt(model):
                yield
        except RejectedRequest as error:
            rejections = self._count_rejection(model, error.message, paths)
            if rejections < _REJECTIONS_BEFORE_STOPPING or await self._any_attempt_succeeds(model):
                raise
            advice = "It did so for unrelated files, so check `model`, the base URL and any custom headers."
            raise RunnerError("bad_request", f"{error.message.rstrip('.')}. {advice}") from None

    @contextlib.contextmanager
    def _track_attempt(self, model: str) -> Iterator[None]:
        ended = anyio.Event()
        self._running.add(ended)
        try:
            yield
            self._working_models.add(model)
        finally:
            self._running.remove(ended)
            ended.set()

    def _count_rejection(self, model: str, message: str, paths: Collection[str]) -> int:
        """Record a rejection, and return how many attempts with no file in common have had the same one."""
        key = (model, _REQUEST_DETAILS.sub("", message))
        unrelated = [earlier for earlier in self._rejected_paths.get(key, ()) if earlier.isdisjoint(paths)]
        self._rejected_paths[key] = [*unrelated, set(paths)]
        return len(self._rejected_paths[key])

    async def _any_attempt_succeeds(self, model: str) -> bool:
        # A rejection comes back sooner than an answer, so wait for the attempts that are still running.
        for ended in list(self._running):
            if model in self._working_models:
                return True
            await ended.wait()
        return model in self._working_models
