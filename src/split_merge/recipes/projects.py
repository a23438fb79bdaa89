"""The kinds of project that `init` knows: how to tell each, and how it is installed, tested and upgraded."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.repair.dependencies import python_name, read_versions

SETUP_UV = """\
- uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
  with:
    enable-cache: false"""
_SETUP_NODE = """\
- uses: actions/setup-node@2028fbc5c25fe9cf00d9f06a71cc4710d4507903 # v6.0.0
  with:
    {version}
    package-manager-cache: false"""
_SETUP_PNPM = "- uses: pnpm/action-setup@41ff72655975bd51cab0327fa583b6e92b6d3061 # v4.2.0"
_SETUP_GO = """\
- uses: actions/setup-go@44694675825211faa026b3c33043df3e48a5fa00 # v6.0.0
  with:
    go-version-file: go.mod
    cache: false"""
_SETUP_JAVA = """\
- uses: actions/setup-java@dded0888837ed1f317902acf8a20df0ad188d165 # v5.0.0
  with:
    distribution: temurin
    java-version: {version}"""

_SCRIPT_FILES = ("*.js", "*.jsx", "*.[cm]js", "*.ts", "*.tsx", "*.[cm]ts", "*.vue", "*.svelte", "tsconfig*.json")
# `uv sync` reads none of these files, so it would not install the version that a bot has written there.
_OTHER_PYTHON_PINS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "requirements*.txt", "requirements/*.txt")
# What runs one test file, by the package that provides it.
_SCRIPT_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}


@dataclass(frozen=True)
class Project:
    name: str
    include: tuple[str, ...]
    setup: str
    """Installs the dependencies, and updates the lock file if the manifest has changed."""
    verify: tuple[str, ...]
    raise_version: str
    """A command with `{name}`, `{version}`, `{next_major}` and `{section}` in it."""
    locked_setup: str | None = None
    """As `setup`, but fails if the lock file is out of date, as the project's CI would."""
    relock: str | None = None
    """Updates the lock file, ahead of `locked_setup`."""
    reproduce: str | None = None
    toolchain: tuple[str, ...] = ()
    """The workflow steps that bring the programs."""
    dependencies: Mapping[str, str] = field(default_factory=dict)
    """What the manifest names, each with the flags that keep it in its section when its version is raised."""
    has_unread_manifests: bool = False
    """True if `dependencies` may be incomplete, as in a workspace."""


UNKNOWN = Project(
    "unknown",
    (),
    "make install",
    ("make test",),
    "make upgrade NAME={name} VERSION={version}",
    has_unread_manifests=True,
)


def find_projects(root: Path, tracked: Collection[str]) -> tuple[Project, ...]:
    """Find the projects whose manifests are at the root of a repository."""
    projects = []
    for manifest, describe in _MANIFESTS.items():
        if (root / manifest).is_file():
            try:
                project = describe(root, as_text((root / manifest).read_bytes()))
            except (ValueError, AttributeError, TypeError) as error:
                raise SplitMergeError(f"{manifest} cannot be read ({error}). Correct it, and run this again.") from None
            if project:
                projects.append(replace(project, include=_in_use(project.include, tracked)))
    return tuple(projects)


def _in_use(patterns: tuple[str, ...], tracked: Collection[str]) -> tuple[str, ...]:
    """Keep the patterns that match a file, since every run warns of the others. A project with no source keeps all."""
    used = tuple(one for one in patterns if any(GitIgnoreSpec.from_lines([one]).match_files(tracked)))
    return used if len(used) > 1 else patterns


