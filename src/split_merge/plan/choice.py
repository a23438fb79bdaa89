"""Which inputs a run takes under `sample` or `limit`."""

from collections.abc import Collection, Iterable, Mapping

from split_merge.cache.store import Cache
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Source, hash_of
from split_merge.model.result import FileResult
from split_merge.model.task import Task
from split_merge.model.values import Value, fingerprint
from split_merge.plan.order import Graph, Order
from split_merge.plan.sample import spread_sample
from split_merge.task.load import LoadedTask


def choose_inputs(inputs: Collection[Source], task: Task, imports: Graph, finished: Mapping[str, str]) -> set[str]:
    """`finished` has the SHA-256 at which earlier runs found files to need no edit. Those do not use up `limit`."""
    if task.sample and task.limit:
        raise SplitMergeError("`sample` and `limit` are two ways to take only some of the files. Give one.")
    if task.sample:
        return set(spread_sample({source.path: source.size for source in inputs}, task.sample))
    paths = {source.path for source in inputs}
    if not task.limit:
        return paths
    free = {source.path for source in inputs if source.blob and finished.get(source.path) == hash_of(source.blob)}
    # Imports come before their importers. Without any, this is the order of paths.
    in_order = Order.from_graph({path: paths.intersection(imports.get(path, ())) for path in paths}).waits_for
    return free.union([path for path in in_order if path not in free][: task.limit])


class StoredFinished(Value):
    finished: dict[str, str]


class FinishedFiles:
    """The files that a task with `limit` has found to need no edit, so that its next run gets past them.

    It only decides which files are taken. Each is still worked on, or recalled and checked, like any other.
    """

    def __init__(self, cache: Cache, loaded: LoadedTask) -> None:
        self._cache, self._loaded = cache, loaded

    def recall(self) -> dict[str, str]:
        stored = self._cache.get(self._key, StoredFinished) if self._loaded.task.limit else None
        return stored.finished if stored else {}

    def record(self, files: Iterable[FileResult], *, outputs_are_cached: bool) -> None:
        """An edit's output counts too if the cache holds it as done, since `contains` may still match it."""
        if self._loaded.task.limit:
            states = ("unchanged", "edited") if outputs_are_cached else ("unchanged",)
            finished = {file.path: file.sha256 for file in files if file.state in states and file.sha256}
            self._cache.put(self._key, StoredFinished(finished=self.recall() | finished))

    @property
    def _key(self) -> str:
        keys = self._loaded.task.model_dump(include={"name", "driver", "command", "companions", "rename"})
        return fingerprint(["progress", keys, self._loaded.words])
