"""Which failures of `fix`, `check`, `no-new-errors`, `find` and `verify` count against a set of edits."""

import contextlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from split_merge.context import RunContext
from split_merge.edit.blame import Rejection
from split_merge.edit.commands import TOO_SLOW, Commands, Failed, Tree, is_lock_file, naming
from split_merge.edit.complaints import Reader
from split_merge.edit.find import SETTINGS, new_places
from split_merge.edit.new_errors import Revision, ended_worse, find_new_errors, may_hide_errors
from split_merge.edit.output import cut_short
from split_merge.model.batches import halves
from split_merge.model.errors import RunnerError
from split_merge.model.files import Blob, Source
from split_merge.model.values import some_of
from split_merge.process.command import FILES
from split_merge.workspaces.files import Overlay

# The exit status with which linters say that they reached no verdict.
_COULD_NOT_RUN = 2


class Checks:
    """Each method raises `bad_command` for a failure that no edit could mend."""

    def __init__(self, context: RunContext, tracked: Collection[str], selected: Collection[str]) -> None:
        self._context, self._task, self._tracked, self._selected = context, context.task, tracked, selected
        self._commands = Commands(context, tracked, selected)
        self._passed: dict[Hashable, str] = {}

    async def test(self, key: str, tree: Tree) -> Rejection | None:
        """Run one key's commands, unless they have passed on this very tree."""
        if key == "fix":
            return (await self.fix(tree))[1]
        commands = [command for command in self._task.commands(key) if tree.files or FILES not in command]
        if not commands or (identity := self._commands.identity(key, tree)) in self._passed:
            return None
        by_file = [command for command in commands if FILES in command]
        while True:
            failed, printed = await self._commands.run_all(key, commands, tree, tree.paths)
            if not failed:
                break
            if rejection := await self._judge(failed, tree, tree.paths):
                return rejection
            if not (commands := [command for command in commands if command != failed.command]):
                break
        # Some tools read only the first of their files, so what failed early must also pass by itself.
        for paths in filter(None, tree.doubted if by_file and len(tree.files) > 1 else ()):
            failed = (await self._commands.run_all(key, self._task.commands(key), tree, paths))[0]
            if rejection := failed and await self._judge(failed, tree, paths):
                return rejection
        if identity:
            self._passed[identity] = printed if key == "verify" else ""
        return None

    async def verify_output(self, tree: Tree) -> str:
        if (identity := self._commands.identity("verify", tree)) in self._passed:
            return self._passed[identity]
        return (await self._commands.run_all("verify", self._task.commands("verify"), tree, ()))[1]

    def as_committed(self, tree: Tree) -> Tree:
        """The tree without its edits, and in the final pass without those of `before` either."""
        if not (tree.final and self._context.before):
            return tree.unedited
        originals = {path: change.before for path, change in self._context.before.items()}
        files = {path: originals.get(path, blob) for path, blob in tree.before.items()}
        return replace(tree, files=files, before=files, under=originals)

    async def fix(self, tree: Tree) -> tuple[Overlay, Rejection | None]:
        """Give the tree's files as `fix` leaves them."""
        if not self._task.fix or not tree.paths:
            return tree.files, None
        files, failed, strays = await self._fix(tree)
        if failed:
            await self._refuse_if_broken(failed, tree)
            return tree.files, replace(failed, heading=f"`fix`: {failed.heading}")
        if strays and tree.final and not self._context.shard:
            cure = "Add such a file to `companions`, or change it in `before`."
            usual = (await self._fix(tree.unedited))[2] if tree.edits else strays
            if needed := [path for path in strays if path in self._tracked and strays[path] != usual.get(path, False)]:
                why = f"`fix` changed {some_of(needed)} to suit the edits, but only selected files can be in the patch."
                raise RunnerError("bad_command", f"{why} {cure}")
            self._context.log.warn(f"`fix` also changed {some_of(strays)}, which is left out of the patch. {cure}")
        return files, None

    async def _fix(self, tree: Tree) -> tuple[Overlay, Failed | None, Overlay]:
        """Give the files, the first failure, and what became of the files that nobody owns."""
        # `setup` may need what `fix` is yet to write, such as a lock file, so it has run without the edits.
        async with self._commands.lend("fix", replace(tree, final=False)) as workspace:
            for command in self._task.commands("fix"):
                given = replace(tree, files=workspace.read(tree.files))
                failed = (
                    (await self._commands.run("fix", command, given, given.paths, workspace))[0]
                    if given.paths
                    else None
                )
                # Many fixers exit with a failure to say that they changed something.
                if failed and workspace.read(tree.files) != given.files:
                    failed = (await self._commands.run("fix", command, given, given.paths, workspace))[0]
                if failed:
                    return tree.files, failed, {}
            strays: dict[str, Blob | None] = {}
            for path in await workspace.changed() - tree.files.keys():
                if path not in self._selected and (path in self._tracked or is_lock_file(path)):
                    with contextlib.suppress(RunnerError):
                        strays |= workspace.read([path])
            return workspace.read(tree.files), None, strays

    async def _judge(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> Rejection | None:
        """Say what a failure counts for against the edits, if anything."""
        if not failed.command:
            return failed
        if FILES in failed.command and not paths:
            return None if await self._commands.run_unedited(failed, tree.unedited, ()) else failed
        if FILES in failed.command and len(paths) > 1 and await self._has_too_many_files(failed, tree, paths):
            own = await self._judge_parts(failed, [(tree, half) for half in halves(paths)])
            return failed if own and own.output.partition("\n")[0] in failed.output else own
        await self._refuse_if_broken(failed, tree)
        if failed.key == "find" and not failed.cure:
            return await self._in_scope(failed, tree)
        return await self._new_errors(failed, tree, paths) if failed.key == "no-new-errors" else failed

    async def _in_scope(self, failed: Failed, tree: Tree) -> Failed | None:
        """Under `scope: lines`, leave out the places that were there before the change and the edits."""
        sources = {path: source for path, source in tree.sources.items() if source.diff is not None}
        if sources.keys().isdisjoint(_named(failed)):
            return failed
        old: Failed | None = failed
        if tree.edits:
            unedited = replace(tree.unedited, sources={s.old_path or s.path: s for s in tree.sources.values()})
            old = await self._commands.run_unedited(failed, unedited, unedited.paths)
        return naming(failed.command, new_places(failed.complaints, old.complaints if old else (), sources, tree.files))

    async def _has_too_many_files(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> bool:
        """Whether the files may fail only together, as two modules of one name do, or for taking too long."""
        if failed.cure:
            return failed.cure == TOO_SLOW and len(paths) > self._task.bucket_files
        if failed.key != "check" or not failed.output or any(one.located for one in failed.complaints):
            return False
        old_paths = [tree.sources[path].old_path or path if path in tree.sources else path for path in paths]
        old = await self._commands.run_unedited(
            failed, tree.unedited, [path for path in old_paths if tree.before.get(path)]
        )
        return bool(old and old.output == failed.output)

    async def _new_errors(self, failed: Failed, tree: Tree, paths: Sequence[str]) -> Rejection | None:
        """Compare a failure with that of the commit. Where one run may not show everything, make several."""
        if len(failed.packages) > 1:
            return await self._judge_parts(failed, [(replace(tree, packages=(one,)), paths) for one in failed.packages])
        command, revisions = failed.command, self._revisions(tree)
        committed = replace(self.as_committed(tree), packages=failed.packages)
        left_out = {revisions[path].old_path for path in {*tree.paths} - {*paths}}
        old_paths = [path for path in committed.paths if path not in left_out]
        comparable = not failed.cure and (old_paths or FILES not in command)
        old = await self._commands.run_unedited(failed, committed, old_paths) if comparable else None
        if not old or ended_worse(old.status, failed.status, failed.output):
            return failed
        reader = Reader({*self._tracked, *tree.files, *tree.under}, as_printed=True)
        new = find_new_errors(old.output, failed.output, reader, revisions)
        doubt = cut_short(old.output, command) if new else may_hide_errors(failed.output, command, revisions)
        if doubt and FILES in command and len(paths) > 1:
            return await self._judge_parts(failed, [(tree, half) for half in halves(paths)])
        # A subagent can mend the syntax error that stops a tool, but it cannot pass a flag.
        if doubt and "Pass `" in doubt:
            raise RunnerError("bad_command", f"`no-new-errors` cannot tell new errors from old. {doubt}")
        if new and new != failed.output:
            return self._commands.read(replace(failed, heading=f"{command[0]} found new errors", output=new), tree)
        if new is not None or doubt:
            return replace(failed, heading=f"{failed.heading}. {doubt}".rstrip(".")) if doubt else failed
        # A tool that names just one of its files may have stopped there, as `py_compile` does.
        rest = sorted({*paths} - _named(failed))
        if FILES in command and len(rest) == len(paths) - 1 > 0:
            own = (await self._commands.run_all(failed.key, [command], tree, rest))[0]
            return await self._judge(own, tree, rest) if own and (own.cure or _named(own) & {*rest}) else None
        return None

    async def _judge_parts(self, failed: Failed, parts: Iterable[tuple[Tree, Sequence[str]]]) -> Rejection | None:
        """Run a command that failed again on each part, and give the first failure that counts."""
        for tree, paths in parts:
            own = (await self._commands.run_all(failed.key, [failed.command], tree, paths))[0]
            if rejection := own and await self._judge(own, tree, paths):
                return rejection
        return None

    def _revisions(self, tree: Tree) -> dict[str, Revision]:
        """Each file that may differ between a tree and what it is compared with."""
        committed = self.as_committed(tree)
        old = {**committed.under, **committed.files}
        new = {**{path: change.after for path, change in self._context.before.items() if tree.final}, **tree.files}
        renamed = {path: source.old_path for path, source in tree.sources.items() if source.old_path}
        return {
            path: Revision.between(renamed.get(path, path), old.get(renamed.get(path, path)), blob)
            for path, blob in new.items()
        }

    async def _refuse_if_broken(self, failed: Failed, tree: Tree) -> None:
        """A command that reaches no verdict, say for a missing program, must reach one on the unedited files."""
        settings = bool(failed.elsewhere) and all(SETTINGS.search(one.path) for one in failed.elsewhere)
        about_others = not failed.complaints and (failed.key == "fix" or (failed.status == _COULD_NOT_RUN and settings))
        if not (failed.cure or (about_others and failed.output and tree.files)):
            return
        unedited = tree.unedited
        if FILES in failed.command and not unedited.paths:
            return
        old = await self._commands.run_unedited(failed, unedited, unedited.paths) if tree.edits else failed
        if old and failed.cure and old.cure == failed.cure:
            why = f"`{failed.key}` cannot run even without edits. {old.cure}. {old.message()}"
            raise RunnerError("bad_command", why)
        if old and not failed.cure and old.output == failed.output:
            raise RunnerError("bad_command", f"`{failed.key}` fails in the same way without edits. {old.message()}")

    async def find(self, sources: Mapping[str, Source]) -> dict[str, list[str]]:
        """Give the places that `find` names in these files as they are, by path."""
        tree, places = Tree({}, {}, sources=sources), dict[str, list[str]]()
        for command in self._task.commands("find"):
            paths = [path for path, source in sources.items() if source.blob]
            failed = (await self._commands.run_all("find", [command], tree, paths))[0] if paths else None
            if failed and failed.cure:
                raise RunnerError("bad_command", f"`find` gave no list to work from. {failed.cure}. {failed.message()}")
            failed = failed and await self._in_scope(failed, tree)
            for place in failed.complaints if failed else ():
                places.setdefault(place.path, []).append(place.text)
        return places


def _named(failed: Failed) -> set[str]:
    return {complaint.path for complaint in failed.complaints}
