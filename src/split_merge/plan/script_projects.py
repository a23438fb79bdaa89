"""Working out where an import may lead, from `package.json` and `tsconfig.json`, as `tsc` reads them.

A *manifest* is a `package.json`. A *config* is a `tsconfig.json` or a `jsconfig.json`, or a file that one extends.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from split_merge.git.listing import lineage
from split_merge.git.selection import matcher

_CONFIG_NAMES = ("tsconfig.json", "jsconfig.json")
# Strings are matched and put back, so that nothing inside a string is taken for a comment or a comma.
_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")


class _Setting(NamedTuple):
    value: object
    directory: str
    """The directory of the config that sets the value. Relative paths in the value start there."""


def is_settings(path: str) -> bool:
    """Whether a file is one of the repository's own manifests or configs."""
    return posixpath.basename(path) in ("package.json", *_CONFIG_NAMES) and "node_modules/" not in path


class Projects:
    """The packages and the TypeScript projects of a tree. Start reading at `places`."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        """`settings` has the text of each manifest and config, by path."""
        self.unreadable: set[str] = set()
        """The manifests and configs that were needed to resolve an import, but are broken or missing."""
        self._files = {path: _parse_json_with_comments(text) for path, text in settings.items()}
        self._package_directories = self._index_packages()
        self._configs_for = cache(self._find_configs_for)
        self._extends_chain = cache(self._find_extends_chain)

    def places(self, specifier: str, importer: str) -> Iterator[str]:
        """Yield the paths that an import may stand for, the likeliest first. They may lack a suffix, or not exist."""
        if specifier.partition("/")[0] in (".", ".."):
            yield posixpath.join(importer, "..", specifier)
            for config in self._configs_for(importer):
                yield from self._places_by_root_dirs(_relative_to_file(importer, specifier), config)
            return
        for config in self._configs_for(importer):
            yield from self._places_by_alias(specifier, config)
        if specifier.startswith("#"):
            yield from self._places_by_manifest_imports(specifier, importer)
        yield from self._places_in_packages(specifier)

    def entry_points(self, directory: str) -> list[str]:
        """Return the files that the package in `directory` names as its entry point."""
        manifest = self._manifest_in(directory)
        exports = manifest.get("exports")
        if isinstance(exports, dict):
            exports = exports.get(".", exports)
        fields = [exports, *(manifest.get(key) for key in ("source", "module", "main", "types"))]
        return [f"{directory}/{target}" for target in _strings_in(fields)]

    def linked(self) -> set[str]:
        """Return the files that the configs extend or refer to. These may have any name."""
        linked: set[str] = set()
        for path in self._files:
            linked.update(self._extended_by(path), self._referenced_by(path))
        return linked

    # The four ways in which settings redirect an import.

    def _places_by_root_dirs(self, path: str, config: str) -> Iterator[str]:
        """Apply `rootDirs`, which makes several directories look like one."""
        roots = self._path_setting(config, "rootDirs") or []
        for own_root in roots:
            if own_root in lineage(path):
                relative_path = path.removeprefix(f"{own_root}/")
                yield from (f"{root}/{relative_path}" for root in roots)

    def _places_by_alias(self, specifier: str, config: str) -> Iterator[str]:
        """Apply `paths`, and then `baseUrl`."""
        base_urls = self._path_setting(config, "baseUrl") or []
        aliases = self._setting(config, "paths")
        directory = base_urls[0] if base_urls else aliases.directory
        for target in _look_up(aliases.value, specifier):
            yield _resolve_config_path(target, directory, config)
        for base_url in base_urls:
            yield f"{base_url}/{specifier}"

    def _places_by_manifest_imports(self, specifier: str, importer: str) -> Iterator[str]:
        """Apply `imports` of the nearest manifest, whose keys start with `#`."""
        manifest = next(self._files_above(importer, "package.json"), None)
        if manifest:
            for target in _look_up(self._read(manifest).get("imports"), specifier):
                yield _relative_to_file(manifest, target)

    def _places_in_packages(self, specifier: str) -> Iterator[str]:
        """Look in the tree's own packages: at their `exports`, in their directory, and in their `src`."""
        for package in lineage(specifier)[:-1]:
            directory = self._package_directories.get(package)
            if not directory:
                continue
            subpath = specifier.removeprefix(package)
            for target in _look_up(self._manifest_in(directory).get("exports"), f".{subpath}"):
                yield f"{directory}/{target}"
            yield f"{directory}{subpath or '/'}"
            yield f"{directory}/src{subpath}"

    # Which config governs a file, and what it sets.

    def _find_configs_for(self, path: str) -> list[str]:
        """Return the nearest config that includes a file. If none does, return the nearest and those it refers to."""
        nearest: list[str] = []
        for config in self._files_above(path, *_CONFIG_NAMES):
            candidates = self._with_references(config)
            for candidate in candidates:
                if self._includes(candidate, path):
                    return [candidate]
            # A project also compiles the files that it imports, even if it does not include them.
            nearest = nearest or candidates
        return nearest

    def _with_references(self, config: str) -> list[str]:
        """Return a config and all those that it refers to, directly or not, the nearest first."""
        configs = [config]
        # The list grows while the loop reads it.
        for member in configs:
            configs += [other for other in self._referenced_by(member) if other not in configs]
        return configs

    def _includes(self, config: str, path: str) -> bool:
        files = self._path_setting(config, "files")
        include = self._path_setting(config, "include")
        exclude = self._path_setting(config, "exclude")
        if files is None and include is None:
            include = [_directory_of(config)]
        return _matches(files, path) or (_matches(include, path) and not _matches(exclude, path))

    def _setting(self, config: str, key: str) -> _Setting:
        """Look up a top-level key or a compiler option, in a config and in those that it extends."""
        for file in self._extends_chain(config):
            values = self._read(file)
            for section in (values, values.get("compilerOptions")):
                if isinstance(section, dict) and key in section:
                    return _Setting(section[key], _directory_of(file))
        return _Setting(None, _directory_of(config))

    def _path_setting(self, config: str, key: str) -> list[str] | None:
        """Look up a setting that holds paths, and make them relative to the root. Returns None if it is not set."""
        setting = self._setting(config, key)
        if setting.value is None:
            return None
        return [_resolve_config_path(path, setting.directory, config) for path in _strings_in(setting.value)]

    def _find_extends_chain(self, config: str) -> list[str]:
        """Return a config and all those that it extends, in order of precedence."""
        chain = []
        to_visit = [config]
        while to_visit:
            file = to_visit.pop()
            if file not in chain:
                chain.append(file)
                to_visit += self._extended_by(file)
        return chain

    def _extended_by(self, config: str) -> Iterator[str]:
        """Yield the files in a config's `extends`, except those of installed packages, which are not in the tree."""
        for name in _strings_in(self._field(config, "extends")):
            if name.startswith("."):
                place: str | None = _relative_to_file(config, name)
            else:
                place = next(self._places_in_packages(name), None)
            if not place:
                continue
            if place.endswith("/"):
                place += "tsconfig.json"
            elif not place.endswith(".json"):
                place += ".json"
            yield posixpath.normpath(place)

    def _referenced_by(self, config: str) -> list[str]:
        """Return the files in a config's `references`."""
        references = self._field(config, "references")
        if not isinstance(references, list):
            return []
        names = [reference.get("path") for reference in references if isinstance(reference, dict)]
        files = [name if name.endswith(".json") else f"{name}/tsconfig.json" for name in _strings_in(names)]
        return [_relative_to_file(config, file) for file in files]

    # Reading the files.

    def _index_packages(self) -> dict[str, str]:
        """Return the directory of each package, by its name."""
        manifests = [path for path in self._files if posixpath.basename(path) == "package.json"]
        directories: dict[str, str] = {}
        # Of two packages with one name, the deeper is likely a test's fixture.
        for manifest in sorted(manifests, key=len):
            directories.setdefault(str(self._field(manifest, "name")), _directory_of(manifest))
        return directories

    def _files_above(self, path: str, *names: str) -> Iterator[str]:
        """Yield the files with these names in the directories above a path, the nearest first."""
        for directory in lineage(path)[1:]:
            for name in names:
                file = f"{directory}/{name}".removeprefix("./")
                if file in self._files:
                    yield file

    def _manifest_in(self, directory: str) -> dict[str, Any]:
        path = posixpath.normpath(f"{directory}/package.json")
        return self._read(path) if path in self._files else {}

    def _read(self, path: str) -> dict[str, Any]:
        """Return a file's content. A broken or missing file counts as empty, and is added to `unreadable`."""
        values = self._files.get(path)
        if values is None:
            self.unreadable.add(path)
        return values or {}

    def _field(self, path: str, key: str) -> object:
        """Return one field of a file. Unlike `_read`, this does not report a broken file."""
        return (self._files.get(path) or {}).get(key)


