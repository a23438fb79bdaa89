"""Labelling a path with its owners, its package or its directory, for `split-by`."""

from collections import Counter
from collections.abc import Callable, Collection

from split_merge.git.listing import lineage
from split_merge.git.repo import Repo
from split_merge.model.task import SplitBy, Task
from split_merge.plan.codeowners import read_code_owners
from split_merge.plan.packages import ROOT, Packages

Labeller = Callable[[str], str]
"""Returns a path's label."""

_UNOWNED = "unowned"
_USUAL_PACKAGE_MARKERS = ("package.json", "pyproject.toml", "setup.py", "go.mod", "Cargo.toml")
_DIRECTORY_LEVELS = 2


async def labeller(by: SplitBy, task: Task, repo: Repo, tree: Collection[str], warn: Callable[[str], None]) -> Labeller:
    """Make a `Labeller`. Labels depend on the tree and not on the edits, so a part keeps its name from run to run."""
    if by == "package":
        return Packages.marked_by(task.packages or _USUAL_PACKAGE_MARKERS, tree).of
    if by == "directory":
        return _directory_labeller(tree)
    owners = await read_code_owners(repo, tree, warn)
    return lambda path: " ".join(owners.of(path)) or _UNOWNED


def _directory_labeller(tree: Collection[str]) -> Labeller:
    """Label a path with its first two levels of directories, such as `django/db`.

    A directory that is its parent's only entry, as `shop` may be in `src/shop`, does not count as a level.
    """
    files_and_directories = {name for path in tree for name in lineage(path)[:-1]}
    entry_counts = Counter(lineage(name)[1] for name in files_and_directories)

    def label(path: str) -> str:
        directory = ROOT
        levels = 0
        for subdirectory in reversed(lineage(path)[1:-1]):
            if entry_counts[directory] != 1:
                levels += 1
            if levels > _DIRECTORY_LEVELS:
                break
            directory = subdirectory
        return directory

    return label
