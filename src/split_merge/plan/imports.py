"""The import graph of the selected files, for `order: imports`."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from split_merge.git.listing import Listing
from split_merge.git.repo import Repo
from split_merge.git.selection import read_sources
from split_merge.model.files import Source, as_text
from split_merge.model.values import first_few, some_of
from split_merge.plan import python_imports, script_imports
from split_merge.plan.script_projects import Projects, is_settings


class Imports:
    """Reads which files of a tree a file imports."""

    def __init__(self, tree: Collection[str], settings: Mapping[str, str]) -> None:
        self.python, self.scripts = python_imports.PythonImports(tree), script_imports.ScriptImports(tree, settings)

    def of(self, texts: Mapping[str, str]) -> dict[str, set[str]]:
        return {
            path: set((self.python if path.endswith(python_imports.SUFFIXES) else self.scripts).of(path, text)) - {path}
            for path, text in texts.items()
            if _is_covered(path)
        }


async def read_imports(
    repo: Repo, listing: Listing, sources: Collection[Source], warn: Callable[[str], None]
) -> dict[str, set[str]]:
    """The files that each source imports, and those that they import in turn."""

    async def read(paths: Iterable[str]) -> dict[str, str]:
        files = await read_sources(repo, listing, [path for path in paths if path in listing.entries])
        return {path: as_text(file.content) for path, file in files.items()}

    has_scripts = any(source.path.endswith(script_imports.SUFFIXES) for source in sources)
    settings = await read(filter(is_settings, listing.entries) if has_scripts else ())
    while linked := await read(Projects(settings).linked() - settings.keys()):
        settings |= linked
    imports, graph = Imports(listing.entries, settings), dict[str, set[str]]()
    texts = {source.path: as_text(source.content) for source in sources}
    while found := imports.of(texts):
        graph |= found
        texts = await read({path for paths in found.values() for path in paths if _is_covered(path)} - graph.keys())
    if uncovered := uncovered_notice([source.path for source in sources]):
        warn(uncovered)
    if unreadable := imports.scripts.projects.unreadable:
        warn(
            "`order: imports` cannot read this configuration, which is not valid JSON or not in the repository, so it "
            f"misses any alias that is set there: {some_of(unreadable)}."
        )
    return graph


def uncovered_notice(paths: Collection[str]) -> str | None:
    """Say which files are in a language whose imports are not read."""
    kinds = Counter(posixpath.splitext(path)[1] or posixpath.basename(path) for path in paths if not _is_covered(path))
    if not kinds:
        return None
    counts = first_few([f"{kind} ({count:,})" for kind, count in kinds.most_common()], 5)
    return (
        "`order: imports` covers Python, JavaScript and TypeScript. Files of these kinds are not covered, and wait for "
        f"nothing: {counts}."
    )


def _is_covered(path: str) -> bool:
    return path.endswith((*python_imports.SUFFIXES, *script_imports.SUFFIXES))
