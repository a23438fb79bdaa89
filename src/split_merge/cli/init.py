"""`split-merge init`."""

import contextlib
import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import click
import yaml

from split_merge.drivers.api.endpoint import key_variable
from split_merge.git.checkout import Checkout
from split_merge.model.errors import SplitMergeError
from split_merge.model.spelling import did_you_mean
from split_merge.model.task import Task
from split_merge.recipes import RECIPES, Recipe, bots
from split_merge.recipes.blanks import NAME, VERSION, Dependency
from split_merge.recipes.projects import UNKNOWN, find_projects
from split_merge.recipes.workflow import SHARED, workflows
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted
from split_merge.task.task_file import DEFAULT_FILES, build_task
from split_merge.task.yaml_file import read_keys

_FIRST = "split-merge"


@click.command()
@click.argument(
    "recipe", required=False, shell_complete=lambda _, __, start: [r for r in RECIPES if r.startswith(start)]
)
@click.argument("dependency", required=False, metavar="[NAME@VERSION]")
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
    dependency: str | None,
    name: str,
    driver: str | None,
    model: str | None,
    *,
    forks: bool,
    merge_queue: bool,
) -> None:
    """Write a task file and a least-privilege workflow from RECIPE. Without one, list the recipes.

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
    # The name becomes part of a path, so the task's rule for names has to hold first.
    given = build_task(None, {"name": name, "prompt": "Any.", "model": model or ""})
    options = Options(environ)
    checkout = until_interrupted(lambda: Checkout.find(options.directory, options.environment))
    place = _Place(
        checkout.root, name, until_interrupted(lambda: checkout.git.records("ls-files", "-zco", "--exclude-standard"))
    )
    if place.title in SHARED:
        raise SplitMergeError(f"{place.title}.yml is kept for commands in comments. Give another --name.")

    if (forks or merge_queue) and not (driver or model) and (there := _existing(place.task_file)):
        task = build_task(read_keys(there.read_bytes(), place.show(there)), {})
        chosen, files = _rewrite_workflows(place, task, recipe, forks=forks, merge_queue=merge_queue)
        steps = list(_steps_on_github(chosen, task, place, forks=forks))
    elif recipe is None:
        raise SplitMergeError("There is no task yet. Name a recipe too, as in `split-merge init review --forks`.")
    else:
        chosen, text = _with_model(_fitted(RECIPES[recipe], place, dependency), driver, given.models)
        task_file, task = place.task_file, build_task(read_keys(text.encode(), recipe), {})
        files = {task_file: text, **place.workflows(chosen, task, forks=forks, merge_queue=merge_queue)}
        _refuse_existing(files, place, recipe)
        _create_all(files)
        steps = list(_steps_here(chosen, task, os.path.relpath(task_file, options.directory), named=name != _FIRST))
        steps += _steps_on_github(chosen, task, place, forks=forks)

    for file in files:
        click.echo(f"Wrote {os.path.relpath(file, options.directory)}")
    click.echo("\nNext:")
    for number, step in enumerate(steps, 1):
        click.echo(f"  {number}. {step}")


@dataclass(frozen=True)
class _Place:
    """The repository, and where in it the files of the task with this name go."""

    root: Path
    name: str
    tracked: list[str]

    @property
    def config(self) -> str | None:
        return None if self.name == _FIRST else f".github/split-merge/{self.name}.yml"

    @property
    def title(self) -> str:
        return self.name if self.name == _FIRST else f"split-merge-{self.name}"

    @property
    def task_file(self) -> Path:
        return self.root / (self.config or DEFAULT_FILES[0])

    def workflow_file(self, stem: str) -> Path:
        return self.root / f".github/workflows/{stem}.yml"

    def show(self, file: Path) -> str:
        return str(file.relative_to(self.root))

    def workflows(self, recipe: Recipe, task: Task, *, forks: bool, merge_queue: bool) -> dict[Path, str]:
        """The task's workflows, less the shared ones that another task has brought."""
        texts = workflows(recipe, task, self.title, self.config, forks=forks, merge_queue=merge_queue)
        files = {self.workflow_file(stem): text for stem, text in texts.items()}
        return {file: text for file, text in files.items() if not (file.stem in SHARED and _existing(file))}


