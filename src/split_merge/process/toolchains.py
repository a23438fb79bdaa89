"""Finds what a sandbox must show of the machine for the programs on PATH to work, and no more."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

# The directory above a `bin` is an installation, and not somebody's project, if it has one of these.
_MARKS = ("libexec", "pyvenv.cfg", "conda-meta", "Cellar", "pkg/tool", "tools/image")
_INSTALLED = ("lib", "lib64", "include", "share", "conf", "boot", "jmods", "release")
_HOMES = """
    JAVA_HOME GOROOT PYENV_ROOT DOTNET_ROOT RUNNER_TOOL_CACHE LD_LIBRARY_PATH
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO
"""
_MOST_LINKS = 40


@dataclass
class Toolchains:
    """Real paths to show read-only, and the links that lead to them."""

    private: Collection[Path]
    """Directories of which only a part may be shown, such as the user's home."""
    checkout: Path
    """No link in it is followed, since a pull request could aim one at a secret."""
    paths: set[Path] = field(default_factory=set)
    links: dict[Path, Path] = field(default_factory=dict)
    _searched: set[Path] = field(default_factory=set)

    def add_environment(self, variables: Mapping[str, str]) -> None:
        for directory in absolute_entries(variables.get("PATH", "")):
            self.add_directory_of_programs(directory)
        for name in _HOMES.split():
            for path in absolute_entries(variables.get(name, "")):
                self.add(path)

    def add(self, path: Path) -> Path | None:
        """Show one file or directory. Return its real path, or None if it is missing or may not be shown."""
        real = self._follow(path)
        if not real or any(secret.is_relative_to(real) for secret in self.private):
            return None
        self.paths.add(real)
        return real

    def add_program(self, path: Path) -> None:
        """Show a program, and the installation that it belongs to."""
        if not (real := self.add(path)):
            return
        if modules := [parent for parent in real.parents if parent.name == "node_modules"]:
            self.add(modules[-1])
        elif _belongs_with_parent(real.parent):
            self.add_directory_of_programs(real.parent)

    def add_directory_of_programs(self, directory: Path) -> None:
        if not (real := self.add(directory)) or real in self._searched:
            return
        self._searched.add(real)
        if real.parent.name == ".local":
            # Beside the packages of `pip install --user` lie keyrings and the data of every application.
            self.add(real.parent / "lib")
        elif _belongs_with_parent(real):
            # A `lib` alone does not tell an installation from a project, whose other files stay hidden.
            whole = real.name != "bin" or any(os.path.lexists(real.parent / mark) for mark in _MARKS)
            for name in ["."] if whole else _INSTALLED:
                self.add(real.parent / name)
        with contextlib.suppress(OSError):
            for link in [entry.path for entry in os.scandir(real) if entry.is_symlink()]:
                self.add_program(Path(link))

    def _follow(self, path: Path) -> Path | None:
        """Resolve `path`, and note each link on the way."""
        real, rest, links = "/", list(reversed(path.parts)), {}
        for _ in range(_MOST_LINKS):
            while rest and not os.path.islink(step := os.path.normpath(os.path.join(real, rest[-1]))):  # noqa: PTH114, PTH118
                real = step
                rest.pop()
            if not rest:
                break
            if (link := Path(step)).is_relative_to(self.checkout):
                return None
            links[link] = link.readlink()
            rest[-1:] = reversed(links[link].parts)
        if rest or not os.path.exists(real):  # noqa: PTH110
            return None
        self.links |= links
        return Path(real)


def absolute_entries(search_path: str) -> list[Path]:
    return [Path(entry) for entry in search_path.split(os.pathsep) if entry.startswith("/")]


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Those that lie in none of the others."""
    kept: list[Path] = []
    for path in sorted(paths):
        if not kept or not path.is_relative_to(kept[-1]):
            kept.append(path)
    return kept


def _belongs_with_parent(directory: Path) -> bool:
    """Whether a directory of programs is part of an installation, which is then the directory above it."""

    def has(name: str) -> bool:
        return os.path.exists(directory.parent / name)  # noqa: PTH110 - `Path.exists` raises for what is unreadable.

    if directory.name == "bin":
        return any(map(has, _MARKS)) or (has("lib") and not has(".git"))
    return directory.name == "shims" or directory.parent.name == "node_modules"
