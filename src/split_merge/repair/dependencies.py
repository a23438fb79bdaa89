"""Reads the dependencies, and their versions, out of manifests and lock files."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

import yaml

from split_merge.model.files import as_text

Versions = dict[str, set[str]]
"""By a dependency's name, the versions that a lock file holds or the ranges that a manifest asks for."""

_Pairs = Iterator[tuple[str, str]]
"""The name and the version of each dependency."""
_PYTHON_REQUIREMENT = re.compile(r"\s*(?P<name>[A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?(?P<versions>[^;#\\]*)")
_NPM_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_CARGO_SECTIONS = ("dependencies", "dev-dependencies", "build-dependencies")


def can_read_versions(path: str) -> bool:
    """Whether `read_versions` understands files of this name."""
    return _reader_for(path) is not None


def read_versions(path: str, content: bytes) -> Versions:
    """Read a manifest or a lock file. A malformed file gives nothing: the package manager will say what is wrong."""
    read = _reader_for(path)
    if not read:
        return {}
    versions: Versions = {}
    try:
        for name, version in read(as_text(content)):
            versions.setdefault(str(name), set()).add(str(version))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SyntaxError, yaml.YAMLError):
        return {}
    return versions


def _reader_for(path: str) -> Callable[[str], _Pairs] | None:
    for pattern, read in _READERS.items():
        if PurePosixPath(path).match(pattern):
            return read
    return None


def _read_package_json(text: str) -> _Pairs:
    manifest = json.loads(text)
    tables = [manifest.get(section, {}) for section in (*_NPM_SECTIONS, "overrides", "resolutions")]
    tables.append(manifest.get("pnpm", {}).get("overrides", {}))
    for table in tables:
        yield from _read_npm_table(table)


def _read_npm_table(table: Mapping[str, Any]) -> _Pairs:
    for name, requirement in table.items():
        if isinstance(requirement, dict):
            # In a nested override, the key "." stands for the package itself.
            yield from _read_npm_table({name if inner == "." else inner: value for inner, value in requirement.items()})
        elif requirement.startswith("npm:"):
            yield _split_at_version(requirement.removeprefix("npm:"))
        else:
            yield _selected_package(name), requirement


def _selected_package(key: str) -> str:
    """Return the package that an override's key selects, as in `name@^2`, pnpm's `parent>name` or Yarn's `**/name`."""
    last = re.split(r">(?=[@A-Za-z])", key)[-1]
    names: list[str] = re.findall(r"(?:^|/)((?:@[^/@]+/)?[^/@]+)", last)
    return names[-1] if names else key


def _split_at_version(text: str) -> tuple[str, str]:
    """Split `name@version`, where the name may itself start with `@`."""
    name, _, version = text[1:].partition("@")
    return text[0] + name, version


def _read_package_lock(text: str) -> _Pairs:
    lock = json.loads(text)
    if "packages" not in lock:
        yield from _read_nested_package_lock(lock)
        return
    for place, package in lock["packages"].items():
        if "node_modules/" in place and "version" in package:
            yield package.get("name") or place.rpartition("node_modules/")[2], package["version"]


def _read_nested_package_lock(package: Mapping[str, Any]) -> _Pairs:
    for name, dependency in package.get("dependencies", {}).items():
        yield name, dependency["version"]
        yield from _read_nested_package_lock(dependency)


