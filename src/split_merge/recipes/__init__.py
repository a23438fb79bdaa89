"""The starting points that `split-merge init` offers: a task file each, and what its workflow needs.

Start at `Recipe`, below. Each recipe's task is a `.yml` file in this package, whose blanks `blanks.py` fills in for the
kind of project that `projects.py` recognises. `workflow.py` writes the workflows, and `bots.py` checks Renovate's
settings.
"""

from dataclasses import dataclass, replace
from importlib.resources import files
from string import Template
from typing import Self

from split_merge.recipes.blanks import Dependency, fill_blanks
from split_merge.recipes.projects import SETUP_UV, UNKNOWN, Project

ACTION = "org/split-merge-action"
_SCHEMA = f"https://raw.githubusercontent.com/{ACTION}/v1/split-merge.schema.json"

_RUFF = "- run: pipx install ruff==0.17.8"
_MYPY = "- run: pipx install mypy==2.5.0"
_CODEX = """\
# The version is exact, and its only dependency is its own binary, so a lock file would pin nothing more.
- run: npm install --global --ignore-scripts @openai/codex@0.177.3 # zizmor: ignore[adhoc-packages]
# Codex's sandbox needs user namespaces, which Ubuntu restricts.
- run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"""


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    adapt: str
    """What the user is to change in the task file."""
    installs: tuple[str, ...] = ()
    """The workflow steps that bring the task's programs."""
    secrets: tuple[str, ...] = ("ANTHROPIC_API_KEY",)
    migration: bool = False
    """Started by hand on the whole repository, and delivered as a pull request."""
    builds_project: bool = False
    """Its commands are those of the project, so the workflow brings the project's toolchain."""
    projects: tuple[Project, ...] = (UNKNOWN,)
    dependency: Dependency | None = None

    @property
    def task(self) -> str:
        text = Template((files(__name__) / f"{self.name}.yml").read_text(encoding="utf-8"))
        filled = text.safe_substitute(fill_blanks(self.projects, self.dependency))
        return f"# yaml-language-server: $schema={_SCHEMA}\n{filled}"

    def fitted_to(self, projects: tuple[Project, ...], dependency: Dependency | None = None) -> Self:
        """The recipe with these projects' files, commands and toolchains."""
        toolchains = [step for project in projects for step in project.toolchain] if self.builds_project else []
        return replace(self, projects=projects, dependency=dependency, installs=(*self.installs, *toolchains))


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            "review",
            "Look for the bugs that a change brings.",
            "say in the prompt what matters most in your code",
        ),
        Recipe("conventions", "Hold new code to your team's conventions.", "put your own rules in the prompt"),
        Recipe(
            "type-hints",
            "Add type hints that mypy accepts.",
            "adjust `include` and mypy's flags",
            (_MYPY,),
        ),
        Recipe(
            "api-migration",
            "Move the whole repository off an old API, in a pull request.",
            "name your API in `prompt`, `contains` and `check`",
            (_RUFF,),
            migration=True,
        ),
        Recipe(
            "upgrade",
            "Move to a new version of a dependency, in a pull request.",
            "check `before`, `contains` and `verify`, and add a codemod to `before` if there is one",
            builds_project=True,
            migration=True,
        ),
        Recipe(
            "repair",
            "Repair Dependabot's and Renovate's pull requests when they break the build.",
            "check that `setup` and `verify` do what your CI does",
            builds_project=True,
        ),
        Recipe(
            "tests",
            "Write tests for changed modules.",
            "adjust `companions`, `setup` and `check`",
            (SETUP_UV,),
        ),
        Recipe(
            "security-review",
            "Review a change for security holes.",
            "say in the prompt what is worth protecting",
        ),
        Recipe(
            "rules",
            "Review a change against the rule files that you already have.",
            "name your rule files, unless `split-merge plan` shows that `auto` finds them",
        ),
        Recipe(
            "typescript",
            "Move JavaScript to TypeScript, in a pull request.",
            "adjust `include`, and add your tests to `verify`",
            migration=True,
        ),
        Recipe("codemod", "Run a codemod. Needs no key.", "put your own codemod in `command`", (_RUFF,), secrets=()),
        Recipe(
            "codex",
            "Have OpenAI's Codex CLI do the work.",
            "put your own task in `prompt` and `check`",
            (_RUFF, _CODEX),
            secrets=("CODEX_API_KEY",),
        ),
    )
}
