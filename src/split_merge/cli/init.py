"""`split-merge init`."""

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import yaml

from split_merge.cli.init_files import DEFAULT_NAME, TaskLocation, create_all, find_existing
from split_merge.cli.init_steps import github_steps, local_steps
from split_merge.drivers.api.endpoint import key_variable
from split_merge.git.checkout import Checkout
from split_merge.model.errors import SplitMergeError
from split_merge.model.spelling import did_you_mean
from split_merge.model.task import Task
from split_merge.recipes import RECIPES, Recipe
from split_merge.recipes.blanks import Dependency
from split_merge.recipes.projects import UNKNOWN, find_projects
from split_merge.recipes.workflow import SHARED, workflows
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import read_keys


class _WorkflowChoices(NamedTuple):
    """The arguments of `init` that decide what a task's workflow says."""

    recipe: Recipe
    forks: bool
    merge_queue: bool


def _complete_recipe(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in RECIPES if name.startswith(start)]


@click.command()
@click.argument("recipe", required=False, shell_complete=_complete_recipe)
@click.argument("dependency", required=False, metavar="[NAME@VERSION]")
@click.option(
    "--name",
    default=DEFAULT_NAME,
    metavar="TASK",
    help="Add a further task, as .github/split-merge/TASK.yml with a workflow of its own.",
)
@click.option("--driver", type=click.Choice(["claude", "api"]), help="How subagents run. [default: the recipe's]")
@click.option("--model", help="The model, or several with commas. `provider:name` implies --driver api.")
@click.option("--forks", is_flag=True, help="Also serve pull requests from forks, where that can be done safely.")
@click.option("--merge-queue", is_flag=True, help="Also run in the merge queue.")
@click.pass_obj
def init(
    environ: Mapping[str, str],
    recipe: str | None,
    dependency: str | None,
    name: str,
    driver: str | None,
    model: str | None,
    *,
    forks: bool,
    merge_queue: bool,
) -> None:
    """Write a task file and a least-privilege workflow from RECIPE. With no arguments, list the recipes.

    `init upgrade` takes the dependency, such as pydantic@2. A review also gets the workflows that serve replies and
    commands in comments. It writes all or nothing, and never overwrites anything that you wrote.

    For a task that you already have, give only --forks or --merge-queue. That rewrites its workflow.
    """
    if recipe is None and not (forks or merge_queue):
        click.echo(_menu())
        return
    if recipe is not None and recipe not in RECIPES:
        raise SplitMergeError(f"{recipe!r} is not a recipe. {did_you_mean(recipe, RECIPES)}")
    if dependency and recipe != "upgrade":
        raise SplitMergeError(f"Only `init upgrade` takes a dependency. Remove {dependency!r}.")
    # The name becomes part of a path, so it is validated first, as a task's name.
    models = build_task(None, {"name": name, "prompt": "Any.", "model": model or ""}).models
    options = Options(environ)
    location = until_interrupted(lambda: _locate(name, options))

    task_file = find_existing(location.task_file)
    if task_file and (forks or merge_queue) and not (driver or model):
        task = _parse_task(task_file.read_bytes(), location.show(task_file))
        chosen, files = _rewrite_workflows(location, task, recipe, forks=forks, merge_queue=merge_queue)
        steps = []
    elif recipe:
        chosen = _fit_to_repository(RECIPES[recipe], location, dependency)
        chosen, text = _with_model(chosen, driver, models)
        task = _parse_task(text.encode(), recipe)
        files = {location.task_file: text, **location.workflows(chosen, task, forks=forks, merge_queue=merge_queue)}
        _refuse_existing(list(files), location, recipe)
        create_all(files)
        shown_task_file = os.path.relpath(location.task_file, options.directory)
        steps = list(local_steps(chosen, task, shown_task_file, named=name != DEFAULT_NAME))
    else:
        raise SplitMergeError("There is no task yet. Name a recipe too, as in `split-merge init review --forks`.")
    steps += github_steps(chosen, task, location, forks=forks)

    for file in files:
        click.echo(f"Wrote {os.path.relpath(file, options.directory)}")
    click.echo("\nNext:")
    for number, step in enumerate(steps, 1):
        click.echo(f"  {number}. {step}")


async def _locate(name: str, options: Options) -> TaskLocation:
    checkout = await Checkout.find(options.directory, options.environment)
    location = TaskLocation(checkout.root, name, await checkout.git.records("ls-files", "-zco", "--exclude-standard"))
    if location.title in SHARED:
        raise SplitMergeError(f"{location.title}.yml is kept for commands in comments. Give another --name.")
    return location


def _parse_task(content: bytes, file: str) -> Task:
    return build_task(read_keys(content, file), {})


