"""Makes the private commits of an edit run, which hold the work of `before` and of the lead.

A `RunContext` belongs to one commit, so each function that changes the commit returns a new context.
"""

from collections.abc import Collection
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.edit.manifests import is_manifest
from split_merge.edit.tree import Files
from split_merge.git.selection import read_blobs
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Change, Draft
from split_merge.model.patch import Patch


async def patch_to(context: RunContext, files: Files) -> Patch:
    """Return the patch that gives the context's commit these files."""
    originals = await read_blobs(context.repo, files)
    changed = [path for path in sorted(files) if files[path] != originals[path]]
    return Patch(tuple(Change.between(path, originals[path], files[path]) for path in changed))


async def commit_before(context: RunContext, patch: Patch) -> RunContext:
    """Commit the patch of `before`."""
    if path := context.secrets.leaked_by(patch.changes):
        raise SplitMergeError(
            f"`before` changed {path}, which holds the value of a secret, and so cannot be in a patch."
        )
    committed = await _commit(context, patch.changes, same_setup=False)
    return replace(committed, before={change.path: change for change in patch.changes})


async def commit_lead(context: RunContext, changes: Draft) -> RunContext:
    """Commit the lead's changes, if there are any."""
    if not changes:
        return context
    changes_a_manifest = any(is_manifest(change.path) for change in changes)
    committed = await _commit(context, changes, same_setup=not changes_a_manifest)
    return replace(committed, lead={change.path: change for change in changes})


def context_at(context: RunContext, commit: str) -> RunContext:
    """Return a context for one of the user's commits, such as the head or the merge base."""
    repo = replace(context.repo, commit=commit, original=None)
    return replace(context, repo=repo, workspaces=context.workspaces.of(repo), before={}, lead={})


async def _commit(context: RunContext, changes: Collection[Change], *, same_setup: bool) -> RunContext:
    """Commit changes. With `same_setup`, the new commit's workspaces reuse what `setup` has installed."""
    repo = await context.repo.with_changes(changes)
    return replace(context, repo=repo, workspaces=context.workspaces.of(repo, same_setup=same_setup))
