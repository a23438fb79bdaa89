"""Where `split-merge init` puts a task's files, and how it creates them without overwriting anything."""

import contextlib
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from split_merge.model.task import Task
from split_merge.recipes import Recipe
from split_merge.recipes.workflow import SHARED, workflows
from split_merge.task.task_file import DEFAULT_FILES, named_task_file

DEFAULT_NAME = "split-merge"


@dataclass(frozen=True)
class TaskLocation:
    """A repository, and the paths in it that belong to the task with this name."""

    root: Path
    name: str
    tracked: list[str]
    """The files of the repository that git does not ignore."""

    @property
    def config(self) -> str | None:
        """The task file for the workflow's `config`. The default task needs none."""
        return None if self.name == DEFAULT_NAME else named_task_file(self.name)

    @property
    def title(self) -> str:
        """The name of the task's workflow, which is also the stem of its file."""
        return self.name if self.name == DEFAULT_NAME else f"split-merge-{self.name}"

    @property
    def task_file(self) -> Path:
        return self.root / (self.config or DEFAULT_FILES[0])

    def workflow_file(self, stem: str) -> Path:
        return self.root / f".github/workflows/{stem}.yml"

    def show(self, file: Path) -> str:
        return str(file.relative_to(self.root))

    def workflows(self, recipe: Recipe, task: Task, *, forks: bool, merge_queue: bool) -> dict[Path, str]:
        """Return the text of each workflow that the task needs, except the shared workflows that already exist."""
        texts = workflows(recipe, task, self.title, self.config, forks=forks, merge_queue=merge_queue)
        files = {self.workflow_file(stem): text for stem, text in texts.items()}
        return {file: text for file, text in files.items() if not (file.stem in SHARED and find_existing(file))}


def find_existing(file: Path) -> Path | None:
    """Return the file if it exists, with the suffix .yml or .yaml."""
    for suffix in (".yml", ".yaml"):
        if os.path.lexists(file.with_suffix(suffix)):
            return file.with_suffix(suffix)
    return None


def create_all(files: Mapping[Path, str]) -> None:
    """Create all of the files, or else none of them."""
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
        # Unlike a rename, a link refuses to replace a file that appeared meanwhile. Some file systems have no links.
        try:
            path.hardlink_to(draft)
        except OSError:
            if os.path.lexists(path):
                raise
            draft.rename(path)