def _fit_to_repository(recipe: Recipe, location: TaskLocation, dependency: str | None) -> Recipe:
    """Fill in a recipe's commands for the projects in the repository."""
    if not (recipe.builds_project or recipe.name == "review"):
        return recipe
    projects = find_projects(location.root, location.tracked) or (UNKNOWN,)
    if dependency is None:
        return recipe.fitted_to(projects[:1] if recipe.migration else projects)
    parsed = Dependency.parse(dependency)
    return recipe.fitted_to((parsed.owner(projects),), parsed)


def _with_model(recipe: Recipe, driver: str | None, models: tuple[str, ...]) -> tuple[Recipe, str]:
    """Apply --driver and --model. Returns the recipe with the secrets that they need, and the text of its task file."""
    if not (driver or models):
        return recipe, recipe.task
    if "ANTHROPIC_API_KEY" not in recipe.secrets:
        raise SplitMergeError(
            f"The recipe {recipe.name} runs a program of its own, so it takes no --driver or --model."
        )
    if not driver and any(":" in model for model in models):
        driver = "api"
    text = recipe.task
    if models:
        # The recipe's own `model` goes, with the comment above it.
        text = re.sub(r"(?m)^(#.*\n)*model:.*\n", "", text)
    if driver:
        text += f"driver: {json.dumps(driver)}\n"
    if models:
        text += f"model: {json.dumps(models[0] if len(models) == 1 else models)}\n"
    return _with_secrets(recipe, driver, models), text


def _with_secrets(recipe: Recipe, driver: str | None, models: tuple[str, ...]) -> Recipe:
    """Give a recipe the secrets that hold the keys of these models."""
    if driver != "api" or not models:
        return recipe
    return replace(recipe, secrets=tuple(dict.fromkeys(map(key_variable, models))))


def _refuse_existing(files: Sequence[Path], location: TaskLocation, recipe: str) -> None:
    for file in files:
        if existing := find_existing(file):
            cure = f"To add a second task: split-merge init {recipe} --name {recipe}"
            if location.config:
                cure = "Give another --name."
            if not find_existing(location.task_file):
                cure = f"To replace it, delete it and run this again. {cure}"
            raise SplitMergeError(f"{location.show(existing)} exists, so nothing was written. {cure}")


def _rewrite_workflows(
    location: TaskLocation, task: Task, recipe: str | None, *, forks: bool, merge_queue: bool
) -> tuple[Recipe, dict[Path, str]]:
    """Give an existing task the workflows for these flags. Returns the task's recipe, and the files written.

    The task's workflow is replaced only if it is exactly as `init` wrote it.
    """
    if recipe and _parse_task(RECIPES[recipe].task.encode(), recipe).kind != task.kind:
        _refuse_existing([location.task_file], location, recipe)
    names = [recipe] if recipe else list(RECIPES)
    candidates = [
        _with_secrets(_fit_to_repository(RECIPES[name], location, None), task.driver, task.models) for name in names
    ]
    file = location.workflow_file(location.title)
    old_workflow = find_existing(file)
    if old_workflow:
        old = _recognise(old_workflow, location, task, candidates)
    elif recipe or task.kind == "review":
        old = _WorkflowChoices(candidates[0], forks=False, merge_queue=False)
    else:
        raise SplitMergeError(f"{location.show(file)} does not exist. Name the recipe that the task came from too.")

    files = location.workflows(old.recipe, task, forks=forks or old.forks, merge_queue=merge_queue or old.merge_queue)
    written = {path: text for path, text in files.items() if not find_existing(path)}
    create_all(written)
    if old_workflow:
        old_workflow.write_text(files[file], encoding="utf-8")
        written = {old_workflow: files[file], **written}
    return old.recipe, written


def _recognise(file: Path, location: TaskLocation, task: Task, recipes: Sequence[Recipe]) -> _WorkflowChoices:
    """Find the arguments with which `init` wrote a workflow, by trying them all. Raises if none gives that workflow."""
    with contextlib.suppress(yaml.YAMLError):
        content = yaml.load(file.read_bytes(), yaml.BaseLoader)
        for recipe, forks, merge_queue in product(recipes, (False, True), (False, True)):
            with contextlib.suppress(SplitMergeError):
                texts = workflows(recipe, task, location.title, location.config, forks=forks, merge_queue=merge_queue)
                if yaml.load(texts[location.title], yaml.BaseLoader) == content:
                    return _WorkflowChoices(recipe, forks, merge_queue)
    raise SplitMergeError(
        f"{location.show(file)} has edits of your own, so nothing was written. Move it away, run this again, and then "
        "make your edits in the new file. Your task file is kept."
    )


def _menu() -> str:
    width = max(map(len, RECIPES))
    rows = (f"  {recipe.name:{width}}  {recipe.summary}" for recipe in RECIPES.values())
    return "\n".join(["Recipes:", *rows, "", "Write one with: split-merge init RECIPE"])
