"""Where `package.json` and `tsconfig.json` send an import that is not relative."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from split_merge.git.listing import lineage

_SETTINGS = re.compile(r"package\.json|[tj]sconfig(\..+)?\.json")
_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT, _LAST_COMMA = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL), re.compile(rf"{_STRING}|,(?=\s*[]}}])")


def is_settings(path: str) -> bool:
    return bool(_SETTINGS.fullmatch(posixpath.basename(path))) and "node_modules/" not in path


class Projects:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._files = {path: _parse(text) for path, text in settings.items()}
        # Of two packages with one name, the deeper is likely a fixture.
        manifests = sorted((path for path in settings if posixpath.basename(path) == "package.json"), key=len)
        self._packages = {str(self._files[path].get("name")): lineage(path)[1] for path in reversed(manifests)}

    def places(self, name: str, importer: str) -> Iterator[str]:
        """The paths that `name` may stand for, the likeliest first."""
        if config := self._nearest(importer, "tsconfig.json", "jsconfig.json"):
            yield from self._aliases(name, config)
        if name.startswith("#") and (manifest := self._nearest(importer, "package.json")):
            yield from (_beside(manifest, target) for target in _lookup(self._files[manifest].get("imports"), name))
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

    def _manifest(self, directory: str) -> dict[str, Any]:
        return self._files.get(posixpath.normpath(f"{directory}/package.json"), {})

    def _nearest(self, path: str, *names: str) -> str | None:
        beside = (f"{directory}/{name}".removeprefix("./") for directory in lineage(path)[1:] for name in names)
        return next((file for file in beside if file in self._files), None)

    def _aliases(self, name: str, config: str) -> Iterator[str]:
        options = [(file, self._files[file].get("compilerOptions")) for file in self._extended(config)]
        given = [(file, values) for file, values in options if isinstance(values, dict)]
        base = next((_beside(file, str(values["baseUrl"])) for file, values in given if "baseUrl" in values), None)
        if paths := next(((file, values["paths"]) for file, values in given if "paths" in values), None):
            yield from (f"{base or lineage(paths[0])[1]}/{target}" for target in _lookup(paths[1], name))
        if base:
            yield f"{base}/{name}"

    def _extended(self, config: str) -> list[str]:
        """A configuration and those that it extends, in order of precedence."""
        chain = [config]
        for file in chain:
            for parent in reversed(list(_strings(self._files[file].get("extends")))):
                path = _beside(file, parent.removesuffix(".json") + ".json")
                if path in self._files and path not in chain:
                    chain.append(path)
        return chain


def _parse(text: str) -> dict[str, Any]:
    """JSON with comments and trailing commas. A broken file, such as a test's fixture, maps nothing."""
    try:
        value = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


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
