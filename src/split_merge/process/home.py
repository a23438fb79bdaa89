"""The private home directory that a sandboxed command gets in place of the user's."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

PASSWD = "/etc/passwd"
# All the homes of a run share these, so that each package is downloaded once. The rest of a home is its own, since
# `pip install --user` and the like install the project there.
_DOWNLOADS = """
    .cache .npm .yarn/berry .bun/install/cache .local/share/uv/python .cargo/registry .cargo/git go/pkg
    .m2/repository .m2/wrapper .gradle/caches/modules-2 .gradle/wrapper .ivy2/cache .nuget/packages
"""
PROGRAM_DIRECTORIES = (".local/bin", "go/bin")
"""Where installers put programs in a home. pip does so whenever Python itself is read-only, as it is in the sandbox."""
_SOURCES = {"cargo": (".cargo/registry", "src"), "go": ("go/pkg", "mod")}


def downloaded_sources(downloads: Path) -> dict[str, Path]:
    """Where the package managers that install outside the workspace unpack the source of dependencies."""
    return {tool: _shared(downloads, name) / below for tool, (name, below) in _SOURCES.items()}


def _shared(downloads: Path, name: str) -> Path:
    return downloads / name.replace("/", "-")


def make_home(home: Path, downloads: Path, toolchains: Mapping[str, Path]) -> None:
    """Make a home with links to the run's `downloads`, and to the `toolchains` that the user's home has.

    Call it only once: afterwards the home is the commands' own, and no path in it can be trusted.
    """
    home.mkdir()
    links = dict(toolchains)
    for name in PROGRAM_DIRECTORIES:
        # Each of the user's programs gets a link of its own, so that `setup` can install others beside them.
        if directory := links.pop(name, None):
            links |= {f"{name}/{program.name}": program for program in directory.glob("*")}
    for name in _DOWNLOADS.split():
        if not any(Path(name).is_relative_to(toolchain) for toolchain in toolchains):
            links = {link: target for link, target in links.items() if not Path(link).is_relative_to(name)}
            links[name] = _shared(downloads, name)
            with suppress(FileExistsError):
                links[name].mkdir(parents=True)
    for link, target in links.items():
        (home / link).parent.mkdir(parents=True, exist_ok=True)
        (home / link).symlink_to(target)
    # pnpm cannot make hard links from one mount to another, and would answer by putting its store in the workspace.
    if ".config" not in links:
        with suppress(FileExistsError):
            (home / ".config/pnpm").mkdir(parents=True)
            (home / ".config/pnpm/rc").write_bytes(os.fsencode(f"store-dir={downloads}/pnpm\n"))
            (home / ".config/pnpm/config.yaml").write_bytes(os.fsencode(f"storeDir: {downloads}/pnpm\n"))


def write_passwd(path: Path, home: Path) -> None:
    """Write a password file that gives the user this home. The JVM and ssh look there, and not at `$HOME`."""
    uid, name = os.getuid(), "user"
    with suppress(KeyError):
        name = pwd.getpwuid(uid).pw_name
    # The first entry for a user is the one that counts.
    path.write_bytes(os.fsencode(f"{name}:x:{uid}:{os.getgid()}::{home}:/bin/sh\n") + Path(PASSWD).read_bytes())
