"""`run_task`: the whole of `split-merge run` as a function."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import anyio

from split_merge.drivers.assignment import Driver
from split_merge.model.result import Result
from split_merge.model.task import Task
from split_merge.run.engine import execute
from split_merge.run.options import Options
from split_merge.run.startup import open_run


def run_task(
    task: Task,
    directory: str | Path = ".",
    *,
    paths: Iterable[str | Path] | str | Path = (),
    base: str | None = None,
    everything: bool = False,
    driver: Driver | None = None,
    out: str | Path | None = None,
    cache_dir: str | Path | None = None,
    cache: bool = True,
    environ: Mapping[str, str] | None = None,
    resume: str | Path | None = None,
) -> Result:
    """Select, run, verify and merge, leaving the checkout in `directory` untouched.

    `paths`, `base` and `everything` select as PATH, `--base` and `--all` do. The result folder, with the patch, is
    written to `out` if that is given. A `driver` of your own edits the files under `assignment.workspace`; since its
    code cannot be part of a cache key, its work is cached only if you give a `cache_dir`. Raises `SplitMergeError`
    if the run cannot start; what stops one that has started is in the result's `error`.
    """
    if driver:
        task = _with_defaults_for_own_driver(task)
    if isinstance(paths, str | Path):
        paths = [paths]
    options = Options(
        dict(os.environ if environ is None else environ),
        Path(directory).absolute(),
        follows_event=False,
        task=task,
        paths=[Path(path) for path in paths],
        base=base,
        everything=everything,
        cache=cache and (bool(cache_dir) or not driver),
        cache_dir=Path(cache_dir).absolute() if cache and cache_dir else None,
        out=Path(out).absolute() if out else None,
        resume=Path(resume).absolute() if resume else None,
        driver=driver,
    )

    async def run() -> Result:
        async with open_run(options) as context:
            return (await execute(context, options)).result

    return anyio.run(run)


def _with_defaults_for_own_driver(task: Task) -> Task:
    """Replace the defaults that suit a built-in model driver. A key that the caller has set stays as it is."""
    defaults: dict[str, object] = {"workspace": "full"}
    if not task.command:
        defaults["bucket_files"] = 40
    return task.model_copy(update={key: value for key, value in defaults.items() if key not in task.model_fields_set})
