"""The key `contains`: selecting files by a regular expression, with a deadline."""

import json
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from split_merge.git.store import Entry, Store
from split_merge.model.errors import SplitMergeError
from split_merge.process.child import run_child

_SECONDS_FOR_ONE = 10
_SECONDS_FOR_ALL = 600


async def keep_containing(
    store: Store, files: Mapping[str, Entry], expression: str, seconds: float
) -> dict[str, Entry]:
    """The files whose content matches. Raises `SplitMergeError` if one takes over `seconds`, or 10 at most."""
    paths = {entry.oid: path for path, entry in files.items()}
    if not paths:
        return {}
    finished = await run_child(
        [sys.executable, "-I", "-S", "-Wignore", Path(__file__).with_name("search.py")],
        cwd=store.path,
        env=store.git.env,
        stdin=json.dumps([expression, min(seconds, _SECONDS_FOR_ONE), list(paths)]).encode(),
        seconds=max(seconds, _SECONDS_FOR_ALL),
        capture=len(paths),
    )
    if finished.stopped or finished.status == -signal.SIGVTALRM:
        slow = list(paths.values())[min(len(finished.stdout), len(paths) - 1)]
        raise SplitMergeError(
            f"contains: the expression is too slow, and was stopped in {slow}. Avoid a repeat inside a repeat, such "
            "as (a+)+, and a leading .*; or leave such files out with `exclude`."
        )
    if not finished.ok:
        raise SplitMergeError(finished.explain("contains: the search"))
    matching = {oid for oid, answer in zip(paths, finished.stdout.decode(), strict=True) if answer == "1"}
    return {path: entry for path, entry in files.items() if entry.oid in matching}
