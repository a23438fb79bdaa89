"""Runs one check on one tree, and decides whether a failed command counts against the edits.

A failed command usually counts. There are three exceptions: it was only given too many files at once, it names only
places outside `scope: lines`, or it is a `no-new-errors` command that prints only old errors.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.edit.baseline import Baseline
from split_merge.edit.check import Check, Failure
from split_merge.edit.commands import CommandFailure, CommandResult, Commands, failure_for_places
from split_merge.edit.find_scope import places_in_scope
from split_merge.edit.hooks import Hooks
from split_merge.edit.output.complaints import ComplaintReader
from split_merge.edit.output.incomplete import hidden_errors, stopped_early
from split_merge.edit.output.new_errors import ended_worse, find_new_errors
from split_merge.edit.output.revision import Revision
from split_merge.edit.output.totals import Comparison, compare_tests
from split_merge.edit.tree import Tree
from split_merge.model.batches import halves
from split_merge.model.errors import RunnerError
from split_merge.model.files import Source
from split_merge.process.command import FILES


class CheckRunner:
    """Runs checks on trees that lie on the commit of one context, and remembers which trees have passed."""

    def __init__(
        self,
        context: RunContext,
        tracked: Collection[str],
        selected: Collection[str],
        baseline: Baseline | None = None,
        hooks: Hooks | None = None,
    ) -> None:
        self.context, self.tracked, self.selected = context, tracked, selected
        self.commands = Commands(context, tracked, selected)
        self.baseline = baseline or Baseline(context, tracked, selected)
        self._hooks = hooks or Hooks()
        self._outputs_of_passes: dict[Hashable, str] = {}

    async def run(self, check: Check, tree: Tree) -> Failure | None:
        """Run a check, unless it has already passed on this tree."""
        key = self.commands.result_key(check, tree)
        if key in self._outputs_of_passes:
            return None
        if check.function:
            result = self._result_of_function(check, tree, await check.function(tree))
        else:
            result = await self._run_commands(check, tree)
        failure = result.failure
        if not failure and check.counts_tests:
            failure = await self._failure_if_tests_were_lost(check, tree, result.output)
        if key and not failure:
            self._outputs_of_passes[key] = result.output if check.counts_tests else ""
        return failure

    def has_passed(self, check: Check, tree: Tree) -> bool:
        return self.commands.result_key(check, tree) in self._outputs_of_passes

    def output_of_pass(self, check: Check, tree: Tree) -> str:
        """Return what a check printed when it passed on this tree. Only a check that counts tests keeps its output."""
        return self._outputs_of_passes[self.commands.result_key(check, tree)]

    async def compare_tests(self, check: Check, tree: Tree, output: str) -> Comparison:
        """Compare the test totals in a check's output with the totals that the check prints without the patch."""
        before = self._hooks.tests_before
        if before is None:
            before = await self.baseline.output_at_head(check, self.commands.packages_for(check, tree))
        return compare_tests(before, output)

    async def find(self, check: Check, sources: Mapping[str, Source]) -> dict[str, list[str]]:
        """Run `find` on unedited files, and return the places that it names, by path."""
        paths = [path for path, source in sources.items() if source.blob]
        if not paths:
            return {}
        tree = Tree(sources=sources)
        places: dict[str, list[str]] = {}
        for command in check.commands:
            failure = (await self.commands.run_all(check, [command], tree, paths)).failure
            if not failure:
                continue
            if failure.inconclusive:
                raise RunnerError("bad_command", f"`{check.name}` gave no list to work from. {failure.message()}")
            if in_scope := await self._only_places_in_scope(failure, tree):
                for place in in_scope.complaints:
                    places.setdefault(place.path, []).append(place.text)
        return places

    async def mark_if_needs_person(self, failure: CommandFailure, tree: Tree) -> CommandFailure:
        """Set `needs_person` if an early check blames only other files, such as settings, with or without the edits."""
        names_only_other_files = failure.other_complaints and not failure.complaints
        if not (failure.check.early and names_only_other_files):
            return failure
        if any(complaint.is_test_failure for complaint in failure.other_complaints):
            return failure
        old = await self.commands.rerun_unedited(failure, tree.unedited, tree.unedited.paths) if tree.edits else failure
        return replace(failure, needs_person=bool(old and old.output == failure.output))

    def _result_of_function(self, check: Check, tree: Tree, objection: str | None) -> CommandResult:
        if not objection:
            return CommandResult()
        failure = CommandFailure(check, f"`{check.name}` rejects it", objection)
        return CommandResult(self.commands.with_complaints(failure, tree))

    async def _run_commands(self, check: Check, tree: Tree) -> CommandResult:
        """Run a check's commands, and return the first failure that counts."""
        commands = [command for command in check.commands if tree.files or FILES not in command]
        if check.commands and not commands:
            return CommandResult()
        result = await self.commands.run_all(check, commands, tree, tree.paths)
        while result.failure:
            if failure := await self._caused_by_edits(result.failure, tree, tree.paths):
                return CommandResult(failure, result.output)
            commands.remove(result.failure.command)
            if not commands:
                break
            result = await self.commands.run_all(check, commands, tree, tree.paths)
        return CommandResult(await self._recheck_rejected_units(check, tree), result.output)

    async def _recheck_rejected_units(self, check: Check, tree: Tree) -> CommandFailure | None:
        """Check each unit that failed early by itself, since some tools read only the first of their files."""
        if len(tree.files) <= 1 or not any(FILES in command for command in check.commands):
            return None
        for paths in filter(None, tree.rejected_early):
            result = await self.commands.run_all(check, check.commands, tree, paths)
            if failure := await self._caused_by_edits(result.failure, tree, paths):
                return failure
        return None

    async def _failure_if_tests_were_lost(self, check: Check, tree: Tree, output: str) -> CommandFailure | None:
        if reason := self._hooks.why_tests_did_not_pass(output):
            return CommandFailure(check, f"{reason} `{check.name}` printed", output)
        if "tests" in self.context.task.allow_damage or not tree.changes:
            return None
        loss = (await self.compare_tests(check, tree, output)).loss
        if not loss:
            return None
        heading = f"{loss} If that is meant, set `allow-damage: tests`. `{check.name}` printed"
        return CommandFailure(check, heading, output)

    async def _caused_by_edits(
        self, failure: CommandFailure | None, tree: Tree, paths: Sequence[str]
    ) -> CommandFailure | None:
        """Return the part of a command's failure that counts against the edits, or None if no part does."""
        if not failure or not failure.command:
            return failure
        takes_files = FILES in failure.command
        if takes_files and not paths:
            # Every file was deleted, and many tools refuse an empty list of files.
            refuses_empty_list = await self.commands.rerun_unedited(failure, tree.unedited, ())
            return None if refuses_empty_list else failure
        if takes_files and len(paths) > 1 and await self._may_have_too_many_files(failure, tree, paths):
            in_half = await self._rerun_in_halves(failure, tree, paths)
            # The halves decide, unless a half repeats the first error. Then the full output is more useful.
            if not in_half or in_half.output.partition("\n")[0] not in failure.output:
                return in_half
        await self.commands.raise_if_program_is_missing(failure, tree)
        if failure.inconclusive:
            return failure
        if failure.check.prints_places:
            return await self._only_places_in_scope(failure, tree)
        if failure.check.tolerates_old_errors:
            return await self._only_new_errors(failure, tree, paths)
        return await self.mark_if_needs_person(failure, tree)

    async def _may_have_too_many_files(self, failure: CommandFailure, tree: Tree, paths: Sequence[str]) -> bool:
        """Whether the files may fail only together, as two modules of one name do, or by taking too long."""
        if failure.inconclusive:
            return failure.was_stopped and len(paths) > self.context.task.bucket_files
        if failure.check.tolerates_old_errors or failure.check.prints_places:
            return False
        if not failure.output or failure.names_a_line:
            return False
        old_paths = [path if path in tree.originals else tree.old_paths.get(path, path) for path in paths]
        existing = [path for path in old_paths if tree.originals.get(path)]
        old = await self.commands.rerun_unedited(failure, tree.unedited, existing)
        return bool(old and old.output == failure.output)

    async def _only_places_in_scope(self, failure: CommandFailure, tree: Tree) -> CommandFailure | None:
        """Under `scope: lines`, leave out the places that were there before the change and the edits."""
        scoped = {path: source for path, source in tree.sources.items() if source.diff is not None}
        if scoped.keys().isdisjoint(_named_paths(failure)):
            return failure
        old: CommandFailure | None = failure
        if tree.edits:
            old_sources = {source.old_path or source.path: source for source in tree.sources.values()}
            unedited = replace(tree.unedited, sources=old_sources)
            old = await self.commands.rerun_unedited(failure, unedited, unedited.paths)
        context = self.context
        places = await places_in_scope(
            failure.complaints,
            old.complaints if old else (),
            scoped,
            tree.files,
            {path: change.before for path, change in context.prepared.items()},
            context.repo.checkout.git,
            context.scratch,
        )
        return failure_for_places(failure.check, failure.command, places)

    async def _only_new_errors(
        self, failure: CommandFailure, tree: Tree, paths: Sequence[str]
    ) -> CommandFailure | None:
        """Leave out the errors that the head has too. Where one run may not show every error, make several runs."""
        if len(failure.packages) > 1:
            return await self._rerun_by_package(failure, tree, paths)
        revisions = _revisions_of(tree)
        old = await self._rerun_on_head(failure, tree, paths, revisions)
        if not old or old.inconclusive or ended_worse(old.status, failure.status, failure.output):
            return failure

        command = failure.command
        reader = ComplaintReader({*self.tracked, *revisions, *tree.other_edits}, keep_ambiguous=True)
        new_errors = find_new_errors(old.output, failure.output, reader, revisions)
        # If the tool stopped early on the head, the errors that seem new may be old. If no error seems new, the tool
        # may have stopped early with the edits, before it came to a new error.
        stop = stopped_early(old.output, command) if new_errors else hidden_errors(failure.output, command, revisions)
        if stop and FILES in command and len(paths) > 1:
            return await self._rerun_in_halves(failure, tree, paths)
        if stop and stop.needs_flag:
            heading = f"`{failure.check.name}` cannot tell new errors from old. {stop.message} {failure.heading}"
            return replace(failure, heading=heading, needs_person=True)
        if new_errors and new_errors != failure.output:
            narrowed = replace(failure, heading=f"{command[0]} found new errors", output=new_errors)
            return self.commands.with_complaints(narrowed, tree)
        if stop:
            return replace(failure, heading=f"{failure.heading}. {stop.message}".rstrip("."))
        if new_errors is not None:
            return failure
        return await self._rerun_without_named_file(failure, tree, paths)

    async def _rerun_on_head(
        self, failure: CommandFailure, tree: Tree, paths: Sequence[str], revisions: Mapping[str, Revision]
    ) -> CommandFailure | None:
        """Return how a command fails on the head's version of `paths`. None if it passes, or all the files are new."""
        head = replace(tree.at_head, packages=failure.packages)
        left_out = {revisions[path].old_path for path in set(tree.paths) - set(paths)}
        old_paths = [path for path in head.paths if path not in left_out]
        if FILES in failure.command and not old_paths:
            return None
        return await self.commands.rerun_unedited(failure, head, old_paths)

    async def _rerun_without_named_file(
        self, failure: CommandFailure, tree: Tree, paths: Sequence[str]
    ) -> CommandFailure | None:
        """Check the other files if a tool names just one file, since it may have stopped there as `py_compile` does."""
        others = sorted(set(paths) - _named_paths(failure))
        if FILES not in failure.command or not others or len(others) != len(paths) - 1:
            return None
        again = await self.commands.rerun(failure, tree, others)
        if again and (again.inconclusive or _named_paths(again).intersection(others)):
            return await self._caused_by_edits(again, tree, others)
        return None

    async def _rerun_in_halves(
        self, failure: CommandFailure, tree: Tree, paths: Sequence[str]
    ) -> CommandFailure | None:
        for half in halves(paths):
            if in_half := await self._rerun_part(failure, tree, half):
                return in_half
        return None

    async def _rerun_by_package(
        self, failure: CommandFailure, tree: Tree, paths: Sequence[str]
    ) -> CommandFailure | None:
        for package in failure.packages:
            if in_package := await self._rerun_part(failure, replace(tree, packages=(package,)), paths):
                return in_package
        return None

    async def _rerun_part(self, failure: CommandFailure, tree: Tree, paths: Sequence[str]) -> CommandFailure | None:
        """Run a failed command again on fewer files or packages, and return its failure if that counts."""
        return await self._caused_by_edits(await self.commands.rerun(failure, tree, paths), tree, paths)


def _revisions_of(tree: Tree) -> dict[str, Revision]:
    """Return the old and new lines of each file that may differ between the head and a tree."""
    head = tree.at_head
    old = {**head.other_edits, **head.files}
    new = {path: change.after for path, change in tree.committed_changes.items()} | dict(tree.files)
    revisions = {}
    for path, blob in new.items():
        old_path = tree.old_paths.get(path, path)
        revisions[path] = Revision.between(old_path, old.get(old_path), blob)
    return revisions


def _named_paths(failure: Failure) -> set[str]:
    return {complaint.path for complaint in failure.complaints}
