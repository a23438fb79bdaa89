"""Makes Python import the project from the workspace, when an earlier step has installed it from the checkout.

After `pip install .` or `pip install -e .`, a check would import the unedited code, and pass any edit. The installers'
own records say what is installed, so no Python is started to find out.
"""

import csv
import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from split_merge.model.errors import SplitMergeError

# Where packages lie, from the directory above a `bin` or above a version manager's `shims`.
_SITES = (
    "lib/python*/*-packages",
    "local/lib/python*/*-packages",
    "versions/*/lib/python*/site-packages",
    "installs/python/*/lib/python*/site-packages",
)
_USER_SITES = (".local/lib/python*/site-packages", "Library/Python/*/lib/python/site-packages")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")


def import_directories(checkout: Path, path: Sequence[str], programs: Iterable[str], home: str | None) -> list[str]:
    """The directories of the repository that must come first on Python's path, relative to its root.

    `path` are the entries of PATH. Raises `SplitMergeError` if no directory can take an installed copy's place.
    """
    found: list[Path] = []
    own_name = _project_name(checkout)
    for site in _sites(path, programs, home):
        for record in site.glob("*.dist-info"):
            if source := _installed_from(record, checkout):
                found += _replacements(record, source)
            elif _name_of(record) == own_name and not _is_compiled(record):
                # It came from an index or from another clone, and is just as unedited.
                found += _holding(_modules_of(record), checkout)
        for link in site.glob("*.egg-link"):
            found += _paths_in(link, checkout)
    return list(dict.fromkeys(str(directory.relative_to(checkout)) for directory in found))


def _sites(path: Sequence[str], programs: Iterable[str], home: str | None) -> list[Path]:
    """The package directories of the Pythons that a command could start."""
    located = filter(None, (shutil.which(program, path=os.pathsep.join(path)) for program in programs))
    prefixes = [*(Path(entry).parent for entry in path), *(Path(one).resolve().parent.parent for one in located)]
    sites = [site for prefix in dict.fromkeys(prefixes) for pattern in _SITES for site in prefix.glob(pattern)]
    if home:
        sites += [site for pattern in _USER_SITES for site in Path(home).glob(pattern)]
    return list(dict.fromkeys(sites))


def _installed_from(record: Path, checkout: Path) -> Path | None:
    """The project in the checkout that a distribution was built from, if any."""
    try:
        url = urlsplit(json.loads(_read(record / "direct_url.json"))["url"])
    except (ValueError, KeyError, TypeError):
        return None
    source = Path(unquote(url.path)).resolve()
    if url.scheme != "file" or not source.is_relative_to(checkout):
        return None
    # A wheel lies below its project, as in dist/. One that is merely kept in the repository has no source there.
    for directory in (source, *source.parents):
        is_project = directory.is_relative_to(checkout) and any((directory / name).exists() for name in _MANIFESTS)
        if is_project and (source.is_dir() or _holding(_modules_of(record), directory)):
            return directory
    return None


def _replacements(record: Path, source: Path) -> list[Path]:
    """The directories in `source` that have the modules of an installed distribution."""
    files = _files_of(record)
    linked = [path for name in files if name.endswith(".pth") for path in _paths_in(record.parent / name, source)]
    modules = _modules_of(record)
    directories = linked or _holding(modules, source)
    if _is_compiled(record) or (not linked and len(directories) < len(modules) and _has_code(record, source)):
        raise SplitMergeError(
            f"{_name_of(record)} is installed from this checkout in {record.parent}, in a form that the edited files "
            "cannot replace, so the checks would test the unedited code. Do not install it beforehand: have `setup` "
            "install it, for example with `uv sync`."
        )
    return directories


def _has_code(record: Path, source: Path) -> bool:
    """Whether a distribution has modules, or an import hook that leads to `source`. An application may have neither."""
    modules = [name for name in _files_of(record) if name.endswith(".py") and not name.startswith("..")]
    hooks = [name for name in modules if "editable" in name]
    return hooks != modules or any(str(source) in _read(record.parent / hook) for hook in hooks)


def _holding(modules: Iterable[str], project: Path) -> list[Path]:
    """The directory in which the project keeps each module, for those that it has."""
    places = [project / "src", project, *sorted(project.glob("[!.]*/"))]
    found = []
    for module in modules:
        packages = [place for place in places if (place / module / "__init__.py").is_file()]
        files = [place for place in places[:2] if (place / f"{module}.py").is_file()]
        namespaces = [place for place in places[:2] if any((place / module).rglob("*.py"))]
        found += [*packages, *files, *namespaces][:1]
    return found


def _modules_of(record: Path) -> list[str]:
    """The names by which a distribution is imported. An editable one may list none, and then its own name serves."""
    files = (name for name in _files_of(record) if name.endswith(".py") and not name.startswith(("..", "_")))
    names = {name.partition("/")[0].removesuffix(".py") for name in files}
    names.update(_read(record / "top_level.txt").split())
    return sorted(filter(str.isidentifier, names)) or [_name_of(record)]


def _paths_in(file: Path, within: Path) -> Iterator[Path]:
    for line in _read(file).splitlines():
        if line.startswith("/") and (path := Path(line).resolve()).is_relative_to(within):
            yield path


def _files_of(record: Path) -> list[str]:
    return [row[0] for row in csv.reader(_read(record / "RECORD").splitlines()) if row]


def _is_compiled(record: Path) -> bool:
    return any(not tag.endswith("-any") for tag in re.findall(r"(?m)^Tag: (\S+)", _read(record / "WHEEL")))


def _name_of(record: Path) -> str:
    return _normalized(record.name.partition("-")[0])


def _project_name(checkout: Path) -> str | None:
    with suppress(ValueError, KeyError, TypeError):
        return _normalized(tomllib.loads(_read(checkout / "pyproject.toml"))["project"]["name"])
    return None


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _read(file: Path) -> str:
    """A file's text, which is empty if there is no such file."""
    return file.read_text(errors="replace") if os.path.isfile(file) else ""  # noqa: PTH113 - `is_file` can raise.
