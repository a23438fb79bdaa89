"""A check that keeps subagents from passing the tests by taking back what `before` did."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial

from split_merge.edit.check import Check
from split_merge.edit.manifests import is_lock_file, is_manifest
from split_merge.edit.tree import Tree
from split_merge.model.files import Blob, Change, as_text

_VERSION = re.compile(r"\d+(?:\.\d+)+")
# In a manifest a version may be one number, as in `>=2`.
_REQUIREMENT = re.compile(r"[<>=~^]*\d+(?:\.\d+)*")


def keeps(before: Mapping[str, Change]) -> Check:
    """Return a check which fails if the versions that `before` wrote are gone, or all of its work is."""
    return Check("before", judge=partial(why_undone, before))


async def why_undone(before: Mapping[str, Change], tree: Tree) -> str | None:
    patch = {change.path: change for change in tree.changes}
    cure = "The task needs that change. Put it back, and make the code work with it."
    written = [change for change in before.values() if not is_lock_file(change.path)]
    kept = {*patch, *tree.moved.values()}
    if written and not any(change.path in kept for change in written):
        return f"{written[0].path}: the edits take back everything that `before` changed. {cure}"
    for change in written:
        now = patch[change.path].after if change.path in patch else change.before
        if not (change.before and change.after and now):
            continue
        old, raised, left = (_versions(change.path, blob) for blob in (change.before, change.after, now))
        lost = (raised - old).keys() & (raised - left).keys()
        # A source file's numbers may be no versions at all, so there the old one must be back too.
        if lost and (is_manifest(change.path) or (old - raised).keys() & (left - raised).keys()):
            return f"{change.path}: `before` wrote {min(lost)} here, and the edits take that back. {cure}"
    return None


def _versions(path: str, blob: Blob) -> Counter[str]:
    pattern = _REQUIREMENT if is_manifest(path) else _VERSION
    return Counter(pattern.findall(as_text(blob.content)))
