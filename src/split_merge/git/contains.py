"""Searching the files of a commit for the regular expression of `contains`."""

from collections.abc import Mapping

import regex
from anyio import to_thread

from split_merge.git.store import Entry, Store
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text

_SECONDS_FOR_ONE = 10
# A larger file counts as a match, which selection then reports as too large or skips as binary.
_MOST_BYTES = 500_000_000


async def keep_containing(
    store: Store, files: Mapping[str, Entry], expression: str, seconds: float
) -> dict[str, Entry]:
    """The files that match. Raises `SplitMergeError` if one takes over `seconds`, or 10 at most."""
    wanted = regex.compile(expression, regex.MULTILINE)
    paths = {entry.oid: path for path, entry in files.items()}
    seconds = min(seconds, _SECONDS_FOR_ONE)
    matching = set()
    async for oid, size, opening in store.contents(paths):
        if size > _MOST_BYTES:
            matching.add(oid)
            continue
        content = opening if size == len(opening) else await store.git("cat-file", "blob", oid)
        try:
            if await to_thread.run_sync(_matches, wanted, content, seconds, abandon_on_cancel=True):
                matching.add(oid)
        except TimeoutError:
            raise SplitMergeError(
                f"contains: the expression is too slow, and was stopped in {paths[oid]}. Avoid a repeat inside a "
                "repeat, such as (a+)+, and a leading .*; or leave such files out with `exclude`."
            ) from None
    return {path: entry for path, entry in files.items() if entry.oid in matching}


def _matches(wanted: regex.Pattern[str], content: bytes, seconds: float) -> bool:
    text = as_text(content)
    # To Python, `$` is not the place before a CRLF.
    forms = dict.fromkeys([text, text.replace("\r\n", "\n")])
    return any(wanted.search(form, timeout=seconds, concurrent=True) for form in forms)
