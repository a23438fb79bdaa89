"""The import graph of the selected files, for `order: imports`."""

import posixpath
from collections import Counter
from collections.abc import Collection, Mapping

from split_merge.git.listing import Listing
from split_merge.git.repo import Repo
from split_merge.git.selection import read_sources
from split_merge.model.files import Source, as_text
from split_merge.model.values import first_few
from split_merge.plan import python_imports, script_imports
from split_merge.plan.script_projects import is_settings


async def read_imports(repo: Repo, listing: Listing, sources: Collection[Source]) -> dict[str, set[str]]:
    """The files of the tree that each source imports."""
    has_scripts = any(source.path.endswith(script_imports.SUFFIXES) for source in sources)
    settings = await read_sources(repo, listing, list(filter(is_settings, listing.entries)) if has_scripts else [])
    texts = {source.path: as_text(source.content) for source in sources}
    return find_imports(texts, listing.entries, {path: as_text(file.content) for path, file in settings.items()})


def find_imports(texts: Mapping[str, str], tree: Collection[str], settings: Mapping[str, str]) -> dict[str, set[str]]:
    python, scripts = python_imports.PythonImports(tree), script_imports.ScriptImports(tree, settings)
    return {
        path: set((python if path.endswith(python_imports.SUFFIXES) else scripts).of(path, text)) - {path}
        for path, text in texts.items()
        if _is_covered(path)
    }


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
