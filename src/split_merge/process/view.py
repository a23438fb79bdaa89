"""What a sandboxed command sees of the machine: the system, the toolchains and git's objects."""

import codecs
import os
import pwd
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from split_merge.process.toolchains import Toolchains, absolute_entries, outermost

# Not /opt, /srv or /var, where self-hosted runners and their credentials live.
_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /nix/store /sys/devices/system/cpu"
_SETTINGS = "/etc"
_KERNEL = ("/dev", "/proc", "/sys")
_PRIVATE_VARIABLES = ("HOME", "TMPDIR", "RUNNER_TEMP", "RUNNER_WORKSPACE", "GITHUB_WORKSPACE")

Mount = tuple[str, ...]
"""Arguments of bubblewrap, of which the last is the place in the sandbox."""


@dataclass(frozen=True)
class SandboxView:
    shown: Sequence[Path]
    links: Mapping[Path, Path]
    private: Sequence[Path]
    """Covered up where they lie in something that is shown."""
    home: Path
    """The user's."""
    pythons: Sequence[Path]
    """The `bin` of each Python that uv has installed."""

    @classmethod
    def survey(
        cls,
        variables: Mapping[str, str],
        *,
        checkout: Path,
        private: Iterable[Path],
        named: Iterable[str],
    ) -> Self:
        """Look at the machine. `named` are the task's own words, of which the absolute paths are shown too."""
        home = Path(variables.get("HOME") or "/nonexistent")
        system = Toolchains((), checkout)
        for name in _SYSTEM.split():
            system.add(Path(name))
        hidden = {path.resolve() for path in (checkout, *private, *_private_directories(variables))}
        # A service account's home can be / or /bin.
        hidden = {path for path in hidden if not any(shown.is_relative_to(path) for shown in system.paths)}
        tools = Toolchains(hidden, checkout)
        tools.add_environment(variables)
        tools.add(Path(variables.get("RUSTUP_HOME") or home / ".rustup"))
        data = Path(variables.get("XDG_DATA_HOME") or home / ".local/share")
        pythons = tools.add(Path(variables.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python"))
        for word in named:
            path = Path(word.partition("=")[2] if word.startswith("-") else word.removeprefix("unix://"))
            if path.is_absolute() and not any(map(Path(os.path.realpath(path)).is_relative_to, _KERNEL)):
                tools.add_program(path)
        # A toolchain in a private directory is shown again on top of that directory's cover.
        further = (path for path in tools.paths if not _within(path, system.paths, hidden))
        shown = [*outermost(system.paths), *outermost(further)]
        links = {link: to for link, to in (system.links | tools.links).items() if not _within(link, shown, hidden)}
        bins = sorted(pythons.glob("*/bin"), reverse=True) if pythons else []
        return cls(shown, links, outermost([*hidden, *_unreadable(_SETTINGS)]), home.resolve(), bins)

    def mounts(self) -> Iterator[Mount]:
        yield from (("--ro-bind", str(path), str(path)) for path in self.shown)
        yield from (("--symlink", str(target), str(link)) for link, target in self.links.items())
        for path in self.private:
            if _within(path, self.shown) and path.exists():
                yield ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))

    def shows(self, path: Path) -> bool:
        return _within(path, [*self.shown, *self.links], self.private)

    def toolchains_at_home(self) -> dict[str, Path]:
        """The toolchains in the user's home, by their paths from there."""
        paths = (path for path in outermost([*self.shown, *self.links]) if path.is_relative_to(self.home))
        # uv is to install further Pythons there, and finds the present ones on PATH.
        return {str(path.relative_to(self.home)): path for path in paths if path.parts[-2:] != ("uv", "python")}


def _within(path: Path, shown: Iterable[Path], hidden: Iterable[Path] = ()) -> bool:
    """Whether the nearest of these directories above `path`, or `path` itself, is a shown one."""
    above = dict.fromkeys(shown, True) | dict.fromkeys(hidden, False)
    return next((above[parent] for parent in (path, *path.parents) if parent in above), False)


def _private_directories(variables: Mapping[str, str]) -> Iterator[Path]:
    yield Path("/tmp")
    with suppress(KeyError):
        yield Path(pwd.getpwuid(os.getuid()).pw_dir)
    for name in _PRIVATE_VARIABLES:
        yield from absolute_entries(variables.get(name, ""))
    # The runner keeps its registration and credentials above its work directory.
    for temporary in absolute_entries(variables.get("RUNNER_TEMP", "")):
        yield from (parent for parent in temporary.parents if os.path.lexists(parent / ".runner"))


def _unreadable(directory: str) -> Iterator[Path]:
    """What not every user may read. Root owns such files, and so could read them even without its capabilities."""
    with suppress(PermissionError):
        for entry in list(os.scandir(directory)):
            if not entry.stat(follow_symlinks=False).st_mode & stat.S_IROTH:
                yield Path(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                yield from _unreadable(entry.path)


def borrowed_objects(objects: Path) -> list[Path]:
    """A directory of git objects, and those that it borrows from."""
    found = [objects]
    for directory in found:
        with suppress(FileNotFoundError):
            for line in (directory / "info/alternates").read_bytes().splitlines():
                name = codecs.escape_decode(line[1:-1])[0] if line.startswith(b'"') else line
                if (path := Path(os.path.normpath(directory / os.fsdecode(name)))) not in found:
                    found.append(path)
    return found
