"""`split-merge init`."""

import contextlib
import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import click

from split_merge.drivers.api.endpoint import key_variable
from split_merge.git.checkout import Checkout
from split_merge.model.errors import SplitMergeError
from split_merge.model.spelling import did_you_mean
from split_merge.model.task import Task
from split_merge.recipes import RECIPES, Recipe
from split_merge.recipes.workflow import DISMISS_NAME, workflows
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted
from split_merge.task.task_file import DEFAULT_FILES, build_task
from split_merge.task.yaml_file import read_keys

_FIRST = "split-merge"


@click.command()
@click.argument(
    "recipe", required=False, shell_complete=lambda _, __, start: [r for r in RECIPES if r.startswith(start)]
)
@click.option(
    "--name",
    default=_FIRST,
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
    name: str,
    driver: str | None,
    model: str | None,
    *,
    forks: bool,
    merge_queue: bool,
) -> None:
    """Write a task file and a least-privilege workflow from RECIPE. Without one, list the recipes.

    A review also gets the workflow that serves `/split-merge dismiss`. It writes all or nothing, and never overwrites.
    """
    if recipe is None:
        click.echo(_menu())
        return
    if recipe not in RECIPES:
        raise SplitMergeError(f"{recipe!r} is not a recipe. {did_you_mean(recipe, RECIPES)}")
    # The name becomes part of a path, so the task's rule for names has to hold first.
    given = build_task(None, {"name": name, "prompt": recipe, "model": model or ""})
    options = Options(environ)
    root = until_interrupted(lambda: Checkout.find(options.directory, options.environment)).root

    chosen, text = _with_model(RECIPES[recipe], driver, given.models)
    config, title = (None, name) if name == _FIRST else (f".github/split-merge/{name}.yml", f"split-merge-{name}")
    if title == DISMISS_NAME:
        raise SplitMergeError(f"{title}.yml is kept for `/split-merge dismiss`. Give another --name.")
    task = build_task(read_keys(text.encode(), recipe), {})
    files = {root / (config or DEFAULT_FILES[0]): text}
    for stem, workflow in workflows(chosen, task, title, config, forks=forks, merge_queue=merge_queue).items():
        file = root / f".github/workflows/{stem}.yml"
        if stem != DISMISS_NAME or not _existing(file):
            files[file] = workflow
    for file in files:
        if path := _existing(file):
            cure = (
                "Give another --name." if config else f"To add a second task: split-merge init {recipe} --name {recipe}"
            )
            raise SplitMergeError(f"{path.relative_to(root)} exists, so nothing was written. {cure}")
    _create_all(files)

    task_path, *others = (os.path.relpath(file, options.directory) for file in files)
    click.echo("".join(f"Wrote {path}\n" for path in (task_path, *others)) + "\nNext:")
    flag = f" --config {shlex.quote(task_path)}" if config else ""
    for number, step in enumerate(_next_steps(chosen, task, task_path, flag, title, forks=forks), 1):
        click.echo(f"  {number}. {step}")


def _existing(file: Path) -> Path | None:
    return next(filter(os.path.lexists, map(file.with_suffix, (".yml", ".yaml"))), None)


def _with_model(recipe: Recipe, driver: str | None, models: tuple[str, ...]) -> tuple[Recipe, str]:
    """The recipe with the keys that its models need, and the text of its task."""
    if not (driver or models):
        return recipe, recipe.task
    if "ANTHROPIC_API_KEY" not in recipe.secrets:
        raise SplitMergeError(
            f"The recipe {recipe.name} runs a program of its own, so it takes no --driver or --model."
        )
    driver = driver or ("api" if ":" in "".join(models) else None)
    model = models[0] if len(models) == 1 else models
    lines = [f"{key}: {json.dumps(value)}\n" for key, value in (("driver", driver), ("model", model)) if value]
    secrets = dict.fromkeys(map(key_variable, models)) if models and driver == "api" else recipe.secrets
    kept = re.sub(r"(?m)^(#.*\n)*model:.*\n", "", recipe.task) if models else recipe.task
    return replace(recipe, secrets=tuple(secrets)), kept + "".join(lines)


def _menu() -> str:
    width = max(map(len, RECIPES))
    rows = (f"  {recipe.name:{width}}  {recipe.summary}" for recipe in RECIPES.values())
    return "\n".join(["Recipes:", *rows, "", "Write one with: split-merge init RECIPE"])


def _next_steps(recipe: Recipe, task: Task, task_file: str, flag: str, workflow: str, *, forks: bool) -> Iterator[str]:
    yield f"In {task_file}, {recipe.adapt}."
    yield f"Check that everything is in place: split-merge doctor{flag}"
    if task.before:  # It changes the whole tree, which a sample would leave half repaired.
        yield f"See the work and its rough cost, which leaves your checkout as it is: split-merge plan{flag} --all"
    else:
        yield f"Try it on three files, which leaves your checkout as it is: split-merge run{flag} --all --sample 3"
    for secret in recipe.secrets:
        yield f"Give the workflow its key: gh secret set {secret}"
    if recipe.migration:
        yield "In the repository's settings, allow GitHub Actions to create and approve pull requests."
        yield f"Merge these files, and start it: gh workflow run {workflow}.yml"
    elif forks and recipe.secrets:
        yield "Set `budget` to what a stranger may spend with each push, and give the key a spending limit."
        yield "In a public repository, allow pull_request_target in the settings' Actions policies."
        yield "Merge these files. The workflow runs only from the default branch."
    else:
        yield "Commit these files and open a pull request."


def _create_all(files: Mapping[Path, str]) -> None:
    with contextlib.ExitStack() as undo:
        for path, text in files.items():
            for directory in reversed(path.parents):
                if not directory.exists():
                    directory.mkdir()
                    undo.callback(directory.rmdir)
            _create(path, text)
            undo.callback(path.unlink)
        undo.pop_all()


def _create(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as beside:
        draft = Path(beside, path.name)
        draft.write_text(text, encoding="utf-8")
        # Unlike a rename, a link refuses to replace a file that appeared meanwhile. Not every file system has them.
        try:
            path.hardlink_to(draft)
        except OSError:
            if os.path.lexists(path):
                raise
            draft.rename(path)