def _read_pnpm_lock(text: str) -> _Pairs:
    for document in yaml.load_all(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        for key in document.get("packages", {}):
            yield _split_at_version(key.removeprefix("/").partition("(")[0])


def _read_pnpm_workspace(text: str) -> _Pairs:
    workspace = yaml.load(text, yaml.BaseLoader)
    for table in (
        workspace.get("catalog", {}),
        workspace.get("overrides", {}),
        *workspace.get("catalogs", {}).values(),
    ):
        yield from _read_npm_table(table)


def _read_yarn_lock(text: str) -> _Pairs:
    yield from re.findall(r'(?m)^"?(@?[^@\s"]+)@.*:\r?\n +version:? "?([^"\s]+)', text)


def _read_python_lock(text: str) -> _Pairs:
    for name, version in _read_toml_lock(text):
        yield python_name(name), version


def _read_toml_lock(text: str) -> _Pairs:
    lock = tomllib.loads(text)
    for package in lock.get("package") or lock.get("packages") or ():
        if "version" in package:
            yield package["name"], package["version"]


def _read_pyproject(text: str) -> _Pairs:
    manifest = tomllib.loads(text)
    project, tools = manifest.get("project", {}), manifest.get("tool", {})
    lists = [
        project.get("dependencies", ()),
        *project.get("optional-dependencies", {}).values(),
        *manifest.get("dependency-groups", {}).values(),
        *(tools.get("uv", {}).get(f"{kind}-dependencies", ()) for kind in ("dev", "override", "constraint")),
    ]
    for requirements in lists:
        yield from _read_python_requirements(line for line in requirements if isinstance(line, str))
    poetry = tools.get("poetry", {})
    for group in (poetry, *poetry.get("group", {}).values()):
        for name, requirement in group.get("dependencies", {}).items():
            yield python_name(name), _toml_version(requirement)


def _read_requirements_file(text: str) -> _Pairs:
    yield from _read_python_requirements(text.splitlines())


def _read_python_requirements(lines: Iterable[str]) -> _Pairs:
    for line in lines:
        if match := _PYTHON_REQUIREMENT.match(line):
            yield python_name(match["name"]), match["versions"].strip().removeprefix("==") or "*"


def python_name(name: str) -> str:
    """Normalize the name of a Python package."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _read_cargo_toml(text: str) -> _Pairs:
    manifest = tomllib.loads(text)
    scopes = [manifest, manifest.get("workspace", {}), *manifest.get("target", {}).values()]
    tables = [scope.get(section, {}) for scope in scopes for section in _CARGO_SECTIONS]
    for table in (*tables, *manifest.get("patch", {}).values()):
        for name, requirement in table.items():
            if not isinstance(requirement, dict):
                yield name, requirement
            elif not requirement.get("workspace"):
                yield requirement.get("package", name), _toml_version(requirement)


def _toml_version(requirement: Any) -> str:
    if not isinstance(requirement, dict):
        return str(requirement)
    return " ".join(requirement[key] for key in ("version", "git", "tag", "rev", "path") if key in requirement) or "*"


def _read_go_mod(text: str) -> _Pairs:
    for line in text.splitlines():
        words = line.partition("//")[0].split()
        if words[:1] in (["require"], ["replace"]):
            words = words[1:]
        if "=>" in words:
            yield go_module(words[0]), " ".join(words[words.index("=>") :])
        elif len(words) == 2 and re.match(r"v\d", words[1]) and words[0] != "retract":
            yield go_module(words[0]), words[1]


def go_module(path: str) -> str:
    """Drop the major version that a module's path ends in from version 2 on."""
    return re.sub(r"[/.]v\d+$", "", path)


def _read_pom(text: str) -> _Pairs:
    project = ElementTree.fromstring(text)
    properties = {}
    for element in project.findall("{*}properties/*"):
        name_without_namespace = element.tag.rpartition("}")[2]
        properties[name_without_namespace] = (element.text or "").strip()
    for kind in ("parent", "dependency", "plugin"):
        for artifact in project.findall(f".//{{*}}{kind}"):
            group, name, version = (
                artifact.findtext(f"{{*}}{field}", "").strip() for field in ("groupId", "artifactId", "version")
            )
            if version:
                yield f"{group}:{name}", re.sub(r"\$\{(.+?)\}", lambda use: properties.get(use[1], use[0]), version)


def _read_gemfile_lock(text: str) -> _Pairs:
    yield from re.findall(r"(?m)^ {4}(\S+) \((\S+)\)", text)


def _read_composer_lock(text: str) -> _Pairs:
    lock = json.loads(text)
    for package in (*lock.get("packages", ()), *lock.get("packages-dev", ())):
        yield package["name"], package["version"]


_READERS: dict[str, Callable[[str], _Pairs]] = {
    "package.json": _read_package_json,
    "package-lock.json": _read_package_lock,
    "npm-shrinkwrap.json": _read_package_lock,
    "pnpm-lock.yaml": _read_pnpm_lock,
    "pnpm-workspace.yaml": _read_pnpm_workspace,
    "yarn.lock": _read_yarn_lock,
    "pyproject.toml": _read_pyproject,
    "*requirements*.txt": _read_requirements_file,
    "*requirements*.in": _read_requirements_file,
    "requirements/*.txt": _read_requirements_file,
    "requirements/*.in": _read_requirements_file,
    "constraints*.txt": _read_requirements_file,
    "uv.lock": _read_python_lock,
    "poetry.lock": _read_python_lock,
    "pdm.lock": _read_python_lock,
    "pylock*.toml": _read_python_lock,
    "Cargo.toml": _read_cargo_toml,
    "Cargo.lock": _read_toml_lock,
    "go.mod": _read_go_mod,
    "pom.xml": _read_pom,
    "Gemfile.lock": _read_gemfile_lock,
    "composer.lock": _read_composer_lock,
}