def _uv(root: Path, text: str) -> Project | None:
    manifest = tomllib.loads(text)
    tools, locked = manifest.get("tool", {}), (root / "uv.lock").is_file()
    is_pinned_elsewhere = any(any(root.glob(pattern)) for pattern in _OTHER_PYTHON_PINS)
    if not locked and ("project" not in manifest or "poetry" in tools or is_pinned_elsewhere):
        return None
    sections: dict[str, str] = {}
    for section, requirement in _python_requirements(manifest):
        sections.setdefault(python_name(re.split(r"[^\w.-]", requirement.strip())[0]), section)
    # A project may name only a plugin, such as pytest-cov, which brings pytest with it.
    provider = min((name for name in sections if name.partition("-")[0] == "pytest"), default="")
    # pytest also runs unittest's tests, while unittest finds none of pytest's.
    runner = "pytest" if provider else "uv run --no-sync --with pytest python -m pytest"
    # `uv sync` installs the group `dev`, and no other group or extra.
    flags = sections.get(provider, "").replace("--optional", "--extra").removesuffix(" --group dev")
    is_workspace = "workspace" in tools.get("uv", {})
    if is_workspace:
        flags += " --all-packages"
    return Project(
        "uv",
        ("*.py", "*.pyi", "pyproject.toml"),
        f"uv sync{flags}",
        (runner,),
        "uv add{section} '{name}>={version},<{next_major}'",
        locked_setup=f"uv sync --locked{flags}" if locked else None,
        relock="uv lock" if locked else None,
        reproduce=f"{runner} {{files}}",
        toolchain=(SETUP_UV,),
        dependencies=sections,
        has_unread_manifests=is_workspace,
    )


