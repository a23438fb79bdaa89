"""`run_task`: the whole of `split-merge run` as a function."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

import anyio
from platformdirs import user_cache_path

from split_merge.drivers.base import Driver
from split_merge.git.repo import Selector
from split_merge.model.result import FullResult, Result
from split_merge.model.task import Task
from split_merge.process.environment import Environment
from split_merge.render.changelog import Setting
from split_merge.results.folder import write_folder
from split_merge.run.execute import execute
from split_merge.run.session import Request, open_session
from split_merge.task.load import TaskSource


def default_cache() -> Path:
    return user_cache_path("split-merge")


def local_setting(out: Path) -> Setting:
    return Setting(apply_command=f"split-merge apply {shlex.quote(str(out))}")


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
) -> Result:
    """Select, run, verify and merge, leaving the checkout in `directory` untouched.

    `paths`, `base` and `everything` select as PATH, `--base` and `--all` do. The result folder, with the patch, is
    written to `out` if that is given. A `driver` of your own edits the files under `assignment.workspace`; since its
    code cannot be part of a cache key, its work is cached only if you give a `cache_dir`. Raises `SplitMergeError`
    if the run cannot start; what stops one that has started is in the result's `error`.
    """
    if driver and "workspace" not in task.model_fields_set:
        # Only Claude Code is given the shared tree that makes up for a sparse workspace.
        task = task.model_copy(update={"workspace": "full"})
    root = Path(directory).absolute()
    folder = Path(out).absolute() if out else None
    stored = Path(cache_dir).absolute() if cache_dir else None if driver else default_cache()
    request = Request(
        root,
        Environment(dict(os.environ if environ is None else environ)),
        TaskSource(task),
        Selector([root / path for path in ([paths] if isinstance(paths, str | Path) else paths)], base, everything),
        cache_dir=stored if cache else None,
        out=folder,
        driver=driver,
    )

    async def run() -> FullResult:
        async with open_session(request) as session:
            return await execute(session, lambda _: None)

    full = anyio.run(run)
    if folder:
        write_folder(folder, full, local_setting(folder))
    return full.result
