"""A check that keeps subagents from passing the tests by undoing the work of `before`, such as a version's upgrade.

Editors are meant to rework what a codemod wrote, so this check protects only the version numbers, and otherwise fails
only if all the work is gone. `repair/keep_change.py` is stricter: it protects each edit of a pull request.
"""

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
_CURE = "The task needs that change. Put it back, and make the code work with it."


def keep_before(before: Mapping[str, Change]) -> Check:
    """Return the check that protects these changes of `before`."""
    return Check("before", function=partial(why_before_is_undone, before))


async def why_before_is_undone(before: Mapping[str, Change], tree: Tree) -> str | None:
    """Say how a tree undoes the changes of `before`, or return None if it keeps them."""
    patch = {change.path: change for change in tree.changes}
    protected = [change for change in before.values() if not is_lock_file(change.path)]
    still_changed = {*patch, *tree.old_paths.values()}
    if protected and not any(change.path in still_changed for change in protected):
        return f"{protected[0].path}: the edits take back everything that `before` changed. {_CURE}"
    for change in protected:
        edited = patch[change.path].after if change.path in patch else change.before
        if version := _lost_version(change, edited):
            return f"{change.path}: `before` wrote {version} here, and the edits take that back. {_CURE}"
    return None


def _lost_version(change: Change, edited: Blob | None) -> str | None:
    """Return a version that a change wrote into a file, and that the edited file no longer has."""
    if not (change.before and change.after and edited):
        return None
    at_head = _versions_in(change.path, change.before)
    after_change = _versions_in(change.path, change.after)
    after_edits = _versions_in(change.path, edited)
    lost = (after_change - at_head).keys() & (after_change - after_edits).keys()
    restored = (at_head - after_change).keys() & (after_edits - after_change).keys()
    # A source file's numbers may not be versions at all, so there the old number must be back too.
    if lost and (is_manifest(change.path) or restored):
        return min(lost)
    return None


def _versions_in(path: str, blob: Blob) -> Counter[str]:
    pattern = _REQUIREMENT if is_manifest(path) else _VERSION
    return Counter(pattern.findall(as_text(blob.content)))
