"""The lines of a recipe that depend on the project, and on the dependency that is to be upgraded."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Self

from split_merge.model.errors import SplitMergeError
from split_merge.model.spelling import did_you_mean
from split_merge.recipes.projects import Project
from split_merge.repair.dependencies import go_module, python_name

# No registry allows such a name, so a task that still has it cannot install a stranger's package.
NAME, VERSION = "<name>", "<version>"


@dataclass(frozen=True)
class Dependency:
    name: str
    version: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(r"(@?\w[\w./:~-]*)@v?(\d[\w.+-]*)", text)):
            raise SplitMergeError(f"{text!r} is not NAME@VERSION. Write it like pydantic@2 or @scope/name@4.1.0.")
        return cls(found[1], found[2])

    def section_in(self, project: Project) -> str | None:
        """Give the flags for the manifest's section that names the dependency, or None if none does."""
        for spelling in (self.name, python_name(self.name), go_module(self.name)):
            if spelling in project.dependencies:
                return project.dependencies[spelling]
        return None

    def owner(self, projects: Sequence[Project]) -> Project:
        """Choose the project whose manifest names the dependency. A misspelt name could be anyone's package."""
        for project in projects:
            if self.section_in(project) is not None:
                return project
        possible = [project for project in projects if project.has_unread_manifests]
        if len(possible) == 1:
            return possible[0]
        known = [name for project in projects for name in project.dependencies]
        hint = did_you_mean(self.name, known) if known else "Add it first."
        raise SplitMergeError(f"No manifest at the root gives a version of {self.name}. {hint}")


def fill_blanks(projects: Sequence[Project], dependency: Dependency | None) -> dict[str, str]:
    """Write the text for each `$name` in the recipes."""
    dependency = dependency or Dependency(NAME, VERSION)
    patterns = [pattern for project in projects for pattern in project.include]
    setup = _commands("setup", [project.setup for project in projects])
    verify = _commands("verify", [command for project in projects for command in project.verify])
    reproduce = _commands("reproduce", [projects[0].reproduce or "./run-tests {files}"])
    return {
        "include": f"include: {json.dumps(patterns)}" if patterns else "# include: [src/, tests/]",
        "setup": setup,
        "locked_setup": _locked_setup(projects),
        "verify": verify,
        "proving": indent(f"{setup}\n{reproduce}\n{verify}", "# "),
        "dependency": f"{dependency.name} {dependency.version}",
        "before": _commands("before", [_raise_version(projects[0], dependency)]),
        "contains": f"contains: '{_mention(projects[0], dependency.name)}'",
    }


def _locked_setup(projects: Sequence[Project]) -> str:
    lines = [_commands("setup", [project.locked_setup or project.setup for project in projects])]
    if relocks := [project.relock for project in projects if project.relock]:
        lines += ["# If a repair adds a package, this brings the lock file up to date.", _commands("fix", relocks)]
    return "\n".join(lines)


def _raise_version(project: Project, dependency: Dependency) -> str:
    major = re.match(r"\d+", dependency.version)
    command = project.raise_version.format(
        name=dependency.name,
        version=dependency.version,
        next_major=int(major[0]) + 1 if major else "<next major version>",
        section=dependency.section_in(project) or "",
    )
    # A word that starts with the blank `<name>` needs quotes, or the task would be refused as a shell's redirection.
    return re.sub(r"(?<!\S)<\S+", r"'\g<0>'", command)


def _mention(project: Project, name: str) -> str:
    """Write an expression for the way in which source files are likely to name a dependency."""
    if project.name == "Maven":
        name = name.partition(":")[0]
    elif project.name == "Go":
        name = go_module(name)
    elif project.name in ("uv", "cargo"):
        return "(?i)" + re.sub(r"[-_.]", "[-_.]", name)
    return name.replace(".", r"\.")


def _commands(key: str, commands: Sequence[str]) -> str:
    if len(commands) == 1:
        return f"{key}: {commands[0]}"
    return "\n  ".join([f"{key}: |", *commands])
