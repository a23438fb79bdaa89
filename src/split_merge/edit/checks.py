"""Runs a check, and decides whether the edits caused its failure."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.edit.baseline import Baseline
from split_merge.edit.check import Check, Rejection
from split_merge.edit.commands import Commands, Failed, failure_for_places
from split_merge.edit.complaints import Reader
from split_merge.edit.find import places_in_scope
from split_merge.edit.hooks import Hooks
from split_merge.edit.new_errors import Revision, ended_worse, find_new_errors, hidden_errors
from split_merge.edit.output import TestComparison, compare_tests, stopped_early
from split_merge.edit.tree import Tree
from split_merge.model.batches import halves
from split_merge.model.errors import RunnerError
from split_merge.model.files import Source
from split_merge.process.command import FILES


class Checks:
    """Runs checks on trees that lie on one commit."""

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
        self._passed: dict[Hashable, str] = {}

    async def test(self, check: Check, tree: Tree) -> Rejection | None:
        """Run a check, unless it has passed on this very tree."""
        identity = self.commands.identity(check, tree)
        if identity in self._passed:
            return None
        if check.judge:
            why = await check.judge(tree)
            rejection = self.commands.read(Failed(check, f"`{check.name}` rejects it", why), tree) if why else None
            output = ""
        else:
            rejection, output = await self._run(check, tree)
        if not rejection and check.counts_tests:
            rejection = await self._lost_tests(check, tree, output)
        if identity and not rejection:
            self._passed[identity] = output if check.counts_tests else ""
        return rejection

    def has_passed(self, check: Check, tree: Tree) -> bool:
        return self.commands.identity(check, tree) in self._passed

    def output(self, check: Check, tree: Tree) -> str:
        """Return what a check that counts tests printed when this tree passed it."""
        return self._passed[self.commands.identity(check, tree)]

    async def compare_tests(self, check: Check, tree: Tree, output: str) -> TestComparison:
        """Compare the totals in a check's output with those that it prints without the patch."""
        before = self._hooks.tests_before
        if before is None:
            before = await self.baseline.output_at_head(check, self.commands.packages_for(check, tree))
        return compare_tests(before, output)

    async def find(self, check: Check, sources: Mapping[str, Source]) -> dict[str, list[str]]:
        """Return the places that a check names in these files as they are, by path."""
        tree, places = Tree({}, {}, sources=sources), dict[str, list[str]]()
        paths = [path for path, source in sources.items() if source.blob]
        if not paths:
            return {}
        for command in check.commands:
            failed = (await self.commands.run_all(check, [command], tree, paths)).failure
            if failed and failed.no_verdict:
                raise RunnerError("bad_command", f"`{check.name}` gave no list to work from. {failed.message()}")
            if failed and (failed := await self._in_scope(failed, tree)):
                for place in failed.complaints:
                    places.setdefault(place.path, []).append(place.text)
        return places

    async def _run(self, check: Check, tree: Tree) -> tuple[Failed | None, str]:
        """Return the first failure that counts, and what the commands printed."""
        commands = [command for command in check.commands if tree.files or FILES not in command]
        if check.commands and not commands:
            return None, ""
        ran = await self.commands.run_all(check, commands, tree, tree.paths)
        while ran.failure:
            if rejection := await self._failure_caused_by_edits(ran.failure, tree, tree.paths):
                return rejection, ran.output
            commands.remove(ran.failure.command)
            if not commands:
                break
            ran = await self.commands.run_all(check, commands, tree, tree.paths)

        # Some tools read only the first of their files, so a unit that failed early must also pass by itself.
        if len(tree.files) > 1 and any(FILES in command for command in check.commands):
            for paths in filter(None, tree.doubted):
                failed = (await self.commands.run_all(check, check.commands, tree, paths)).failure
                if failed and (rejection := await self._failure_caused_by_edits(failed, tree, paths)):
                    return rejection, ran.output
        return None, ran.output

    async def _lost_tests(self, check: Check, tree: Tree, output: str) -> Failed | None:
        if doubt := self._hooks.doubt_tests(output):
            return Failed(check, f"{doubt} `{check.name}` printed", output)
        if "tests" in self.context.task.allow_damage or not tree.changes:
            return None
        loss = (await self.compare_tests(check, tree, output)).loss
        if not loss:
            return None
        return Failed(check, f"{loss} If that is meant, set `allow-damage: tests`. `{check.name}` printed", output)

    async def _failure_caused_by_edits(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> Failed | None:
        """Return what a failure counts for against the edits, if anything."""
        if not failed.command:
            return failed
        if FILES in failed.command and not paths:
            return None if await self.commands.run_unedited(failed, tree.unedited, ()) else failed
        if FILES in failed.command and len(paths) > 1 and await self._has_too_many_files(failed, tree, paths):
            own = await self._judge_parts(failed, [(tree, half) for half in halves(paths)])
            if not own or own.output.partition("\n")[0] not in failed.output:
                return own
        await self.commands.refuse_missing_program(failed, tree)
        if failed.no_verdict:
            return failed
        if failed.check.prints_places:
            return await self._in_scope(failed, tree)
        if failed.check.tolerates_old_errors:
            return await self._new_errors(failed, tree, paths)
        return await self.mark_if_needs_person(failed, tree)

    async def mark_if_needs_person(self, failed: Failed, tree: Tree) -> Failed:
        """Mark an early failure that names only other files, such as settings, and is the same without the edits."""
        if not (failed.check.early and failed.elsewhere) or failed.complaints:
            return failed
        if any(one.of_test for one in failed.elsewhere):
            return failed
        old = await self.commands.run_unedited(failed, tree.unedited, tree.unedited.paths) if tree.edits else failed
        return replace(failed, needs_person=bool(old and old.output == failed.output))

    async def _in_scope(self, failed: Failed, tree: Tree) -> Failed | None:
        """Under `scope: lines`, leave out the places that were there before the change and the edits."""
        sources = {path: source for path, source in tree.sources.items() if source.diff is not None}
        if sources.keys().isdisjoint(_named(failed)):
            return failed
        old: Failed | None = failed
        if tree.edits:
            unedited = replace(tree.unedited, sources={s.old_path or s.path: s for s in tree.sources.values()})
            old = await self.commands.run_unedited(failed, unedited, unedited.paths)
        context = self.context
        places = await places_in_scope(
            failed.complaints,
            old.complaints if old else (),
            sources,
            tree.files,
            {path: change.before for path, change in context.prepared.items()},
            context.repo.checkout.git,
            context.scratch,
        )
        return failure_for_places(failed.check, failed.command, places)

    async def _has_too_many_files(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> bool:
        """Whether the files may fail only together, as two modules of one name do, or for taking too long."""
        if failed.no_verdict:
            return failed.stopped and len(paths) > self.context.task.bucket_files
        if failed.check.tolerates_old_errors or not failed.output or any(one.located for one in failed.complaints):
            return False
        if failed.check.prints_places:
            return False
        old_paths = [path if path in tree.before else tree.moved.get(path, path) for path in paths]
        existing = [path for path in old_paths if tree.before.get(path)]
        old = await self.commands.run_unedited(failed, tree.unedited, existing)
        return bool(old and old.output == failed.output)

    async def _new_errors(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> Failed | None:
        """Compare a failure with that of the head. Where one run may not show everything, make several."""
        if len(failed.packages) > 1:
            return await self._judge_parts(failed, [(replace(tree, packages=(one,)), paths) for one in failed.packages])
        command, head = failed.command, replace(tree.at_head, packages=failed.packages)
        revisions = _revisions(tree)
        left_out = {revisions[path].old_path for path in {*tree.paths} - {*paths}}
        old_paths = [path for path in head.paths if path not in left_out]
        if FILES in command and not old_paths:
            return failed
        old = await self.commands.run_unedited(failed, head, old_paths)
        if not old or old.no_verdict or ended_worse(old.status, failed.status, failed.output):
            return failed

        reader = Reader({*self.tracked, *revisions, *tree.under}, as_printed=True)
        new = find_new_errors(old.output, failed.output, reader, revisions)
        stop = stopped_early(old.output, command) if new else hidden_errors(failed.output, command, revisions)
        if stop and FILES in command and len(paths) > 1:
            return await self._judge_parts(failed, [(tree, half) for half in halves(paths)])
        if stop and stop.needs_flag:
            heading = f"`{failed.check.name}` cannot tell new errors from old. {stop.message} {failed.heading}"
            return replace(failed, heading=heading, needs_person=True)
        if new and new != failed.output:
            return self.commands.read(replace(failed, heading=f"{command[0]} found new errors", output=new), tree)
        if stop:
            return replace(failed, heading=f"{failed.heading}. {stop.message}".rstrip("."))
        if new is not None:
            return failed

        # A tool that names just one of its files may have stopped there, as `py_compile` does.
        rest = sorted({*paths} - _named(failed))
        if FILES in command and rest and len(rest) == len(paths) - 1:
            own = (await self.commands.run_all(failed.check, [command], tree, rest)).failure
            if own and (own.no_verdict or _named(own) & {*rest}):
                return await self._failure_caused_by_edits(own, tree, rest)
        return None

    async def _judge_parts(self, failed: Failed, parts: Iterable[tuple[Tree, Sequence[str]]]) -> Failed | None:
        """Run a command that failed again on each part, and return the first failure that counts."""
        for tree, paths in parts:
            own = (await self.commands.run_all(failed.check, [failed.command], tree, paths)).failure
            if own and (rejection := await self._failure_caused_by_edits(own, tree, paths)):
                return rejection
        return None


def _revisions(tree: Tree) -> dict[str, Revision]:
    """Return each file that may differ between a tree and the head."""
    head = tree.at_head
    old = {**head.under, **head.files}
    new = {path: change.after for path, change in tree.prepared.items()} | dict(tree.files)
    revisions = {}
    for path, blob in new.items():
        old_path = tree.moved.get(path, path)
        revisions[path] = Revision.between(old_path, old.get(old_path), blob)
    return revisions


def _named(failed: Failed) -> set[str]:
    return {complaint.path for complaint in failed.complaints}
