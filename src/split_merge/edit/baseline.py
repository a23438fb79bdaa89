"""Runs checks without the edits, for comparison."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.edit.check import Check
from split_merge.edit.commands import Commands, Ran
from split_merge.edit.tree import Tree
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.files import Source


class Baseline:
    """Runs checks on the commit that `before` left, and on the head. Each answer is kept."""

    def __init__(self, context: RunContext, tracked: Collection[str], selected: Collection[str]) -> None:
        self._log = context.log
        self.tracked = tracked
        self.head = _at(context, context.repo.original) if context.before and context.repo.original else context
        """The context of a run on the head."""
        self._start = Commands(context, tracked, selected)
        self._head = self._start if self.head is context else Commands(self.head, tracked, selected)
        self._answers: dict[tuple[Commands, Check, tuple[str, ...]], Ran] = {}
        self.first: Ran | None = None
        """How `try_first` went."""

    async def try_first(self, check: Check, tree: Tree) -> None:
        """Run a check before anything is paid for, so that a command which cannot work shows at once."""
        if self.first:
            return
        self._log.emit(Notice(f"Running {check.name} before any edit."))
        self.first = await self._run(self._start, check, self._start.packages_for(check, tree))
        if failure := self.first.failure:
            await self._start.refuse_missing_program(failure, Tree({}, {}))
            told = f"`{check.name}` fails before any edit, so the run is red unless the edits mend that."
            self._log.emit(Notice(self._log.clean(f"{told} {failure.message(1000)}"), warning=True))

    async def output_at_head(self, check: Check, packages: tuple[str, ...]) -> str:
        """Return what a check prints on the head. That is nothing if the check cannot run there."""
        if (self._head, check, packages) not in self._answers:
            self._log.emit(Notice(f"Running {check.name} without the patch, to compare the tests."))
        try:
            return (await self._run(self._head, check, packages)).output
        except RunnerError as error:
            if error.kind not in ("setup_failed", "bad_command"):
                raise
            return self._answers.setdefault((self._head, check, packages), Ran()).output

    async def _run(self, commands: Commands, check: Check, packages: tuple[str, ...]) -> Ran:
        question = commands, check, packages
        if question not in self._answers:
            self._answers[question] = await commands.run_all(check, check.commands, Tree({}, {}, packages=packages), ())
        return self._answers[question]


async def run_on_commit(context: RunContext, check: Check, commit: str | None = None, paths: Sequence[str] = ()) -> Ran:
    """Run a check's commands once more, on the run's commit or on another. `paths` are what `{files}` stands for."""
    if commit:
        context = _at(context, commit)
    tracked = await context.repo.store.entries(context.repo.commit)
    files = await read_blobs(context.repo, [path for path in paths if path in tracked])
    sources = {path: Source(path, blob) for path, blob in files.items()}
    tree = Tree(files, files, sources=sources)
    return await Commands(context, tracked, ()).run_all(check, check.commands, tree, tree.paths)


def _at(context: RunContext, commit: str) -> RunContext:
    repo = replace(context.repo, commit=commit, original=None)
    return replace(context, repo=repo, workspaces=context.workspaces.of(repo), before={}, lead={})
