"""The steps that `split-merge init` tells the user to take next."""

import shlex
from collections.abc import Iterator

from split_merge.cli.init_files import TaskLocation
from split_merge.model.task import Task
from split_merge.recipes import Recipe, bots
from split_merge.recipes.blanks import NAME, VERSION
from split_merge.recipes.projects import UNKNOWN


def local_steps(recipe: Recipe, task: Task, task_file: str, *, named: bool) -> Iterator[str]:
    """Say how to adapt a new task, and how to try it on this machine. A `named` task needs --config."""
    flag = f" --config {shlex.quote(task_file)}" if named else ""
    if recipe.builds_project and recipe.projects == (UNKNOWN,):
        yield f"No uv, npm, pnpm, cargo, Go or Maven project is at the root. In {task_file}, put your own commands."
        yield "Add the steps that install your toolchain to the workflow."
    if recipe.name == "upgrade" and not recipe.dependency:
        yield f"In {task_file}, replace {NAME} and {VERSION} with your dependency's."
    yield f"In {task_file}, {recipe.adapt}."
    yield f"Check that everything is in place: split-merge doctor{flag}"
    if task.kind == "repair":
        yield f"Try it on a branch that is broken, which leaves your checkout as it is: split-merge run{flag}"
    elif task.kind == "review":
        yield f"Commit these files. Then try it on a branch that changes some code: split-merge run{flag}"
    elif task.before:  # `before` changes the whole tree, which a sample would leave half repaired.
        yield f"See the work and its rough cost, which leaves your checkout as it is: split-merge plan{flag} --all"
    else:
        yield f"Try it on three files, which leaves your checkout as it is: split-merge run{flag} --all --sample 3"
    for secret in recipe.secrets:
        yield f"Give the workflow its key: gh secret set {secret}"


def github_steps(recipe: Recipe, task: Task, location: TaskLocation, *, forks: bool) -> Iterator[str]:
    """Say what the repository on GitHub needs before the workflow can run."""
    if recipe.migration:
        yield "In the repository's settings, allow GitHub Actions to create and approve pull requests."
        yield f"Merge these files, and start it: gh workflow run {location.title}.yml"
    elif task.kind == "repair":
        for secret in recipe.secrets:
            yield f"Dependabot has secrets of its own, so store the key again: gh secret set {secret} --app dependabot"
        yield f"If you use Renovate, {bots.RENOVATE_CURE}"
        yield "Merge these files. A bot's open pull request is repaired at its next rebase."
    elif forks and recipe.secrets:
        yield "Set `budget` to what a stranger may spend with each push, and give the key a spending limit."
        yield "In a public repository, allow pull_request_target in the settings' Actions policies."
        yield "Merge these files. The workflow runs only from the default branch."
    else:
        if recipe.secrets and task.kind == "review":
            named = f" --name {location.name}" if location.config else ""
            yield f"A fork's pull request gets no key, so it fails. If you take those: split-merge init --forks{named}"
        yield "Merge these files. A pull request is run with the task of its base branch."
