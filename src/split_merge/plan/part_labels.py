"""The owners, package or directory under which `split-by` files a path."""

from collections import Counter
from collections.abc import Callable, Collection

from split_merge.git.listing import lineage
from split_merge.git.repo import Repo
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.task import SplitBy, Task
from split_merge.model.values import first_few
from split_merge.plan.codeowners import MOST_BYTES, PLACES, CodeOwners
from split_merge.plan.packages import ROOT, Packages

UNOWNED = "unowned"
USUAL_MARKERS = ("package.json", "pyproject.toml", "setup.py", "go.mod", "Cargo.toml")
_LEVELS = 2

Labeller = Callable[[str], str]


async def labeller(by: SplitBy, task: Task, repo: Repo, tree: Collection[str], warn: Callable[[str], None]) -> Labeller:
    """Labels follow from the tree and not from the edits, so a part keeps its name from run to run."""
    if by == "package":
        return Packages.marked_by(task.packages or USUAL_MARKERS, tree).of
    if by == "directory":
        return _by_directory(tree)
    owners = await _read_owners(repo, tree, warn)
    return lambda path: " ".join(owners.of(path)) or UNOWNED


def _by_directory(tree: Collection[str]) -> Labeller:
    """Two levels deep, such as `django/db`. A directory that is alone in its parent, as in `src/shop`, is no level."""
    children = Counter(lineage(name)[1] for name in {name for path in tree for name in lineage(path)[:-1]})

    def label(path: str) -> str:
        directory, levels = ROOT, 0
        for inner in reversed(lineage(path)[1:-1]):
            levels += children[directory] != 1
            if levels > _LEVELS:
                break
            directory = inner
        return directory

    return label


async def _read_owners(repo: Repo, tree: Collection[str], warn: Callable[[str], None]) -> CodeOwners:
    place = next((place for place in PLACES if place in tree), None)
    content = await repo.store.file(repo.commit, place) if place else None
    if content is None:
        raise SplitMergeError(
            f"There are no code owners to split by: add one of {', '.join(PLACES)}, or split by package or directory."
        )
    if len(content) >= MOST_BYTES:
        raise SplitMergeError(f"{place} has 3 MB or more, so GitHub does not read it. Shorten it.")
    owners = CodeOwners.parse(as_text(content))
    if owners.invalid_lines:
        lines = first_few(list(map(str, owners.invalid_lines)), 10)
        warn(f"These lines of {place} are not valid, and are skipped as GitHub skips them: {lines}.")
    return owners
