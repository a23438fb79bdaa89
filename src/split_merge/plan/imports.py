"""Building the import graph of the selected files, for `order: imports`."""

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
    """Finds the files of a tree that a file imports, in any of the supported languages."""

    def __init__(self, tree: Collection[str], settings: Mapping[str, str]) -> None:
        """`settings` holds the text of each `package.json` and `tsconfig.json`, and of the files that they link to."""
        self.python = python_imports.PythonImports(tree)
        self.scripts = script_imports.ScriptImports(tree, settings)

    def of(self, texts: Mapping[str, str]) -> dict[str, set[str]]:
        """Return what each file imports. A file in a language that is not supported is left out."""
        graph = {}
        for path, text in texts.items():
            if _is_supported(path):
                language = self.python if path.endswith(python_imports.SUFFIXES) else self.scripts
                graph[path] = set(language.of(path, text)) - {path}
        return graph


async def read_imports(
    repo: Repo, listing: Listing, sources: Collection[Source], warn: Callable[[str], None]
) -> dict[str, set[str]]:
    """Return the files that each source imports, and the files that those import in turn."""
    has_scripts = any(source.path.endswith(script_imports.SUFFIXES) for source in sources)
    settings = await _read_script_settings(repo, listing) if has_scripts else {}
    imports = Imports(listing.entries, settings)

    graph: dict[str, set[str]] = {}
    texts = {source.path: as_text(source.content) for source in sources}
    while texts:
        new_imports = imports.of(texts)
        graph |= new_imports
        imported = {path for paths in new_imports.values() for path in paths}
        texts = await _read_texts(
            repo, listing, [path for path in imported if _is_supported(path) and path not in graph]
        )

    if notice := uncovered_notice([source.path for source in sources]):
        warn(notice)
    if unreadable := imports.scripts.projects.unreadable:
        warn(
            "`order: imports` cannot read this configuration, which is not valid JSON or not in the repository, so it "
            f"misses any alias that is set there: {some_of(unreadable)}."
        )
    return graph


async def _read_script_settings(repo: Repo, listing: Listing) -> dict[str, str]:
    """Read each `package.json` and `tsconfig.json`, and every file that they extend or refer to."""
    settings = await _read_texts(repo, listing, filter(is_settings, listing.entries))
    while True:
        linked = await _read_texts(repo, listing, Projects(settings).linked() - settings.keys())
        if not linked:
            return settings
        settings |= linked


async def _read_texts(repo: Repo, listing: Listing, paths: Iterable[str]) -> dict[str, str]:
    files = await read_sources(repo, listing, [path for path in paths if path in listing.entries])
    return {path: as_text(file.content) for path, file in files.items()}


def uncovered_notice(paths: Collection[str]) -> str | None:
    """Return a notice of the files whose language is not supported, or None if there are none."""
    kinds = Counter(
        posixpath.splitext(path)[1] or posixpath.basename(path) for path in paths if not _is_supported(path)
    )
    if not kinds:
        return None
    counts = first_few([f"{kind} ({count:,})" for kind, count in kinds.most_common()], 5)
    return (
        "`order: imports` covers Python, JavaScript and TypeScript. Files of these kinds are not covered, and wait for "
        f"nothing: {counts}."
    )


def _is_supported(path: str) -> bool:
    return path.endswith((*python_imports.SUFFIXES, *script_imports.SUFFIXES))
