"""The files that the final pass tests besides those of the units, so that nothing in the patch escapes it."""

import posixpath
from collections.abc import Collection, Mapping

from split_merge.context import RunContext
from split_merge.edit.manifests import is_lock_file
from split_merge.edit.tree import Tree
from split_merge.git.selection import patterns_of, with_diffs
from split_merge.model.files import Change, Source, is_binary
from split_merge.model.task import Task
from split_merge.plan.planning import Plan


async def always_tested(context: RunContext, plan: Plan) -> Tree:
    """Return the tree that the final pass tests even if it has no unit: the files that `before` and the lead changed.

    For `kind: repair`, those are the files of the pull request. A shard leaves all such files to the merge.
    """
    if context.task.kind == "repair":
        sources = {source.path: source for unit in plan.unassigned.values() for source in unit.sources}
        files = {path: source.blob for path, source in sources.items()}
        return Tree(files, files, sources=sources)
    repo, committed = context.repo, context.prepared
    if not (committed and repo.original):
        return Tree()
    if context.shard:
        return Tree(committed_changes=committed)
    _, old_paths = await repo.store.changes(repo.original, repo.commit)
    files = {
        path: committed[path].after for path in files_to_check(context.task, committed, plan.text_files, old_paths)
    }

    # `find` gets only unselected files here. A selected file comes with its unit, or waits under `sample` or `limit`.
    unselected = [path for path, blob in files.items() if blob and path not in plan.text_files]
    if context.task.find and context.task.scope == "lines" and plan.listing.merge_base:
        with_base = [Source(path, files[path], committed[old_paths.get(path, path)].before) for path in unselected]
        sources = await with_diffs(with_base, repo, context.scratch)
    else:
        sources = {path: Source(path, files[path]) for path in unselected}
    return Tree(files, files, sources=sources, committed_changes=committed, old_paths=old_paths)


def files_to_check(
    task: Task, changes: Mapping[str, Change], selected: Collection[str], old_paths: Mapping[str, str]
) -> list[str]:
    """Return the changed files that a check's `{files}` can take.

    Those are the text files that `include` and `exclude` allow, at their old path or their new path, and the files with
    the same extension as a selected file. A tool for Python would fail on a manifest or a lock file.
    """
    allowed = patterns_of(task)
    extensions = {posixpath.splitext(path)[1] for path in selected} - {""}
    tested = set()
    for path, change in changes.items():
        if is_lock_file(path) or (change.after and is_binary(change.after.content)):
            continue
        is_allowed = allowed(path) or allowed(old_paths.get(path, path))
        if path in selected or is_allowed or posixpath.splitext(path)[1] in extensions:
            tested.add(path)
    moved_away = {old_paths[path] for path in tested if old_paths.get(path) in changes}
    return sorted(tested | moved_away)
