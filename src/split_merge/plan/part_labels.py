"""The owners, package or directory under which `split-by` files a path."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Self

from split_merge.git.listing import lineage
from split_merge.git.repo import Repo
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.task import SplitBy, Task
from split_merge.model.values import first_few
from split_merge.plan.packages import ROOT, Packages

UNOWNED = "unowned"
USUAL_MARKERS = ("package.json", "pyproject.toml", "setup.py", "go.mod", "Cargo.toml")
_LEVELS = 2

Labeller = Callable[[str], str]

_OWNERS_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
"""GitHub reads the first of these that exists."""
_OWNERS_BYTES = 3_000_000

_LINE = re.compile(r"\s*((?:\\.|[^\s\\])+)(.*)")
_OWNER = re.compile(r"@[\w-]+(/[\w.-]+)?|[^@\s,;]+@[\w-]+(\.[\w-]+)+")
_UNSUPPORTED = re.compile(r"^!|^\\#|(?<!\\)\[.*\]|\*\*\*")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class CodeOwners:
    """Who owns a file, by GitHub's rules for CODEOWNERS.

    They are not quite gitignore's: `docs/*` leaves out subdirectories, and there is no `!`, `[ ]` or `\\#`.
    """

    rules: tuple[tuple[re.Pattern[str], tuple[str, ...]], ...]
    invalid_lines: tuple[int, ...]
    """GitHub skips these."""

    @classmethod
    def parse(cls, text: str) -> Self:
        rules, invalid = [], []
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            match = _LINE.match(line)
            owners = match[2].partition("#")[0].split() if match else []
            if not match or _UNSUPPORTED.search(match[1]) or not all(map(_OWNER.fullmatch, owners)):
                invalid.append(number)
            else:
                rules.append((_expression(match[1]), tuple(sorted({owner.lower() for owner in owners}))))
        return cls(tuple(rules), tuple(invalid))

    def of(self, path: str) -> tuple[str, ...]:
        """The owners on the last line that matches. That line may name none."""
        return next((owners for pattern, owners in reversed(self.rules) if pattern.fullmatch(path)), ())


def _expression(pattern: str) -> re.Pattern[str]:
    start = "" if "/" in pattern.removesuffix("/") else "(?:.*/)?"
    pieces = re.findall(r"\\.|(?<![^/])\*\*(?:/|$)|.", pattern.strip("/"))
    body = "".join(_WILDCARDS.get(piece) or re.escape(piece[-1]) for piece in pieces)
    below = "/.*" if pattern.endswith("/") else "" if pattern.endswith("/*") else "(?:/.*)?"
    return re.compile(start + body + below, re.DOTALL)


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
    place = next((place for place in _OWNERS_FILES if place in tree), None)
    content = await repo.store.file(repo.commit, place) if place else None
    if content is None:
        cure = f"add one of {', '.join(_OWNERS_FILES)}, or split by package or directory"
        raise SplitMergeError(f"There are no code owners to split by: {cure}.")
    if len(content) >= _OWNERS_BYTES:
        raise SplitMergeError(f"{place} has 3 MB or more, so GitHub does not read it. Shorten it.")
    owners = CodeOwners.parse(as_text(content))
    if owners.invalid_lines:
        lines = first_few(list(map(str, owners.invalid_lines)), 10)
        warn(f"These lines of {place} are not valid, and are skipped as GitHub skips them: {lines}.")
    return owners
