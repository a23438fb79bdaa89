"""Runs checks without the edits, for comparison."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.edit.check import Check
from split_merge.edit.commands import CommandResult, Commands
from split_merge.edit.commits import context_at
from split_merge.edit.tree import Tree
from split_merge.git.selection import read_blobs
from split_merge.model.errors import RunnerError
from split_merge.model.events import Notice
from split_merge.model.files import Source

# In an upgrade the failure is expected, so the warning is short. A broken command says why at the start of its output,
# and a test runner prints its totals at the end.
_FIRST_LINES = 5
_LAST_LINES = 10


class Baseline:
    """Runs checks on the commit that `before` left, and on the head. Each result is kept."""

    def __init__(self, context: RunContext, tracked: Collection[str], selected: Collection[str]) -> None:
        self._log, self._secrets = context.log, context.secrets
        self.tracked = tracked
        self.head_context = context
        self._on_before_commit = self._on_head = Commands(context, tracked, selected)
        if context.before and context.repo.original:
            self.head_context = context_at(context, context.repo.original)
            self._on_head = Commands(self.head_context, tracked, selected)
        self._results: dict[tuple[Commands, Check, tuple[str, ...]], CommandResult] = {}
        self.unedited_result: CommandResult | None = None
        """The result of `run_unedited`, once that has been called."""

    async def run_unedited(self, check: Check, tree: Tree) -> None:
        """Run a check without any subagent's edit, so that a command which cannot work shows before anything is paid.

        Only the first call does anything. `tree` says in which packages the check runs.
        """
        if self.unedited_result:
            return
        self._log.emit(Notice(f"Running {check.name} before any edit."))
        commands = self._on_before_commit
        self.unedited_result = await self._run(commands, check, commands.packages_for(check, tree))
        if failure := self.unedited_result.failure:
            await commands.raise_if_program_is_missing(failure, Tree())
            warning = f"`{check.name}` fails before any edit, so the run is red unless the edits fix that."
            excerpt = replace(failure, output=_first_and_last_lines(self._secrets.redact(failure.output))).message(1500)
            self._log.emit(Notice(self._log.clean(f"{warning} {excerpt}"), warning=True))

    async def output_at_head(self, check: Check, packages: tuple[str, ...]) -> str:
        """Return what a check prints on the head, or an empty string if the check cannot run there."""
        key = self._on_head, check, packages
        if key not in self._results:
            self._log.emit(Notice(f"Running {check.name} without the patch, to compare the tests."))
        try:
            return (await self._run(self._on_head, check, packages)).output
        except RunnerError as error:
            if error.kind not in ("setup_failed", "bad_command"):
                raise
            return self._results.setdefault(key, CommandResult()).output

    async def _run(self, commands: Commands, check: Check, packages: tuple[str, ...]) -> CommandResult:
        key = commands, check, packages
        if key not in self._results:
            self._results[key] = await commands.run_all(check, check.commands, Tree(packages=packages), ())
        return self._results[key]


async def run_on_commit(
    context: RunContext, check: Check, commit: str | None = None, paths: Sequence[str] = ()
) -> CommandResult:
    """Run a check's commands once more, on the run's commit or on another. `paths` are what `{files}` stands for."""
    if commit:
        context = context_at(context, commit)
    tracked = await context.repo.store.entries(context.repo.commit)
    files = await read_blobs(context.repo, [path for path in paths if path in tracked])
    sources = {path: Source(path, blob) for path, blob in files.items()}
    tree = Tree(files, files, sources=sources)
    return await Commands(context, tracked, ()).run_all(check, check.commands, tree, tree.paths)


def _first_and_last_lines(output: str) -> str:
    lines = output.strip().split("\n")
    if len(lines) > _FIRST_LINES + _LAST_LINES:
        lines = [*lines[:_FIRST_LINES], "[...]", *lines[-_LAST_LINES:]]
    return "\n".join(lines)