def _parse_json_with_comments(text: str) -> dict[str, Any] | None:
    """Parse a JSON object that may have comments and trailing commas. Returns None if it is broken."""
    plain_json = _TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
    try:
        value = json.loads(plain_json.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _matches(globs: list[str] | None, path: str) -> bool:
    """Whether any of a config's globs matches a file, under its own name or as the TypeScript file it may become."""
    if not globs:
        return False
    stem = posixpath.splitext(path)[0]
    names = {path, f"{stem}.ts", f"{stem}.tsx"}
    return "." in globs or any(_compile_glob(glob)(name) for glob in globs for name in names)


@cache
def _compile_glob(glob: str) -> Callable[[str], bool]:
    # In a config, a backslash separates directories and square brackets are plain characters.
    pattern = re.sub(r"([\[\]])", r"\\\1", glob.replace("\\", "/"))
    return matcher([f"/{pattern}"])


def _resolve_config_path(path: str, directory: str, config: str) -> str:
    """Make a path from a config relative to the root. It starts at `directory`, unless it says `${configDir}`."""
    if path.startswith("${configDir}"):
        directory = _directory_of(config)
        path = path.removeprefix("${configDir}")
    return posixpath.normpath(f"{directory}/{path}")


def _look_up(table: object, name: str) -> Iterator[str]:
    """Yield the targets of `name` in a table whose keys may hold one `*`: the exact key's, then by longest prefix."""
    if not isinstance(table, dict):
        return
    yield from _strings_in(table.get(name))
    wildcard_keys = [key for key in table if "*" in key]
    for key in sorted(wildcard_keys, key=lambda key: -key.index("*")):
        prefix, _, suffix = key.partition("*")
        rest = name.removeprefix(prefix)
        if name.startswith(prefix) and rest.endswith(suffix):
            for target in _strings_in(table[key]):
                yield target.replace("*", rest.removesuffix(suffix))


def _strings_in(value: object) -> Iterator[str]:
    """Yield every string in a JSON value, however deeply it is nested. Keys are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item)


def _directory_of(file: str) -> str:
    return lineage(file)[1]


def _relative_to_file(file: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(file, "..", path))