def _fitted(recipe: Recipe, place: _Place, wanted: str | None) -> Recipe:
    """Fill in the recipe for the projects in the repository."""
    if not (recipe.builds_project or recipe.name == "review"):
        return recipe
    projects = find_projects(place.root, place.tracked) or (UNKNOWN,)
    if wanted is None:
        return recipe.fitted_to(projects[:1] if recipe.migration else projects)
    dependency = Dependency.parse(wanted)
    return recipe.fitted_to((dependency.owner(projects),), dependency)


def _refuse_existing(files: Mapping[Path, str], place: _Place, recipe: str) -> None:
    for file in files:
        if path := _existing(file):
            second = f"To add a second task: split-merge init {recipe} --name {recipe}"
            cure = "Give another --name." if place.config else second
            raise SplitMergeError(f"{place.show(path)} exists, so nothing was written. {cure}")


def _rewrite_workflows(
    place: _Place, task: Task, recipe: str | None, *, forks: bool, merge_queue: bool
) -> tuple[Recipe, dict[Path, str]]:
    """Give an existing task the workflows for these flags. Its workflow is replaced only if `init` wrote all of it."""
    file = place.workflow_file(place.title)
    named = [RECIPES[recipe]] if recipe else RECIPES.values()
    if recipe and build_task(read_keys(RECIPES[recipe].task.encode(), recipe), {}).kind != task.kind:
        _refuse_existing({place.task_file: ""}, place, recipe)
    candidates = [_with_keys(_fitted(one, place, None), task.driver, task.models) for one in named]
    if there := _existing(file):
        chosen, had_forks, had_queue = _recognise(there, place, task, candidates)
        forks, merge_queue = forks or had_forks, merge_queue or had_queue
    elif recipe or task.kind == "review":
        chosen = candidates[0]
    else:
        raise SplitMergeError(f"{place.show(file)} does not exist. Name the recipe that the task came from too.")
    files = place.workflows(chosen, task, forks=forks, merge_queue=merge_queue)
    written = {path: text for path, text in files.items() if not _existing(path)}
    _create_all(written)
    if there:
        there.write_text(files[file], encoding="utf-8")
        written = {there: files[file], **written}
    return chosen, written


def _recognise(file: Path, place: _Place, task: Task, recipes: list[Recipe]) -> tuple[Recipe, bool, bool]:
    """Find the recipe, and the values of --forks and --merge-queue, that gave a workflow."""
    with contextlib.suppress(yaml.YAMLError):
        content = yaml.load(file.read_bytes(), yaml.BaseLoader)
        for recipe, forks, merge_queue in product(recipes, (False, True), (False, True)):
            with contextlib.suppress(SplitMergeError):
                texts = workflows(recipe, task, place.title, place.config, forks=forks, merge_queue=merge_queue)
                if yaml.load(texts[place.title], yaml.BaseLoader) == content:
                    return recipe, forks, merge_queue
    raise SplitMergeError(
        f"{place.show(file)} has edits of your own, so nothing was written. Move it away, run this again, and then "
        "make your edits in the new file. Your task file is kept."
    )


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
    kept = re.sub(r"(?m)^(#.*\n)*model:.*\n", "", recipe.task) if models else recipe.task
    return _with_keys(recipe, driver, models), kept + "".join(lines)


def _with_keys(recipe: Recipe, driver: str | None, models: tuple[str, ...]) -> Recipe:
    if driver != "api" or not models:
        return recipe
    return replace(recipe, secrets=tuple(dict.fromkeys(map(key_variable, models))))


def _menu() -> str:
    width = max(map(len, RECIPES))
    rows = (f"  {recipe.name:{width}}  {recipe.summary}" for recipe in RECIPES.values())
    return "\n".join(["Recipes:", *rows, "", "Write one with: split-merge init RECIPE"])


def _steps_here(recipe: Recipe, task: Task, task_file: str, *, named: bool) -> Iterator[str]:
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


def _steps_on_github(recipe: Recipe, task: Task, place: _Place, *, forks: bool) -> Iterator[str]:
    if recipe.migration:
        yield "In the repository's settings, allow GitHub Actions to create and approve pull requests."
        yield f"Merge these files, and start it: gh workflow run {place.title}.yml"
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
            named = f" --name {place.name}" if place.config else ""
            yield f"A fork's pull request gets no key, so it fails. If you take those: split-merge init --forks{named}"
        yield "Merge these files. A pull request is run with the task of its base branch."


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
