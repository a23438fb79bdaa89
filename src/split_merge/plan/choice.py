"""Choosing which inputs a run takes under `sample` or `limit`."""

from collections.abc import Collection, Iterable, Mapping

from split_merge.cache.store import Cache
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Source, hash_of
from split_merge.model.result import FileResult
from split_merge.model.task import Task
from split_merge.model.values import Value, fingerprint
from split_merge.plan.graphs import Graph
from split_merge.plan.order import Order
from split_merge.plan.sample import spread_sample
from split_merge.task.load import LoadedTask


def choose_inputs(inputs: Collection[Source], task: Task, imports: Graph, finished: Mapping[str, str]) -> set[str]:
    """Return the paths of the inputs to work on.

    `finished` has the SHA-256 of each file that an earlier run found to need no edit. A file that still has that hash
    is taken without counting against `limit`.
    """
    if task.sample and task.limit:
        raise SplitMergeError("`sample` and `limit` are two ways to take only some of the files. Give one.")
    if task.sample:
        return set(spread_sample({source.path: source.size for source in inputs}, task.sample))
    paths = {source.path for source in inputs}
    if not task.limit:
        return paths
    done = {source.path for source in inputs if source.blob and finished.get(source.path) == hash_of(source.blob)}
    # A file comes after the files that it imports. Without any imports, the paths are simply sorted.
    order = Order.from_graph({path: paths.intersection(imports.get(path, ())) for path in paths})
    remaining = [path for path in order.waits_for if path not in done]
    return done.union(remaining[: task.limit])


class StoredFinished(Value):
    finished: dict[str, str]


class FinishedFiles:
    """Remembers the files that a task with `limit` has found to need no edit, so that its next run gets past them.

    This only decides which files a run takes. Each file is still worked on, or read from the cache and checked.
    """

    def __init__(self, cache: Cache, loaded: LoadedTask) -> None:
        self._cache = cache
        self._loaded = loaded

    def recall(self) -> dict[str, str]:
        """Return the SHA-256 of each finished file, by path."""
        stored = self._cache.get(self._key, StoredFinished) if self._loaded.task.limit else None
        return stored.finished if stored else {}

    def record(self, files: Iterable[FileResult], *, outputs_are_cached: bool) -> None:
        """Add a run's unchanged files. Add its edited files too if the cache knows that those need no further edit."""
        if not self._loaded.task.limit:
            return
        # An edited file may still match `contains`, and would then use up `limit` in every later run.
        states = ("unchanged", "edited") if outputs_are_cached else ("unchanged",)
        finished = {file.path: file.sha256 for file in files if file.state in states and file.sha256}
        self._cache.put(self._key, StoredFinished(finished=self.recall() | finished))

    @property
    def _key(self) -> str:
        keys = self._loaded.task.model_dump(include={"name", "driver", "command", "companions", "rename"})
        return fingerprint(["progress", keys, self._loaded.words])
