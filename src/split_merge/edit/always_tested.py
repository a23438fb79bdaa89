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
    """Return the tree that the final pass tests if it has no unit: what `before` and the lead changed.

    A repair tests the files of the change itself. A shard leaves all this to the merge.
    """
    if context.task.kind == "repair":
        sources = {source.path: source for unit in plan.unnamed.values() for source in unit.sources}
        files = {path: source.blob for path, source in sources.items()}
        return Tree(files, files, sources=sources)
    repo, prepared = context.repo, context.prepared
    if not (prepared and repo.original):
        return Tree({}, {})
    if context.shard:
        return Tree({}, {}, prepared=prepared)
    _, moved = await repo.store.changes(repo.original, repo.commit)
    tested = files_to_check(context.task, prepared, plan.text_files, moved)

    # `find` judges a selected file along with its unit, and must leave alone one that `sample` or `limit` put off.
    others = [path for path in tested if path not in plan.text_files and prepared[path].after]
    sources = {path: Source(path, prepared[path].after) for path in others}
    if context.task.find and context.task.scope == "lines" and plan.listing.merge_base:
        based = [Source(path, prepared[path].after, prepared[moved.get(path, path)].before) for path in others]
        sources = await with_diffs(based, repo, context.scratch)
    files = {path: prepared[path].after for path in tested}
    return Tree(files, files, sources=sources, prepared=prepared, moved=moved)


def files_to_check(
    task: Task, changes: Mapping[str, Change], selected: Collection[str], moved: Mapping[str, str]
) -> list[str]:
    """Return the changed files that a check's `{files}` can take.

    Those are the text files that `include` and `exclude` allow, at their old path or their new one, and the files with
    the same extension as a selected one. A tool for Python would fail on a manifest or a lock file.
    """
    allowed = patterns_of(task)
    extensions = {posixpath.splitext(path)[1] for path in selected} - {""}
    tested = set()
    for path, change in changes.items():
        if is_lock_file(path) or (change.after and is_binary(change.after.content)):
            continue
        if (
            path in selected
            or allowed(path)
            or allowed(moved.get(path, path))
            or posixpath.splitext(path)[1] in extensions
        ):
            tested.add(path)
    return sorted(tested | {moved[path] for path in tested if moved.get(path) in changes})
