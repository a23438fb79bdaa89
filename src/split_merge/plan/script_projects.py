"""Where `package.json` and `tsconfig.json` send an import, read as `tsc` reads them."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from split_merge.git.listing import lineage
from split_merge.git.selection import matcher

_CONFIGS = ("tsconfig.json", "jsconfig.json")
_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT, _LAST_COMMA = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL), re.compile(rf"{_STRING}|,(?=\s*[]}}])")


def is_settings(path: str) -> bool:
    return posixpath.basename(path) in ("package.json", *_CONFIGS) and "node_modules/" not in path


class Projects:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._files = {path: _parse(text) for path, text in settings.items()}
        self.unreadable: set[str] = set()
        """The files that an import's place depended on, and that are broken or not among `settings`."""
        self._projects_of, self._chain = cache(self._find_projects), cache(self._extended)
        # Of two packages with one name, the deeper is likely a fixture.
        manifests = sorted((path for path in settings if posixpath.basename(path) == "package.json"), key=len)
        self._packages = {str((self._files[p] or {}).get("name")): lineage(p)[1] for p in reversed(manifests)}

    def linked(self) -> set[str]:
        """The files that the configurations extend or refer to, whatever their names."""
        readable = [path for path, values in self._files.items() if values]
        return {other for path in readable for other in (*self._parents(path), *self._references(path))}

    def places(self, name: str, importer: str) -> Iterator[str]:
        """The paths that `name` may stand for, the likeliest first."""
        if name.partition("/")[0] in (".", ".."):
            yield posixpath.join(importer, "..", name)
            for config in self._projects_of(importer):
                roots, path = self._paths(config, "rootDirs") or [], _beside(importer, name)
                for own in (root for root in roots if root in lineage(path)):
                    yield from (f"{root}/{path.removeprefix(f'{own}/')}" for root in roots)
            return
        for config in self._projects_of(importer):
            yield from self._aliases(name, config)
        if name.startswith("#") and (manifest := next(self._above(importer, "package.json"), None)):
            yield from (_beside(manifest, target) for target in _lookup(self._read(manifest).get("imports"), name))
        yield from self._in_packages(name)

    def _in_packages(self, name: str) -> Iterator[str]:
        for package in lineage(name)[:-1]:
            if directory := self._packages.get(package):
                inner = name[len(package) :]
                yield from (
                    f"{directory}/{to}" for to in _lookup(self._manifest(directory).get("exports"), f".{inner}")
                )
                yield from (f"{directory}{inner or '/'}", f"{directory}/src{inner}")

    def entries(self, directory: str) -> list[str]:
        """The files that the package in `directory` names as its entry point."""
        manifest = self._manifest(directory)
        exports = manifest.get("exports")
        named = [exports.get(".", exports) if isinstance(exports, dict) else exports]
        named += [manifest.get(key) for key in ("source", "module", "main", "types")]
        return [f"{directory}/{target}" for target in _strings(named)]

    def _read(self, path: str) -> dict[str, Any]:
        if (values := self._files.get(path)) is None:
            self.unreadable.add(path)
        return values or {}

    def _manifest(self, directory: str) -> dict[str, Any]:
        return self._read(path) if (path := posixpath.normpath(f"{directory}/package.json")) in self._files else {}

    def _above(self, path: str, *names: str) -> Iterator[str]:
        beside = (f"{directory}/{name}".removeprefix("./") for directory in lineage(path)[1:] for name in names)
        return (file for file in beside if file in self._files)

    def _find_projects(self, path: str) -> list[str]:
        """The nearest project that includes a file. Failing that, the nearest ones, since they may still import it."""
        nearest: list[str] = []
        for config in self._above(path, *_CONFIGS):
            family = [config]
            for member in family:
                family += [other for other in self._references(member) if other not in family]
            if own := next((member for member in family if self._includes(member, path)), None):
                return [own]
            nearest = nearest or family
        return nearest

    def _includes(self, config: str, path: str) -> bool:
        files, include, exclude = (self._paths(config, key) for key in ("files", "include", "exclude"))
        if files is None and include is None:
            include = [lineage(config)[1]]
        return _matches(files, path) or (_matches(include, path) and not _matches(exclude, path))

    def _aliases(self, name: str, config: str) -> Iterator[str]:
        base, (file, table) = self._paths(config, "baseUrl"), self._setting(config, "paths")
        yield from (_placed(target, base[0] if base else lineage(file)[1], config) for target in _lookup(table, name))
        yield from (f"{directory}/{name}" for directory in base or ())

    def _setting(self, config: str, key: str) -> tuple[str, object]:
        """A project's value for a key or a compiler option, and the file that gives it."""
        for file in self._chain(config):
            for values in (self._read(file), self._read(file).get("compilerOptions")):
                if isinstance(values, dict) and key in values:
                    return file, values[key]
        return config, None

    def _paths(self, config: str, key: str) -> list[str] | None:
        file, value = self._setting(config, key)
        return None if value is None else [_placed(path, lineage(file)[1], config) for path in _strings(value)]

    def _extended(self, config: str) -> list[str]:
        """A configuration and those that it extends, in order of precedence."""
        chain, waiting = [], [config]
        while waiting:
            if (file := waiting.pop()) not in chain:
                chain.append(file)
                waiting += self._parents(file)
        return chain

    def _parents(self, config: str) -> Iterator[str]:
        """What a configuration extends. An installed package's is not in the tree, and seldom maps a path into it."""
        for name in _strings((self._files.get(config) or {}).get("extends")):
            place = _beside(config, name) if name.startswith(".") else next(self._in_packages(name), None)
            if place:
                yield posixpath.normpath(
                    f"{place}tsconfig.json" if place.endswith("/") else place.removesuffix(".json") + ".json"
                )

    def _references(self, config: str) -> list[str]:
        listed = (self._files.get(config) or {}).get("references")
        names = (one.get("path") for one in listed if isinstance(one, dict)) if isinstance(listed, list) else ()
        return [
            _beside(config, name if name.endswith(".json") else f"{name}/tsconfig.json") for name in _strings([*names])
        ]


def _parse(text: str) -> dict[str, Any] | None:
    """JSON with comments and trailing commas. None if it is broken."""
    try:
        value = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _matches(globs: list[str] | None, path: str) -> bool:
    """Whether one of a project's globs takes a file, under its name or as the TypeScript file that it may become."""
    names = {path, *(posixpath.splitext(path)[0] + suffix for suffix in (".ts", ".tsx"))}
    return any(glob == "." or any(map(_expression(glob), names)) for glob in globs or ())


@cache
def _expression(glob: str) -> Callable[[str], bool]:
    return matcher(["/" + re.sub(r"([\[\]])", r"\\\1", glob.replace("\\", "/"))])


def _placed(path: str, directory: str, config: str) -> str:
    """A path from a configuration, which starts at `directory` unless it names the project's own."""
    if path.startswith("${configDir}"):
        directory, path = lineage(config)[1], path.removeprefix("${configDir}")
    return posixpath.normpath(f"{directory}/{path}")


def _lookup(table: object, name: str) -> Iterator[str]:
    """The targets of `name` in a table whose keys may hold one `*`. The longest prefix comes first."""
    if not isinstance(table, dict):
        return
    yield from _strings(table.get(name))
    for key in sorted((key for key in table if "*" in key), key=lambda key: -key.index("*")):
        start, _, end = key.partition("*")
        if name.startswith(start) and name[len(start) :].endswith(end):
            yield from (target.replace("*", name[len(start) :].removesuffix(end)) for target in _strings(table[key]))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _beside(file: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(file, "..", path))