def _python_requirements(manifest: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """List each requirement after the flags with which `uv add` reaches its section."""
    project = manifest.get("project", {})
    sections = {
        "": project.get("dependencies", ()),
        " --group dev": manifest.get("tool", {}).get("uv", {}).get("dev-dependencies", ()),
    }
    for group, requirements in manifest.get("dependency-groups", {}).items():
        sections[f" --group {group}"] = [*sections.get(f" --group {group}", ()), *requirements]
    for extra, requirements in project.get("optional-dependencies", {}).items():
        sections[f" --optional {extra}"] = requirements
    for flags, requirements in sections.items():
        yield from ((flags, requirement) for requirement in requirements if isinstance(requirement, str))


def _node(root: Path, text: str) -> Project | None:
    manifest = json.loads(text)
    if any((root / lock).is_file() for lock in ("yarn.lock", "bun.lock", "bun.lockb")):
        return None
    uses_pnpm = (root / "pnpm-lock.yaml").is_file() or manifest.get("packageManager", "").startswith("pnpm@")
    manager = "pnpm" if uses_pnpm else "npm"
    dependencies = dict.fromkeys(read_versions("package.json", text.encode()), "")
    is_workspace = (root / "pnpm-workspace.yaml").is_file() if uses_pnpm else "workspaces" in manifest
    verify = _node_checks(manager, manifest.get("scripts", {}), is_workspace=is_workspace)
    launcher = "pnpm exec" if uses_pnpm else "npx --no --"
    runners = [f"{launcher} {command}" for package, command in _SCRIPT_RUNNERS.items() if package in dependencies]
    reproduce = f"{runners[0] if runners else 'node --test'} {{files}}"
    pinned = [name for name in (".nvmrc", ".node-version") if (root / name).is_file()]
    node = _SETUP_NODE.format(version=f"node-version-file: {pinned[0]}" if pinned else "node-version: lts/*")
    if uses_pnpm:
        pnpm = _SETUP_PNPM if "packageManager" in manifest else f"{_SETUP_PNPM}\n  with:\n    version: 10"
        return Project(
            manager,
            (*_SCRIPT_FILES, "package.json"),
            "pnpm install --no-frozen-lockfile",
            verify,
            "pnpm update --recursive {name}@{version}",
            locked_setup="pnpm install --frozen-lockfile",
            relock="pnpm install --lockfile-only --no-frozen-lockfile",
            reproduce=reproduce,
            toolchain=(pnpm, node),
            dependencies=dependencies,
            has_unread_manifests=is_workspace,
        )
    locked = any((root / lock).is_file() for lock in ("package-lock.json", "npm-shrinkwrap.json"))
    install = "npm install --no-audit --no-fund" if locked else "npm install --no-audit --no-fund --no-package-lock"
    return Project(
        manager,
        (*_SCRIPT_FILES, "package.json"),
        install,
        verify,
        f"{install}{{section}} {{name}}@{{version}}",
        locked_setup="npm ci" if locked else None,
        relock=f"{install} --package-lock-only" if locked else None,
        reproduce=reproduce,
        toolchain=(node,),
        dependencies=dependencies | _npm_members_flags(root, manifest.get("workspaces", ()), dependencies),
    )


def _node_checks(manager: str, scripts: Collection[str], *, is_workspace: bool) -> tuple[str, ...]:
    """List the commands that check a project. If the root of a workspace has no tests, its members' are run."""
    checks = [f"{manager} run {name}" for name in ("typecheck", "type-check", "build") if name in scripts]
    if is_workspace and "test" not in scripts:
        checks.append("pnpm --recursive test" if manager == "pnpm" else "npm test --workspaces --if-present")
    elif "test" in scripts or not checks:
        checks.append(f"{manager} test")
    return tuple(checks)


def _npm_members_flags(root: Path, workspaces: Any, at_root: Collection[str]) -> dict[str, str]:
    """Give the flags with which `npm install` raises a dependency in every member that names it.

    Without them npm adds the new version to the root, and the members pass their tests with the old version.
    """
    patterns = workspaces.get("packages", ()) if isinstance(workspaces, dict) else workspaces
    members = {file for pattern in patterns for file in root.glob(f"{pattern}/package.json")}
    flags: dict[str, str] = {}
    for file in sorted(members):
        directory = file.parent.relative_to(root)
        if "node_modules" in directory.parts:
            continue
        for name in read_versions(file.name, file.read_bytes()):
            flags.setdefault(name, " --include-workspace-root" if name in at_root else "")
            flags[name] += f" --workspace {shlex.quote(directory.as_posix())}"
    return flags


def _cargo(root: Path, text: str) -> Project:
    manifest = tomllib.loads(text)
    sections = {"build-dependencies": " --build", "dev-dependencies": " --dev", "dependencies": ""}
    pinned = any((root / name).is_file() for name in ("rust-toolchain.toml", "rust-toolchain"))
    return Project(
        "cargo",
        ("*.rs", "Cargo.toml"),
        "cargo fetch",
        ("cargo test --workspace --no-fail-fast",),
        "cargo add{section} {name}@{version}",
        reproduce="""sh -c 'cargo test --test "$(basename "$1" .rs)"' sh {files}""",
        toolchain=("- run: rustup toolchain install" if pinned else "- run: rustup default stable",),
        dependencies={name: flag for section, flag in sections.items() for name in manifest.get(section, {})},
        has_unread_manifests="workspace" in manifest or "target" in manifest,
    )


def _go(_: Path, text: str) -> Project:
    return Project(
        "Go",
        ("*.go", "go.mod"),
        "go mod download",
        # Without -v, Go names packages and not tests, so a lost test could not be noticed.
        ("go test -v ./...",),
        "go get {name}@v{version}",
        reproduce="""sh -c 'go test "./$(dirname "$1")"' sh {files}""",
        toolchain=(_SETUP_GO,),
        dependencies=dict.fromkeys(read_versions("go.mod", text.encode()), ""),
    )


def _maven(root: Path, text: str) -> Project:
    mvn = "./mvnw -B -ntp" if (root / "mvnw").is_file() else "mvn -B -ntp"
    releases = re.findall(r"<(?:maven\.compiler\.(?:release|target)|java\.version|release)>(\d+)<", text)
    return Project(
        "Maven",
        ("*.java", "*.kt", "pom.xml", "**/src/*/resources/"),
        # Modules that depend on one another cannot be resolved before they are built.
        f"{mvn} -q --fail-never dependency:go-offline",
        (f"{mvn} test",),
        f"{mvn} versions:use-dep-version -Dincludes={{name}} -DdepVersion={{version}} -DforceVersion "
        "-DprocessProperties -DgenerateBackupPoms=false",
        reproduce=f"""sh -c '{mvn} -o test -Dtest="$(basename "$1" .java)"' sh {{files}}""",
        toolchain=(_SETUP_JAVA.format(version=max([17, *map(int, releases)])),),
        dependencies=dict.fromkeys(read_versions("pom.xml", text.encode()), ""),
        has_unread_manifests="<module>" in text,
    )


_MANIFESTS: dict[str, Callable[[Path, str], Project | None]] = {
    "pyproject.toml": _uv,
    "package.json": _node,
    "Cargo.toml": _cargo,
    "go.mod": _go,
    "pom.xml": _maven,
}
